//! What the workers of one run share.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tidegate::{Cancel, Claims};
use tidegate_accounts::Journal;
use tokio_util::sync::CancellationToken;

use crate::transcript::Entry;
use crate::{Agent, Event, Record, TranscriptFile};

pub(crate) struct Tree<'a> {
    pub agent: &'a Agent,
    /// Children that are running.
    pub children: AtomicUsize,
    /// Tells one run's requests from another's in a provider's cache.
    pub id: u64,
    /// Nothing more is to be done, not even a report.
    pub cancelled: CancellationToken,
    /// The work is over, by cancellation or at the deadline.
    pub over: CancellationToken,
    /// The same for tools, which block.
    pub tools: Cancel,
    claims: Mutex<Claims>,
    transcript: Option<TranscriptFile>,
    /// Where events go besides the watcher, if the run is shared.
    journal: Option<Journal>,
    began: Instant,
}

impl<'a> Tree<'a> {
    pub fn new(agent: &'a Agent, transcript: Option<TranscriptFile>, journal: Option<Journal>) -> Self {
        Self {
            agent,
            children: AtomicUsize::new(0),
            id: RandomState::new().hash_one(()),
            cancelled: CancellationToken::new(),
            over: CancellationToken::new(),
            tools: Cancel::new(),
            claims: Mutex::default(),
            transcript,
            journal,
            began: Instant::now(),
        }
    }

    pub fn claims(&self) -> MutexGuard<'_, Claims> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tell(&self, worker: &str, event: Event) {
        let ms = self.began.elapsed().as_millis() as u64;
        let record = Record { ms, worker: worker.to_owned(), event };
        self.journal.iter().for_each(|journal| journal.log(&record));
        (self.agent.watcher)(record);
    }

    pub fn write(&self, worker: &str, entry: &Entry) {
        self.transcript.iter().for_each(|file| file.write(worker, entry, &self.agent.model));
    }

    /// The start of a model's or a provider's text, fit for a log or a terminal.
    pub fn brief(&self, text: &str, width: usize) -> String {
        crate::log::one_line(&self.agent.model.redact(text), width)
    }

    pub fn end_work(&self) {
        self.over.cancel();
        self.tools.cancel();
    }

    pub fn cancel(&self) {
        self.cancelled.cancel();
        self.end_work();
    }
}

/// A run whose future is dropped leaves no command running.
impl Drop for Tree<'_> {
    fn drop(&mut self) {
        self.tools.cancel();
    }
}
