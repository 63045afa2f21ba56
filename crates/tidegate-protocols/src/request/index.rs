//! Where the values of a JSON text lie. One pass notes their places; nothing is copied or decoded until it is asked for.

use std::borrow::Cow;
use std::ops::Range;

use tidegate_core::json::unquote;

/// No protocol has anything of ours deeper than this. What lies there, such as a schema, is only skipped.
const INDEXED_DEPTH: usize = 10;
/// So that the index of a text that is all commas stays within 24 MB.
const MOST_VALUES: usize = 2 << 20;

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    end: u32,
    /// The first span that lies outside this one.
    next: u32,
}

/// The JSON body of a request.
#[derive(Debug)]
pub struct Body<'a> {
    text: &'a str,
    /// Keys and values in the order of the text.
    spans: Vec<Span>,
}

/// What the syntax allows next.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Value,
    ValueOrEnd,
    Key,
    KeyOrEnd,
    Colon,
    CommaOrEnd,
}

impl<'a> Body<'a> {
    /// Nothing if `bytes` are not JSON in UTF-8. The spelling of numbers and escapes is left for the provider to check.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        use Expect::{Colon, CommaOrEnd, Key, KeyOrEnd, Value, ValueOrEnd};
        u32::try_from(bytes.len()).ok()?;
        let text = simdutf8::basic::from_utf8(bytes).ok()?;
        let mut at = text.len() - text.trim_start_matches('\u{feff}').len();
        // The spans of the open containers that are indexed, and the closing bracket of every open one.
        let (mut spans, mut open, mut closers) = (Vec::<Span>::new(), Vec::new(), Vec::new());
        let mut expect = Value;
        while let Some(&byte) = bytes.get(at) {
            let (start, is_indexed) = (at, closers.len() < INDEXED_DEPTH);
            at += 1;
            let mut is_span = false;
            match (byte, expect) {
                (b' ' | b'\n' | b'\r' | b'\t', _) => (),
                (b':', Colon) => expect = Value,
                (b',', CommaOrEnd) => expect = if *closers.last()? == b'}' { Key } else { Value },
                (b'}' | b']', CommaOrEnd | ValueOrEnd | KeyOrEnd) => {
                    closers.pop().filter(|closer| *closer == byte)?;
                    if closers.len() < INDEXED_DEPTH {
                        let (own, next): (usize, _) = (open.pop()?, spans.len() as u32);
                        (spans[own].end, spans[own].next) = (at as u32, next);
                    }
                    expect = CommaOrEnd;
                }
                (b'"', Key | KeyOrEnd | Value | ValueOrEnd) => {
                    (at, is_span) = (end_of_string(bytes, at)?, true);
                    expect = if matches!(expect, Key | KeyOrEnd) { Colon } else { CommaOrEnd };
                }
                (b'{' | b'[', Value | ValueOrEnd) => {
                    open.extend(is_indexed.then_some(spans.len()));
                    closers.push(if byte == b'{' { b'}' } else { b']' });
                    (expect, is_span) = (if byte == b'{' { KeyOrEnd } else { ValueOrEnd }, true);
                }
                (b'-' | b'0'..=b'9' | b't' | b'f' | b'n', Value | ValueOrEnd) => {
                    let is_own = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                    at += bytes[at..].iter().take_while(is_own).count();
                    (expect, is_span) = (CommaOrEnd, true);
                }
                _ => return None,
            }
            if is_span && is_indexed {
                let next = Some(spans.len() + 1).filter(|&next| next <= MOST_VALUES)? as u32;
                spans.push(Span { start: start as u32, end: at as u32, next });
            }
        }
        (expect == CommaOrEnd && closers.is_empty()).then_some(Self { text, spans })
    }

    pub(crate) fn root(&'a self) -> Node<'a> {
        Node { body: self, at: 0 }
    }
}

/// The place after the quote that ends the string whose text starts at `start`.
fn end_of_string(bytes: &[u8], start: usize) -> Option<usize> {
    let is_escaped = |at: usize| bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', &bytes[start..])
        .map(|at| start + at)
        .find(|&at| !is_escaped(at))
        .map(|at| at + 1)
}

/// A value in a body, or the absence of one, so that paths can be followed without a check at each step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'a> {
    body: &'a Body<'a>,
    at: usize,
}

impl<'a> Node<'a> {
    pub fn absent(self) -> Self {
        Self { at: usize::MAX, ..self }
    }

    pub fn range(self) -> Range<usize> {
        self.body.spans.get(self.at).map_or(0..0, |span| span.start as usize..span.end as usize)
    }

    /// As it is written. Empty if it is absent.
    pub fn json(self) -> &'a str {
        &self.body.text[self.range()]
    }

    pub fn is_set(self) -> bool {
        !matches!(self.json(), "" | "null")
    }

    pub fn is_string(self) -> bool {
        self.json().starts_with('"')
    }

    pub fn is_list(self) -> bool {
        self.json().starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.json().starts_with('{')
    }

    /// Empty if it is no string.
    pub fn text(self) -> Cow<'a, str> {
        unquote(self.json()).unwrap_or_default()
    }

    /// A count, which some clients write as `4096.0`.
    pub fn count(self) -> Option<u64> {
        self.json().parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| number as u64)
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_set() { self } else { other }
    }

    fn children(self, wanted: bool) -> impl Iterator<Item = Self> {
        let spans = &self.body.spans;
        let (mut at, end) = if wanted { (self.at + 1, spans[self.at].next as usize) } else { (0, 0) };
        std::iter::from_fn(move || {
            let child = (at < end).then_some(Self { at, ..self })?;
            at = spans[at].next as usize;
            Some(child)
        })
    }

    /// The items of a list, or none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(self.is_list())
    }

    /// The keys and values of an object, or none.
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children(self.is_object());
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// Of two equal keys the last counts, as it does for a provider.
    pub fn get(self, name: &str) -> Self {
        self.members().filter(|(key, _)| key.text() == name).last().map_or(self.absent(), |(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_past_escapes_padding_and_depth() {
        let deep = format!("{}\"]\"{}", "[".repeat(40), "]".repeat(40));
        let text = format!(
            "\u{feff} {{\"a\\\\\": \"x\\\"\\\\\", \"deep\": {deep}, \"b\": 1,\r\n\"\\u0062\": [2e3, {{}}]}} "
        );
        let body = Body::parse(text.as_bytes()).unwrap();
        let root = body.root();
        assert_eq!((&*root.get("a\\").text(), root.get("deep").json()), ("x\"\\", &*deep));
        assert_eq!(root.get("b").items().map(Node::json).collect::<Vec<_>>(), ["2e3", "{}"]);
        assert!(!root.get("c").get("d").is_set());
    }

    #[test]
    fn broken_syntax_is_refused() {
        for text in
            ["", "{", "{]", "[1,]", "{\"a\"}", "{\"a\":}", "{1:2}", "[\"a\\\"]", "{} {}", "1,2", "[x]"]
        {
            assert!(Body::parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
