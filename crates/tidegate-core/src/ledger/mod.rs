//! An agent's spend and context window, checked before each request and before each result is inserted.

mod meter;
mod notice;
mod piecemeal;
mod policy;
mod starvation;
#[cfg(test)]
mod tests;

pub use notice::Warning;
pub use piecemeal::{Allowance, TurnSoFar};
pub use starvation::Activity;

use serde::{Deserialize, Serialize};

use crate::{Limits, Tokenizer, Tokens, fair_shares};
use meter::{Kind, Meter, REPORT_PROMPT, TURN_RESULTS};
use policy::{Policy, Version};
use starvation::Reads;

/// What a provider wraps round each message.
const FRAMING: Tokens = Tokens(8);
/// A result of which only the notice and an exit code are left, and the answer to a call that is not run.
const NOTICE: Tokens = Tokens(42);
const REFUSAL: Tokens = Tokens(5);
/// What a parent keeps free for the report of each child.
const CHILD_REPORT: Tokens = Tokens(300);
/// The shortest report worth asking for, when a provider's bill has eaten into the reserve.
const SHORTEST_REPORT: Tokens = Tokens(256);

/// A result that can still be rendered at any size, so that the ledger can choose one.
pub trait Admit {
    /// The result as it enters the history.
    type Admitted;

    /// What it would take with no budget in the way, notes included.
    fn wanted(&self) -> Tokens;
    /// Adds a line that rides on the result, inside its cap.
    fn note(&mut self, note: &str);
    /// Renders it within `allowance`, and says what it took. A tiny allowance may be passed by as much as
    /// the notes and the shortest truthful notice need.
    fn admit(self, allowance: Tokens) -> (Self::Admitted, Tokens);
    /// What the call behind it did, if that is known.
    fn activity(&self) -> Activity {
        Activity::Other
    }
}

/// What a provider billed for one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All input, cached or not.
    pub input: Tokens,
    /// The part of `input` that was read from the provider's cache.
    pub cached: Tokens,
    /// All output, reasoning included.
    pub output: Tokens,
}

impl Usage {
    /// Usage with no cached input.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input: Tokens(input), cached: Tokens(0), output: Tokens(output) }
    }
}

/// Permission to send one request. It ends in [`Ledger::settle`], [`Ledger::release`] or [`Ledger::forfeit`].
#[derive(Debug, Serialize, Deserialize)]
#[must_use = "a reservation is settled or released"]
pub struct Reservation {
    input: Tokens,
    max_reply: Tokens,
    report: bool,
}

impl Reservation {
    /// The estimate of the request's input.
    pub fn input(&self) -> Tokens {
        self.input
    }

    /// The bound to send with the request, as `max_tokens` or its like.
    pub fn max_reply(&self) -> Tokens {
        self.max_reply
    }

    /// On the last turn, the user message that asks for the report. Send it, and forbid the use of tools.
    pub fn report_prompt(&self) -> Option<&'static str> {
        self.report.then_some(notice::REPORT)
    }
}

/// An agent cannot be started.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The budget would not last for a first turn, the turns after a warning and the report.
    #[error(
        "a budget of {budget} tokens is too small: a first turn, {} turns after a warning and the report need {needed}",
        Ledger::TURNS_AFTER_WARNING
    )]
    BudgetTooSmall {
        /// What was given.
        budget: Tokens,
        /// The least that would do.
        needed: Tokens,
    },
    /// The context window would not hold one turn and the report.
    #[error(
        "a context window of {window} tokens is too small: the prompt, one turn and the report need {needed}"
    )]
    WindowTooSmall {
        /// What was given.
        window: Tokens,
        /// The least that would do.
        needed: Tokens,
    },
    /// The parent needs the tokens for its own last turns.
    #[error("a child needs {needed} tokens, and only {spare} can be spared from the {left} that are left")]
    Unfunded {
        /// What was asked for, or else the least that would do.
        needed: Tokens,
        /// What the parent can give.
        spare: Tokens,
        /// What the parent has.
        left: Tokens,
    },
}

