//! An agent's spend and context window, checked before each request and before each result is inserted.
//!
//! `plan` has the arithmetic, with a worked example. `pacing` and `folding` decide by it, and this file keeps the books.

mod admission;
mod budget;
mod children;
mod folding;
mod notice;
mod opening;
mod pacing;
mod paging;
mod piecemeal;
mod plan;
mod policy;
mod pool;
mod relaying;
mod sharing;
#[cfg(test)]
mod tests;

pub use admission::Admit;
pub use budget::{Amount, Spend};
pub use folding::Fold;
pub use notice::Warning;
pub(crate) use notice::{IMITATION, imitates};
pub use opening::{LedgerError, PastTurn};
pub use paging::Activity;
pub use piecemeal::{Allowance, TurnSoFar};
pub use pool::{Pool, Terms};
pub use sharing::{Held, Next};

use serde::{Deserialize, Serialize};

use crate::{Dollars, Tokenizer, Tokens};
use budget::Trend;
use folding::{Foldable, Outlook};
use paging::Reads;
use plan::{Limit, Meter, REPORT_PROMPT};
use policy::{Policy, Version};

/// What a provider wraps round each message.
const FRAMING: Tokens = Tokens(8);
/// The message that names a lower bound on replies, in any tokenizer.
const BOUND_NOTICE: Tokens = Tokens(40);
/// The shortest reply worth asking for, when a provider's bill has eaten into the reserve or its server allows no more.
const SHORTEST_REPLY: Tokens = Tokens(256);
/// Tokenizers differ by less than this factor. A larger one comes from a faulty usage figure.
const MOST_RATIO: f64 = 4.0;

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
    /// The bound is lower than the model has been told.
    lowered: bool,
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

    /// A line to add to the request, if the bound has fallen and no result could say so, as in a first request. It is
    /// counted already.
    pub fn notice(&self) -> Option<String> {
        self.lowered.then(|| notice::reply_bound(self.max_reply))
    }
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
    spent: Spend,
    /// The budgets of children that have not been joined.
    lent: Spend,
    /// How many those are.
    children: u64,
    /// What the others in its pool had spent when it last drew on that.
    #[serde(default)]
    elsewhere: Spend,
    /// The next request's input, in the provider's tokens.
    history: Tokens,
    /// The same by our own count.
    counted: Tokens,
    /// How many of the provider's tokens each of ours has been.
    ratio: f64,
    /// What a fold leaves of a result, if the caller folds.
    stub: Option<Tokens>,
    /// By our own count.
    foldable: Foldable,
    trend: Trend,
    /// The budget's, if there is one, and then the window's.
    meters: Vec<Meter>,
    reads: Reads,
    /// The bound on replies that the model may count on until it is told of a lower one.
    told_reply: Tokens,
    /// The bound on the next reply, as it was settled when the latest results were admitted.
    planned_reply: Option<Tokens>,
    reported: bool,
}

impl Ledger {
    /// The working turns that remain, at least, after the first warning.
    pub const TURNS_AFTER_WARNING: u64 = 3;
    /// The least that a budget or a window holds a reply to.
    pub const MIN_REPLY: Tokens = Tokens(1024);

    /// Counts with `tokenizer` from now on. A custom one is not saved with a ledger, so give it again after restoring.
    pub fn count_with(&mut self, tokenizer: Tokenizer) {
        self.limits.tokenizer = tokenizer;
    }

    /// Permission for the next request: a working turn while one is affordable, then the report, then nothing.
    pub fn reserve(&mut self) -> Option<Reservation> {
        let now = self.outlook();
        let Some(longest) = self.longest_reply(now).filter(|_| !self.reported) else {
            return self.reserve_report();
        };
        let mut max_reply = longest.min(self.planned_reply.unwrap_or(longest));
        // The notice must not itself take a turn that is owed.
        let noticed = Outlook { history: now.history + self.scaled(BOUND_NOTICE), ..now };
        let has_room =
            |meter: &Meter| meter.bare_plan(noticed.folding_later(0), meter.promised().max(1)).fits();
        let lowered = max_reply < self.told_reply && self.meters.iter().all(has_room);
        if lowered {
            max_reply = max_reply.min(self.longest_reply(noticed).unwrap_or(Self::MIN_REPLY));
            self.grow(BOUND_NOTICE);
        }
        self.told_reply = max_reply;
        Some(Reservation { input: self.history, max_reply, report: false, lowered })
    }

