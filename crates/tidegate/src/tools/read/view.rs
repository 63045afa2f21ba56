//! The result of `read`, at any size.

use std::sync::OnceLock;

use super::outline::{self, Outline, Outliner, Symbol};
use super::passage::Passage;
use crate::tools::files::display;
use crate::{Draw, Grouped, Marker, Notice, Page, RecallBy, Room, Tokens, sizing};

/// The most lines from the top of a file that stand before its outline.
const FIRST_LINES: usize = 10;
const FIRST_LINES_SHARE: f64 = 0.1;
/// A notice that would take more of the room says only how to go on.
const NOTICE_SHARE: f64 = 0.6;

pub(crate) struct View {
    pub passage: Passage,
    /// The file's bytes on disk.
    pub size: u64,
    /// Whether its reader writes flags or arguments.
    pub by: RecallBy,
    pub outline_tokens: Tokens,
    pub is_symbol: bool,
    pub overview: Overview,
}

/// The outline of a result.
pub(crate) enum Overview {
    /// Lines that do not fit are paged.
    None,
    /// It is all that was asked for.
    Only(Outline),
    /// It is shown if the file does not fit.
    Made(Outline),
    /// The same, but the passage is the whole file, which may fit, so it is made only when it is needed.
    Later(Outliner, OnceLock<Option<Outline>>),
}

impl Draw for View {
    fn draw(&self, room: &Room) -> Page {
        let small = Room { tokens: room.tokens.min(self.outline_tokens), ..room.clone() };
        if let Overview::Only(outline) = &self.overview {
            return self.outline(outline, &small);
        }
        if let Some(page) = self.whole(room).filter(|page| room.fits(&page.to_string())) {
            return page;
        }
        let text = self.passage.text();
        let outline = match &self.overview {
            Overview::Made(outline) => Some(outline),
            Overview::Later(outliner, made) => {
                made.get_or_init(|| outliner.overview(text, || text).ok()?).as_ref()
            }
            _ => None,
        };
        outline.and_then(|outline| self.overview(outline, &small)).unwrap_or_else(|| self.start(room))
    }
}

impl View {
    fn totals(&self) -> String {
        format!("{}, {} in all", Grouped(self.passage.total).of("line"), Grouped(self.size).of("byte"))
    }

    fn lines(&self, first: u64, last: u64) -> String {
        self.by.argument("lines", format_args!("{first}:{last}"))
    }

    fn whole(&self, room: &Room) -> Option<Page> {
        let passage = &self.passage;
        let (first, last, total) = (passage.wanted.first, passage.wanted.last, passage.total);
        // Each line takes a token at the least, but for those of a notebook that are left out.
        let may_fit =
            passage.is_whole() && (passage.lines() <= room.tokens.as_usize() || passage.omissions() > 0);
        let mut page = Page::whole(may_fit.then(|| passage.numbered(passage.lines()))?);
        if let omitted @ 1.. = passage.omissions() {
            page.notice = Some(
                Notice::new().fact(format!("a notebook, without {}", Grouped(omitted).of("embedded output"))),
            );
        }
        if first > 1 || last < total {
            let next = match last < total && !self.is_symbol {
                true => format!(" | next: {}", self.lines(last + 1, total.min(2 * last + 1 - first))),
                false => String::new(),
            };
            page.body.push_note(&format!("[lines {first}-{last} of {}{next}]\n", Grouped(total)));
        }
        Some(page)
    }

    /// As many lines as fit, or else as much of the first one.
    fn start(&self, room: &Room) -> Page {
        let (passage, wanted) = (&self.passage, self.passage.wanted);
        let notice = |shown: String, next: String| {
            let full =
                Notice::new().fact(format!("{shown} of {}", self.totals())).way_on(format!("next: {next}"));
            if room.scaled(NOTICE_SHARE).fits(&full.line()) { full } else { full.shortest() }
        };
        let lines = |count: usize| {
            let next = wanted.first + count as u64;
            let shown = format!("lines {}-{}", wanted.first, next - 1);
            Page::part(notice(shown, self.lines(next, wanted.last)), passage.numbered(count))
        };
        // The last wanted line is left for the next call, so that there is a next range.
        let most = passage.lines().min((wanted.last - wanted.first) as usize);
        if let count @ 1.. = sizing::most(room, most, |count| lines(count).to_string()) {
            return lines(count);
        }
        let line = passage.first_line();
        let part = |length: usize| {
            let part = &line[..display::char_start(line, length)];
            let (from, to) = (wanted.skip + 1, wanted.skip + part.len() as u64);
            let shown = format!("bytes {from}-{to} of line {}", wanted.first);
            let next = [self.lines(wanted.first, wanted.last), self.by.argument("column", to + 1)];
            let rest = Marker(format!("bytes {} and on omitted", to + 1));
            Page::part(
                notice(shown, next.join(" ")),
                format!("{}\t{}{rest}\n", wanted.first, display::visible(part)),
            )
        };
        // Less than all that is held, whose last character may be incomplete.
        part(sizing::most(room, line.len().saturating_sub(1), |length| part(length).to_string()))
    }

    /// The first few lines and the outline, for a file that does not fit.
    fn overview(&self, outline: &Outline, room: &Room) -> Option<Page> {
        let passage = &self.passage;
        let most = passage.lines().min(FIRST_LINES).min(passage.total as usize - 1);
        let count = sizing::most(&room.scaled(FIRST_LINES_SHARE), most, |count| passage.numbered(count));
        let next = [self.by.argument("symbol", "NAME"), self.by.argument("lines", "A:B")].join(" or ");
        let notice =
            Notice::new().fact(format!("outline of {}", self.totals())).way_on(format!("next: {next}"));
        let mut head = Page::part(notice, passage.numbered(count));
        let (first, last, found) = (count as u64 + 1, passage.total, outline.total());
        head.body.push_gap(
            Some(first..=last),
            format_args!("lines {first}-{last} omitted; the file has {found}:"),
        );
        self.folded(&head, &outline.symbols, room)
    }

    fn outline(&self, outline: &Outline, room: &Room) -> Page {
        let (first, last) = (self.passage.wanted.first, self.passage.wanted.last);
        let (symbols, found) = (&outline.symbols, outline.total());
        let about = format!("{found} in lines {first}-{last} of {}", Grouped(self.passage.total));
        let advice = if symbols.is_empty() { "; use search or lines" } else { "" };
        let all = format!("[{about}{advice}]\n{}", outline::rows(symbols, 0));
        if room.fits(&all) && symbols.iter().all(Symbol::is_unfolded) {
            return Page::whole(all);
        }
        let unfold = format!("to unfold a row, add {}", self.by.argument("lines", "A:B"));
        let head = Page::part(Notice::new().fact(about).way_on(unfold), String::new());
        self.folded(&head, symbols, room).unwrap_or(head)
    }

    /// `head` and the least folded outline that fits.
    fn folded(&self, head: &Page, symbols: &[Symbol], room: &Room) -> Option<Page> {
        let whole_file = self.passage.total + 1;
        // Detail is the number of rows aimed at, so that a small room never draws a large outline.
        let at_detail = |detail: usize| {
            let mut page = head.clone();
            page.body.push_text(&outline::rows(symbols, whole_file / detail.max(1) as u64));
            page
        };
        let page = at_detail(sizing::most(room, whole_file as usize, |detail| at_detail(detail).to_string()));
        room.fits(&page.to_string()).then_some(page)
    }
}
