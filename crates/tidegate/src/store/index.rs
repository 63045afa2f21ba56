//! Where the lines of a saved output are, so that a storage whose reads are costly is asked only for a range.

use std::ops::{Range, RangeInclusive};

use super::Window;

/// The index has an entry for so many bytes. A range is widened by up to this much at each end.
pub(crate) const BLOCK: u64 = 64 << 10;

/// For each whole block, the LFs up to its end. An empty index is valid: every range then starts at the first byte.
#[derive(Default)]
pub(super) struct LineIndex(pub Vec<u64>);

impl LineIndex {
    /// The place of a block's first byte. Whether a line starts there is not known, so ranges begin before what is
    /// wanted, and never at it.
    pub fn place(&self, offset: u64) -> Window<'static> {
        match (offset / BLOCK).checked_sub(1) {
            Some(before) => {
                Window { bytes: &[], offset, line: self.0[before as usize] + 1, starts_line: false }
            }
            None => Window::START,
        }
    }

    /// Bytes that hold these lines.
    pub fn around_lines(&self, lines: &RangeInclusive<u64>) -> Range<u64> {
        let first = self.0.partition_point(|newlines| newlines + 1 < *lines.start());
        let last = self.0.partition_point(|newlines| newlines < lines.end());
        first as u64 * BLOCK..if last < self.0.len() { (last as u64 + 1) * BLOCK } else { u64::MAX }
    }

    /// Bytes that hold these, and the rest of their last character.
    pub fn around_bytes(&self, bytes: &Range<u64>) -> Range<u64> {
        let first = (bytes.start.saturating_sub(1) / BLOCK).min(self.0.len() as u64);
        first * BLOCK..if self.0.is_empty() { u64::MAX } else { bytes.end.saturating_add(3) }
    }
}
