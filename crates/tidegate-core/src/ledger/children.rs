//! Lending a part of a budget to a child, and taking back what it leaves.

use super::budget::{Amount, Spend};
use super::plan::{LAST_TURNS, Limit, TURN_RESULTS};
use super::{Ledger, LedgerError};
use crate::{Limits, Tokens};

impl Ledger {
    /// What a parent keeps free for the report of each child: a paragraph or two.
    pub const CHILD_REPORT: Tokens = Tokens(300);

    /// Opens the account of a child, one of `among` that are still to be started in this turn. Its budget is that of
    /// `limits`, or else an equal share of what the parent can spare, with one share for the parent. The parent's last
    /// turns and its report are never lent.
    ///
    /// Out of a budget in money, a child that asks for tokens gets what as many tokens of input cost.
    pub fn spawn(&mut self, limits: &Limits, opening: &str, among: usize) -> Result<Self, LedgerError> {
        let mut child = Self::unfunded(limits, opening, self.ratio);
        child.limits.price = limits.price.or(self.limits.price);
        child.stub = self.stub;
        let budget = self.lendable(&child, Amount::budget_of(limits), among.max(1) as u64)?;
        child.fund(budget, limits.context_window)?;
        self.lent = self.lent + Spend::of(budget);
        self.children += 1;
        Ok(child)
    }

    fn lendable(
        &self,
        child: &Self,
        asked: Option<Amount>,
        among: u64,
    ) -> Result<Option<Amount>, LedgerError> {
        let Some((meter, &Limit::Budget(own, rates))) =
            self.meters.first().map(|meter| (meter, &meter.limit))
        else {
            return Ok(asked);
        };
        let reports = Tokens(Self::CHILD_REPORT.0 * (self.children + among));
        // The turn that brings the reports will be the latest of those that a fold spares.
        let kept = self.outlook().folded(super::folding::SPARED_TURNS - 1).never_folding();
        // One turn is kept even when none is owed, to act on the children's reports.
        let turns = meter.owed.unwrap_or(LAST_TURNS).max(1);
        let spare = meter.plan(kept.grown(TURN_RESULTS + reports), turns).slack();
        let needed = match (asked, own) {
            (None, _) => (spare / (among + 1) as f64).max(child.least_budget(own)?.units()),
            (Some(Amount::Tokens(tokens)), _) => tokens.0 as f64 * rates.input,
            (Some(money), Amount::Usd(_)) => money.units(),
            (Some(_), Amount::Tokens(_)) => return Err(LedgerError::MixedUnits),
        };
        let [lent, spared, left] =
            [needed, spare, meter.available(kept.used)].map(|units| own.with_units(units));
        if needed > spare {
            Err(LedgerError::Unfunded { needed: lent, spare: spared, left })
        } else {
            Ok(Some(lent))
        }
    }

    /// Closes the account of a child: its spend becomes the parent's, and the rest of its budget returns.
    pub fn join(&mut self, child: Self) {
        self.lent = self.lent - Spend::of(child.allowed());
        self.children = self.children.saturating_sub(1);
        self.spent = self.spent + child.spent + child.lent;
    }
}
