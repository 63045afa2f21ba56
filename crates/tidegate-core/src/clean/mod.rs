//! Raw bytes to clean text: valid UTF-8 with no ESC, NUL or bare CR.

mod binary;
pub(crate) mod escapes;
mod frames;

use std::borrow::Cow;

use crate::Grouped;
use escapes::Last;
use frames::Frames;

/// What cleaning took out, other than escape sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// Earlier frames of the piece that follows.
    Frames(u64),
    Binary {
        bytes: u64,
        newlines: u64,
    },
    /// NULs and invalid sequences in the text that follows, now `␀` and `�`.
    Replaced(u64),
}

/// Where clean text goes.
pub(crate) trait Sink {
    /// Any number of lines, or part of one. A CRLF is never split.
    fn text(&mut self, text: &str);
    /// A bare CR: the next text is a new piece of the same line.
    fn end_piece(&mut self);
    fn loss(&mut self, loss: Loss);
}

/// Cleans a stream, given in windows that end where [`safe_cut`] says.
#[derive(Default)]
pub(crate) struct Cleaner {
    frames: Frames,
    keep_frames: bool,
}

impl Cleaner {
    pub(crate) fn feed(&mut self, raw: &[u8], sink: &mut impl Sink) {
        if memchr::memchr(0, raw).is_none() && encoding_rs::Encoding::utf8_valid_up_to(raw) == raw.len() {
            return self.decode(raw, sink);
        }
        let mut from = 0;
        for stretch in binary::stretches(raw) {
            self.decode(&raw[from..stretch.start], sink);
            self.flush(sink);
            from = stretch.end;
            sink.loss(Loss::Binary { bytes: stretch.len() as u64, newlines: count_newlines(&raw[stretch]) });
        }
        self.decode(&raw[from..], sink);
    }

    fn decode(&mut self, raw: &[u8], sink: &mut impl Sink) {
        let plain = escapes::strip(raw);
        let (mut text, invalid) = encoding_rs::UTF_8.decode_without_bom_handling(&plain);
        if invalid || memchr::memchr(0, &plain).is_some() {
            let own = memchr::memmem::find_iter(&plain, "\u{fffd}").count();
            sink.loss(Loss::Replaced((text.matches(['\0', '\u{fffd}']).count() - own) as u64));
            text = Cow::Owned(text.replace('\0', "␀"));
        }
        self.frames.feed(&text, !self.keep_frames, sink);
    }

    /// Passes on what is held back. Call it at the end, and before a jump in the stream.
    pub(crate) fn flush(&mut self, sink: &mut impl Sink) {
        self.frames.flush(sink);
    }
}

impl Sink for String {
    fn text(&mut self, text: &str) {
        self.push_str(text);
    }

    fn end_piece(&mut self) {
        self.push('\n');
    }

    fn loss(&mut self, loss: Loss) {
        if let Loss::Binary { bytes, .. } = loss {
            self.push_str(&format!("[... {} bytes of binary data]", Grouped(bytes)));
        }
    }
}

/// Makes UTF-8 output fit for a model, dropping no text: escape sequences go, a bare CR becomes a line break,
/// NULs and invalid bytes become `␀` and `�`, and binary stretches are described.
///
/// ```
/// assert_eq!(tidegate_core::clean(b"\x1b[31mred\x1b[0m\rnext\r\n"), "red\nnext\r\n");
/// ```
pub fn clean(raw: &[u8]) -> Cow<'_, str> {
    if let Some(text) = already_clean(raw) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(raw.len());
    let mut cleaner = Cleaner { keep_frames: true, ..Cleaner::default() };
    cleaner.feed(raw, &mut text);
    cleaner.flush(&mut text);
    Cow::Owned(text)
}

fn already_clean(raw: &[u8]) -> Option<&str> {
    let mut special = memchr::memchr3_iter(0, escapes::ESC, b'\r', raw);
    special.all(|at| raw[at..].starts_with(b"\r\n")).then(|| str::from_utf8(raw).ok())?
}

/// How much of `raw`, which more bytes follow, can be cleaned on its own: up to its last line end if it has
/// one, and never into a character, an escape sequence or a CRLF. At least one byte, unless `raw` is empty.
pub fn safe_cut(raw: &[u8]) -> usize {
    let Some((_, all_but_last)) = raw.split_last() else { return 0 };
    if let Some(end) = memchr::memrchr(b'\n', raw).or_else(|| memchr::memrchr(b'\r', all_but_last)) {
        return end + 1;
    }
    let at = match escapes::last(raw) {
        Last::Unfinished(start @ 1..) => return start,
        Last::Unfinished(at) | Last::Ended(at) => at,
    };
    // The last character may be unfinished, or a CR, so it goes with what follows.
    let last_start = (1..raw.len()).rev().take(4).find(|&at| raw[at] & 0xc0 != 0x80);
    match last_start {
        Some(start) if start >= at => start,
        _ => raw.len(),
    }
}

/// The length of `raw` without a last escape sequence or character whose end is still to come.
///
/// ```
/// assert_eq!([&b"ok\x1b[3"[..], b"ok\xc3", b"ok"].map(tidegate_core::finished_len), [2; 3]);
/// ```
pub fn finished_len(raw: &[u8]) -> usize {
    if let Last::Unfinished(start) = escapes::last(raw) {
        return start;
    }
    let unfinished = |at: &usize| {
        str::from_utf8(&raw[*at..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (raw.len().saturating_sub(3)..raw.len()).find(unfinished).unwrap_or(raw.len())
}

/// The number of LFs in `bytes`.
pub fn count_newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
