//! Saying which part of a saved output is wanted.

use std::fmt;
use std::ops::{ControlFlow, Range, RangeInclusive};

use super::RecallError;
use crate::pattern::Around;
use crate::store::Window;

/// The part of a saved output to recall. The default is its first page.
///
/// The selectors apply in turn: `pointer` picks a value and reads it as lines, then one of `lines`, `bytes`, `head`
/// and `tail` picks a range, and then `grep` searches that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// Lines that match this regular expression, with their numbers.
    pub grep: Option<String>,
    /// Lines to show before and after each match.
    pub context: usize,
    /// Lines to show before each match, instead of `context`.
    pub before: Option<usize>,
    /// Lines to show after each match, instead of `context`.
    pub after: Option<usize>,
    /// `A:B`, counted from 1, both included. Either end may be left out.
    pub lines: Option<String>,
    /// `A:B`, counted from 0, without byte B. Either end may be left out.
    pub bytes: Option<String>,
    /// The first so many lines.
    pub head: Option<u64>,
    /// The last so many lines.
    pub tail: Option<u64>,
    /// A part of a JSON document, as an RFC 6901 pointer such as `/rows/0`. Alone it gives JSON. With another
    /// selector, a string is decoded, and an array or object has a line for each member, after its pointer.
    pub pointer: Option<String>,
    /// Puts each line's number before it, as `grep` always does.
    pub line_numbers: bool,
}

impl Selector {
    /// Lines that match a regular expression.
    pub fn grep(pattern: impl Into<String>) -> Self {
        Self { grep: Some(pattern.into()), ..Self::default() }
    }

    /// A range of lines such as `"10:80"`.
    pub fn lines(range: impl Into<String>) -> Self {
        Self { lines: Some(range.into()), ..Self::default() }
    }

    /// A range of bytes such as `"0:4096"`.
    pub fn bytes(range: impl Into<String>) -> Self {
        Self { bytes: Some(range.into()), ..Self::default() }
    }

    /// The first `lines` lines.
    pub fn head(lines: u64) -> Self {
        Self { head: Some(lines), ..Self::default() }
    }

    /// The last `lines` lines.
    pub fn tail(lines: u64) -> Self {
        Self { tail: Some(lines), ..Self::default() }
    }

    /// A part of a JSON document.
    pub fn pointer(pointer: impl Into<String>) -> Self {
        Self { pointer: Some(pointer.into()), ..Self::default() }
    }

    pub(super) fn has_range(&self) -> bool {
        self.lines.is_some() || self.bytes.is_some() || self.head.is_some() || self.tail.is_some()
    }

    pub(super) fn around(&self) -> Result<Around, RecallError> {
        match Around::new(self.context, self.before, self.after) {
            Ok(around) if around.is_none() || self.grep.is_some() => Ok(around),
            Ok(_) => Err(RecallError::Selector(
                "context goes with grep; for the lines around a line, give a wider range".to_owned(),
            )),
            Err(error) => Err(RecallError::Selector(error.to_string())),
        }
    }

    /// The range that is asked for, in an output of this many lines and bytes.
    pub(super) fn span(&self, lines: u64, bytes: u64) -> Result<Span, RecallError> {
        let past_end = |what: &str, have: u64| {
            RecallError::Selector(format!("the range starts past the end: there are {have} {what}"))
        };
        match (&self.lines, &self.bytes, self.head, self.tail) {
            (None, None, None, None) => Ok(Span::Lines(1..=u64::MAX)),
            (Some(text), None, None, None) => {
                let range = line_range(text)?;
                if *range.start() > lines.max(1) {
                    Err(past_end("lines", lines))
                } else {
                    Ok(Span::Lines(range))
                }
            }
            (None, Some(text), None, None) => match ends(text, 0) {
                Some((from, _)) if from > bytes => Err(past_end("bytes", bytes)),
                Some((from, to)) if from < to => Ok(Span::Bytes(from..to)),
                _ => Err(RecallError::Selector(
                    "bytes takes A:B with A less than B, such as 0:4096".to_owned(),
                )),
            },
            (None, None, Some(0), None) | (None, None, None, Some(0)) => {
                Err(RecallError::Selector("head and tail take a number of lines from 1".to_owned()))
            }
            (None, None, Some(head), None) => Ok(Span::Lines(1..=head)),
            (None, None, None, Some(tail)) => Ok(Span::Lines(lines.saturating_sub(tail) + 1..=u64::MAX)),
            _ => Err(RecallError::Selector("use only one of lines, bytes, head and tail".to_owned())),
        }
    }
}

