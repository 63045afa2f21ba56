//! A result between capture and history.

use std::fmt;
use std::sync::Mutex;

use crate::locking::lock;
use crate::recorder::Raw;
use crate::{Bounded, Draft, Draw, Gate, Room, Saved, Stream, Tokens};

/// A captured result whose size is not settled yet. A ledger can ask what it wants, then grant less.
pub struct Pending {
    gate: Gate,
    draft: Draft,
    raw: Mutex<[Raw; 2]>,
}

impl Pending {
    pub(crate) fn new(gate: Gate, draft: Draft, raw: [Raw; 2]) -> Self {
        Self { gate, draft, raw: Mutex::new(raw) }
    }

    /// A result that pages or folds for itself, and saves for itself if at all.
    pub fn drawn(gate: &Gate, source: impl Draw + 'static) -> Self {
        Self::new(gate.clone(), Draft::drawn(source), [Raw::Lost, Raw::Lost])
    }

    /// The same result under another gate, whose cap is no larger than the one it was captured under.
    #[cfg(feature = "tools")]
    pub(crate) fn under(self, gate: &Gate) -> Self {
        Self { gate: gate.clone(), ..self }
    }

    /// Adds a line of ours, such as a budget warning, to the end of the result and inside its cap.
    pub fn note(&mut self, note: impl AsRef<str>) {
        self.draft.note(note.as_ref());
    }

    pub(crate) fn notes(&self) -> &str {
        self.draft.notes()
    }

    /// The cap that this result was captured under.
    pub fn cap(&self) -> Tokens {
        self.gate.limits().max_output_tokens
    }

    /// The smallest grant with which the result is as full as its cap allows. Nothing is saved by asking.
    pub fn wanted(&self) -> Tokens {
        let trial =
            self.draft.render(self.cap(), self.gate.limits(), self.gate.recalls_by(), |_| Saved::Nothing);
        // A cut result is drawn with some slack, and its notice will name an id.
        let slack = if trial.truncated() { Tokens(100) + Tokens(trial.tokens().0 / 8) } else { Tokens(0) };
        let joint = Tokens(if trial.stderr().is_empty() { 0 } else { 8 });
        (trial.tokens() + slack + joint).min(self.cap())
    }

    /// The result in at most `tokens`. The raw bytes of a stream that loses anything are saved.
    pub fn render(&self, tokens: Tokens) -> Bounded {
        self.draft.render(tokens, self.gate.limits(), self.gate.recalls_by(), |stream| self.save(stream))
    }

    /// The same, for a result that shares the byte limit too with others.
    pub fn render_within(&self, room: &Room) -> Bounded {
        let mut limits = self.gate.limits().clone();
        limits.max_output_bytes = limits.max_output_bytes.min(room.bytes);
        self.draft.render(room.tokens, &limits, self.gate.recalls_by(), |stream| self.save(stream))
    }

    /// The result at its full cap.
    pub fn bounded(&self) -> Bounded {
        self.render(self.cap())
    }

    /// Saves a stream's raw bytes whether or not a result cuts them.
    pub fn save(&self, stream: Stream) -> Saved {
        lock(&self.raw)[stream as usize].keep(&self.gate)
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("cap", &self.cap()).finish_non_exhaustive()
    }
}
