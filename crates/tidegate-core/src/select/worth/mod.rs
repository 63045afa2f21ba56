//! What each line of a log is worth to its reader. All the evidence of a failure is worth 1.
//!
//! A line is shown if it is worth more than [`PRICE`] for each of its tokens. So a result ends when the rest is not
//! worth reading, and the cap only matters when there is more than fits.
//!
//! Worth has two sources. After a failure, the fitted model scores each line. And in any log some parts have a claim,
//! whatever their score: a claim makes a part worth its price, as far as a budget of tokens goes.

mod failure;
mod success;

use std::collections::HashSet;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::diagnostics::Diagnostic;
use super::headings::Headings;
use super::lines::{Entry, Lines};
use super::marks::Marks;
use super::model::Model;

/// What a token must bring. A lower price buys a little more evidence with many more tokens.
pub(super) const PRICE: f32 = 1e-5;
/// What a gap costs: its marker, and more for the reader's trouble with scraps.
pub(super) const GAP_TOKENS: f32 = 20.0;

/// What the very first and last lines are worth.
const FIRST_LINE: f32 = 0.02;
const LAST_LINE: f32 = 0.5;
/// Of a longer diagnostic, such as a stack overflow, only this many entries at each end have a claim.
const DIAGNOSTIC_ENDS: usize = 60;
/// A diagnostic of at most this many entries is cheap to show whole.
const SHORT_DIAGNOSTIC: usize = 12;
/// A diagnostic of at most this many lines that touches another often names its test or its target.
const SHORT_LABEL: usize = 3;
/// How many common forms of line get an example, if they are indented by less than this.
const EXAMPLES: usize = 3;
const EXAMPLE_INDENT: u8 = 8;
/// Any line at either end is worth this share of its price, and half of that at this many bytes from the end. That
/// decides how a room fills once all that is worthwhile is in.
const FILL: f32 = 0.75;
const FILL_DISTANCE: f32 = 200.0;

/// The budgets of the claims in any log, in tokens.
const TALLIES: f32 = 400.0;
const UNUSUAL: f32 = 250.0;
const EXAMPLE_TOKENS: f32 = 130.0;
const FINDINGS: f32 = 5500.0;

/// How a run went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Run {
    Failed,
    /// It lists findings under the names of files. Each is data, so the list is also read from its start.
    Findings,
    Passed,
}

/// A guess at the tokens of an entry. Indentation costs next to nothing.
pub(super) fn tokens(lines: &Lines, entry: &Entry) -> f32 {
    lines.shown(entry).trim_ascii_start().len() as f32 / 3.5 + 2.0
}

pub(super) struct Worth<'a> {
    lines: &'a Lines,
    headings: &'a Headings,
    diagnostics: &'a [Diagnostic],
    values: Vec<f32>,
}

impl<'a> Worth<'a> {
    pub(super) fn of(
        lines: &'a Lines,
        headings: &'a Headings,
        diagnostics: &'a [Diagnostic],
        run: Run,
        model: &Model,
    ) -> Vec<f32> {
        let mut worth = Self { lines, headings, diagnostics, values: vec![0.0; lines.entries.len()] };
        match run {
            Run::Passed => worth.after_success(),
            Run::Failed | Run::Findings => worth.after_failure(model),
        }
        if run == Run::Findings {
            worth.claim_start(FINDINGS);
        }
        worth.in_any_log();
        worth.values
    }

