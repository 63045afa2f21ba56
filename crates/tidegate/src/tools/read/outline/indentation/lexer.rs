//! Tells code from comments and strings, in the forms that many languages share. The indentation of a comment, or of
//! a line inside a string, says nothing about the structure.

use memchr::memmem;

/// A comment or string that seems longer than this was something else, and must not hide the rest of the file.
const LONGEST_LITERAL: u32 = 30_000;
const TAB_WIDTH: usize = 8;
/// Those of C's preprocessor that are neither code nor a comment on what follows.
const DIRECTIVES: [&[u8]; 8] =
    [b"if", b"el", b"endif", b"include", b"undef", b"pragma", b"region", b"endregion"];

pub(super) enum Line<'a> {
    Blank,
    Comment,
    /// It goes on with a string, or follows a backslash.
    Continued,
    /// `text` has no indentation and no trailing comment.
    Code {
        indent: usize,
        text: &'a [u8],
    },
}

/// A comment or string of several lines.
struct Literal {
    end: Vec<u8>,
    /// As in a here-document, `end` counts only at the start of a line.
    ends_line_start: bool,
    is_comment: bool,
    lines: u32,
}

#[derive(Default)]
pub(super) struct Lexer {
    /// A backtick starts a string that may have several lines. In other languages many stand alone.
    pub backtick_strings: bool,
    /// The braces that are open.
    pub depth: i64,
    /// The last byte of code.
    pub tail: u8,
    literal: Option<Literal>,
    after_backslash: bool,
}

/// The end of the comment of several lines that `text` starts with.
fn comment_end(text: &[u8]) -> Option<&'static str> {
    match text {
        // A pattern in a shell's `case`.
        [b'/', b'*', b')' | b'|' | b'/', ..] => None,
        [b'/', b'*', ..] => Some("*/"),
        [b'{', b'-', ..] => Some("-}"),
        [b'(', b'*'] | [b'(', b'*', b' ' | b'*', ..] => Some("*)"),
        [b'-', b'-', b'[', b'[', ..] => Some("]]"),
        [b'<', b'!', b'-', b'-', ..] => Some("-->"),
        [b'<', b'#', ..] => Some("#>"),
        [b'=', rest @ ..] if rest.starts_with(b"begin") => Some("=end"),
        [b'=', rest @ ..]
            if [&b"pod"[..], b"head", b"item", b"over"].iter().any(|pod| rest.starts_with(pod)) =>
        {
            Some("=cut")
        }
        _ => None,
    }
}

fn is_line_comment(text: &[u8]) -> bool {
    match text {
        // A selector in CSS, or a private method in JavaScript.
        [b'#', b'a'..=b'z', .., b'{'] => false,
        [b'#', ..] => !text.starts_with(b"#define ") && !text.starts_with(b"#["),
        [b'/', b'/', ..] | [b'-', b'-', ..] | [b';' | b'%', ..] | [b'!', b' ', ..] => true,
        _ => false,
    }
}

/// The name that ends the here-document that starts after `<<`.
fn here_document(text: &[u8]) -> Option<&[u8]> {
    let marked = matches!(text.first(), Some(b'~' | b'-'));
    let text =
        text.strip_prefix(b"<").or(text.strip_prefix(b"~")).or(text.strip_prefix(b"-")).unwrap_or(text);
    let spaced = text.starts_with(b" ");
    let text = text.trim_ascii_start();
    let quoted = matches!(text.first(), Some(b'\'' | b'"' | b'\\'));
    let text = &text[usize::from(quoted)..];
    let len = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    let name = &text[..len];
    let is_capitals =
        len > usize::from(!marked) && !name[0].is_ascii_digit() && !name.iter().any(u8::is_ascii_lowercase);
    let is_usual = [&b"EO"[..], b"END", b"_EO"].iter().any(|start| name.starts_with(start));
    // `1 << BITS` is a shift, and `out << "text"` appends.
    (if spaced { is_usual } else { is_capitals || (quoted && is_usual) }).then_some(name)
}

/// The length of the rest of a string on this line, with its closing quote.
fn string_len(rest: &[u8], quote: u8) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(quote, b'\\', rest.get(at..)?)?;
        if rest[at] == quote {
            return Some(at + 1);
        }
        at += 2;
    }
}

