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
        let o200k = || o200k::count(text);
        match self {
            Self::O200k => Tokens(o200k()),
            Self::Claude => Tokens((o200k() * 165).div_ceil(100)),
            Self::Gemini => {
                // o200k has already paid 1.55 for up to three digits.
                let digits = text.bytes().filter(u8::is_ascii_digit).count() as u64;
                Tokens((o200k() * 155 + digits * 49).div_ceil(100))
            }
            Self::Custom(counter) => counter.count(text),
        }
    }

    /// Whether `text` costs at most `limit`. Short text is not counted at all, and long text only until it
    /// is clearly over.
    pub fn fits(&self, text: &str, limit: Tokens) -> bool {
        let most_per_byte = match self {
            Self::O200k => 1,
            Self::Claude => 2,
            Self::Gemini => 3,
            Self::Custom(_) => return self.count(text) <= limit,
        };
        if text.len() as u64 * most_per_byte <= limit.0 {
            return true;
        }
        let probe = &text[..text.floor_char_boundary(limit.as_usize().saturating_mul(8))];
        // The rest of the text can merge with the probe's last few tokens only.
        if probe.len() < text.len() && self.count(probe) > limit + Tokens(64) {
            return false;
        }
        self.count(text) <= limit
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