/// The account of one agent. [`Ledger::spawn`] makes a tree of them.
///
/// Each turn is [`reserve`](Self::reserve), the request, [`settle`](Self::settle), the tool calls and
/// [`admit`](Self::admit). While usage is as counted, spend never passes the budget, and the first warning
/// leaves three working turns and the report.
///
/// It is plain data: it can be serialised at any point of a run, as can a [`Reservation`], and restored elsewhere.
///
/// ```
/// use tidegate_core::{Ledger, Limits, Tokens, Usage};
///
/// let limits = Limits { budget: Some(Tokens(40_000)), ..Limits::default() };
/// let mut ledger = Ledger::new(&limits, "the system prompt, the tools and the task")?;
/// let mut reported = false;
/// while let Some(turn) = ledger.reserve() {
///     reported = turn.report_prompt().is_some();
///     // Here a real loop asks its model. This one uses all that it may.
///     let usage = Usage::new(turn.input().0, turn.max_reply().0);
///     ledger.settle(turn, Some(usage), "the reply");
///     // And here: history.extend(ledger.admit(results));
/// }
/// assert!(reported && ledger.spent() <= Tokens(40_000));
/// # Ok::<(), tidegate_core::LedgerError>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    version: Version,
    limits: Policy,
    spent: Tokens,
    /// The budgets of children that have not been joined, and how many those are.
    lent: Tokens,
    children: u64,
    /// The next request's input, in the provider's tokens.
    history: Tokens,
    /// The same by our own count, and how many of the provider's tokens each of ours has been.
    counted: Tokens,
    scale: f64,
    meters: Vec<Meter>,
    reads: Reads,
    reported: bool,
}

impl Ledger {
    /// The working turns that remain, at least, after the first warning.
    pub const TURNS_AFTER_WARNING: u64 = 3;
    /// The least that a reply is held to.
    pub const MIN_REPLY: Tokens = Tokens(1024);
    /// The calls of a working turn that are run however little is left.
    const ALWAYS_RUN: usize = 4;

    /// Opens an account. `opening` is all that the first request sends: system prompt, tools and task.
    pub fn new(limits: &Limits, opening: &str) -> Result<Self, LedgerError> {
        let mut ledger = Self::unfunded(limits, opening, 1.0)?;
        ledger.fund(limits.budget)?;
        Ok(ledger)
    }

    fn unfunded(limits: &Limits, opening: &str, scale: f64) -> Result<Self, LedgerError> {
        let mut ledger = Self {
            version: Version,
            limits: Policy::of(limits),
            spent: Tokens(0),
            lent: Tokens(0),
            children: 0,
            history: Tokens(0),
            counted: Tokens(0),
            scale,
            meters: Vec::new(),
            reads: Reads::default(),
            reported: false,
        };
        ledger.add(opening);
        if let Some(window) = limits.context_window {
            let needed = Kind::Window.need(ledger.history, 1);
            if window < needed {
                return Err(LedgerError::WindowTooSmall { window, needed });
            }
            ledger.meters.push(Meter::new(Kind::Window, window));
        }
        Ok(ledger)
    }

    /// Counts with `tokenizer` from now on. A custom one is not saved with a ledger, so give it again after restoring.
    pub fn count_with(&mut self, tokenizer: Tokenizer) {
        self.limits.tokenizer = tokenizer;
    }

    fn least_budget(&self) -> Tokens {
        Kind::Budget.need(self.history, Self::TURNS_AFTER_WARNING + 1)
    }

    fn fund(&mut self, budget: Option<Tokens>) -> Result<(), LedgerError> {
        self.limits.budget = budget;
        if let Some(budget) = budget {
            let needed = self.least_budget();
            if budget < needed {
                return Err(LedgerError::BudgetTooSmall { budget, needed });
            }
            self.meters.insert(0, Meter::new(Kind::Budget, budget));
        }
        Ok(())
    }

    /// Permission for the next request: a working turn while one is affordable, then the report, then nothing.
    pub fn reserve(&mut self) -> Option<Reservation> {
        let mut max_reply = self.limits.max_reply_tokens;
        for meter in &self.meters {
            match meter.longest_reply(self.used(), self.history) {
                Some(longest) => max_reply = max_reply.min(longest),
                None => return self.reserve_report(),
            }
        }
        (!self.reported).then_some(Reservation { input: self.history, max_reply, report: false })
    }

    /// Permission for the report now, as when a step limit or a deadline has ended the work.
    pub fn reserve_report(&mut self) -> Option<Reservation> {
        let input = self.history + REPORT_PROMPT;
        let room = self.meters.iter().map(|meter| meter.available(self.used()) - input);
        let max_reply = room.fold(self.limits.max_reply_tokens, Tokens::min);
        let affordable = max_reply >= SHORTEST_REPORT && !self.reported;
        affordable.then_some(Reservation { input, max_reply, report: true })
    }

