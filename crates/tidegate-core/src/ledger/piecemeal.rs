//! Pacing a turn whose results arrive one by one, as an agent host hands them over.
//!
//! [`Ledger::admit`](super::Ledger::admit) sees a whole turn and gives equal parts. Here each result is granted its part
//! before the later ones are known, so room is kept for the calls that are still to come. With 30,000 tokens a turn and
//! twelve floods, the first gets 30,000 / 12, the second 27,500 / 11, and so on.

use super::Warning;
use crate::{Limits, Tokens};

/// The results that room is kept for while the size of a turn is unknown, this one included.
const PRESUMED_CALLS: u64 = 3;
/// One turn takes at most a third of what is free in the window, and one result a sixth, so that several turns
/// remain after any flood.
const TURN_PARTS: u64 = 3;
const RESULT_PARTS: u64 = 6;
/// What is kept free in a result that the warning may join.
const WARNING: Tokens = Tokens(60);

/// The caps of one result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// It stays whole if it fits this.
    pub whole: Tokens,
    /// Otherwise it is cut to this, its equal part of the turn.
    pub cut: Tokens,
}

impl Allowance {
    /// What a result may take however little is left: a notice and a few lines.
    pub const LEAST: Tokens = Tokens(300);
}

/// What is known of an agent's turn when one of its results arrives.
#[derive(Clone, Copy, Debug, Default)]
pub struct TurnSoFar {
    /// The calls that the model's reply made, if that is known.
    pub calls: Option<u64>,
    /// The calls that have begun.
    pub begun: u64,
    /// The calls whose results have gone to the model.
    pub done: u64,
    /// What those results took.
    pub spent: Tokens,
    /// The size of the history before this turn's results, if that is known.
    pub history: Option<Tokens>,
    /// The model's window, if that is known. `context_window` overrides it.
    pub window: Option<Tokens>,
    /// The size of the history when the agent was warned, if a warning stands.
    pub warned_at: Option<Tokens>,
}

impl TurnSoFar {
    fn history_and_window(&self, limits: &Limits) -> Option<(Tokens, Tokens)> {
        self.history.zip(limits.context_window.or(self.window))
    }

    /// The caps of the next result.
    pub fn allowance(&self, limits: &Limits) -> Allowance {
        let free = self.history_and_window(limits).map_or(u64::MAX, |(history, window)| (window - history).0);
        let left = Tokens(limits.max_turn_tokens.0.min(free / TURN_PARTS)) - self.spent;
        let to_come = match self.calls {
            Some(calls) => calls.max(self.begun).saturating_sub(self.done).max(1),
            None => self.begun.saturating_sub(self.done).max(PRESUMED_CALLS),
        };
        let mut cap = limits.max_output_tokens;
        if self.warned_at.is_none() && self.is_past(limits, cap) {
            cap = (cap - WARNING).max(Limits::MIN_OUTPUT_TOKENS);
        }
        let part =
            |among: u64| Tokens((left.0 / among).min(free / RESULT_PARTS)).max(Allowance::LEAST).min(cap);
        Allowance { whole: part(to_come.min(PRESUMED_CALLS)), cut: part(to_come) }
    }

    /// Whether the history passes `warn_at` with `more` tokens.
    fn is_past(&self, limits: &Limits, more: Tokens) -> bool {
        self.history_and_window(limits)
            .is_some_and(|(history, window)| limits.warn_at.is_reached(history + self.spent + more, window))
    }

    /// The warning, if the agent has passed `warn_at` and none stands.
    pub fn warning(&self, limits: &Limits) -> Option<Warning> {
        let (history, window) = self.history_and_window(limits)?;
        (self.warned_at.is_none() && self.is_past(limits, Tokens(0)))
            .then(|| Warning::window(window - history - self.spent, window))
    }

    /// Whether a warning stands that the host has since outdated by compacting. An estimate of the history can be a
    /// little high, so it must have shrunk by a quarter.
    pub fn is_relieved(&self, limits: &Limits) -> bool {
        let shrunk = self.history.zip(self.warned_at).is_some_and(|(now, then)| now.0 < then.0 - then.0 / 4);
        shrunk && !self.is_past(limits, Tokens(0))
    }
}
