//! The plan: what an agent's last turns will take at most, and so what it can have now.
//!
//! The ledger always keeps enough back for some working turns and then the report. Each is planned with the shortest
//! reply that is ever granted (1,024 tokens) and a few results (400), and each sends all that came before it at the
//! full price. What is left beyond that is the *slack*. All else is a way of spending the slack:
//!
//! - a token of results is paid for in every planned request, so results may take `slack / (turns + 1)`;
//! - a token of reply is paid for once as output, and then as input in the requests that follow.
//!
//! An example, in tokens. 60,000 are left, the history is 5,000, and three turns are owed:
//!
//! | request | input | reply |
//! |---|---|---|
//! | turn 1 | 5,000 | 1,024 |
//! | turn 2 | 6,424 | 1,024 |
//! | turn 3 | 7,848 | 1,024 |
//! | the report | 9,272 + 120 to ask for it | 1,024 |
//!
//! That is 32,760, so the slack is 27,240, and the next results or the next reply can grow by a quarter of it: 6,810.
//!
//! An agent that folds is planned on its folded history. If 3,000 of those 5,000 are old results, the last three
//! requests each send 3,000 less, and the slack is 36,240.
//!
//! A context window has the same plan, but only the largest request must fit, so its slack is not divided.

use serde::{Deserialize, Serialize};

use super::Ledger;
use super::budget::{Amount, Rates, Spend};
use crate::Tokens;

/// What the results of a last turn may take, however little is left: an error message, or a few lines of a file.
pub(super) const TURN_RESULTS: Tokens = Tokens(400);
/// What is kept free for them where that is under a hundredth of the limit: a word for each call of a full turn.
const FULL_TURN_RESULTS: Tokens = Tokens(900);
/// The message that asks for the report and names its bound, in any tokenizer.
pub(super) const REPORT_PROMPT: Tokens = Tokens(120);
/// The share of a limit that one long reply, such as a whole file, may take even in the last turns. In public runs of
/// coding agents, 1% cut a reply in one run of eighty, and each further 1% cost about 0.3% of the turns.
const LONG_REPLY: f64 = 0.03;

pub(super) const LAST_TURNS: u64 = Ledger::TURNS_AFTER_WARNING;

/// Where a plan starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    /// What is spent or lent.
    pub used: Spend,
    /// The history in the next request.
    pub next: Tokens,
    /// What remains of it in later ones.
    pub later: Tokens,
}

impl Start {
    pub fn grown(self, growth: Tokens) -> Self {
        Self { next: self.next + growth, later: self.later + growth, ..self }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Limit {
    Budget(Amount, Rates),
    Window(Tokens),
}

/// One limit, and how far its warning has got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Meter {
    pub limit: Limit,
    /// Once the agent is warned, the working turns that it is still owed.
    pub owed: Option<u64>,
    /// The latest warning left one turn at most.
    pub told_of_last_turn: bool,
    /// What is kept free for the results of each last turn. A turn is still taken if only `TURN_RESULTS` fit.
    pub planned_results: Tokens,
    /// The reply that room is kept for where it can be.
    pub long_reply: Tokens,
    /// In a pool, how much may be used before this agent's share of the budget ends.
    #[serde(default)]
    pub stop_at: Option<f64>,
    /// Others may join its pool at any time, so one reply is not to hold all that is spare.
    #[serde(default)]
    pub leaves_room: bool,
}

impl Meter {
    pub fn new(limit: Limit, max_reply: Tokens) -> Self {
        let mut meter = Self {
            limit,
            owed: None,
            told_of_last_turn: false,
            planned_results: Tokens(0),
            long_reply: Tokens(0),
            stop_at: None,
            leaves_room: false,
        };
        meter.share_among(1, max_reply, false);
        meter.expect_results(Tokens(0));
        meter
    }

    /// Sizes a long reply for one of so many agents that share the limit.
    pub fn share_among(&mut self, agents: usize, max_reply: Tokens, leaves_room: bool) {
        let long = Tokens((self.size().0 as f64 * LONG_REPLY / agents as f64) as u64);
        (self.long_reply, self.leaves_room) = (long.min(max_reply).max(Ledger::MIN_REPLY), leaves_room);
    }

    /// Two thirds of a long reply. A turn with less room is taken only if it is owed, since real replies would often be cut.
    pub fn usable_reply(&self) -> Tokens {
        Tokens(self.long_reply.0 * 2 / 3).max(Ledger::MIN_REPLY)
    }

    /// The limit in tokens. Money is reckoned at the mean of the prices of input and output.
    fn size(&self) -> Tokens {
        match self.limit {
            Limit::Budget(budget, rates) => {
                Tokens((budget.units() / rates.input.midpoint(rates.output)) as u64)
            }
            Limit::Window(window) => window,
        }
    }

