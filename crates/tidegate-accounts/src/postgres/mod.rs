//! Accounts in PostgreSQL, which any number of machines share.
//!
//! A change is two round trips: one that locks and reads, and one that writes and commits. The connections are driven by
//! a thread of their own, so a call may come from any thread, inside an async runtime or not.

mod connect;
mod sql;

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use deadpool_postgres::{Object, Pool, PoolError};
use tidegate::DatabaseUrl;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::try_join;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};

use crate::accounts::{SWEEP_EVERY, millis, result_life};
use crate::{Accounts, AccountsError, Change, Key, Snapshot};

/// How long one exchange with the server may take, connecting included.
const PATIENCE: Duration = Duration::from_secs(5);

/// Accounts on a PostgreSQL server, of version 11 or later.
pub struct Postgres {
    url: DatabaseUrl,
    /// How long what is unused is kept, in milliseconds.
    keep: i64,
    pool: Pool,
    runtime: Handle,
    /// The schema was found to be ours, and nothing has failed since.
    is_checked: AtomicBool,
    /// When the next sweep is due.
    sweep_at: Mutex<Instant>,
    /// Dropping it ends the thread.
    _running: oneshot::Sender<()>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Server(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Pool(PoolError),
    #[error("no answer within {} s", PATIENCE.as_secs())]
    Silence,
    #[error("the schema is newer")]
    Newer(i32),
}

/// A connection that is closed unless it is given back, since it may be in the middle of a transaction.
struct Borrowed(Option<Object>);

impl Borrowed {
    fn client(&self) -> &Object {
        self.0.as_ref().expect("it has not been given back")
    }

    fn give_back(mut self) {
        self.0.take();
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.take().map(Object::take);
    }
}

impl Postgres {
    /// Connects at the first use, and creates the tables then. What is unused for the time of `keep` expires.
    pub fn new(url: &DatabaseUrl, keep: Duration) -> Result<Self, AccountsError> {
        let pool = connect::pool(url)?;
        let (running, stopped) = oneshot::channel();
        let start = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            thread::Builder::new().name("accounts".into()).spawn(move || runtime.block_on(stopped))?;
            io::Result::Ok(handle)
        };
        let runtime = start().map_err(|error| AccountsError::unavailable(url, error))?;
        let (is_checked, sweep_at) = (AtomicBool::new(false), Mutex::new(Instant::now()));
        Ok(Self {
            url: url.clone(),
            keep: millis(keep),
            pool,
            runtime,
            is_checked,
            sweep_at,
            _running: running,
        })
    }

