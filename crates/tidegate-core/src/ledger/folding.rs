//! When to replace old results by recall ids, for an agent that owns its history.
//!
//! A fold takes text from the model and breaks the provider's cache, so it is made in batches and for two reasons only.
//! Either it pays: the budget is running short, and sending less in each later turn saves more than one miss of the
//! cache costs. Or the [plan](super::plan) counts on it, and its time has come.

use serde::{Deserialize, Serialize};

use super::Ledger;
use super::budget::Spend;
use super::plan::{Limit, Meter, Start};
use crate::Tokens;

/// The latest turns, whose results a model is still working with. Before the warning they are never folded.
pub(super) const SPARED_TURNS: usize = 3;
/// A budget is running short once this share is spent and fewer than so many turns remain at the going cost. On public
/// runs of coding agents with half their cost, folding sooner buys under 1% more turns, and misses the cache more often.
const SHORT_AFTER: f64 = 0.15;
const SHORT_TURNS: f64 = 28.0;
/// The share of the history that a batch frees. At 15%, a quarter more requests would miss the cache, for under 1% more turns.
const BATCH: f64 = 0.22;
/// The same for a fold that only makes room for a long reply, or in a crowded window.
const SMALL_BATCH: f64 = 0.1;
/// A fold that could wait comes no sooner than this many requests after the last, unless it frees a large share.
const QUIET_REQUESTS: u64 = 5;
const LARGE_BATCH: f64 = 0.42;
/// The run may end before its budget does, so a fold must pay within this share of the turns that remain.
const PAYBACK: f64 = 0.5;

/// An order to fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold {
    /// How many of the latest turns keep their results. Each call of [`Ledger::admit`] is a turn.
    pub spared: usize,
}

impl Fold {
    /// A smaller result is not worth a recall, and stays.
    pub const LEAST_RESULT: Tokens = Tokens(100);
}

/// What a fold would free, for each number of turns that it spares.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Foldable([Tokens; SPARED_TURNS + 1]);

impl Foldable {
    pub fn with_turn(self, freed: Tokens) -> Self {
        let mut after = [self.0[0] + freed; SPARED_TURNS + 1];
        after[1..].copy_from_slice(&self.0[..SPARED_TURNS]);
        Self(after)
    }

    fn freed(self, spared: usize) -> Tokens {
        self.0[spared.min(SPARED_TURNS)]
    }

    pub fn map(self, change: impl Fn(Tokens) -> Tokens) -> Self {
        Self(self.0.map(change))
    }
}

/// The state of an account as far as a plan depends on it, in the provider's tokens. It can be played forward.
#[derive(Clone, Copy)]
pub(super) struct Outlook {
    pub used: Spend,
    pub history: Tokens,
    pub foldable: Foldable,
}

impl Outlook {
    /// After results that add `growth`, of which a fold could free a part again.
    pub fn with_turn(self, growth: Tokens, foldable: Tokens) -> Self {
        Self { history: self.history + growth, foldable: self.foldable.with_turn(foldable), ..self }
    }

    /// After a fold now.
    pub fn folded(self, spared: usize) -> Self {
        let freed = self.foldable.freed(spared);
        Self { history: self.history - freed, foldable: self.foldable.map(|tokens| tokens - freed), ..self }
    }

    /// A plan's start, if the next request sends the history as it is and a fold follows.
    pub fn folding_later(self, spared: usize) -> Start {
        Start { used: self.used, next: self.history, later: self.folded(spared).history }
    }

    pub fn never_folding(self) -> Start {
        Start { used: self.used, next: self.history, later: self.history }
    }

    fn frees(self, spared: usize, share: f64) -> bool {
        self.foldable.freed(spared).0 as f64 >= self.history.0 as f64 * share
    }
}

impl Ledger {
    /// Says that the caller folds when told to, leaving at most `stub` of each result, and the budget's warning if the
    /// result carried one. The last turns are then planned on the folded history. Children inherit it.
    ///
    /// Before each [`reserve`](Self::reserve), obey [`fold_due`](Self::fold_due) and report to [`folded`](Self::folded).
    pub fn will_fold(&mut self, stub: &str) {
        self.stub = Some(self.limits.tokenizer.count(stub));
    }

    /// The fold to make before the next request, if any.
    pub fn fold_due(&self) -> Option<Fold> {
        self.choose_fold(self.outlook(), self.planned_reply.unwrap_or_default())
    }

    /// The same, before [`reserve_report`](Self::reserve_report).
    pub fn fold_due_for_report(&self) -> Option<Fold> {
        self.fold_for_report(self.outlook())
    }

