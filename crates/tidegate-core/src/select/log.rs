//! Drawing a log: what each line is worth to a reader, and the best of them that fit.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::choose::{Item, choose};
use super::features::columns;
use super::lines::{Entry, Lines};
use super::marks::Marks;
use super::model::Model;
use crate::Grouped;
use crate::render::{GAP_MARKER, GapWriter, Place, Room, Selection};

/// What the very first and last lines are worth, where all the evidence of a failure is worth 1.
const FIRST_LINE: f32 = 0.02;
const LAST_LINE: f32 = 0.5;
/// The least that the kinds of failure in a log are worth together.
const ALL_FAILURES: f32 = 0.1;
/// The same for complaints such as `cp: cannot stat`, in a log with no plainer sign of failure.
const ALL_COMPLAINTS: f32 = 0.004;
/// What a byte is worth at the start and at the end; it falls off with the distance.
const START: f32 = 0.004;
const END: f32 = 0.004;
/// A line that stands this often, to the letter, is shown again only to close a gap.
const MANY_COPIES: u32 = 8;
/// The features of this many entries are held at once. Only raised limits give a pool more.
const MOST_SCORED: usize = 25_000;
const REPEAT_MARKER: &str = "[... 1,000 lines like the one above in all]";

pub(crate) struct Log {
    values: Vec<f32>,
    /// The entries that stand for their repeats, each with the number of those.
    counts: HashMap<usize, u32, FixedState>,
}

/// For each key, the entry with the highest value; the first among equals.
fn best_by(lines: &Lines, values: &[f32], key: fn(&Entry) -> u32) -> HashMap<u32, usize, FixedState> {
    let mut best = HashMap::default();
    for (at, entry) in lines.entries.iter().enumerate() {
        let best = best.entry(key(entry)).or_insert(at);
        if values[at] > values[*best] {
            *best = at;
        }
    }
    best
}

impl Log {
    pub(crate) fn new(lines: &Lines, model: &Model, failed: bool) -> Self {
        let scored =
            lines.entries.chunks(MOST_SCORED).flat_map(|entries| model.values(&columns(lines, entries)));
        let mut values: Vec<f32> = scored.collect();
        // The scorer knows only failed runs. Mere data reads better in two unbroken runs than in scraps.
        let failed = failed || lines.entries.iter().any(|entry| entry.marks().reports_failure());
        let trust = if failed { 1.0 } else { 0.02 };
        for (value, entry) in values.iter_mut().zip(&lines.entries) {
            let near = |weight: f32, distance: u64| weight / (distance as f32 + 200.0);
            let place = near(START, entry.offset) + near(END, lines.bytes - entry.offset);
            *value = *value * trust + place * (entry.len() + 1) as f32;
        }
        let best_copy = best_by(lines, &values, |entry| entry.exact);
        let best_of_cause = best_by(lines, &values, |entry| entry.reading.cause);
        // Whatever the scorer makes of a log unlike any that it was fitted on, each kind of failure has a claim.
        let claims = |entry: &Entry| {
            if failed { entry.marks().reports_failure() } else { lines.is_complaint(entry) }
        };
        let kinds: Vec<usize> =
            best_of_cause.values().copied().filter(|&at| claims(&lines.entries[at])).collect();
        let claim = if failed { ALL_FAILURES } else { ALL_COMPLAINTS } / kinds.len() as f32;
        kinds.iter().for_each(|&at| values[at] = values[at].max(claim));
        let mut counts = HashMap::default();
        for (at, entry) in lines.entries.iter().enumerate() {
            let copies = lines.tallies.exact.count(entry.exact);
            let alike = lines.tallies.cause.count(entry.reading.cause);
            let beyond_own = |count: u32| {
                u64::from(count) >= entry.place.repeats + 3
                    && entry.reading.words > 0
                    && !entry.marks().has(Marks::FRAME)
            };
            if lines.amid_binary(entry) {
                values[at] = f32::NEG_INFINITY;
            } else if entry.marks().has(Marks::BLANK) {
                values[at] = f32::MIN_POSITIVE;
            } else if best_copy[&entry.exact] != at {
                values[at] *= if copies < MANY_COPIES { 0.2 } else { -1e-6 };
            } else if entry.marks().reports_trouble()
                && best_of_cause[&entry.reading.cause] == at
                && beyond_own(alike)
            {
                counts.insert(at, alike);
            } else if copies >= MANY_COPIES
                && copies as usize * 20 >= lines.entries.len()
                && beyond_own(copies)
            {
                counts.insert(at, copies);
            }
        }
        let said =
            |(_, entry): &(usize, &Entry)| !entry.marks().has(Marks::BLANK) && !lines.amid_binary(entry);
        let mut said = lines.entries.iter().enumerate().filter(said);
        for (end, worth) in [(said.next_back(), LAST_LINE), (said.next(), FIRST_LINE)] {
            if let Some((at, _)) = end {
                values[at] += worth;
            }
        }
        Self { values, counts }
    }

