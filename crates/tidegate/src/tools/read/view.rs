//! The result of `read`, at any size.

use super::outline::{self, Source, Symbol};
use super::passage::Passage;
use crate::tools::files::display;
use crate::{Draw, Gate, Grouped, NOTICE_START, Page, RecallBy, Room, Tokens};

/// The most lines from the top of a file that stand before its outline.
const FIRST_LINES: usize = 10;

/// How the reader writes an argument.
#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    Flags,
    Arguments,
}

impl Syntax {
    pub fn of(gate: &Gate) -> Self {
        match gate.recalls_by() {
            RecallBy::Command(_) => Self::Flags,
            RecallBy::Tool(_) => Self::Arguments,
        }
    }

    fn pass(self, name: &str, value: impl std::fmt::Display) -> String {
        match self {
            Self::Flags => format!("--{name} {value}"),
            Self::Arguments => format!("{name}={value}"),
        }
    }

    fn lines(self, first: u64, last: u64) -> String {
        self.pass("lines", format_args!("{first}:{last}"))
    }
}

pub(crate) struct View {
    pub passage: Passage,
    /// The file's bytes on disk.
    pub size: u64,
    pub syntax: Syntax,
    pub outline_tokens: Tokens,
    pub only_outline: bool,
    pub is_symbol: bool,
    pub source: Option<Source>,
}

impl Draw for View {
    fn draw(&self, room: &Room) -> Page {
        let small = Room { tokens: room.tokens.min(self.outline_tokens), ..room.clone() };
        let symbols = || self.source.as_ref().and_then(Source::symbols);
        if self.only_outline {
            return self.outline(symbols().unwrap_or_default(), &small);
        }
        let omitted = self.passage.omissions();
        let notice = match omitted {
            0 => String::new(),
            _ => {
                format!("{NOTICE_START} | a notebook, without {}]\n", Grouped(omitted).of("embedded output"))
            }
        };
        if let Some(text) = self.whole().map(|text| notice + &text).filter(|text| room.fits(text)) {
            return Page { truncated: omitted > 0, ..text.into() };
        }
        let overview = || self.overview(symbols().filter(|symbols| !symbols.is_empty())?, &small);
        let text = if self.is_symbol { None } else { overview() };
        Page::part(text.unwrap_or_else(|| self.start(room)))
    }
}

impl View {
    fn totals(&self) -> String {
        format!("{}, {} in all", Grouped(self.passage.total).of("line"), Grouped(self.size).of("byte"))
    }

    fn whole(&self) -> Option<String> {
        let passage = &self.passage;
        let (first, last, total) = (passage.wanted.first, passage.wanted.last, passage.total);
        let text = passage.is_whole().then(|| passage.numbered(passage.lines()))?;
        if first == 1 && last == total {
            return Some(text);
        }
        let next = match last < total && !self.is_symbol {
            true => format!(" | next: {}", self.syntax.lines(last + 1, total.min(2 * last + 1 - first))),
            false => String::new(),
        };
        Some(format!("{text}[lines {first}-{last} of {}{next}]\n", Grouped(total)))
    }

    /// As many lines as fit, or else as much of the first one.
    fn start(&self, room: &Room) -> String {
        let (passage, wanted) = (&self.passage, self.passage.wanted);
        let notice = |shown: String, next: String| {
            let full = format!("{NOTICE_START} | {shown} of {} | next: {next}]\n", self.totals());
            if room.scaled(0.6).fits(&full) { full } else { format!("{NOTICE_START} | next: {next}]\n") }
        };
        let lines = |count: usize| {
            let next = wanted.first + count as u64;
            let shown = format!("lines {}-{}", wanted.first, next - 1);
            notice(shown, self.syntax.lines(next, wanted.last)) + &passage.numbered(count)
        };
        // The last wanted line is left for the next call, so that there is a next range.
        let count = room.most(passage.lines().min((wanted.last - wanted.first) as usize), lines);
        if count > 0 {
            return lines(count);
        }
        let line = passage.first_line();
        let part = |length: usize| {
            let part = &line[..display::char_start(line, length)];
            let (from, to) = (wanted.skip + 1, wanted.skip + part.len() as u64);
            let shown = format!("bytes {from}-{to} of line {}", wanted.first);
            let next = [self.syntax.lines(wanted.first, wanted.last), self.syntax.pass("column", to + 1)];
            let (number, part) = (wanted.first, display::visible(part));
            format!(
                "{}{number}\t{part}[... bytes {} and on omitted]\n",
                notice(shown, next.join(" ")),
                to + 1
            )
        };
        // Less than all that is held, whose last character may be incomplete.
        part(room.most(line.len().saturating_sub(1), part))
    }

    /// The first few lines and the outline, for a file that does not fit.
    fn overview(&self, symbols: &[Symbol], room: &Room) -> Option<String> {
        let passage = &self.passage;
        let most = passage.lines().min(FIRST_LINES).min(passage.total as usize - 1);
        let count = room.scaled(0.1).most(most, |count| passage.numbered(count));
        let next = [self.syntax.pass("symbol", "NAME"), self.syntax.pass("lines", "A:B")].join(" or ");
        let head = format!(
            "{NOTICE_START} | outline of {} | next: {next}]\n{}[... lines {}-{} omitted; the file has {}:]\n",
            self.totals(),
            passage.numbered(count),
            count + 1,
            passage.total,
            Grouped(symbols.len() as u64).of("definition"),
        );
        self.folded(&head, symbols, room)
    }

    fn outline(&self, symbols: &[Symbol], room: &Room) -> Page {
        let (first, last) = (self.passage.wanted.first, self.passage.wanted.last);
        let symbols = outline::touching(symbols, first..=last);
        let found = Grouped(symbols.len() as u64).of("definition");
        let about = format!("{found} in lines {first}-{last} of {}", Grouped(self.passage.total));
        let all = format!("[{about}]\n{}", outline::rows(&symbols, 0));
        if room.fits(&all) {
            return all.into();
        }
        let head = format!(
            "{NOTICE_START} | {about} | to unfold a row, add {}]\n",
            self.syntax.pass("lines", "A:B")
        );
        Page::part(self.folded(&head, &symbols, room).unwrap_or(head))
    }

    /// `head` and the least folded outline that fits.
    fn folded(&self, head: &str, symbols: &[Symbol], room: &Room) -> Option<String> {
        let whole_file = self.passage.total + 1;
        let draw = |span: u64| [head, &outline::rows(symbols, span)].concat();
        // Detail is the number of rows aimed at, so that a small room never draws a large outline.
        let at_detail = |detail: usize| draw(whole_file / detail.max(1) as u64);
        let text = at_detail(room.most(whole_file as usize, at_detail));
        room.fits(&text).then_some(text)
    }
}
