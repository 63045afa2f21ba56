//! Searching a saved output. Patterns see clean text, so colour codes never hide a match.

use std::borrow::Cow;
use std::collections::VecDeque;

use regex::Regex;

use super::{RecallError, Request, Span};
use crate::store::Window;
use crate::{Body, Draw, Grouped, Marker, Notice, Page, RecallBy, Room, clean, count_newlines, pattern};

const MOST_CONTEXT: usize = 1000;
/// A longer line is shown as the text around each match.
const LONG_LINE: usize = 1000;
const AROUND: usize = 150;
/// A line that spans windows is searched with this much overlap.
const OVERLAP: usize = 4096;

/// A match with the rows that lead up to it. A page ends between two of these.
struct Hit {
    text: String,
    at: Window<'static>,
}

pub(super) struct Matches {
    hits: Vec<Hit>,
    /// The first match that was only counted.
    beyond: Option<Window<'static>>,
    matching_lines: u64,
    advice: &'static str,
    end: u64,
    span: Span,
    id: String,
    by: RecallBy,
}

struct Search {
    found: Matches,
    pattern: Regex,
    /// It tests for the ends of its text, so a window can fail to match though a line of it does.
    anchored: bool,
    context: usize,
    room_left: usize,
    before: VecDeque<(u64, String)>,
    after: usize,
    last_row: u64,
    last_match: u64,
    /// The end of the last window, if that stopped inside a line.
    carry: String,
}

impl Matches {
    pub(super) fn gather(request: &Request, pattern: &str, context: usize) -> Result<Self, RecallError> {
        if context > MOST_CONTEXT {
            return Err(RecallError::Selector(format!(
                "context may be at most {MOST_CONTEXT} lines; ask for a range of lines"
            )));
        }
        let (span, id, by) = (request.span.clone(), request.id.clone(), request.gate.recalls_by().clone());
        let advice = pattern::advice(pattern);
        let mut search = Search {
            found: Self { hits: Vec::new(), beyond: None, matching_lines: 0, advice, end: 0, span, id, by },
            pattern: pattern::by_lines(pattern)
                .map_err(|cause| RecallError::Selector(format!("the pattern {cause}")))?,
            anchored: pattern::may_anchor(pattern),
            context,
            room_left: request.most,
            before: VecDeque::new(),
            after: 0,
            last_row: 0,
            last_match: 0,
            carry: String::new(),
        };
        request
            .scan(true, |window| search.window(window, request.stored.total))
            .map_err(|error| request.unreadable(error))?;
        Ok(search.found)
    }

    fn page(&self, hits: usize) -> Page {
        let text: String = self.hits[..hits].iter().map(|hit| hit.text.as_str()).collect();
        let Some(next) = self.hits.get(hits).map(|hit| &hit.at).or(self.beyond.as_ref()) else {
            return Page::whole(text);
        };
        let (selector, range) = self.span.rest(next, self.end);
        let call = format!(
            "next: {} {}",
            self.by.call(&self.id, &[("grep", "RE")]),
            self.by.argument(selector, range)
        );
        Page::part(Notice::new().fact(self.total()).way_on(call), text)
    }

    fn total(&self) -> String {
        let verb = if self.matching_lines == 1 { "matches" } else { "match" };
        format!("{} {verb}", Grouped(self.matching_lines).of("line"))
    }
}

impl Search {
    fn window(&mut self, window: Window, total: u64) {
        if window.offset != self.found.end {
            (self.carry, self.after) = (String::new(), 0);
            self.before.clear();
        }
        self.found.end = window.offset + window.bytes.len() as u64;
        // A byte-order mark would stand between `^` and the first line.
        let window = match window.bytes.strip_prefix("\u{feff}".as_bytes()) {
            Some(bytes) if window.offset == 0 => Window { bytes, offset: 3, ..window },
            _ => window,
        };
        let bytes = window.bytes;
        // Of a window without a match, only the last lines can matter.
        let quiet = self.after == 0
            && self.carry.is_empty()
            && !self.anchored
            && !self.pattern.is_match(&clean(bytes));
        let last_lines = || memchr::memrchr_iter(b'\n', bytes).nth(self.context + 1).map_or(0, |lf| lf + 1);
        let mut from = if quiet { last_lines() } else { 0 };
        let mut line = window.line + count_newlines(&bytes[..from]);
        while from < bytes.len() {
            let to = memchr::memchr(b'\n', &bytes[from..]).map_or(bytes.len(), |lf| from + lf + 1);
            let at = Window {
                bytes: &[],
                offset: window.offset + from as u64,
                line,
                starts_line: from > 0 || window.starts_line,
            };
            self.line(&bytes[from..to], at, bytes[to - 1] != b'\n' && self.found.end < total);
            (from, line) = (to, line + 1);
        }
    }

