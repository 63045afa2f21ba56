//! Holding a stream's lines in fixed memory. When the pool is full, the dullest half of its middle goes.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::lines::{Entry, Lines};
use super::marks::Reading;
use super::stamps::{stamp_len, without_spelled_colours};
use crate::capture::Capacity;
use crate::clean::{Loss, Sink};
use crate::render::Place;

/// A longer line is held as segments, which are chosen one by one.
const LONG_LINE: usize = 1000;
const SEGMENT: usize = 256;
/// What the pool holds beside the start and the end of the stream.
const MIDDLE: Capacity = Capacity { bytes: 1 << 20, lines: 14_000 };
const MOST_PLACED_LOSSES: usize = 1024;

pub(crate) struct Pool {
    lines: Lines,
    /// The part of the current piece that is not in an entry yet.
    open: String,
    /// Where the next entry will stand.
    next: Place,
    capacity: Capacity,
}

impl Pool {
    pub(crate) fn new(capacity: Capacity) -> Self {
        Self { lines: Lines::default(), open: String::new(), next: Place::line(1), capacity }
    }

    /// Whether more lines with this cause would add nothing.
    pub(crate) fn knows_well(&self, reading: &Reading) -> bool {
        self.lines.tallies.cause.count(reading.cause) >= 8
    }

    /// Notes bytes that were not analysed.
    pub(crate) fn skip(&mut self, bytes: u64, newlines: u64, ends_line: bool) {
        self.jump(bytes, newlines);
        self.next.starts_line = ends_line;
        self.lines.skimmed = true;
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
    }

    /// Takes the rest of a piece, which an LF or a bare CR ends.
    fn piece(&mut self, text: &str, ends_line: bool) {
        if ends_line && self.repeatable().is_some_and(|last| self.lines.text(&last) == text) {
            return self.repeat(1);
        }
        let plain = if stamp_len(text) > 0 || self.lines.stamped() {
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

    /// Adds the start of a long piece as segments, cut between words where it has any. Returns the rest.
    fn segments<'a>(&mut self, mut text: &'a str) -> &'a str {
        while text.len() > if self.next.joined { SEGMENT + SEGMENT / 4 } else { LONG_LINE } {
            let most = text.floor_char_boundary(SEGMENT);
            let space = text.as_bytes()[SEGMENT / 2..most].iter().rposition(|b| matches!(b, b' ' | b','));
            let (segment, rest) = text.split_at(space.map_or(most, |at| SEGMENT / 2 + at + 1));
            self.add(segment, false);
            (self.next.starts_line, self.next.joined) = (false, true);
            text = rest;
        }
        text
    }

    fn add(&mut self, text: &str, ends_line: bool) {
        let text = if self.next.piece == 0 { text.trim_start_matches('\u{feff}') } else { text };
        let stamp = stamp_len(text);
        if self.next.starts_line && !text.is_empty() {
            self.lines.stamp_lead += if stamp > 0 { 1 } else { -1 };
        }
        let entry = Entry {
            place: Place { ends_line, ..self.next },
            offset: self.lines.bytes,
            start: self.lines.text.len() as u32,
            len: text.len() as u32,
            exact: FixedState::default().hash_one(&text[stamp..]) as u32,
            reading: Reading::of(text),
        };
        self.lines.text.push_str(text);
        self.lines.entries.push(entry);
        self.count(&entry, 1);
        self.next.piece += 1;
        if self.lines.entries.len() > 2 * self.capacity.lines + MIDDLE.lines
            || self.lines.text.len() > 2 * self.capacity.bytes + MIDDLE.bytes
        {
            self.thin();
        }
    }

    fn thin(&mut self) {
        let entries = &self.lines.entries;
        let head = within(self.capacity, entries.iter());
        let tail = entries.len() - within(self.capacity, entries[head..].iter().rev());
        let interest = interest(&self.lines);
        // One number sorts faster than a pair: the most interesting first, then the earliest.
        let mut middle: Vec<u64> =
            (head..tail).map(|at| u64::from(!interest[at].to_bits()) << 32 | at as u64).collect();
        middle.sort_unstable();
        let middle: Vec<usize> = middle.into_iter().map(|key| key as u32 as usize).collect();
        let half = Capacity { bytes: MIDDLE.bytes / 2, lines: MIDDLE.lines / 2 };
        let mut keep = vec![true; entries.len()];
        for &at in &middle[within(half, middle.iter().map(|&at| &entries[at]))..] {
            keep[at] = false;
        }
        let mut keep = keep.into_iter();
        self.lines.entries.retain(|_| keep.next() == Some(true));
        let (mut text, mut len) = (std::mem::take(&mut self.lines.text).into_bytes(), 0);
        for entry in &mut self.lines.entries {
            text.copy_within(entry.start as usize..entry.start as usize + entry.len(), len);
            entry.start = len as u32;
            len += entry.len();
        }
        text.truncate(len);
        self.lines.text = String::from_utf8(text).expect("entries are whole characters");
    }
}

/// How many of `entries` lie within `capacity`.
fn within<'a>(capacity: Capacity, entries: impl Iterator<Item = &'a Entry>) -> usize {
    let mut bytes = 0;
    let fits = |entry: &&Entry| {
        bytes += entry.len();
        bytes <= capacity.bytes
    };
    entries.take(capacity.lines).take_while(fits).count()
}

/// A rough worth of each entry: rare lines and failures, the first of each kind, and what stands near them.
fn interest(lines: &Lines) -> Vec<f32> {
    let mut seen = super::tally::Tally::default();
    let mut own = |entry: &Entry| {
        let nth = seen.add(entry.reading.cause, 1) as f32;
        let alike = lines.tallies.template.count(entry.reading.template).max(1) as f32;
        let weight = match entry.marks() {
            marks if marks.reports_failure() => 1.0,
            marks if marks.reports_trouble() => 0.3,
            _ => 0.05,
        };
        weight * (1.0 / nth + 0.05 / alike)
    };
    let mut worth: Vec<f32> = lines.entries.iter().map(&mut own).collect();
    // A failure's block mostly follows it. The floor keeps the products clear of slow subnormal numbers.
    for at in 1..worth.len() {
        worth[at] = worth[at].max(worth[at - 1] * 0.9).max(1e-9);
    }
    for at in (1..worth.len()).rev() {
        worth[at - 1] = worth[at - 1].max(worth[at] * 0.7);
    }
    worth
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
