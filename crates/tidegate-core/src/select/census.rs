//! Saying in counts what kind of lines a result leaves out. No line is in two of the counts.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::lines::Lines;
use super::marks::Marks;
use crate::Grouped;

/// About as long as the words get, for keeping room.
pub(super) const TYPICAL: &str =
    " | left out: 10,000 lines like those shown, 100 error lines, 100 other lines";

pub(super) fn left_out(lines: &Lines, shown: &[usize]) -> Option<String> {
    let tallies = &lines.tallies;
    let (mut errors, mut warnings, mut analysed) = (tallies.errors, tallies.warnings, tallies.lines);
    let mut alike: HashMap<u32, u64, FixedState> = HashMap::default();
    // The repeats of a line have a marker that counts them.
    for entry in shown.iter().map(|&at| &lines.entries[at]).filter(|entry| entry.place.starts_line) {
        let (marks, form, times) = (entry.marks(), entry.reading.form, entry.place.repeats);
        analysed -= times;
        if marks.is_error() {
            errors -= times;
        } else if marks.is_warning() {
            warnings -= times;
        } else if !marks.has(Marks::BLANK) {
            let left = alike.entry(form).or_insert_with(|| tallies.form.count(form).into());
            *left = left.saturating_sub(times);
        }
    }
    let ordinary = analysed - errors - warnings;
    let alike = alike.values().sum::<u64>().min(ordinary);
    let skimmed = if lines.skimmed { (lines.end.line - 1).saturating_sub(tallies.lines) } else { 0 };
    let counts = [
        (alike, "line", " like those shown"),
        (errors, "error line", ""),
        (warnings, "warning line", ""),
        (ordinary - alike, "other line", ""),
        (skimmed, "line", " only skimmed"),
    ];
    let words = counts
        .iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, noun, rest)| Grouped(*count).of(noun) + rest);
    let words: Vec<String> = words.collect();
    (!words.is_empty()).then(|| format!("left out: {}", words.join(", ")))
}
