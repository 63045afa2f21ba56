//! JSON, as one document or as one record after another, shrunk by its structure so that it stays JSON.
//!
//! [`builder`] holds part of the stream as a tree, [`ranking`] gives each value a distance from the reader's attention,
//! and [`writer`] writes all that lies within a reach. The reach is then the one number to search for.

mod builder;
mod lexer;
mod pointer;
mod ranking;
mod signs;
mod tree;
mod writer;

use crate::capacity::Capacity;
use crate::render::{Room, Selection, Want, largest};
use crate::{Grouped, NOTICE_START};
use builder::{Builder, Logs};
use lexer::Lexer;
pub use pointer::{Pointer, PointerError};
use tree::Node;
use writer::Writer;

/// A record on one line of at most this many bytes is shown as it was written.
const VERBATIM: usize = 2000;
/// This reach shows the failing records with their fields. Ordinary ones then fill the room only up to this share.
const FAILURES_REACH: usize = 1500;
const SHARE_BESIDE_FAILURES: f64 = 0.25;
/// The reach is searched for in steps of this much, to within one part in so many.
const REACH_STEP: usize = 16;
const REACH_PRECISION: usize = 48;
/// Far enough for all that a room of one byte could show.
const REACH_PER_BYTE: usize = 16;
/// Compact JSON with more bytes than this for each token does not fit under any tokenizer that we know.
const MOST_BYTES_PER_TOKEN: usize = 12;

/// Up to this many lines of plain text may stand around the JSON, such as a response's headers or a tool's warnings.
const MOST_TEXT_LINES: u64 = 60;
/// They may hold one byte in this many.
const TEXT_ONE_IN: u64 = 5;

/// Follows a stream for as long as it can be JSON.
pub(super) struct Json {
    lexer: Lexer,
    builder: Builder,
    /// The lines that have ended, and the one on which the current record began.
    lines: u64,
    first_line: Option<u64>,
    /// The text of that record, while it is one short line.
    verbatim: Option<String>,
    text_lines: u64,
    /// The bytes of the stream, and those in lines of plain text.
    bytes: u64,
    text_bytes: u64,
}

impl Json {
    /// `inner` is the capacity for its strings.
    pub(super) fn new(capacity: Capacity, inner: Capacity) -> Self {
        let (lexer, builder, verbatim) =
            (Lexer::default(), Builder::new(capacity, inner), Some(String::new()));
        Self { lexer, builder, lines: 0, first_line: None, verbatim, text_lines: 0, bytes: 0, text_bytes: 0 }
    }

    /// Takes more text, and says whether it can still be JSON.
    pub(super) fn feed(&mut self, text: &str) -> bool {
        self.bytes += text.len() as u64;
        let mut from = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()).map(|lf| lf + 1).chain([text.len()]) {
            let line = &text[std::mem::replace(&mut from, end)..end];
            self.lexer.feed(line, &mut self.builder);
            if self.lexer.begun() && !line.is_empty() {
                let first_line = *self.first_line.get_or_insert(self.lines + 1);
                self.verbatim
                    .take_if(|start| first_line <= self.lines || start.len() + line.len() > VERBATIM);
                self.verbatim.iter_mut().for_each(|start| start.push_str(line));
            }
            if self.lexer.broken() && self.verbatim.is_none() || line.ends_with('\n') && !self.end_line() {
                return false;
            }
        }
        true
    }

    fn end_line(&mut self) -> bool {
        self.lines += 1;
        if !self.lexer.complete() && !self.lexer.broken() {
            return true;
        }
        let mut line = self.verbatim.take().unwrap_or_default();
        let verbatim = line.trim_start_matches('\u{feff}').trim_end();
        let lines = self.first_line.take().unwrap_or(self.lines)..=self.lines;
        if self.lexer.broken() || verbatim.starts_with('"') {
            // The markers of an earlier cut need the care that the pool gives them.
            if self.text_lines == MOST_TEXT_LINES || verbatim.starts_with(NOTICE_START) {
                return false;
            }
            (self.text_lines, self.text_bytes) =
                (self.text_lines + 1, self.text_bytes + verbatim.len() as u64);
            self.builder.take_for_text();
        }
        self.builder.end_record(lines, verbatim);
        line.clear();
        (self.lexer, self.verbatim) = (Lexer::default(), Some(line));
        true
    }

    pub(super) fn likely(&self) -> bool {
        self.text_bytes * TEXT_ONE_IN <= self.bytes
            && (self.lexer.begun() || self.builder.records() > self.text_lines)
    }

    pub(super) fn finish(mut self) -> Option<Document> {
        let ended = !self.lexer.begun() || self.end_line() && !self.lexer.begun();
        (ended && self.likely()).then(|| self.builder.finish(self.text_lines))
    }
}

pub(super) struct Document {
    /// An array of the stream's records, and how many of those are lines of plain text.
    records: Node,
    text_lines: u64,
    logs: Logs,
    pub has_failures: bool,
}

impl Document {
    pub(super) fn draw(&self, room: &Room, want: Want) -> Selection {
        let most = room.bytes.as_usize().min(room.tokens.as_usize().saturating_mul(MOST_BYTES_PER_TOKEN));
        let mut writer = Writer::new(&self.logs, room, want, most);
        let farthest = most.saturating_mul(REACH_PER_BYTE);
        let mut within = |room: &Room, farthest: usize| {
            let mut fits = |reach: usize| {
                writer.records(&self.records, reach).is_some_and(|(body, _)| room.fits(body.text()))
            };
            if fits(farthest) {
                return farthest;
            }
            REACH_STEP * largest(farthest / REACH_STEP, REACH_PRECISION, |steps| fits(steps * REACH_STEP))
        };
        let reach = match self.has_failures && want == Want::Enough {
            true => match within(room, FAILURES_REACH) {
                FAILURES_REACH => within(&room.scaled(SHARE_BESIDE_FAILURES), farthest).max(FAILURES_REACH),
                less => less,
            },
            false => within(room, farthest),
        };
        let (body, shown) = writer
            .records(&self.records, reach)
            .filter(|(body, _)| room.fits(body.text()))
            .unwrap_or_else(|| writer.outline(&self.records));
        let remark = match self.records.total - self.text_lines {
            1 => "JSON, shrunk".to_owned(),
            all => format!("{} of {}, long ones shrunk", Grouped(shown), Grouped(all).of("JSON record")),
        };
        let selectors = match self.records.total {
            1 => vec![("pointer", "/KEY/INDEX".to_owned()), ("grep", "RE".to_owned())],
            _ => Vec::new(),
        };
        Selection { body, lines: None, remarks: vec![remark], selectors }
    }
}
