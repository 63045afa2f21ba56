//! Saving one output: its start as it comes, and its end if it grows too long or the storage fills.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};

use tidegate_core::id_from;

use super::{OutputWriter, Sharing, Store, Summary};
use crate::{Limits, Saved};

/// The most that is kept of the end. It waits in memory, so a gigabyte is not written only to be overwritten.
const MOST_END: u64 = 1 << 20;

pub(crate) struct Save {
    store: Store,
    id: String,
    writer: Box<dyn OutputWriter>,
    start_len: u64,
    most_start: u64,
    end: VecDeque<u8>,
    most_end: usize,
    total: u64,
    /// The total when the end was last published.
    published: u64,
}

pub(super) fn new_id() -> io::Result<String> {
    let mut random = [0; 256];
    loop {
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        if let Some(id) = id_from(&random) {
            return Ok(id);
        }
    }
}

impl Save {
    /// Begins a save with its `first` bytes.
    pub fn begin(store: &Store, limits: &Limits, first: &[u8]) -> io::Result<Self> {
        let most_end = MOST_END.min(limits.max_saved_bytes.0 / 2);
        let most_start = limits.max_saved_bytes.0 - most_end;
        if most_start == 0 {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        let id = new_id()?;
        let writer = store
            .storage()
            .create(&id, limits)
            .inspect_err(|error| tracing::warn!(%error, "cannot save an output"))?;
        let (store, most_end) = (store.clone(), most_end as usize);
        let mut save = Self {
            store,
            id,
            writer,
            start_len: 0,
            most_start,
            end: VecDeque::new(),
            most_end,
            total: 0,
            published: 0,
        };
        save.write(first);
        Ok(save)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn write(&mut self, mut bytes: &[u8]) {
        self.total += bytes.len() as u64;
        while let room @ 1.. = bytes.len().min((self.most_start - self.start_len) as usize) {
            match self.writer.write(&bytes[..room]) {
                Ok(written @ 1..) => {
                    (self.start_len, bytes) = (self.start_len + written as u64, &bytes[written..])
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                refusal => {
                    tracing::warn!(?refusal, id = self.id, "the store takes no more of an output");
                    self.most_start = self.start_len;
                }
            }
        }
        if !bytes.is_empty() {
            let rest = &bytes[bytes.len().saturating_sub(self.most_end)..];
            self.end.reserve_exact(self.most_end - self.end.len());
            self.end.drain(..(self.end.len() + rest.len()).saturating_sub(self.most_end));
            self.end.extend(rest);
        }
    }

    /// Lets other processes see how far the stream has come, and its end so far.
    pub fn publish(&mut self, newlines: u64) {
        if self.total > self.start_len.max(self.published) {
            let summary =
                Summary { total_bytes: self.total, newlines, end: std::mem::take(&mut self.end).into() };
            self.writer.publish(&summary);
            (self.end, self.published) = (summary.end.into(), self.total);
        }
    }

    pub fn finish(mut self, newlines: u64) -> Finished {
        let summary = Summary { total_bytes: self.total, newlines, end: self.end.into() };
        let saved = match self.writer.flush().and_then(|()| self.writer.finish(&summary)) {
            Ok(()) if self.start_len + summary.end.len() as u64 == self.total => {
                Saved::Whole(self.id.clone())
            }
            Err(_) if self.start_len == 0 => Saved::Nothing,
            _ => Saved::Partial(self.id.clone()),
        };
        tracing::debug!(id = self.id, bytes = self.total, extent = saved.extent(), "saved an output");
        Finished { saved, id: self.id, store: self.store, wanted: false, sharing: None }
    }
}

/// A finished save. It is removed again unless a result names it.
pub(crate) struct Finished {
    saved: Saved,
    id: String,
    store: Store,
    wanted: bool,
    sharing: Option<Sharing>,
}

impl Finished {
    pub fn keep(&mut self) -> Saved {
        self.wanted = self.saved != Saved::Nothing;
        if !self.wanted {
            return Saved::Nothing;
        }
        match *self.sharing.get_or_insert_with(|| self.store.share(&self.id)) {
            Sharing::Shared => self.saved.clone(),
            _ if !self.store.storage().holds(&self.id) => Saved::Nothing,
            Sharing::Failed => self.saved.clone().local(),
            Sharing::Unneeded => self.saved.clone(),
        }
    }
}

impl Drop for Finished {
    fn drop(&mut self) {
        if !self.wanted {
            let _ = self.store.storage().remove(&self.id);
        }
    }
}
