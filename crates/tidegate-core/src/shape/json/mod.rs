//! One JSON document, shrunk by its structure so that it stays JSON.

mod lexer;
mod pointer;
mod tree;

use crate::Marker;
use crate::capture::Capacity;
use crate::render::{Room, Selection};
use lexer::{Handler, Kind, Lexer};
pub use pointer::{Pointer, PointerError};
use tree::{Detail, Node, SHORT_ARRAY, SMALL};

/// An object's later keys are only counted.
const MOST_KEYS: u64 = 100_000;

/// Follows a stream for as long as it can be one document.
pub(super) struct Json {
    lexer: Lexer,
    builder: Builder,
}

struct Builder {
    /// The values that have begun and not ended, outermost first. `bytes` holds where each began.
    open: Vec<Node>,
    root: Option<Node>,
    /// How deep we are inside a value that is only counted.
    skipping: usize,
    key: Option<String>,
    detail: Detail,
    /// The tree is held to about this many bytes of JSON.
    most: usize,
    added: usize,
}

impl Builder {
    fn written(&self, detail: Detail) -> usize {
        let mut out = String::new();
        self.open.iter().enumerate().for_each(|(depth, node)| node.write(detail, depth, self.most, &mut out));
        out.len()
    }

    fn thin(&mut self) {
        if self.written(self.detail) > self.most {
            self.detail = self.detail.fullest(4, |detail| self.written(detail) <= self.most / 4 * 3);
        }
        self.open.iter_mut().enumerate().for_each(|(depth, node)| node.shrink(self.detail, depth));
        self.added = 0;
    }
}

impl Handler for Builder {
    #[inline]
    fn begin_key(&mut self) {
        if self.skipping == 0 {
            self.key = Some(String::new());
        }
    }

    #[inline]
    fn begin(&mut self, kind: Kind, at: u64) {
        if self.skipping > 0 {
            return self.skipping += 1;
        }
        let mut key = self.key.take().unwrap_or_default();
        if let Some(parent) = self.open.last_mut() {
            parent.total += 1;
            let most = if parent.kind == Kind::Array {
                self.detail.items.max(SHORT_ARRAY.0) as u64
            } else {
                MOST_KEYS
            };
            if parent.total > most {
                return self.skipping = 1;
            }
        }
        if key.len() > SMALL {
            key = format!("{} {}", Marker("a long key, starting:"), &key[..key.floor_char_boundary(64)]);
        }
        self.open.push(Node {
            kind,
            key: key.into(),
            text: String::new(),
            children: Vec::new(),
            total: 0,
            bytes: at,
        });
    }

    #[inline]
    fn text(&mut self, text: &str) {
        let start = |room: usize| &text[..text.ceil_char_boundary(room)];
        match (&mut self.key, self.open.last_mut()) {
            _ if self.skipping > 0 => (),
            (Some(key), _) => key.push_str(start((SMALL + 1).saturating_sub(key.len()))),
            (None, Some(node)) => {
                node.total += text.chars().count() as u64;
                node.text.push_str(start(self.detail.text.max(2 * SMALL).saturating_sub(node.text.len())));
            }
            (None, None) => (),
        }
    }

    #[inline]
    fn end(&mut self, at: u64) {
        if self.skipping > 0 {
            return self.skipping -= 1;
        }
        let Some(mut node) = self.open.pop() else { return };
        node.bytes = at - node.bytes;
        node.children.shrink_to_fit();
        self.added += node.key.len() + node.text.len() + 16;
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => self.root = Some(node),
        }
        if self.added > self.most {
            self.thin();
        }
    }
}

impl Json {
    pub(super) fn new(capacity: Capacity) -> Self {
        let (detail, most) = (Detail::within(capacity.bytes), (capacity.bytes / 2 * 3).max(64 << 10));
        let builder =
            Builder { open: Vec::new(), root: None, skipping: 0, key: None, detail, most, added: 0 };
        Self { lexer: Lexer::default(), builder }
    }

    /// Takes more text, and says whether it can still be a document.
    pub(super) fn feed(&mut self, text: &str) -> bool {
        self.lexer.feed(text, &mut self.builder);
        !self.lexer.broken()
    }

    pub(super) fn likely(&self) -> bool {
        self.lexer.begun()
    }

    pub(super) fn finish(self) -> Option<Document> {
        Some(Document {
            root: self.builder.root.filter(|_| self.lexer.complete())?,
            held: self.builder.detail,
        })
    }
}

pub(super) struct Document {
    root: Node,
    held: Detail,
}

impl Document {
    pub(super) fn draw(&self, room: &Room) -> Selection {
        // Compact JSON that is longer than this does not fit under any tokenizer that we know.
        let most = room.bytes.as_usize().min(room.tokens.as_usize().saturating_mul(12));
        let written = |detail: Detail| {
            let mut out = String::new();
            self.root.write(detail, 0, most, &mut out);
            out + "\n"
        };
        let fits =
            |detail: Detail| Some(written(detail)).is_some_and(|out| out.len() <= most && room.fits(&out));
        let selectors = vec![("pointer", "/KEY/INDEX".to_owned()), ("grep", "RE".to_owned())];
        Selection {
            body: written(self.held.fullest(24, fits)).into(),
            lines: None,
            remarks: vec!["JSON, shrunk".to_owned()],
            selectors,
        }
    }
}
