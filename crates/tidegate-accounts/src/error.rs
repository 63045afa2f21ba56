//! What can go wrong with accounts.

use std::error::Error;

/// Accounts cannot be read or written. No message holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AccountsError {
    /// The storage is down or busy, which may pass.
    #[error("the accounts at {place} cannot be used: {cause}")]
    Unavailable {
        /// The file or the server.
        place: String,
        /// What it said.
        cause: Box<dyn Error + Send + Sync>,
    },
    /// The storage does not let us in, or its address is wrong.
    #[error("the accounts at {place} cannot be used: {cause}")]
    Refused {
        /// The server.
        place: String,
        /// What it said.
        cause: Box<dyn Error + Send + Sync>,
    },
    /// A run was deleted, or has expired, while an agent was in it.
    #[error("the run `{0}` is no longer in the accounts")]
    Gone(String),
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

    /// The storage at `place` has failed, and will again.
    pub fn refused(place: impl ToString, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Refused { place: place.to_string(), cause: cause.into() }
    }

    /// Whether trying again may help.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }
}
