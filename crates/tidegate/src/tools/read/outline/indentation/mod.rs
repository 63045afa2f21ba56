//! The outline of a file in any language, from its indentation, in one pass and in fixed memory.
//!
//! A block is a line, the deeper lines under it, and the lines at its own depth that belong to it, such as `{` or
//! `end`. It is a definition if its first line has the form of one, and a definition may stand there. Comments and
//! attributes directly above it count as its own.

mod header;
mod lexer;
mod words;

use std::io::{self, BufRead};
use std::ops::ControlFlow;

use super::Symbol;
use super::collector::Collector;
use super::lines::each_line;
use crate::Cancel;
use header::{Form, Header, Scope};
use lexer::{Lexer, Line};
use words::{Word, first_name, is_name_byte};

/// Blocks that are nested deeper are left to those that hold them.
const DEEPEST: usize = 48;
/// The start of a line that its name is looked for in.
const LONGEST_HEADER: usize = 400;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It is the last line so far, and what it is depends on whether lines follow under it.
    Undecided,
    Definition,
    /// An attribute, which belongs to the block after it.
    Attribute,
    Other,
}

struct Block {
    indent: usize,
    role: Role,
    /// What may be defined inside it. While it is undecided, what may be defined where it stands.
    scope: Scope,
    first: u64,
    last: u64,
    /// The braces that were open before it.
    depth: i64,
    has_lines: bool,
    has_braces: bool,
    /// Its members are not indented, as in a C++ namespace.
    is_flat: bool,
    /// It has had its closing line.
    has_ended: bool,
    /// It goes on until a semicolon, however it is indented, as in SQL.
    is_statement: bool,
}

/// How a line stands to the block before it at the same indentation.
#[derive(PartialEq)]
enum Link {
    Closes,
    GoesOn,
    None,
}

struct Outliner<'a, 'b> {
    found: &'a mut Collector<'b>,
    /// A line such as `[server]` starts a section.
    has_sections: bool,
    open: Vec<Block>,
    /// The first line of the innermost block, and its last byte.
    header: (Vec<u8>, u8),
    /// The name of the last function, if a further clause of it may follow, as in Haskell or Elixir.
    function: Vec<u8>,
    /// The first of the comment lines directly above.
    comment: Option<u64>,
    /// The braces that are open before this line, and the last byte of code.
    depth: i64,
    tail: u8,
}