    /// Permission for the report now, as when a step limit or a deadline has ended the work.
    pub fn reserve_report(&mut self) -> Option<Reservation> {
        let start = self.outlook().never_folding();
        let rooms = self.meters.iter().map(|meter| meter.plan(start, 0).longest_reply());
        let max_reply = rooms.fold(self.limits.max_reply_tokens, Tokens::min);
        let (input, lowered) = (self.history + REPORT_PROMPT, max_reply < self.told_reply);
        (max_reply >= SHORTEST_REPLY && !self.reported).then_some(Reservation {
            input,
            max_reply,
            report: true,
            lowered,
        })
    }

    /// The bound on the reply of a working turn, if one is to be taken.
    fn longest_reply(&self, outlook: Outlook) -> Option<Tokens> {
        let most = self.limits.max_reply_tokens;
        let longest =
            self.meters.iter().try_fold(most, |most, meter| Some(most.min(meter.longest_reply(outlook)?)))?;
        Some(if longest == most { most } else { round_bound(longest) })
    }

    /// Takes `bound` as known to the model, and returns it if that is news.
    fn tell_bound(&mut self, bound: Tokens) -> Option<Tokens> {
        (bound < std::mem::replace(&mut self.told_reply, bound)).then_some(bound)
    }

    /// Holds replies to `most` from now on, as when a server allows no more. Returns false, and changes nothing, if that
    /// is no lower than before, or too low to work with.
    pub fn lower_max_reply(&mut self, most: Tokens) -> bool {
        let is_usable = (SHORTEST_REPLY..self.limits.max_reply_tokens).contains(&most);
        if is_usable {
            (self.limits.max_reply_tokens, self.planned_reply) = (most, None);
        }
        is_usable
    }

    /// Charges a request, and returns the charge in tokens. `reply` is the model's text and tool calls, which are
    /// counted in place of missing usage.
    pub fn settle(&mut self, reservation: Reservation, usage: Option<Usage>, reply: &str) -> Tokens {
        // Some servers fill in zeros where they have no figures.
        let usage = usage.filter(|usage| usage.input > Tokens(0));
        if let Some(usage) = usage {
            self.set_history(self.counted, usage.input);
        }
        let ours = self.scaled(self.limits.tokenizer.count(reply)).min(reservation.max_reply);
        let usage = usage.unwrap_or(Usage { input: reservation.input, cached: Tokens(0), output: ours });
        let reply = usage.output.max(ours);
        self.history += reply;
        self.counted += Tokens((reply.0 as f64 / self.ratio) as u64);

        self.reported |= reservation.report;
        self.reads.sent_again();
        self.trend.record(usage);
        self.meters.iter_mut().for_each(|meter| meter.owed = meter.owed.map(|turns| turns.saturating_sub(1)));
        self.charge(usage)
    }

    /// Gives back the reservation of a request that was not billed.
    pub fn release(&mut self, reservation: Reservation) {
        let Reservation { .. } = reservation;
    }

    /// Charges the input of a request that was sent but never answered, and returns the charge in tokens.
    pub fn forfeit(&mut self, reservation: Reservation) -> Tokens {
        self.charge(Usage { input: reservation.input, ..Usage::default() })
    }

    fn charge(&mut self, usage: Usage) -> Tokens {
        let charge = self.limits.charge(usage);
        (self.spent, self.planned_reply) = (self.spent + charge, None);
        charge.tokens
    }

    /// Records a message that is no tool result, such as the user's next question.
    pub fn add(&mut self, message: &str) {
        self.grow(self.limits.tokenizer.count(message) + FRAMING);
    }

