//! After a failure, a reader wants one whole diagnostic of each cause, and whatever else the model takes for evidence.
//!
//! The numbers here were tuned on the labelled logs of docs/selection.md, with groups left out.

use std::cmp::Reverse;
use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::{DIAGNOSTIC_ENDS, Diagnostic, Entry, Lines, Marks, Model, SHORT_DIAGNOSTIC, Worth, tokens};
use crate::select::columns;

/// The features of this many entries are held at once. Only raised limits give a pool more.
const MOST_SCORED: usize = 25_000;
/// A line that stands this often, to the letter, is shown again only to close a gap.
const MANY_COPIES: u32 = 8;
/// The share of its score that any other copy of a line keeps.
const COPY: f32 = 0.2;
/// Scores are scaled to a sum of 1, but by no more than this.
const MOST_SCALE: f32 = 4.0;
/// The least that the kinds of failure in a log are worth together, if there are at most this many.
const ALL_KINDS: f32 = 0.1;
const FEW_KINDS: f32 = 20.0;
/// A diagnostic keeps half its score after this many of the same cause, or this many from the same place in the source.
const HALF_AFTER_CAUSES: f32 = 20.0;
const HALF_AFTER_SITES: f32 = 2.0;
/// Repeats of one line are cheap, and count this much.
const ONE_LINE_REPEAT: f32 = 0.1;
/// Nobody reads more than this many of one cause one by one, so there each repeat counts this much more.
const FLOOD: u32 = 100;
const FLOOD_REPEAT: f32 = 16.0;
/// The share of its score that a line pools with the rest of its diagnostic, since a part of one is of little use. A short
/// repeat in such a flood pools all of it, and so is shown whole or not at all.
const POOLED: f32 = 0.2;
/// Once whole diagnostics have taken this many tokens, all scores count half, and they soon count nothing.
const HALF_AFTER_TOKENS: f32 = 2400.0;
/// A cause is shown at this many places in the source. One that is everywhere has one reason, and needs fewer.
const MOST_SITES: u32 = 12;
const EVERYWHERE: u32 = 30;
const SITES_IF_EVERYWHERE: u32 = 2;

/// The budgets, in tokens: for one diagnostic of each cause, and for those together with further places in the source.
const CAUSES: f32 = 5000.0;
const SITES: f32 = 2800.0;

/// For each key, the entry with the highest score; the first among equals.
fn best_by(lines: &Lines, scores: &[f32], key: fn(&Entry) -> u32) -> HashMap<u32, usize, FixedState> {
    let mut best = HashMap::default();
    for (at, entry) in lines.entries.iter().enumerate() {
        let best = best.entry(key(entry)).or_insert(at);
        if scores[at] > scores[*best] {
            *best = at;
        }
    }
    best
}

