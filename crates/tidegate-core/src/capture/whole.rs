//! The whole cleaned text, for as long as it has lost nothing and could still be a result.

use crate::clean::{Cleaner, Loss, Sink};

pub(super) struct Whole {
    cleaner: Cleaner,
    kept: Kept,
    read: usize,
}

struct Kept {
    text: Option<String>,
    most: usize,
}

/// Past this many raw bytes for each one that may be shown, a stream of escapes is not followed further.
const RAW_PER_SHOWN: usize = 16;

impl Whole {
    pub(super) fn new(most: usize) -> Self {
        Self { cleaner: Cleaner::default(), kept: Kept { text: Some(String::new()), most }, read: 0 }
    }

    pub(super) fn feed(&mut self, window: &[u8]) {
        self.read = self.read.saturating_add(window.len());
        if self.read / RAW_PER_SHOWN > self.kept.most {
            self.kept.text = None;
        }
        if self.kept.text.is_some() {
            self.cleaner.feed(window, &mut self.kept);
        }
    }

    pub(super) fn finish(mut self) -> Option<String> {
        self.cleaner.flush(&mut self.kept);
        self.kept.text
    }
}

impl Sink for Kept {
    fn text(&mut self, text: &str) {
        match &mut self.text {
            Some(kept) if kept.len() + text.len() <= self.most => kept.push_str(text),
            _ => self.text = None,
        }
    }

    fn end_piece(&mut self) {
        self.text("\n");
    }

    fn loss(&mut self, _: Loss) {
        self.text = None;
    }
}