    /// The entries that say something, in order.
    fn said(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Entry)> + use<'a> {
        let lines = self.lines;
        lines
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| !entry.marks().has(Marks::BLANK) && !lines.amid_binary(entry))
    }

    /// Makes `parts` worth showing, each as a whole, as far as `budget` tokens go, and returns what they took. Earlier
    /// parts are worth more for each token, so they are the ones that a small room keeps.
    fn claim<Part: IntoIterator<Item = usize>>(
        &mut self,
        parts: impl IntoIterator<Item = Part>,
        budget: f32,
    ) -> f32 {
        let mut spent = 0.0;
        for part in parts {
            let costs: Vec<_> =
                part.into_iter().map(|at| (at, tokens(self.lines, &self.lines.entries[at]))).collect();
            let own: f32 = costs.iter().map(|(_, cost)| cost).sum();
            let gaps = GAP_TOKENS * costs.chunk_by(|a, b| a.0 + 1 == b.0).count() as f32;
            if spent + own + gaps > budget {
                continue;
            }
            spent += own + gaps;
            let rate = PRICE * (1.0 + budget / spent) * (own + gaps) / own;
            costs.into_iter().for_each(|(at, cost)| self.values[at] = self.values[at].max(rate * cost));
        }
        spent
    }

    /// The same for single entries.
    fn claim_each<'e>(&mut self, entries: impl IntoIterator<Item = (usize, &'e Entry)>, budget: f32) {
        self.claim(entries.into_iter().map(|(at, _)| [at]), budget);
    }

    /// The same for an unbroken run from the first line.
    fn claim_start(&mut self, budget: f32) {
        let mut spent = 0.0;
        for (value, entry) in self.values.iter_mut().zip(&self.lines.entries) {
            let cost = tokens(self.lines, entry);
            spent += cost;
            if spent > budget {
                break;
            }
            *value = value.max(PRICE * (1.0 + budget / spent).sqrt() * cost);
        }
    }

    /// The entries of a diagnostic, with the labels that touch it and the name of the file that it stands under.
    fn whole(&self, diagnostic: &Diagnostic) -> Vec<usize> {
        let (Range { start, end }, entries) = (diagnostic.entries.clone(), &self.lines.entries);
        let form = |diagnostic: &Diagnostic| entries[diagnostic.message].reading.form;
        let label = |nth: usize| {
            let other = self.diagnostics.get(nth)?;
            (other.entries.len() <= SHORT_LABEL && form(other) != form(diagnostic))
                .then(|| other.entries.clone())
        };
        let nth = self.diagnostics.partition_point(|other| other.entries.start < start);
        let start = label(nth.wrapping_sub(1))
            .filter(|before| before.end + 1 >= start)
            .map_or(start, |before| before.start);
        let end = label(nth + 1).filter(|after| after.start <= end + 1).map_or(end, |after| after.end);
        let file =
            self.headings.above(start).take(1).filter(|&above| entries[above].marks().has(Marks::LONE_PATH));
        file.chain((start..end).filter(|at| *at < start + DIAGNOSTIC_ENDS || at + DIAGNOSTIC_ENDS >= end))
            .collect()
    }

    fn in_any_log(&mut self) {
        let lines = self.lines;
        // A run in several parts may close each of them as it closes the last.
        let last_form = self.said().next_back().map(|(_, entry)| entry.reading.form);
        let sums_up =
            |entry: &Entry| entry.marks().has(Marks::TALLY) || Some(entry.reading.form) == last_form;
        let mut tallies: Vec<_> =
            self.said().rev().filter(|(_, entry)| sums_up(entry) && !lines.is_common(entry)).collect();
        tallies.sort_by_key(|(_, entry)| !entry.marks().has(Marks::TALLY));
        self.claim_each(tallies, TALLIES);
        if lines.is_monotonous() {
            self.claim(lines.unusual(1).into_iter().map(|at| [at]), UNUSUAL);
        }
        let mut forms = HashSet::<u32, FixedState>::default();
        let is_typical = |entry: &Entry| {
            entry.reading.indent < EXAMPLE_INDENT
                && !entry.marks().has(Marks::WORDLESS)
                && lines.is_common(entry)
        };
        let examples = self.said().filter(|(_, entry)| is_typical(entry) && forms.insert(entry.reading.form));
        self.claim_each(examples.take(EXAMPLES), EXAMPLE_TOKENS);

        let mut said = self.said();
        for (end, worth) in [(said.next_back(), LAST_LINE), (said.next(), FIRST_LINE)] {
            let Some((at, _)) = end else { continue };
            let around = self.diagnostics.iter().map(|own| own.entries.clone()).find(|own| own.contains(&at));
            let part = around.filter(|own| own.len() <= SHORT_DIAGNOSTIC).unwrap_or(at..at + 1);
            // The line itself gets most, for a room too small for the rest.
            self.values[at] += worth;
            part.for_each(|at| self.values[at] += 2.0 * PRICE * tokens(lines, &lines.entries[at]));
        }
        for (value, entry) in self.values.iter_mut().zip(&lines.entries) {
            let near = |distance: u64| FILL / (1.0 + distance as f32 / FILL_DISTANCE);
            *value += PRICE * (near(entry.offset) + near(lines.bytes - entry.offset)) * tokens(lines, entry);
            if lines.amid_binary(entry) {
                *value = f32::NEG_INFINITY;
            }
        }
    }
}
