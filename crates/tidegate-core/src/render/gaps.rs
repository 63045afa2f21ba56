//! Setting chosen pieces of a stream in order, with a marker for each gap.

use std::fmt::Write;

use super::{Body, Selection};
use crate::clean::Loss;
use crate::{Grouped, Marker, Tokenizer};

/// A typical marker, for pricing a gap.
pub(crate) const GAP_MARKER: &str = "[... lines 1000-2000 omitted]";
/// Text with more bytes than this for each byte of a marker is dearer than it, even if it is all spaces.
const SURELY_DEARER: usize = 32;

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
    tokenizer: &'a Tokenizer,
    /// More words for the next gap's marker.
    about_gap: String,
    next_piece: u64,
    /// The last line that is shown or accounted for, and whether it was shown to its end.
    line: u64,
    line_ended: bool,
    shown: u64,
}

impl<'a> GapWriter<'a> {
    /// `losses` explain the gaps that cleaning left.
    pub(crate) fn new(losses: &'a [(u64, Loss)], tokenizer: &'a Tokenizer) -> Self {
        let (body, about_gap) = Default::default();
        Self { body, losses, tokenizer, about_gap, next_piece: 0, line: 0, line_ended: true, shown: 0 }
    }

    /// Adds words to the marker of the next gap.
    pub(crate) fn explain_gap(&mut self, words: String) {
        self.about_gap = words;
    }

    /// Whether `hidden` is all that stands before `next`, and costs no more than its marker with these further words.
    pub(crate) fn is_cheaper_shown<'t>(
        &self,
        hidden: impl Iterator<Item = (Place, &'t str)>,
        next: Place,
        words: &str,
    ) -> bool {
        let marker = self.gap_words(next) + words;
        let (mut text, mut piece) = (String::new(), self.next_piece);
        for (place, own) in hidden {
            let len = (own.len() as u64 + 1).saturating_mul(place.repeats) + text.len() as u64;
            if place.piece != piece || len > (marker.len() * SURELY_DEARER) as u64 {
                return false;
            }
            (0..place.repeats).for_each(|_| text.extend([own, "\n"]));
            piece += 1;
        }
        piece == next.piece && self.is_cheaper(&text, &marker)
    }

    fn is_cheaper(&self, text: &str, marker: &str) -> bool {
        self.tokenizer.fits(text, self.tokenizer.count(&format!("{}\n", Marker(marker))))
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
        if more > 0 {
            let times = Grouped(place.repeats);
            let words =
                format!("lines {}-{last} omitted: the line above, {times} times in all", place.line + 1);
            let is_short = more.saturating_mul(text.len() as u64 + 1) <= (words.len() * SURELY_DEARER) as u64;
            let repeats = is_short.then(|| [text, "\n"].concat().repeat(more as usize));
            match repeats.filter(|repeats| self.is_cheaper(repeats, &words)) {
                Some(repeats) => {
                    self.body.push_text(&repeats);
                    self.shown += more;
                }
                None => self.body.push_gap(Some(place.line + 1..=last), words),
            }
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
        let words = self.gap_words(next) + &std::mem::take(&mut self.about_gap);
        self.body.push_gap((first <= last).then_some(first..=last), words);
    }

    fn gap_words(&self, next: Place) -> String {
        let (first, last) = (self.line + 1, next.line - 1);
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
        marker
    }
}
