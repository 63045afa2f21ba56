//! Cutting a stream into windows, at places that depend on its bytes alone, so that neither timing nor chunking can
//! change a result.
//!
//! The last windows wait in a queue. That is how the true tail is known, and why a short output that fits is never
//! analysed at all.

use std::collections::VecDeque;

use super::Shape;
use super::analysis::Analysis;
use crate::capacity::Capacity;
use crate::clean::{count_newlines, safe_cut};

pub(crate) const WINDOW: usize = 64 << 10;
/// The end of the stream that always gets full analysis.
const TAIL_BYTES: usize = 256 << 10;

pub(super) struct Window {
    pub bytes: Vec<u8>,
    pub newlines: u64,
}

/// Takes in UTF-8, and gives its [`Shape`].
pub(crate) struct Windows {
    filling: Vec<u8>,
    queue: VecDeque<Window>,
    queued: usize,
    analysis: Option<Box<Analysis>>,
    capacity: Capacity,
    newlines: u64,
    ends_mid_line: bool,
}

impl Windows {
    pub(crate) fn new(capacity: Capacity) -> Self {
        let (filling, queue) = Default::default();
        Self { filling, queue, queued: 0, analysis: None, capacity, newlines: 0, ends_mid_line: false }
    }

    /// `each` sees every window that this completes.
    pub(crate) fn push(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) {
        self.ends_mid_line = bytes.last().map_or(self.ends_mid_line, |&last| last != b'\n');
        while self.filling.len() + bytes.len() > WINDOW {
            let (now, later) = bytes.split_at(WINDOW - self.filling.len());
            self.filling.extend_from_slice(now);
            bytes = later;
            let cut = safe_cut(&self.filling);
            let mut next = self.make_room();
            next.extend_from_slice(&self.filling[cut..]);
            self.filling.truncate(cut);
            let full = std::mem::replace(&mut self.filling, next);
            each(&full);
            self.enqueue(full);
        }
        self.filling.extend_from_slice(bytes);
    }

    /// The bytes that are in no complete window yet.
    pub(crate) fn rest(&self) -> &[u8] {
        &self.filling
    }

    pub(crate) fn newlines(&self) -> u64 {
        self.newlines + count_newlines(&self.filling)
    }

    pub(crate) fn lines(&self) -> u64 {
        self.newlines() + u64::from(self.ends_mid_line)
    }

    /// Analyses what has left the tail, and returns an empty buffer.
    fn make_room(&mut self) -> Vec<u8> {
        let mut spare = None;
        while self.queued > TAIL_BYTES.max(self.capacity.bytes)
            && let Some(mut window) = self.queue.pop_front()
        {
            self.queued -= window.bytes.len();
            self.analysis.get_or_insert_with(|| Box::new(Analysis::new(self.capacity))).take(&window, false);
            window.bytes.clear();
            spare = Some(window.bytes);
        }
        spare.unwrap_or_else(|| Vec::with_capacity(WINDOW))
    }

    fn enqueue(&mut self, bytes: Vec<u8>) {
        let newlines = count_newlines(&bytes);
        self.newlines += newlines;
        self.queued += bytes.len();
        self.queue.push_back(Window { bytes, newlines });
    }

    pub(crate) fn finish(mut self, exit_code: Option<i32>) -> Shape {
        let (lines, last) = (self.lines(), std::mem::take(&mut self.filling));
        self.enqueue(last);
        self.analysis
            .map_or_else(|| Analysis::new(self.capacity), |begun| *begun)
            .finish(self.queue, lines, exit_code)
    }
}
