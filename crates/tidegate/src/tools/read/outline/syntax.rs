//! Finds the definitions of source code with tree-sitter.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::Symbol;
use super::collector::Collector;
use super::grammars::{Candidate, Grammar};
use crate::locking::lock;
use crate::tools::files::display::without_ending;
use crate::tools::threads::on_all_cores;

/// A syntax tree takes some thirty times the room of its source, so a file is parsed in pieces of about
/// this size where it can be.
const PIECE: usize = 8 << 10;
/// A piece of ordinary code that is larger than this needs more reports than it would get beside others.
const LARGE_PIECE: usize = 20 << 10;
/// The pieces whose symbols are held at once.
const BATCH: usize = 24;
/// The parser reports every hundred steps, and takes up to 27 KB for them, for a run of `!` or `(`. It cannot be told
/// to stop at so many bytes, so it is stopped after so many reports: the first for a piece that is parsed beside
/// others, the second for one that is parsed alone. That is 4 and 13 MB at worst, and 60 to 100 KB of ordinary code.
const REPORTS_BESIDE_OTHERS: usize = 160;
const REPORTS_ALONE: usize = 480;
const THREADS: usize = 3;
/// Definitions nested deeper than this are left to those that hold them.
const DEEPEST: usize = 32;

type GiveUp<'a> = &'a (dyn Fn() -> bool + Sync);

/// Some lines of a file.
struct Piece {
    bytes: Range<usize>,
    first_line: u64,
}

/// Nothing if a part of `text` cannot be parsed in the memory that is allowed, or `give_up` says so.
pub(super) fn symbols(grammar: &Grammar, text: &[u8], found: &mut Collector, give_up: GiveUp) -> Option<()> {
    let pieces = pieces(text);
    // The symbols of a run of pieces; `Some(None)` for a syntax error, which only the last piece may have.
    let symbols_of = |run: Range<usize>, most_reports: usize| {
        let source =
            String::from_utf8_lossy(&text[pieces[run.start].bytes.start..pieces[run.end - 1].bytes.end]);
        let tree = parse(grammar, &source, most_reports, give_up)?;
        let is_sound = run.end == pieces.len() || !tree.root_node().has_error();
        Some(is_sound.then(|| collect(grammar, &tree, &source, pieces[run.start].first_line)))
    };
    let (mut next, mut tried) = (0, BTreeMap::new());
    while next < pieces.len() && !found.is_done {
        if tried.last_key_value().is_none_or(|(&last, _)| last < next) {
            tried = on_several_cores(next..pieces.len().min(next + BATCH), |at| {
                let is_small = pieces.len() > 1 && pieces[at].bytes.len() <= LARGE_PIECE;
                is_small.then(|| symbols_of(at..at + 1, REPORTS_BESIDE_OTHERS)).flatten()
            });
        }
        let mut end = next + 1;
        let mut symbols = tried.remove(&next).flatten().or_else(|| symbols_of(next..end, REPORTS_ALONE))?;
        // A piece with a syntax error may have been cut inside a string or block, so more and more are joined to it.
        while symbols.is_none() {
            end = pieces.len().min(next + 2 * (end - next));
            symbols = symbols_of(next..end, REPORTS_ALONE)?;
        }
        found.extend(symbols?);
        next = end;
    }
    Some(())
}

/// What `work` gives for each of `all`.
fn on_several_cores<T: Send>(all: Range<usize>, work: impl Fn(usize) -> T + Sync) -> BTreeMap<usize, T> {
    let (next, done) = (AtomicUsize::new(all.start), Mutex::new(BTreeMap::new()));
    on_all_cores(THREADS.min(all.len()), || {
        while let at = next.fetch_add(1, Relaxed)
            && at < all.end
        {
            let result = work(at);
            lock(&done).insert(at, result);
        }
    });
    std::mem::take(&mut *lock(&done))
}

/// Splits `text` where a line that is not indented follows a blank one, or one that seems to end an item.
fn pieces(bytes: &[u8]) -> Vec<Piece> {
    let (mut pieces, mut start, mut first_line) = (Vec::new(), 0, 1);
    for (newline, line) in memchr::memchr_iter(b'\n', bytes).zip(2..) {
        let (before, after) = bytes.split_at(newline + 1);
        if before.len() - start >= PIECE
            && matches!(without_ending(before).last(), Some(b'\n' | b'}' | b';'))
            && after.first().is_some_and(|byte| byte.is_ascii_alphabetic() || b"/@".contains(byte))
        {
            pieces.push(Piece { bytes: start..before.len(), first_line });
            (start, first_line) = (before.len(), line);
        }
    }
    pieces.push(Piece { bytes: start..bytes.len(), first_line });
    pieces
}

