//! The outline of Markdown: each heading, with its section as its range.
//!
//! A CommonMark parser holds a tree of the whole text, at up to 25 times its size. So the headings are found line by
//! line, and only their words are parsed.

use std::io::{self, BufRead};
use std::ops::ControlFlow;

use pulldown_cmark::{BrokenLink, Event, LinkType, Options, Parser};

use super::collector::Collector;
use super::lines::each_line;
use super::{Symbol, label};
use crate::Cancel;

/// What is kept of a heading, or of a paragraph that may turn out to be one.
const LONGEST_HEADING: usize = 1000;
/// A line that is indented this far is code.
const CODE_INDENT: usize = 4;

/// Lines in which nothing is a heading.
enum Literal {
    /// A fence of at least so many of this sign.
    Fence(u8, usize),
    FrontMatter,
    /// HTML, up to a line with this in it.
    Html(&'static str),
    /// Other HTML, a list item, a quote or a table, up to a blank line. In the last three, `#` still starts a heading.
    Paragraph {
        is_html: bool,
    },
}

#[derive(Default)]
struct Headings {
    literal: Option<Literal>,
    /// The first line and the text of the paragraph that the last line belongs to.
    paragraph: Option<(u64, Vec<u8>)>,
    /// The levels of the open sections.
    levels: Vec<usize>,
}

pub(super) fn headings(text: impl BufRead, found: &mut Collector, cancel: &Cancel) -> io::Result<()> {
    let mut headings = Headings::default();
    let last = each_line(text, cancel, |number, line| {
        if let Some((level, first, source)) = headings.line(number, line) {
            while headings.levels.pop_if(|outer| *outer >= level).is_some() {
                found.close(first - 1, false);
            }
            headings.levels.push(level);
            let name = words(&source);
            found.open(Symbol::new(format!("{} {name}", "#".repeat(level)), name, first));
        }
        if found.is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    headings.levels.iter().for_each(|_| found.close(last, false));
    Ok(())
}

/// The text of a heading without its markup.
fn words(source: &[u8]) -> String {
    let source = String::from_utf8_lossy(source);
    let part = |event| match event {
        Event::Text(part) | Event::Code(part) => Some(part),
        _ => None,
    };
    // Which references are defined is not known here. `[words][name]` is surely a link, and `[words]` may be text.
    let link = |link: BrokenLink| (link.link_type == LinkType::Reference).then(|| ("".into(), "".into()));
    let events = Parser::new_with_broken_link_callback(&source, Options::empty(), Some(link));
    label(&events.filter_map(part).map(|part| part.into_string()).collect::<String>())
}

fn run(text: &[u8], sign: u8) -> usize {
    text.iter().take_while(|&&byte| byte == sign).count()
}

/// `text` without the marker of a list item or quote, if it has one.
fn item(text: &[u8]) -> Option<&[u8]> {
    match &text[text.iter().take_while(|byte| byte.is_ascii_digit()).count()..] {
        [b'.' | b')', b' ', rest @ ..] if text[0].is_ascii_digit() => Some(rest.trim_ascii_start()),
        _ => match text {
            [b'-' | b'*' | b'+', b' ' | b'\t', rest @ ..] | [b'>', rest @ ..] => {
                Some(rest.trim_ascii_start())
            }
            _ => None,
        },
    }
}

impl Headings {
    /// The level, first line and source of the heading that ends with this line.
    fn line(&mut self, number: u64, line: &[u8]) -> Option<(usize, u64, Vec<u8>)> {
        let (text, paragraph) = (line.trim_ascii(), self.paragraph.take());
        let is_code = line.starts_with(b"\t") || run(line, b' ') >= CODE_INDENT;
        let holds = |end: &str| memchr::memmem::find(text, end.as_bytes()).is_some();
        let ends = match self.literal {
            Some(Literal::Fence(sign, len)) => Some(run(text, sign) == text.len() && text.len() >= len),
            Some(Literal::FrontMatter) => {
                Some(text == b"---" || text == b"..." || (number == 2 && text.is_empty()))
            }
            Some(Literal::Html(end)) => Some(holds(end)),
            Some(Literal::Paragraph { is_html }) if is_html || text.is_empty() => Some(text.is_empty()),
            _ => None,
        };
        if let Some(ends) = ends {
            self.literal.take_if(|_| ends);
            return None;
        }
        let (&sign, kept) = (text.first()?, &text[..text.len().min(LONGEST_HEADING)]);
        let signs = run(text, sign);
        let inner = item(text).filter(|_| sign != b'>').unwrap_or(text);
        let fence = inner.first().filter(|sign| b"`~".contains(sign)).map(|&sign| (sign, run(inner, sign)));
        let html = [("<!--", "-->"), ("<pre", "</pre>"), ("<script", "</script>"), ("<style", "</style>")];
        match (sign, paragraph) {
            (b'-', _) if number == 1 && text == b"---" => self.literal = Some(Literal::FrontMatter),
            _ if let Some((sign, len @ 3..)) = fence
                && !inner[len..].contains(&b'`') =>
            {
                self.literal = Some(Literal::Fence(sign, len));
            }
            (_, None) if is_code => {}
            (b'#', _) if !is_code && signs <= 6 && text.get(signs).is_none_or(u8::is_ascii_whitespace) => {
                self.literal = None;
                return Some((signs, number, kept.to_vec()));
            }
            (b'=' | b'-', Some((first, words))) if !is_code && signs == text.len() => {
                return Some((if sign == b'=' { 1 } else { 2 }, first, [b"# ", &words[..]].concat()));
            }
            (b'-' | b'*' | b'_', _) if signs == text.len() && signs >= 3 => self.literal = None,
            (b'<', _)
                if let Some((_, end)) = html.iter().find(|(start, _)| text.starts_with(start.as_bytes())) =>
            {
                self.literal = (!holds(end)).then_some(Literal::Html(end));
            }
            (b'<', None) if text.ends_with(b">") && !holds("://") && !holds("</a>") && !holds("</span>") => {
                self.literal = Some(Literal::Paragraph { is_html: true });
            }
            _ if self.literal.is_some()
                || item(text).is_some()
                || sign == b'|'
                || (sign == b'[' && holds("]: ")) =>
            {
                self.literal = Some(Literal::Paragraph { is_html: false });
            }
            (_, Some((first, mut words))) => {
                if words.len() < LONGEST_HEADING {
                    words.push(b' ');
                    words.extend_from_slice(kept);
                }
                self.paragraph = Some((first, words));
            }
            (_, None) => self.paragraph = Some((number, kept.to_vec())),
        }
        None
    }
}
