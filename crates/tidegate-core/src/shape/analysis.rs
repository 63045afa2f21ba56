//! Deciding, window by window, how closely the stream is read.

use std::collections::VecDeque;

use super::skim::Skimmer;
use super::windows::Window;
use super::{Shape, Shapes};
use crate::capacity::Capacity;
use crate::clean::{Cleaner, count_newlines};
use crate::select::Pool;

/// Every line up to here gets full analysis. Past either mark the stream is a firehose, and is skimmed.
const FULL_BYTES: u64 = 4 << 20;
const FULL_LINES: u64 = 100_000;
/// Up to here, each line of a firehose is still checked for an unusual start. Later, only words of failure are found.
const EVERY_LINE_BYTES: u64 = 64 << 20;
/// What has been one JSON document for this long will be shrunk as one, so its lines are only skimmed.
const LIKELY_JSON: u64 = 256 << 10;
/// The lines at the end that get full analysis again, as far as the queue holds them.
const TAIL_LINES: u64 = 20_000;

pub(super) struct Analysis {
    cleaner: Cleaner,
    pool: Pool,
    shapes: Shapes,
    skimmer: Option<Skimmer>,
    capacity: Capacity,
    bytes: u64,
    newlines: u64,
}

impl Analysis {
    pub(super) fn new(capacity: Capacity) -> Self {
        let (pool, shapes) = (Pool::new(capacity), Shapes::new(capacity));
        Self { cleaner: Cleaner::default(), pool, shapes, skimmer: None, capacity, bytes: 0, newlines: 0 }
    }

    pub(super) fn take(&mut self, window: &Window, in_tail: bool) {
        let ordinary = self.bytes < FULL_BYTES.max(self.capacity.bytes as u64)
            && self.newlines < FULL_LINES.max(self.capacity.lines as u64);
        self.bytes += window.bytes.len() as u64;
        self.newlines += window.newlines;
        self.shapes.feed(&window.bytes, !ordinary);
        let document = self.bytes > LIKELY_JSON.max(self.capacity.bytes as u64) && self.shapes.follows_json();
        if (ordinary && !document) || in_tail {
            self.cleaner.feed(&window.bytes, &mut self.pool);
        } else if !self.pool.absorb_repeats(&window.bytes, window.newlines) {
            self.skim(window);
        }
    }

    fn skim(&mut self, window: &Window) {
        let (mut from, mut newlines) = (0, window.newlines);
        let skimmer = self.skimmer.get_or_insert_with(Skimmer::new);
        for span in skimmer.spans(&window.bytes, &mut self.pool, self.bytes < EVERY_LINE_BYTES) {
            let (passed, chosen) = (&window.bytes[from..span.start], &window.bytes[span.clone()]);
            let passed_newlines = count_newlines(passed);
            self.pass(passed, passed_newlines);
            self.cleaner.feed(chosen, &mut self.pool);
            newlines -= passed_newlines + count_newlines(chosen);
            from = span.end;
        }
        self.pass(&window.bytes[from..], newlines);
    }

    fn pass(&mut self, bytes: &[u8], newlines: u64) {
        if !bytes.is_empty() {
            self.cleaner.flush(&mut self.pool);
            self.pool.skip(bytes.len() as u64, newlines, bytes.ends_with(b"\n"));
        }
    }

    pub(super) fn finish(mut self, tail: VecDeque<Window>, lines: u64, exit_code: Option<i32>) -> Shape {
        let mut after: u64 = tail.iter().map(|window| window.newlines).sum();
        for window in tail {
            after -= window.newlines;
            self.take(&window, after < TAIL_LINES.max(self.capacity.lines as u64));
        }
        self.cleaner.flush(&mut self.pool);
        self.shapes.finish(self.pool.finish(lines), exit_code)
    }
}
