//! One thread's part of a search: the matches of each file that it is given, as rows.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch};
use xxhash_rust::xxh3::xxh3_64;

use super::matches::{JOINT, MatchBuffer};
use super::skipped::{Reason, Skipped};
use super::tree::{Files, Id};
use crate::locking::lock;
use crate::pattern::Around;
use crate::tools::Context;
use crate::tools::files::{Kind, TextReader, display, secrets, without_keys};
use crate::{Bytes, Cancel, Grouped, Marker};

/// Every thread has room for a line this long. Files with longer ones take turns with one larger buffer.
const USUAL_LINE: Bytes = Bytes(256 << 10);
/// A thread hands its rows over when it has this many bytes of them.
const BATCH: usize = 32 << 10;

/// What is searched for, and what is wanted of each match.
pub(crate) struct Query {
    pub matcher: RegexMatcher,
    pub around: Around,
    pub files_only: bool,
}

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
    query: &'a Query,
    context: &'a Context<'a>,
    hits: &'a Hits,
    /// The file was asked for by name.
    binary_too: bool,
    /// The most bytes of one file's rows that were held when it last looked. That only falls.
    most: usize,
}

fn searcher(query: &Query, longest_line: Bytes) -> Searcher {
    SearcherBuilder::new()
        .line_number(!query.files_only)
        .before_context(query.around.before)
        .after_context(query.around.after)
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
    pub fn new(context: &'a Context, query: &'a Query, binary_too: bool, hits: &'a Hits) -> Self {
        let searcher = searcher(query, USUAL_LINE.min(context.gate.limits().max_line_bytes));
        Self { searcher, matcher: query.matcher.clone(), query, context, hits, binary_too, most: usize::MAX }
    }

    /// Searches one file, and tells whether anything matched.
    pub fn scan(&mut self, file: io::Result<File>, real: &Path, path: &dyn Fn() -> String) -> bool {
        let (limits, hits, cancel) = (self.context.gate.limits(), self.hits, self.context.cancel);
        let path = || display::visible(path().as_bytes()).into_owned();
        let (query, window) = (self.query, limits.match_window.as_usize());
        let mut rows = Rows::new(&self.matcher, query.files_only, window, hits, &path, self.most);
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
            search(lock(&hits.for_long_lines).get_or_insert_with(|| searcher(query, limits.max_line_bytes)))
        });
        match (&outcome, skip) {
            _ if met_long_line(&outcome) => {
                let most = limits.max_line_bytes;
                let what = if query.around.is_none() { "a line" } else { "a line and its context" };
                let rest = format!("{} from {what} of over {most} (max_line_bytes) on", path());
                hits.skipped.add(Reason::Unreadable, rest);
            }
            (Err(error), _) => hits.skipped.add(Reason::Unreadable, format!("{}: {error}", path())),
            (_, Some(reason)) => hits.skipped.add(reason, path()),
            (Ok(()), None) => _ = hits.searched.fetch_add(1, Relaxed),
        }
        if rows.total > 0 && query.files_only {
            lock(&hits.found).0.add(&path(), 1);
        } else if rows.total > 0 {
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
    files_only: bool,
    window: usize,
    hits: &'a Hits,
    path: &'a dyn Fn() -> String,
    /// The file and the hash of its path, once it has handed rows over.
    file: Option<(Id, u64)>,
    /// The rows that are not handed over yet, the bytes of those that are, and the most that would be held.
    text: String,
    handed: usize,
    most: usize,
    total: u64,
    last_line: u64,
    /// The last row has only the lines before its match so far.
    awaits_match: bool,
    /// The last row is only counted.
    skipping: bool,
}

impl<'a> Rows<'a> {
    fn new(
        matcher: &'a RegexMatcher,
        files_only: bool,
        window: usize,
        hits: &'a Hits,
        path: &'a dyn Fn() -> String,
        most: usize,
    ) -> Self {
        let (file, text, handed, total, last_line, awaits_match, skipping) = Default::default();
        Self {
            matcher,
            files_only,
            window,
            hits,
            path,
            file,
            text,
            handed,
            most,
            total,
            last_line,
            awaits_match,
            skipping,
        }
    }

    fn hand_over(&mut self) {
        let (files, held) = &mut *lock(&self.hits.found);
        let (file, hash) = *self.file.get_or_insert_with(|| {
            let path = (self.path)();
            (files.add(&path, 0), xxh3_64(path.as_bytes()))
        });
        files.set_rows(file, self.total);
        held.add(file, hash, self.handed, &self.text);
        (self.handed, self.most) = (self.handed + self.text.len(), held.each());
        self.text.clear();
    }

    /// Adds a line to the last row, or starts a row with it. `kind` is none for the match.
    fn add(&mut self, number: u64, line: &[u8], kind: Option<&SinkContextKind>) {
        // A file with a long line is searched again from its start.
        if number <= self.last_line {
            return;
        }
        let starts_row = !self.awaits_match && kind != Some(&SinkContextKind::After);
        if starts_row {
            if self.text.len() >= BATCH {
                self.hand_over();
            }
            self.skipping = self.total > 0 && self.handed + self.text.len() >= self.most;
        }
        (self.last_line, self.awaits_match) = (number, kind == Some(&SinkContextKind::Before));
        self.total += u64::from(kind.is_none());
        if self.skipping {
            return;
        }
        if !starts_row {
            self.text.pop();
            self.text.push(JOINT);
        }
        let (line, sign) = (display::without_ending(line), if kind.is_none() { ':' } else { '-' });
        let _ = write!(self.text, "{sign}{number}{sign}");
        if line.len() <= self.window {
            self.text.push_str(&display::visible(line));
        } else {
            self.clip(line);
        }
        self.text.push('\n');
    }

    /// Adds the part of a long line that lies around its first match, or else its start.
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
        if self.files_only {
            self.total = 1;
        } else {
            self.add(found.line_number().unwrap_or_default(), found.bytes(), None);
        }
        Ok(!self.files_only)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.add(line.line_number().unwrap_or_default(), line.bytes(), Some(line.kind()));
        Ok(true)
    }
}
