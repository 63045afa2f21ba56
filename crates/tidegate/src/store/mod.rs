//! Where raw output waits to be recalled.

mod folder;
mod save;
mod storage;
mod stored;

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Bytes, Home, Limits};
use folder::Folders;
pub(crate) use save::{Finished, Save};
pub use storage::{OutputInfo, OutputWriter, SaveState, SavedOutput, Storage, Summary};
pub(crate) use stored::{Stored, WINDOW, Window};

/// The saved outputs of a gate: a handle on a [`Storage`]. It is cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<dyn Storage>);

impl Default for Store {
    /// In the user's [`Home`].
    fn default() -> Self {
        Self::in_home(Home::default())
    }
}

impl Store {
    /// A store of your own making.
    pub fn new(storage: impl Storage + 'static) -> Self {
        Self(Arc::new(storage))
    }

    /// A store in this folder alone. Nothing is created until something is saved. Given a URL, it saves nothing.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self::in_home(Home::at(folder))
    }

    /// A store in these folders. Any number of processes may use it at once.
    pub fn in_home(home: Home) -> Self {
        Self::new(Folders(home))
    }

    /// The outputs that can be recalled, most recently used first. This is for people: no tool gives it to a
    /// model, which can so recall only what it was shown.
    pub fn list(&self, limits: &Limits) -> io::Result<Vec<OutputInfo>> {
        let mut outputs = self.0.list(limits)?;
        outputs.sort_by_key(|output| std::cmp::Reverse(output.used));
        Ok(outputs)
    }

    /// Removes the outputs whose id `chosen` accepts, unless they are still being written. Returns how many
    /// went, and the space that they took.
    pub fn purge(&self, chosen: impl Fn(&str) -> bool) -> io::Result<(usize, Bytes)> {
        self.0.purge(&chosen)
    }

    pub(crate) fn storage(&self) -> &dyn Storage {
        &*self.0
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
