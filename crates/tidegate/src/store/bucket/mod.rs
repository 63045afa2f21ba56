//! Saved outputs in an S3 bucket, for recall on other machines.
//!
//! An output is saved in the local folders as ever, and uploaded from there. So a bucket that is down loses nothing,
//! and the machine that cut an output recalls it without the network.

mod client;
mod error;
mod format;
mod inventory;
mod reader;
mod spool;
mod transport;
mod upload;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;

use super::folder::Folders;
use super::{OutputInfo, OutputWriter, SavedOutput, Sharing, Storage, Summary};
use crate::locking::lock;
use crate::{Bytes, Limits, StoreAddress};
use client::{Client, LONGEST_WAIT};
use error::BucketError;
use format::{HEADER_LEN, PART, part_name};
use inventory::Inventory;
use spool::{Memory, Spool};
use upload::Upload;

/// A machine that saves looks for expired outputs this often, or as often as they expire.
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// The most that a result waits for a sweep, or for the deletion of parts that it does not need.
const TIDYING: Duration = Duration::from_secs(2);
/// The local folder whose file says when this machine last swept.
const SWEEPS: &str = "bucket";

#[derive(Clone)]
pub(super) struct Bucket {
    address: StoreAddress,
    variables: Arc<[(String, String)]>,
    local: Folders,
    /// The outputs that have been begun, and neither shared nor removed yet.
    unshared: Arc<Mutex<HashMap<String, Unshared>>>,
}

struct Unshared {
    spool: Spool,
    keep: Duration,
    /// Begun with the first full part.
    upload: Option<Upload>,
}

impl Bucket {
    pub fn new(address: StoreAddress, variables: Arc<[(String, String)]>, local: Folders) -> Self {
        Self { address, variables, local, unshared: Arc::default() }
    }

    fn client(&self) -> Result<Arc<Client>, BucketError> {
        Client::of(&self.address, &self.variables)
    }

    /// Does `work` with a client, for at most `limit`.
    fn ask<T: Send + 'static, F: Future<Output = Result<T, BucketError>> + Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce(Arc<Client>) -> F,
    ) -> Result<T, BucketError> {
        let client = self.client()?;
        client.wait(limit, work(client.clone()))
    }

    fn upload(&self, id: &str) -> Result<(), BucketError> {
        let unshared = lock(&self.unshared).remove(id);
        let Some(Unshared { spool, keep, upload }) = unshared else {
            // Another process saved it, perhaps in a sandbox without a network.
            let (id, spool) = (id.to_owned(), Spool::Folders(self.local.clone()));
            return self.ask(LONGEST_WAIT, |client| async move {
                match client.get(&id, 0..HEADER_LEN).await {
                    Err(BucketError::Missing) => Upload::new(client, &id, spool).finish().await,
                    other => other.map(drop),
                }
            });
        };
        self.ask(LONGEST_WAIT, |client| upload.unwrap_or_else(|| Upload::new(client, id, spool)).finish())?;
        if self.claim_sweep(keep).unwrap_or(false) {
            let id = id.to_owned();
            let _ = self
                .ask(TIDYING, |client| async move { inventory::sweep(&client, &id, keep).await })
                .inspect_err(|error| tracing::debug!(%error, "cannot delete expired outputs"));
        }
        Ok(())
    }

    /// Whether it is this process's turn to sweep. A new machine's first is an interval away, so that sandboxes that
    /// live for minutes never pay for one.
    fn claim_sweep(&self, keep: Duration) -> io::Result<bool> {
        let path = self.local.0.subfolder(SWEEPS)?.join("swept");
        let stamp = std::fs::File::options().create(true).append(true).open(path)?;
        let is_due = stamp.metadata()?.modified()?.elapsed().is_ok_and(|age| age > SWEEP_EVERY.min(keep));
        if is_due {
            stamp.set_modified(SystemTime::now())?;
        }
        Ok(is_due)
    }
}

impl Storage for Bucket {
    fn create(&self, id: &str, limits: &Limits) -> io::Result<Box<dyn OutputWriter>> {
        let (inner, spool) = match self.local.create(id, limits) {
            Ok(writer) => (writer, Spool::Folders(self.local.clone())),
            Err(error) => {
                tracing::warn!(%error, "cannot keep a local copy, so a large output is only partly saved");
                let memory = Memory::default();
                (Box::new(memory.clone()) as _, Spool::Memory(memory))
            }
        };
        lock(&self.unshared).insert(id.to_owned(), Unshared { spool, keep: limits.store_keep, upload: None });
        Ok(Box::new(Writer { bucket: self.clone(), id: id.to_owned(), inner, written: 0, finished: false }))
    }

