//! A ledger for a relay, which sees each request of an agent but does not own its history.

use super::notice::{IMITATION, imitates};
use super::policy::Policy;
use super::{Ledger, MOST_RATIO, Reservation, Usage};
use crate::{Limits, Tokens};

impl Ledger {
    /// Takes the next request to hold `counted` tokens by our count and `input` by the provider's, however the history's
    /// owner has changed it. Results that are still to be admitted are in neither.
    pub fn set_history(&mut self, counted: Tokens, input: Tokens) {
        (self.counted, self.history, self.ratio) = (counted, input, Self::ratio_of(counted, input));
    }

    /// How many of the provider's tokens each of ours is, going by one request.
    pub fn ratio_of(counted: Tokens, input: Tokens) -> f64 {
        (input.0 as f64 / counted.0.max(1) as f64).clamp(1.0 / MOST_RATIO, MOST_RATIO)
    }

    /// Keeps to `limits` from now on, but for their budget and window. A client may ask for another bound in each request.
    pub fn keep_limits(&mut self, limits: &Limits) {
        let is_untold = self.told_reply >= self.limits.max_reply_tokens;
        self.told_reply =
            if is_untold { limits.max_reply_tokens } else { self.told_reply.min(limits.max_reply_tokens) };
        (self.limits, self.planned_reply) = (Policy::of(limits), None);
    }

    /// Charges what a request used before it broke off, and returns the charge in tokens. It does not count as a turn or
    /// as the report, and the history is as it was.
    pub fn break_off(&mut self, reservation: Reservation, usage: Usage) -> Tokens {
        self.release(reservation);
        self.charge(usage)
    }

    /// Forgets the warning and the report, as when the budget has been raised. What is spent stays spent.
    pub fn start_afresh(&mut self) {
        self.reported = false;
        self.meters.iter_mut().for_each(|meter| (meter.owed, meter.told_of_last_turn) = (None, false));
    }

    /// The line to put after a tool's text that is passed on whole, if that imitates a note of the ledger's.
    pub fn disclaimer(text: &str) -> Option<&'static str> {
        imitates(text).then_some(IMITATION)
    }
}
