//! The objects of one saved output. docs/formats.md describes them.
//!
//! Each full [`PART`] of its start is an object, sent while the command runs. The main object, named by the id, is sent
//! last, so an output that can be opened is complete. Most outputs are smaller than a part, and take one request.
//! A multipart upload would need larger parts in memory, and leaves unlisted ones behind when its writer is killed.

use std::ops::Range;

use super::error::BucketError;
use crate::store::index::BLOCK;
use crate::{SaveState, count_newlines, is_id};

/// Our folder under the user's prefix.
pub(super) const FOLDER: &str = "tidegate-outputs";
pub(super) const PART: u64 = 2 << 20;
pub(super) const HEADER_LEN: u64 = 56;

const MAGIC: [u8; 8] = *b"tidegate";
const VERSION: u64 = 1;
const PART_MARK: &str = ".part-";

pub(super) fn part_name(id: &str, part: u64) -> String {
    format!("{id}{PART_MARK}{part:06}")
}

/// The id of the output that an object of this name would belong to.
pub(super) fn id_of(name: &str) -> Option<&str> {
    let id = match name.split_once(PART_MARK) {
        Some((id, part)) => {
            Some(id).filter(|id| part.parse().is_ok_and(|part| part_name(id, part) == name))?
        }
        None => name,
    };
    is_id(id).then_some(id)
}

/// The index entries of `bytes`, which start at a block: the LFs in each whole one.
pub(super) fn index_of(bytes: &[u8]) -> Vec<u8> {
    bytes
        .chunks_exact(BLOCK as usize)
        .flat_map(|block| (count_newlines(block) as u32).to_le_bytes())
        .collect()
}

/// The LFs up to the end of each block.
pub(super) fn read_index(entries: &[u8]) -> Vec<u64> {
    let counts = entries.as_chunks().0.iter().map(|entry| u64::from(u32::from_le_bytes(*entry)));
    let running = |total: &mut u64, count| {
        *total += count;
        Some(*total)
    };
    counts.scan(0, running).collect()
}

/// The main object is this, the index, the start after its last full part, and the end.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub total: u64,
    pub newlines: u64,
    pub start_len: u64,
    pub end_len: u64,
    /// The first two bytes of the start, and its last. Every recall needs them, for the encoding and the count of lines.
    pub edges: [u8; 3],
}

impl Header {
    pub fn bytes(&self) -> Vec<u8> {
        let numbers =
            [VERSION, self.total, self.newlines, self.start_len, self.end_len].map(u64::to_le_bytes);
        [&MAGIC[..], numbers.as_flattened(), &self.edges, &[0; 5]].concat()
    }

    /// Reads the first bytes of an object of this size.
    pub fn read(bytes: &[u8], size: u64) -> Result<Self, BucketError> {
        let words = bytes.as_chunks::<8>().0.first_chunk::<7>().filter(|words| words[0] == MAGIC);
        let words = words.ok_or(BucketError::Damaged)?;
        let [_, version, total, newlines, start_len, end_len, _] = words.map(u64::from_le_bytes);
        let [first, second, last, ..] = words[6];
        let header = Self { total, newlines, start_len, end_len, edges: [first, second, last] };
        match version {
            VERSION if start_len.saturating_add(end_len) <= total && header.end().end == size => Ok(header),
            VERSION => Err(BucketError::Damaged),
            other => Err(BucketError::Newer(other)),
        }
    }

    /// Whether an object that starts so was written by any version of tidegate.
    pub fn is_ours(bytes: &[u8]) -> bool {
        bytes.len() as u64 >= HEADER_LEN && bytes.starts_with(&MAGIC) && bytes[9..16] == [0; 7]
    }

    pub fn state(&self) -> SaveState {
        if self.start_len + self.end_len == self.total { SaveState::Whole } else { SaveState::Partial }
    }

    pub fn parts(&self) -> u64 {
        self.start_len / PART
    }

    pub fn index(&self) -> Range<u64> {
        HEADER_LEN..HEADER_LEN + self.start_len / BLOCK * 4
    }

    pub fn end(&self) -> Range<u64> {
        let start = self.index().end + self.start_len % PART;
        start..start.saturating_add(self.end_len)
    }
}
