//! Holding a stream's lines in fixed memory.
//!
//! Each line becomes an entry, and is counted in the tallies. Identical neighbours share one entry, and a long line is
//! split into several. When the pool is full it is thinned, but the tallies go on counting the whole stream.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::lines::{Entry, Lines};
use super::marks::Marks;
use super::reading::Reading;
use super::stamps::{stamp_len, without_spelled_colours};
use super::thinning;
use crate::capacity::Capacity;
use crate::clean::{Loss, Sink};
use crate::render::Place;
use crate::{MARKER_START, Marker, NOTICE_START};

/// A longer line is held as segments, which are chosen one by one.
const LONG_LINE: usize = 1000;
const SEGMENT: usize = 256;
/// A longer tag is split like any text.
const LONG_TAG: usize = 600;
const MOST_PLACED_LOSSES: usize = 1024;

pub(crate) struct Pool {
    lines: Lines,
    /// The part of the current piece that is not in an entry yet.
    open: String,
    /// Where the next entry will stand.
    next: Place,
    capacity: Capacity,
    skips: u16,
    /// The stream holds a result of ours, whose markers count the lines of another text.
    was_cut: bool,
}

impl Pool {
    pub(crate) fn new(capacity: Capacity) -> Self {
        Self {
            lines: Lines::default(),
            open: String::new(),
            next: Place::line(1),
            capacity,
            skips: 0,
            was_cut: false,
        }
    }

    /// Whether more lines with this cause would add nothing.
    pub(crate) fn knows_well(&self, reading: &Reading) -> bool {
        self.lines.tallies.cause.count(reading.cause) >= 8
    }

    /// Counts the fields of a line that is only skimmed, and says whether one has a new value.
    pub(crate) fn is_unusual(&mut self, line: &[u8]) -> bool {
        let (Lines { syntax, tallies, .. }, mut new) = (&mut self.lines, false);
        syntax.fields(line, |field, value| new |= tallies.rarity.add(field, value));
        new
    }

    /// Notes bytes that were not analysed.
    pub(crate) fn skip(&mut self, bytes: u64, newlines: u64, ends_line: bool) {
        self.jump(bytes, newlines);
        self.next.starts_line = ends_line;
        self.lines.skimmed = true;
        self.skips = self.skips.wrapping_add(1);
    }

    /// Takes a window at once if it only repeats the last line.
    pub(crate) fn absorb_repeats(&mut self, window: &[u8], newlines: u64) -> bool {
        let Some(last) = self.repeatable() else { return false };
        let Some(period) = memchr::memchr(b'\n', window).map(|lf| lf + 1) else { return false };
        let repeats = self.open.is_empty()
            && window[..period - 1] == *self.lines.text(&last).as_bytes()
            && window.ends_with(b"\n")
            && window[period..] == window[..window.len() - period];
        if repeats {
            self.repeat(newlines);
        }
        repeats
    }

    pub(crate) fn finish(mut self, total_lines: u64) -> Lines {
        if !self.open.is_empty() {
            let rest = std::mem::take(&mut self.open);
            self.piece(&rest, true);
        }
        self.lines.end = Place { piece: self.next.piece, ..Place::line(total_lines + 1) };
        self.lines
    }

    /// Leaves a hole in the numbering of pieces, so that the entries around it are not taken as neighbours.
    fn jump(&mut self, bytes: u64, newlines: u64) {
        if !self.open.is_empty() {
            self.end_piece();
        }
        self.lines.bytes += bytes;
        let line = self.next.line + newlines;
        self.next = Place { piece: self.next.piece + 1, starts_line: false, ..Place::line(line) };
    }

    /// The last entry, if it is a whole line and the next line follows it directly.
    fn repeatable(&self) -> Option<Entry> {
        let whole = |last: &&Entry| last.place.starts_line && last.place.ends_line;
        self.lines
            .entries
            .last()
            .filter(whole)
            .filter(|last| last.place.piece + 1 == self.next.piece)
            .copied()
    }

