//! Finding each error or warning with all the lines that belong to it.
//!
//! A diagnostic is either a report under a header, which runs to the next header, or a labelled line with what
//! continues it:
//!
//! ```text
//! ____ test_total ____             cart.c:5:12: error: too few arguments
//! cart.py:9: in total                  5 |     return weigh(item);
//! E   KeyError: 'rate'                   |            ^~~~~
//! ```

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::lines::{Entry, Lines};
use super::marks::Marks;
use super::reading::{Reading, mix};

/// What runs on for longer is a step of a build, not one report.
const LONGEST_REPORT: usize = 400;
/// The most lines of a report that may stand left of its header, such as a diff.
const LONGEST_DOUBT: usize = 60;
/// Lines with no sign of their own belong to the label above them if they end within this many.
const SHORT_PARAGRAPH: usize = 10;
/// The most lines that lead up to a label, such as "In function main:".
const MOST_LEAD_IN: usize = 6;

pub(crate) struct Diagnostic {
    pub entries: Range<usize>,
    /// The entry that says what is wrong.
    pub message: usize,
    /// Else it is a warning.
    pub is_error: bool,
    /// The hash of the plain words of its message, and how many have it.
    pub cause: u32,
    pub same_cause: u32,
    /// How many of those come earlier.
    pub same_cause_before: u32,
    /// How many of those also point to the same place in the source.
    pub same_site_before: u32,
}

struct Finder<'a> {
    lines: &'a Lines,
    entries: &'a [Entry],
}

/// Every diagnostic, in order. No two overlap.
pub(crate) fn find(lines: &Lines) -> Vec<Diagnostic> {
    let finder = Finder { lines, entries: &lines.entries };
    let mut seen: HashMap<u32, u32, FixedState> = HashMap::default();
    let mut before = |key: u32| {
        let count = seen.entry(key).or_default();
        std::mem::replace(count, *count + 1)
    };
    let (mut found, mut at): (Vec<Diagnostic>, _) = (Vec::new(), 0);
    while at < finder.entries.len() {
        let earliest = found.last().map_or(0, |last| last.entries.end);
        let Some((entries, head)) =
            (finder.report(at).or_else(|| finder.labelled(at, earliest))).map(|entries| (entries, at))
        else {
            at += 1;
            continue;
        };
        let message = finder.message(head..entries.end);
        let cause = finder.cause(message, entries.end);
        at = entries.end;
        found.push(Diagnostic {
            is_error: !finder.marks(message).is_warning(),
            same_cause_before: before(cause),
            same_site_before: before(mix(cause, finder.site(&entries, message))),
            cause,
            same_cause: 0,
            entries,
            message,
        });
    }
    found.iter_mut().for_each(|diagnostic| diagnostic.same_cause = seen[&diagnostic.cause]);
    found
}

/// A message up to the first value that it quotes, and from the last on. All of it, if the message itself is quoted.
fn without_values(text: &str) -> String {
    let (before, after) =
        (text.split(['\'', '"']).next().unwrap_or(text), text.rsplit(['\'', '"']).next().unwrap_or(text));
    if before.trim_end().ends_with(':') && after.len() < 2 {
        text.to_owned()
    } else {
        [before, after].join(" ")
    }
}

