//! Drawing data: text whose every line counts, and which is read from the top.
//!
//! It is one unbroken run from the first line. Beside that stand only the few places that a reader must not miss: a
//! closing line, a stray error, and the failing or rare ones among records.

use std::ops::Range;

use super::diagnostics;
use super::headings::Headings;
use super::lines::{Entry, Lines};
use super::marks::Marks;
use super::syntax::Syntax;
use super::writing::{Naming, Writer};
use crate::Grouped;
use crate::render::{GAP_MARKER, Room, Selection, Want};

const LAST_LINES: usize = 5;
/// Text has at most this many places beside its start and its end, so that it has at most three gaps.
const MOST_STRAYS: usize = 2;
/// Records get this many kinds of rare value, and this many of each kind.
const MOST_RARE: usize = 12;
const RARE_OF_A_KIND: usize = 3;
/// A record of at most this many entries is shown whole for one field's sake.
const SMALL_RECORD: usize = 24;
/// The most entries of one failure among records.
const LONGEST_FAILURE: usize = 80;
/// The most of the room that these places get in text, and among records.
const TEXT_SHARE: f32 = 0.12;
const RECORDS_SHARE: f32 = 0.7;
/// The most for the last line alone, with its marker.
const LAST_LINE_SHARE: f32 = 0.3;
/// Once failing records are shown, ordinary ones fill the room only this far.
const ENOUGH_BESIDE_FAILURES: f32 = 0.56;
/// The most of the room for naming the sections that are left out.
const INDEX_SHARE: f32 = 0.05;
/// Lines are all of one kind if three forms make up this share of them.
const UNIFORM: f32 = 0.98;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Data {
    Text,
    /// Rows of a table or elements of XML.
    Records,
}

pub(crate) struct Ordered {
    data: Data,
    headings: Headings,
    /// The places beside the start, the most wanted first.
    places: Vec<Vec<usize>>,
    has_failures: bool,
}

fn is_uniform(lines: &Lines) -> bool {
    let mut forms: Vec<u32> =
        lines.entries.iter().filter(|entry| lines.is_common(entry)).map(|entry| entry.reading.form).collect();
    forms.sort_unstable();
    forms.dedup();
    let mut counts: Vec<u32> = forms.into_iter().map(|form| lines.tallies.form.count(form)).collect();
    counts.sort_unstable();
    counts.iter().rev().take(3).sum::<u32>() as f32 >= UNIFORM * lines.tallies.lines as f32
}

/// The last lines, where they tell the reader something: how far a series goes, or what came after the text.
fn ending(lines: &Lines, uniform: bool) -> Vec<usize> {
    let entries = &lines.entries;
    let said = (0..entries.len()).rev().skip_while(|&at| entries[at].marks().has(Marks::BLANK));
    let last = said.take(LAST_LINES).take_while(|&at| !entries[at].marks().has(Marks::BLANK | Marks::SCRIPT));
    let mut last: Vec<usize> = last.filter(|&at| !lines.amid_binary(&entries[at])).collect();
    let stands_out = |entry: &Entry| {
        (entry.reading.indent == 0 && lines.has_rare_form(entry) || entry.marks().is_error())
            && !entry.marks().has(Marks::CHANGE)
    };
    while !uniform && last.pop_if(|at| !stands_out(&entries[*at]) && entries[*at].place.starts_line).is_some()
    {
    }
    last.reverse();
    last
}

/// The record that entry `at` is a part of, or if that is large, `own` and the line that opens it.
fn record(lines: &Lines, headings: &Headings, own: Range<usize>) -> Vec<usize> {
    let entries = &lines.entries;
    let end_of = |start: usize| {
        let inside = |&at: &usize| entries[at].reading.indent > entries[start].reading.indent;
        (start + 1..entries.len()).take(LONGEST_FAILURE).take_while(inside).last().unwrap_or(start) + 1
    };
    let own = own.start..own.end.max(end_of(own.start)).min(own.start + LONGEST_FAILURE);
    match headings
        .above(own.start)
        .next()
        .filter(|&above| entries[above].reading.indent < entries[own.start].reading.indent)
    {
        Some(above) if end_of(above) - above <= SMALL_RECORD => (above..end_of(above).max(own.end)).collect(),
        Some(above) => [above].into_iter().chain(own).collect(),
        None => own.collect(),
    }
}

