//! The limits that a ledger keeps, in a form that can be saved.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::budget::{Amount, Rates, Spend};
use super::{LedgerError, Usage};
use crate::{Limits, Price, Setting, Share, Tokenizer, Tokens};

/// The version of a saved ledger. docs/formats.md describes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Version;

const VERSION: u32 = 1;

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        VERSION.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match u32::deserialize(from)? {
            VERSION => Ok(Self),
            other => {
                Err(D::Error::custom(format!("the ledger has version {other}, which needs a newer tidegate")))
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Policy {
    pub price: Option<Price>,
    pub warn_at: Share,
    pub cached_weight: Share,
    pub max_turn_tokens: Tokens,
    pub max_reply_tokens: Tokens,
    #[serde(serialize_with = "by_name", deserialize_with = "from_name")]
    pub tokenizer: Tokenizer,
}

impl Policy {
    pub fn of(limits: &Limits) -> Self {
        let Limits { price, warn_at, cached_weight, max_turn_tokens, max_reply_tokens, .. } = *limits;
        Self {
            price,
            warn_at,
            cached_weight,
            max_turn_tokens,
            max_reply_tokens,
            tokenizer: limits.tokenizer.clone(),
        }
    }

    /// What a request with this usage counts for.
    pub fn charge(&self, usage: Usage) -> Spend {
        let cached = usage.cached.min(usage.input);
        let weighted = Tokens((cached.0 as f64 * self.cached_weight.0).ceil() as u64);
        let usd = self.price.map(|price| price.of(usage)).unwrap_or_default();
        Spend { tokens: usage.input - cached + weighted + usage.output, usd }
    }

    /// In the unit of `budget`.
    pub fn rates(&self, budget: Amount) -> Result<Rates, LedgerError> {
        let [input, cached, output] = match budget {
            Amount::Tokens(_) => [1.0, self.cached_weight.0, 1.0],
            Amount::Usd(_) => self.price.ok_or(LedgerError::NoPrice)?.per_token(),
        };
        Ok(Rates { input, cached, output })
    }
}

fn by_name<S: Serializer>(tokenizer: &Tokenizer, serializer: S) -> Result<S::Ok, S::Error> {
    tokenizer.write().serialize(serializer)
}

/// The default stands in for a custom one.
fn from_name<'de, D: Deserializer<'de>>(from: D) -> Result<Tokenizer, D::Error> {
    Ok(Tokenizer::read(&String::deserialize(from)?).unwrap_or_default())
}
