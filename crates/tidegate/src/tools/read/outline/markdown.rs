//! The outline of Markdown: each heading, with its section as its range.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Symbol, label};

pub(super) fn headings(text: &str) -> Vec<Symbol> {
    let mut symbols: Vec<Symbol> = Vec::new();
    let mut open = Vec::new();
    let close = |symbols: &mut Vec<Symbol>, index: usize, last: u64| {
        symbols[index].last = last.max(symbols[index].first);
        symbols[index].inside = symbols.len() - index - 1;
    };
    let (mut counted, mut line) = (0, 1);
    let mut words = None;
    for (event, range) in Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match (event, &mut words) {
            (Event::Start(Tag::Heading { .. }), _) => words = Some(String::new()),
            (Event::Text(part) | Event::Code(part), Some(words)) => words.push_str(&part),
            (Event::SoftBreak, Some(words)) => words.push(' '),
            (Event::End(TagEnd::Heading(level)), _) => {
                line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..range.start]).count() as u64;
                counted = range.start;
                while let Some((index, _)) = open.pop_if(|(_, outer)| *outer >= level) {
                    close(&mut symbols, index, line - 1);
                }
                open.push((symbols.len(), level));
                let name = label(&words.take().unwrap_or_default());
                let title = format!("{} {name}", "#".repeat(level as usize));
                symbols.push(Symbol { title, name, first: line, last: line, inside: 0, declares: false });
            }
            _ => {}
        }
    }
    let last = text.lines().count() as u64;
    for (index, _) in open {
        close(&mut symbols, index, last);
    }
    symbols
}