    /// Records something that is not counted as text, such as an image.
    pub fn add_tokens(&mut self, tokens: Tokens) {
        self.grow(tokens);
    }

    /// Records that someone else has rewritten the history, as a compaction does, and that it now has `tokens`.
    pub fn recount(&mut self, tokens: Tokens) {
        match tokens < self.counted {
            true => self.remove(self.counted - tokens),
            false => self.grow(tokens - self.counted),
        }
    }

    /// Records that the history has been made shorter by `tokens`.
    pub fn remove(&mut self, tokens: Tokens) {
        self.history -= self.surely(tokens);
        self.counted -= tokens;
        (self.reads, self.trend.sent, self.trend.since_fold) = Default::default();
        let (outlook, warn_at) = (self.outlook(), self.limits.warn_at);
        self.meters.iter_mut().for_each(|meter| meter.relieve(outlook, warn_at));
    }

    fn grow(&mut self, tokens: Tokens) {
        self.history += self.scaled(tokens);
        self.counted += tokens;
    }

    /// The most that so many of our tokens are likely to be in the provider's.
    fn scaled(&self, ours: Tokens) -> Tokens {
        Tokens((ours.0 as f64 * self.ratio.max(1.0)).ceil() as u64)
    }

    /// The least.
    fn surely(&self, ours: Tokens) -> Tokens {
        Tokens((ours.0 as f64 * self.ratio.min(1.0)) as u64)
    }

    fn unscaled(&self, theirs: Tokens) -> Tokens {
        Tokens((theirs.0 as f64 / self.ratio.max(1.0)) as u64)
    }

    fn outlook(&self) -> Outlook {
        let foldable = self.foldable.map(|tokens| self.surely(tokens));
        Outlook { used: self.spent + self.lent + self.elsewhere, history: self.history, foldable }
    }

    fn window(&self) -> Option<&Meter> {
        self.meters.iter().find(|meter| matches!(meter.limit, Limit::Window(_)))
    }

    /// The budget in its own unit, if there is one.
    pub fn allowed(&self) -> Option<Amount> {
        if let Limit::Budget(budget, _) = self.meters.first()?.limit { Some(budget) } else { None }
    }

    /// What of that is neither spent nor lent to a child.
    pub fn remaining(&self) -> Option<Amount> {
        Some(self.allowed()?.with_units(self.meters[0].available(self.outlook().used)))
    }

    /// The budget, if there is one in tokens.
    pub fn budget(&self) -> Option<Tokens> {
        self.allowed()?.tokens()
    }

    /// What of that is neither spent nor lent to a child.
    pub fn left(&self) -> Option<Tokens> {
        self.remaining()?.tokens()
    }

    /// The tokens that this agent and its joined children have spent.
    pub fn spent(&self) -> Tokens {
        self.spent.tokens
    }

    /// What those have cost, if a price is known.
    pub fn cost(&self) -> Option<Dollars> {
        self.limits.price.map(|_| self.spent.usd)
    }

    /// The estimate of the next request's input.
    pub fn context(&self) -> Tokens {
        self.history
    }

    /// Whether a warning of the budget or of the window stands.
    pub fn warned(&self) -> bool {
        self.meters.iter().any(|meter| meter.owed.is_some())
    }

    /// Whether the context window is so full that it is time to shorten the history.
    pub fn crowded(&self) -> bool {
        self.meters.iter().any(|meter| meter.is_crowded(self.outlook()))
    }

    /// Whether the budget affords no further working turn.
    pub fn exhausted(&self) -> bool {
        self.allowed().is_some() && self.meters[0].longest_reply(self.outlook().folded(1)).is_none()
    }
}

/// The next lower of 1,024, 1,500, 2,000, 3,000, 4,000, 6,000 and so on. The model is told each time that its bound
/// falls, which must not be in every turn.
fn round_bound(longest: Tokens) -> Tokens {
    let steps = (0..32).flat_map(|doublings| [1000 << doublings, 1500 << doublings]).map(Tokens);
    steps.take_while(|step| *step <= longest).fold(Ledger::MIN_REPLY, Tokens::max)
}
