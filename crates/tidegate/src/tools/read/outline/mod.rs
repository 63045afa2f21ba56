//! The definitions in a file: finding them, looking one up, and listing them in little room.

mod fold;
mod grammars;
mod markdown;
mod syntax;

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub(crate) use fold::rows;
use grammars::Grammar;

use crate::Cancel;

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
    /// How many symbols it holds. They follow it directly in the list.
    pub inside: usize,
    /// It has no body: a prototype or an overload's signature.
    pub declares: bool,
}

/// A kind of file that has an outline.
#[derive(Clone, Copy)]
pub(crate) enum Language {
    Markdown,
    Code(&'static Grammar),
}

impl Language {
    /// For errors.
    pub const NAMES: &str = "Rust, Python, JavaScript, TypeScript, Go, Java, C, C++ or Markdown";

    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "md" | "markdown" | "mdx" => Some(Self::Markdown),
            extension => Grammar::for_extension(extension).map(Self::Code),
        }
    }

    /// The symbols of `text` in the order in which they start, or `None` if `give_up` said so first.
    pub fn symbols(self, text: &str, give_up: &(dyn Fn() -> bool + Sync)) -> Option<Vec<Symbol>> {
        match self {
            Self::Markdown => Some(markdown::headings(text)),
            Self::Code(grammar) => syntax::symbols(grammar, text, give_up),
        }
    }
}

/// A file that may have an outline, which is made only when it is needed.
pub(crate) struct Source {
    pub bytes: Vec<u8>,
    language: Language,
    parse_time: Duration,
    cancel: Cancel,
    symbols: OnceLock<Option<Vec<Symbol>>>,
}

impl Source {
    pub fn new(bytes: Vec<u8>, language: Language, parse_time: Duration, cancel: &Cancel) -> Self {
        Self { bytes, language, parse_time, cancel: cancel.clone(), symbols: OnceLock::new() }
    }

    pub fn symbols(&self) -> Option<&[Symbol]> {
        let parse = || {
            let start = Instant::now();
            let give_up = || self.cancel.is_cancelled() || start.elapsed() > self.parse_time;
            self.language.symbols(&String::from_utf8_lossy(&self.bytes), &give_up)
        };
        self.symbols.get_or_init(parse).as_deref()
    }
}

/// A symbol with the names of those that hold it.
pub(crate) struct Found<'a> {
    pub symbol: &'a Symbol,
    pub within: Vec<&'a str>,
}

fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', ':']).map(str::trim).filter(|part| !part.is_empty())
}

/// The symbols that touch `lines` and that `asked` names: `close`, `Server.close`, `Server::close` or `fn close`.
pub(crate) fn named<'a>(symbols: &'a [Symbol], asked: &str, lines: RangeInclusive<u64>) -> Vec<Found<'a>> {
    let asked = asked.trim().trim_end_matches("()");
    let wanted: Vec<_> = parts(asked).collect();
    let by = |same: fn(&str, &str) -> bool| {
        select(symbols, |symbol, within| {
            if symbol.last < *lines.start() || symbol.first > *lines.end() {
                return false;
            }
            if same(&symbol.name, asked) || same(&symbol.title, asked) {
                return true;
            }
            let Some((own, outer)) = wanted.split_last() else { return false };
            if !parts(&symbol.name).last().is_some_and(|part| same(part, own)) {
                return false;
            }
            let mut path: Vec<_> = within.iter().copied().chain([&*symbol.name]).flat_map(parts).collect();
            path.pop();
            let mut path = path.into_iter();
            outer.iter().all(|name| path.any(|part| same(part, name)))
        })
    };
    let mut found = by(|a, b| a == b);
    if found.is_empty() {
        found = by(str::eq_ignore_ascii_case);
    }
    // As in `var send = exports.send = function () {}`.
    found.dedup_by_key(|found| (found.symbol.first, found.symbol.last));
    if found.iter().any(|found| !found.symbol.declares) {
        found.retain(|found| !found.symbol.declares);
    }
    found
}

/// The symbols whose names hold the last part of `asked`.
pub(crate) fn similar<'a>(symbols: &'a [Symbol], asked: &str) -> Vec<Found<'a>> {
    let asked = parts(asked).last().unwrap_or(asked).to_lowercase();
    select(symbols, |symbol, _| symbol.name.to_lowercase().contains(&asked))
}

/// The symbols that touch `lines`.
pub(crate) fn touching(symbols: &[Symbol], lines: RangeInclusive<u64>) -> Vec<Symbol> {
    let touches = |symbol: &&Symbol| symbol.last >= *lines.start() && symbol.first <= *lines.end();
    let narrowed = |(index, symbol): (usize, &Symbol)| {
        let inside = symbols[index + 1..][..symbol.inside].iter().filter(touches).count();
        Symbol { inside, ..symbol.clone() }
    };
    symbols.iter().enumerate().filter(|(_, symbol)| touches(symbol)).map(narrowed).collect()
}

fn select<'a>(symbols: &'a [Symbol], wanted: impl Fn(&Symbol, &[&str]) -> bool) -> Vec<Found<'a>> {
    let (mut within, mut ends, mut found) = (Vec::new(), Vec::new(), Vec::new());
    for (index, symbol) in symbols.iter().enumerate() {
        while ends.pop_if(|end| *end < index).is_some() {
            within.pop();
        }
        if wanted(symbol, &within) {
            found.push(Found { symbol, within: within.clone() });
        }
        within.push(symbol.name.as_str());
        ends.push(index + symbol.inside);
    }
    found
}

/// `text` on one line and no longer than a name is, since generated code has names of any size.
fn label(text: &str) -> String {
    const LONGEST: usize = 200;
    let kept = &text[..text.floor_char_boundary(LONGEST)];
    let words = kept.split_whitespace().collect::<Vec<_>>().join(" ");
    if kept.len() < text.len() { words + "…" } else { words }
}