    /// Charges a request, and returns the charge. `reply` is the model's text and tool calls, which are
    /// counted in place of missing usage.
    pub fn settle(&mut self, reservation: Reservation, usage: Option<Usage>, reply: &str) -> Tokens {
        let ours = self.limits.tokenizer.count(reply);
        // Some servers fill in zeros where they have no figures.
        let usage = usage.filter(|usage| usage.input > Tokens(0));
        if let Some(usage) = usage {
            self.history = usage.input;
            self.scale = (usage.input.0 as f64 / self.counted.0.max(1) as f64).clamp(1.0, 4.0);
        }
        let ours = self.scaled(ours).min(reservation.max_reply);
        let usage = usage.unwrap_or(Usage { input: reservation.input, cached: Tokens(0), output: ours });
        let reply = usage.output.max(ours);
        self.history += reply;
        self.counted += self.unscaled(reply);

        let cached = usage.cached.min(usage.input);
        let weighted = Tokens((cached.0 as f64 * self.limits.cached_weight.0).ceil() as u64);
        let charge = usage.input - cached + weighted + usage.output;
        self.spent += charge;
        self.reported |= reservation.report;
        self.reads.sent_again();
        self.meters.iter_mut().for_each(Meter::turn_taken);
        charge
    }

    /// Gives back the reservation of a request that was not billed.
    pub fn release(&mut self, reservation: Reservation) {
        let Reservation { .. } = reservation;
    }

    /// Charges the input of a request that was sent but never answered, and returns the charge.
    pub fn forfeit(&mut self, reservation: Reservation) -> Tokens {
        self.spent += reservation.input;
        reservation.input
    }

    /// How many of the `asked` calls of a settled reply to run. That is all of them, unless their notices alone
    /// would pass `max_turn_tokens` or take a turn that is owed. Answer the others with a word or two, and admit
    /// those like any result.
    pub fn affordable_calls(&self, asked: usize) -> usize {
        let refusals = Tokens((REFUSAL + FRAMING).0 * asked as u64);
        let rooms = self
            .meters
            .iter()
            .map(|meter| meter.most_results(self.used(), self.history, self.scaled(refusals)));
        let room = rooms.map(|room| self.unscaled(room)).fold(self.limits.max_turn_tokens, Tokens::min);
        // The warning, and the reason for the refusals, have to fit too.
        let spare = room - refusals - Limits::MIN_OUTPUT_TOKENS;
        let fitting = usize::try_from(spare.0 / (NOTICE - REFUSAL).0).unwrap_or(usize::MAX);
        asked.min(fitting.max(Self::ALWAYS_RUN))
    }

    /// Renders one turn's results, in order, at sizes that the turn, the budget and the window allow. A
    /// warning that is due rides on the largest.
    pub fn admit<R: Admit>(&mut self, results: impl IntoIterator<Item = R>) -> Vec<R::Admitted> {
        self.admit_with(results.into_iter().map(|result| {
            let activity = result.activity();
            (result, activity)
        }))
    }

    /// As [`Ledger::admit`], given what each call did. An agent that keeps reading one thing is told the cost.
    pub fn admit_with<R: Admit>(
        &mut self,
        results: impl IntoIterator<Item = (R, Activity)>,
    ) -> Vec<R::Admitted> {
        let (mut results, activities): (Vec<R>, Vec<Activity>) = results.into_iter().unzip();
        let wanted: Vec<Tokens> = results.iter().map(Admit::wanted).collect();
        let Some(largest) = (0..wanted.len()).max_by_key(|&at| wanted[at]) else { return Vec::new() };
        let framing = Tokens(FRAMING.0 * wanted.len() as u64);

        // A model that makes many calls in one turn will do so in the next.
        let least = self.scaled(Tokens((NOTICE + FRAMING).0 * wanted.len() as u64));
        self.meters.iter_mut().for_each(|meter| meter.expect(least));

        let growth = (wanted.iter().copied().sum::<Tokens>() + framing).min(self.limits.max_turn_tokens);
        let (room, warning) = self.pace(self.scaled(growth));
        let note = match warning {
            Some(warning) => Some((largest, warning.to_string())),
            // A hint is not worth the room once results are being shrunk.
            None if room < self.scaled(growth) => None,
            None => self.reads.hint(&activities),
        };
        let room = self.unscaled(room).min(self.limits.max_turn_tokens) - framing;
        let mut wanted: Vec<u64> = wanted.iter().map(|tokens| tokens.0).collect();
        let allowances = match note {
            None => fair_shares(&wanted, room.0),
            Some((carrier, note)) => {
                results[carrier].note(&note);
                // However many share the turn, the carrier has room for the note.
                let whole = results[carrier].wanted();
                let kept = whole.min(Limits::MIN_OUTPUT_TOKENS);
                wanted[carrier] = (whole - kept).0;
                let mut allowances = fair_shares(&wanted, (room - kept).0);
                allowances[carrier] += kept.0;
                allowances
            }
        };

        let mut total = framing;
        let sized = results.into_iter().zip(allowances).zip(activities);
        let admitted = sized.map(|((result, allowance), activity)| {
            let (admitted, tokens) = result.admit(Tokens(allowance));
            total += tokens;
            self.reads.record(activity, tokens);
            admitted
        });
        let admitted = admitted.collect();
        self.grow(total);
        admitted
    }

