//! A result between capture and history.

use std::fmt;
use std::sync::{Mutex, OnceLock};

use crate::locking::lock;
use crate::recorder::Raw;
use crate::{Bounded, Draft, Draw, Gate, Limits, Room, Saved, Stream, Tokens};

/// A captured result whose size is not settled yet. A ledger can ask what it wants, then grant less.
pub struct Pending {
    gate: Gate,
    draft: Draft,
    raw: Mutex<[Raw; 2]>,
    wanted: OnceLock<Tokens>,
}

impl Pending {
    pub(crate) fn new(gate: Gate, draft: Draft, raw: [Raw; 2]) -> Self {
        Self { gate, draft, raw: Mutex::new(raw), wanted: OnceLock::new() }
    }

    /// A result that pages or folds for itself, and saves for itself if at all.
    pub fn drawn(gate: &Gate, source: impl Draw + 'static) -> Self {
        Self::new(gate.clone(), Draft::drawn(source), [Raw::Lost, Raw::Lost])
    }

    /// The same result under another gate, whose cap is no larger than the one it was captured under.
    #[cfg(feature = "tools")]
    pub(crate) fn under(self, gate: &Gate) -> Self {
        Self { gate: gate.clone(), wanted: OnceLock::new(), ..self }
    }

    /// Adds a line of ours, such as a budget warning, to the end of the result and inside its cap.
    pub fn note(&mut self, note: impl AsRef<str>) {
        self.draft.note(note.as_ref());
        self.wanted.take();
    }

    /// Adds a fact of ours, such as where else the whole text is, to the notice of a captured text. A small result
    /// leaves it out.
    pub fn fact(&mut self, fact: impl Into<String>) {
        self.draft.fact(fact.into());
        self.wanted.take();
    }

    /// The cap that this result was captured under.
    pub fn cap(&self) -> Tokens {
        self.gate.limits().max_output_tokens
    }

    /// What the result takes at its full cap. Nothing is saved by asking.
    pub fn wanted(&self) -> Tokens {
        *self.wanted.get_or_init(|| self.trial().tokens())
    }

    fn trial(&self) -> Bounded {
        self.draft.render(self.cap(), self.gate.limits(), self.gate.recalls_by(), |_| Saved::typical())
    }

    /// Adds a note if the tool's text imitates one of the ledger's: in `shown`, or else at the full cap.
    pub(crate) fn expose_imitation(&mut self, shown: Option<&Bounded>) -> bool {
        let trial = shown.is_none().then(|| self.trial());
        let exposed = shown.or(trial.as_ref()).is_some_and(|shown| self.draft.expose_imitation(shown));
        self.wanted = trial.filter(|_| !exposed).map(|trial| trial.tokens().into()).unwrap_or_default();
        exposed
    }

    /// The result within a ledger's allowance, or in the fewest tokens that keep it truthful.
    pub(crate) fn render_granted(&self, allowance: Tokens) -> Bounded {
        let allowance = allowance.max(self.draft.least(self.gate.limits())).min(self.cap());
        // A smaller room would choose other lines, even if all of these fit it.
        let full =
            (allowance >= self.wanted()).then(|| self.bounded()).filter(|full| full.tokens() <= allowance);
        full.unwrap_or_else(|| self.render(allowance))
    }

    /// The result in at most `tokens`. The raw bytes of a stream that loses anything are saved.
    pub fn render(&self, tokens: Tokens) -> Bounded {
        self.render_under(tokens, self.gate.limits())
    }

    fn render_under(&self, tokens: Tokens, limits: &Limits) -> Bounded {
        let result = self.draft.render(tokens, limits, self.gate.recalls_by(), |stream| self.save(stream));
        tracing::debug!(
            cap = tokens.0,
            bytes = result.text().len(),
            truncated = result.truncated(),
            id = result.id(),
            "made a result"
        );
        result
    }

    /// The same, for a result that shares the byte limit too with others.
    pub fn render_within(&self, room: &Room) -> Bounded {
        let mut limits = self.gate.limits().clone();
        limits.max_output_bytes = limits.max_output_bytes.min(room.bytes);
        self.render_under(room.tokens, &limits)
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
