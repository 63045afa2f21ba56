//! How much one result may take, given the others of its turn and what is free in the window.
//!
//! A host hands us a turn's results one at a time, so each is granted its part before the later ones are known.

use std::path::PathBuf;

use tidegate::{Limits, Tokens, Warning};

use super::{Event, Journal, Reply};
use crate::Host;

/// What a result may take however little is left: a notice and a few lines.
const LEAST: Tokens = Tokens(300);
/// The results that room is kept for while the size of a turn is unknown, this one included.
const PRESUMED_CALLS: u64 = 3;
/// One turn takes at most a third of what is free in the window, and one result a sixth.
const TURN_PARTS: u64 = 3;
const RESULT_PARTS: u64 = 6;

/// The caps of one result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Allowance {
    /// It stays whole if it fits this.
    pub whole: Tokens,
    /// Otherwise it is cut to this, its equal part of the turn.
    pub cut: Tokens,
}

/// An agent's turn so far.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    /// Whether a hook marks where turns end. Without one, a whole conversation would count as a turn.
    tracked: bool,
    /// The reply that the turn before answered. A transcript that lags still ends with it.
    after: Option<String>,
    pub reply: Reply,
    transcript: Option<PathBuf>,
    begun: u64,
    done: u64,
    pub spent: Tokens,
    /// The size of the history when the agent was warned.
    warned: Option<u64>,
}

impl Turn {
    pub(crate) fn of(journal: &Journal, agent: &str) -> Self {
        let mut turn = Self::default();
        let mut latest = None;
        for entry in journal.backwards().filter(|entry| entry.agent == agent) {
            match entry.event {
                Event::Turn { after, warned } => {
                    (turn.tracked, turn.after, turn.warned) = (true, after, turn.warned.or(warned));
                    break;
                }
                Event::Reply { reply, transcript } => _ = latest.get_or_insert((reply, transcript)),
                Event::Call { .. } => turn.begun += 1,
                Event::Result(tally) => {
                    (turn.done, turn.spent) = (turn.done + 1, turn.spent + Tokens(tally.tokens))
                }
                Event::Warned { used } => _ = turn.warned.get_or_insert(used),
                Event::Passed { .. } => (),
            }
        }
        (turn.reply, turn.transcript) = latest.unwrap_or_default();
        turn
    }

    /// Ends the agent's turn, which answered the reply `answered` if that is known.
    pub(crate) fn end(journal: &mut Journal, agent: &str, answered: Option<String>) {
        let turn = Self::of(journal, agent);
        journal.append(agent, Event::Turn { after: answered.or(turn.reply.id), warned: turn.warned });
    }

    /// Takes in the latest reply that a hook could learn of. Another reply than before starts a new turn.
    pub(crate) fn observe(journal: &mut Journal, agent: &str, mut reply: Reply, transcript: Option<PathBuf>) {
        let turn = Self::of(journal, agent);
        if turn.lags(&reply) {
            (reply.id, reply.calls) = (None, None);
        }
        let another = reply.id.is_some() && turn.reply.id.is_some() && reply.id != turn.reply.id;
        if another || !turn.tracked {
            Self::end(journal, agent, None);
        } else if reply == turn.reply && transcript == turn.transcript {
            return;
        }
        journal.append(agent, Event::Reply { reply, transcript });
    }

    fn lags(&self, reply: &Reply) -> bool {
        reply.id.is_some() && reply.id == self.after
    }

    /// Reads the transcript again: the reply may have been written since the hook ran.
    pub(crate) fn refresh(&mut self, host: Host) {
        let reply = self.transcript.as_deref().and_then(|path| Reply::last(host, path));
        if let Some(reply) = reply.filter(|reply| !self.lags(reply)) {
            self.reply = Reply { window: reply.window.or(self.reply.window), ..reply };
        }
    }

    /// The history before this turn's results, and the window.
    fn fill(&self, limits: &Limits) -> Option<(Tokens, Tokens)> {
        let window = limits.context_window.or(self.reply.window.filter(|&window| window > 0).map(Tokens));
        self.reply.used.map(Tokens).zip(window)
    }

    /// Whether a result of this size is left whole in any turn.
    pub(crate) fn is_small(bytes: u64) -> bool {
        bytes <= LEAST.0 / 3
    }

    pub(crate) fn allowance(&self, limits: &Limits) -> Allowance {
        let cap = limits.max_output_tokens;
        if !self.tracked {
            return Allowance { whole: cap, cut: cap };
        }
        let free = self.fill(limits).map_or(u64::MAX, |(used, window)| (window - used).0);
        let left = Tokens(limits.max_turn_tokens.0.min(free / TURN_PARTS)) - self.spent;
        let to_come = match self.reply.calls {
            Some(calls) => calls.max(self.begun).saturating_sub(self.done).max(1),
            None => self.begun.saturating_sub(self.done).max(PRESUMED_CALLS),
        };
        let part = |among: u64| Tokens((left.0 / among).min(free / RESULT_PARTS)).max(LEAST).min(cap);
        Allowance { whole: part(to_come.min(PRESUMED_CALLS)), cut: part(to_come) }
    }

    /// The warning, if the agent has now passed `warn_at`. It is given once, until the history shrinks.
    pub(crate) fn warn(journal: &mut Journal, agent: &str, limits: &Limits) -> Option<Warning> {
        let turn = Self::of(journal, agent);
        let (used, window) = turn.fill(limits)?;
        let taken = used + turn.spent;
        if (taken.0 as f64) < window.0 as f64 * limits.warn_at.0 {
            if turn.warned.is_some_and(|then| used.0 < then) {
                // The host has compacted the history, so it can fill up again.
                journal.append(agent, Event::Warned { used: 0 });
            }
            return None;
        }
        if turn.warned.is_some_and(|then| then > 0) {
            return None;
        }
        journal.append(agent, Event::Warned { used: used.0.max(1) });
        Some(Warning::window(window - taken, window))
    }
}
