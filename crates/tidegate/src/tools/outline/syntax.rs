//! Finds the definitions of source code with tree-sitter.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::Symbol;
use super::grammars::{Candidate, Grammar};

/// A syntax tree takes some thirty times the room of its source, so a file is parsed in pieces of about
/// this size where it can be.
const PIECE: usize = 48 * 1024;
const THREADS: usize = 4;
/// Definitions nested deeper than this are left to those that hold them.
const DEEPEST: usize = 32;

type GiveUp<'a> = &'a (dyn Fn() -> bool + Sync);

pub(super) fn symbols(grammar: &Grammar, text: &str, give_up: GiveUp) -> Option<Vec<Symbol>> {
    let pieces = pieces(text);
    // A piece with a syntax error may have been cut inside a string or block. So only the pieces before the
    // first such one count, and the rest of the file is parsed as a whole.
    let (next, sound) = (AtomicUsize::new(0), AtomicUsize::new(pieces.len()));
    let work = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Relaxed);
            if index >= sound.load(Relaxed) {
                return done;
            }
            let source = &text[pieces[index].0.clone()];
            match parse(grammar, source, &|| give_up() || index > sound.load(Relaxed)) {
                Some(tree) if index + 1 == pieces.len() || !tree.root_node().has_error() => {
                    done.push((index, collect(grammar, &tree, source, pieces[index].1)));
                }
                _ => _ = sound.fetch_min(index, Relaxed),
            }
        }
    };
    let mut done = std::thread::scope(|scope| {
        let threads = match pieces.len() {
            1 => 1,
            many => std::thread::available_parallelism().map_or(1, usize::from).min(THREADS).min(many),
        };
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut done = work();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    let sound = sound.into_inner();
    done.sort_by_key(|(index, _)| *index);
    let mut symbols: Vec<_> = done.into_iter().take(sound).flat_map(|(_, symbols)| symbols).collect();
    if let Some((piece, line)) = pieces.get(sound) {
        let rest = &text[piece.start..];
        symbols.extend(collect(grammar, &parse(grammar, rest, give_up)?, rest, *line));
    }
    Some(symbols)
}

/// Splits `text` where a line that is not indented follows a blank one. Each piece has its first line's number.
fn pieces(text: &str) -> Vec<(Range<usize>, u64)> {
    let bytes = text.as_bytes();
    let (mut pieces, mut start, mut first) = (Vec::new(), 0, 1);
    for (newline, line) in memchr::memchr_iter(b'\n', bytes).zip(2..) {
        let (before, after) = bytes.split_at(newline + 1);
        if before.len() - start >= PIECE
            && (before.ends_with(b"\n\n") || before.ends_with(b"\n\r\n"))
            && after.first().is_some_and(|byte| byte.is_ascii_alphabetic() || b"/@".contains(byte))
        {
            pieces.push((start..before.len(), first));
            (start, first) = (before.len(), line);
        }
    }
    pieces.push((start..text.len(), first));
    pieces
}

fn parse(grammar: &Grammar, source: &str, give_up: GiveUp) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(grammar.language)()).ok()?;
    let mut progress = |_: &_| if give_up() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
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
                if let Some(named) = (grammar.name)(&Candidate { node, word, source, local: level.local }) {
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
