//! Drawing a log: the lines that are worth their tokens, or the best of them that fit.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::census;
use super::choose::{Gaps, Item, at_price, choose};
use super::diagnostics::{self, Diagnostic};
use super::headings::Headings;
use super::lines::Lines;
use super::model::Model;
use super::worth::{GAP_TOKENS, PRICE, Run, Worth, tokens};
use super::writing::{Naming, Writer};
use crate::render::{GAP_MARKER, GapWriter, Place, Room, Selection, Want};
use crate::{Grouped, Tokens};

/// A smaller room has none to spare for saying what was left out.
const LEAST_FOR_CENSUS: Tokens = Tokens(600);
/// Fewer repeats of a message than this are not remarked on.
const FEWEST_COUNTED: u64 = 3;
const COUNT_MARKER: &str = "[... 1,000 more like the line above are left out]";

pub(crate) struct Log {
    pub run: Run,
    values: Vec<f32>,
    /// The entries that are worth their tokens, in order.
    worthwhile: Vec<usize>,
    headings: Headings,
    /// The diagnostics whose message comes often.
    repeated: Vec<Diagnostic>,
}

impl Log {
    pub(crate) fn new(lines: &Lines, headings: Headings, run: Run, model: &Model) -> Self {
        let diagnostics = diagnostics::find(lines);
        let values = Worth::of(lines, &headings, &diagnostics, run, model);
        let entries = lines.entries.iter().zip(&values);
        let items: Vec<Item> = entries
            .map(|(entry, &value)| Item { value, cost: tokens(lines, entry), piece: entry.place.piece })
            .collect();
        let gaps = Gaps { cost: GAP_TOKENS, last_piece: lines.end.piece.wrapping_sub(1) };
        let worthwhile = at_price(&items, gaps, PRICE.into()).0;

        let comes_often = |diagnostic: &Diagnostic| {
            let message = &lines.entries[diagnostic.message];
            // In an unbroken list of warnings, the reader sees for itself that they repeat.
            (diagnostic.is_error || run != Run::Findings)
                && lines.entries[diagnostic.entries.end - 1].place.ends_line
                && u64::from(lines.tallies.cause.count(message.reading.cause))
                    >= message.place.repeats + FEWEST_COUNTED
        };
        let repeated = diagnostics.into_iter().filter(comes_often).collect();
        Self { run, values, worthwhile, headings, repeated }
    }

    pub(crate) fn draw(&self, lines: &Lines, room: &Room, want: Want) -> Selection {
        let has_census = room.tokens >= LEAST_FOR_CENSUS;
        let room = &if has_census { room.less(census::TYPICAL) } else { room.clone() };
        let chosen = self.choose(lines, room, want);
        if chosen.is_empty() {
            return self.start_of_best(lines, room);
        }
        let writer = Writer { lines, headings: &self.headings, naming: Naming::AgainstMistakes, room };
        // Cheap gaps close in the writing, and the counts must know of those lines.
        let (mut selection, shown) = writer.write(&chosen, |_| None, |_, _| String::new());
        let counts = self.counts(lines, &shown);
        if !counts.is_empty() {
            selection = writer.write(&shown, |at| counts.get(&at).cloned(), |_, _| String::new()).0;
        }
        selection.remarks.extend(has_census.then(|| census::left_out(lines, &shown)).flatten());
        selection
    }

    /// For each message that comes often, words on how many are left out, and the entry that they follow. That is the
    /// end of its first instance, or of the last one in the same unbroken run.
    fn counts(&self, lines: &Lines, chosen: &[usize]) -> HashMap<usize, String, FixedState> {
        let mut shown: HashMap<u32, u64, FixedState> = HashMap::default();
        for entry in chosen.iter().map(|&at| &lines.entries[at]) {
            *shown.entry(entry.reading.cause).or_default() += entry.place.repeats;
        }
        // Within an unbroken run, an entry's number is ahead of its place among the chosen by the same amount.
        let run_of = |at: usize| chosen.binary_search(&at).ok().map(|nth| at - nth);
        let mut last: HashMap<u32, (usize, &Diagnostic), FixedState> = HashMap::default();
        for diagnostic in &self.repeated {
            let Some(run) =
                run_of(diagnostic.message).filter(|&run| run_of(diagnostic.entries.end - 1) == Some(run))
            else {
                continue;
            };
            let last =
                last.entry(lines.entries[diagnostic.message].reading.cause).or_insert((run, diagnostic));
            *last = if last.0 == run { (run, diagnostic) } else { *last };
        }
        let at_least = if lines.skimmed || lines.tallies.cause.forgot { "at least " } else { "" };
        let words = |(cause, (_, diagnostic)): (u32, (usize, &Diagnostic))| {
            let (more, end) = (
                u64::from(lines.tallies.cause.count(cause)).saturating_sub(shown[&cause]),
                diagnostic.entries.end - 1,
            );
            let what = if diagnostic.message == end { "line" } else { "message" };
            (more >= FEWEST_COUNTED).then(|| {
                (end, format!("{at_least}{} more like the {what} above are left out", Grouped(more)))
            })
        };
        last.into_iter().filter_map(words).collect()
    }

    fn choose(&self, lines: &Lines, room: &Room, want: Want) -> Vec<usize> {
        let all: Vec<usize>;
        let offered = match want {
            Want::Enough => &self.worthwhile,
            Want::More => {
                all = (0..lines.entries.len()).collect();
                &all
            }
        };
        let (gap, count) = (room.share(GAP_MARKER), room.share(COUNT_MARKER));
        let markers = |at: usize| {
            let entry = &lines.entries[at];
            let repeats = (room.guess(entry.len()) * (entry.place.repeats - 1) as f32).min(2.0 * gap);
            let repeated = self.repeated.binary_search_by_key(&at, |diagnostic| diagnostic.message);
            repeats
                + if repeated.is_ok_and(|nth| self.repeated[nth].same_cause_before == 0) {
                    count
                } else {
                    0.0
                }
        };
        let item = |&at: &usize| Item {
            value: self.values[at],
            cost: room.guess(lines.shown(&lines.entries[at]).len()) + markers(at),
            piece: lines.entries[at].place.piece,
        };
        let items: Vec<Item> = offered.iter().map(item).collect();
        let exact =
            |nth: usize| room.share(lines.shown(&lines.entries[offered[nth]])) + markers(offered[nth]);
        let gaps = Gaps { cost: gap, last_piece: lines.end.piece.wrapping_sub(1) };
        choose(&items, gaps, exact).into_iter().map(|nth| offered[nth]).collect()
    }

    /// No entry fits whole, so the start of the best one stands in.
    fn start_of_best(&self, lines: &Lines, room: &Room) -> Selection {
        let mut writer = GapWriter::new(&lines.losses.placed, &room.tokenizer);
        if let Some(&best) =
            self.worthwhile.iter().max_by(|&&a, &&b| self.values[a].total_cmp(&self.values[b]))
        {
            let entry = &lines.entries[best];
            let start = room.less(&GAP_MARKER.repeat(3)).clip(lines.shown(entry));
            if !start.is_empty() {
                writer.push_start(Place { repeats: 1, ..entry.place }, start);
            }
        }
        writer.finish(lines.end)
    }
}
