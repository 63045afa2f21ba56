//! The front door: limits, a store, and the calls that bound things.

use std::io::{self, Read};
use std::sync::Arc;

use crate::redact::Keys;
use crate::store::Save;
use crate::{Bounded, Limits, Pending, RecallBy, Recorder, Saved, Store, count_newlines};

/// One read from a pipe or a file.
pub(crate) const READ_SIZE: usize = 256 << 10;

/// Bounds results under one set of limits, and saves what it cuts. Cheap to clone and safe to share.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    limits: Arc<Limits>,
    store: Store,
    recall_by: Arc<RecallBy>,
    keys: Keys,
}

impl Gate {
    /// A gate with these limits and the user's store.
    pub fn new(limits: Limits) -> Self {
        Self {
            store: Store::default().under(&limits),
            limits: Arc::new(limits),
            recall_by: Arc::default(),
            keys: Keys::default(),
        }
    }

    /// This gate with other limits.
    pub fn with_limits(&self, limits: Limits) -> Self {
        Self { store: self.store.clone().under(&limits), limits: Arc::new(limits), ..self.clone() }
    }

    /// This gate with another store.
    pub fn with_store(&self, store: Store) -> Self {
        Self { store: store.under(&self.limits), ..self.clone() }
    }

    /// This gate, with notices that name another way of recall than the `tidegate` command.
    pub fn recall_by(&self, by: RecallBy) -> Self {
        Self { recall_by: Arc::new(by), ..self.clone() }
    }

    /// This gate, striking `key` from all that it captures and saves. Text that [cannot be a key](crate::is_key)
    /// is left alone.
    pub fn hide_key(&self, key: &str) -> Self {
        let mut gate = self.clone();
        gate.keys.add(key);
        gate
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Where cut output is saved.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The way of recall that notices name.
    pub fn recalls_by(&self) -> &RecallBy {
        &self.recall_by
    }

    /// Bounds a string or bytes.
    pub fn cap(&self, output: impl AsRef<[u8]>) -> Bounded {
        self.capture(output).bounded()
    }

    /// Bounds all that `reader` gives, in fixed memory.
    pub fn cap_reader(&self, reader: impl Read) -> io::Result<Bounded> {
        let mut recorder = self.record();
        recorder.read_from(reader)?;
        Ok(recorder.finish().bounded())
    }

    /// Captures a string or bytes, to be rendered once its allowance is known.
    pub fn capture(&self, output: impl AsRef<[u8]>) -> Pending {
        let mut recorder = self.record();
        recorder.push(output.as_ref());
        recorder.finish()
    }

    /// Starts to capture a stream that arrives in pieces.
    pub fn record(&self) -> Recorder {
        Recorder::new(self, self.limits.max_output_bytes)
    }

    /// Saves bytes for recall without showing them.
    pub fn save(&self, output: impl AsRef<[u8]>) -> Saved {
        let output = self.keys.strike(output.as_ref());
        let newlines = match encoding_rs::Encoding::for_bom(&output) {
            Some((encoding, 2)) => count_newlines(encoding.decode(&output).0.as_bytes()),
            _ => count_newlines(&output),
        };
        self.begin_save(&output).map_or(Saved::Nothing, |save| save.finish(newlines).keep())
    }

    pub(crate) fn begin_save(&self, first: &[u8]) -> io::Result<Save> {
        Save::begin(&self.store, &self.limits, first)
    }
}

impl Recorder {
    /// Takes all that `reader` gives. After an error, what came before it is still recorded.
    pub fn read_from(&mut self, mut reader: impl Read) -> io::Result<()> {
        let mut buffer = vec![0; READ_SIZE];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(read) => self.push(&buffer[..read]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => (),
                Err(error) => return Err(error),
            }
            if self.id().is_some() {
                self.tick();
            }
        }
    }
}
