//! The pieces of text that a capture holds, with their places in the stream.

use super::marks::Marks;
use super::rarity::{Rare, Rarity};
use super::reading::Reading;
use super::syntax::{FIRST_WORD, Syntax};
use super::tally::Tally;
use crate::clean::Loss;
use crate::render::Place;

/// A line, a run of identical lines, a CR-ended piece, or a segment of a long line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub place: Place,
    /// Where it starts in the stream, in bytes of text.
    pub offset: u64,
    pub(super) start: u32,
    pub(super) len: u32,
    /// The bytes of its leading timestamp.
    pub(super) stamp: u16,
    /// The hash of its exact text.
    pub exact: u32,
    pub reading: Reading,
    /// How often the stream was skimmed before it. A heading holds only up to the next such place.
    pub(super) skips: u16,
    /// Its indent is its depth in markup or in a row of a table.
    pub(super) has_depth: bool,
}

impl Entry {
    pub(crate) fn marks(&self) -> Marks {
        self.reading.marks
    }

    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }
}

#[derive(Default)]
pub(crate) struct Tallies {
    pub exact: Tally,
    pub template: Tally,
    pub cause: Tally,
    /// Counts lines, not their later pieces.
    pub form: Tally,
    pub errors: u64,
    pub warnings: u64,
    /// The lines that were analysed.
    pub lines: u64,
    pub rarity: Rarity,
}

/// What cleaning took out of the parts of the stream that were analysed.
#[derive(Default)]
pub(crate) struct Losses {
    pub frames: u64,
    pub replaced: u64,
    pub spelled_colours: bool,
    pub binary_bytes: u64,
    pub binary_stretches: u64,
    /// The pieces that the first and the last binary stretch took the place of.
    pub binary_span: Option<(u64, u64)>,
    /// The first few losses, each with the piece whose place it took.
    pub placed: Vec<(u64, Loss)>,
}

#[derive(Default)]
pub(crate) struct Lines {
    pub(super) text: String,
    pub entries: Vec<Entry>,
    pub tallies: Tallies,
    pub losses: Losses,
    pub syntax: Syntax,
    /// The entries that stand in markup.
    pub nested: u64,
    /// The place just past the stream's last piece.
    pub end: Place,
    pub bytes: u64,
    /// Some of the stream was only skimmed, so counts are lower bounds.
    pub skimmed: bool,
    /// How many more lines have a leading timestamp than lack one.
    pub(super) stamp_lead: i64,
}

/// A form is common if more than one line in this many has it.
const COMMON_ONE_IN: u64 = 20;
/// A form is rare if at most this many lines have it.
const RARE_FORM: u32 = 3;

impl Lines {
    /// Whether every piece of the stream is held.
    pub(crate) fn is_complete(&self) -> bool {
        self.entries.len() as u64 == self.end.piece
    }

    pub(crate) fn is_common(&self, entry: &Entry) -> bool {
        u64::from(self.tallies.form.count(entry.reading.form)) * COMMON_ONE_IN > self.tallies.lines
    }

    pub(crate) fn is_repeated_throughout(&self, entry: &Entry) -> bool {
        u64::from(self.tallies.exact.count(entry.exact)) * COMMON_ONE_IN > self.tallies.lines
    }

    pub(crate) fn has_rare_form(&self, entry: &Entry) -> bool {
        self.tallies.form.count(entry.reading.form) <= RARE_FORM && !entry.marks().has(Marks::WORDLESS)
    }

    /// Whether a few words start all the lines. A program writes so, and a person does not.
    pub(crate) fn is_monotonous(&self) -> bool {
        let rarity = &self.tallies.rarity;
        rarity.has_few_values(FIRST_WORD)
            || u64::from(rarity.uses(FIRST_WORD)) * COMMON_ONE_IN < self.tallies.lines
    }

    /// The entries with a rare value in some field, the most unusual first. `of_a_kind` limits each value.
    pub(crate) fn unusual(&self, of_a_kind: usize) -> Vec<usize> {
        let rarest = |(at, entry): (usize, &Entry)| {
            let mut rarest: Option<Rare> = None;
            self.syntax.fields(self.text(entry).as_bytes(), |field, value| {
                rarest = rarest.into_iter().chain(self.tallies.rarity.of(field, value)).min();
            });
            Some((rarest?, at))
        };
        let candidates =
            self.entries.iter().enumerate().filter(|(_, entry)| entry.marks().has(Marks::UNUSUAL));
        let mut found: Vec<(Rare, usize)> = candidates.filter_map(rarest).collect();
        found.sort_unstable();
        let kinds = || found.chunk_by(|a, b| a.0.kind == b.0.kind);
        (0..of_a_kind).flat_map(|nth| kinds().filter_map(move |kind| Some(kind.get(nth)?.1))).collect()
    }

    pub(crate) fn text(&self, entry: &Entry) -> &str {
        &self.text[entry.start as usize..][..entry.len()]
    }

    /// Whether the lines start with timestamps. Those that continue a message of several lines have none.
    pub(crate) fn stamped(&self) -> bool {
        self.stamp_lead > 1
    }

    /// The entry's text as a result shows it.
    pub(crate) fn shown(&self, entry: &Entry) -> &str {
        let text = self.text(entry);
        if self.stamped() && entry.place.starts_line { &text[entry.stamp.into()..] } else { text }
    }

    /// Whether the entry tells of trouble as programs do: after a name and a colon.
    pub(crate) fn is_complaint(&self, entry: &Entry) -> bool {
        entry.marks().reports_trouble() && self.text(entry).contains(": ")
    }

    /// Whether the entry is a scrap of text inside what is, on the whole, binary data.
    pub(crate) fn amid_binary(&self, entry: &Entry) -> bool {
        let Losses { binary_span, binary_stretches, binary_bytes, .. } = self.losses;
        let mostly_binary = binary_stretches >= 4 && (self.skimmed || binary_bytes * 4 >= self.bytes);
        let whole_line = entry.place.starts_line && entry.place.ends_line;
        mostly_binary
            && binary_span.is_some_and(|(first, last)| (first..last).contains(&entry.place.piece))
            && !(whole_line && entry.marks().reports_failure())
    }
}
