//! One thread's part of a search: the matches of each file that it is given, as rows.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};

use super::matches::MatchBuffer;
use super::skipped::{Reason, Skipped};
use super::tree::{Files, Id};
use crate::locking::lock;
use crate::tools::Context;
use crate::tools::files::{Kind, TextReader, display, secrets, without_keys};
use crate::{Bytes, Cancel, Grouped, Marker};

/// Every thread has room for a line this long. Files with longer ones take turns with one larger buffer.
const USUAL_LINE: Bytes = Bytes(256 << 10);
/// A thread hands its rows over when it has this many bytes of them.
const BATCH: usize = 32 << 10;

/// What the threads of one search share.
#[derive(Default)]
pub(crate) struct Hits {
    pub found: Mutex<(Files, MatchBuffer)>,
    pub searched: AtomicU64,
    pub clipped: AtomicBool,
    pub skipped: Skipped,
    pub for_long_lines: Mutex<Option<Searcher>>,
}

pub(crate) struct Scanner<'a> {
    searcher: Searcher,
    /// A copy of its own, whose caches no other thread contends for.
    matcher: RegexMatcher,
    context: &'a Context<'a>,
    hits: &'a Hits,
    /// The file was asked for by name.
    binary_too: bool,
    /// The most bytes of one file's rows that were held when it last looked. That only falls.
    most: usize,
}

fn searcher(longest_line: Bytes) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .bom_sniffing(false)
        .heap_limit(Some(longest_line.as_usize()))
        .build()
}

/// The library has no kind of error for this, only words.
fn met_long_line(outcome: &io::Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| error.to_string().contains("allocation limit"))
}

impl<'a> Scanner<'a> {
    pub fn new(context: &'a Context, matcher: &RegexMatcher, binary_too: bool, hits: &'a Hits) -> Self {
        let searcher = searcher(USUAL_LINE.min(context.gate.limits().max_line_bytes));
        Self { searcher, matcher: matcher.clone(), context, hits, binary_too, most: usize::MAX }
    }

    /// Searches one file, and tells whether anything matched.
    pub fn scan(&mut self, file: io::Result<File>, real: &Path, path: &dyn Fn() -> String) -> bool {
        let (limits, hits, cancel) = (self.context.gate.limits(), self.hits, self.context.cancel);
        let path = || display::visible(path().as_bytes()).into_owned();
        let mut rows = Rows::new(&self.matcher, limits.match_window.as_usize(), hits, &path, self.most);
        let (context, binary_too, matcher) = (self.context, self.binary_too, &self.matcher);
        let reason_to_skip = |kind| match kind {
            Kind::Binary | Kind::Pdf if !binary_too => Some(Reason::Binary),
            _ => (!context.allow_secrets && secrets::by_kind(real, kind)).then_some(Reason::Secret),
        };
        let mut skip = None;
        let outcome = file.and_then(|file| {
            let mut search = |searcher: &mut Searcher| {
                let mut reader = TextReader::new(&file, u64::MAX, |kind| reason_to_skip(kind).is_none());
                let text = Cancellable(without_keys(&mut reader, context.gate), cancel);
                let outcome = searcher.search_reader(matcher, text, &mut rows);
                skip = reason_to_skip(reader.kind);
                outcome
            };
            let outcome = search(&mut self.searcher);
            if !met_long_line(&outcome) {
                return outcome;
            }
            search(lock(&hits.for_long_lines).get_or_insert_with(|| searcher(limits.max_line_bytes)))
        });
        match (&outcome, skip) {
            _ if met_long_line(&outcome) => {
                let most = limits.max_line_bytes;
                let rest = format!("{} from a line of over {most} (max_line_bytes) on", path());
                hits.skipped.add(Reason::Unreadable, rest);
            }
            (Err(error), _) => hits.skipped.add(Reason::Unreadable, format!("{}: {error}", path())),
            (_, Some(reason)) => hits.skipped.add(reason, path()),
            (Ok(()), None) => _ = hits.searched.fetch_add(1, Relaxed),
        }
        if rows.total > 0 {
            rows.hand_over();
            self.most = rows.most;
        }
        rows.total > 0
    }
}

struct Cancellable<'a, R>(R, &'a Cancel);

impl<R: Read> Read for Cancellable<'_, R> {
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
}

impl<'a> Rows<'a> {
    fn new(
        matcher: &'a RegexMatcher,
        window: usize,
        hits: &'a Hits,
        path: &'a dyn Fn() -> String,
        most: usize,
    ) -> Self {
        let (file, text, handed, total, last_line) = Default::default();
        Self { matcher, window, hits, path, file, text, handed, most, total, last_line }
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
        let (start, end) = (display::char_start(line, start), display::char_start(line, start + self.window));
        if start > 0 {
            let _ = write!(self.text, "{}", Marker(format_args!("{} bytes omitted", Grouped(start as u64))));
        }
        self.text.push_str(&display::visible(&line[start..end]));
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
            let _ = write!(
                self.text,
                "{}",
                Marker(format_args!("{} bytes{holding} omitted", Grouped((line.len() - end) as u64)))
            );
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
            let line = display::without_ending(found.bytes());
            let _ = write!(self.text, ":{number}:");
            if line.len() <= self.window {
                self.text.push_str(&display::visible(line));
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
}
