//! Finding the messages in a server's stdout when they do not stand one to a line: glued to stray text or to each
//! other, or spread over several lines.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use tidegate::Bytes;

use crate::wire::framing::Frame;
use crate::wire::json::Object;

/// The opening braces of one line that are tried as the start of a message.
const MOST_TRIES: usize = 64;

pub(super) struct Salvage {
    most: usize,
    /// The lines so far of what may be a message that is spread out.
    open: String,
    /// The braces that are open in them.
    depth: i64,
}

fn is_message(json: &str) -> bool {
    Object::parse(json)
        .is_some_and(|object| object.has("jsonrpc") || object.has("id") && object.has("result"))
}

impl Salvage {
    pub fn new(most: Bytes) -> Self {
        Self { most: most.as_usize(), open: String::new(), depth: 0 }
    }

    /// Whether a line must come here even if it is JSON, since it may be part of a larger message.
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Takes a line that is no message by itself. Hands on each message, and each piece of other text, apart.
    pub fn take(&mut self, line: &str, on: &mut impl FnMut(Frame)) {
        if self.is_open() && (line.starts_with('{') && is_message(line) || self.open.len() > self.most) {
            self.flush(on);
        }
        if !self.is_open() {
            return self.split(line, on);
        }
        self.open.push_str(line);
        self.depth += depth_change(line);
        if self.depth <= 0 {
            let whole = std::mem::take(&mut self.open);
            self.split(&whole, on);
        }
    }

    /// Gives up on the lines that are held.
    pub fn flush(&mut self, on: &mut impl FnMut(Frame)) {
        if self.is_open() {
            on(Frame::Whole(Cow::Owned(std::mem::take(&mut self.open))));
        }
    }

    fn split(&mut self, mut text: &str, on: &mut impl FnMut(Frame)) {
        let mut pass = |piece: &str| {
            if !piece.trim().is_empty() {
                on(Frame::Whole(piece.into()));
            }
        };
        let (mut from, mut tries) = (0, 0);
        while tries < MOST_TRIES
            && let Some(start) = text[from..].find('{').map(|at| from + at)
        {
            let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
            let (value, end) = (values.next(), start + values.byte_offset());
            match value {
                Some(Ok(_)) if is_message(&text[start..end]) => {
                    pass(&text[..start]);
                    pass(&text[start..end]);
                    (text, from) = (&text[end..], 0);
                }
                Some(Err(error)) if error.is_eof() && may_go_on(&text[start..]) => {
                    pass(&text[..start]);
                    self.depth = depth_change(&text[start..]);
                    return self.open.push_str(&text[start..]);
                }
                Some(Ok(_)) => (from, tries) = (end, tries + 1),
                _ => (from, tries) = (start + 1, tries + 1),
            }
        }
        pass(text);
    }
}

/// No string spans lines, so each line can be read on its own.
fn depth_change(line: &str) -> i64 {
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    for byte in line.bytes() {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        depth += if in_string { 0 } else { i64::from(byte == b'{') - i64::from(byte == b'}') };
    }
    depth
}

/// A printer breaks a line only after one of these. Any other unfinished message was cut short, and its call must
/// get an error now.
fn may_go_on(start: &str) -> bool {
    start.trim_end().ends_with(['{', '[', ','])
}