    /// The same, or the one like it that this process has open. One that came through a fork has lost its thread.
    pub(crate) fn shared(url: &DatabaseUrl, keep: Duration) -> Result<Arc<Self>, AccountsError> {
        static OPEN: Mutex<Vec<(u32, Weak<Postgres>)>> = Mutex::new(Vec::new());
        let (mut open, process) = (OPEN.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        open.retain(|(owner, accounts)| *owner == process && accounts.strong_count() > 0);
        let is_alike = |other: &Arc<Self>| {
            other.keep == millis(keep)
                && other.url.to_string() == url.to_string()
                && other.url.parameters().eq(url.parameters())
        };
        if let Some(accounts) = open.iter().filter_map(|(_, accounts)| accounts.upgrade()).find(is_alike) {
            return Ok(accounts);
        }
        let accounts = Arc::new(Self::new(url, keep)?);
        open.push((process, Arc::downgrade(&accounts)));
        Ok(accounts)
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let _inside = self.runtime.enter();
        // The caller may be a task of another runtime, whose turn must not end while we block it.
        let work = tokio::task::coop::unconstrained(tokio::time::timeout(PATIENCE, work));
        pollster::block_on(work).unwrap_or(Err(Failure::Silence))
    }

    /// Takes a connection and runs `first` on it, which must be safe to repeat.
    fn begin<T>(
        &self,
        first: impl AsyncFn(&Object) -> Result<T, Failure>,
    ) -> Result<(Borrowed, T), AccountsError> {
        let attempt = || {
            self.wait(async {
                let borrowed = Borrowed(Some(self.pool.get().await.map_err(|error| match error {
                    PoolError::Backend(error) => Failure::Server(error),
                    error => Failure::Pool(error),
                })?));
                self.check_schema(borrowed.client()).await?;
                first(borrowed.client()).await.map(|value| (borrowed, value))
            })
        };
        let had_idle = self.pool.status().available > 0;
        let begun = match attempt() {
            // A connection can die unnoticed while it is idle, and then the others have too.
            Err(Failure::Server(_)) if had_idle => {
                self.forget_connections();
                attempt()
            }
            begun => begun,
        };
        begun.map_err(|failure| self.error(failure))
    }

    fn ask<T>(&self, work: impl AsyncFn(&Object) -> Result<T, Failure>) -> Result<T, AccountsError> {
        let (borrowed, value) = self.begin(work)?;
        borrowed.give_back();
        Ok(value)
    }

    async fn check_schema(&self, client: &Object) -> Result<(), Failure> {
        if !self.is_checked.load(Ordering::Relaxed) {
            // Each statement must see what another process created while this one waited for its turn.
            client.batch_execute(&format!("{}; {}; COMMIT", sql::BEGIN, sql::CREATE)).await?;
            let row = client.query_typed_one(sql::READ_VERSION, &[]).await?;
            // So a process that is short-lived seldom opens a second connection for a sweep.
            let since = Duration::from_millis(row.try_get::<_, i64>(1)?.unsigned_abs());
            if let Ok(mut sweep_at) = self.sweep_at.lock() {
                *sweep_at = Instant::now() + SWEEP_EVERY.saturating_sub(since);
            }
            match row.try_get(0)? {
                sql::VERSION => self.is_checked.store(true, Ordering::Relaxed),
                other => return Err(Failure::Newer(other)),
            }
        }
        Ok(())
    }

    fn forget_connections(&self) {
        self.pool.retain(|_, _| false);
        self.is_checked.store(false, Ordering::Relaxed);
    }

    fn error(&self, failure: Failure) -> AccountsError {
        self.forget_connections();
        let cause = described(&failure);
        tracing::debug!(accounts = %self.url, cause, "the accounts have failed");
        match failure {
            Failure::Newer(version) => AccountsError::Newer(version.unsigned_abs()),
            Failure::Server(error) if is_lasting(&error) => AccountsError::refused(&self.url, cause),
            _ => AccountsError::unavailable(&self.url, cause),
        }
    }

    /// Deletes what has expired, now and then, and without making the caller wait.
    fn sweep(&self) {
        let Ok(mut sweep_at) = self.sweep_at.try_lock() else { return };
        if *sweep_at <= Instant::now() {
            *sweep_at = Instant::now() + SWEEP_EVERY;
            let pool = self.pool.clone();
            self.runtime.spawn(async move {
                let swept =
                    async { Ok(pool.get().await?.execute(sql::SWEEP, &[&millis(SWEEP_EVERY)]).await?) };
                swept
                    .await
                    .map_err(|error: PoolError| tracing::debug!(%error, "expired accounts stay for now"))
            });
        }
    }

    async fn results(
        &self,
        client: &Object,
        recall: &Statement,
        keys: &[Key],
    ) -> Result<Vec<Option<Vec<u8>>>, Failure> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let wanted: Vec<&[u8]> = keys.iter().map(Key::as_slice).collect();
        let rows = client.query(recall, &[&wanted, &self.keep, &result_life(self.keep)]).await?;
        let found: HashMap<&[u8], &[u8]> =
            rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect::<Result<_, Failure>>()?;
        Ok(wanted.iter().map(|key| found.get(key).map(|result| result.to_vec())).collect())
    }