impl Lexer {
    pub fn line<'a>(&mut self, line: &'a [u8]) -> Line<'a> {
        let text = line.trim_ascii();
        if let Some(literal) = &mut self.literal {
            let is_comment = literal.is_comment;
            literal.lines += 1;
            let end = match literal.ends_line_start {
                true => Some(literal.end.len()).filter(|&len| {
                    text.starts_with(&literal.end) && !text.get(len).is_some_and(u8::is_ascii_alphanumeric)
                }),
                // Perl has Ruby's `=begin`, and may end it either way.
                false if literal.end == b"=end" && text == b"=cut" => Some(text.len()),
                false if literal.end == b"`" => string_len(text, b'`'),
                false => memmem::find(text, &literal.end).map(|at| at + literal.end.len()),
            };
            if end.is_some() || literal.lines > LONGEST_LITERAL {
                self.literal = None;
                self.code(&text[end.unwrap_or(0)..]);
            }
            return if is_comment { Line::Comment } else { Line::Continued };
        }
        let continued = std::mem::take(&mut self.after_backslash);
        if text.is_empty() {
            return Line::Blank;
        }
        if continued {
            self.code(text);
            return Line::Continued;
        }
        if DIRECTIVES.iter().any(|directive| text[0] == b'#' && text[1..].starts_with(directive)) {
            return Line::Blank;
        }
        let mut text = text;
        if let Some(end) = comment_end(text) {
            let Some(rest) = self.literal_until(end.as_bytes(), &text[2..], true) else {
                return Line::Comment;
            };
            if rest.is_empty() {
                return Line::Comment;
            }
            text = rest.trim_ascii_start();
        } else if is_line_comment(text) {
            return Line::Comment;
        }
        let width = |width: usize, byte: &u8| {
            if *byte == b'\t' { (width / TAB_WIDTH + 1) * TAB_WIDTH } else { width + 1 }
        };
        let indent = line[..line.len() - line.trim_ascii_start().len()].iter().fold(0, width);
        Line::Code { indent, text: self.code(text) }
    }

    /// What follows `end` in `rest`. If it is not there, the literal goes on in the next lines.
    fn literal_until<'a>(&mut self, end: &[u8], rest: &'a [u8], is_comment: bool) -> Option<&'a [u8]> {
        let after = memmem::find(rest, end).map(|at| &rest[at + end.len()..]);
        if after.is_none() {
            self.literal = Some(Literal { end: end.to_vec(), ends_line_start: false, is_comment, lines: 0 });
        }
        after
    }

    /// Follows the braces and strings of `text`, and returns it without a trailing comment.
    fn code<'a>(&mut self, text: &'a [u8]) -> &'a [u8] {
        let (mut rest, mut len) = (text, text.len());
        while let Some(skipped) = rest.iter().position(|&byte| SIGNS[usize::from(byte)]) {
            let at = text.len() - rest.len() + skipped;
            let (here, before) = (&text[at..], at.checked_sub(1).map_or(b' ', |before| text[before]));
            let spaced = before.is_ascii_whitespace();
            rest = &here[1..];
            let after = match here {
                [b'{', ..] | [b'}', ..] => {
                    self.depth += if here[0] == b'{' { 1 } else { -1 };
                    continue;
                }
                [b'\\', _, after @ ..] => Some(after),
                [b'/', b'/', ..] | [b'#', b' ', ..] | [b'-', b'-', b' ', ..] if spaced => {
                    len = at;
                    break;
                }
                [b'/', b'*'] | [b'/', b'*', b' ' | b'*', ..] if spaced => {
                    let after = self.literal_until(b"*/", &here[2..], false);
                    len = if after.is_none_or(<[u8]>::is_empty) { at } else { len };
                    after
                }
                [b'"', b'"', b'"', after @ ..] | [b'\'', b'\'', b'\'', after @ ..]
                    if after.first() != Some(&b')') =>
                {
                    self.literal_until(&here[..3], after, false)
                }
                [b'#', b'"', after @ ..] if before == b'r' => self.literal_until(b"\"#", after, false),
                [b'"', b'(', after @ ..] if before == b'R' => self.literal_until(b")\"", after, false),
                [b'[', b'['] => self.literal_until(b"]]", b"", false),
                [b'`', ..] if self.backtick_strings => string_len(rest, b'`')
                    .map(|len| &rest[len..])
                    .or_else(|| self.literal_until(b"`", b"", false)),
                [quote @ (b'"' | b'\''), ..] => Some(&rest[string_len(rest, *quote).unwrap_or(0)..]),
                [b'<', b'<', after @ ..]
                    if !before.is_ascii_alphanumeric() || text[..at].ends_with(b"cat") =>
                {
                    if let Some(name) = here_document(after) {
                        self.literal = Some(Literal {
                            end: name.to_vec(),
                            ends_line_start: true,
                            is_comment: false,
                            lines: 0,
                        });
                    }
                    Some(after.strip_prefix(b"<").unwrap_or(after))
                }
                // The body of a function in SQL: `AS $$` or `AS $body$`.
                [b'$', ..]
                    if at == 0 || [b"AS ", b"as ", b"DO "].iter().any(|word| text[..at].ends_with(*word)) =>
                {
                    let tag =
                        rest.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'_').count();
                    match rest.get(tag) {
                        Some(b'$') if at > 0 || tag + 2 == text.len() => {
                            self.literal_until(&here[..tag + 2], &here[tag + 2..], false)
                        }
                        _ => continue,
                    }
                }
                _ => continue,
            };
            let Some(after) = after else { break };
            rest = after;
        }
        let code = text[..len].trim_ascii_end();
        self.tail = code.last().copied().unwrap_or(self.tail);
        self.after_backslash = self.literal.is_none() && code.ends_with(b"\\");
        code
    }
}

/// The bytes that [`Lexer::code`] looks at.
static SIGNS: [bool; 256] = {
    let (mut table, signs, mut at) = ([false; 256], b"{}\\/#-\"'[`<$", 0);
    while at < signs.len() {
        table[signs[at] as usize] = true;
        at += 1;
    }
    table
};
