//! What a search of a saved output found, and its pages. They follow each other without a gap or an overlap.

use std::fmt::Write;
use std::ops::Range;

use super::{Call, Request, Span};
use crate::pattern::Around;
use crate::store::Window;
use crate::{Body, Draw, Grouped, Notice, Page, Room, sizing};

/// A match with its context. A page ends between two of these.
struct Hit {
    /// Where its first row stands in the text that is searched.
    at: Window<'static>,
    first_row: usize,
    match_row: usize,
}

struct Row {
    line: u64,
    /// Where it starts in [`Matches::text`].
    start: usize,
}

pub(super) struct Matches {
    pub matching_lines: u64,
    /// How far the text has been searched, in bytes.
    pub end: u64,
    /// The rows, as `grep -n` prints them.
    text: String,
    rows: Vec<Row>,
    hits: Vec<Hit>,
    /// The first match that was only counted, as `text` had reached `most` bytes.
    beyond: Option<Window<'static>>,
    most: usize,
    around: Around,
    /// What to add to "no line matches".
    if_none: String,
    span: Span,
    call: Call,
}

impl Matches {
    pub fn new(request: &Request, around: Around, if_none: String) -> Self {
        let (matching_lines, end, text, rows, hits, beyond) = Default::default();
        let (most, span, call) = (request.most, request.span.clone(), request.call());
        Self { matching_lines, end, text, rows, hits, beyond, most, around, if_none, span, call }
    }

    /// Whether further matches are only counted.
    pub fn is_full(&self) -> bool {
        self.beyond.is_some()
    }

    /// Tells whether there is room for another match, whose row will follow `before` others. `page_start` is where a
    /// page that starts with it would search from, if one can.
    pub fn begin_match(&mut self, page_start: Option<Window<'static>>, before: usize) -> bool {
        if self.text.len() >= self.most {
            self.beyond = page_start;
            return false;
        }
        let first_row = self.rows.len();
        self.hits.extend(page_start.map(|at| Hit { at, first_row, match_row: first_row + before }));
        true
    }

    pub fn row(&mut self, line: u64, kind: char, text: &str) {
        let apart = !self.around.is_none() && self.rows.last().is_some_and(|last| line > last.line + 1);
        self.rows.push(Row { line, start: self.text.len() });
        let _ = writeln!(self.text, "{}{line}{kind}{text}", if apart { "--\n" } else { "" });
    }

    fn text_of(&self, rows: Range<usize>) -> &str {
        let start = |row: usize| self.rows.get(row).map_or(self.text.len(), |row| row.start);
        &self.text[start(rows.start)..start(rows.end)]
    }

    /// The rows of the first `hits` matches.
    fn rows_of(&self, hits: usize) -> usize {
        self.hits.get(hits).map_or(self.rows.len(), |next| next.first_row)
    }

    fn total(&self) -> String {
        let verb = if self.matching_lines == 1 { "matches" } else { "match" };
        format!("{} {verb}", Grouped(self.matching_lines).of("line"))
    }

    fn page(&self, hits: usize) -> Page {
        let text = self.text_of(0..self.rows_of(hits)).to_owned();
        let Some(next) = self.hits.get(hits).map(|hit| &hit.at).or(self.beyond.as_ref()) else {
            return Page::whole(text);
        };
        let sides = match self.around {
            Around { before, after } if before == after => vec![("context", before)],
            Around { before, after } => vec![("before", before), ("after", after)],
        };
        let sides = sides.into_iter().filter(|(_, lines)| *lines > 0);
        let call = sides.fold(self.call.with("grep", "RE"), |call, (side, lines)| call.with(side, lines));
        let (selector, range) = self.span.rest(next, self.end);
        Page::part(
            Notice::new().fact(self.total()).way_on(format!("next: {}", call.with(selector, range))),
            text,
        )
    }

    /// The first match with as much of its context as fits, or else the start of it.
    fn first_cut(&self, room: &Room) -> Page {
        let found = self.hits[0].match_row;
        let notice = |what: &str, from: u64| {
            let call = self.call.with("lines", format_args!("{from}:"));
            Notice::new().fact(format!("{}; {what}", self.total())).way_on(call.to_string())
        };
        let within = |reach: usize| {
            let rows = (found + 1).saturating_sub(reach)..(found + reach).min(self.rows_of(1));
            let next = self.rows[rows.end - 1].line + 1;
            Page::part(notice("the first has less context than asked", next), self.text_of(rows).to_owned())
        };
        match sizing::most(room, self.around.before.max(self.around.after), |reach| within(reach).to_string())
        {
            0 => {
                let notice = notice("the first is cut", self.rows[found].line);
                let start = room.less(&notice.line()).clip(self.text_of(found..self.rows_of(1))).to_owned();
                Page::part(notice, start)
            }
            reach => within(reach),
        }
    }
}

impl Draw for Matches {
    fn draw(&self, room: &Room) -> Page {
        if self.hits.is_empty() {
            let mut body = Body::default();
            body.push_note(&format!("[tidegate: no line matches{}]\n", self.if_none));
            return Page::whole(body);
        }
        let all = self.page(self.hits.len());
        if room.fits(&all.to_string()) {
            return all;
        }
        match sizing::most(room, self.hits.len() - 1, |hits| self.page(hits).to_string()) {
            0 => self.first_cut(room),
            hits => self.page(hits),
        }
    }
}