impl Ordered {
    pub(crate) fn new(lines: &Lines, headings: Headings, data: Data) -> Self {
        let uniform = is_uniform(lines);
        let mut places = vec![ending(lines, uniform && data == Data::Text)];
        let mut has_failures = false;
        if data == Data::Records {
            let mut failures = diagnostics::find(lines);
            failures.retain(|failure| failure.is_error);
            let in_cells = |(_, entry): &(usize, &Entry)| {
                matches!(lines.syntax, Syntax::Table(_)) && entry.marks().reports_failure()
            };
            let rows = lines
                .entries
                .iter()
                .enumerate()
                .skip(1)
                .filter(in_cells)
                .map(|(at, entry)| (lines.tallies.cause.count(entry.reading.cause), at..at + 1));
            let mut failures: Vec<_> = failures
                .into_iter()
                .map(|failure| (failure.same_cause_before, failure.entries))
                .chain(rows)
                .collect();
            failures.sort_by_key(|(alike, _)| *alike);
            has_failures = !failures.is_empty();
            let rare = lines.unusual(RARE_OF_A_KIND).into_iter().take(MOST_RARE).map(|at| at..at + 1);
            let new = failures.partition_point(|(alike, _)| *alike <= 1).min(MOST_RARE);
            let mut failures = failures.into_iter().map(|(_, entries)| entries);
            let wanted: Vec<_> = failures.by_ref().take(new).chain(rare).collect();
            places.extend(
                wanted
                    .into_iter()
                    .chain(failures.take(4 * MOST_RARE))
                    .map(|own| record(lines, &headings, own)),
            );
        } else if !matches!(lines.syntax, Syntax::Html { .. }) {
            let is_stray = |&at: &usize| {
                crate::select::starts_as_error(lines.shown(&lines.entries[at]))
                    && lines.has_rare_form(&lines.entries[at])
            };
            let errors = (0..lines.entries.len())
                .rev()
                .filter(|&at| {
                    lines.entries[at].marks().is_error() && !lines.entries[at].marks().has(Marks::CHANGE)
                })
                .filter(is_stray);
            let rare = if lines.is_monotonous() { lines.unusual(1) } else { Vec::new() };
            let rare = rare
                .into_iter()
                .filter(|&at| headings.above(at).next().is_none() && headings.kind(at).is_none());
            places.extend(errors.chain(rare).map(|at| vec![at]).take(MOST_RARE));
        }
        Self { data, headings, places, has_failures }
    }

