//! The part of a document that is held, and writing it with more or less detail.

use std::fmt::Write;

use super::lexer::{Kind, MOST_DEPTH};
use crate::Marker;
use crate::render::largest;

/// A field is small if its value takes at most this many bytes; a string this long is kept whole if it can be.
pub(super) const SMALL: usize = 512;
/// The fields of each size that an object keeps before arrays get a second item.
const FIELDS: usize = 1000;
/// An array with at most so many items and bytes is cheaper whole than with a marker.
pub(super) const SHORT_ARRAY: (usize, u64) = (8, 160);

pub(super) struct Node {
    pub kind: Kind,
    pub key: Box<str>,
    pub text: String,
    pub children: Vec<Node>,
    /// Its true number of items, keys or characters.
    pub total: u64,
    /// Its size in the document.
    pub bytes: u64,
}

/// How much of everything is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Detail {
    pub items: usize,
    /// Bytes of a string.
    pub text: usize,
    small_fields: usize,
    large_fields: usize,
    depth: usize,
}

type Knob = fn(&mut Detail, usize);

impl Detail {
    /// All that could show in `bytes` of output.
    pub(super) fn within(bytes: usize) -> Self {
        let many = FIELDS.max(bytes / 2);
        Self {
            items: many,
            text: bytes.max(SMALL),
            small_fields: many,
            large_fields: many,
            depth: MOST_DEPTH,
        }
    }

    /// The most detail up to `self` that `fits`. The outline comes first, then small fields, then bulk.
    /// Each trial writes the document, so amounts are found only to one part in `precision`.
    pub(super) fn fullest(self, precision: usize, fits: impl Fn(Self) -> bool) -> Self {
        let stages: [(Knob, usize); 12] = [
            (|d, n| (d.small_fields, d.large_fields) = (n, n), 16),
            (|d, n| d.depth = n.max(1), 3),
            (|d, n| d.text = n, 64),
            (|d, n| d.items = n, 1),
            (|d, n| d.text = d.text.max(n), SMALL),
            (|d, n| d.small_fields = d.small_fields.max(n), 64),
            (|d, n| d.depth = d.depth.max(n), MOST_DEPTH),
            (|d, n| d.small_fields = d.small_fields.max(n), FIELDS),
            (|d, n| d.large_fields = d.large_fields.max(n), FIELDS),
            (
                |d, n| {
                    (d.items, d.text) = (d.items.max(n), d.text.max(n * 32));
                    (d.small_fields, d.large_fields) = (d.small_fields.max(n), d.large_fields.max(n));
                },
                self.items.max(self.text / 32 + 1),
            ),
            (|d, n| d.items = d.items.max(n), self.items),
            (|d, n| d.text = d.text.max(n), self.text),
        ];
        let least = Self { items: 0, text: 0, small_fields: 0, large_fields: 0, depth: 1 };
        stages.into_iter().fold(least, |detail, (knob, most)| {
            let turned = |n: usize| {
                let mut turned = detail;
                knob(&mut turned, n);
                turned.at_most(self)
            };
            let fits = |n: usize| turned(n) == detail || fits(turned(n));
            turned(if fits(most) { most } else { largest(most, precision, fits) })
        })
    }

    fn at_most(self, other: Self) -> Self {
        Self {
            items: self.items.min(other.items),
            text: self.text.min(other.text),
            small_fields: self.small_fields.min(other.small_fields),
            large_fields: self.large_fields.min(other.large_fields),
            depth: self.depth.min(other.depth),
        }
    }
}

fn is_blob(text: &str) -> bool {
    let data = text
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"))
        .map_or(text, |(_, data)| data);
    let encoded = |line: &str| line.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=-_".contains(&b));
    let mut lines = data.lines().take(16).map(|line| &line[..line.floor_char_boundary(2 * SMALL)]);
    // Wrapped base64 has lines of 60 characters or more.
    lines.clone().next().is_some_and(|first| first.len() >= 60) && lines.all(encoded)
}

