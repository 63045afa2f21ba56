//! The space that a text must fit.

use crate::{Bytes, Limits, Tokenizer, Tokens};

/// A cap in tokens and in bytes, with the tokenizer that measures it.
#[derive(Clone, Debug)]
pub struct Room {
    /// The most tokens.
    pub tokens: Tokens,
    /// The most bytes.
    pub bytes: Bytes,
    /// Whose tokens they are.
    pub tokenizer: Tokenizer,
}

impl Room {
    /// The room of one result.
    pub fn of(limits: &Limits) -> Self {
        Self {
            tokens: limits.max_output_tokens,
            bytes: limits.max_output_bytes,
            tokenizer: limits.tokenizer.clone(),
        }
    }

    /// Whether `text` is within both caps.
    pub fn fits(&self, text: &str) -> bool {
        text.len() <= self.bytes.as_usize() && self.tokenizer.fits(text, self.tokens)
    }

    /// The room that is left beside `text`.
    pub fn less(&self, text: &str) -> Self {
        let (tokens, bytes) =
            (self.tokens - self.tokenizer.count(text), self.bytes - Bytes(text.len() as u64));
        Self { tokens, bytes, ..self.clone() }
    }

    /// This room times `factor`, rounded down.
    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |amount: u64| (amount as f64 * factor) as u64;
        Self { tokens: Tokens(scale(self.tokens.0)), bytes: Bytes(scale(self.bytes.0)), ..self.clone() }
    }

    /// By how much `texts` pass this room together, with a line break between each two. Nothing if they fit.
    pub fn excess<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Option<(Tokens, Bytes)> {
        let (mut tokens, mut bytes) = (Tokens(0), Bytes(0));
        for (at, text) in texts.into_iter().enumerate() {
            for text in [if at == 0 { "" } else { "\n" }, text] {
                (tokens, bytes) = (tokens + self.tokenizer.count(text), bytes + Bytes(text.len() as u64));
            }
        }
        (tokens > self.tokens || bytes > self.bytes).then_some((tokens - self.tokens, bytes - self.bytes))
    }

    /// Draws in this room, and then in smaller ones, until `draw` reports no [excess](Room::excess). Nothing if even
    /// an empty room is too much.
    ///
    /// Whoever draws prices the parts one by one, so the whole can be a little over. Each try takes off what the last
    /// one was over, doubled for every try before it: a small miss then costs few tokens, and a large one few tries.
    pub fn shrink_to_fit<T>(&self, mut draw: impl FnMut(&Self) -> (T, Option<(Tokens, Bytes)>)) -> Option<T> {
        let (mut room, mut factor) = (self.clone(), 1u64);
        loop {
            let (drawn, excess) = draw(&room);
            let Some((tokens, bytes)) = excess else { return Some(drawn) };
            if room.tokens.0 == 0 || room.bytes.0 == 0 {
                return None;
            }
            room.tokens -= Tokens(tokens.0.saturating_mul(factor));
            room.bytes -= Bytes(bytes.0.saturating_mul(factor));
            factor = factor.saturating_mul(2);
        }
    }

    /// The largest `n` up to `most` for which `draw(n)` fits, given that a larger `n` draws more; else 0.
    pub fn most<T: AsRef<str>>(&self, most: usize, mut draw: impl FnMut(usize) -> T) -> usize {
        largest(most, usize::MAX, |n| self.fits(draw(n).as_ref()))
    }

    /// The longest start of `text` that fits.
    pub fn clip<'a>(&self, text: &'a str) -> &'a str {
        let start = |len: usize| &text[..text.floor_char_boundary(len)];
        if self.fits(text) { text } else { start(self.most(text.len(), start)) }
    }

    /// The share of this room that `line` and its line break take.
    pub(crate) fn share(&self, line: &str) -> f32 {
        self.share_of(self.tokenizer.count(&[line, "\n"].concat()).0 as f32, line.len())
    }

    /// A guess at [`Room::share`] for a line of `len` bytes.
    pub(crate) fn guess(&self, len: usize) -> f32 {
        self.share_of(len as f32 / 3.3 + 1.0, len)
    }

    fn share_of(&self, tokens: f32, len: usize) -> f32 {
        (tokens / self.tokens.0.max(1) as f32).max((len + 1) as f32 / self.bytes.0.max(1) as f32)
    }
}

/// The largest `n` up to `most` that `fits`, or 0, to within one part in `precision`. It doubles before it
/// bisects, so no trial is far too large.
pub(crate) fn largest(most: usize, precision: usize, mut fits: impl FnMut(usize) -> bool) -> usize {
    let (mut fitting, mut too_many) = (0, None);
    loop {
        let trial = match too_many {
            None if fitting < most => most.min(fitting.saturating_mul(2).max(1)),
            Some(too_many) if too_many - fitting > (fitting / precision).max(1) => {
                fitting + (too_many - fitting) / 2
            }
            _ => return fitting,
        };
        if fits(trial) {
            fitting = trial;
        } else {
            too_many = Some(trial);
        }
    }
}