impl Worth<'_> {
    pub(super) fn after_failure(&mut self, model: &Model) {
        let mut scores = self.scores(model);
        self.lift_each_kind(&mut scores);
        self.weigh_by_diagnostic(&mut scores);
        let spent = self.claim_diagnostics(&scores);
        let share = 1.0 / (1.0 + (spent / HALF_AFTER_TOKENS).powi(4));
        self.values.iter_mut().zip(scores).for_each(|(value, score)| *value = value.max(score * share));
    }

    fn scores(&self, model: &Model) -> Vec<f32> {
        let (lines, count) = (self.lines, self.values.len());
        let chunks = (0..count).step_by(MOST_SCORED).map(|start| start..count.min(start + MOST_SCORED));
        let mut scores: Vec<f32> =
            chunks.flat_map(|chunk| model.values(&columns(lines, chunk, self.diagnostics))).collect();
        let best_copy = best_by(lines, &scores, |entry| entry.exact);
        for (at, entry) in
            lines.entries.iter().enumerate().filter(|(at, entry)| best_copy[&entry.exact] != *at)
        {
            scores[at] *= if lines.tallies.exact.count(entry.exact) < MANY_COPIES { COPY } else { 0.0 };
        }
        // They are shares of one whole, but each is estimated alone.
        let scale = scores.iter().sum::<f32>().recip().min(MOST_SCALE);
        scores.iter_mut().for_each(|score| *score *= scale);
        scores
    }

    /// Whatever the model makes of a log unlike any that it was fitted on, each kind of failure is worth something.
    fn lift_each_kind(&self, scores: &mut [f32]) {
        let lines = self.lines;
        // Where a common line only mentions a failure, that is the name of a test.
        let is_failure = |entry: &Entry| {
            entry.marks().is_error() || entry.marks().reports_failure() && !lines.is_common(entry)
        };
        let best_of_cause = best_by(lines, scores, |entry| entry.reading.cause).into_values();
        let kinds: Vec<usize> = best_of_cause.filter(|&at| is_failure(&lines.entries[at])).collect();
        let least = ALL_KINDS / kinds.len() as f32 * (FEW_KINDS / kinds.len() as f32).min(1.0);
        kinds.into_iter().for_each(|at| scores[at] = scores[at].max(least));
    }

    fn weigh_by_diagnostic(&self, scores: &mut [f32]) {
        for diagnostic in self.diagnostics {
            let (entries, scores) =
                (&self.lines.entries[diagnostic.entries.clone()], &mut scores[diagnostic.entries.clone()]);
            let repeats = diagnostic.same_cause_before as f32 / HALF_AFTER_CAUSES
                + diagnostic.same_site_before as f32 / HALF_AFTER_SITES;
            let repeats = repeats * if entries.len() == 1 { ONE_LINE_REPEAT } else { 1.0 };
            let repeats = repeats * if diagnostic.same_cause > FLOOD { FLOOD_REPEAT } else { 1.0 };
            let pooled = match entries.len() {
                ..=SHORT_DIAGNOSTIC if diagnostic.same_cause > FLOOD && diagnostic.same_cause_before > 0 => {
                    1.0
                }
                len if len <= 2 * DIAGNOSTIC_ENDS => POOLED,
                _ => 0.0,
            };
            let rate = scores.iter().sum::<f32>()
                / entries.iter().map(|entry| tokens(self.lines, entry)).sum::<f32>();
            for (score, entry) in scores.iter_mut().zip(entries) {
                *score = (*score * (1.0 - pooled) + pooled * rate * tokens(self.lines, entry))
                    / (1.0 + repeats * repeats);
            }
        }
    }

    /// Returns the tokens that they take.
    fn claim_diagnostics(&mut self, scores: &[f32]) -> f32 {
        let errors = self
            .diagnostics
            .iter()
            .filter(|own| own.is_error && own.entries.len() > 1 && own.same_site_before == 0);
        let (mut causes, mut sites): (Vec<&Diagnostic>, Vec<_>) =
            errors.partition(|own| own.same_cause_before == 0);
        causes.sort_by_cached_key(|own| {
            // A failed comparison is often only the effect of an exception that another test shows.
            let marks = self.lines.entries[own.message].marks();
            let is_exception = marks.has(Marks::EXCEPTION) && !marks.has(Marks::COMPARISON);
            Reverse((is_exception, scores[own.entries.clone()].iter().map(|score| score.to_bits()).max()))
        });
        let mut taken = HashMap::<u32, u32, FixedState>::default();
        sites.retain(|own| {
            let nth = taken.entry(own.cause).or_default();
            *nth += 1;
            *nth <= if own.same_cause > EVERYWHERE { SITES_IF_EVERYWHERE } else { MOST_SITES }
        });
        sites.sort_by_key(|own| own.same_cause_before);
        let [causes, sites] =
            [causes, sites].map(|list| list.into_iter().map(|own| self.whole(own)).collect::<Vec<_>>());
        let spent = self.claim(causes, CAUSES);
        spent + self.claim(sites, SITES - spent)
    }
}
