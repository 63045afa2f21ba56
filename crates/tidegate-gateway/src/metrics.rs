//! What one gateway has done since it started: for Prometheus, and for a wrapped command's closing line.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tidegate::{Dollars, Tokens};

use crate::{Ending, Event};

/// The upper ends of the histogram's buckets, in seconds.
const BUCKETS: [f64; 8] = [0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 1.0, 10.0];

/// The sums of what a gateway has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Totals {
    /// Requests for a model's reply, whatever became of them.
    pub requests: u64,
    /// Those that got status 402.
    pub refused: u64,
    /// Those that the upstream answered with an error, or not at all.
    pub failed: u64,
    /// Those that asked for a report, and got it.
    pub reports: u64,
    /// Those that did not extend their agent's request before them.
    pub changes: u64,
    /// Agents that began.
    pub agents: u64,
    /// Results that were cut.
    pub cut: u64,
    /// Results that carried a warning.
    pub warnings: u64,
    /// All input.
    pub input: Tokens,
    /// The part of that which came from the provider's cache.
    pub cached: Tokens,
    /// All output.
    pub output: Tokens,
    /// What counted against budgets in tokens.
    pub charged: Tokens,
    /// What it cost, if a price is known.
    pub cost: Option<Dollars>,
}

#[derive(Default)]
struct Counts {
    totals: Totals,
    in_flight: u64,
    account_failures: u64,
    /// By status, and whether the gateway made the answer itself.
    answers: BTreeMap<(u16, bool), u64>,
    /// The admissions that took no longer than each bucket, and then all of them.
    admissions: [u64; BUCKETS.len() + 1],
    admitting: Duration,
}

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Counts>);

/// Counts as a request in flight until it is dropped.
pub(crate) struct InFlight<'a>(&'a Metrics);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.counts().in_flight -= 1;
    }
}

impl Metrics {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn totals(&self) -> Totals {
        self.counts().totals.clone()
    }

    pub fn begin(&self, is_for_model: bool) -> InFlight<'_> {
        let mut counts = self.counts();
        counts.in_flight += 1;
        counts.totals.requests += u64::from(is_for_model);
        InFlight(self)
    }

    pub fn answered(&self, status: u16, is_own: bool) {
        *self.counts().answers.entry((status, is_own)).or_default() += 1;
    }

    pub fn accounts_failed(&self) {
        self.counts().account_failures += 1;
    }

    pub fn admitted(&self, took: Duration) {
        let mut counts = self.counts();
        let first = BUCKETS.partition_point(|most| *most < took.as_secs_f64());
        counts.admissions[first..].iter_mut().for_each(|count| *count += 1);
        counts.admitting += took;
    }

    pub fn record(&self, event: &Event) {
        let totals = &mut self.counts().totals;
        match event {
            Event::Gateway { .. } => (),
            Event::Agent { .. } => totals.agents += 1,
            Event::Refused { .. } => totals.refused += 1,
            Event::Result { cut, warning, .. } => {
                totals.cut += u64::from(*cut);
                totals.warnings += u64::from(warning.is_some());
            }
            Event::Request(exchange) => {
                totals.reports +=
                    u64::from(exchange.report && matches!(exchange.ending, Ending::Text | Ending::Calls));
                totals.failed += u64::from(exchange.ending == Ending::Failed);
                totals.changes += u64::from(exchange.change.is_some());
                totals.input += exchange.usage.input;
                totals.cached += exchange.usage.cached;
                totals.output += exchange.usage.output;
                totals.charged += exchange.charged;
                totals.cost = exchange.cost_usd.map(|cost| cost + totals.cost.unwrap_or_default());
            }
        }
    }

    /// In Prometheus's text format.
    pub fn exposition(&self) -> String {
        let (counts, mut text) = (self.counts(), String::new());
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
            let name = format!("tidegate_gateway_{name}");
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
            text.extend(samples.iter().map(|(labels, value)| format!("{name}{labels} {value}\n")));
        };
        let totals = &counts.totals;
        for (name, help, value) in [
            ("requests_total", "Requests for a model's reply.", totals.requests as f64),
            ("refusals_total", "Requests that a budget refused.", totals.refused as f64),
            ("reports_total", "Reports that were asked for and given.", totals.reports as f64),
            ("history_changes_total", "Requests that did not extend the one before.", totals.changes as f64),
            ("agents_total", "Agents that began.", totals.agents as f64),
            ("results_cut_total", "Tool results that were cut.", totals.cut as f64),
            ("warnings_total", "Warnings of a budget.", totals.warnings as f64),
            ("cost_dollars_total", "Spend at the given price.", totals.cost.unwrap_or_default().into()),
            ("account_failures_total", "Calls on the accounts that failed.", counts.account_failures as f64),
        ] {
            family(name, "counter", help, vec![(String::new(), value)]);
        }
        let tokens = [("input", totals.input), ("cached", totals.cached), ("output", totals.output)];
        let tokens = tokens.map(|(kind, tokens)| (format!("{{kind=\"{kind}\"}}"), tokens.0 as f64));
        family("tokens_total", "counter", "Tokens billed. Input includes cached input.", tokens.into());
        let answers = counts.answers.iter().map(|(&(status, is_own), &count)| {
            (
                format!("{{code=\"{status}\",by=\"{}\"}}", if is_own { "gateway" } else { "upstream" }),
                count as f64,
            )
        });
        family("responses_total", "counter", "Responses, by status and by who made them.", answers.collect());
        family(
            "in_flight",
            "gauge",
            "Requests that have not ended.",
            vec![(String::new(), counts.in_flight as f64)],
        );
        let ends = BUCKETS.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
        let buckets = ends
            .zip(counts.admissions)
            .map(|(end, count)| (format!("_bucket{{le=\"{end}\"}}"), count as f64));
        let sums =
            [("_sum", counts.admitting.as_secs_f64()), ("_count", counts.admissions[BUCKETS.len()] as f64)];
        let samples = buckets.chain(sums.map(|(name, value)| (name.to_owned(), value))).collect();
        family("admission_seconds", "histogram", "The time to read, cut and reserve a request.", samples);
        text
    }
}