    fn repeat(&mut self, times: u64) {
        let Some(last) = self.lines.entries.last_mut() else { return };
        last.place.repeats += times;
        let last = *last;
        self.next.line += times;
        self.count(&last, times);
    }

    fn count(&mut self, entry: &Entry, times: u64) {
        self.lines.bytes += (u64::from(entry.len) + 1) * times;
        let tallies = &mut self.lines.tallies;
        tallies.exact.add(entry.exact, times);
        tallies.template.add(entry.reading.template, times);
        tallies.cause.add(entry.reading.cause, times);
        tallies.form.add(entry.reading.form, times);
        if entry.place.starts_line {
            tallies.lines += times;
            tallies.errors += times * u64::from(entry.marks().is_error());
            tallies.warnings += times * u64::from(entry.marks().is_warning());
        }
    }

    /// Takes the rest of a piece, which an LF or a bare CR ends.
    fn piece(&mut self, text: &str, ends_line: bool) {
        if ends_line && self.repeatable().is_some_and(|last| self.lines.text(&last) == text) {
            return self.repeat(1);
        }
        self.was_cut |= text.starts_with(NOTICE_START);
        let plain = if let Some(marker) = self.was_cut.then(|| without_line_numbers(text)).flatten() {
            marker.into()
        } else if self.lines.stamped() || stamp_len(text) > 0 {
            without_spelled_colours(text)
        } else {
            text.into()
        };
        self.lines.losses.spelled_colours |= plain.len() < text.len();
        let rest = self.segments(&plain);
        self.add(rest, ends_line);
        self.next = Place {
            piece: self.next.piece,
            starts_line: ends_line,
            ..Place::line(self.next.line + u64::from(ends_line))
        };
    }

    /// Adds the start of a long piece as segments. Returns the rest.
    fn segments<'a>(&mut self, mut text: &'a str) -> &'a str {
        if self.next.starts_line && text.len() > LONG_LINE {
            self.lines.syntax.detect(self.next.line, text);
        }
        while let Some(len) = self.segment_len(text) {
            let (segment, rest) = text.split_at(len);
            self.add(segment, false);
            (self.next.starts_line, self.next.joined) = (false, true);
            text = rest;
        }
        text
    }

    /// A segment ends before a tag, or else between words. None if `text` needs no splitting.
    fn segment_len(&self, text: &str) -> Option<usize> {
        if !self.next.joined && text.len() <= LONG_LINE {
            return None;
        }
        if self.lines.syntax.is_markup() {
            let start = &text.as_bytes()[..text.len().min(LONG_TAG)];
            let opens_tag = |&at: &usize| at > 0 && start.get(at + 1).is_some_and(u8::is_ascii_alphabetic);
            if let Some(at) = memchr::memchr_iter(b'<', start).find(opens_tag) {
                return Some(at);
            }
        }
        (text.len() > SEGMENT + SEGMENT / 4).then(|| {
            let most = text.floor_char_boundary(SEGMENT);
            let space = text.as_bytes()[SEGMENT / 2..most].iter().rposition(|b| matches!(b, b' ' | b','));
            space.map_or(most, |at| SEGMENT / 2 + at + 1)
        })
    }

    /// What can be told of a piece from itself and from the stream before it, and whether its indent is a depth.
    fn read(&mut self, text: &str, stamp: usize, ends_line: bool) -> (Reading, bool) {
        let mut reading = Reading::of(&text[stamp..]);
        if self.next.starts_line && ends_line {
            self.lines.syntax.detect(self.next.line, text);
        }
        let nesting = self.lines.syntax.take(text, self.next.starts_line && ends_line);
        reading.indent = nesting.depth.unwrap_or(reading.indent);
        self.lines.nested += u64::from(nesting.depth.is_some());
        reading.marks.set(Marks::SCRIPT, nesting.in_script);
        let is_break = |last: &Entry| {
            last.marks().has(Marks::BLANK) || last.marks().contains(Marks::RULE | Marks::WORDLESS)
        };
        reading.marks.set(Marks::OPENS_PARAGRAPH, self.lines.entries.last().is_none_or(is_break));
        if self.next.starts_line || self.lines.syntax.is_markup() {
            reading.marks.set(Marks::UNUSUAL, self.is_unusual(text.as_bytes()));
        }
        reading.form = if self.next.starts_line { reading.form } else { !reading.form };
        (reading, nesting.depth.is_some())
    }

    fn add(&mut self, text: &str, ends_line: bool) {
        let text = if self.next.piece == 0 { text.trim_start_matches('\u{feff}') } else { text };
        let stamp = stamp_len(text);
        if self.next.starts_line && !text.is_empty() {
            self.lines.stamp_lead += if stamp > 0 { 1 } else { -1 };
        }
        let (reading, has_depth) = self.read(text, stamp, ends_line);
        let entry = Entry {
            place: Place { ends_line, ..self.next },
            offset: self.lines.bytes,
            start: self.lines.text.len() as u32,
            len: text.len() as u32,
            stamp: stamp as u16,
            exact: FixedState::default().hash_one(&text[stamp..]) as u32,
            reading,
            skips: self.skips,
            has_depth,
        };
        self.lines.text.push_str(text);
        self.lines.entries.push(entry);
        self.count(&entry, 1);
        self.next.piece += 1;
        thinning::thin_if_full(&mut self.lines, self.capacity);
    }
}