impl Finder<'_> {
    fn marks(&self, at: usize) -> Marks {
        self.entries[at].marks()
    }

    fn indent(&self, at: usize) -> u8 {
        self.entries[at].reading.indent
    }

    /// Whether there is such an entry, and it directly follows the one before it.
    fn follows(&self, at: usize) -> bool {
        self.entries
            .get(at)
            .is_some_and(|entry| at > 0 && self.entries[at - 1].place.piece + 1 == entry.place.piece)
    }

    fn is_labelled(&self, at: usize) -> bool {
        self.marks(at).is_error() || self.marks(at).is_warning()
    }

    /// Whether a line with no label could still say what is wrong, as `cart_test.go:33: no rate` does.
    fn may_be_message(&self, at: usize) -> bool {
        let (entry, marks) = (&self.entries[at], self.marks(at));
        let follows_place = || {
            self.lines.shown(entry).split_ascii_whitespace().next().is_some_and(|place| place.ends_with(':'))
        };
        marks.reports_failure()
            || marks.has(Marks::COMPARISON)
            || marks.has(Marks::LOCATION) && entry.reading.words > 2 && follows_place()
    }

    /// If the entry can be the header of a report, a number that the headers of the other reports share.
    fn header_style(&self, at: usize) -> Option<u32> {
        let entry = &self.entries[at];
        let is_rule = |at: usize| self.marks(at).contains(Marks::RULE | Marks::WORDLESS);
        let text = || self.lines.shown(entry).trim_ascii_start();
        match entry.marks() {
            marks if marks.has(Marks::PASS_VERDICT | Marks::TALLY) && !marks.has(Marks::NUMBERED) => None,
            _ if entry.has_depth || !entry.place.starts_line => None,
            _ if entry.reading.title != 0 => Some(entry.reading.title.into()),
            marks if !marks.has(Marks::OPENS_PARAGRAPH) => None,
            marks if marks.has(Marks::NUMBERED) => Some(256),
            marks if marks.has(Marks::VERDICT) && !text().is_char_boundary(1) => Some(257),
            // A rule may also underline the header before.
            marks
                if marks.is_error()
                    && at > 0
                    && is_rule(at - 1)
                    && !(at > 2 && is_rule(at - 3) && self.marks(at - 2).is_error()) =>
            {
                Some(258)
            }
            _ => None,
        }
    }

    /// The report that this entry is the header of.
    fn report(&self, head: usize) -> Option<Range<usize>> {
        let style = self.header_style(head)?;
        let failed = self.marks(head).is_error();
        // After a line left of the header the report has ended, unless a stack trace or the next report follows soon.
        let (mut end, mut has_message, mut in_doubt) = (head + 1, false, false);
        for at in (head + 1..).take_while(|&at| self.follows(at)) {
            let (marks, header) = (self.marks(at), self.header_style(at));
            if at - head > LONGEST_REPORT {
                return None;
            }
            if marks.has(Marks::WORDLESS) && !marks.has(Marks::CODE_FRAME) {
                continue;
            }
            let is_outer = self.indent(at) <= self.indent(head) && self.entries[at].place.starts_line;
            if header == Some(style) && (is_outer || has_message && !marks.has(Marks::NUMBERED)) {
                break;
            }
            if is_outer {
                // A test that ends by passing has only logged its errors.
                let passed =
                    marks.is_routine() && (!has_message || marks.has(Marks::PASS_VERDICT)) && !failed;
                if passed || header.is_some() && !has_message {
                    return None;
                }
                // Dashes head the parts of a report, such as what the test printed.
                let is_next_part = header.is_some_and(|other| other != u32::from(b'-'));
                let is_summary = marks.has(Marks::TALLY)
                    && (!marks.has(Marks::VERDICT) || marks.has(Marks::OPENS_PARAGRAPH | Marks::RULE));
                let is_left = self.indent(at) < self.indent(head);
                if is_next_part || is_summary || marks.is_routine() || is_left && self.is_labelled(at) {
                    break;
                }
                in_doubt |= is_left;
            }
            in_doubt &= !marks.has(Marks::FRAME);
            if in_doubt && at - end > LONGEST_DOUBT {
                break;
            }
            if !in_doubt {
                has_message |= header.is_none() && (self.is_labelled(at) || self.may_be_message(at));
                end = at + 1;
            }
        }
        ((has_message || failed) && end > head + 1).then_some(head..end)
    }

    /// The labelled line here, with what leads up to it and what continues it.
    fn labelled(&self, head: usize, earliest: usize) -> Option<Range<usize>> {
        let marks = self.marks(head);
        let located = marks.reports_failure() && marks.has(Marks::LOCATION) && !marks.has(Marks::FRAME);
        if !self.is_labelled(head) && !located {
            return None;
        }
        // A warning can land in the midst of indented lines that have nothing to do with it.
        let interrupts = head > earliest
            && self.indent(head - 1) > self.indent(head)
            && !self.marks(head - 1).has(Marks::BLANK);
        let mut end = head + 1;
        while let Some(next) =
            self.continuation(head, end, interrupts).filter(|&next| next - head <= LONGEST_REPORT)
        {
            end = next;
        }
        let leads_in = |&at: &usize| {
            let marks = self.marks(at);
            let introduces =
                marks.has(Marks::ENDS_IN_COLON) || marks.has(Marks::LOCATION) && !marks.has(Marks::FRAME);
            self.follows(at + 1) && introduces && !marks.is_routine() && !self.entries[at].has_depth
        };
        if self.entries[head].place.joined && !self.entries[head].has_depth {
            // The message may begin in the segment before.
            return Some(head - usize::from(head > earliest && self.follows(head))..end);
        }
        let start = (earliest..head).rev().take(MOST_LEAD_IN).take_while(leads_in).last();
        Some(start.or_else(|| self.boxed_title(earliest..head)).unwrap_or(head)..end)
    }

    /// Where the title starts that stands between rules at the end of `before`.
    fn boxed_title(&self, before: Range<usize>) -> Option<usize> {
        let is_rule = |at: &usize| self.marks(*at).contains(Marks::RULE | Marks::WORDLESS);
        let above = before.rev().take(SHORT_PARAGRAPH).take_while(|&at| self.follows(at + 1));
        let mut paragraph = above
            .skip_while(|&at| self.marks(at).has(Marks::BLANK))
            .take_while(|&at| !self.marks(at).has(Marks::BLANK | Marks::PASS_VERDICT));
        paragraph.next().filter(is_rule)?;
        paragraph.filter(is_rule).last()
    }

    /// If the diagnostic that starts at `head` goes on at `from`, the place up to which it does.
    fn continuation(&self, head: usize, from: usize, interrupts: bool) -> Option<usize> {
        let mut following = (from..).take_while(|&at| self.follows(at));
        let at = following.find(|&at| !self.marks(at).has(Marks::BLANK))?;
        let (entry, marks, after_blank) = (&self.entries[at], self.marks(at), at > from);
        if entry.has_depth {
            return (self.indent(at) > self.indent(head)).then_some(at + 1);
        }
        if !entry.place.starts_line {
            // The rest of a long line belongs to a label at its start, but little of it to one in its midst.
            let most = if self.entries[head].place.starts_line { SHORT_PARAGRAPH } else { 1 };
            return (at - head <= most).then_some(at + 1);
        }
        let deeper = self.indent(at) > self.indent(head);
        let has_passed = marks.has(Marks::PASS_VERDICT) && !marks.has(Marks::CODE_FRAME | Marks::FRAME);
        if has_passed
            || marks.is_routine() && (after_blank || !deeper || from == head + 1)
            || self.header_style(at).is_some() && !deeper
        {
            return None;
        }
        let detail = Marks::CODE_FRAME | Marks::FRAME | Marks::CHANGE;
        if interrupts
            && from == head + 1
            && deeper
            && !self.marks(head).is_error()
            && !marks.has(detail | Marks::LOCATION)
            && self.indent(at) == self.indent(head - 1)
        {
            return None;
        }
        let same_form = entry.reading.form == self.entries[head].reading.form;
        // An exception follows the line that names its test, or ends its traceback.
        let exception = marks.has(Marks::EXCEPTION)
            && !same_form
            && !after_blank
            && !self.marks(head).has(Marks::EXCEPTION);
        if self.is_labelled(at) && !exception && !marks.has(Marks::NOTE | detail) {
            // A list of failed tests is indented under its file, but each item is a failure of its own.
            return (deeper && !after_blank && from > head + 1).then_some(at + 1);
        }
        if self.is_labelled(at) && same_form {
            return None;
        }
        if deeper
            || exception
            || marks.has(detail)
            || !after_blank && marks.has(Marks::NOTE | Marks::COMPARISON)
        {
            return Some(at + 1);
        }
        // A quoted line of source, with its mark below it.
        if self.follows(at + 1)
            && self.marks(at + 1).contains(Marks::WORDLESS)
            && self.lines.text(&self.entries[at + 1]).contains(['^', '~'])
        {
            return Some(at + 2);
        }
        let ends = |&next: &usize| {
            !self.follows(next)
                || self.marks(next).has(Marks::BLANK)
                || self.marks(next).is_routine()
                || self.is_labelled(next)
        };
        let has_detail =
            |end: usize| (at..end).any(|at| self.marks(at).has(detail | Marks::NOTE | Marks::COMPARISON));
        let in_list = self.indent(head) > 0 && head > 0 && self.indent(head - 1) == self.indent(head);
        let is_common = (in_list || self.lines.is_common(entry)) && !marks.has(Marks::LOCATION)
            || self.indent(at) < self.indent(head);
        let end = (at + 1..=at + SHORT_PARAGRAPH).find(ends);
        let closes = |end: usize| !self.follows(end) || self.marks(end).has(Marks::BLANK);
        let is_own = |end: usize| {
            if marks.has(Marks::ENDS_IN_COLON) { closes(end) && !after_blank } else { !is_common }
        };
        end.filter(|&end| is_own(end) && !marks.has(Marks::TALLY) && (!after_blank || has_detail(end)))
    }

    fn message(&self, entries: Range<usize>) -> usize {
        let head = entries.start;
        let rank = |at: usize| match self.marks(at) {
            marks if marks.contains(Marks::VERDICT | Marks::EXCEPTION) && !self.marks(head).is_warning() => 4,
            // A header mostly holds the name of a test, and no cause.
            _ if self.header_style(at).is_some() && self.entries[at].reading.title != 0 => 1,
            _ if at == head
                && (self.header_style(at).is_some() || !self.lines.text(&self.entries[at]).contains(':')) =>
            {
                1
            }
            _ if self.is_labelled(at) => 3,
            marks if self.may_be_message(at) || marks.reports_trouble() => 2,
            _ => 0,
        };
        entries.rev().max_by_key(|&at| rank(at)).unwrap_or(head)
    }

    /// The plain words of the message, which may go on in the next line.
    fn cause(&self, message: usize, end: usize) -> u32 {
        let goes_on = self.marks(message).has(Marks::ENDS_IN_COLON) && message + 1 < end;
        let words = |at: usize| match self.lines.shown(&self.entries[at]) {
            text if text.contains(" '") || text.contains(" \"") => Reading::of(&without_values(text)).cause,
            _ => self.entries[at].reading.cause,
        };
        mix(words(message), if goes_on { words(message + 1) } else { 0 })
    }

    /// The place in the project's own source that is named nearest to the message.
    fn site(&self, entries: &Range<usize>, message: usize) -> u32 {
        let nearest_first = (message..entries.end).chain((entries.start..message).rev());
        let mut readings = nearest_first.map(|at| self.entries[at].reading);
        readings
            .find(|reading| reading.location != 0 && !reading.marks.has(Marks::LIBRARY))
            .map_or(0, |reading| reading.location)
    }
}
