//! Reading one saved output, also while it is being written.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range, RangeInclusive};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::index::LineIndex;
use super::storage::Source;
use super::{SaveState, SavedOutput};
use crate::{count_newlines, safe_cut};

/// Lines up to this length are never split between windows.
pub(crate) const WINDOW: usize = 256 << 10;

/// A part of the saved text that can be cleaned on its own.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub bytes: &'a [u8],
    /// The place of its first byte in the whole output.
    pub offset: u64,
    pub line: u64,
    pub starts_line: bool,
}

impl Window<'_> {
    /// The place of a text's first byte.
    pub const START: Window<'static> = Window { bytes: &[], offset: 0, line: 1, starts_line: true };

    /// The place after `bytes`, which start here.
    pub fn after(&self, bytes: &[u8]) -> Window<'static> {
        Window {
            bytes: &[],
            offset: self.offset + bytes.len() as u64,
            line: self.line + count_newlines(bytes),
            starts_line: bytes.last().map_or(self.starts_line, |&last| last == b'\n'),
        }
    }
}

/// A saved output as it stood when it was opened.
pub(crate) struct Stored {
    start: RefCell<Box<dyn Source>>,
    start_len: u64,
    /// The last bytes, if they are not in the start.
    end: Vec<u8>,
    newlines: u64,
    index: LineIndex,
    encoding: &'static Encoding,
    pub state: SaveState,
    pub total: u64,
}

impl Stored {
    pub(crate) fn new(
        SavedOutput { mut start, summary, unfinished, index }: SavedOutput,
    ) -> io::Result<Self> {
        let (start_len, mut first) = (start.seek(SeekFrom::End(0))?, Vec::new());
        start.rewind()?;
        start.by_ref().take(2).read_to_end(&mut first)?;
        let total = summary.total_bytes.max(start_len);
        let end = Some(summary.end).filter(|end| start_len + end.len() as u64 <= total).unwrap_or_default();
        let finished =
            if start_len + end.len() as u64 == total { SaveState::Whole } else { SaveState::Partial };
        let encoding = Encoding::for_bom(&first).map_or(UTF_8, |(encoding, _)| encoding);
        let (start, state) = (RefCell::new(start), unfinished.unwrap_or(finished));
        // It counts bytes, not decoded text.
        let index = if encoding == UTF_8 { index } else { LineIndex::default() };
        Ok(Self { start, start_len, end, newlines: summary.newlines, index, encoding, state, total })
    }

    pub(crate) fn is_utf16(&self) -> bool {
        self.encoding != UTF_8
    }

    /// The bytes that were produced and not saved.
    pub(crate) fn gap(&self) -> Range<u64> {
        self.start_len..self.total - self.end.len() as u64
    }

    /// What must be read to see these lines. Without an index, everything.
    pub(crate) fn around_lines(&self, lines: &RangeInclusive<u64>) -> Range<u64> {
        self.index.around_lines(lines)
    }

    /// The same for bytes.
    pub(crate) fn around_bytes(&self, bytes: &Range<u64>) -> Range<u64> {
        self.index.around_bytes(bytes)
    }

    /// The same for the last byte before the gap, and all after it.
    pub(crate) fn around_gap(&self) -> Range<u64> {
        self.around_bytes(&(self.start_len..u64::MAX))
    }

    /// The lines of the whole output, as far as they are known.
    pub(crate) fn lines(&self) -> io::Result<u64> {
        if self.state == SaveState::Whole && !self.is_utf16() {
            let mut last = [self.end.last().copied().unwrap_or(b'\n')];
            if self.end.is_empty() && self.start_len > 0 {
                let mut start = self.start.borrow_mut();
                start.seek(SeekFrom::Start(self.start_len - 1)).and_then(|_| start.read_exact(&mut last))?;
            }
            return Ok(self.newlines + u64::from(last != [b'\n']));
        }
        let mut lines = 0;
        self.windows(self.around_gap(), true, |window| {
            lines = window.line + count_newlines(window.bytes) - u64::from(window.bytes.ends_with(b"\n"));
            ControlFlow::Continue(())
        })?;
        Ok(lines.max(self.newlines))
    }

    fn text<'a>(&self, raw: impl Read + 'a, decode: bool) -> Box<dyn Read + 'a> {
        if decode && self.is_utf16() {
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).build(raw))
        } else {
            Box::new(raw)
        }
    }

    /// Goes through what is saved of `range`, in order. It starts where a range from `around_` does. With `decode`, UTF-16 is given as UTF-8.
    pub(crate) fn windows(
        &self,
        range: Range<u64>,
        decode: bool,
        mut visit: impl FnMut(Window) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut at = self.index.place(range.start);
        let mut start = self.start.borrow_mut();
        start.seek(SeekFrom::Start(range.start))?;
        let start = start.by_ref().take(self.start_len.min(range.end) - range.start);
        let (mut end, gap) = (if range.end < self.start_len { &[] } else { &self.end[..] }, self.gap());
        if gap.is_empty() {
            return read_windows(self.text(start.chain(end), decode), &mut at, &mut visit).map(drop);
        }
        if read_windows(self.text(start, decode), &mut at, &mut visit)?.is_continue() && !end.is_empty() {
            if decode && self.is_utf16() && gap.end % 2 == 1 {
                end.read_exact(&mut [0])?;
            }
            let mut text = Vec::new();
            self.text(end, decode).read_to_end(&mut text)?;
            let line = self.newlines.saturating_sub(count_newlines(&text)) + 1;
            at = Window { bytes: &[], offset: gap.end.max(at.offset + 1), line, starts_line: false };
            let _ = read_windows(&text[..], &mut at, &mut visit)?;
        }
        Ok(())
    }
}

fn read_windows(
    mut text: impl Read,
    at: &mut Window<'static>,
    visit: &mut impl FnMut(Window) -> ControlFlow<()>,
) -> io::Result<ControlFlow<()>> {
    let (mut buffer, mut len) = (vec![0; WINDOW], 0);
    loop {
        while len < WINDOW {
            match text.read(&mut buffer[len..])? {
                0 => break,
                read => len += read,
            }
        }
        let bytes = &buffer[..if len < WINDOW { len } else { safe_cut(&buffer) }];
        if bytes.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        if visit(Window { bytes, ..*at }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let used = bytes.len();
        *at = at.after(bytes);
        buffer.copy_within(used..len, 0);
        len -= used;
    }
}