pub(super) fn blocks(
    text: impl BufRead,
    extension: &str,
    found: &mut Collector,
    cancel: &Cancel,
) -> io::Result<()> {
    let mut lexer = Lexer::default();
    lexer.backtick_strings = matches!(
        extension,
        "go" | "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" | "vue" | "svelte"
    );
    let has_sections = matches!(extension, "toml" | "ini" | "cfg" | "conf" | "lock");
    let (open, header, function, comment, depth, tail) = Default::default();
    let mut outliner = Outliner { found, has_sections, open, header, function, comment, depth, tail };
    each_line(text, cancel, |number, line| {
        match lexer.line(line) {
            Line::Comment => _ = outliner.comment.get_or_insert(number),
            Line::Code { indent, text } if !text.is_empty() => outliner.code(number, indent, text),
            Line::Continued => {
                outliner.decide();
                outliner.extend(number);
            }
            _ => outliner.comment = None,
        }
        (outliner.depth, outliner.tail) = (lexer.depth, lexer.tail);
        if outliner.found.is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    while outliner.close().is_some() {}
    Ok(())
}

fn link(text: &[u8]) -> Link {
    let word = first_name(text);
    let is_key = matches!(text[word.len()..].trim_ascii_start(), [b':' | b'=', ..]);
    match text {
        [b'}' | b')' | b']' | b'>', ..] | [b'<', b'/', ..] | [b'/', b'>'] => Link::Closes,
        [b'{' | b'(' | b'[']
        | [b'{', b' ' | b'}', ..]
        | [b':' | b'|' | b'=', b' ', ..]
        | [b'-', b'>', ..] => Link::GoesOn,
        _ if is_key => Link::None,
        _ => match Word::of(word) {
            Word::End => Link::Closes,
            Word::Continuation => Link::GoesOn,
            _ => Link::None,
        },
    }
}

fn is_elixir(text: &[u8]) -> bool {
    text.starts_with(b"def") && (text.ends_with(b" do") || text.windows(5).any(|part| part == b", do:"))
}

fn is_attribute(text: &[u8]) -> bool {
    match text {
        [b'@', rest @ ..] => {
            let defines = matches!(first_name(rest), b"interface" | b"implementation" | b"protocol");
            !defines && (!text.ends_with(b"{") || text.ends_with(b"({"))
        }
        [b'[', b'A'..=b'Z', ..] | [b'#', b'[', ..] => true,
        _ => text.starts_with(b"-spec ") || (first_name(text) == b"template" && text.ends_with(b">")),
    }
}

/// Whether `line` is the type of the function in the next one, as C often has it.
fn is_return_type(line: &[u8], next: &[u8]) -> bool {
    next.contains(&b'(')
        && line.iter().all(|&byte| is_name_byte(byte) || b" *&:<>".contains(&byte))
        && matches!(first_name(next), name @ [_, ..] if Word::of(name) == Word::Other)
}

impl Outliner<'_, '_> {
    fn extend(&mut self, number: u64) {
        self.comment = None;
        if let Some(block) = self.open.last_mut() {
            block.last = number;
        }
    }

    /// Ends the innermost block.
    fn close(&mut self) -> Option<Block> {
        let block = self.open.pop()?;
        if block.role == Role::Definition {
            let declares = !block.has_braces && !block.has_ended && !block.is_statement && self.tail == b';';
            self.found.close(block.last, declares);
        }
        if let Some(outer) = self.open.last_mut() {
            outer.last = block.last;
            outer.has_braces |= block.has_braces;
        }
        Some(block)
    }

    fn is_in_braces(&self, block: &Block) -> bool {
        self.depth > block.depth && !block.has_ended
    }

    fn code(&mut self, number: u64, mut indent: usize, text: &[u8]) {
        let tail = text[text.len() - 1];
        let is_section = self.has_sections && indent == 0 && text[0] == b'[' && tail == b']';
        // The items of a list in YAML may stand directly under their key.
        let is_item = text.starts_with(b"- ") && !text.starts_with(b"- (");
        indent += usize::from(is_item) + usize::from(self.has_sections && !is_section);
        let (link, text) = (link(text), &text[..text.len().min(LONGEST_HEADER)]);
        if link == Link::None && tail != b':' {
            self.notice_flat(indent);
        }
        if link == Link::None && self.is_stray(indent, text, tail) {
            while self.open.last().is_some_and(|block| !self.is_in_braces(block)) {
                self.close();
            }
            return self.extend(number);
        }
        // Only a chain of calls goes on under a closing line.
        let is_over = |block: &Block| {
            block.indent > indent || (block.indent < indent && block.has_ended && text[0] != b'.')
        };
        while self.open.last().is_some_and(is_over) {
            self.close();
        }
        let mut first = self.comment.take().unwrap_or(number);
        if self.open.last().is_some_and(|block| block.indent == indent) {
            if self.joins(link, text, tail) {
                return self.extend(number);
            }
            if let Some(before) = self.close_sibling()
                && before.last + 1 == first
                && (before.role == Role::Attribute
                    || (before.role == Role::Undecided && is_return_type(&self.header.0, text)))
            {
                first = before.first;
            }
        }
        self.decide();
        let scope = self.open.last().map_or(Scope::Members, |outer| outer.scope);
        if self.open.len() >= DEEPEST || scope == Scope::Text {
            return self.extend(number);
        }
        self.open.push(Block {
            indent,
            role: if !is_section && is_attribute(text) { Role::Attribute } else { Role::Undecided },
            scope,
            first,
            last: number,
            depth: self.depth,
            has_lines: false,
            has_braces: tail == b'{',
            is_flat: false,
            has_ended: false,
            is_statement: first_name(text).eq_ignore_ascii_case(b"create") && text.get(6) == Some(&b' '),
        });
        self.header.0.clear();
        self.header.0.extend_from_slice(text);
        self.header.1 = tail;
        if is_section {
            let name = first_name(&text[text.iter().take_while(|&&byte| byte == b'[').count()..]);
            self.define(&Header::line(text, name), text);
        } else if let Some(header) = self.one_line_definition(text, tail) {
            self.define(&header, text);
        }
    }

    /// A line that is a definition even if none is indented under it.
    fn one_line_definition<'t>(&self, text: &'t [u8], tail: u8) -> Option<Header<'t>> {
        let block = self.open.last().filter(|block| block.role == Role::Undecided)?;
        let is_member = block.scope == Scope::Members;
        // Most lines are statements, which their first word tells.
        let may_be_marked = || {
            text[0] == b'('
                || matches!(Word::of(first_name(text)), Word::Function | Word::Type | Word::Modifier)
        };
        if !is_member && !may_be_marked() {
            return None;
        }
        Header::of(text, tail).filter(|header| match header.form {
            Form::Marked => is_member || tail != b';',
            Form::Signature => {
                is_member
                    && (b";}".contains(&tail)
                        || !text.contains(&b'(')
                        || text.windows(4).any(|part| part == b" :: "))
            }
            Form::Quoted | Form::Plain => false,
        })
    }

    /// Notes if the first line within the braces of the innermost block is a member that is not indented.
    fn notice_flat(&mut self, indent: usize) {
        if self
            .open
            .last()
            .is_some_and(|block| block.indent == indent && !block.has_lines && self.is_in_braces(block))
        {
            self.decide();
            self.open.last_mut().into_iter().for_each(|block| block.is_flat = block.scope == Scope::Members);
        }
    }

    /// Whether a line stands inside the braces of a block, and yet no deeper than its first line: a label, or a part of
    /// a string. The count of braces can be wrong, so a line that looks like a definition is taken for one.
    fn is_stray(&self, indent: usize, text: &[u8], tail: u8) -> bool {
        let mut passed = self.open.iter().rev().take_while(|block| block.indent >= indent);
        let is_member = |block: &Block| block.indent == indent && block.is_flat && tail != b':';
        let defines = |header: Header| {
            header.form == Form::Marked || (header.form == Form::Signature && b"{(,".contains(&tail))
        };
        passed.any(|block| block.role == Role::Definition && self.is_in_braces(block) && !is_member(block))
            && (text.starts_with(b"#define") || !Header::of(text, tail).is_some_and(defines))
    }

    /// Whether this line belongs to the innermost block, which has its indentation.
    fn joins(&mut self, link: Link, text: &[u8], tail: u8) -> bool {
        if text[0] == b'}'
            && let [.., outer, inner] = &self.open[..]
            && outer.is_flat
            && outer.indent == inner.indent
            && !self.is_in_braces(inner)
        {
            self.close();
        }
        let Some(block) = self.open.last() else { return false };
        let is_definition = block.role == Role::Definition;
        let joins = match link {
            Link::Closes => true,
            Link::GoesOn if text[0].is_ascii_alphabetic() => {
                !block.has_ended && block.role != Role::Undecided
            }
            Link::GoesOn => {
                !block.has_ended
                    && self.tail != b';'
                    && (self.tail != b',' || is_definition)
                    && !block.is_flat
            }
            Link::None if block.is_statement => {
                self.tail != b';' && !first_name(text).eq_ignore_ascii_case(b"create")
            }
            Link::None => is_definition && !block.has_braces && self.is_further_clause(text, tail),
        };
        if joins && (link != Link::Closes || b"{([".contains(&self.tail)) {
            self.decide();
        }
        if let Some(block) = self.open.last_mut().filter(|_| joins) {
            block.has_lines &= tail != b'{';
            block.has_braces |= tail == b'{' || text[0] == b'{';
            block.has_ended = link == Link::Closes && !b")]>".contains(&text[0]) && tail != b'{';
        }
        joins
    }

    fn is_further_clause(&self, text: &[u8], tail: u8) -> bool {
        !self.function.is_empty()
            && (first_name(text) == self.function
                || (is_elixir(text)
                    && Header::of(text, tail).is_some_and(|header| header.name == self.function)))
    }

    /// Ends the block that a line at its indentation follows, unless that line is its member.
    fn close_sibling(&mut self) -> Option<Block> {
        if self.open.last().is_some_and(|block| block.is_flat && self.is_in_braces(block)) {
            return None;
        }
        let closed = self.close();
        // A flat block ends with its braces, wherever the last of them stood.
        if self.open.last().is_some_and(|outer| outer.is_flat && !self.is_in_braces(outer)) {
            return self.close();
        }
        closed
    }

    /// Settles what the innermost block is, now that it has more than one line.
    fn decide(&mut self) {
        let Some(block) = self.open.last_mut() else { return };
        block.has_lines = true;
        match block.role {
            Role::Undecided => block.role = Role::Other,
            Role::Attribute => return block.scope = Scope::Text,
            _ => return,
        }
        let (text, tail) = std::mem::take(&mut self.header);
        let may_stand = |header: &Header| {
            matches!(
                (block.scope, header.form),
                (Scope::Members, _) | (Scope::Tests, Form::Quoted) | (_, Form::Marked)
            )
        };
        // Most blocks in a function are statements, which their first word tells.
        let is_statement = block.scope != Scope::Members && Word::of(first_name(&text)) == Word::Statement;
        match (!is_statement).then(|| Header::of(&text, tail)).flatten().filter(may_stand) {
            Some(header) => self.define(&header, &text),
            None if Word::of(first_name(&text)) == Word::Statement
                || (text.len() > 2 && text.contains(&b'(')) =>
            {
                block.scope = if block.scope == Scope::Tests { Scope::Tests } else { Scope::Body };
            }
            None => {}
        }
        self.header = (text, tail);
    }

    fn define(&mut self, header: &Header, text: &[u8]) {
        let Some(block) = self.open.last_mut() else { return };
        (block.role, block.scope) = (Role::Definition, header.inner);
        self.function.clear();
        let starts_with_name = first_name(text) == header.name && Word::of(header.name) != Word::Function;
        if (header.inner == Scope::Body && header.form != Form::Plain && starts_with_name) || is_elixir(text)
        {
            self.function.extend_from_slice(header.name);
        }
        self.found.open(Symbol::new(header.title(), header.name(), block.first));
    }
}
