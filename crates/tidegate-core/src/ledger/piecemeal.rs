//! Pacing a turn whose results arrive one by one, as an agent host hands them over.
//!
//! [`Ledger::admit`](super::Ledger::admit) sees a whole turn and gives equal parts. Here each result is granted its part
//! before the later ones are known. A result stays whole while the turn has room for it. One that must be cut gets an
//! equal part of what is left: with 30,000 tokens a turn and twelve floods, the first gets 30,000 / 12, the second
//! 27,500 / 11, and so on.

use super::Warning;
use crate::{Limits, Tokens};

/// The results that room is kept for while the size of a turn is unknown, this one included.
const PRESUMED_CALLS: u64 = 3;
/// The cut results of one turn take at most a third of what is free in the window, and one of them a sixth, so that
/// several turns remain after any flood.
const TURN_PARTS: u64 = 3;
const RESULT_PARTS: u64 = 6;
/// What is kept free in a cut result that the warning may join.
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

    /// What results that are never cut, such as a host's file reads, leave of a `turn` to the others: at least a sixth.
    /// Else four reads would have a short test run cut to a few lines, which saves next to nothing.
    pub fn left_beside(exempt: Tokens, turn: Tokens) -> Tokens {
        (turn - exempt).max(Tokens(turn.0 / 6))
    }
}

/// What is known of an agent's turn when one of its results arrives.
#[derive(Clone, Copy, Debug)]
pub struct TurnSoFar {
    /// The calls that the model's reply made, if that is known.
    pub calls: Option<u64>,
    /// The calls that have begun.
    pub begun: u64,
    /// The calls whose results have gone to the model.
    pub done: u64,
    /// What those results took.
    pub spent: Tokens,
    /// The provider's tokens for each one that the limits count. The history and the window are in the provider's.
    pub provider_scale: f64,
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

    fn for_provider(&self, tokens: Tokens) -> Tokens {
        Tokens((tokens.0 as f64 * self.provider_scale) as u64)
    }

    /// The size of the history with this turn's results so far.
    pub fn history_now(&self) -> Option<Tokens> {
        self.history.map(|history| history + self.for_provider(self.spent))
    }

    /// The caps of the next result. A filling window makes cuts deeper but causes none, since the host compacts.
    pub fn allowance(&self, limits: &Limits) -> Allowance {
        let to_come = match self.calls {
            Some(calls) => calls.max(self.begun).saturating_sub(self.done).max(1),
            None => self.begun.saturating_sub(self.done).max(PRESUMED_CALLS),
        };
        let cap = limits.max_output_tokens;
        let kept_for_others = Tokens(Allowance::LEAST.0.saturating_mul(to_come - 1));
        let whole = (limits.max_turn_tokens - self.spent - kept_for_others).max(Allowance::LEAST).min(cap);

        let free = self
            .history_and_window(limits)
            .map_or(u64::MAX, |(history, window)| ((window - history).0 as f64 / self.provider_scale) as u64);
        let left = Tokens(limits.max_turn_tokens.0.min(free / TURN_PARTS)) - self.spent;
        let may_warn = self.warned_at.is_none() && self.is_past(limits, cap);
        let most = if may_warn { (cap - WARNING).max(Limits::MIN_OUTPUT_TOKENS) } else { cap };
        let cut = Tokens((left.0 / to_come).min(free / RESULT_PARTS)).max(Allowance::LEAST).min(most);
        Allowance { whole, cut }
    }

    /// Whether the history passes `warn_at` with `more` tokens.
    fn is_past(&self, limits: &Limits, more: Tokens) -> bool {
        self.history_and_window(limits).is_some_and(|(history, window)| {
            limits.warn_at.is_reached(history + self.for_provider(self.spent + more), window)
        })
    }

    /// The warning, if the agent has passed `warn_at` and none stands.
    pub fn warning(&self, limits: &Limits) -> Option<Warning> {
        let (history, window) = self.history_and_window(limits)?;
        (self.warned_at.is_none() && self.is_past(limits, Tokens(0)))
            .then(|| Warning::window(window - history - self.for_provider(self.spent), window))
    }

    /// Whether a warning stands that the host has since outdated by compacting. An estimate of the history can be a
    /// little high, so it must have shrunk by a quarter.
    pub fn is_relieved(&self, limits: &Limits) -> bool {
        let shrunk = self.history.zip(self.warned_at).is_some_and(|(now, then)| now.0 < then.0 - then.0 / 4);
        shrunk && !self.is_past(limits, Tokens(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn(calls: u64, done: u64, spent: u64) -> TurnSoFar {
        TurnSoFar {
            calls: Some(calls),
            begun: 0,
            done,
            spent: Tokens(spent),
            provider_scale: 2.0,
            history: Some(Tokens(10_000)),
            window: Some(Tokens(400_000)),
            warned_at: None,
        }
    }

    fn caps(turn: TurnSoFar) -> (u64, u64) {
        let Allowance { whole, cut } = turn.allowance(&Limits::default());
        (whole.0, cut.0)
    }

    #[test]
    fn a_result_stays_whole_until_the_turn_is_spent() {
        assert_eq!(caps(turn(12, 0, 0)), (10_000, 2_500));
        assert_eq!(caps(turn(8, 6, 21_000)), (8_700, 4_500));
        assert_eq!(caps(turn(8, 7, 40_000)), (300, 300));
    }

    #[test]
    fn the_window_is_in_the_providers_tokens_and_only_deepens_cuts() {
        let late = TurnSoFar { history: Some(Tokens(388_000)), ..turn(1, 0, 0) };
        assert_eq!(caps(late), (10_000, 1_000));
        let warning = |spent| {
            TurnSoFar { history: Some(Tokens(290_000)), ..turn(1, 1, spent) }.warning(&Limits::default())
        };
        assert_eq!(warning(4_000), None);
        assert_eq!(warning(6_000), Some(Warning::window(Tokens(98_000), Tokens(400_000))));
    }
}
