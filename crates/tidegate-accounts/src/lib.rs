//! Budgets that agents share across processes and machines.
//!
//! [`Accounts`] is where they live. It only stores bytes: all pacing is done by a [`Pool`] and each agent's
//! [`Ledger`](tidegate::Ledger), inside one transaction on a [`Run`].

mod accounts;
mod embedded;
mod error;
mod run;

pub use accounts::{Accounts, Change, Key, Snapshot};
pub use embedded::Embedded;
pub use error::AccountsError;
pub use run::{Lapse, Run};
pub use tidegate_core::{Held, Next, Pool, Terms};
