//! Reading a firehose: a vectorised scan for failure words, and a quick look at how each line starts, pick the few places
//! that get full analysis.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use foldhash::fast::FixedState;

use crate::clean::escapes;
use crate::select::{Pool, Reading};

/// Cases are spelled out, since a scan that ignores case is not vectorised. It is fastest if each word has
/// four bytes or more.
pub(super) static ANY_FAILURE: LazyLock<AhoCorasick> = LazyLock::new(|| {
    searcher(&[
        "rror",
        "ERRO",
        "ERR!",
        "fail",
        "Fail",
        "FAIL",
        "atal",
        "FATAL",
        "panic",
        "PANIC",
        "xception",
        "Traceback",
        "not ok",
        "egmentation",
        "undefined ref",
        "No such",
        "denied",
        "Killed",
        "Abort",
        "CRITICAL",
        "✖ ",
        "✗ ",
        "❌ ",
        "Fehler",
        "rreur",
        "шибка",
        "错误",
        "エラー",
        "오류",
    ])
});
/// For the rest of a window that is too full of the words above.
static PLAIN_FAILURE: LazyLock<AhoCorasick> = LazyLock::new(|| {
    searcher(&["rror:", "rror[", "FAIL", "FATAL", "fatal", "panicked", "Traceback", "not ok"])
});

fn searcher(words: &[&str]) -> AhoCorasick {
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::DFA));
    builder.build(words).expect("a few short words are within any automaton's limits")
}

/// The work that one window may cause with each list, and what each step costs of it.
const WORK: [i32; 2] = [3000, 400];
const WORD_COST: i32 = 1;
const LINE_COST: i32 = 1;
const READING_COST: i32 = 8;
/// Bytes that may go to full analysis: at once, and for each further window.
const BURST: usize = 256 << 10;
const PER_WINDOW: usize = 256;
/// The most of a line that is looked at on each side of a word.
const AROUND: usize = 200;
/// Lines that go with a failure, and the most bytes that they may take.
const BEFORE: (usize, usize) = (6, 1024);
const AFTER: (usize, usize) = (30, 3072);

pub(super) struct Skimmer {
    /// Hashes of lines that were already judged.
    judged: Vec<u32>,
    allowance: usize,
    /// The last failure's block ran past the end of its window.
    block_goes_on: bool,
}

impl Skimmer {
    pub(super) fn new() -> Self {
        Self { judged: vec![0; 1 << 15], allowance: BURST, block_goes_on: false }
    }

    /// The parts of `window` that deserve full analysis, in order and apart.
    pub(super) fn spans(&mut self, window: &[u8], pool: &mut Pool, every_line: bool) -> Vec<Range<usize>> {
        self.allowance = (self.allowance + PER_WINDOW).min(BURST);
        let mut lines = self.failures(window, pool);
        let mut from = 0;
        for lf in memchr::memchr_iter(b'\n', if every_line { window } else { &[] }) {
            if pool.is_unusual(&window[from..lf]) {
                lines.push(from..lf);
            }
            from = lf + 1;
        }
        lines.sort_unstable_by_key(|line| line.start);
        let mut spans = Vec::new();
        if std::mem::take(&mut self.block_goes_on) {
            self.admit(window, 0..0, &mut spans);
        }
        for line in lines {
            if self.allowance > 0 {
                self.admit(window, line, &mut spans);
            }
        }
        spans
    }

    /// The lines that report trouble of a new kind.
    fn failures(&mut self, window: &[u8], pool: &Pool) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut causes = Vec::new();
        let mut at = 0;
        for (words, mut work) in [&ANY_FAILURE, &PLAIN_FAILURE].into_iter().zip(WORK) {
            while work > 0 {
                let Some(word) = words.find(Input::new(window).range(at..)) else { return found };
                at = word.end();
                work -= WORD_COST;
                if in_name(window, word.range()) {
                    continue;
                }
                let line = line_around(window, word.range());
                at = line.end;
                work -= LINE_COST;
                if self.allowance == 0 || !self.is_new(&window[line.clone()]) {
                    continue;
                }
                work -= READING_COST;
                let reading = Reading::of(&String::from_utf8_lossy(&escapes::strip(&window[line.clone()])));
                if reading.marks.reports_trouble()
                    && !pool.knows_well(&reading)
                    && !causes.contains(&reading.cause)
                {
                    causes.push(reading.cause);
                    found.push(line);
                }
            }
        }
        found
    }

    /// Whether no line like this one, digits aside, was seen lately.
    fn is_new(&mut self, line: &[u8]) -> bool {
        let mut masked = [0; 2 * AROUND + 16];
        for (to, &byte) in masked.iter_mut().zip(line) {
            *to = if byte.is_ascii_digit() { b'0' } else { byte };
        }
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(&masked[..line.len().min(masked.len())]);
        let hash = hasher.finish();
        let slot = hash as usize % self.judged.len();
        std::mem::replace(&mut self.judged[slot], (hash >> 32) as u32) != (hash >> 32) as u32
    }

    fn admit(&mut self, window: &[u8], line: Range<usize>, spans: &mut Vec<Range<usize>>) {
        let floor = line.start.saturating_sub(BEFORE.1);
        let before = memchr::memrchr_iter(b'\n', &window[floor..line.start]).take(BEFORE.0 + 1).last();
        let start = before.map_or(line.start, |lf| floor + lf + 1);
        let ceiling = window.len().min(line.end + AFTER.1);
        let after = memchr::memchr_iter(b'\n', &window[line.end..ceiling]).take(AFTER.0 + 1).last();
        let end = after.map_or(line.end, |lf| line.end + lf + 1);
        self.block_goes_on = end == window.len() && !line.is_empty();
        self.allowance = self.allowance.saturating_sub(end - start);
        match spans.last_mut() {
            Some(last) if last.end >= start => last.end = last.end.max(end),
            _ => spans.push(start..end),
        }
    }
}

/// Whether the word is part of a name in snake case or of a path, as in the names of passing tests.
fn in_name(window: &[u8], word: Range<usize>) -> bool {
    let letter = |byte: &&u8| byte.is_ascii_alphabetic();
    let before = window[..word.start].iter().rev().take(8).find(|byte| !letter(byte));
    let after = window[word.end..].iter().take(8).find(|byte| !letter(byte));
    [before, after].iter().any(|byte| matches!(byte, Some(b'_' | b'/')))
}

/// The word's line, or as much of it as lies near the word, in whole characters.
pub(super) fn line_around(window: &[u8], word: Range<usize>) -> Range<usize> {
    let boundary = |at: usize| (at..window.len()).take(4).find(|&at| window[at] & 0xc0 != 0x80).unwrap_or(at);
    let (floor, ceiling) = (word.start.saturating_sub(AROUND), window.len().min(word.end + AROUND));
    let start = memchr::memrchr2(b'\n', b'\r', &window[floor..word.start]).map(|at| floor + at + 1);
    let end = memchr::memchr2(b'\n', b'\r', &window[word.end..ceiling]).map(|at| word.end + at);
    start.unwrap_or_else(|| boundary(floor))..end.unwrap_or_else(|| boundary(ceiling))
}