    /// Plans the last turns for results that cannot shrink below `least`.
    pub fn expect_results(&mut self, least: Tokens) {
        self.planned_results = Tokens(self.size().0 / 100).clamp(TURN_RESULTS, FULL_TURN_RESULTS).max(least);
    }

    /// The turns that nothing may take. Until the warning, that is one more than it promises: the turn whose
    /// results will carry it.
    pub fn promised(&self) -> u64 {
        self.owed.unwrap_or(LAST_TURNS + 1)
    }

    /// What is left of a budget, or all of a window.
    pub fn available(&self, used: Spend) -> f64 {
        match self.limit {
            Limit::Budget(budget, _) => {
                (self.stop_at.unwrap_or(f64::MAX).min(budget.units()) - used.like(budget).units()).max(0.0)
            }
            Limit::Window(window) => window.0 as f64,
        }
    }

    /// The plan for `turns` working turns and the report, with the smallest results.
    pub fn bare_plan(&self, start: Start, turns: u64) -> Plan {
        self.plan_with(start, turns, TURN_RESULTS)
    }

    /// The same with the results that are expected.
    pub fn plan(&self, start: Start, turns: u64) -> Plan {
        self.plan_with(start, turns, self.planned_results)
    }

    /// The same, and one of its replies is long.
    pub fn roomy_plan(&self, start: Start, turns: u64) -> Plan {
        self.plan(start, turns).with_reply(self.long_reply)
    }

    /// The same with a reply that is just usable.
    pub fn usable_plan(&self, start: Start, turns: u64) -> Plan {
        self.plan(start, turns).with_reply(self.usable_reply())
    }

    pub fn plan_with(&self, start: Start, turns: u64, results: Tokens) -> Plan {
        let reply = Ledger::MIN_REPLY.0 as f64;
        let inputs = (0..=turns).map(|turn| {
            let history = if turn == 0 { start.next } else { start.later };
            let prompt = if turn == turns { REPORT_PROMPT } else { Tokens(0) };
            (history + prompt).0 as f64 + turn as f64 * (reply + results.0 as f64)
        });
        let available = self.available(start.used);
        match self.limit {
            Limit::Budget(budget, Rates { input, output, .. }) => Plan {
                available,
                // Money is rounded when it is charged.
                need: inputs
                    .map(|tokens| tokens * input + reply * output + f64::from(budget.usd().is_some()))
                    .sum(),
                per_result_token: input * (turns + 1) as f64,
                per_reply_token: output + input * turns as f64,
            },
            Limit::Window(_) => {
                let need = inputs.fold(0.0, f64::max) + reply;
                Plan { available, need, per_result_token: 1.0, per_reply_token: 1.0 }
            }
        }
    }

    /// How many of the last turns fit at their smallest.
    pub fn turns_that_fit(&self, start: Start) -> u64 {
        (1..=LAST_TURNS).take_while(|&turns| self.bare_plan(start, turns).fits()).count() as u64
    }
}

/// Some working turns and the report, in the units of one limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    available: f64,
    pub need: f64,
    /// What one more token adds to the need, if it enters the history now or is part of the next reply.
    per_result_token: f64,
    per_reply_token: f64,
}

impl Plan {
    /// With a longer reply in the next turn.
    pub fn with_reply(self, reply: Tokens) -> Self {
        Self { need: self.need + (reply - Ledger::MIN_REPLY).0 as f64 * self.per_reply_token, ..self }
    }

    pub fn fits(&self) -> bool {
        self.need <= self.available
    }

    pub fn slack(&self) -> f64 {
        (self.available - self.need).max(0.0)
    }

    /// How far the history can grow now.
    pub fn room_for_results(&self) -> Tokens {
        Tokens((self.slack() / self.per_result_token) as u64)
    }

    /// The longest that the next reply can be. If the plan does not fit, that is less than was planned.
    pub fn longest_reply(&self) -> Tokens {
        Tokens((Ledger::MIN_REPLY.0 as f64 + (self.available - self.need) / self.per_reply_token) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_holds() {
        let rates = Rates { input: 1.0, cached: 1.0, output: 1.0 };
        let meter = Meter::new(Limit::Budget(Amount::Tokens(Tokens(60_000)), rates), Tokens(16_000));
        let start = Start { used: Spend::default(), next: Tokens(5000), later: Tokens(5000) };
        let plan = meter.bare_plan(start, 3);
        assert_eq!((plan.need, plan.room_for_results()), (32_760.0, Tokens(6810)));
        assert_eq!(plan.longest_reply(), Ledger::MIN_REPLY + Tokens(6810));
        assert_eq!(meter.bare_plan(Start { later: Tokens(2000), ..start }, 3).slack(), 36_240.0);
    }
}
