//! Money, and what a provider charges for tokens.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::{Grouped, Setting, Usage};

/// Billionths of a dollar in a dollar. The cheapest token costs a few of them.
const NANOS: f64 = 1e9;
/// A price is for this many tokens.
const PRICED_TOKENS: f64 = 1e6;
/// No budget or price is as high, and sums of such amounts still fit.
const MOST_DOLLARS: f64 = 1e6;

/// An amount of money. It is held in whole billionths, so sums are exact, and is serialised as a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Dollars(pub(crate) u64);

impl From<f64> for Dollars {
    fn from(dollars: f64) -> Self {
        Self((dollars * NANOS).round() as u64)
    }
}

impl From<Dollars> for f64 {
    fn from(amount: Dollars) -> Self {
        amount.0 as f64 / NANOS
    }
}

impl Add for Dollars {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Dollars {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Dollars {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Dollars {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self(0), Add::add)
    }
}

/// In cents, or with two more digits where those would say too little: `$1,250.00`, `$0.0042`.
impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let cents = (dollars * 100.0).round() as u64;
        f.pad(&match dollars < 1.0 && !self.0.is_multiple_of(NANOS as u64 / 100) {
            true => format!("${dollars:.4}"),
            false => format!("${}.{:02}", Grouped(cents / 100), cents % 100),
        })
    }
}

/// A plain decimal number, with or without a dollar sign before it.
fn dollars(text: &str) -> Option<f64> {
    let number = text.trim().strip_prefix('$').unwrap_or(text).trim();
    let is_plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
    number.parse().ok().filter(|dollars| is_plain && *dollars <= MOST_DOLLARS)
}

impl Setting for Dollars {
    const FORM: &'static str = "dollars, such as '$2.50'";

    /// The sign is needed, to tell money from tokens.
    fn read(text: &str) -> Option<Self> {
        let text = text.trim();
        let number = text.strip_prefix('$').or_else(|| text.strip_suffix('$'))?;
        dollars(number).map(Self::from)
    }

    fn write(&self) -> String {
        format!("${}", f64::from(*self))
    }
}

/// What a model costs, in dollars for a million tokens. Written as `3,0.30,15`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    /// Input that is not read from the cache.
    pub input: f64,
    /// Input that is.
    pub cached: f64,
    /// Output, reasoning included.
    pub output: f64,
}

impl Price {
    /// What a request costs.
    pub fn of(&self, usage: Usage) -> Dollars {
        let (cached, [input_rate, cached_rate, output_rate]) =
            (usage.cached.min(usage.input), self.per_token());
        let fresh = (usage.input - cached).0 as f64 * input_rate;
        Dollars((fresh + cached.0 as f64 * cached_rate + usage.output.0 as f64 * output_rate).round() as u64)
    }

    /// Input, cached input and output, in the billionths that [`Dollars`] holds.
    pub(crate) fn per_token(&self) -> [f64; 3] {
        [self.input, self.cached, self.output].map(|price| price * NANOS / PRICED_TOKENS)
    }
}

impl Setting for Price {
    const FORM: &'static str = "IN,CACHED,OUT in dollars for a million tokens, such as 3,0.30,15, with IN and OUT above 0 and CACHED at most IN";

    /// Brackets are allowed, as Python writes a tuple.
    fn read(text: &str) -> Option<Self> {
        let prices: Vec<f64> =
            text.trim().trim_matches(['(', ')', '[', ']']).split(',').map(dollars).collect::<Option<_>>()?;
        let [input, cached, output] = prices[..] else { return None };
        (input > 0.0 && output > 0.0 && cached <= input).then_some(Self { input, cached, output })
    }

    fn write(&self) -> String {
        format!("{},{},{}", self.input, self.cached, self.output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tokens;

    #[test]
    fn money_is_read_as_people_type_it_and_shown_to_a_useful_digit() {
        let shown = |text| Dollars::read(text).map(|amount| amount.to_string());
        assert_eq!([" $2", "2$", "$ 2.00"].map(shown), [(); 3].map(|()| Some("$2.00".to_owned())));
        assert_eq!([shown("$1250").unwrap(), shown("$.0042").unwrap()], ["$1,250.00", "$0.0042"]);
        assert_eq!(["2", "$-1", "$1,5", "$inf", "$"].map(shown), [const { None }; 5]);
    }

    #[test]
    fn a_price_has_three_parts() {
        let usage = Usage { cached: Tokens(900_000), ..Usage::new(1_000_000, 10_000) };
        assert_eq!(Price::read("$3, $0.30, $15").unwrap().of(usage), Dollars::from(0.72));
        assert_eq!(["3,15", "3,15,0.3", "3,0,3,15", "0,0,0", "3,x,15"].map(Price::read), [None; 5]);
    }
}
