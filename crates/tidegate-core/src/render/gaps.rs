//! Setting chosen pieces of a stream in order, with a marker for each gap.

use std::fmt::Write;

use super::{Body, Selection};
use crate::Grouped;
use crate::clean::Loss;

/// A typical marker, for pricing a gap.
pub(crate) const GAP_MARKER: &str = "[... lines 1000-2000 omitted]";
/// Repeats of a line that take at most this many bytes are cheaper than a marker.
const LITERAL_REPEATS: u64 = 16;

/// Where a piece of text stands in its stream.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    /// Pieces with consecutive numbers have nothing between them.
    pub piece: u64,
    pub line: u64,
    /// How many identical lines stand here.
    pub repeats: u64,
    pub starts_line: bool,
    pub ends_line: bool,
    /// It continues the piece before without a break.
    pub joined: bool,
}

impl Place {
    /// The whole line with this number, in a stream whose pieces are its lines.
    pub(crate) fn line(line: u64) -> Self {
        Self { piece: line - 1, line, repeats: 1, starts_line: true, ends_line: true, joined: false }
    }
}

pub(crate) struct GapWriter<'a> {
    body: Body,
    losses: &'a [(u64, Loss)],
    next_piece: u64,
    /// The last line that is shown or accounted for, and whether it was shown to its end.
    line: u64,
    line_ended: bool,
    shown: u64,
}

impl<'a> GapWriter<'a> {
    /// `losses` explain the gaps that cleaning left.
    pub(crate) fn new(losses: &'a [(u64, Loss)]) -> Self {
        Self { body: Body::default(), losses, next_piece: 0, line: 0, line_ended: true, shown: 0 }
    }

    pub(crate) fn push(&mut self, place: Place, text: &str) {
        self.mark_gap(place);
        if !place.joined {
            self.body.end_line();
        }
        self.shown += u64::from(place.line > self.line);
        self.body.push_lines(Some(place.line), text);
        if place.ends_line {
            self.body.push_text("\n");
        }
        let (more, last) = (place.repeats - 1, place.line + place.repeats - 1);
        if more * (text.len() as u64 + 1) <= LITERAL_REPEATS {
            (0..more).for_each(|_| self.body.push_text(&[text, "\n"].concat()));
            self.shown += more;
        } else {
            let times = Grouped(place.repeats);
            let words =
                format!("lines {}-{last} omitted: the line above, {times} times in all", place.line + 1);
            self.body.push_gap(Some(place.line + 1..=last), words);
        }
        (self.next_piece, self.line, self.line_ended) = (place.piece + 1, last, place.ends_line);
    }

    /// Shows only the start of a piece.
    pub(crate) fn push_start(&mut self, place: Place, start: &str) {
        self.push(Place { ends_line: false, repeats: 1, ..place }, start);
        self.next_piece = place.piece;
    }

    /// Adds a marked line of our own.
    pub(crate) fn remark(&mut self, remark: &str) {
        self.body.push_marker(remark);
    }

    /// `end` is the place just past the stream's last piece.
    pub(crate) fn finish(mut self, end: Place) -> Selection {
        self.mark_gap(end);
        self.body.end_line();
        Selection { body: self.body, lines: Some(self.shown), ..Selection::default() }
    }

    fn mark_gap(&mut self, next: Place) {
        let (first, last) = (self.line + 1, next.line - 1);
        if next.piece == self.next_piece && first > last {
            return;
        }
        let parts = [(!self.line_ended).then_some(self.line), (!next.starts_line).then_some(next.line)];
        let parts = match parts {
            [Some(a), Some(b)] if a != b => format!("parts of lines {a} and {b}"),
            [Some(line), _] | [_, Some(line)] => format!("part of line {line}"),
            [None, None] => String::new(),
        };
        let mut marker = match (first <= last, parts.is_empty()) {
            (true, true) => format!("lines {first}-{last} omitted"),
            (true, false) => format!("lines {first}-{last} omitted, and {parts}"),
            (false, _) => format!("{parts} omitted"),
        };
        let only_loss =
            self.losses.iter().find(|(piece, _)| (*piece, piece + 1) == (self.next_piece, next.piece));
        let _ = match only_loss {
            Some((_, Loss::Frames(count))) => write!(marker, ": {} earlier frames", Grouped(*count)),
            Some((_, Loss::Binary { bytes, .. })) => {
                write!(marker, ": {} bytes of binary data", Grouped(*bytes))
            }
            _ => Ok(()),
        };
        self.body.push_gap((first <= last).then_some(first..=last), marker);
    }
}