fn parse(grammar: &Grammar, source: &str, most_reports: usize, give_up: GiveUp) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(grammar.language)()).ok()?;
    let mut reports = 0;
    let mut progress = |_: &_| {
        reports += 1;
        if reports > most_reports || give_up() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut progress);
    parser.parse_with_options(
        &mut |at, _| source.as_bytes().get(at..).unwrap_or_default(),
        None,
        Some(options),
    )
}

#[derive(Clone, Copy, Default)]
enum Role {
    #[default]
    Other,
    /// A comment or attribute, which belongs to what follows it directly.
    Preface,
    Wrapper,
    Definition(&'static str),
}

fn roles(grammar: &Grammar, tree: &Tree) -> Vec<Role> {
    let language = tree.language();
    let role = |id| match language.node_kind_for_id(id).filter(|_| language.node_kind_is_named(id))? {
        "comment" | "line_comment" | "block_comment" | "attribute_item" | "decorator" => Some(Role::Preface),
        kind if grammar.wrappers.contains(&kind) => Some(Role::Wrapper),
        kind => {
            grammar.kinds.iter().find(|(known, _)| *known == kind).map(|(_, word)| Role::Definition(word))
        }
    };
    (0..language.node_kind_count() as u16).map(|id| role(id).unwrap_or_default()).collect()
}

/// The last row that holds any of `node`.
fn last_row(node: Node) -> usize {
    let end = node.end_position();
    if end.column == 0 { end.row.saturating_sub(1).max(node.start_position().row) } else { end.row }
}

/// A node whose children are being visited.
#[derive(Clone, Copy)]
struct Level {
    /// Its own symbol.
    symbol: Option<usize>,
    /// The row at which it starts, and at which its preface does.
    starts: (usize, usize),
    wraps: bool,
    local: bool,
    depth: usize,
    /// The first and last row of the run of comments among its children that was seen last.
    preface: Option<(usize, usize)>,
    /// Where its previous child ended.
    previous_row: Option<usize>,
}

/// Walks without recursion, as expressions nest without limit.
fn collect(grammar: &Grammar, tree: &Tree, source: &str, first_line: u64) -> Vec<Symbol> {
    let roles = roles(grammar, tree);
    let mut symbols: Vec<Symbol> = Vec::new();
    let mut level = Level {
        symbol: None,
        starts: (0, 0),
        wraps: false,
        local: false,
        depth: 0,
        preface: None,
        previous_row: None,
    };
    let mut outer = Vec::new();
    let mut cursor = tree.walk();
    loop {
        let node = cursor.node();
        let role = roles.get(usize::from(node.kind_id())).copied().unwrap_or_default();
        let (row, last) = (node.start_position().row, last_row(node));
        let preface = level.preface.take().filter(|(_, end)| end + 1 >= row).map(|(start, _)| start);
        // What starts on the same row as its parent, such as a `const`'s declarator, has the parent's preface.
        let inherited = (level.symbol.is_none() && (level.wraps || level.starts.0 == row && outer.len() > 1))
            .then_some(level.starts.1);
        let first = inherited.or(preface).unwrap_or(row);
        let mut inner = Level {
            symbol: None,
            starts: (row, first),
            wraps: matches!(role, Role::Wrapper),
            preface: None,
            previous_row: None,
            ..level
        };
        match role {
            Role::Preface if preface.is_some() || level.previous_row != Some(row) => {
                level.preface = Some((preface.unwrap_or(row), last));
            }
            Role::Definition(word) if level.depth < DEEPEST => {
                inner.local |= word == "function";
                let named = (grammar.name)(&Candidate { node, word, source, local: level.local });
                // `res.send = function send() {}` is one definition.
                let is_value_of = |outer: &Symbol| {
                    node.kind().ends_with("_expression")
                        && word == "function"
                        && outer.last == first_line + last as u64
                };
                let repeats = level.symbol.is_some_and(|outer| is_value_of(&symbols[outer]));
                if let Some(named) = named.filter(|_| !repeats) {
                    inner.symbol = Some(symbols.len());
                    inner.local |= named.is_function;
                    inner.depth += 1;
                    symbols.push(Symbol {
                        last: first_line + last as u64,
                        declares: named.declares,
                        ..Symbol::new(named.title, named.name, first_line + first as u64)
                    });
                }
            }
            _ => {}
        }
        level.previous_row = Some(last);
        if cursor.goto_first_child() {
            outer.push(std::mem::replace(&mut level, inner));
            continue;
        }
        while !cursor.goto_next_sibling() {
            if let Some(index) = level.symbol {
                symbols[index].inside = symbols.len() - index - 1;
            }
            let Some(parent) = outer.pop() else { return symbols };
            level = parent;
            cursor.goto_parent();
        }
    }
}
