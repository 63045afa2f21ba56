//! What a place for saved outputs must do.

use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::index::LineIndex;
use crate::{Bytes, Limits};

/// A place for saved outputs. Give one to a gate with [`Store::new`](crate::Store::new).
///
/// The gate chooses the ids, applies `max_saved_bytes` and does the searching and paging. A storage keeps bytes and a
/// [`Summary`] under an id. Expiry and quotas are its own affair; `limits` has the user's `store_keep` and `store_quota`.
pub trait Storage: Send + Sync {
    /// Starts to save an output under a new id. After an error the result says that nothing was saved.
    fn create(&self, id: &str, limits: &Limits) -> io::Result<Box<dyn OutputWriter>>;

    /// Opens an output. `None` tells the model that it is gone for good, so a failure that may pass is an error.
    fn open(&self, id: &str, limits: &Limits) -> io::Result<Option<SavedOutput>>;

    /// Deletes an output, as when it has turned out to fit.
    fn remove(&self, id: &str) -> io::Result<()>;

    /// Whether a finished output is still there. Asked just before a result names it.
    fn holds(&self, _id: &str) -> bool {
        true
    }

    /// Makes a finished output available to other machines, for a storage that keeps it on this one first. Called once,
    /// before a result names it.
    fn share(&self, _id: &str) -> Sharing {
        Sharing::Unneeded
    }

    /// What [`Store::check`](crate::Store::check) does.
    fn check(&self) -> io::Result<()> {
        Ok(())
    }

    /// The outputs that can be recalled, for [`Store::list`](crate::Store::list).
    fn list(&self, _limits: &Limits) -> io::Result<Vec<OutputInfo>> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this store cannot list its outputs"))
    }

    /// What [`Store::purge`](crate::Store::purge) does.
    fn purge(&self, chosen: &dyn Fn(&str) -> bool) -> io::Result<(usize, Bytes)> {
        let mut outputs = self.list(&Limits::default())?;
        outputs.retain(|output| output.state != SaveState::Growing && chosen(&output.id));
        outputs.iter().try_for_each(|output| self.remove(&output.id))?;
        Ok((outputs.len(), outputs.iter().map(|output| output.total_bytes).sum()))
    }

    /// Its folders on this machine, which `search` and `list` leave out so that no id is given away.
    fn folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// What came of [`Storage::share`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// The storage has no such step.
    Unneeded,
    /// Other machines can recall the output.
    Shared,
    /// They cannot, and its notice says that it is `local`.
    Failed,
}

/// Takes the bytes of one output from its start. After an error no more are written, and the last ones of the output
/// come with the summary instead.
pub trait OutputWriter: Write + Send + Sync {
    /// Keeps the summary beside the bytes. After an error the result says that the output is only partly saved.
    fn finish(&mut self, summary: &Summary) -> io::Result<()>;

    /// Called about once a second while a command runs, for a storage from which it can be recalled meanwhile.
    fn publish(&mut self, _so_far: &Summary) {}
}

/// What is known of an output beside the bytes of its start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The size of the whole output.
    pub total_bytes: u64,
    /// Its LFs.
    pub newlines: u64,
    /// Up to 1 MiB of its last bytes, if they were not written with the start.
    pub end: Vec<u8>,
}

pub(super) trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// An opened output.
pub struct SavedOutput {
    pub(super) start: Box<dyn Source>,
    pub(super) summary: Summary,
    /// Set if its writer has not finished.
    pub(super) unfinished: Option<SaveState>,
    pub(super) index: LineIndex,
}

impl SavedOutput {
    /// `start` reads the bytes that its [`OutputWriter`] took, and `summary` is what that was given last.
    pub fn new(start: impl Read + Seek + 'static, summary: Summary) -> Self {
        Self { start: Box::new(start), summary, unfinished: None, index: LineIndex::default() }
    }

    /// This output, whose writer has not finished. It is `alive`, or else it was killed.
    #[must_use]
    pub fn unfinished(self, alive: bool) -> Self {
        Self { unfinished: Some(if alive { SaveState::Growing } else { SaveState::Interrupted }), ..self }
    }
}

/// Whether a saved output is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveState {
    /// Every byte is there.
    Whole,
    /// A limit or a full disk left a gap.
    Partial,
    /// Its command is still running.
    Growing,
    /// Its writer was killed, so its end is unknown.
    Interrupted,
}

/// One saved output, as [`Store::list`](crate::Store::list) gives it.
#[derive(Clone, Debug)]
pub struct OutputInfo {
    /// What it is recalled by.
    pub id: String,
    /// The size of the output, saved or not.
    pub total_bytes: Bytes,
    /// Whether all of it is there.
    pub state: SaveState,
    /// When it was last written or recalled.
    pub used: SystemTime,
}
