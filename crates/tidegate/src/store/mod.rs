//! Where raw output waits to be recalled. Nothing outside this module knows that it is made of files.

mod folder;
mod format;
mod save;
mod stored;

use std::env;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use etcetera::BaseStrategy;

use crate::{Bytes, Limits};
use folder::{Folder, expired};
pub(crate) use format::is_id;
pub(crate) use save::{Finished, Save};
pub use stored::State;
pub(crate) use stored::{Stored, Window};

/// The subfolder that holds saved outputs, each named by its id.
pub(crate) const OUTPUTS: &str = "outputs";

/// The saved outputs of one user. Any number of processes may use it at once.
#[derive(Clone, Debug)]
pub struct Store {
    /// The first that can be written takes new saves; all are searched.
    folders: Arc<[Folder]>,
}

/// One saved output, as [`Store::list`] gives it.
#[derive(Clone, Debug)]
pub struct Entry {
    /// What it is recalled by.
    pub id: String,
    /// The size of the output, saved or not.
    pub total_bytes: Bytes,
    /// Whether all of it is there.
    pub state: State,
    /// When it was last written or recalled.
    pub used: SystemTime,
}

impl Default for Store {
    /// `$TIDEGATE_HOME` if that is set. Otherwise the user's cache folder and, where that cannot be written,
    /// a private folder under the temporary folder.
    fn default() -> Self {
        if let Some(home) = env::var_os("TIDEGATE_HOME").filter(|home| !home.is_empty()) {
            return Self::at(home);
        }
        let cache = etcetera::choose_base_strategy().ok().map(|base| base.cache_dir().join("tidegate"));
        let folders = cache.into_iter().map(|root| Folder { root, in_shared_place: false }).collect();
        Self { folders }.or_under(&env::temp_dir())
    }
}

/// A URL was given where a folder belongs.
#[derive(Debug, thiserror::Error)]
#[error("a store is a folder on this machine, and cannot be a URL such as {0}://")]
pub struct StoreAddressError(String);

impl Store {
    /// Refuses a URL, which would otherwise become a local folder named `s3:`.
    pub fn check_folder(folder: &Path) -> Result<(), StoreAddressError> {
        let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c));
        match folder.to_string_lossy().trim_start().split_once(":/") {
            Some((scheme, _)) if is_scheme(scheme) => Err(StoreAddressError(scheme.to_owned())),
            _ => Ok(()),
        }
    }

    /// A store in this folder alone. Nothing is created until something is saved. Given a URL, it saves nothing.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let root = folder.into();
        if Self::check_folder(&root).is_err() {
            return Self { folders: Arc::default() };
        }
        Self {
            folders: [Folder { root: std::path::absolute(&root).unwrap_or(root), in_shared_place: false }]
                .into(),
        }
    }

    /// This store and, as its last resort, a private folder under `temporary`, where others may write too.
    pub fn or_under(&self, temporary: &Path) -> Self {
        let root = temporary.join(format!("tidegate-{}", rustix::process::geteuid().as_raw()));
        let new = self.folders.iter().all(|folder| folder.root != root);
        let last = new.then_some(Folder { root, in_shared_place: true });
        Self { folders: self.folders.iter().cloned().chain(last).collect() }
    }

    /// The store's folders that exist and can be trusted.
    pub fn roots(&self) -> impl Iterator<Item = PathBuf> {
        self.trusted().map(|folder| folder.root.clone())
    }

    /// Creates a private subfolder for other records, in the first of the store's folders that can be written.
    pub fn subfolder(&self, name: &str) -> io::Result<PathBuf> {
        self.first_working(|folder| folder.prepare(name))
    }

    fn first_working<T>(&self, attempt: impl Fn(&Folder) -> io::Result<T>) -> io::Result<T> {
        let mut result = Err(ErrorKind::NotFound.into());
        for folder in self.folders.iter() {
            result = attempt(folder);
            // A second folder is no way round the quota.
            if result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::QuotaExceeded) {
                break;
            }
        }
        result
    }

    fn trusted(&self) -> impl Iterator<Item = &Folder> {
        self.folders.iter().filter(|folder| folder.root.is_dir() && folder.check_owner().is_ok())
    }

    pub(crate) fn begin(&self, limits: &Arc<Limits>, first: &[u8]) -> io::Result<Save> {
        self.first_working(|folder| Save::begin(folder, limits, first))
    }

    /// Opens an output that has not expired, and counts that as a use.
    pub(crate) fn open(&self, id: &str, limits: &Limits) -> io::Result<Option<Stored>> {
        for folder in self.trusted() {
            let stored = match Stored::open(folder, id) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                other => other?,
            };
            if stored.state == State::Growing || !expired(stored.file().metadata()?.modified()?, limits) {
                // A read-only store can still be read.
                let _ = stored.file().set_modified(SystemTime::now());
                return Ok(Some(stored));
            }
        }
        Ok(None)
    }

    fn holdings(&self) -> io::Result<Vec<(&Folder, folder::Holding)>> {
        let mut all = Vec::new();
        for folder in self.trusted() {
            match folder.holdings() {
                Err(error) if error.kind() == ErrorKind::NotFound => (),
                holdings => all.extend(holdings?.into_iter().map(|holding| (folder, holding))),
            }
        }
        Ok(all)
    }

    /// The outputs that can be recalled, most recently used first. This is for people: no tool gives it to a
    /// model, which can so recall only what it was shown.
    pub fn list(&self, limits: &Limits) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (folder, holding) in self.holdings()? {
            if let (true, Ok(stored)) =
                (holding.live || !expired(holding.used, limits), Stored::open(folder, &holding.id))
            {
                entries.push(Entry {
                    id: holding.id,
                    total_bytes: Bytes(stored.total),
                    state: stored.state,
                    used: holding.used,
                });
            }
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        Ok(entries)
    }

    /// Removes the outputs whose id `chosen` accepts, unless they are still being written. Returns how many
    /// went, and the space that they took.
    pub fn purge(&self, chosen: impl Fn(&str) -> bool) -> io::Result<(usize, Bytes)> {
        let (mut count, mut bytes) = (0, Bytes(0));
        for folder in self.trusted().filter(|folder| folder.path("", "").is_dir()) {
            // On a full disk the lock may be out of reach, and that is when a purge is needed most.
            let usage = folder.lock();
            for holding in folder.holdings()?.iter().filter(|holding| !holding.live && chosen(&holding.id)) {
                if folder.wrote(&holding.id) {
                    folder.remove(&holding.id)?;
                    count += 1;
                    bytes += Bytes(holding.bytes);
                }
            }
            let _ = usage.and_then(|mut usage| usage.forget());
        }
        Ok((count, bytes))
    }
}