    /// Records a fold that made the history shorter by `freed`.
    pub fn folded(&mut self, fold: Fold, freed: Tokens) {
        let planned = self.foldable.freed(fold.spared);
        self.foldable = self.foldable.map(|tokens| tokens - planned);
        self.remove(freed);
    }

    /// What a fold frees of a result of this size, if `kept` of it stays beside the stub.
    pub(super) fn freed_by_folding(&self, result: Tokens, kept: Tokens) -> Tokens {
        self.stub.filter(|_| result >= Fold::LEAST_RESULT).map_or(Tokens(0), |stub| result - stub - kept)
    }

    /// `reply` is the bound that the model was told of.
    pub(super) fn choose_fold(&self, now: Outlook, reply: Tokens) -> Option<Fold> {
        let works = |outlook| self.longest_reply(outlook).is_some();
        let overflows =
            self.window().is_some_and(|window| !window.bare_plan(now.folded(1).folding_later(0), 1).fits());
        let deepest = match self.warned() || !works(now.folded(SPARED_TURNS)) {
            _ if overflows => 0,
            true => 1,
            false => SPARED_TURNS,
        };
        if !works(now.folded(deepest)) {
            return self.fold_for_report(now);
        }
        let all = |holds: &dyn Fn(&Meter) -> bool| self.meters.iter().all(holds);
        let keeps_promises = |outlook: Outlook| {
            self.longest_reply(outlook) >= Some(reply)
                && all(&|meter| meter.plan(outlook.folding_later(1), meter.promised().max(1)).fits())
        };
        let is_roomy = |outlook: Outlook| {
            keeps_promises(outlook)
                && all(&|meter| meter.roomy_plan(outlook.folding_later(1), meter.promised().max(1)).fits())
                && all(&|meter| !meter.is_crowded(outlook))
        };
        let is_crowded = !all(&|meter| !meter.is_crowded(now));
        // A window that stayed over half full would be folded again within a few turns.
        let lasts = |outlook: Outlook| {
            !is_crowded
                || self
                    .window()
                    .is_none_or(|window| (outlook.history.0 as f64) < window.available(now.used) / 2.0)
        };
        let is_enough = |&spared: &usize| is_roomy(now.folded(spared)) && lasts(now.folded(spared));
        let needed = (deepest..=SPARED_TURNS).rev().find(is_enough).unwrap_or(deepest);
        let helps = !is_roomy(now) && now.frees(needed, SMALL_BATCH);
        let spared = match !keeps_promises(now) || (is_crowded && helps) {
            true => needed,
            false if self.trend.since_fold < QUIET_REQUESTS && !now.frees(needed, LARGE_BATCH) => {
                return None;
            }
            false if helps => needed,
            false => self.fold_pays(now).then_some(SPARED_TURNS)?,
        };
        (now.foldable.freed(spared) > Tokens(0)).then_some(Fold { spared })
    }

    /// The least fold that leaves room for a long report, or else for a short one.
    fn fold_for_report(&self, now: Outlook) -> Option<Fold> {
        let least_fold = |deepest: usize, reply: fn(&Meter) -> Tokens| {
            let fits = |outlook: Outlook| {
                self.meters
                    .iter()
                    .all(|meter| meter.plan(outlook.never_folding(), 0).longest_reply() >= reply(meter))
            };
            let found = (deepest..=SPARED_TURNS).rev().find(|&spared| fits(now.folded(spared)));
            if fits(now) { Some(None) } else { found.map(Some) }
        };
        let spared = least_fold(1, Meter::usable_reply).or_else(|| least_fold(0, |_| Self::MIN_REPLY));
        let spared = spared.unwrap_or(Some(0)).filter(|&spared| now.foldable.freed(spared) > Tokens(0))?;
        (!self.reported).then_some(Fold { spared })
    }

    fn fold_pays(&self, now: Outlook) -> bool {
        self.meters.iter().any(|meter| {
            let Limit::Budget(budget, rates) = meter.limit else { return false };
            let (left, resending) = (meter.available(now.used), self.trend.resending(rates));
            let turns = left / self.trend.turn_cost(rates, now.history);
            let is_short = left <= budget.units() * (1.0 - SHORT_AFTER) && turns < SHORT_TURNS;
            let saved = now.foldable.freed(SPARED_TURNS).0 as f64 * resending * turns * PAYBACK;
            let missed = now.folded(SPARED_TURNS).history.0 as f64 * (rates.input - resending);
            is_short && now.frees(SPARED_TURNS, BATCH) && saved > missed
        })
    }
}
