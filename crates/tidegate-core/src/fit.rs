//! What the fitting tool in `examples/fit` needs of the inside. No part of the public interface.

pub use crate::select::{Model, START, TABLES, TESTS};
use crate::select::{columns, find_diagnostics};
use crate::{Capture, Excerpt, Limits, RecallBy, Room, Saved};

/// A captured log.
pub struct Sample {
    excerpt: Excerpt,
}

impl Sample {
    /// Captures `log` as `cap` would.
    pub fn new(log: &[u8], exit_code: i32, limits: &Limits) -> Self {
        let mut capture = Capture::new(limits);
        capture.push(log);
        Self { excerpt: capture.finish(Some(exit_code)) }
    }

    /// The text of each entry.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let lines = &self.excerpt.shape().lines;
        lines.entries.iter().map(|entry| lines.text(entry))
    }

    /// Each feature's name, and its value for each entry.
    pub fn features(&self) -> Vec<(String, Vec<u8>)> {
        let lines = &self.excerpt.shape().lines;
        columns(lines, 0..lines.entries.len(), &find_diagnostics(lines))
    }

    /// Has the log scored by another model from now on.
    pub fn score_with(&mut self, model: &Model) {
        self.excerpt.shape_mut().score_with(model);
    }

    /// The result in `room`.
    pub fn result(&self, room: &Room) -> String {
        self.excerpt.draw(room, &RecallBy::default(), Saved::typical).to_string()
    }
}
