//! The arithmetic of a limit: what the last turns will cost, and so what can be spent now.

use serde::{Deserialize, Serialize};

use super::{Ledger, Warning};
use crate::{Share, Tokens};

/// What the results of a last turn may take, however little is left.
pub(super) const TURN_RESULTS: Tokens = Tokens(400);
/// What is kept free for them where the limit is large enough: a word for each call of a full turn.
const FULL_TURN_RESULTS: Tokens = Tokens(900);
/// The message that asks for the report, in any tokenizer.
pub(super) const REPORT_PROMPT: Tokens = Tokens(80);

const LAST_TURNS: u64 = Ledger::TURNS_AFTER_WARNING;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Budget,
    Window,
}

impl Kind {
    /// What `turns` of the smallest working turns and then the report take, starting from `history`.
    pub(super) fn need(self, history: Tokens, turns: u64) -> Tokens {
        self.need_with(history, turns, TURN_RESULTS)
    }

    fn need_with(self, history: Tokens, turns: u64, results: Tokens) -> Tokens {
        let request = |turn| history + Tokens(turn * (Ledger::MIN_REPLY + results).0) + Ledger::MIN_REPLY;
        let report = request(turns) + REPORT_PROMPT;
        match self {
            Self::Budget => (0..turns).map(request).sum::<Tokens>() + report,
            Self::Window => report,
        }
    }
}

/// One limit. Its methods take the agent's spend and the size of its history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Meter {
    pub(super) kind: Kind,
    limit: Tokens,
    /// Once the agent is warned, the working turns that it is still owed.
    owed: Option<u64>,
    /// What is kept free for the results of each last turn. A turn is still taken if only `TURN_RESULTS` fit.
    planned: Tokens,
}

impl Meter {
    pub(super) fn new(kind: Kind, limit: Tokens) -> Self {
        let mut meter = Self { kind, limit, owed: None, planned: Tokens(0) };
        meter.expect(Tokens(0));
        meter
    }

    /// Plans the last turns for results that cannot shrink below `least`.
    pub(super) fn expect(&mut self, least: Tokens) {
        self.planned = Tokens(self.limit.0 / 100).clamp(TURN_RESULTS, FULL_TURN_RESULTS).max(least);
    }

    pub(super) fn warned(&self) -> bool {
        self.owed.is_some()
    }

    pub(super) fn turn_taken(&mut self) {
        self.owed = self.owed.map(|turns| turns.saturating_sub(1));
    }

    pub(super) fn available(&self, used: Tokens) -> Tokens {
        match self.kind {
            Kind::Budget => self.limit - used,
            Kind::Window => self.limit,
        }
    }

    /// How far the history may grow with `turns` and the report still to come; nothing if those do not fit.
    fn room(&self, used: Tokens, history: Tokens, turns: u64) -> Option<Tokens> {
        self.room_with(used, history, turns, self.planned)
    }

    fn room_with(&self, used: Tokens, history: Tokens, turns: u64, results: Tokens) -> Option<Tokens> {
        let slack = self.available(used).0.checked_sub(self.kind.need_with(history, turns, results).0)?;
        // Against a budget, a token is paid for in every request that sends it.
        Some(Tokens(if self.kind == Kind::Budget { slack / (turns + 1) } else { slack }))
    }

    /// The working turns that fit, up to `most`.
    fn turns(&self, used: Tokens, history: Tokens, most: u64) -> u64 {
        (1..=most).take_while(|&turns| self.available(used) >= self.kind.need(history, turns)).count() as u64
    }

    /// The most that this turn's results can take without costing a turn that is owed, if each of those has
    /// results of `least`.
    pub(super) fn most_results(&self, used: Tokens, history: Tokens, least: Tokens) -> Tokens {
        let (turns, each) = (self.owed.unwrap_or(LAST_TURNS), least.max(TURN_RESULTS));
        self.room_with(used, history, turns, each).unwrap_or_default()
    }

    /// The turns that nothing may take. Until the warning, that is one more than it promises: the turn whose
    /// results will carry it.
    fn promised(&self) -> u64 {
        self.owed.unwrap_or(LAST_TURNS + 1)
    }

    fn past(&self, used: Tokens, history: Tokens, share: Share) -> bool {
        let taken = if self.kind == Kind::Budget { used + history } else { history };
        share.is_reached(taken, self.limit)
    }

    /// The bound on the reply of a working turn, if one fits.
    pub(super) fn longest_reply(&self, used: Tokens, history: Tokens) -> Option<Tokens> {
        let turns = self.turns(used, history, LAST_TURNS);
        let extra = self.room(used, history, turns.max(self.promised())).unwrap_or_default();
        (turns > 0).then_some(Ledger::MIN_REPLY + extra)
    }

    /// What can be lent to children.
    pub(super) fn spare(&self, used: Tokens, history: Tokens) -> Tokens {
        // One turn is kept even when none is owed, to act on the children's reports.
        let turns = self.owed.unwrap_or(LAST_TURNS).max(1);
        self.available(used) - self.kind.need_with(history, turns, self.planned)
    }

    /// The room for results that want to add `growth`, and the warning that they are to carry.
    pub(super) fn pace(
        &mut self,
        used: Tokens,
        history: Tokens,
        growth: Tokens,
        warn_at: Share,
    ) -> (Tokens, Option<Warning>) {
        let first = !self.warned();
        if first {
            let room = self.room(used, history, self.promised());
            match room.filter(|&room| room >= growth && !self.past(used, history + growth, warn_at)) {
                Some(room) => return (room, None),
                None => self.owed = Some(LAST_TURNS),
            }
        }
        let turns = self.turns(used, history + TURN_RESULTS, LAST_TURNS);
        // Half of what is free, so that later turns are not left with the least.
        let free = self.room(used, history + TURN_RESULTS, turns.max(self.promised())).unwrap_or_default();
        let before_report = self.room(used, history, 0).unwrap_or_default();
        let room = (TURN_RESULTS + Tokens(free.0 / 2)).min(before_report);

        // With a long history, a large remainder is only a few turns, and the model must be told so.
        let few = turns > 0 && self.room(used, history + growth.min(room), LAST_TURNS + 1).is_none();
        let due = first || (1..LAST_TURNS).contains(&turns);
        let warning = match self.kind {
            Kind::Budget => Warning::budget(self.available(used), self.limit),
            Kind::Window => Warning::window(self.limit - history - growth.min(room), self.limit),
        };
        (room, due.then_some(warning.with_turns(few.then_some(turns))))
    }

    /// Whether less than a tenth of a window is free beyond the last turns.
    pub(super) fn crowded(&self, history: Tokens) -> bool {
        self.kind == Kind::Window
            && self.room_with(Tokens(0), history, LAST_TURNS, TURN_RESULTS) < Some(Tokens(self.limit.0 / 10))
    }

    /// A window that has been emptied warns again when it fills again.
    pub(super) fn relieved(&mut self, history: Tokens, warn_at: Share) {
        if self.kind == Kind::Window
            && !self.past(Tokens(0), history, warn_at)
            && self.room(Tokens(0), history, LAST_TURNS + 1).is_some()
        {
            self.owed = None;
        }
    }
}