    pub(crate) fn draw(&self, lines: &Lines, room: &Room) -> Selection {
        let (gap, repeat) = (room.share(GAP_MARKER), room.share(REPEAT_MARKER));
        let extra = |at: usize| {
            let markers =
                u8::from(self.counts.contains_key(&at)) + 2 * u8::from(lines.entries[at].place.repeats > 1);
            if lines.entries[at].place.repeats <= 3 && lines.entries[at].len() == 0 {
                0.0
            } else {
                repeat * f32::from(markers)
            }
        };
        let item = |(at, entry): (usize, &Entry)| Item {
            value: self.values[at],
            cost: room.guess(lines.shown(entry).len()) + extra(at),
            piece: entry.place.piece,
        };
        let items: Vec<Item> = lines.entries.iter().enumerate().map(item).collect();
        let chosen = choose(&items, (gap, lines.end.piece.wrapping_sub(1)), |at| {
            room.share(lines.shown(&lines.entries[at])) + extra(at)
        });

        let mut shown_of_cause: HashMap<u32, u64, FixedState> = HashMap::default();
        for entry in chosen.iter().map(|&at| &lines.entries[at]) {
            *shown_of_cause.entry(entry.reading.cause).or_default() += entry.place.repeats;
        }
        let inexact = lines.skimmed || lines.tallies.cause.forgot;
        let mut writer = GapWriter::new(&lines.losses.placed);
        for block in
            chosen.chunk_by(|&a, &b| lines.entries[a].place.piece + 1 == lines.entries[b].place.piece)
        {
            let count_of = |at: &usize| {
                let (count, entry) = (u64::from(*self.counts.get(at)?), &lines.entries[*at]);
                (entry.place.ends_line && count > shown_of_cause[&entry.reading.cause]).then_some(count)
            };
            for (nth, at) in block.iter().enumerate() {
                writer.push(lines.entries[*at].place, lines.shown(&lines.entries[*at]));
                // The lines of one failure repeat together, so the last of them speaks for all.
                let said_below = |count: u64| {
                    block[nth + 1..]
                        .iter()
                        .take(8)
                        .filter_map(count_of)
                        .any(|other| other.abs_diff(count) <= count / 20)
                };
                if let Some(count) = count_of(at).filter(|&count| !said_below(count)) {
                    let in_all = if inexact { "or more" } else { "in all" };
                    writer.remark(&format!("{} lines like the one above {in_all}", Grouped(count)));
                }
            }
        }
        let best =
            (0..items.len()).filter(|&at| self.values[at] > 0.0).max_by_key(|&at| self.values[at].to_bits());
        if let (true, Some(best)) = (chosen.is_empty(), best) {
            // No entry fits whole, so the start of the best one stands in.
            let entry = &lines.entries[best];
            let start = room.less(&GAP_MARKER.repeat(3)).clip(lines.shown(entry));
            if !start.is_empty() {
                writer.push_start(Place { repeats: 1, ..entry.place }, start);
            }
        }
        writer.finish(lines.end)
    }
}