    /// Nothing if not even the first entry fits.
    pub(crate) fn draw(&self, lines: &Lines, room: &Room, want: Want) -> Option<Selection> {
        let entries = &lines.entries;
        let writer = Writer { lines, headings: &self.headings, naming: Naming::Always, room };
        let gap = room.share(GAP_MARKER);
        let cost = |at: usize| {
            let entry = &entries[at];
            let own = room.share(lines.shown(entry));
            own + (own * (entry.place.repeats - 1) as f32).min(2.0 * gap)
        };
        let (share, most_places) =
            if self.data == Data::Text { (TEXT_SHARE, 1 + MOST_STRAYS) } else { (RECORDS_SHARE, usize::MAX) };
        // Places that the run from the start is sure to reach take none of that share.
        let mut reach = 0.0;
        let sure = entries
            .iter()
            .take_while(|entry| {
                reach += room.guess(entry.len());
                reach < 0.25
            })
            .count();
        let (mut shown, mut spent, mut taken) = (vec![false; entries.len()], gap, 0);
        for (nth, place) in self.places.iter().enumerate() {
            let mut new: Vec<usize> = place.iter().copied().filter(|&at| !shown[at]).collect();
            // A small room still gets the very last line.
            while nth == 0 && new.len() > 1 && new.iter().map(|&at| cost(at)).sum::<f32>() + gap > share {
                new.remove(0);
            }
            let Some(&first) = new
                .first()
                .filter(|&&first| taken < most_places && (first >= sure || self.data == Data::Records))
            else {
                taken += usize::from(nth == 0);
                continue;
            };
            let gaps = new.chunk_by(|a, b| a + 1 == *b).count() as f32 * gap
                + room.share(&writer.hidden_headings(0, first, &[]));
            let price = new.iter().map(|&at| cost(at)).sum::<f32>() + gaps;
            if spent + price <= gap + if nth == 0 { share.max(LAST_LINE_SHARE) } else { share } {
                (spent, taken) = (spent + price, taken + 1);
                new.into_iter().for_each(|at| shown[at] = true);
            }
        }

        let sections = self.sections(lines);
        let index_room = if sections.is_empty() { 0.0 } else { INDEX_SHARE };
        let most = if self.has_failures && want == Want::Enough {
            ENOUGH_BESIDE_FAILURES.max(spent + TEXT_SHARE)
        } else {
            1.0 - index_room
        };
        let mut reached = None;
        // A page's text comes first, and its scripts only fill up a page that has little.
        for (scripts, most) in [
            (false, most),
            (true, if want == Want::Enough { most.min(ENOUGH_BESIDE_FAILURES) } else { most }),
        ] {
            let is_page = matches!(lines.syntax, Syntax::Html { .. });
            for at in 0..if scripts && !is_page { 0 } else { entries.len() } {
                if shown[at] || entries[at].marks().has(Marks::SCRIPT) != scripts {
                    continue;
                }
                let follows =
                    at == 0 || shown[at - 1] && entries[at - 1].place.piece + 1 == entries[at].place.piece;
                let price = cost(at) + if follows { 0.0 } else { gap };
                if spent + price > most || !follows && (scripts || !is_page) {
                    reached = reached.or(Some(at));
                    break;
                }
                (spent, shown[at]) = (spent + price, true);
            }
        }
        let chosen: Vec<usize> = (0..entries.len()).filter(|&at| shown[at]).collect();
        if reached == Some(0) || chosen.is_empty() {
            return None;
        }

        let index = |from: usize, to: usize| {
            let hidden: Vec<usize> = sections.iter().copied().filter(|at| (from..to).contains(at)).collect();
            if Some(from) == reached {
                index(lines, &hidden, &room.scaled(INDEX_SHARE.into()))
            } else {
                String::new()
            }
        };
        let (mut selection, _) = writer.write(&chosen, |_| None, index);
        if let Some(at) = reached.filter(|&at| entries[at].place.starts_line || self.data == Data::Text) {
            let before = entries[at - 1].place;
            let next = before.line + before.repeats - u64::from(!before.ends_line);
            selection.selectors =
                vec![("lines", format!("{next}:{}", lines.end.line - 1)), ("grep", "RE".to_owned())];
        }
        Some(selection)
    }

    /// The headings of the outermost kind, if the text starts with one and all of them are known.
    fn sections(&self, lines: &Lines) -> Vec<usize> {
        let first = lines.entries.iter().position(|entry| !entry.marks().has(Marks::WORDLESS));
        let kind = first.and_then(|first| self.headings.kind(first)).filter(|_| lines.is_complete());
        (0..lines.entries.len()).filter(|&at| kind.is_some() && self.headings.kind(at) == kind).collect()
    }
}

/// Words on the sections in a gap: their number, and where each starts if that fits `room`.
fn index(lines: &Lines, sections: &[usize], room: &Room) -> String {
    if sections.is_empty() {
        return String::new();
    }
    let count = format!(", with {}", Grouped(sections.len() as u64).of("more section"));
    let start = |&at: &usize| {
        format!("{} {}", lines.entries[at].place.line, super::writing::name(lines, &lines.entries[at]))
    };
    let may_fit = sections.iter().map(|&at| room.guess(lines.entries[at].len())).sum::<f32>() < 2.0;
    let listed =
        may_fit.then(|| format!("{count}, at {}", sections.iter().map(start).collect::<Vec<_>>().join(", ")));
    listed.filter(|listed| room.fits(listed)).unwrap_or(count)
}