/// A gap marker of an earlier cut, worded so that its numbers cannot be taken for those of this one.
fn without_line_numbers(line: &str) -> Option<String> {
    let words = line.strip_prefix(MARKER_START)?.strip_suffix(']')?;
    let (place, rest) = words.split_once(" omitted")?;
    let rest = rest.split_once("; ").map_or(String::new(), |(_, heading)| format!("; {heading}"));
    let amount = match place.strip_prefix("lines ").and_then(|range| range.split_once('-')) {
        Some((first, last)) => {
            let count = (last.parse::<u64>().ok()?.checked_sub(first.parse().ok()?)?).saturating_add(1);
            crate::Grouped(count).of("line")
        }
        None => place.starts_with("part").then(|| "part of a line".to_owned())?,
    };
    Some(Marker(format_args!("{amount} left out by the earlier cut{rest}")).to_string())
}

impl Sink for Pool {
    fn text(&mut self, text: &str) {
        let mut from = 0;
        for lf in memchr::memchr_iter(b'\n', text.as_bytes()) {
            let line = &text[from..lf];
            let line = line.strip_suffix('\r').unwrap_or(line);
            from = lf + 1;
            if self.open.is_empty() {
                self.piece(line, true);
            } else {
                let whole = std::mem::take(&mut self.open) + line;
                self.piece(&whole, true);
            }
        }
        let open = std::mem::take(&mut self.open) + &text[from..];
        self.open = self.segments(&open).to_owned();
    }

    fn end_piece(&mut self) {
        let open = std::mem::take(&mut self.open);
        self.piece(&open, false);
    }

    fn loss(&mut self, loss: Loss) {
        let follows_loss =
            self.lines.losses.placed.last().is_some_and(|(piece, _)| piece + 1 == self.next.piece);
        let follows_loss = follows_loss && self.open.is_empty();
        match loss {
            Loss::Replaced(count) => return self.lines.losses.replaced += count,
            Loss::Frames(count) => {
                self.jump(0, 0);
                self.lines.losses.frames += count;
            }
            Loss::Binary { bytes, newlines } => {
                self.jump(bytes, newlines);
                let losses = &mut self.lines.losses;
                losses.binary_bytes += bytes;
                // One stretch that spans windows arrives in parts.
                if follows_loss
                    && let Some((_, Loss::Binary { bytes: so_far, .. })) = losses.placed.last_mut()
                {
                    *so_far += bytes;
                    return self.next.piece -= 1;
                }
                losses.binary_stretches += 1;
                let piece = self.next.piece - 1;
                losses.binary_span = Some((losses.binary_span.map_or(piece, |(first, _)| first), piece));
            }
        }
        if self.lines.losses.placed.len() < MOST_PLACED_LOSSES {
            self.lines.losses.placed.push((self.next.piece - 1, loss));
        }
    }
}