    fn share(&self, id: &str) -> Sharing {
        match self.upload(id) {
            Ok(()) => Sharing::Shared,
            Err(error) => {
                tracing::warn!(%error, id, "an output is saved on this machine only");
                Sharing::Failed
            }
        }
    }

    fn open(&self, id: &str, limits: &Limits) -> io::Result<Option<SavedOutput>> {
        let local = self.local.open(id, limits);
        if matches!(local, Ok(Some(_))) {
            return local;
        }
        match self.client().and_then(|client| reader::open(&client, id)).map_err(BucketError::for_recall)? {
            Some((output, saved)) if !inventory::is_older(saved, limits.store_keep) => Ok(Some(output)),
            _ => local,
        }
    }

    fn remove(&self, id: &str) -> io::Result<()> {
        let upload = lock(&self.unshared).remove(id).and_then(|unshared| unshared.upload);
        let abandoned = upload.map_or(Ok(()), |upload| upload.client().wait(TIDYING, upload.abandon()));
        self.local.remove(id).and(abandoned.map_err(Into::into))
    }

    fn holds(&self, id: &str) -> bool {
        self.local.holds(id)
    }

    fn list(&self, limits: &Limits) -> io::Result<Vec<OutputInfo>> {
        let keep = limits.store_keep;
        let shared = self.ask(Duration::MAX, |client| async move { inventory::list(&client, keep).await })?;
        let all = shared.into_iter().chain(self.local.list(limits)?);
        Ok(all.map(|output| (output.id.clone(), output)).collect::<HashMap<_, _>>().into_values().collect())
    }

    fn purge(&self, chosen: &dyn Fn(&str) -> bool) -> io::Result<(usize, Bytes)> {
        // The local store asks about those that are not running.
        let ended = RefCell::new(BTreeSet::new());
        let note = |id: &str| chosen(id) && (ended.borrow_mut().insert(id.to_owned()), true).1;
        let (count, bytes) = self.local.purge(&note)?;
        let ended = ended.into_inner();

        let mut inventory =
            self.ask(Duration::MAX, |client| async move { Inventory::take(&client).await })?;
        inventory.retain(chosen);
        let elsewhere = self.ask(Duration::MAX, |client| async move {
            let mut deleted = inventory.delete(&client, &ended).await?;
            deleted.retain(|(id, _)| !ended.contains(id));
            Ok(deleted)
        })?;
        Ok((count + elsewhere.len(), bytes + elsewhere.iter().map(|(_, bytes)| *bytes).sum()))
    }

    fn folders(&self) -> Vec<PathBuf> {
        self.local.folders()
    }

    fn check(&self) -> io::Result<()> {
        // Named as a part, so that a sweep deletes it if we cannot.
        let name = part_name(&super::save::new_id()?, 0);
        Ok(self.ask(LONGEST_WAIT, |client| async move {
            client.put(&name, b"a trial".to_vec()).await?;
            let read = client.get_exact(&name, 2..7).await;
            let listed = client.list(Some(&name)).try_next().await;
            client.delete(vec![name]).await?;
            listed?;
            if read? == "trial" {
                Ok(())
            } else {
                Err(BucketError::Other("it returns wrong bytes".to_owned()))
            }
        })?)
    }
}

/// Writes to the spool, and has each part sent once it is full.
struct Writer {
    bucket: Bucket,
    id: String,
    inner: Box<dyn OutputWriter>,
    written: u64,
    finished: bool,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (parts, written) = (self.written / PART, self.inner.write(bytes)?);
        self.written += written as u64;
        if self.written / PART > parts
            && let Some(Unshared { spool, upload, .. }) = lock(&self.bucket.unshared).get_mut(&self.id)
        {
            if upload.is_none() {
                *upload =
                    self.bucket.client().ok().map(|client| Upload::new(client, &self.id, spool.clone()));
            }
            upload.iter_mut().for_each(|upload| upload.advance(self.written));
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl OutputWriter for Writer {
    fn finish(&mut self, summary: &Summary) -> io::Result<()> {
        self.finished = true;
        self.inner.finish(summary)
    }

    fn publish(&mut self, so_far: &Summary) {
        self.inner.publish(so_far);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.finished {
            lock(&self.bucket.unshared).remove(&self.id);
        }
    }
}
