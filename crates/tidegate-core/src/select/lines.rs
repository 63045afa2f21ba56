//! The pieces of text that a capture holds, with their places in the stream.

use super::marks::{Marks, Reading};
use super::stamps::stamp_len;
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
    /// The hash of its exact text.
    pub exact: u32,
    pub reading: Reading,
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
    pub form: Tally,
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
    /// The place just past the stream's last piece.
    pub end: Place,
    pub bytes: u64,
    /// Some of the stream was only skimmed, so counts are lower bounds.
    pub skimmed: bool,
    /// How many more lines have a leading timestamp than lack one.
    pub(super) stamp_lead: i64,
}

impl Lines {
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
        if self.stamped() && entry.place.starts_line { &text[stamp_len(text)..] } else { text }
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
