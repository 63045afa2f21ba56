//! A ledger's side of a [pool](super::Pool): what it must keep, and how it is told what it may use.

use super::budget::{Amount, Spend};
use super::plan::{Limit, Meter};
use super::{BOUND_NOTICE, Ledger, LedgerError, Reservation, Usage};
use crate::Tokens;

/// The ledger's own lines, and the framing of a turn's results.
const NOTES: Tokens = Tokens(700);

/// What an agent does before it next comes to its pool.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Next<'a> {
    /// It runs its tools, or waits.
    Idle,
    /// It admits results that want so many tokens in all.
    Results(Tokens),
    /// It sends this request.
    Request(&'a Reservation),
}

/// How far an agent's own spend may go without another word with its pool.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Held(pub(super) f64);

impl Held {
    /// Not even a report.
    pub const NOTHING: Self = Self(0.0);
}

impl Ledger {
    /// Paces within `held` from now on, as when the pool cannot be reached.
    pub fn keep_to(&mut self, held: Held) {
        if let Some(budget) = self.allowed() {
            self.meters[0].stop_at = Some(self.elsewhere.like(budget).units() + held.0);
        }
    }

    /// Charges all that a request may have cost, when whoever sent it is gone. Returns the charge in tokens.
    pub fn write_off(&mut self, reservation: Reservation) -> Tokens {
        self.charge(Usage { input: reservation.input, cached: Tokens(0), output: reservation.max_reply })
    }

    /// Takes `budget` in place of the one before. A warning that stands goes on standing.
    pub(super) fn rebudget(&mut self, budget: Option<Amount>) -> Result<Option<&mut Meter>, LedgerError> {
        let meter = budget.map(|budget| self.budget_meter(budget)).transpose()?;
        self.elsewhere = Spend::default();
        match (meter, self.allowed()) {
            (Some(new), Some(_)) => {
                let old = &mut self.meters[0];
                (old.limit, old.long_reply, old.stop_at) = (new.limit, new.long_reply, None);
            }
            (Some(new), None) => self.meters.insert(0, new),
            (None, Some(_)) => drop(self.meters.remove(0)),
            (None, None) => (),
        }
        Ok(budget.map(|_| &mut self.meters[0]))
    }

    /// What `next`, the turns that are promised, the report and the children may take, in the unit of the budget.
    pub(super) fn need(&self, next: Next) -> f64 {
        let Some(budget) = self.allowed() else { return 0.0 };
        let meter = &self.meters[0];
        let (start, turns) = (self.outlook().folding_later(1), meter.promised());
        let own = match next {
            Next::Request(turn) if turn.report => self.worst_case(turn),
            Next::Request(turn) => meter.plan(start, turns.max(1)).with_reply(turn.max_reply).need,
            _ if self.reported => 0.0,
            Next::Idle => meter.plan(start.grown(meter.planned_results + BOUND_NOTICE), turns).need,
            Next::Results(wanted) => {
                let growth = self.scaled((wanted + NOTES).min(self.limits.max_turn_tokens));
                // The results may come with a warning that promises one more turn.
                meter.plan(start.grown(growth.max(meter.planned_results)), turns.max(1)).need
            }
        };
        own + self.lent.like(budget).units()
    }

    /// The most that a request costs, in the unit of the budget.
    pub(super) fn worst_case(&self, turn: &Reservation) -> f64 {
        match self.meters.first().map(|meter| meter.limit) {
            Some(Limit::Budget(_, rates)) => rates.of(turn.input, turn.max_reply),
            _ => 0.0,
        }
    }
}
