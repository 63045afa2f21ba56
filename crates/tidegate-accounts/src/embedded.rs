//! Accounts in one SQLite file, which the processes of one machine share.
//!
//! The write-ahead log is not synced at each commit. That survives any kill; a power cut may lose the last moments.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tidegate::Home;

use crate::accounts::{SWEEP_EVERY, millis, result_life};
use crate::{Accounts, AccountsError, Change, Key, Snapshot};

const FOLDER: &str = "accounts";
const FILE: &str = "accounts.db";
const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, used INTEGER NOT NULL,
                       expires INTEGER NOT NULL, events INTEGER NOT NULL, state BLOB NOT NULL);
    CREATE TABLE events (run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, place INTEGER NOT NULL,
                         event TEXT NOT NULL, PRIMARY KEY (run, place)) WITHOUT ROWID;
    CREATE TABLE results (key BLOB PRIMARY KEY, expires INTEGER NOT NULL, result BLOB NOT NULL);
    CREATE INDEX results_by_expiry ON results (expires);
    PRAGMA user_version = 1;";
/// A process that is stopped while it holds the lock must not hang the others: they try so often, with this pause.
const LOCK_TRIES: i32 = 10_000;
const LOCK_PAUSE: Duration = Duration::from_millis(1);

/// Accounts on this machine, which need no set-up.
#[derive(Debug)]
pub struct Embedded {
    path: PathBuf,
    /// How long what is unused is kept, in milliseconds.
    keep: i64,
    open: Mutex<Open>,
}

#[derive(Debug)]
struct Open {
    connection: Connection,
    swept: Option<Instant>,
}

