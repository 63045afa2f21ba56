//! One thread's part of a search: the matches of each file that it is given, as rows.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};

use super::files::{Files, Id};
use super::held::Held;
use super::walk::Skipped;
use super::{Context, lock, text};
use crate::{Bytes, Cancel, Grouped};

/// Every thread has room for a line this long. Files with longer ones take turns with one larger buffer.
const USUAL_LINE: Bytes = Bytes(256 << 10);
/// A thread hands its rows over when it has this many bytes of them.
const BATCH: usize = 32 << 10;

/// What the threads of one search share.
#[derive(Default)]
pub(super) struct Hits {
    pub found: Mutex<(Files, Held)>,
    pub searched: AtomicU64,
    pub clipped: AtomicBool,
    pub skipped: Skipped,
    pub for_long_lines: Mutex<Option<Searcher>>,
}

pub(super) struct Scanner<'a> {
    searcher: Searcher,
    /// A copy of its own, whose caches no other thread contends for.
    matcher: RegexMatcher,
    context: &'a Context<'a>,
    hits: &'a Hits,
    /// The most bytes of one file's rows that were held when it last looked. That only falls.
    most: usize,
}

fn searcher(binary: BinaryDetection, longest_line: Bytes) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(binary)
        .heap_limit(Some(longest_line.as_usize()))
        .build()
}

/// The library has no kind of error for this, only words.
fn met_long_line(outcome: &io::Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| error.to_string().contains("allocation limit"))
}

impl<'a> Scanner<'a> {
    pub fn new(
        context: &'a Context,
        matcher: &RegexMatcher,
        binary: BinaryDetection,
        hits: &'a Hits,
    ) -> Self {
        let searcher = searcher(binary, USUAL_LINE.min(context.gate.limits().max_line_bytes));
        Self { searcher, matcher: matcher.clone(), context, hits, most: usize::MAX }
    }

    /// Searches one file, and tells whether anything matched.
    pub fn scan(&mut self, file: io::Result<File>, path: &dyn Fn() -> String) -> bool {
        let (limits, hits, cancel) = (self.context.gate.limits(), self.hits, self.context.cancel);
        let path = || text::visible(path().as_bytes()).into_owned();
        let mut rows = Rows::new(&self.matcher, limits.match_window.as_usize(), hits, &path, self.most);
        hits.searched.fetch_add(1, Relaxed);
        let outcome = file.and_then(|mut file| {
            let outcome = self.searcher.search_reader(&self.matcher, Cancellable(&file, cancel), &mut rows);
            if !met_long_line(&outcome) {
                return outcome;
            }
            file.rewind()?;
            lock(&hits.for_long_lines)
                .get_or_insert_with(|| {
                    searcher(self.searcher.binary_detection().clone(), limits.max_line_bytes)
                })
                .search_reader(&self.matcher, Cancellable(&file, cancel), &mut rows)
        });
        match &outcome {
            _ if met_long_line(&outcome) => {
                let most = limits.max_line_bytes;
                hits.skipped.add(format!("{} from a line of over {most} (max_line_bytes) on", path()));
            }
            Err(error) => hits.skipped.add(format!("{}: {error}", path())),
            Ok(()) if rows.met_binary && rows.total > 0 => {
                hits.skipped.add(format!("the binary rest of {}", path()));
            }
            Ok(()) => {}
        }
        if rows.total > 0 {
            rows.hand_over();
            self.most = rows.most;
        }
        rows.total > 0
    }
}

struct Cancellable<'a>(&'a File, &'a Cancel);

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}

/// The matches of one file.
struct Rows<'a> {
    matcher: &'a RegexMatcher,
    window: usize,
    hits: &'a Hits,
    path: &'a dyn Fn() -> String,
    file: Option<Id>,
    /// The rows that are not handed over yet, the bytes of those that are, and the most that would be held.
    text: String,
    handed: usize,
    most: usize,
    total: u64,
    last_line: u64,
    met_binary: bool,
}

impl<'a> Rows<'a> {
    fn new(
        matcher: &'a RegexMatcher,
        window: usize,
        hits: &'a Hits,
        path: &'a dyn Fn() -> String,
        most: usize,
    ) -> Self {
        let (file, text, handed, total, last_line, met_binary) = Default::default();
        Self { matcher, window, hits, path, file, text, handed, most, total, last_line, met_binary }
    }

    fn hand_over(&mut self) {
        let (files, held) = &mut *lock(&self.hits.found);
        let file = *self.file.get_or_insert_with(|| files.add(&(self.path)(), 0));
        files.set_rows(file, self.total);
        held.add(file, self.handed, &self.text);
        (self.handed, self.most) = (self.handed + self.text.len(), held.each());
        self.text.clear();
    }

    /// Adds the part of a long line that lies around its first match.
    fn clip(&mut self, line: &[u8]) {
        self.hits.clipped.store(true, Relaxed);
        let found = self.matcher.find(line).ok().flatten();
        let (at, length) = found.map_or((0, 0), |found| (found.start(), found.len()));
        let start = at.saturating_sub(self.window.saturating_sub(length) / 2).min(line.len() - self.window);
        let (start, end) = (text::char_start(line, start), text::char_start(line, start + self.window));
        if start > 0 {
            let _ = write!(self.text, "[... {} bytes omitted]", Grouped(start as u64));
        }
        self.text.push_str(&text::visible(&line[start..end]));
        if end < line.len() {
            let mut later = 0;
            let _ = self.matcher.find_iter_at(line, end, |_| {
                later += 1;
                later < 100
            });
            let holding = match later {
                0 => String::new(),
                100 => " with 100 or more hits".to_owned(),
                _ => format!(" with {}", Grouped(later).of("hit")),
            };
            let _ = write!(self.text, "[... {} bytes{holding} omitted]", Grouped((line.len() - end) as u64));
        }
    }
}

impl Sink for Rows<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let number = found.line_number().unwrap_or_default();
        // A file with a long line is searched again from its start.
        if number <= self.last_line {
            return Ok(true);
        }
        (self.total, self.last_line) = (self.total + 1, number);
        if self.handed + self.text.len() < self.most {
            let line = text::without_ending(found.bytes());
            let _ = write!(self.text, ":{number}:");
            if line.len() <= self.window {
                self.text.push_str(&text::visible(line));
            } else {
                self.clip(line);
            }
            self.text.push('\n');
        }
        if self.text.len() >= BATCH {
            self.hand_over();
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.met_binary = true;
        Ok(true)
    }
}
