//! What the journal and the host's transcript tell of an agent's turn. The core's `TurnSoFar` paces results by that.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tidegate::{Allowance, Gate, Tokens, TurnSoFar, Warning};

use super::{Event, Journal, Reply};
use crate::Host;

/// Claude Code writes its transcript some 100 ms late. A result that is being cut is worth the wait.
const TRANSCRIPT_LAG: Duration = Duration::from_millis(150);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// The main agent of a conversation, or one of its sub-agents.
pub(crate) struct Agent<'a> {
    pub host: Host,
    pub gate: &'a Gate,
    pub session: &'a str,
    /// Empty for the main agent.
    pub name: String,
}

impl Agent<'_> {
    /// Its current turn. The conversation's other hooks wait until this is dropped.
    pub(crate) fn turn(&self) -> Turn<'_> {
        Turn { agent: self, journal: Journal::open(self.gate, self.host, self.session) }
    }
}

/// An agent's current turn, in its open journal.
pub(crate) struct Turn<'a> {
    agent: &'a Agent<'a>,
    pub journal: Journal,
}

/// The sum of a turn's events.
#[derive(Debug, Default)]
struct Progress {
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
    spent: Tokens,
    /// The part of `spent` that went to results which we never cut.
    exempt: Tokens,
    /// The size of the history when the agent was warned.
    warned: Option<u64>,
}

impl Progress {
    fn lags(&self, reply: &Reply) -> bool {
        reply.id.is_some() && reply.id == self.after
    }

    /// Takes `reply` as the one that this turn answers, unless it cannot be.
    fn learn(&mut self, reply: Reply) -> bool {
        let current = reply.id.is_some() && !self.lags(&reply);
        if current {
            self.reply = Reply { window: self.reply.window.or(reply.window), ..reply };
        }
        current
    }
}

impl Turn<'_> {
    pub(crate) fn append(&mut self, event: Event) {
        self.journal.append(&self.agent.name, event);
    }

    fn progress(&self) -> Progress {
        let (mut turn, mut latest) = (Progress::default(), None);
        for entry in self.journal.backwards().filter(|entry| entry.agent == self.agent.name) {
            match entry.event {
                Event::Turn { after, history, warned } => {
                    turn.history = history;
                    (turn.tracked, turn.after, turn.warned) = (true, after, turn.warned.or(warned));
                    break;
                }
                Event::Reply { reply, transcript } => _ = latest.get_or_insert((reply, transcript)),
                Event::Call { .. } => turn.begun += 1,
                Event::Result(tally) => {
                    (turn.done, turn.spent) = (turn.done + 1, turn.spent + Tokens(tally.tokens));
                    turn.exempt += Tokens(if tally.exempt { tally.tokens } else { 0 });
                }
                Event::Warned { used } => _ = turn.warned.get_or_insert(used),
                Event::Passed { .. } | Event::Backgrounded { .. } | Event::Swap { .. } => (),
            }
        }
        (turn.reply, turn.transcript) = latest.unwrap_or_default();
        turn
    }

    fn so_far(&self, turn: &Progress) -> TurnSoFar {
        TurnSoFar {
            calls: turn.reply.calls,
            begun: turn.begun,
            done: turn.done,
            spent: turn.spent,
            provider_scale: self.agent.host.provider_scale(self.agent.gate.limits()),
            history: turn.reply.used.or(turn.history).map(Tokens),
            window: turn.reply.window.filter(|&window| window > 0).map(Tokens),
            warned_at: turn.warned.filter(|&then| then > 0).map(Tokens),
        }
    }

    /// What the turn's results have taken.
    pub(crate) fn spent(&self) -> Tokens {
        self.progress().spent
    }

    /// Ends the turn. `latest` is the last reply in the agent's transcript, if that was read.
    pub(crate) fn end(&mut self, latest: Option<Reply>) {
        let mut turn = self.progress();
        latest.into_iter().for_each(|reply| _ = turn.learn(reply));
        let history = self.so_far(&turn).history_now().map(|history| history.0);
        self.append(Event::Turn { after: turn.reply.id.or(turn.after), history, warned: turn.warned });
    }

    /// Takes in the latest reply that a hook could learn of. Another reply than before starts a new turn.
    pub(crate) fn observe(&mut self, mut reply: Reply, transcript: Option<PathBuf>) {
        let turn = self.progress();
        if turn.lags(&reply) {
            reply = Reply { window: reply.window, ..Reply::default() };
        }
        let another = reply.id.is_some() && turn.reply.id.is_some() && reply.id != turn.reply.id;
        if another || !turn.tracked {
            self.end(None);
        } else if reply == turn.reply && transcript == turn.transcript {
            return;
        }
        self.append(Event::Reply { reply, transcript });
    }

    fn allowance_in(&self, turn: &Progress) -> Allowance {
        let limits = self.agent.gate.limits();
        let cap = limits.max_output_tokens;
        if !turn.tracked {
            return Allowance { whole: cap, cut: cap };
        }
        let taken = limits.max_turn_tokens - Allowance::left_beside(turn.exempt, limits.max_turn_tokens);
        TurnSoFar { spent: turn.spent - turn.exempt + taken, ..self.so_far(turn) }.allowance(limits)
    }

    /// The caps of the next result.
    pub(crate) fn allowance(&self) -> Allowance {
        self.allowance_in(&self.progress())
    }

    /// The same for a result that must be cut, whose part depends on the number of calls in the reply.
    pub(crate) fn allowance_for_cut(&self) -> Allowance {
        let (mut turn, host, start) = (self.progress(), self.agent.host, Instant::now());
        if let Some(path) = turn.transcript.clone().filter(|_| host.adapter().transcript_lags()) {
            while !Reply::last(host, &path).is_some_and(|reply| turn.learn(reply))
                && start.elapsed() < TRANSCRIPT_LAG
            {
                std::thread::sleep(LOOK_AGAIN);
            }
        }
        self.allowance_in(&turn)
    }

    /// The warning, if the agent has now passed `warn_at`. It is given once, until the history shrinks.
    pub(crate) fn warn(&mut self) -> Option<Warning> {
        let (turn, limits) = (self.so_far(&self.progress()), self.agent.gate.limits());
        let warning = turn.warning(limits);
        if warning.is_some() {
            self.append(Event::Warned { used: turn.history?.0.max(1) });
        } else if turn.is_relieved(limits) {
            self.append(Event::Warned { used: 0 });
        }
        warning
    }
}
