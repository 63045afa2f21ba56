//! Finding one part of a document that is read in pieces.

mod lines;

use std::ops::Range;

use super::lexer::{Handler, Kind, Lexer, MOST_DEPTH};
use lines::Lines;

/// Why a pointer names nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PointerError {
    /// It is not written as RFC 6901 has it.
    #[error("a pointer is empty or starts with /, as in /rows/0")]
    Malformed,
    /// The text is no JSON, as far as it was read.
    #[error("the output is not one JSON document of at most {MOST_DEPTH} levels; use grep, lines or bytes")]
    NotJson,
    /// The pointer leads somewhere only for this many of its steps.
    #[error("the document has nothing at step {} of that pointer; recall the part above it to see what it holds", .0 + 1)]
    Missing(usize),
}

/// Picks the part that an RFC 6901 pointer names out of a JSON text.
pub struct Pointer {
    lexer: Lexer,
    walk: Walk,
    lines: Lines,
    read: u64,
}

#[derive(Default)]
struct Walk {
    steps: Vec<String>,
    /// How many values are open, and how many of them lie on the pointer's path.
    depth: usize,
    on_path: usize,
    furthest: usize,
    /// In the innermost array on the path, the items before the wanted one. `None` in anything else.
    items_to_go: Option<u64>,
    key: Option<String>,
    start: Option<u64>,
    end: Option<u64>,
    is_container: bool,
}

impl Walk {
    fn is_in_part(&self) -> bool {
        self.start.is_some() && self.end.is_none()
    }
}

/// RFC 6901 allows an index no sign and no leading zero.
fn index(step: &str) -> Option<u64> {
    step.parse().ok().filter(|_| step == "0" || !step.starts_with(['0', '+']))
}

impl Handler for Walk {
    fn begin_key(&mut self) {
        self.key = (self.depth == self.on_path && self.start.is_none()).then(String::new);
    }

    fn begin(&mut self, kind: Kind, at: u64) {
        let key = self.key.take();
        self.depth += 1;
        if self.depth != self.on_path + 1 || self.start.is_some() {
            return;
        }
        let wanted =
            self.depth == 1 || self.items_to_go == Some(0) || key.as_ref() == self.steps.get(self.depth - 2);
        self.items_to_go = self.items_to_go.and_then(|items| items.checked_sub(1));
        if wanted {
            (self.on_path, self.furthest) = (self.depth, self.depth - 1);
            let step = self.steps.get(self.depth - 1);
            self.items_to_go = step.filter(|_| kind == Kind::Array).and_then(|step| index(step));
            self.start = step.is_none().then_some(at);
            self.is_container = matches!(kind, Kind::Array | Kind::Object);
        }
    }

    fn text(&mut self, text: &str) {
        if let Some(key) = self.key.as_mut().filter(|key| key.len() <= self.steps[self.on_path - 1].len()) {
            key.push_str(text);
        }
    }

    fn end(&mut self, at: u64) {
        if self.depth == self.on_path {
            self.end = self.end.or(self.start.map(|_| at));
            (self.on_path, self.items_to_go) = (self.on_path - 1, None);
        }
        self.depth -= 1;
    }
}

/// Follows the pointer, and passes on what lies in its part.
struct ToLines<'a>(&'a mut Walk, &'a mut Lines);

impl Handler for ToLines<'_> {
    fn begin_key(&mut self) {
        self.0.begin_key();
        self.0.is_in_part().then(|| self.1.begin_key());
    }

    fn begin(&mut self, kind: Kind, at: u64) {
        self.0.begin(kind, at);
        self.0.is_in_part().then(|| self.1.begin(kind));
    }

    fn text(&mut self, text: &str) {
        if self.0.is_in_part() { self.1.text(text) } else { self.0.text(text) }
    }

    fn end(&mut self, at: u64) {
        self.0.is_in_part().then(|| self.1.end());
        self.0.end(at);
    }
}

impl Pointer {
    /// Reads a pointer such as `/rows/0/name`.
    pub fn new(pointer: &str) -> Result<Self, PointerError> {
        let mut steps = pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~"));
        if steps.next().is_some_and(|before_slash| !before_slash.is_empty()) {
            return Err(PointerError::Malformed);
        }
        Ok(Self {
            lexer: Lexer::default(),
            walk: Walk { steps: steps.collect(), ..Walk::default() },
            lines: Lines::at(pointer),
            read: 0,
        })
    }

    /// Takes the next piece of the document, and returns what of it lies in the part.
    pub fn feed<'a>(&mut self, text: &'a str) -> &'a str {
        let from = self.read;
        self.read += text.len() as u64;
        if self.walk.end.is_none() {
            self.lexer.feed(text, &mut self.walk);
        }
        let index = |at: Option<u64>| at.map_or(text.len(), |at| at.saturating_sub(from) as usize);
        &text[index(self.walk.start)..index(self.walk.end)]
    }

    /// Takes the next piece of the document instead of [`Pointer::feed`], and adds what of it lies in the part to
    /// `lines`: a string decoded, an array or object as rows of a pointer, a tab and a member's compact JSON. The last
    /// line gets a line break too.
    pub fn feed_lines(&mut self, text: &str, lines: &mut String) {
        if self.walk.end.is_none() {
            std::mem::swap(lines, &mut self.lines.text);
            self.lexer.feed(text, &mut ToLines(&mut self.walk, &mut self.lines));
            std::mem::swap(lines, &mut self.lines.text);
        }
    }

    /// Whether the part is an array or object. Unknown until it has begun.
    pub fn is_container(&self) -> Option<bool> {
        self.walk.start.map(|_| self.walk.is_container)
    }

    /// Whether more text would change nothing.
    pub fn is_done(&self) -> bool {
        self.walk.end.is_some() || self.lexer.broken()
    }

    /// Where the part stood in the text, in bytes.
    pub fn finish(self) -> Result<Range<u64>, PointerError> {
        match (self.walk.start, self.walk.end) {
            (Some(start), Some(end)) => Ok(start..end),
            _ if self.lexer.complete() => Err(PointerError::Missing(self.walk.furthest)),
            _ => Err(PointerError::NotJson),
        }
    }
}
