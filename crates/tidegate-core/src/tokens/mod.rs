//! Counting tokens.

mod o200k;
mod slots;

use std::fmt;
use std::sync::Arc;

use crate::{Setting, Tokens};

/// An embedder's own way to count tokens.
pub trait CountTokens: Send + Sync {
    /// The tokens that `text` costs.
    fn count(&self, text: &str) -> Tokens;
}

impl<F: Fn(&str) -> Tokens + Send + Sync> CountTokens for F {
    fn count(&self, text: &str) -> Tokens {
        self(text)
    }
}

/// Whose tokens the limits are measured in.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Tokenizer {
    /// OpenAI's `o200k_base`, exact.
    #[default]
    O200k,
    /// An upper estimate for Claude, whose tokenizer is not public: 1.65 times o200k.
    Claude,
    /// An upper estimate for Gemini: 1.55 times o200k, with each digit a token.
    Gemini,
    /// The embedder's own.
    Custom(Arc<dyn CountTokens>),
}

impl Tokenizer {
    /// The tokens that `text` costs.
    pub fn count(&self, text: &str) -> Tokens {
        match self.estimate(text) {
            Ok((per_token, more)) => Tokens((o200k::count(text) * per_token + more).div_ceil(100)),
            Err(counter) => counter.count(text),
        }
    }

    /// Whether `text` costs at most `limit`. It is counted only until that is known.
    pub fn fits(&self, text: &str, limit: Tokens) -> bool {
        match self.estimate(text) {
            Ok((per_token, more)) => (limit.0.saturating_mul(100).checked_sub(more))
                .is_some_and(|left| o200k::fits(text, Tokens(left / per_token).as_usize())),
            Err(counter) => counter.count(text) <= limit,
        }
    }

    /// In hundredths of a token: what each o200k token of `text` costs, and what the whole costs beyond that. Else the
    /// counter to ask.
    fn estimate(&self, text: &str) -> Result<(u64, u64), &dyn CountTokens> {
        match self {
            Self::O200k => Ok((100, 0)),
            Self::Claude => Ok((165, 0)),
            // o200k has already paid 1.55 for up to three digits.
            Self::Gemini => Ok((155, 49 * text.bytes().filter(u8::is_ascii_digit).count() as u64)),
            Self::Custom(counter) => Err(&**counter),
        }
    }
}

impl Setting for Tokenizer {
    const FORM: &'static str = "o200k, claude or gemini";

    fn read(text: &str) -> Option<Self> {
        [Self::O200k, Self::Claude, Self::Gemini]
            .into_iter()
            .find(|t| t.write().eq_ignore_ascii_case(text.trim()))
    }

    fn write(&self) -> String {
        match self {
            Self::O200k => "o200k",
            Self::Claude => "claude",
            Self::Gemini => "gemini",
            Self::Custom(_) => "custom",
        }
        .to_owned()
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.write())
    }
}