fn ends(text: &str, first: u64) -> Option<(u64, u64)> {
    let number =
        |text: &str, default| if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() };
    // Gap markers write their ranges with a dash.
    match text.split_once(':').or_else(|| text.split_once('-').filter(|(from, _)| !from.is_empty())) {
        Some((from, to)) => Some((number(from, first)?, number(to, u64::MAX)?)),
        None => text.trim().parse().ok().map(|only| (only, only)),
    }
}

/// Reads a range of lines: `10:80`, `10:`, `:80` or `10`. The error says what would do.
pub(crate) fn line_range(text: &str) -> Result<RangeInclusive<u64>, RecallError> {
    match ends(text, 1) {
        Some((from, to)) if (1..=to).contains(&from) => Ok(from..=to),
        _ => Err(RecallError::Selector(
            "lines takes A:B, counted from 1 and with A at most B, such as 10:80".to_owned(),
        )),
    }
}

#[derive(Clone, Debug)]
pub(super) enum Span {
    Lines(RangeInclusive<u64>),
    Bytes(Range<u64>),
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lines(lines) => write!(f, "lines {}:{}", lines.start(), open_end(*lines.end())),
            Self::Bytes(bytes) => write!(f, "bytes {}:{}", bytes.start, open_end(bytes.end)),
        }
    }
}

fn open_end(end: u64) -> String {
    if end == u64::MAX { String::new() } else { end.to_string() }
}

impl Span {
    /// The part of `window` inside the span; a break once the span is passed. With `whole_characters`, a
    /// character goes with its first byte, so that ranges that meet join without a seam.
    pub(super) fn part<'a>(&self, window: Window<'a>, whole_characters: bool) -> ControlFlow<(), Window<'a>> {
        let bytes = window.bytes;
        let (from, to) = match self {
            Self::Lines(lines) if window.line > *lines.end() => return ControlFlow::Break(()),
            Self::Bytes(range) if window.offset >= range.end => return ControlFlow::Break(()),
            Self::Lines(lines) if *lines.start() <= window.line && *lines.end() == u64::MAX => {
                (0, bytes.len())
            }
            Self::Lines(lines) => {
                let newlines = crate::count_newlines(bytes);
                let after = |count: u64| match count {
                    0 => 0,
                    _ if count > newlines => bytes.len(),
                    _ => memchr::memchr_iter(b'\n', bytes)
                        .nth(count as usize - 1)
                        .map_or(bytes.len(), |lf| lf + 1),
                };
                (
                    after(lines.start().saturating_sub(window.line)),
                    after((lines.end() - window.line).saturating_add(1)),
                )
            }
            Self::Bytes(range) => {
                let index = |offset: u64| {
                    let at = offset.saturating_sub(window.offset).min(bytes.len() as u64) as usize;
                    let inside = bytes[at..].iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
                    at + if whole_characters && at > 0 { inside } else { 0 }
                };
                (index(range.start), index(range.end).max(index(range.start)))
            }
        };
        ControlFlow::Continue(Window {
            bytes: &bytes[from..to],
            offset: window.offset + from as u64,
            line: window.line + if from < to { crate::count_newlines(&bytes[..from]) } else { 0 },
            starts_line: from.checked_sub(1).map_or(window.starts_line, |before| bytes[before] == b'\n'),
        })
    }

    /// The selector for what is left of this span from a place on. `end` is the span's end in bytes.
    pub(super) fn rest(&self, from: &Window, end: u64) -> (&'static str, String) {
        match self {
            Self::Lines(lines) if from.starts_line => {
                ("lines", format!("{}:{}", from.line, open_end(*lines.end())))
            }
            _ => ("bytes", format!("{}:{end}", from.offset)),
        }
    }
}
