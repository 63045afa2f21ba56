//! Opening an account, for a new conversation or one that goes on.

use super::budget::{Amount, Spend};
use super::folding::SPARED_TURNS;
use super::plan::{LAST_TURNS, Limit, Meter};
use super::policy::{Policy, Version};
use super::{FRAMING, Ledger};
use crate::{Limits, Tokens};

/// An agent cannot be started.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The budget would not last for a first turn, the turns after a warning and the report.
    #[error(
        "a budget of {budget} is too small: a first turn, {LAST_TURNS} turns after a warning and the report need {}{}",
        needed.figure(),
        // A shell makes `.50` of "$2.50", and `0` of "$20".
        if budget.units() < 100.0 { " (a budget in dollars needs single quotes, as in '$20')" } else { "" }
    )]
    BudgetTooSmall {
        /// What was given.
        budget: Amount,
        /// The least that would do.
        needed: Amount,
    },
    /// The context window would not hold one turn and the report.
    #[error(
        "a context window of {window} tokens is too small: the prompt, one turn and the report need {needed}"
    )]
    WindowTooSmall {
        /// What was given.
        window: Tokens,
        /// The least that would do.
        needed: Tokens,
    },
    /// The parent needs the rest for its own last turns.
    #[error("a child needs {needed}, and only {} can be spared from the {} that are left", spare.figure(), left.figure())]
    Unfunded {
        /// What was asked for, or else the least that would do.
        needed: Amount,
        /// What the parent can give.
        spare: Amount,
        /// What the parent has.
        left: Amount,
    },
    /// Too little of a shared budget is left for one more agent or request.
    #[error(
        "the run's budget cannot fund this: it needs {needed}, and only {} are free of the {} left",
        free.figure(),
        left.figure()
    )]
    RunSpent {
        /// The least that would do.
        needed: Amount,
        /// What nobody holds.
        free: Amount,
        /// What is not spent.
        left: Amount,
        /// Enough may be free once the requests that are in flight have been settled.
        for_now: bool,
    },
    /// The budget is in money, and no price is known.
    #[error(
        "a budget in dollars needs the model's price: set `price` to IN,CACHED,OUT, in dollars for a million tokens"
    )]
    NoPrice,
    /// There are two budgets, or a child asks for money out of tokens.
    #[error("a budget is in tokens or in dollars, and one in tokens cannot lend dollars")]
    MixedUnits,
}

/// A turn of a conversation that is resumed, by our count.
#[derive(Clone, Debug, Default)]
pub struct PastTurn {
    /// The model's reply, and any other message that is no result.
    pub messages: Tokens,
    /// Each of its results, with the part of it that a fold must keep.
    pub results: Vec<(Tokens, Tokens)>,
}

impl Ledger {
    /// Opens an account. `opening` is all that the first request sends: system prompt, tools and task.
    pub fn new(limits: &Limits, opening: &str) -> Result<Self, LedgerError> {
        Self::resumed(limits, opening, None, &[])
    }

    /// Opens a new account for a conversation that has had turns since its `opening`. `stub` is as for
    /// [`will_fold`](Self::will_fold).
    pub fn resumed(
        limits: &Limits,
        opening: &str,
        stub: Option<&str>,
        past: &[PastTurn],
    ) -> Result<Self, LedgerError> {
        if limits.budget.is_some() && limits.budget_usd.is_some() {
            return Err(LedgerError::MixedUnits);
        }
        let mut ledger = Self::unfunded(limits, opening, 1.0);
        stub.inspect(|stub| ledger.will_fold(stub));
        for PastTurn { messages, results } in past {
            ledger.grow(*messages + FRAMING + results.iter().map(|(size, _)| *size + FRAMING).sum());
            let freed = results.iter().map(|(size, kept)| ledger.freed_by_folding(*size, *kept)).sum();
            ledger.foldable = ledger.foldable.with_turn(freed);
        }
        ledger.fund(Amount::budget_of(limits), limits.context_window)?;
        Ok(ledger)
    }

    pub(super) fn unfunded(limits: &Limits, opening: &str, ratio: f64) -> Self {
        let (spent, lent, children, history, counted, foldable, trend, meters, reads) = Default::default();
        let mut ledger = Self {
            version: Version,
            limits: Policy::of(limits),
            spent,
            lent,
            children,
            elsewhere: Spend::default(),
            history,
            counted,
            ratio,
            stub: None,
            foldable,
            trend,
            meters,
            reads,
            told_reply: limits.max_reply_tokens,
            planned_reply: None,
            reported: false,
        };
        ledger.add(opening);
        ledger
    }

    pub(super) fn fund(&mut self, budget: Option<Amount>, window: Option<Tokens>) -> Result<(), LedgerError> {
        let window = window.map(|window| self.window_meter(window)).transpose()?;
        if let Some(budget) = budget {
            let needed = self.least_budget(budget)?;
            if budget.units() < needed.units() {
                return Err(LedgerError::BudgetTooSmall { budget, needed });
            }
            self.meters.push(self.budget_meter(budget)?);
        }
        self.meters.extend(window);
        Ok(())
    }

    /// In the unit of `like`.
    pub(super) fn least_budget(&self, like: Amount) -> Result<Amount, LedgerError> {
        let start = self.outlook().folded(SPARED_TURNS).folding_later(0);
        Ok(like.with_units(self.budget_meter(like)?.bare_plan(start, LAST_TURNS + 1).need.ceil()))
    }

    pub(super) fn budget_meter(&self, budget: Amount) -> Result<Meter, LedgerError> {
        Ok(Meter::new(Limit::Budget(budget, self.limits.rates(budget)?), self.limits.max_reply_tokens))
    }

    fn window_meter(&self, window: Tokens) -> Result<Meter, LedgerError> {
        let meter = Meter::new(Limit::Window(window), self.limits.max_reply_tokens);
        let plan = meter.bare_plan(self.outlook().folded(0).never_folding(), 1);
        let too_small = LedgerError::WindowTooSmall { window, needed: Tokens(plan.need as u64) };
        plan.fits().then_some(meter).ok_or(too_small)
    }

    /// Keeps to a context window that the provider has named. Returns false, and changes nothing, if it is no narrower
    /// than the one in force or could not hold another turn.
    pub fn narrow_window(&mut self, window: Tokens) -> bool {
        let is_narrower = self.window().is_none_or(|meter| (window.0 as f64) < meter.available(self.spent));
        let Some(meter) = self.window_meter(window).ok().filter(|_| is_narrower) else { return false };
        self.meters.retain(|meter| !matches!(meter.limit, Limit::Window(_)));
        self.meters.push(meter);
        self.planned_reply = None;
        true
    }
}
