//! `search`: the lines that match a pattern, on ripgrep's libraries.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Tool, given};
use super::error::ToolError;
use super::listing::Listing;
use super::spread::{Entry, Spread, counted};
use super::walk::{Skipped, walk};
use super::{Context, Reply, lock, text};
use crate::{Cancel, Grouped, Limits, pattern};

/// The bytes of rows that a search holds. Past this every file keeps fewer, and the rest are only counted.
const HELD: usize = 8 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// A ripgrep regex, matched within lines. (?i) ignores case.
    pattern: String,
    /// A file or folder; the root by default.
    path: Option<String>,
    /// Only files that match, such as *.rs; !*.md excludes.
    glob: Option<String>,
}

impl Tool for Search {
    const NAME: &str = "search";

    fn describe(limits: &Limits) -> String {
        format!(
            "Find lines in files, as path:line:text, skipping ignored and binary files. Matches that do not fit \
             are counted by file. Of a long line, {} around the match are shown.",
            limits.match_window
        )
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let matcher = matcher(&self.pattern)?;
        let start = context.roots.place(given(&self.path).unwrap_or("."))?;
        let hits = Hits::default();
        if start.metadata().map_err(|error| start.error(error))?.is_dir() {
            walk(context, &start, given(&self.glob), &hits.skipped, || {
                let mut scanner = Scanner::new(context, &matcher, BinaryDetection::quit(0), &hits);
                let root = &start.root;
                move |found: &ignore::DirEntry| {
                    found.file_type().is_some_and(|kind| kind.is_file())
                        && scanner.scan(root.open(found.path()), || context.roots.show(found.path()))
                }
            })?;
        } else {
            let mut scanner = Scanner::new(context, &matcher, BinaryDetection::none(), &hits);
            scanner.scan(Ok(start.open()?.0), || start.shown.clone());
        }
        if context.cancel.is_cancelled() {
            return Err(ToolError::cancelled());
        }
        let (entries, skipped) = (std::mem::take(&mut lock(&hits.held).entries), hits.skipped.line());
        if entries.is_empty() {
            let searched = hits.searched.into_inner();
            let advice = match given(&self.glob) {
                Some(_) if searched == 0 => "; the glob matches none but ignored ones",
                _ => pattern::advice(&self.pattern),
            };
            return Ok(
                context.say(format!("No matches in {}{advice}.\n{skipped}", counted(searched, "file")))
            );
        }
        let spread = Spread::new(entries, Some("matching line"));
        Ok(context.draw(Listing::new(context, spread, skipped, hits.clipped.into_inner())))
    }
}

fn matcher(text: &str) -> Result<RegexMatcher, ToolError> {
    pattern::compile(text, |most| {
        RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .size_limit(most)
            .dfa_size_limit(most)
            .build(text)
    })
    .map_err(|cause| ToolError::pattern("pattern", text, &cause))
}

/// What the threads of one search have found.
#[derive(Default)]
struct Hits {
    held: Mutex<Held>,
    searched: AtomicU64,
    clipped: AtomicBool,
    skipped: Skipped,
}

struct Held {
    entries: Vec<Entry>,
    bytes: usize,
    /// The most bytes of rows for one file. It ends up the same in whatever order files arrive.
    each: usize,
}

impl Default for Held {
    fn default() -> Self {
        Self { entries: Vec::new(), bytes: 0, each: HELD }
    }
}

impl Held {
    fn add(&mut self, mut entry: Entry) {
        self.bytes += trim(entry.rows.to_mut(), self.each);
        self.entries.push(entry);
        while self.bytes > HELD && self.each > 0 {
            self.each /= 2;
            self.bytes = self.entries.iter_mut().map(|entry| trim(entry.rows.to_mut(), self.each)).sum();
        }
    }
}

/// Keeps the whole rows within `most` bytes, and gives their size.
fn trim(rows: &mut String, most: usize) -> usize {
    rows.truncate(memchr::memrchr(b'\n', &rows.as_bytes()[..most.min(rows.len())]).map_or(0, |end| end + 1));
    rows.shrink_to_fit();
    rows.len()
}

/// One thread's part of a search.
struct Scanner<'a> {
    searcher: Searcher,
    /// A copy of its own, whose caches no other thread contends for.
    matcher: RegexMatcher,
    rows: Rows<'a>,
    context: &'a Context<'a>,
    hits: &'a Hits,
}

impl<'a> Scanner<'a> {
    fn new(context: &'a Context, matcher: &'a RegexMatcher, binary: BinaryDetection, hits: &'a Hits) -> Self {
        let limits = context.gate.limits();
        let searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(binary)
            .heap_limit(Some(limits.max_line_bytes.as_usize()))
            .build();
        let rows = Rows {
            matcher,
            window: limits.match_window.as_usize(),
            clipped: &hits.clipped,
            text: String::new(),
            most: HELD,
            total: 0,
            met_binary: false,
        };
        Self { searcher, matcher: matcher.clone(), rows, context, hits }
    }

    /// Searches one file, and tells whether anything matched.
    fn scan(&mut self, file: io::Result<File>, path: impl FnOnce() -> String) -> bool {
        let rows = &mut self.rows;
        rows.text.clear();
        (rows.total, rows.met_binary) = (0, false);
        self.hits.searched.fetch_add(1, Relaxed);
        let outcome = file.and_then(|file| {
            self.searcher.search_reader(&self.matcher, Cancellable(file, self.context.cancel), &mut *rows)
        });
        if outcome.is_ok() && rows.total == 0 {
            return false;
        }
        let path = text::visible(path().as_bytes()).into_owned();
        match outcome {
            Err(error) if error.to_string().contains("allocation limit") => {
                let most = self.context.gate.limits().max_line_bytes;
                self.hits.skipped.add(format!("{path} from a line of over {most} (max_line_bytes) on"));
            }
            Err(error) => self.hits.skipped.add(format!("{path}: {error}")),
            Ok(()) if rows.met_binary => self.hits.skipped.add(format!("the binary rest of {path}")),
            Ok(()) => {}
        }
        if rows.total > 0 {
            let entry =
                Entry { path: path.into(), total: rows.total, rows: std::mem::take(&mut rows.text).into() };
            let mut held = lock(&self.hits.held);
            held.add(entry);
            rows.most = held.each;
        }
        rows.total > 0
    }
}

struct Cancellable<'a>(File, &'a Cancel);

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}

/// The matches of one file.
struct Rows<'a> {
    matcher: &'a RegexMatcher,
    window: usize,
    clipped: &'a AtomicBool,
    text: String,
    most: usize,
    total: u64,
    met_binary: bool,
}

impl Rows<'_> {
    /// Adds the part of a long line that lies around its first match.
    fn clip(&mut self, line: &[u8]) {
        self.clipped.store(true, Relaxed);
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
                _ => format!(" with {}", counted(later, "hit")),
            };
            let _ = write!(self.text, "[... {} bytes{holding} omitted]", Grouped((line.len() - end) as u64));
        }
    }
}

impl Sink for Rows<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.total += 1;
        if self.text.len() < self.most {
            let line = text::without_ending(found.bytes());
            let _ = write!(self.text, ":{}:", found.line_number().unwrap_or_default());
            if line.len() <= self.window {
                self.text.push_str(&text::visible(line));
            } else {
                self.clip(line);
            }
            self.text.push('\n');
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.met_binary = true;
        Ok(true)
    }
}
