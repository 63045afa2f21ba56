//! One transaction on a run.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidegate::Spend;

use crate::{Accounts, AccountsError, Change, Key, Pool, Snapshot};

/// The version of a run's state. docs/formats.md describes it.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct State<P> {
    version: u32,
    pool: P,
    /// The caller's own, which other callers leave as it is.
    own: Option<Box<RawValue>>,
}

/// The event that a lease has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lapse {
    /// Whose.
    pub lapsed: String,
    /// What it may have spent, and was charged.
    pub charged: Spend,
}

/// A run while it is locked.
#[derive(Debug)]
#[non_exhaustive]
pub struct Run {
    /// Its budget. Leases that have ended are charged already.
    pub pool: Pool,
    /// Nothing was stored under its name.
    pub is_new: bool,
    /// The time since 1970 by the storage's clock.
    pub now: Duration,
    /// The result under each key that was asked for.
    pub remembered: Vec<Option<Vec<u8>>>,
    own: Option<Box<RawValue>>,
    change: Change,
}

impl Run {
    /// Runs `work` on the run of this name, under its lock. Its changes are stored together, unless it fails.
    pub fn update<T, E: From<AccountsError>>(
        accounts: &dyn Accounts,
        name: &str,
        keys: &[Key],
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut work, mut result) = (Some(work), None);
        accounts.update(name, keys, &mut |snapshot| {
            let work = work.take()?;
            let done = Self::open(snapshot).map_err(E::from).and_then(|mut run| {
                let value = work(&mut run)?;
                Ok((value, run.close()?))
            });
            let mut change = None;
            result = Some(done.map(|(value, changed)| {
                change = Some(changed);
                value
            }));
            change
        })?;
        result.unwrap_or_else(|| {
            Err(AccountsError::unavailable(name, "the storage did not show the run").into())
        })
    }

    /// The run as it stands, if there is one. Nothing is stored.
    pub fn read(accounts: &dyn Accounts, name: &str) -> Result<Option<Self>, AccountsError> {
        let mut found = None;
        accounts.update(name, &[], &mut |snapshot| {
            found = snapshot.state.is_some().then(|| Self::open(snapshot));
            None
        })?;
        found.transpose()
    }

    /// What the caller keeps with the run, beside its budget.
    pub fn own<T: DeserializeOwned + Default>(&self) -> Result<T, AccountsError> {
        Ok(self.own.as_ref().map(|own| serde_json::from_str(own.get())).transpose()?.unwrap_or_default())
    }

    /// Replaces that.
    pub fn set_own(&mut self, own: &impl Serialize) -> Result<(), AccountsError> {
        self.own = Some(serde_json::value::to_raw_value(own)?);
        Ok(())
    }

    /// Adds an event, as JSON.
    pub fn log(&mut self, event: &impl Serialize) -> Result<(), AccountsError> {
        self.change.events.push(serde_json::to_string(event)?);
        Ok(())
    }

    /// Remembers a result, unless its key has one.
    pub fn remember(&mut self, key: Key, result: impl Into<Vec<u8>>) {
        self.change.remember.push((key, result.into()));
    }

    fn open(Snapshot { state, remembered, now }: Snapshot) -> Result<Self, AccountsError> {
        let is_new = state.is_none();
        let (pool, own) = state.map(|state| parse(&state)).transpose()?.unwrap_or_default();
        let mut run = Self { pool, is_new, now, remembered, own, change: Change::default() };
        for (lapsed, charged) in run.pool.advance(now) {
            tracing::debug!(lapsed, charged = charged.tokens.0, "a lease has ended");
            run.log(&Lapse { lapsed, charged })?;
        }
        Ok(run)
    }

    fn close(self) -> Result<Change, AccountsError> {
        let state = serde_json::to_vec(&State { version: VERSION, pool: self.pool, own: self.own })?;
        Ok(Change { state, ..self.change })
    }
}

fn parse(state: &[u8]) -> Result<(Pool, Option<Box<RawValue>>), AccountsError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice::<State<Pool>>(state) {
        Ok(State { version: VERSION, pool, own }) => Ok((pool, own)),
        Ok(State { version, .. }) => Err(AccountsError::Newer(version)),
        Err(error) => Err(match serde_json::from_slice(state) {
            Ok(Versioned { version }) if version != VERSION => AccountsError::Newer(version),
            _ => error.into(),
        }),
    }
}
