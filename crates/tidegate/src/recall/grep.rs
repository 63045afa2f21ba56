//! Searching a saved output. Patterns see clean text, so colour codes never hide a match.

use std::borrow::Cow;
use std::collections::VecDeque;

use regex::Regex;

use super::matches::Matches;
use super::{RecallError, Request};
use crate::pattern::{self, Around};
use crate::store::Window;
use crate::{Marker, clean, count_newlines};

/// A longer line is shown as the text around each match.
const LONG_LINE: usize = 1000;
const AROUND: usize = 150;
/// A line that spans windows is searched with this much overlap.
const OVERLAP: usize = 4096;

struct Search {
    found: Matches,
    pattern: Regex,
    /// It tests for the ends of its text, so a window can fail to match though a line of it does.
    anchored: bool,
    around: Around,
    /// The last lines, which no row shows yet.
    before: VecDeque<(Window<'static>, String)>,
    /// The lines that are still to be shown after the last match.
    after: usize,
    last_match: u64,
    /// The end of the last window, if that stopped inside a line.
    carry: String,
    /// Where each line starts with its position in a JSON document, that of this line. It is shown and not searched.
    position: Option<String>,
}

pub(super) fn search(
    request: &Request,
    pattern: &str,
    around: Around,
    in_range: bool,
) -> Result<Matches, RecallError> {
    let has_positions = request.value.as_ref().is_some_and(|value| value.is_container);
    let range = if in_range { format!(" in {}", request.span) } else { String::new() };
    let advice = match has_positions && (pattern.contains(": ") || pattern.contains(", ")) {
        true => "; JSON is searched without a space after : or ,",
        false => pattern::advice(pattern),
    };
    let mut search = Search {
        found: Matches::new(request, around, range + advice),
        pattern: pattern::by_lines(pattern)
            .map_err(|cause| RecallError::Selector(format!("the pattern {cause}")))?,
        anchored: pattern::may_anchor(pattern) || (has_positions && pattern.contains('^')),
        around,
        before: VecDeque::new(),
        after: 0,
        last_match: 0,
        carry: String::new(),
        position: has_positions.then(String::new),
    };
    // The last line of a value has a line break, so its end need not be known.
    let total = if request.value.is_some() { u64::MAX } else { request.output.stored.total };
    request.scan(true, |window| search.window(window, total))?;
    Ok(search.found)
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
        let whole_lines = window.starts_line && bytes.ends_with(b"\n");
        let text = clean(bytes);
        // Of a window without a match, only the last lines can matter.
        let quiet =
            self.after == 0 && self.carry.is_empty() && !self.anchored && !self.pattern.is_match(&text);
        if quiet && whole_lines && self.around.before == 0 {
            return;
        }
        let only_counted =
            self.found.is_full() && self.position.is_none() && matches!(text, Cow::Borrowed(_));
        if only_counted && whole_lines && !quiet {
            self.found.matching_lines +=
                text.lines().filter(|line| self.pattern.is_match(line)).count() as u64;
            return;
        }
        let last_lines =
            || memchr::memrchr_iter(b'\n', bytes).nth(self.around.before + 1).map_or(0, |lf| lf + 1);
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
        let mut passed = 0;
        if let Some(position) = self.position.as_mut().filter(|_| at.starts_line) {
            passed = memchr::memchr(b'\t', raw).map_or(0, |tab| tab + 1);
            position.replace_range(.., &String::from_utf8_lossy(&raw[..passed]));
        }
        let (raw, raw_offset) = (&raw[passed..], at.offset + passed as u64);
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
            if self.found.is_full() {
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
            let offset = if exact {
                (raw_offset + start as u64).saturating_sub(carry.len() as u64)
            } else {
                at.offset
            };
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
        if first && at.starts_line && !self.around.is_none() && !self.found.is_full() {
            self.context_row(at, own);
        }
    }

    fn hit(&mut self, at: Window<'static>, text: &str, may_start_page: bool) {
        let before = std::mem::take(&mut self.before);
        let page_start = may_start_page.then(|| before.front().map_or(at, |(first, _)| *first));
        if self.found.begin_match(page_start, before.len()) {
            before.iter().for_each(|(at, row)| self.found.row(at.line, '-', row));
            self.found.row(at.line, ':', &self.placed(text));
            self.after = self.around.after;
        }
    }

    fn placed(&self, text: &str) -> String {
        [self.position.as_deref().unwrap_or_default(), text].concat()
    }

    fn context_row(&mut self, at: Window<'static>, text: &str) {
        let shown = text[..text.floor_char_boundary(LONG_LINE)].lines().next().unwrap_or_default();
        let mut row = self.placed(shown);
        if shown.len() < text.len() {
            row = format!("{row} {}", Marker("rest omitted"));
        }
        if self.after > 0 {
            self.after -= 1;
            return self.found.row(at.line, '-', &row);
        }
        self.before.push_back((at, row));
        if self.before.len() > self.around.before {
            self.before.pop_front();
        }
    }
}
