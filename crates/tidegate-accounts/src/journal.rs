//! A member's events on their way to its run, and the thread that keeps its lease alive.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidegate::{Spend, Usage};

use crate::{Accounts, AccountsError, Run, SharedRun};

/// A lease is renewed this many times in its term, so that it survives some failures.
const RENEWALS: u32 = 4;
/// How long an event waits for a step to take it along.
const FLUSH_EVERY: Duration = Duration::from_secs(2);
/// How many events are read at once.
const PAGE: usize = 2000;

/// The event that a member's request was charged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Charge {
    /// What the provider billed.
    pub usage: Usage,
    /// The provider gave no usage, so the figures are ours.
    pub estimated: bool,
    /// What it counted for.
    pub charged: Spend,
}

/// A member's event, as it is stored.
#[derive(Debug, Serialize, Deserialize)]
struct Numbered {
    member: String,
    /// Counted from 1. A commit whose answer was lost is repeated, and readers skip what they have seen.
    number: u64,
    event: Box<RawValue>,
}

/// Takes a member's events, which are stored with its next step. Clones write to the same queue.
#[derive(Clone, Debug)]
pub struct Journal(Arc<Queue>);

#[derive(Debug)]
struct Queue {
    member: String,
    /// How many events there have been, and those that are not known to be stored.
    waiting: Mutex<(u64, VecDeque<Numbered>)>,
}

impl Journal {
    pub(crate) fn new(member: &str) -> Self {
        Self(Arc::new(Queue { member: member.to_owned(), waiting: Mutex::default() }))
    }

    /// Adds an event, as JSON. This does not block.
    pub fn log(&self, event: &impl Serialize) {
        let Ok(event) = serde_json::value::to_raw_value(event) else { return };
        let (count, waiting) = &mut *self.waiting();
        *count += 1;
        waiting.push_back(Numbered { member: self.0.member.clone(), number: *count, event });
    }

    /// Shows each event of a run's members to `take`, once and in order: the member's name, and the JSON.
    pub fn read(
        accounts: &dyn Accounts,
        run: &str,
        mut take: impl FnMut(&str, &str),
    ) -> Result<(), AccountsError> {
        let mut seen = HashMap::<String, u64>::new();
        for skip in (0..).step_by(PAGE) {
            let lines = accounts.events(run, skip, PAGE)?;
            for line in &lines {
                if let Ok(Numbered { member, number, event }) = serde_json::from_str(line) {
                    let latest = seen.entry(member.clone()).or_default();
                    if number > *latest {
                        *latest = number;
                        take(&member, event.get());
                    }
                }
            }
            if lines.len() < PAGE {
                break;
            }
        }
        Ok(())
    }

    /// One transaction on a run that has begun, which takes the waiting events along.
    pub(crate) fn update<T>(
        &self,
        shared: &SharedRun,
        work: impl FnOnce(&mut Run) -> Result<T, AccountsError>,
    ) -> Result<T, AccountsError> {
        let (value, stored) = Run::update(&*shared.accounts, &shared.name, &[], |run| {
            // To begin it again would be to spend its budget twice.
            if run.is_new {
                return Err(AccountsError::Gone(shared.name.clone()));
            }
            let value = work(run)?;
            let (count, waiting) = &*self.waiting();
            waiting.iter().try_for_each(|event| run.log(event)).map(|()| (value, *count))
        })?;
        self.waiting().1.retain(|event| event.number > stored);
        Ok(value)
    }

    fn waiting(&self) -> MutexGuard<'_, (u64, VecDeque<Numbered>)> {
        self.0.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Renews a member's lease and stores its events, until it is dropped.
#[derive(Debug)]
pub(crate) struct Heartbeat {
    _running: mpsc::Sender<()>,
}

impl Heartbeat {
    pub fn start(shared: SharedRun, journal: Journal) -> Self {
        let (running, stopped) = mpsc::channel();
        let beat = move || {
            let (interval, mut renewed) = (shared.lease / RENEWALS, Instant::now());
            while stopped.recv_timeout(interval.min(FLUSH_EVERY)) == Err(RecvTimeoutError::Timeout) {
                let is_due = renewed.elapsed() >= interval || !journal.waiting().1.is_empty();
                let renew = |run: &mut Run| Ok(run.pool.renew(&journal.0.member, shared.lease));
                if is_due && journal.update(&shared, renew).is_ok() {
                    renewed = Instant::now();
                }
            }
        };
        // Without it the lease may end, which the member's next step puts right.
        drop(std::thread::Builder::new().name("lease".into()).spawn(beat));
        Self { _running: running }
    }
}
