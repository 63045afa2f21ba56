//! A run of a file's lines, taken in one pass and in bounded memory.

use std::fmt::Write;
use std::io::{self, BufRead};
use std::ops::RangeInclusive;

use crate::tools::files::display;
use crate::{Cancel, count_newlines};

/// Which lines are wanted.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub first: u64,
    pub last: u64,
    /// The bytes of the first line to pass over.
    pub skip: u64,
}

pub(crate) struct Passage {
    /// `last` is no greater than `total`.
    pub wanted: Wanted,
    /// The lines of the file.
    pub total: u64,
    /// The start of the wanted text.
    held: Vec<u8>,
    /// Where each whole line in `held` ends.
    ends: Vec<usize>,
    /// Runs of lines, in order, that a marker on the first of them stands for.
    omitted: Vec<RangeInclusive<u64>>,
}

impl Passage {
    /// Holds at most `most` bytes. The rest is only counted.
    pub fn take(mut from: impl BufRead, wanted: Wanted, most: usize, cancel: &Cancel) -> io::Result<Self> {
        let (mut held, mut ends) = (Vec::new(), Vec::new());
        let (mut line, mut skip, mut full, mut unended) = (1, wanted.skip, false, false);
        while !cancel.is_cancelled() {
            let mut chunk = from.fill_buf()?;
            let (length, Some(last)) = (chunk.len(), chunk.last()) else { break };
            unended = *last != b'\n';
            let next = line + count_newlines(chunk);
            while next >= wanted.first && line <= wanted.last && !full && !chunk.is_empty() {
                let end = memchr::memchr(b'\n', chunk);
                let (mut piece, rest) = chunk.split_at(end.map_or(chunk.len(), |end| end + 1));
                if line == wanted.first {
                    let passed = skip.min(end.unwrap_or(piece.len()) as u64);
                    (piece, skip) = (&piece[passed as usize..], skip - passed);
                }
                if line >= wanted.first {
                    full = held.len() + piece.len() > most;
                    held.extend_from_slice(&piece[..piece.len().min(most - held.len())]);
                    ends.extend(end.filter(|_| !full).map(|_| held.len()));
                }
                (chunk, line) = (rest, line + u64::from(end.is_some()));
            }
            line = next;
            from.consume(length);
        }
        let total = line - u64::from(!unended);
        if unended && !full && (wanted.first..=wanted.last).contains(&total) {
            ends.push(held.len());
        }
        Ok(Self {
            wanted: Wanted { last: wanted.last.min(total), ..wanted },
            total,
            held,
            ends,
            omitted: Vec::new(),
        })
    }

    pub fn omitting(mut self, omitted: Vec<RangeInclusive<u64>>) -> Self {
        self.omitted = omitted;
        self.omitted.retain(|run| *run.end() >= self.wanted.first && *run.start() <= self.wanted.last);
        self
    }

    pub fn omissions(&self) -> u64 {
        self.omitted.len() as u64
    }

    fn is_omitted(&self, line: u64) -> bool {
        let run = self.omitted.get(self.omitted.partition_point(|run| *run.end() < line));
        run.is_some_and(|run| *run.start() < line)
    }

    /// How many whole lines are held.
    pub fn lines(&self) -> usize {
        self.ends.len()
    }

    pub fn is_whole(&self) -> bool {
        self.wanted.first + self.lines() as u64 > self.wanted.last
    }

    /// What is held.
    pub fn text(&self) -> &[u8] {
        &self.held
    }

    /// What is held of the first line.
    pub fn first_line(&self) -> &[u8] {
        display::without_ending(&self.held[..self.ends.first().copied().unwrap_or(self.held.len())])
    }

    /// The first `count` lines, each after its number and a tab.
    pub fn numbered(&self, count: usize) -> String {
        let (mut text, mut start) = (String::new(), 0);
        for (&end, number) in self.ends[..count].iter().zip(self.wanted.first..) {
            if !self.is_omitted(number) {
                let line = display::visible(display::without_ending(&self.held[start..end]));
                let _ = writeln!(text, "{number}\t{line}");
            }
            start = end;
        }
        if std::str::from_utf8(&self.held[..start]).is_err() {
            text.push_str("[\u{fffd} stands for bytes that are not UTF-8]\n");
        }
        text
    }
}
