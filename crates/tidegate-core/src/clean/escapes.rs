//! Terminal escape sequences, as ECMA-48 frames them.
//!
//! A sequence that is never finished loses only its ESC, so it cannot swallow the text after it.

use std::borrow::Cow;

pub(super) const ESC: u8 = 0x1b;
/// The longest sequence that is recognised: room for a hyperlink with a long address.
const LONGEST: usize = 4096;

/// The length of the sequence that `bytes` starts with, or `None` if `bytes` ends inside it.
fn sequence_len(bytes: &[u8]) -> Option<usize> {
    let bytes = &bytes[..bytes.len().min(LONGEST)];
    let after =
        |from: usize, inside: fn(u8) -> bool| Some(from + bytes[from..].iter().position(|&b| !inside(b))?);
    let closed_by = |end: usize, lowest: u8| if (lowest..=0x7e).contains(&bytes[end]) { end + 1 } else { 1 };
    let len = match *bytes.get(1)? {
        b'[' => after(2, |b| matches!(b, 0x20..=0x3f)).map(|end| closed_by(end, 0x40)),
        b']' | b'P' | b'X' | b'^' | b'_' => {
            after(2, |b| !matches!(b, 0x07 | ESC | b'\n' | b'\r')).and_then(|end| match bytes[end..] {
                [0x07, ..] => Some(end + 1),
                [ESC, b'\\', ..] => Some(end + 2),
                [ESC] => None,
                _ => Some(1),
            })
        }
        _ => after(1, |b| matches!(b, 0x20..=0x2f)).map(|end| closed_by(end, 0x30)),
    };
    len.or((bytes.len() == LONGEST).then_some(1))
}

/// The last sequence of some bytes.
pub(super) enum Last {
    /// It starts here, and the bytes end inside it.
    Unfinished(usize),
    /// There is none from here on.
    Ended(usize),
}

pub(super) fn last(bytes: &[u8]) -> Last {
    let mut at = bytes.len().saturating_sub(LONGEST);
    while let Some(found) = memchr::memchr(ESC, &bytes[at..]) {
        let Some(len) = sequence_len(&bytes[at + found..]) else { return Last::Unfinished(at + found) };
        at += found + len;
    }
    Last::Ended(at)
}

/// `bytes` without its escape sequences.
pub(crate) fn strip(mut bytes: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(ESC, bytes).is_none() {
        return Cow::Borrowed(bytes);
    }
    let mut plain = Vec::with_capacity(bytes.len());
    while let Some(at) = memchr::memchr(ESC, bytes) {
        plain.extend_from_slice(&bytes[..at]);
        bytes = &bytes[at + sequence_len(&bytes[at..]).unwrap_or(1)..];
    }
    plain.extend_from_slice(bytes);
    Cow::Owned(plain)
}
