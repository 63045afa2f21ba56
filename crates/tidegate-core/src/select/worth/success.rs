//! After a success, a reader wants the closing summary and the warnings, and nothing else.

use std::collections::HashSet;

use foldhash::fast::FixedState;

use super::{Diagnostic, Entry, Marks, Worth};
use crate::select::ends_in_duration;

/// The lines at the end in which a run sums itself up, and those of them that are shown whatever they are.
const CLOSING_LINES: usize = 40;
const LAST_LINES: usize = 5;
/// A line belongs to that summary if at most this many have its form.
const CLOSING_FORM: u32 = 12;
const FEW_RARE: usize = 16;

/// The budgets, in tokens.
const LAST: f32 = 500.0;
const CLOSING: f32 = 700.0;
const WARNINGS: f32 = 900.0;
const COMPLAINTS: f32 = 250.0;
const RARE: f32 = 450.0;

impl Worth<'_> {
    pub(super) fn after_success(&mut self) {
        let lines = self.lines;
        self.claim_each(self.said().rev().take(LAST_LINES), LAST);
        let is_own = |entry: &Entry| {
            lines.tallies.form.count(entry.reading.form) <= CLOSING_FORM
                && !entry.marks().has(Marks::WORDLESS)
        };
        let mut closing: Vec<_> = self
            .said()
            .rev()
            .take(CLOSING_LINES)
            .skip(LAST_LINES)
            .filter(|(_, entry)| is_own(entry))
            .collect();
        closing.sort_by_key(|(_, entry)| !entry.marks().has(Marks::PASS | Marks::TALLY));
        self.claim_each(closing, CLOSING);

        let message = |diagnostic: &Diagnostic| &lines.entries[diagnostic.message];
        // A line that only starts with a word such as "fails" may be the name of a test.
        let is_labelled = |entry: &Entry| !lines.is_common(entry) || lines.text(entry).contains(':');
        let mut new: Vec<_> = self
            .diagnostics
            .iter()
            .filter(|own| own.same_cause_before == 0 && is_labelled(message(own)))
            .collect();
        new.sort_by_key(|own| lines.is_common(message(own)));
        let new: Vec<_> = new.into_iter().map(|own| self.whole(own)).collect();
        let spent = self.claim(new, WARNINGS);

        let mut causes = HashSet::<u32, FixedState>::default();
        let is_complaint = |entry: &Entry| lines.is_complaint(entry) && !lines.is_common(entry);
        let complaints =
            self.said().filter(|(_, entry)| is_complaint(entry) && causes.insert(entry.reading.cause));
        self.claim_each(complaints, COMPLAINTS.min(WARNINGS - spent));

        // A line unlike all others is a warning without the word if it names a place or advises, and a summary if it
        // gives a time. In a log with few such lines, any is news.
        let rare: Vec<_> =
            self.said().rev().skip(LAST_LINES).filter(|(_, entry)| lines.has_rare_form(entry)).collect();
        let signs = Marks::LOCATION | Marks::ADVICE | Marks::WARNING | Marks::TROUBLE;
        let is_news = |entry: &Entry| {
            rare.len() <= FEW_RARE || entry.marks().has(signs) || ends_in_duration(lines.text(entry))
        };
        let news = rare
            .iter()
            .copied()
            .filter(|(_, entry)| is_news(entry) && !entry.marks().has(Marks::PASS_VERDICT));
        self.claim_each(news, RARE);
    }
}
