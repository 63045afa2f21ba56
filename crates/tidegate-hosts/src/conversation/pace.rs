//! How much one result may take, given the others of its turn and what is free in the window.
//!
//! A host hands us a turn's results one at a time, so each is granted its part before the later ones are known.

use std::path::PathBuf;
use std::time::{Duration, Instant};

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

/// What is kept free in a result that the warning may join.
const WARNING: Tokens = Tokens(60);
/// Output up to this size fits the least allowance in any tokenizer, so nothing is looked up for it.
const SMALL_BYTES: u64 = LEAST.0 / 3;
/// Claude Code writes its transcript some 100 ms late. Output of this size is worth the wait.
const WAIT_ABOVE_BYTES: u64 = 8 << 10;
const TRANSCRIPT_LAG: Duration = Duration::from_millis(150);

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
    /// Stands in for the usage of this turn's reply until that is known.
    history: Option<u64>,
    reply: Reply,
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
                Event::Turn { after, history, warned } => {
                    turn.history = history;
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

    /// Ends the agent's turn. `latest` is the last reply in its transcript, if that was read.
    pub(crate) fn end(journal: &mut Journal, agent: &str, latest: Option<Reply>) {
        let mut turn = Self::of(journal, agent);
        latest.into_iter().for_each(|reply| _ = turn.learn(reply));
        let history = turn.used().map(|used| used.saturating_add(turn.spent.0));
        journal
            .append(agent, Event::Turn { after: turn.reply.id.or(turn.after), history, warned: turn.warned });
    }

    /// Takes in the latest reply that a hook could learn of. Another reply than before starts a new turn.
    pub(crate) fn observe(journal: &mut Journal, agent: &str, mut reply: Reply, transcript: Option<PathBuf>) {
        let turn = Self::of(journal, agent);
        if turn.lags(&reply) {
            reply = Reply { window: reply.window, ..Reply::default() };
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

    /// Takes `reply` as the one that this turn answers, unless it cannot be.
    fn learn(&mut self, reply: Reply) -> bool {
        let current = reply.id.is_some() && !self.lags(&reply);
        if current {
            self.reply = Reply { window: reply.window.or(self.reply.window), ..reply };
        }
        current
    }

    /// The turn as it bears on output of this size. The reply may have been written since the hook ran.
    pub(crate) fn for_output(journal: &Journal, agent: &str, host: Host, bytes: u64) -> Self {
        if bytes <= SMALL_BYTES {
            return Self::default();
        }
        let mut turn = Self::of(journal, agent);
        let Some(path) = turn.transcript.clone() else { return turn };
        let (start, waits) = (Instant::now(), host == Host::Claude && bytes > WAIT_ABOVE_BYTES);
        while !Reply::last(host, &path).is_some_and(|reply| turn.learn(reply))
            && waits
            && start.elapsed() < TRANSCRIPT_LAG
        {
            std::thread::sleep(TRANSCRIPT_LAG / 15);
        }
        turn
    }

    fn used(&self) -> Option<u64> {
        self.reply.used.or(self.history)
    }

    /// The history before this turn's results, and the window.
    fn fill(&self, limits: &Limits) -> Option<(Tokens, Tokens)> {
        let window = limits.context_window.or(self.reply.window.filter(|&window| window > 0).map(Tokens));
        self.used().map(Tokens).zip(window)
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
        let cap = if self.is_due(limits, cap) { (cap - WARNING).max(Limits::MIN_OUTPUT_TOKENS) } else { cap };
        let part = |among: u64| Tokens((left.0 / among).min(free / RESULT_PARTS)).max(LEAST).min(cap);
        Allowance { whole: part(to_come.min(PRESUMED_CALLS)), cut: part(to_come) }
    }

    /// Whether the agent, not yet warned, passes `warn_at` with `more` tokens.
    fn is_due(&self, limits: &Limits, more: Tokens) -> bool {
        self.warned.is_none_or(|then| then == 0) && self.is_past(limits, more)
    }

    fn is_past(&self, limits: &Limits, more: Tokens) -> bool {
        self.fill(limits).is_some_and(|(used, window)| {
            (used + self.spent + more).0 as f64 >= window.0 as f64 * limits.warn_at.0
        })
    }

    /// The warning, if the agent has now passed `warn_at`. It is given once, until the history shrinks.
    pub(crate) fn warn(journal: &mut Journal, agent: &str, limits: &Limits) -> Option<Warning> {
        let turn = Self::of(journal, agent);
        let (used, window) = turn.fill(limits)?;
        if turn.is_due(limits, Tokens(0)) {
            journal.append(agent, Event::Warned { used: used.0.max(1) });
            return Some(Warning::window(window - used - turn.spent, window));
        }
        // An estimate can be a little high. A history that the host has compacted is far smaller.
        if !turn.is_past(limits, Tokens(0)) && turn.warned.is_some_and(|then| used.0 < then - then / 4) {
            journal.append(agent, Event::Warned { used: 0 });
        }
        None
    }
}