fn quote(out: &mut String, text: &str) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&serde_json::to_string(text).expect("a string is always valid JSON"));
    } else {
        out.extend(["\"", text, "\""]);
    }
}

impl Node {
    /// For each child in turn, whether it is written. A closing status or cursor outlasts the fields before it.
    fn kept(&self, detail: Detail, depth: usize) -> impl Iterator<Item = bool> {
        let is_small = |child: &Node| child.bytes <= SMALL as u64 + 2;
        let fields = if self.kind == Kind::Object { &self.children[..] } else { &[] };
        let small = fields.iter().filter(|child| is_small(child)).count();
        let mut places = [(0, fields.len() - small, detail.large_fields), (0, small, detail.small_fields)];
        let short = self.total <= SHORT_ARRAY.0 as u64 && self.bytes <= SHORT_ARRAY.1 && detail.items > 0;
        let items = if short || self.kind == Kind::Object { usize::MAX } else { detail.items };
        self.children.iter().take(if depth < detail.depth { items } else { 0 }).map(move |child| {
            let (seen, all, most) = &mut places[usize::from(is_small(child))];
            *seen += 1;
            let from_end = (*most / 2).min(16);
            fields.is_empty() || *seen <= *most - from_end || *seen + from_end > *all
        })
    }

    /// Lets go of what `detail` would not write.
    pub(super) fn shrink(&mut self, detail: Detail, depth: usize) {
        let mut kept = self.kept(detail, depth).collect::<Vec<_>>().into_iter();
        self.children.retain(|_| kept.next() == Some(true));
        self.children.shrink_to_fit();
        self.children.iter_mut().for_each(|child| child.shrink(detail, depth + 1));
        if self.kind == Kind::Text {
            self.text.truncate(self.text.floor_char_boundary(detail.text.max(SMALL)));
            self.text.shrink_to_fit();
        }
    }

    /// Writes compact JSON, but gives up once `out` is longer than `most`.
    pub(super) fn write(&self, detail: Detail, depth: usize, most: usize, out: &mut String) {
        let (open, close, unit) = match self.kind {
            Kind::Scalar => return out.push_str(&self.text),
            Kind::Text => return self.write_text(detail, out),
            Kind::Array => ('[', ']', "items"),
            Kind::Object => ('{', '}', "keys"),
        };
        out.push(open);
        let mut written = 0;
        for (child, _) in self.children.iter().zip(self.kept(detail, depth)).filter(|(_, kept)| *kept) {
            if out.len() > most {
                return;
            }
            out.push_str(if written > 0 { "," } else { "" });
            if self.kind == Kind::Object {
                quote(out, &child.key);
                out.push(':');
            }
            child.write(detail, depth + 1, most, out);
            written += 1;
        }
        if written < self.total {
            let (comma, key) = (
                if written > 0 { "," } else { "" },
                if self.kind == Kind::Object { "\"[...]\":" } else { "" },
            );
            let _ = write!(
                out,
                "{comma}{key}\"{}\"",
                Marker(format_args!("{} of {} {unit} omitted", self.total - written, self.total))
            );
        }
        out.push(close);
    }

    fn write_text(&self, detail: Detail, out: &mut String) {
        // A marker is about this long, so a shorter string is never worth one.
        let start = &self.text[..self.text.floor_char_boundary(detail.text.max(40))];
        let blob = || is_blob(&self.text);
        match start.chars().count() as u64 == self.total {
            true if start.len() <= SMALL || !blob() => quote(out, start),
            _ if blob() => quote(
                out,
                &Marker(format_args!("{} characters of base64 or the like omitted", self.total)).to_string(),
            ),
            _ => quote(
                out,
                &format!("{} {start}", Marker(format_args!("{} characters, starting:", self.total))),
            ),
        }
    }
}