    async fn lock_and_read(&self, client: &Object, run: &str, keys: &[Key]) -> Result<Snapshot, Failure> {
        // What is prepared is sent as it is first polled, and so in this order.
        let (lock, read, recall) = try_join!(
            client.prepare_cached(sql::LOCK),
            client.prepare_cached(sql::READ_RUN),
            client.prepare_cached(sql::RECALL),
        )?;
        let (row, remembered) = try_join!(
            biased;
            async {
                let name: [&(dyn ToSql + Sync); 1] = [&run];
                let (begin, lock) = (client.batch_execute(sql::BEGIN), client.execute(&lock, &name));
                Ok(try_join!(biased; begin, lock, client.query_one(&read, &name))?.2)
            },
            self.results(client, &recall, keys),
        )?;
        let (now, mut state, expires): (i64, Option<Vec<u8>>, Option<i64>) =
            (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        if state.take_if(|_| expires <= Some(now)).is_some() {
            client.execute(sql::DELETE_RUN, &[&run]).await?;
        }
        Ok(Snapshot { state, remembered, now: Duration::from_millis(now as u64) })
    }

    async fn write_and_commit(
        &self,
        client: &Object,
        run: &str,
        change: Change,
        now: i64,
    ) -> Result<(), Failure> {
        let (write, remember) =
            try_join!(client.prepare_cached(sql::WRITE_RUN), client.prepare_cached(sql::REMEMBER))?;
        let events: Vec<&[u8]> = change.events.iter().map(String::as_bytes).collect();
        // In order, so that two runs with the same keys cannot deadlock; and the first of each.
        let results = change.remember.iter().rev().map(|(key, result)| (key.as_slice(), result.as_slice()));
        let (keys, results): (Vec<_>, Vec<_>) = BTreeMap::from_iter(results).into_iter().unzip();
        let remembered = async {
            match keys.is_empty() {
                true => Ok(0),
                false => {
                    client.execute(&remember, &[&keys, &results, &(now + result_life(self.keep)), &now]).await
                }
            }
        };
        let written =
            async { client.execute(&write, &[&run, &now, &(now + self.keep), &events, &change.state]).await };
        try_join!(biased; written, remembered, client.batch_execute("COMMIT"))?;
        Ok(())
    }
}

impl Accounts for Postgres {
    fn update(
        &self,
        run: &str,
        keys: &[Key],
        change: &mut dyn FnMut(Snapshot) -> Option<Change>,
    ) -> Result<(), AccountsError> {
        let (borrowed, snapshot) = self.begin(async |client| self.lock_and_read(client, run, keys).await)?;
        let (client, now) = (borrowed.client(), millis(snapshot.now));
        let committed = match change(snapshot) {
            Some(change) => self.wait(self.write_and_commit(client, run, change, now)),
            None => self.wait(async { Ok(client.batch_execute("COMMIT").await?) }),
        };
        committed.map_err(|failure| self.error(failure))?;
        borrowed.give_back();
        self.sweep();
        Ok(())
    }

    fn recall(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, AccountsError> {
        self.ask(async |client| self.results(client, &client.prepare_cached(sql::RECALL).await?, keys).await)
    }

    fn events(&self, run: &str, skip: u64, most: usize) -> Result<Vec<String>, AccountsError> {
        self.ask(async |client| {
            let rows = client.query(sql::EVENTS, &[&run, &(skip as i64), &rows(most)]).await?;
            rows.iter().map(|row| Ok(String::from_utf8_lossy(row.try_get(0)?).into_owned())).collect()
        })
    }

    fn runs(&self, most: usize) -> Result<Vec<(String, Duration)>, AccountsError> {
        let run = |row: &Row| Ok((row.try_get(0)?, Duration::from_millis(row.try_get::<_, i64>(1)? as u64)));
        self.ask(async |client| client.query(sql::RUNS, &[&rows(most)]).await?.iter().map(run).collect())
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

fn rows(most: usize) -> i64 {
    i64::try_from(most).unwrap_or(i64::MAX)
}

/// Whether trying again is of no use: the server or its certificate is the wrong one, or it does not let us in.
fn is_lasting(error: &tokio_postgres::Error) -> bool {
    // The classes of SQLSTATE for authorisation, an unknown database or schema, and missing rights.
    let is_refusal = |code: &str| ["28", "3D", "3F", "42501"].iter().any(|class| code.starts_with(class));
    match (error.code(), error.source().and_then(|cause| cause.downcast_ref::<io::Error>())) {
        (Some(code), _) => is_refusal(code.code()),
        (None, Some(cause)) => cause.kind() == io::ErrorKind::InvalidData,
        (None, None) => !error.is_closed(),
    }
}

/// An error with its causes, on one line.
fn described(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string);
    let causes: Vec<_> = causes.filter(|cause| cause != "db error").collect();
    causes.join(": ").replace('\n', " ")
}
