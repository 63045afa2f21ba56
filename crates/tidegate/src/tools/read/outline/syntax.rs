//! Finds the definitions of source code with tree-sitter.

use std::ops::{ControlFlow, Range};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::Symbol;
use super::grammars::{Candidate, Grammar};
use crate::locking::lock;
use crate::tools::files::display::without_ending;
use crate::tools::threads::on_all_cores;

/// A syntax tree takes some thirty times the room of its source, so a file is parsed in pieces of about
/// this size where it can be.
const PIECE: usize = 48 * 1024;
/// The parser reports every hundred steps, and its tree grows with them. This many reports suffice for
/// about 2 MB of ordinary code in one piece.
const MOST_REPORTS: usize = 12_000;
/// Each open bracket takes some 250 bytes of the parser's stack.
const MOST_OPEN: u32 = 20_000;
const THREADS: usize = 4;
/// Definitions nested deeper than this are left to those that hold them.
const DEEPEST: usize = 32;

type GiveUp<'a> = &'a (dyn Fn() -> bool + Sync);

/// Some lines of a file.
struct Piece {
    bytes: Range<usize>,
    first_line: u64,
}

pub(super) fn symbols(grammar: &Grammar, text: &str, give_up: GiveUp) -> Option<Vec<Symbol>> {
    text.bytes().try_fold(0u32, |open, byte| match byte {
        b'(' | b'[' | b'{' => (open < MOST_OPEN).then_some(open + 1),
        b')' | b']' | b'}' => Some(open.saturating_sub(1)),
        _ => Some(open),
    })?;
    let (mut pieces, mut symbols, mut retried) = (pieces(text), Vec::new(), false);
    loop {
        let sound = sound_pieces(grammar, text, &pieces, give_up);
        pieces.drain(..sound.len());
        retried &= sound.is_empty();
        symbols.extend(sound.into_iter().flatten());
        match pieces.len() {
            0 => return Some(symbols),
            1 => return None,
            // A piece with a syntax error may have been cut inside a string or block. It is joined to the
            // next one, and if that is no cure, to all the rest.
            left => {
                let last = if retried { left - 1 } else { 1 };
                pieces[0].bytes.end = pieces[last].bytes.end;
                pieces.drain(1..=last);
                retried = true;
            }
        }
    }
}

/// The symbols of each piece before the first one that has a syntax error. The last piece may have any.
fn sound_pieces(grammar: &Grammar, text: &str, pieces: &[Piece], give_up: GiveUp) -> Vec<Vec<Symbol>> {
    let (next, sound) = (AtomicUsize::new(0), AtomicUsize::new(pieces.len()));
    let done = Mutex::new(vec![Vec::new(); pieces.len()]);
    let turn = Mutex::new(());
    let work = || {
        while let index = next.fetch_add(1, Relaxed)
            && index < sound.load(Relaxed)
        {
            let source = &text[pieces[index].bytes.clone()];
            // Large trees are held one at a time.
            let _turn = (source.len() > 2 * PIECE).then(|| lock(&turn));
            match parse(grammar, source, &|| give_up() || index > sound.load(Relaxed)) {
                Some(tree) if index + 1 == pieces.len() || !tree.root_node().has_error() => {
                    let symbols = collect(grammar, &tree, source, pieces[index].first_line);
                    lock(&done)[index] = symbols;
                }
                _ => _ = sound.fetch_min(index, Relaxed),
            }
        }
    };
    on_all_cores(THREADS.min(pieces.len()), work);
    lock(&done).drain(..sound.into_inner()).collect()
}

/// Splits `text` where a line that is not indented follows a blank one, or one that seems to end an item.
fn pieces(text: &str) -> Vec<Piece> {
    let bytes = text.as_bytes();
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
    pieces.push(Piece { bytes: start..text.len(), first_line });
    pieces
}

fn parse(grammar: &Grammar, source: &str, give_up: GiveUp) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(grammar.language)()).ok()?;
    let mut reports = 0;
    let mut progress = |_: &_| {
        reports += 1;
        if reports > MOST_REPORTS || give_up() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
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
                        title: named.title,
                        name: named.name,
                        first: first_line + first as u64,
                        last: first_line + last as u64,
                        inside: 0,
                        declares: named.declares,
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