    fn line(&mut self, raw: &[u8], at: Window<'static>, goes_on: bool) {
        let cleaned = clean(raw);
        let own = cleaned.trim_end_matches(['\r', '\n']);
        let carry = std::mem::take(&mut self.carry);
        // The NUL keeps `$` from matching where the window, not the line, ends.
        let text = match (carry.is_empty(), goes_on) {
            (true, false) => Cow::Borrowed(own),
            _ => Cow::Owned([carry.as_str(), own, if goes_on { "\0" } else { "" }].concat()),
        };
        if goes_on {
            self.carry = own[own.floor_char_boundary(own.len().saturating_sub(OVERLAP))..].to_owned();
        }
        let (mut from, len) = (text.ceil_char_boundary(carry.len().min(1)), carry.len() + own.len());
        let mut first = true;
        while from <= len
            && let Some(found) = self.pattern.find_at(&text, from)
        {
            from = if found.end() < len {
                text.ceil_char_boundary(found.end().max(found.start() + 1))
            } else {
                len + 1
            };
            if (!carry.is_empty() && found.end() <= carry.len()) || (goes_on && found.start() >= len) {
                continue;
            }
            self.found.matching_lines +=
                u64::from(std::mem::replace(&mut self.last_match, at.line) != at.line);
            if self.found.beyond.is_some() {
                return;
            }
            if text.len() <= LONG_LINE && at.starts_line && !text.contains(['\n', '\0']) {
                return self.hit(at, &text, true);
            }
            let start = text.floor_char_boundary(found.start().saturating_sub(AROUND));
            let start = text[start..found.start()].rfind('\n').map_or(start, |lf| start + lf + 1);
            let end =
                text.floor_char_boundary((found.end().min(found.start() + LONG_LINE) + AROUND).min(len));
            let end = text[start..end].find('\n').map_or(end, |lf| start + lf);
            // Offsets in the text are offsets in the output only if cleaning changed nothing.
            let exact = matches!(cleaned, Cow::Borrowed(_));
            let offset =
                if exact { (at.offset + start as u64).saturating_sub(carry.len() as u64) } else { at.offset };
            let row = format!(
                "{} {}",
                Marker(format_args!("{} byte {offset}", if exact { "from" } else { "after" })),
                &text[start..end]
            );
            self.hit(
                if first && at.starts_line { at } else { Window { offset, starts_line: false, ..at } },
                &row,
                first || exact,
            );
            (from, first) = (from.max(end), false);
        }
        if first && at.starts_line && self.context > 0 && self.found.beyond.is_none() {
            self.context_row(at.line, own);
        }
    }

    fn hit(&mut self, at: Window<'static>, row: &str, may_start_page: bool) {
        if self.room_left == 0 {
            self.found.beyond = may_start_page.then_some(at);
            return;
        }
        if may_start_page {
            self.found.hits.push(Hit { text: String::new(), at });
        }
        for (line, text) in std::mem::take(&mut self.before) {
            self.row(line, '-', &text);
        }
        self.row(at.line, ':', row);
        self.after = self.context;
    }

    fn context_row(&mut self, line: u64, text: &str) {
        let shown = text[..text.floor_char_boundary(LONG_LINE)].lines().next().unwrap_or_default();
        let row = if shown.len() < text.len() {
            format!("{shown} {}", Marker("rest omitted"))
        } else {
            shown.to_owned()
        };
        if self.after > 0 {
            self.after -= 1;
            return self.row(line, '-', &row);
        }
        if self.before.len() == self.context {
            self.before.pop_front();
        }
        self.before.push_back((line, row));
    }

    fn row(&mut self, line: u64, kind: char, text: &str) {
        let apart = self.context > 0 && self.last_row > 0 && line > self.last_row + 1;
        let row = format!("{}{line}{kind}{text}\n", if apart { "--\n" } else { "" });
        self.room_left = self.room_left.saturating_sub(row.len());
        self.last_row = line;
        if let Some(hit) = self.found.hits.last_mut() {
            hit.text.push_str(&row);
        }
    }
}

impl Draw for Matches {
    fn draw(&self, room: &Room) -> Page {
        if self.hits.is_empty() {
            let mut body = Body::default();
            body.push_note(&format!("[tidegate: no line matches{}]\n", self.advice));
            return Page::whole(body);
        }
        let all = self.page(self.hits.len());
        if room.fits(&all.to_string()) {
            return all;
        }
        match room.most(self.hits.len() - 1, |hits| self.page(hits).to_string()) {
            0 => {
                let call = self.by.call(&self.id, &[("lines", &format!("{}:", self.hits[0].at.line))]);
                let notice = Notice::new().fact(format!("{}; the first is cut", self.total())).way_on(call);
                let start = room.less(&notice.line()).clip(&self.hits[0].text).to_owned();
                Page::part(notice, start)
            }
            hits => self.page(hits),
        }
    }
}
