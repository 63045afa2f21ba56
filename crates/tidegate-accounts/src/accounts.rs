//! Where accounts live.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use tidegate::{AccountsAddress, Home, Limits};

use crate::{AccountsError, Embedded};

/// The accounts that `limits` name, in which what is unused expires after `store_keep`. A database is not reached until
/// its first use, and all who have it open in one process share its connections.
pub fn open(limits: &Limits) -> Result<Arc<dyn Accounts>, AccountsError> {
    match &limits.accounts {
        AccountsAddress::Embedded => Ok(Arc::new(Embedded::open(&Home::default(), limits.store_keep)?)),
        #[cfg(feature = "postgres")]
        AccountsAddress::Postgres(url) => {
            let mut url = url.clone();
            url.default_password(std::env::var(tidegate::DatabaseUrl::PASSWORD_VARIABLE).ok());
            Ok(crate::Postgres::shared(&url, limits.store_keep)?)
        }
        other => {
            let cause = "this needs the feature `postgres` of tidegate-accounts";
            Err(AccountsError::refused(tidegate::Setting::write(other), cause))
        }
    }
}

/// Names a remembered result: a hash of all that makes it the same result.
pub type Key = [u8; 32];

/// Storage for runs, their events and remembered results. It knows nothing of budgets.
///
/// Every call blocks, and returns within seconds. What has not been used for the time that the storage was opened with
/// is gone, and the storage deletes it by itself.
pub trait Accounts: Debug + Send + Sync {
    /// Locks a run against all other callers, shows it to `change` once, and stores all that this returns or none of it.
    /// The snapshot has the results under `keys`. After an error the change may or may not have been stored.
    fn update(
        &self,
        run: &str,
        keys: &[Key],
        change: &mut dyn FnMut(Snapshot) -> Option<Change>,
    ) -> Result<(), AccountsError>;

    /// The remembered result under each key. This counts as a use of it.
    fn recall(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, AccountsError>;

    /// Up to `most` of a run's events, in order, after the first `skip`.
    fn events(&self, run: &str, skip: u64, most: usize) -> Result<Vec<String>, AccountsError>;

    /// Up to `most` runs, the latest first, each with the time of its last change since 1970.
    fn runs(&self, most: usize) -> Result<Vec<(String, Duration)>, AccountsError>;
}

/// A run as it is stored.
#[derive(Debug)]
pub struct Snapshot {
    /// Nothing if the run is new, or has expired.
    pub state: Option<Vec<u8>>,
    /// The result under each key that was asked for.
    pub remembered: Vec<Option<Vec<u8>>>,
    /// The time since 1970 by the storage's clock, which is the same for all machines.
    pub now: Duration,
}

/// What is to be stored.
#[derive(Debug, Default)]
pub struct Change {
    /// The run's new state.
    pub state: Vec<u8>,
    /// To be added to its events.
    pub events: Vec<String>,
    /// Results to remember, for all runs. A key that has one keeps it.
    pub remember: Vec<(Key, Vec<u8>)>,
}

/// How often one process deletes what has expired.
pub(crate) const SWEEP_EVERY: Duration = Duration::from_secs(600);

/// As the databases keep times. Sums of a few such still fit.
pub(crate) fn millis(time: Duration) -> i64 {
    time.as_millis().min(1 << 60) as i64
}

/// A result is given a sixteenth more than the time of `keep`, so that most recalls need not write a new expiry.
pub(crate) fn result_life(keep: i64) -> i64 {
    keep + keep / 16
}