impl Embedded {
    /// Opens the accounts in `home`, or creates them. What is unused for the time of `keep` expires.
    pub fn open(home: &Home, keep: Duration) -> Result<Self, AccountsError> {
        let folder =
            home.subfolder(FOLDER).map_err(|error| AccountsError::unavailable("tidegate's home", error))?;
        let path = folder.join(FILE);
        let failed = |error: std::io::Error| AccountsError::unavailable(path.display(), error);
        // SQLite does not wait for its turn to switch a new file to WAL.
        let turn = File::open(&folder).map_err(failed)?;
        // Closing any descriptor of the file would drop this process's locks on it, so one that exists is not opened.
        if !path.exists() {
            turn.lock().map_err(failed)?;
            // Its log and index get the same mode.
            drop(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path));
        } else if path.metadata().map_err(failed)?.len() == 0 {
            turn.lock().map_err(failed)?;
        }
        let connected = connect(&path);
        turn.unlock().map_err(failed)?;
        match connected.map_err(|error| AccountsError::unavailable(path.display(), error))? {
            (connection, VERSION) => {
                Ok(Self { path, keep: millis(keep), open: Mutex::new(Open { connection, swept: None }) })
            }
            (_, other) => Err(AccountsError::Newer(other)),
        }
    }

    /// Whether `home` has accounts. This creates nothing.
    pub fn exists(home: &Home) -> bool {
        home.roots().any(|root| root.join(FOLDER).join(FILE).exists())
    }

    /// Deletes all remembered results, and the runs that are not among those to `spare`.
    pub fn purge(&self, spare: &[String]) -> Result<(), AccountsError> {
        let spare = serde_json::to_string(spare)?;
        self.with(|connection| {
            connection
                .execute("DELETE FROM runs WHERE name NOT IN (SELECT value FROM json_each(?))", [spare])?;
            connection.execute_batch("DELETE FROM results; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
        })
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T, AccountsError> {
        let Open { connection, swept } = &mut *self.lock();
        if swept.is_none_or(|swept| swept.elapsed() > SWEEP_EVERY) {
            *swept = Some(Instant::now());
            sweep(connection)
                .unwrap_or_else(|error| tracing::debug!(%error, "expired accounts stay for now"));
        }
        work(connection).map_err(|error| AccountsError::unavailable(self.path.display(), error))
    }

    fn results(&self, within: &Connection, keys: &[Key], now: i64) -> rusqlite::Result<Vec<Option<Vec<u8>>>> {
        let mut select =
            within.prepare_cached("SELECT expires, result FROM results WHERE key = ? AND expires > ?")?;
        let (mut results, mut aging) = (Vec::with_capacity(keys.len()), Vec::<&Key>::new());
        for key in keys {
            let found: Option<(i64, Vec<u8>)> =
                select.query_row(params![key, now], |row| row.try_into()).optional()?;
            aging.extend(found.as_ref().filter(|(expires, _)| *expires < now + self.keep).map(|_| key));
            results.push(found.map(|(_, result)| result));
        }
        for key in aging {
            within
                .prepare_cached("UPDATE results SET expires = ? WHERE key = ?")?
                .execute(params![self.expiry(now), key])?;
        }
        Ok(results)
    }

    fn expiry(&self, now: i64) -> i64 {
        now + result_life(self.keep)
    }

    fn store(&self, within: &Connection, run: &str, change: Change, now: i64) -> rusqlite::Result<()> {
        let added = change.events.len() as i64;
        let (id, events): (i64, i64) = within
            .prepare_cached(
                "INSERT INTO runs (name, used, expires, events, state) VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT (name) DO UPDATE SET used = ?2, expires = ?3, events = events + ?4, state = ?5
                 RETURNING id, events",
            )?
            .query_row(params![run, now, now + self.keep, added, change.state], |row| row.try_into())?;
        for (place, event) in (events - added..).zip(change.events) {
            within
                .prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?
                .execute(params![id, place, event])?;
        }
        for (key, result) in change.remember {
            let insert = "INSERT INTO results VALUES (?1, ?2, ?3)
                          ON CONFLICT (key) DO UPDATE SET expires = ?2, result = ?3 WHERE expires <= ?4";
            within.prepare_cached(insert)?.execute(params![key, self.expiry(now), result, now])?;
        }
        Ok(())
    }
}

impl Accounts for Embedded {
    fn update(
        &self,
        run: &str,
        keys: &[Key],
        change: &mut dyn FnMut(Snapshot) -> Option<Change>,
    ) -> Result<(), AccountsError> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let now = now();
            let mut found: Option<(i64, Vec<u8>)> = transaction
                .prepare_cached("SELECT expires, state FROM runs WHERE name = ?")?
                .query_row([run], |row| row.try_into())
                .optional()?;
            if found.take_if(|(expires, _)| *expires <= now).is_some() {
                transaction.execute("DELETE FROM runs WHERE name = ?", [run])?;
            }
            let (state, remembered) = (found.map(|(_, state)| state), self.results(&transaction, keys, now)?);
            if let Some(change) =
                change(Snapshot { state, remembered, now: Duration::from_millis(now as u64) })
            {
                self.store(&transaction, run, change, now)?;
            }
            transaction.commit()
        })
    }

    fn recall(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, AccountsError> {
        self.with(|connection| {
            // One transaction takes the file's locks once. It may have to write, and could not wait for that later.
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let results = self.results(&transaction, keys, now())?;
            transaction.commit().map(|()| results)
        })
    }

    fn events(&self, run: &str, skip: u64, most: usize) -> Result<Vec<String>, AccountsError> {
        self.with(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT event FROM events JOIN runs ON id = run WHERE name = ? AND expires > ? AND place >= ?
                 ORDER BY place LIMIT ?",
            )?;
            select.query_map(params![run, now(), skip as i64, most as i64], |row| row.get(0))?.collect()
        })
    }

    fn runs(&self, most: usize) -> Result<Vec<(String, Duration)>, AccountsError> {
        self.with(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT name, used FROM runs WHERE expires > ? ORDER BY used DESC, id DESC LIMIT ?",
            )?;
            let run =
                |row: &rusqlite::Row| Ok((row.get(0)?, Duration::from_millis(row.get::<_, i64>(1)? as u64)));
            select.query_map(params![now(), most as i64], run)?.collect()
        })
    }
}

/// Gives the version of the schema too.
fn connect(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    let mut connection = Connection::open(path)?;
    // SQLite's own pauses grow to 100 ms, in which busier processes would take every turn.
    connection.busy_handler(Some(|tries| {
        std::thread::sleep(LOCK_PAUSE);
        tries < LOCK_TRIES
    }))?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST;",
    )?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut version = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 {
        transaction.execute_batch(SCHEMA)?;
        version = VERSION;
    }
    transaction.commit()?;
    Ok((connection, version))
}

fn sweep(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute("DELETE FROM runs WHERE expires <= ?", [now()])?;
    connection.execute("DELETE FROM results WHERE expires <= ?", [now()]).map(drop)
}

fn now() -> i64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}
