//! What a capture leaves behind.

use std::sync::LazyLock;

use crate::Bytes;
use crate::render::Selectors;
use crate::shape::Shape;

type Analyse = Box<dyn FnOnce() -> Shape + Send>;

/// What was kept of a stream. It can be rendered at any size, as often as needed.
pub struct Excerpt {
    total_bytes: Bytes,
    total_lines: u64,
    whole: Option<String>,
    pub(crate) selectors: Selectors,
    /// What the caller has added to the notice.
    pub(crate) facts: Vec<String>,
    shape: LazyLock<Box<Shape>, Box<dyn FnOnce() -> Box<Shape> + Send>>,
}

impl Excerpt {
    pub(super) fn new(total_bytes: Bytes, total_lines: u64, whole: Option<String>, analyse: Analyse) -> Self {
        Self {
            total_bytes,
            total_lines,
            whole,
            selectors: Selectors::new(),
            facts: Vec::new(),
            shape: LazyLock::new(Box::new(|| Box::new(analyse()))),
        }
    }

    /// The raw bytes of the whole stream.
    pub fn total_bytes(&self) -> Bytes {
        self.total_bytes
    }

    /// The lines of the whole stream, by LF; a last line without one counts.
    pub fn total_lines(&self) -> u64 {
        self.total_lines
    }

    /// The whole text, if cleaning lost nothing but escape sequences and it is within the byte limit.
    pub fn whole(&self) -> Option<&str> {
        self.whole.as_deref()
    }

    /// Has the notice offer these selectors of recall, each a name and a value, in place of the usual ones.
    pub fn offering(self, selectors: Vec<(&'static str, String)>) -> Self {
        Self { selectors, ..self }
    }

    pub(crate) fn shape_mut(&mut self) -> &mut Shape {
        &mut self.shape
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }
}
