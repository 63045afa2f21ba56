//! What can go wrong with accounts.

use std::error::Error;

/// Accounts cannot be read or written. No message holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AccountsError {
    /// The storage is down, refuses us or is damaged.
    #[error("the accounts at {place} cannot be used: {cause}")]
    Unavailable {
        /// The file or the server.
        place: String,
        /// What it said.
        cause: Box<dyn Error + Send + Sync>,
    },
    /// A later release has written them.
    #[error("the accounts have version {0}, which needs a newer tidegate")]
    Newer(u32),
    /// A run's state cannot be read or written.
    #[error("a run's account is garbled: {0}")]
    Garbled(#[from] serde_json::Error),
}

impl AccountsError {
    /// The storage at `place` has failed.
    pub fn unavailable(place: impl ToString, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Unavailable { place: place.to_string(), cause: cause.into() }
    }
}
