//! Taking in a stream of any length in fixed memory.
//!
//! The stream is cut into windows at places that depend on its bytes alone, so neither timing nor chunking
//! can change a result. The last windows wait in a queue: that is how the true tail is known, and why a short
//! output that fits is never analysed at all.

mod analysis;
mod excerpt;
mod skim;
mod whole;

use std::collections::VecDeque;

use encoding_rs::{Decoder, Encoding, UTF_8};

use crate::clean::{count_newlines, safe_cut};
use crate::{Bytes, Limits};
use analysis::Analysis;
pub use excerpt::Excerpt;
use whole::Whole;

const WINDOW: usize = 64 << 10;
/// The end of the stream that always gets full analysis.
const TAIL_BYTES: usize = 256 << 10;

/// How much text the largest possible result could show. What a capture holds is sized from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub bytes: usize,
    pub lines: usize,
}

impl Capacity {
    fn of(limits: &Limits) -> Self {
        let tokens = limits.max_output_tokens.as_usize();
        let bytes = limits.max_output_bytes.as_usize().min(tokens.saturating_mul(8)).min(1 << 29);
        Self { bytes, lines: (tokens / 2).min(bytes / 8) }
    }
}

struct Window {
    bytes: Vec<u8>,
    newlines: u64,
}

/// What is known of the stream's encoding. A byte-order mark selects UTF-16; all else is UTF-8, which is
/// decoded later and only where it is looked at.
enum Input {
    Unknown(Vec<u8>),
    Utf8,
    Utf16(Decoder),
}

/// Takes in one stream and gives an [`Excerpt`] of it.
pub struct Capture {
    input: Input,
    filling: Vec<u8>,
    queue: VecDeque<Window>,
    queued: usize,
    whole: Whole,
    analysis: Option<Box<Analysis>>,
    capacity: Capacity,
    total: Bytes,
    newlines: u64,
    ends_mid_line: bool,
}

impl Capture {
    /// A capture whose excerpt can fill any result that `limits` allow.
    pub fn new(limits: &Limits) -> Self {
        Self {
            input: Input::Unknown(Vec::new()),
            filling: Vec::new(),
            queue: VecDeque::new(),
            queued: 0,
            whole: Whole::new(limits.max_output_bytes.as_usize()),
            analysis: None,
            capacity: Capacity::of(limits),
            total: Bytes(0),
            newlines: 0,
            ends_mid_line: false,
        }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, raw: &[u8]) {
        self.total += Bytes(raw.len() as u64);
        self.transcode(raw, false);
    }

    /// The bytes taken so far.
    pub fn total(&self) -> Bytes {
        self.total
    }

    /// The LFs in the decoded stream so far.
    pub fn newlines(&self) -> u64 {
        self.newlines + count_newlines(&self.filling)
    }

    fn transcode(&mut self, raw: &[u8], last: bool) {
        if let Input::Unknown(start) = &mut self.input {
            let mut first = std::mem::take(start);
            let seen = first.len();
            first.extend(raw.iter().take(2 - seen));
            self.input = match Encoding::for_bom(&first).map_or(UTF_8, |(encoding, _)| encoding) {
                _ if first.len() < 2 && !last => return self.input = Input::Unknown(first),
                encoding if encoding == UTF_8 => Input::Utf8,
                encoding => Input::Utf16(encoding.new_decoder_with_bom_removal()),
            };
            self.transcode(&first[..seen], false);
        }
        let Input::Utf16(_) = self.input else { return self.fill(raw) };
        let mut text = String::with_capacity(2 * WINDOW);
        let mut rest = raw;
        while let Input::Utf16(decoder) = &mut self.input {
            let (result, read, _) = decoder.decode_to_string(rest, &mut text, last);
            rest = &rest[read..];
            self.fill(text.as_bytes());
            text.clear();
            if result == encoding_rs::CoderResult::InputEmpty {
                break;
            }
        }
    }

    fn fill(&mut self, mut bytes: &[u8]) {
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
            self.enqueue(full);
        }
        self.filling.extend_from_slice(bytes);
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
        self.whole.feed(&bytes);
        self.newlines += newlines;
        self.queued += bytes.len();
        self.queue.push_back(Window { bytes, newlines });
    }

    /// Ends the stream. `exit_code`, where there is one, is a hint for choosing lines.
    pub fn finish(mut self, exit_code: Option<i32>) -> Excerpt {
        self.transcode(&[], true);
        let last = std::mem::take(&mut self.filling);
        self.enqueue(last);
        let lines = self.newlines + u64::from(self.ends_mid_line);
        let Self { queue, analysis, capacity, .. } = self;
        let analyse = move || {
            analysis.map_or_else(|| Analysis::new(capacity), |begun| *begun).finish(queue, lines, exit_code)
        };
        Excerpt::new(self.total, lines, self.whole.finish(), Box::new(analyse))
    }
}
