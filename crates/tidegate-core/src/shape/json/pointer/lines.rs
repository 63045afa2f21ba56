//! A JSON value as lines, so that it can be searched and paged like any other text.
//!
//! A string gives its own lines, decoded. An array or object gives a row for each member: its pointer, a tab and its
//! compact JSON. A member that is too long for a row is split in the same way, so each row has its position:
//!
//! ```text
//! /jobs/0 ⇥ {"id":1,"status":"passed"}
//! /jobs/1/id ⇥ "id":2
//! /jobs/1/log ⇥ "log":
//! /jobs/1/log:1 ⇥ the first line of a long string
//! ```

use std::collections::VecDeque;
use std::fmt::Write;

use super::super::lexer::Kind;

/// A value with more compact JSON than this is split. Most records of an API or a test report are shorter.
const LONGEST_ROW: usize = 800;
/// Every row repeats its position, so deep or huge keys would multiply the text.
const LONGEST_POSITION: usize = 300;
/// The rest of a longer key is dropped.
const LONGEST_KEY: usize = 64 << 10;

/// A value in [`Lines::held`].
struct Value {
    kind: Kind,
    depth: usize,
    /// Its place among the members of its parent.
    index: u64,
    /// Where its key starts, or its value if it has no key.
    start: usize,
    value_start: usize,
    /// Known once it has ended.
    end: usize,
}

#[derive(Default)]
pub(super) struct Lines {
    /// The lines so far. The caller takes them away.
    pub text: String,
    /// The pointer of the innermost open value that is split.
    position: String,
    /// For each open value that is split, the length of `position` without it.
    split: Vec<usize>,
    /// The compact JSON of values that may still fit a row, and those values in the order in which they start.
    held: String,
    values: Vec<Value>,
    /// Which of `values` are open, the outermost first.
    open: VecDeque<usize>,
    /// For each open value, the members that it has had.
    members: Vec<u64>,
    /// The key that is being read, with JSON's escapes.
    key: Option<String>,
    /// The string or scalar that is being read, until it ends or is split.
    string: String,
    /// The lines of the split string that have started.
    string_lines: u64,
    in_line: bool,
}

fn push_escaped(to: &mut String, mut text: &str) {
    while let Some(at) = text.bytes().position(|byte| byte < 0x20 || byte == b'"' || byte == b'\\') {
        to.push_str(&text[..at]);
        let _ = match text.as_bytes()[at] {
            b'\n' => write!(to, "\\n"),
            b'\t' => write!(to, "\\t"),
            b'\r' => write!(to, "\\r"),
            control @ ..0x20 => write!(to, "\\u{control:04x}"),
            sign => write!(to, "\\{}", char::from(sign)),
        };
        text = &text[at + 1..];
    }
    to.push_str(text);
}

/// Adds the step that leads to `value` to a pointer that starts at byte `from` of `to`.
fn push_step(to: &mut String, from: usize, value: &Value, held: &str) {
    let before = to.len();
    match held[value.start..value.value_start].strip_suffix("\":").map(|key| &key[1..]) {
        _ if to[from..].ends_with("/…") => {}
        Some(key) if key.contains(['~', '/']) => to.extend(["/", &key.replace('~', "~0").replace('/', "~1")]),
        Some(key) => to.extend(["/", key]),
        None => _ = write!(to, "/{}", value.index),
    }
    if to.len() > before && to.len() - from > LONGEST_POSITION {
        to.replace_range(before.., "/…");
    }
}

impl Lines {
    /// The lines of the value at `pointer`.
    pub fn at(pointer: &str) -> Self {
        let mut position = String::new();
        push_escaped(&mut position, if pointer.len() > LONGEST_POSITION { "/…" } else { pointer });
        Self { position, ..Self::default() }
    }

    pub fn begin_key(&mut self) {
        self.key = Some(String::new());
    }

    pub fn begin(&mut self, kind: Kind) {
        let depth = self.members.len();
        let index = self.members.last_mut().map(|members| std::mem::replace(members, *members + 1));
        self.members.push(0);
        let Some(index) = index else { return self.split.push(0) };
        if index > 0 && !self.open.is_empty() {
            self.held.push(',');
        }
        let start = self.held.len();
        if let Some(key) = self.key.take() {
            self.held.extend(["\"", &key, "\":"]);
        }
        self.open.push_back(self.values.len());
        self.values.push(Value { kind, depth, index, start, value_start: self.held.len(), end: 0 });
        match kind {
            Kind::Object => self.held.push('{'),
            Kind::Array => self.held.push('['),
            Kind::Text | Kind::Scalar => {}
        }
        self.split_long_values();
    }

    pub fn text(&mut self, text: &str) {
        match &mut self.key {
            Some(key) if key.len() < LONGEST_KEY => push_escaped(key, text),
            Some(_) => {}
            None if self.open.is_empty() => self.string_rows(text),
            None => {
                self.string.push_str(text);
                self.split_long_values();
            }
        }
    }

    pub fn end(&mut self) {
        self.members.pop();
        let Some(at) = self.open.pop_back() else {
            if std::mem::take(&mut self.in_line) {
                self.text.push('\n');
            }
            self.string_lines = 0;
            return self.position.truncate(self.split.pop().unwrap_or(0));
        };
        match self.values[at].kind {
            Kind::Object => self.held.push('}'),
            Kind::Array => self.held.push(']'),
            Kind::Scalar => self.held.push_str(&self.string),
            Kind::Text => {
                self.held.push('"');
                push_escaped(&mut self.held, &self.string);
                self.held.push('"');
            }
        }
        self.string.clear();
        self.values[at].end = self.held.len();
        if self.open.is_empty() {
            self.row(at, self.held.len());
            self.forget_held();
        }
    }

    fn forget_held(&mut self) {
        self.held.clear();
        self.values.clear();
    }

    /// Writes a member of the innermost split value, as far as `end`.
    fn row(&mut self, at: usize, end: usize) {
        let (value, from) = (&self.values[at], self.text.len());
        self.text.push_str(&self.position);
        push_step(&mut self.text, from, value, &self.held);
        self.text.extend(["\t", &self.held[value.start..end], "\n"]);
    }

    /// Splits the outermost open values until what is left can still be a row.
    fn split_long_values(&mut self) {
        while let Some(&at) = self.open.front()
            && let Value { kind, depth, start, value_start, .. } = self.values[at]
            && self.held.len() - start + self.string.len() > LONGEST_ROW
            && kind != Kind::Scalar
        {
            // A key gets a row of its own, so that a search finds it.
            if value_start > start {
                self.row(at, value_start + usize::from(kind != Kind::Text));
            }
            self.split.push(self.position.len());
            push_step(&mut self.position, 0, &self.values[at], &self.held);
            self.open.pop_front();
            for member in at + 1..self.open.front().copied().unwrap_or(self.values.len()) {
                if self.values[member].depth == depth + 1 {
                    self.row(member, self.values[member].end);
                }
            }
            if self.open.is_empty() {
                self.forget_held();
                let string = std::mem::take(&mut self.string);
                self.string_rows(&string);
            }
        }
    }

    fn string_rows(&mut self, text: &str) {
        if self.members.len() == 1 {
            self.in_line = text.as_bytes().last().map_or(self.in_line, |&last| last != b'\n');
            return self.text.push_str(text);
        }
        for piece in text.split_inclusive('\n') {
            if !self.in_line {
                self.string_lines += 1;
                let _ = write!(self.text, "{}:{}\t", self.position, self.string_lines);
            }
            self.text.push_str(piece);
            self.in_line = !piece.ends_with('\n');
        }
    }
}
