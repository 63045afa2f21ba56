//! Reading one saved output, also while it is being written.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::folder::Folder;
use super::format::{END, HEADER_LEN, Header};
use crate::{count_newlines, safe_cut};

/// Lines up to this length are never split between windows.
const WINDOW: usize = 256 << 10;

/// Whether a saved output is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Every byte is there.
    Whole,
    /// A limit or a full disk left a gap.
    Partial,
    /// Its command is still running.
    Growing,
    /// Its writer was killed, so its end is unknown.
    Interrupted,
}

/// A part of the saved text that can be cleaned on its own.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub bytes: &'a [u8],
    /// The place of its first byte in the whole output.
    pub offset: u64,
    pub line: u64,
    pub starts_line: bool,
}

/// A saved output as it stood when it was opened.
pub(crate) struct Stored {
    file: File,
    start_len: u64,
    /// The saved end, and how far the stream had come with it.
    end: Option<(File, u64, Header)>,
    encoding: &'static Encoding,
    header: Header,
    pub state: State,
    pub total: u64,
}

fn body(file: &File, len: u64) -> io::Result<impl Read + '_> {
    let mut file = file;
    file.seek(SeekFrom::Start(HEADER_LEN))?;
    Ok(file.take(len))
}

impl Stored {
    pub(super) fn open(folder: &Folder, id: &str) -> io::Result<Self> {
        let with_len = |file: File| {
            Ok::<_, io::Error>((Header::read(&file)?, file.metadata()?.len() - HEADER_LEN, file))
        };
        // In this order, a save that finishes meanwhile is seen as growing or as finished, never as killed.
        let live = folder.reserved_by_writer(id).is_some();
        let (header, start_len, file) = with_len(File::open(folder.path(id, ""))?)?;
        let end =
            File::open(folder.path(id, END)).and_then(with_len).ok().map(|(at, len, file)| (file, len, at));
        let end = end.filter(|(_, len, at)| at.total.checked_sub(*len).is_some_and(|from| from >= start_len));
        let total = header.total.max(start_len).max(end.as_ref().map_or(0, |(_, _, at)| at.total));
        let state = match (header.finished, live) {
            (true, _) if start_len + end.as_ref().map_or(0, |(_, len, _)| *len) == total => State::Whole,
            (true, _) => State::Partial,
            (false, true) => State::Growing,
            (false, false) => State::Interrupted,
        };
        let mut first = [0; 2];
        file.read_at(&mut first, HEADER_LEN)?;
        let encoding = Encoding::for_bom(&first).map_or(UTF_8, |(encoding, _)| encoding);
        Ok(Self { file, start_len, end, encoding, header, state, total })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn is_utf16(&self) -> bool {
        self.encoding != UTF_8
    }

    /// The bytes that were produced and not saved.
    pub(crate) fn gap(&self) -> Range<u64> {
        self.start_len..self.end.as_ref().map_or(self.total, |(_, len, at)| at.total - len)
    }

    /// The lines of the whole output, as far as they are known.
    pub(crate) fn lines(&self) -> io::Result<u64> {
        let last_part = self.end.as_ref().map_or((&self.file, self.start_len), |(file, len, _)| (file, *len));
        if self.state == State::Whole && !self.is_utf16() {
            let mut last = [b'\n'];
            if last_part.1 > 0 {
                last_part.0.read_exact_at(&mut last, HEADER_LEN + last_part.1 - 1)?;
            }
            return Ok(self.header.newlines + u64::from(last != [b'\n']));
        }
        let mut lines = 0;
        self.windows(true, |window| {
            lines = window.line + count_newlines(window.bytes) - u64::from(window.bytes.ends_with(b"\n"));
            ControlFlow::Continue(())
        })?;
        Ok(lines.max(self.header.newlines))
    }

    fn text<'a>(&self, raw: impl Read + 'a, decode: bool) -> Box<dyn Read + 'a> {
        if decode && self.is_utf16() {
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).build(raw))
        } else {
            Box::new(raw)
        }
    }

    /// Goes through what is saved, in order. With `decode`, UTF-16 is given as UTF-8.
    pub(crate) fn windows(
        &self,
        decode: bool,
        mut visit: impl FnMut(Window) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut at = Window { bytes: &[], offset: 0, line: 1, starts_line: true };
        let (start, gap) = (body(&self.file, self.start_len)?, self.gap());
        let Some((file, len, header)) = &self.end else {
            return read_windows(self.text(start, decode), &mut at, &mut visit).map(drop);
        };
        let mut end = body(file, *len)?;
        if gap.is_empty() {
            return read_windows(self.text(start.chain(end), decode), &mut at, &mut visit).map(drop);
        }
        if read_windows(self.text(start, decode), &mut at, &mut visit)?.is_continue() {
            if decode && self.is_utf16() && gap.end % 2 == 1 {
                end.read_exact(&mut [0])?;
            }
            let mut text = Vec::new();
            self.text(end, decode).read_to_end(&mut text)?;
            let line = header.newlines.saturating_sub(count_newlines(&text)) + 1;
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
        at.offset += used as u64;
        at.line += count_newlines(bytes);
        at.starts_line = bytes.ends_with(b"\n");
        buffer.copy_within(used..len, 0);
        len -= used;
    }
}
