//! Budgets that agents share across processes and machines.
//!
//! A [`SharedLedger`] is a ledger that draws on a named run. [`Accounts`] is where runs live: in a file on this machine,
//! or with the feature `postgres` in a database. It only stores bytes. All pacing is done by a [`Pool`] and each agent's
//! ledger, inside one transaction on a [`Run`].
//!
//! ```
//! use tidegate::{Limits, Tokens, Usage};
//! use tidegate_accounts::{SharedLedger, SharedRun};
//!
//! let limits = Limits { budget: Some(Tokens(100_000)), ..Limits::default() };
//! # let folder = tempfile::tempdir()?;
//! # let open = |limits: &Limits| {
//! #     tidegate_accounts::Embedded::open(&tidegate::Home::at(folder.path()), limits.store_keep).map(std::sync::Arc::new)
//! # };
//! let run = SharedRun::new(open(&limits)?, "nightly")?;
//! // Each of these could be in another process.
//! let mut ledgers = [SharedLedger::join(&run, &limits, "one task")?, SharedLedger::join(&run, &limits, "another")?];
//! for ledger in &mut ledgers {
//!     while let Some(turn) = ledger.reserve() {
//!         let usage = Usage::new(turn.input().0, turn.max_reply().0);
//!         ledger.settle(turn, Some(usage), "the reply");
//!     }
//! }
//! assert!(ledgers[0].spent() + ledgers[1].spent() <= Tokens(100_000));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accounts;
mod embedded;
mod error;
mod journal;
mod ledger;
mod member;
#[cfg(feature = "postgres")]
mod postgres;
mod run;

pub use accounts::{Accounts, Change, Key, Snapshot, open};
pub use embedded::Embedded;
pub use error::AccountsError;
pub use journal::{Charge, Journal};
pub use ledger::SharedLedger;
pub use member::{JoinError, Member, SharedRun};
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
pub use run::{Lapse, Run};
pub use tidegate_core::{Held, Next, Pool, Terms};
