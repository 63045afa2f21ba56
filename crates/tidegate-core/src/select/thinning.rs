//! Making room in a full pool.
//!
//! The start and the end stay, each as much as a result could show. Of the middle, the more interesting half stays,
//! with its headings. At the default limits that is 5,000 + 7,000 + 5,000 lines, and the pool is full at 24,000.

use super::headings::Headings;
use super::lines::{Entry, Lines};
use super::marks::Marks;
use super::tally::Tally;
use crate::capacity::Capacity;

/// What the pool holds beside the start and the end of the stream.
const MIDDLE_BYTES: usize = 1 << 20;
const MIDDLE_LINES: usize = 14_000;
/// The share of a line's interest that passes to the line after it, and to the line before. The lines of a failure
/// mostly follow it.
const PASSED_ON: f32 = 0.9;
const PASSED_BACK: f32 = 0.7;
/// Keeps the products clear of slow subnormal numbers.
const LEAST_INTEREST: f32 = 1e-9;

#[inline]
pub(super) fn thin_if_full(lines: &mut Lines, capacity: Capacity) {
    if lines.entries.len() > 2 * capacity.lines + MIDDLE_LINES
        || lines.text.len() > 2 * capacity.bytes + MIDDLE_BYTES
    {
        thin(lines, capacity);
    }
}

fn thin(lines: &mut Lines, capacity: Capacity) {
    let entries = &lines.entries;
    let head = within(capacity, entries.iter());
    let tail = entries.len() - within(capacity, entries[head..].iter().rev());
    let interest = interest(lines);
    // One number sorts faster than a pair: the most interesting first, then the earliest.
    let mut middle: Vec<u64> =
        (head..tail).map(|at| u64::from(!interest[at].to_bits()) << 32 | at as u64).collect();
    middle.sort_unstable();

    let headings = Headings::of(entries);
    let mut keep: Vec<bool> = (0..entries.len()).map(|at| at < head || at >= tail).collect();
    let (mut bytes, mut count) = (0, 0);
    for wanted in (tail..entries.len()).chain(middle.into_iter().map(|key| key as u32 as usize)) {
        if count > MIDDLE_LINES / 2 || bytes > MIDDLE_BYTES / 2 {
            break;
        }
        for at in [wanted].into_iter().chain(headings.above(wanted)) {
            if !std::mem::replace(&mut keep[at], true) {
                (bytes, count) = (bytes + entries[at].len(), count + 1);
            } else if at != wanted {
                break;
            }
        }
    }

    let mut keep = keep.into_iter();
    lines.entries.retain(|_| keep.next() == Some(true));
    let (mut text, mut len) = (std::mem::take(&mut lines.text).into_bytes(), 0);
    for entry in &mut lines.entries {
        text.copy_within(entry.start as usize..entry.start as usize + entry.len(), len);
        entry.start = len as u32;
        len += entry.len();
    }
    text.truncate(len);
    lines.text = String::from_utf8(text).expect("entries are whole characters");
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
    if let super::syntax::Syntax::Html { .. } = lines.syntax {
        return lines.entries.iter().map(|entry| f32::from(!entry.marks().has(Marks::SCRIPT))).collect();
    }
    let mut seen = Tally::default();
    let mut own = |entry: &Entry| {
        let nth = seen.add(entry.reading.cause, 1) as f32;
        let alike = lines.tallies.template.count(entry.reading.template).max(1) as f32;
        let weight = match entry.marks() {
            marks if marks.has(Marks::UNUSUAL) => return 0.5,
            marks if marks.reports_failure() => 1.0,
            marks if marks.reports_trouble() || marks.is_warning() => 0.3,
            _ => 0.05,
        };
        weight * (1.0 / nth + 0.05 / alike)
    };
    let mut worth: Vec<f32> = lines.entries.iter().map(&mut own).collect();
    for at in 1..worth.len() {
        worth[at] = worth[at].max(worth[at - 1] * PASSED_ON).max(LEAST_INTEREST);
    }
    for at in (1..worth.len()).rev() {
        worth[at - 1] = worth[at - 1].max(worth[at] * PASSED_BACK);
    }
    worth
}
