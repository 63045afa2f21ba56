//! What a capture leaves behind.

use std::sync::LazyLock;

use crate::Bytes;
use crate::shape::Shape;

type Analyse = Box<dyn FnOnce() -> Shape + Send>;

/// What was kept of a stream. It can be rendered at any size, as often as needed.
pub struct Excerpt {
    total_bytes: Bytes,
    total_lines: u64,
    whole: Option<String>,
    shape: LazyLock<Box<Shape>, Box<dyn FnOnce() -> Box<Shape> + Send>>,
}

impl Excerpt {
    pub(super) fn new(total_bytes: Bytes, total_lines: u64, whole: Option<String>, analyse: Analyse) -> Self {
        Self { total_bytes, total_lines, whole, shape: LazyLock::new(Box::new(|| Box::new(analyse()))) }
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

    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }
}
