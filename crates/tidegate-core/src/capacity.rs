//! The size that a capture's memory is planned for.

use crate::Limits;

/// Text rarely has more bytes than this for each token.
const BYTES_PER_TOKEN: usize = 8;
/// A line and its break cost at least this much.
const TOKENS_PER_LINE: usize = 2;
/// Places in held text are 32-bit numbers, and up to four times this much is held.
const MOST_BYTES: usize = 1 << 29;

/// A document in a string of a document is common. Each level takes memory of its own.
const DEEPEST_DOCUMENT: u8 = 2;

/// How much text the largest possible result could show.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub bytes: usize,
    pub lines: usize,
    /// How many JSON strings the text stands in.
    depth: u8,
}

impl Capacity {
    pub(crate) fn of(limits: &Limits) -> Self {
        let tokens = limits.max_output_tokens.as_usize();
        let bytes =
            limits.max_output_bytes.as_usize().min(tokens.saturating_mul(BYTES_PER_TOKEN)).min(MOST_BYTES);
        Self { bytes, lines: (tokens / TOKENS_PER_LINE).min(bytes / BYTES_PER_TOKEN), depth: 0 }
    }

    /// The capacity for a string of a JSON document. None if the text is itself too deep in strings to be read as one.
    pub(crate) fn inside_string(self) -> Option<Self> {
        (self.depth < DEEPEST_DOCUMENT).then_some(Self { depth: self.depth + 1, ..self })
    }
}
