//! What the journal and the host's transcript tell of an agent's turn. The core's `TurnSoFar` paces results by that.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tidegate::{Allowance, Limits, Tokens, TurnSoFar, Warning};

use super::{Event, Journal, Reply};
use crate::Host;

/// Output up to this size fits the least allowance in any tokenizer, so nothing is looked up for it.
const SMALL_BYTES: u64 = Allowance::LEAST.0 / 3;
/// Claude Code writes its transcript some 100 ms late. Output of this size is worth the wait.
const WAIT_ABOVE_BYTES: u64 = 8 << 10;
const TRANSCRIPT_LAG: Duration = Duration::from_millis(150);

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

    fn so_far(&self) -> TurnSoFar {
        TurnSoFar {
            calls: self.reply.calls,
            begun: self.begun,
            done: self.done,
            spent: self.spent,
            history: self.used().map(Tokens),
            window: self.reply.window.filter(|&window| window > 0).map(Tokens),
            warned_at: self.warned.filter(|&then| then > 0).map(Tokens),
        }
    }

    pub(crate) fn allowance(&self, limits: &Limits) -> Allowance {
        let cap = limits.max_output_tokens;
        if self.tracked { self.so_far().allowance(limits) } else { Allowance { whole: cap, cut: cap } }
    }

    /// The warning, if the agent has now passed `warn_at`. It is given once, until the history shrinks.
    pub(crate) fn warn(journal: &mut Journal, agent: &str, limits: &Limits) -> Option<Warning> {
        let turn = Self::of(journal, agent).so_far();
        let warning = turn.warning(limits);
        if warning.is_some() {
            journal.append(agent, Event::Warned { used: turn.history?.0.max(1) });
        } else if turn.is_relieved(limits) {
            journal.append(agent, Event::Warned { used: 0 });
        }
        warning
    }
}
