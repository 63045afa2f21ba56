//! Writing chosen entries, so that each stands under its own heading and no marker costs more than it hides.

use super::headings::Headings;
use super::lines::{Entry, Lines};
use super::marks::Marks;
use crate::render::{GapWriter, Room, Selection};

/// A marker names at most this many headings, the outermost half and the innermost, and this many bytes of each.
const MOST_NAMED: usize = 4;
const LONGEST_NAME: usize = 120;

/// Which headings a marker names, when it hides them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Naming {
    /// All.
    Always,
    /// Logs are full of lines that only look like titles. So a title is named only if the reader would otherwise take
    /// an earlier one of its kind for it.
    AgainstMistakes,
}

pub(crate) struct Writer<'a> {
    pub lines: &'a Lines,
    pub headings: &'a Headings,
    pub naming: Naming,
    pub room: &'a Room,
}

/// A heading as a marker names it: without the rules around it.
pub(super) fn name(lines: &Lines, heading: &Entry) -> String {
    let text = lines.shown(heading).trim();
    let text = match heading.reading.title {
        0 | b'd' | b'[' => text,
        b'>' => text.trim_start_matches("==> ").trim_end_matches(" <=="),
        style => text.trim_matches(char::from(style)).trim(),
    };
    let start = &text[..text.floor_char_boundary(LONGEST_NAME)];
    [start, if start.len() < text.len() { "…" } else { "" }].concat()
}

impl Writer<'_> {
    /// The words that name the headings of entry `at` which stand at `from` or later.
    pub(crate) fn hidden_headings(&self, from: usize, at: usize, shown_kinds: &[u32]) -> String {
        let entries = &self.lines.entries;
        let (marks, indent) = (entries[at].marks(), entries[at].reading.indent);
        let is_named = |&heading: &usize| {
            let by_indent = entries[heading].reading.indent < indent;
            let mistakable = self.headings.kind(heading).is_some_and(|kind| shown_kinds.contains(&kind));
            let is_step = marks.has(Marks::TALLY)
                || marks.is_routine() && !by_indent
                || marks.has(Marks::PROGRESS)
                || entries[heading].marks().is_routine();
            self.naming == Naming::Always || ((by_indent || mistakable) && !is_step)
        };
        let mut named: Vec<usize> =
            self.headings.above(at).take_while(|&above| above >= from).filter(is_named).collect();
        if named.len() > MOST_NAMED {
            named.drain(MOST_NAMED / 2..named.len() - MOST_NAMED / 2);
        }
        let names: Vec<String> =
            named.iter().rev().map(|&heading| name(self.lines, &entries[heading])).collect();
        if names.is_empty() { String::new() } else { format!("; next is under {}", names.join(" > ")) }
    }

    /// `chosen` are in order. `remark` may give words to put after an entry, and `about_gap` words on the gap that starts
    /// at one. Returns what was shown too, since gaps that are cheaper than their markers are closed.
    pub(crate) fn write(
        &self,
        chosen: &[usize],
        remark: impl Fn(usize) -> Option<String>,
        about_gap: impl Fn(usize, usize) -> String,
    ) -> (Selection, Vec<usize>) {
        let (lines, entries) = (self.lines, &self.lines.entries);
        let mut writer = GapWriter::new(&lines.losses.placed, &self.room.tokenizer);
        let (mut shown, mut shown_kinds) = (Vec::with_capacity(chosen.len()), Vec::new());
        for (nth, &at) in chosen.iter().chain([&entries.len()]).enumerate() {
            let from = shown.last().map_or(0, |last| last + 1);
            let next = entries.get(at).map_or(lines.end, |entry| entry.place);
            let mut first = at;
            if from < at {
                let mut words = about_gap(from, at);
                // A run may start with blank lines, which have no heading.
                let run = chosen[nth..].iter().zip(at..).take_while(|(own, expected)| **own == *expected);
                if let Some((&text, _)) =
                    run.into_iter().find(|(own, _)| !entries[**own].marks().has(Marks::BLANK))
                {
                    words += &self.hidden_headings(from, text, &shown_kinds);
                }
                let hidden = entries[from..at].iter().map(|entry| (entry.place, lines.shown(entry)));
                if writer.is_cheaper_shown(hidden, next, &words) {
                    first = from;
                } else {
                    writer.explain_gap(words);
                }
            }
            for (at, entry) in (first..=at).zip(&entries[first..]) {
                writer.push(entry.place, lines.shown(entry));
                remark(at).iter().for_each(|remark| writer.remark(remark));
                shown.push(at);
                shown_kinds.extend(self.headings.kind(at).filter(|kind| !shown_kinds.contains(kind)));
            }
        }
        (writer.finish(lines.end), shown)
    }
}
