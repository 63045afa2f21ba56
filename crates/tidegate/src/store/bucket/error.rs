//! Why the shared store cannot be used. None of these holds a key: of a server's answer only its error code is kept.

use std::error::Error;
use std::io::{self, ErrorKind};

use super::client::LONGEST_WAIT;
use super::transport::STALL;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum BucketError {
    #[error("the shared store is unreachable: {0}")]
    Unreachable(String),
    #[error("the shared store is unreachable: it was silent for {} s", STALL.as_secs())]
    Stalled,
    #[error("the shared store is too slow: it did not finish within {} s", LONGEST_WAIT.as_secs())]
    TooSlow,
    #[error("the shared store is unreachable for now: it answered {0}")]
    Unavailable(String),
    #[error("the shared store refused the request: {0}")]
    Refused(String),
    #[error("there are no credentials for the shared store: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")]
    NoCredentials,
    #[error("{0} is not valid")]
    Variable(&'static str),
    #[error("a part of it is missing from the shared store")]
    Missing,
    #[error("it is damaged")]
    Damaged,
    #[error("it has format version {0}, which needs a newer tidegate")]
    Newer(u64),
    #[error("cannot read the copy on this machine: {0}")]
    LocalCopy(ErrorKind),
    #[error("cannot use the shared store: {0}")]
    Other(String),
}

impl BucketError {
    /// The error of ours that `object_store` has wrapped, if there is one.
    pub fn within(error: &object_store::Error) -> Option<Self> {
        std::iter::successors(Some(error as &dyn Error), |&error| error.source())
            .find_map(|cause| cause.downcast_ref::<Self>().cloned())
    }

    /// The error for a model that asked for an output. It must not conclude that the output is gone.
    pub fn for_recall(self) -> io::Error {
        match self {
            Self::Missing | Self::Damaged | Self::Newer(_) => self.into(),
            Self::Refused(_) => io::Error::other(format!(
                "{self}. The output may well be there: check the AWS_ keys and their permissions, and do not repeat \
                 what produced it"
            )),
            _ => io::Error::other(format!(
                "{self}. The output may well be there: try again later, and do not repeat what produced it"
            )),
        }
    }
}

impl From<BucketError> for io::Error {
    fn from(error: BucketError) -> Self {
        let kind = match error {
            BucketError::Refused(_) | BucketError::NoCredentials => ErrorKind::PermissionDenied,
            BucketError::Stalled | BucketError::TooSlow => ErrorKind::TimedOut,
            BucketError::Damaged | BucketError::Newer(_) => ErrorKind::InvalidData,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

impl From<io::Error> for BucketError {
    fn from(error: io::Error) -> Self {
        Self::LocalCopy(error.kind())
    }
}
