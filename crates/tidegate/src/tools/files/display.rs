//! A file's bytes as lines of a result.
//!
//! A command's output is cleaned of what a terminal would act on. A file's is not: whoever edits it must see
//! that such bytes are there, so they are shown as pictures.

use std::borrow::Cow;

/// What stands for a NUL, an ESC, a bare CR and a byte that is not UTF-8.
pub(crate) const PICTURES: [&str; 4] = ["␀", "␛", "␍", "\u{fffd}"];

/// `bytes` as text for one row, with nothing dropped.
pub(crate) fn visible(bytes: &[u8]) -> Cow<'_, str> {
    // Both checks are in the forms that go many bytes at a time.
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    if !bytes
        .iter()
        .fold(false, |any, &byte| any | (byte == 0) | (byte == 0x1b) | (byte == b'\r') | (byte == b'\n'))
    {
        return text;
    }
    text.replace('\0', "␀").replace('\x1b', "␛").replace('\r', "␍").replace('\n', "␊").into()
}

pub(crate) fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line)
}

/// The start of the character that byte `at` belongs to, or the end of `bytes`.
pub(crate) fn char_start(bytes: &[u8], at: usize) -> usize {
    let at = at.min(bytes.len());
    let starts = |at: &usize| bytes.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    (at.saturating_sub(3)..=at).rev().find(starts).unwrap_or(at)
}
