//! The definitions in a file: finding them, looking one up, and listing them in little room.
//!
//! Source that tree-sitter can parse within the limits is parsed, Markdown gives its headings, and all else is outlined
//! by its indentation. Each way feeds a [`Collector`], so memory does not grow with the file.

mod collector;
mod fold;
mod grammars;
mod indentation;
mod lines;
mod lookup;
mod markdown;
mod syntax;

use std::io::{self, BufRead};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

use collector::Collector;
pub(crate) use collector::Wanted;
pub(crate) use fold::rows;
use grammars::Grammar;
pub(crate) use lookup::{Found, named, similar};

use crate::tools::threads::Turns;
use crate::{Cancel, Grouped, Limits};

const MARKDOWN: [&str; 3] = ["md", "markdown", "mdx"];
/// Files that are read from the top, whatever their indentation.
const READ_IN_ORDER: [&str; 16] = [
    "log", "out", "txt", "rst", "adoc", "tex", "csv", "tsv", "jsonl", "ndjson", "ipynb", "diff", "patch",
    "html", "htm", "svg",
];
/// In a language that we do not know, an outline replaces the first page only if it has so many blocks, and they hold
/// this share of the lines. Logs, tables and prose stay far below it.
const FEWEST_BLOCKS: u64 = 3;
const LEAST_SHARE: f64 = 0.33;

/// Source of up to this size is parsed in a few milliseconds and megabytes.
const SMALL_SOURCE: u64 = 32 << 10;
/// The parses that run at once in this process. Small ones do not wait behind large ones, each of which uses several
/// cores and most of the memory that we allow ourselves.
static SMALL_PARSES: Turns = Turns::new(4);
static LARGE_PARSES: Turns = Turns::new(1);

/// A function, type, heading or the like.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Symbol {
    /// As an outline shows it: `fn parse`, `impl Display for Tokens`.
    pub title: String,
    /// As it is asked for. It is qualified where the source qualifies it: `Server.Close`.
    pub name: String,
    /// Its first line, with the comments and attributes that belong to it.
    pub first: u64,
    pub last: u64,
    /// How many symbols it holds that are in the list. They follow it directly.
    inside: usize,
    /// How many definitions it stands for: itself, those that it holds, and those that are folded into it.
    count: u64,
    /// The name of the last neighbour that is folded into it.
    until: Option<String>,
    /// It has no body: a prototype or an overload's signature.
    declares: bool,
}

impl Symbol {
    fn new(title: String, name: String, first: u64) -> Self {
        Self { title, name, first, last: first, inside: 0, count: 1, until: None, declares: false }
    }

    pub fn is_unfolded(&self) -> bool {
        self.count == self.inside as u64 + 1
    }

    fn touches(&self, lines: &RangeInclusive<u64>) -> bool {
        self.last >= *lines.start() && self.first <= *lines.end()
    }
}

/// The symbols of a file that were asked for, in the order in which they start.
pub(crate) struct Outline {
    pub symbols: Vec<Symbol>,
    /// More symbols have the name that was asked for than these.
    pub overflowed: bool,
    pub by_indentation: bool,
}

impl Outline {
    fn outermost(&self) -> impl Iterator<Item = &Symbol> {
        let next = |at: &usize| Some(at + self.symbols.get(*at)?.inside + 1);
        std::iter::successors(Some(0), next).filter_map(|at| self.symbols.get(at))
    }

    fn count(&self) -> u64 {
        self.outermost().map(|symbol| symbol.count).sum()
    }

    /// How many there are, in words that say how they were found.
    pub fn total(&self) -> String {
        Grouped(self.count()).of(if self.by_indentation { "indented block" } else { "definition" })
    }
}

/// Makes the outline of one file.
pub(crate) struct Outliner {
    /// In lower case.
    extension: String,
    is_read_in_order: bool,
    size: u64,
    most_parsed: u64,
    parse_time: Duration,
    cancel: Cancel,
}

impl Outliner {
    pub fn new(path: &Path, size: u64, limits: &Limits, cancel: &Cancel) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        // A rotated log ends in a number.
        let extension = name.split('.').skip(1).filter(|part| part.parse::<u64>().is_err()).last();
        Self {
            is_read_in_order: extension.is_some_and(|extension| READ_IN_ORDER.contains(&extension)),
            extension: extension.unwrap_or_default().to_owned(),
            size,
            most_parsed: limits.max_outline_bytes.0,
            parse_time: limits.parse_time,
            cancel: cancel.clone(),
        }
    }

    fn is_markdown(&self) -> bool {
        MARKDOWN.contains(&&*self.extension)
    }

    /// `open` gives the file's text from its start.
    pub fn outline<R: BufRead>(&self, open: impl Fn() -> R, wanted: &Wanted) -> io::Result<Outline> {
        let parsed = match Grammar::for_extension(&self.extension) {
            Some(grammar) if self.size <= self.most_parsed => self.parse(grammar, open(), wanted)?,
            _ => None,
        };
        let by_indentation = parsed.is_none() && !self.is_markdown();
        let mut found = parsed.unwrap_or_else(|| Collector::new(wanted));
        if by_indentation {
            indentation::blocks(open(), &self.extension, &mut found, &self.cancel)?;
        } else if self.is_markdown() {
            markdown::headings(open(), &mut found, &self.cancel)?;
        }
        Ok(Outline { symbols: found.symbols, overflowed: found.overflowed, by_indentation })
    }

    /// The outline to show for a file that does not fit, unless its first page is of more use. `start` is the start of
    /// its text.
    pub fn overview<R: BufRead>(&self, start: &[u8], open: impl Fn() -> R) -> io::Result<Option<Outline>> {
        if self.is_read_in_order {
            return Ok(None);
        }
        if Grammar::for_extension(&self.extension).is_none() && !self.is_markdown() {
            let sample = self.outline(|| start, &Wanted::ALL)?;
            let in_blocks: u64 = sample.outermost().map(|symbol| symbol.last - symbol.first + 1).sum();
            let lines = crate::count_newlines(start);
            if sample.count() < FEWEST_BLOCKS || (in_blocks as f64) < lines as f64 * LEAST_SHARE {
                return Ok(None);
            }
        }
        Ok(Some(self.outline(open, &Wanted::ALL)?).filter(|outline| !outline.symbols.is_empty()))
    }

    /// Nothing if that would take too much memory or time.
    fn parse<'a>(
        &self,
        grammar: &Grammar,
        text: impl BufRead,
        wanted: &'a Wanted,
    ) -> io::Result<Option<Collector<'a>>> {
        let _turn = if self.size <= SMALL_SOURCE { SMALL_PARSES.take() } else { LARGE_PARSES.take() };
        let (start, mut bytes) = (Instant::now(), Vec::with_capacity(self.size as usize + 1));
        // Decoding can make it larger than its file.
        if io::Read::read_to_end(&mut text.take(self.most_parsed.saturating_add(1)), &mut bytes)? as u64
            > self.most_parsed
        {
            return Ok(None);
        }
        let give_up = || self.cancel.is_cancelled() || start.elapsed() > self.parse_time;
        let mut found = Collector::new(wanted);
        Ok(syntax::symbols(grammar, &bytes, &mut found, &give_up).map(|()| found))
    }
}

/// `text` on one line and no longer than a name is, since generated code has names of any size.
fn label(text: &str) -> String {
    const LONGEST: usize = 200;
    let kept = &text[..text.floor_char_boundary(LONGEST)];
    let words = kept.split_whitespace().collect::<Vec<_>>().join(" ");
    if kept.len() < text.len() { words + "…" } else { words }
}