    /// The room for results that would add `growth` to the history, and the warning that is due.
    fn pace(&mut self, growth: Tokens) -> (Tokens, Option<Warning>) {
        let (used, history, warn_at) = (self.used(), self.history, self.limits.warn_at);
        let mut room = Tokens(u64::MAX);
        let mut warning = None;
        for meter in &mut self.meters {
            let (allowed, due) = meter.pace(used, history, growth, warn_at);
            room = room.min(allowed);
            warning = match (warning, due) {
                (Some(first), Some(second)) => Some(Warning::both(first, second)),
                (first, second) => first.or(second),
            };
        }
        (room, warning)
    }

    /// Records a message that is no tool result, such as the user's next question.
    pub fn add(&mut self, message: &str) {
        self.grow(self.limits.tokenizer.count(message) + FRAMING);
    }

    /// Records that the history has been made shorter by `tokens`.
    pub fn remove(&mut self, tokens: Tokens) {
        self.history -= Tokens((tokens.0 as f64 * self.scale) as u64);
        self.counted -= tokens;
        self.reads = Reads::default();
        for meter in &mut self.meters {
            meter.relieved(self.history, self.limits.warn_at);
        }
    }

    fn grow(&mut self, tokens: Tokens) {
        self.history += self.scaled(tokens);
        self.counted += tokens;
    }

    fn scaled(&self, ours: Tokens) -> Tokens {
        Tokens((ours.0 as f64 * self.scale).ceil() as u64)
    }

    fn unscaled(&self, theirs: Tokens) -> Tokens {
        Tokens((theirs.0 as f64 / self.scale) as u64)
    }

    fn used(&self) -> Tokens {
        self.spent + self.lent
    }

    /// Opens the account of a child, one of `among` that are still to be started in this turn. Its budget is
    /// `limits.budget`, or else an equal share of what the parent can spare, with one share for the parent.
    /// The parent's last turns and its report are never lent.
    pub fn spawn(&mut self, limits: &Limits, opening: &str, among: usize) -> Result<Self, LedgerError> {
        let mut child = Self::unfunded(limits, opening, self.scale)?;
        let among = among.max(1) as u64;
        let mut budget = limits.budget;
        if let Some(meter) = self.meters.iter().find(|meter| meter.kind == Kind::Budget) {
            let reports = Tokens(CHILD_REPORT.0 * (self.children + among));
            let spare = meter.spare(self.used(), self.history + TURN_RESULTS + reports);
            let needed = budget.unwrap_or(Tokens(spare.0 / (among + 1)).max(child.least_budget()));
            if needed > spare {
                return Err(LedgerError::Unfunded { needed, spare, left: meter.available(self.used()) });
            }
            budget = Some(needed);
        }
        child.fund(budget)?;
        self.lent += budget.unwrap_or_default();
        self.children += 1;
        Ok(child)
    }

    /// Closes the account of a child: its spend becomes the parent's, and the rest of its budget returns.
    pub fn join(&mut self, child: Self) {
        self.lent -= child.budget().unwrap_or_default();
        self.children = self.children.saturating_sub(1);
        self.spent += child.used();
    }

    /// The budget, if there is one.
    pub fn budget(&self) -> Option<Tokens> {
        self.limits.budget
    }

    /// What this agent and its joined children have spent.
    pub fn spent(&self) -> Tokens {
        self.spent
    }

    /// What is neither spent nor lent to a child.
    pub fn left(&self) -> Option<Tokens> {
        self.budget().map(|budget| budget - self.used())
    }

    /// The estimate of the next request's input.
    pub fn context(&self) -> Tokens {
        self.history
    }

    /// Whether a warning of the budget or of the window stands.
    pub fn warned(&self) -> bool {
        self.meters.iter().any(Meter::warned)
    }

    /// Whether the context window is so full that it is time to shorten the history.
    pub fn crowded(&self) -> bool {
        self.meters.iter().any(|meter| meter.crowded(self.history))
    }

    /// Whether the budget affords no further working turn.
    pub fn exhausted(&self) -> bool {
        self.left().is_some_and(|left| left < Kind::Budget.need(self.history, 1))
    }
}
