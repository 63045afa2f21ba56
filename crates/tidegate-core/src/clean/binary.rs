//! Finding the stretches of a stream that are not text.

use std::ops::Range;

/// This many good bytes in a row end a stretch. Random data has such a run once in a megabyte.
const TEXT_RUN: usize = 16;

#[derive(Default)]
struct Stretch {
    span: Range<usize>,
    controls: usize,
    nuls: usize,
    invalid: usize,
}

impl Stretch {
    fn is_binary(&self) -> bool {
        // Text in a legacy encoding is invalid too, but has no control bytes, and has spaces.
        let mixed = self.controls + self.nuls >= 2 && self.controls + self.nuls + self.invalid >= 8;
        let solid = self.invalid >= 64 && self.invalid * 20 >= self.span.len() * 19;
        self.nuls + self.invalid > 0 && (mixed || solid)
    }
}

/// The binary stretches of `raw`, in order.
pub(super) fn stretches(raw: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut open = Stretch::default();
    let mut add = |at: usize, count: fn(&mut Stretch)| {
        if open.span.is_empty() || at - open.span.end >= TEXT_RUN {
            found.extend(open.is_binary().then(|| open.span.clone()));
            open = Stretch { span: at..at, ..Stretch::default() };
        }
        open.span.end = at + 1;
        count(&mut open);
    };
    let printable = |at: Option<usize>| at.and_then(|at| raw.get(at)).is_none_or(|&b| b >= b' ');
    let mut at: usize = 0;
    for chunk in raw.utf8_chunks() {
        for byte in chunk.valid().bytes() {
            match byte {
                // A lone NUL is a separator, as from `find -print0`.
                0 if printable(at.checked_sub(1)) && printable(Some(at + 1)) => add(at, |_| ()),
                0 => add(at, |open| open.nuls += 1),
                1..=6 | 0x0e..=0x1a | 0x1c..=0x1f => add(at, |open| open.controls += 1),
                _ => (),
            }
            at += 1;
        }
        for _ in chunk.invalid() {
            add(at, |open| open.invalid += 1);
            at += 1;
        }
    }
    found.extend(open.is_binary().then_some(open.span));
    found
}
