//! The unit that a budget is kept in: tokens or money.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::{Dollars, Limits, Tokens};

/// A budget, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Amount {
    /// In tokens.
    Tokens(Tokens),
    /// In money.
    Usd(Dollars),
}

impl Amount {
    /// The budget that `limits` set. Of two, the one in money.
    pub fn budget_of(limits: &Limits) -> Option<Self> {
        limits.budget_usd.map(Self::Usd).or(limits.budget.map(Self::Tokens))
    }

    /// Itself, if it is in tokens.
    pub fn tokens(self) -> Option<Tokens> {
        if let Self::Tokens(tokens) = self { Some(tokens) } else { None }
    }

    /// Itself, if it is in money.
    pub fn usd(self) -> Option<Dollars> {
        if let Self::Usd(usd) = self { Some(usd) } else { None }
    }

    /// The bare number, which the plan reckons with: tokens, or billionths of a dollar.
    pub(super) fn units(self) -> f64 {
        let (Self::Tokens(Tokens(units)) | Self::Usd(Dollars(units))) = self;
        units as f64
    }

    /// So many of the same units, rounded down.
    pub(super) fn with_units(self, units: f64) -> Self {
        match self {
            Self::Tokens(_) => Self::Tokens(Tokens(units as u64)),
            Self::Usd(_) => Self::Usd(Dollars(units as u64)),
        }
    }

    /// Without the word `tokens`, to stand before another amount.
    pub fn figure(self) -> String {
        self.tokens().map_or_else(|| self.to_string(), |tokens| tokens.to_string())
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(tokens) => write!(f, "{tokens} tokens"),
            Self::Usd(usd) => usd.fmt(f),
        }
    }
}

/// What was spent or lent, in both units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    /// In tokens.
    pub tokens: Tokens,
    /// In money, as far as prices were known.
    pub usd: Dollars,
}

impl Spend {
    pub(super) fn of(budget: Option<Amount>) -> Self {
        let (tokens, usd) = (budget.and_then(Amount::tokens), budget.and_then(Amount::usd));
        Self { tokens: tokens.unwrap_or_default(), usd: usd.unwrap_or_default() }
    }

    /// In the unit of `budget`.
    pub fn like(self, budget: Amount) -> Amount {
        match budget {
            Amount::Tokens(_) => Amount::Tokens(self.tokens),
            Amount::Usd(_) => Amount::Usd(self.usd),
        }
    }
}

impl Add for Spend {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens + other.tokens, usd: self.usd + other.usd }
    }
}

impl Sub for Spend {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { tokens: self.tokens - other.tokens, usd: self.usd - other.usd }
    }
}

/// What one token costs, in the units of a budget.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Rates {
    pub input: f64,
    pub cached: f64,
    pub output: f64,
}

impl Rates {
    /// The most that a request costs, which is with nothing cached.
    pub fn of(self, input: Tokens, reply: Tokens) -> f64 {
        (input.0 as f64 * self.input + reply.0 as f64 * self.output).ceil()
    }
}

/// What the latest requests say about the next ones. The plan, which must hold if the cache misses, uses none of it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Trend {
    /// The start of the history that has been sent as it stands, and so may be cached.
    pub sent: Tokens,
    /// The share of that which the provider reads from its cache.
    hit_rate: f64,
    /// The latest reply.
    reply: Tokens,
    pub requests: u64,
    /// Those of them since the history was last shortened.
    pub since_fold: u64,
}

/// What one miss leaves of the hit rate. A cache that works still misses now and then.
const AFTER_A_MISS: f64 = 0.75;

impl Trend {
    pub fn record(&mut self, usage: crate::Usage) {
        if self.sent > Tokens(0) {
            self.hit_rate =
                (usage.cached.0 as f64 / self.sent.0 as f64).clamp(self.hit_rate * AFTER_A_MISS, 1.0);
        }
        (self.sent, self.reply, self.requests) = (usage.input, usage.output, self.requests + 1);
        self.since_fold += 1;
    }

    /// What a token of the history is likely to cost each time that it is sent again.
    pub fn resending(&self, rates: Rates) -> f64 {
        self.hit_rate * rates.cached + (1.0 - self.hit_rate) * rates.input
    }

    /// What a request that sends `history` is likely to cost.
    pub fn turn_cost(&self, rates: Rates, history: Tokens) -> f64 {
        let again = self.sent.min(history);
        again.0 as f64 * self.resending(rates)
            + (history - again).0 as f64 * rates.input
            + self.reply.0 as f64 * rates.output
    }
}
