//! Where raw output waits to be recalled.

#[cfg(feature = "s3")]
mod bucket;
mod folder;
mod index;
mod save;
mod storage;
mod stored;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt, io};

use crate::{Bytes, Home, Limits, StoreAddress};
use folder::Folders;
pub(crate) use index::BLOCK;
pub(crate) use save::{Finished, Save};
pub use storage::{OutputInfo, OutputWriter, SaveState, SavedOutput, Sharing, Storage, Summary};
pub(crate) use stored::{Stored, WINDOW, Window};

/// The saved outputs of a gate: a handle on a [`Storage`]. It is cheap to clone.
#[derive(Clone)]
pub struct Store {
    storage: Arc<dyn Storage>,
    /// Set if this store goes where the setting `store` says.
    home: Option<Home>,
    address: StoreAddress,
    variables: Arc<[(String, String)]>,
}

/// The variables that hold the keys of a shared store.
const STORE_KEY_VARIABLES: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_SSE_CUSTOMER_KEY_BASE64",
];

impl Default for Store {
    /// In the user's [`Home`].
    fn default() -> Self {
        Self::in_home(Home::default())
    }
}

impl Store {
    /// A store of your own making.
    pub fn new(storage: impl Storage + 'static) -> Self {
        Self {
            storage: Arc::new(storage),
            home: None,
            address: StoreAddress::Local,
            variables: Arc::default(),
        }
    }

    /// A store in this folder alone, whatever the setting `store` says. Nothing is created until something is saved. Given a URL, it saves nothing.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self::new(Folders(Home::at(folder)))
    }

    /// A store in these folders. Any number of processes may use it at once. In a gate whose setting `store` names a
    /// bucket, outputs go there too.
    pub fn in_home(home: Home) -> Self {
        Self { home: Some(home.clone()), ..Self::new(Folders(home)) }
    }

    /// This store, with `AWS_` variables that win over those of the environment.
    #[must_use]
    pub fn with_variables(self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let address = self.address.clone();
        Self { variables: variables.into_iter().collect(), ..self }.moved_to(address)
    }

    /// This store, where `limits` say that it is.
    pub(crate) fn under(self, limits: &Limits) -> Self {
        if self.address == limits.store { self } else { self.moved_to(limits.store.clone()) }
    }

    fn moved_to(self, address: StoreAddress) -> Self {
        let Some(local) = self.home.clone().map(Folders) else { return self };
        let storage: Arc<dyn Storage> = match address {
            #[cfg(feature = "s3")]
            StoreAddress::S3 { .. } => {
                Arc::new(bucket::Bucket::new(address.clone(), self.variables.clone(), local))
            }
            _ => Arc::new(local),
        };
        Self { storage, address, ..self }
    }

    /// Where the setting `store` has put it.
    pub fn address(&self) -> &StoreAddress {
        &self.address
    }

    /// The environment variables that hold its keys or a copy of one, which a model must not see. A local store has
    /// none.
    pub fn key_variables(&self) -> Vec<OsString> {
        if !self.address.is_shared() {
            return Vec::new();
        }
        let values = STORE_KEY_VARIABLES.iter().flat_map(env::var);
        let keys: Vec<_> = values.map(|key| key.trim().to_owned()).filter(|key| crate::is_key(key)).collect();
        let copies =
            env::vars_os().filter(|(_, value)| keys.iter().any(|key| value.to_string_lossy().contains(key)));
        STORE_KEY_VARIABLES.iter().map(Into::into).chain(copies.map(|(name, _)| name)).collect()
    }

    /// Tries all that saving, recalling and purging need.
    pub fn check(&self) -> io::Result<()> {
        self.storage.check()
    }

    /// Makes sure that other machines can recall an output that this one has saved. Results do that for their own.
    pub fn share(&self, id: &str) -> Sharing {
        match crate::is_id(id).then(|| self.storage.share(id)) {
            // Without the feature `s3`, a bucket that was set in code is out of reach.
            Some(Sharing::Unneeded) if self.address.is_shared() => Sharing::Failed,
            sharing => sharing.unwrap_or(Sharing::Failed),
        }
    }

    /// The outputs that can be recalled, most recently used first. This is for people: no tool gives it to a
    /// model, which can so recall only what it was shown.
    pub fn list(&self, limits: &Limits) -> io::Result<Vec<OutputInfo>> {
        let mut outputs = self.storage.list(limits)?;
        outputs.sort_by_key(|output| std::cmp::Reverse(output.used));
        Ok(outputs)
    }

    /// Removes the outputs whose id `chosen` accepts, unless they are still being written. Returns how many
    /// went, and the space that they took.
    pub fn purge(&self, chosen: impl Fn(&str) -> bool) -> io::Result<(usize, Bytes)> {
        self.storage.purge(&chosen)
    }

    pub(crate) fn storage(&self) -> &dyn Storage {
        &*self.storage
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
