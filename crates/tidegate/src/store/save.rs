//! Writing one output: its start as it comes, and its end if it grows too long or the disk fills.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};

use super::folder::{BLOCK, Folder, create_private};
use super::format::{END, HEADER_LEN, Header, LIVE, NEXT_END, new_id};
use crate::{Limits, Saved};

/// The most that is kept of the end. It waits in memory, so a gigabyte is not written only to be overwritten.
const MOST_END: u64 = 1 << 20;
/// Headers, the mark, and the unused parts of last blocks.
const OVERHEAD: u64 = 4 * BLOCK;

pub(crate) struct Save {
    folder: Folder,
    limits: Arc<Limits>,
    id: String,
    file: File,
    /// Locked for as long as we live, and holds our reservation.
    mark: File,
    reserved: u64,
    start_len: u64,
    most_start: u64,
    end: VecDeque<u8>,
    most_end: usize,
    total: u64,
    /// The total when the end was last written.
    published: u64,
}

impl Save {
    /// Begins a save with room for its `first` bytes.
    pub(super) fn begin(folder: &Folder, limits: &Arc<Limits>, first: &[u8]) -> io::Result<Self> {
        let space = limits.store_quota.0.saturating_sub(OVERHEAD + 2 * BLOCK);
        // A write past `ulimit -f` would kill the process.
        let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).saturating_sub(HEADER_LEN);
        let most_end = MOST_END.min(limits.max_saved_bytes.0 / 2).min(space / 8).min(largest_file);
        let most_start = (limits.max_saved_bytes.0 - most_end).min(space - 2 * most_end).min(largest_file);
        if most_start == 0 {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        folder.prepare("outputs")?;
        let (id, reserved) = (new_id()?, OVERHEAD + most_start.min(first.len() as u64));
        let mut usage = folder.lock()?;
        usage.reserve(reserved, limits)?;
        let open = || {
            let mark = create_private(&folder.path(&id, LIVE))?;
            mark.lock()?;
            mark.write_all_at(&reserved.to_le_bytes(), 0)?;
            let file = create_private(&folder.path(&id, ""))?;
            Header::default().write(&file).map(|()| (file, mark))
        };
        let (file, mark) = open().inspect_err(|_| drop(folder.remove(&id)))?;
        drop(usage);
        let mut save = Self {
            folder: folder.clone(),
            limits: limits.clone(),
            id,
            file,
            mark,
            reserved,
            start_len: 0,
            most_start,
            end: VecDeque::new(),
            most_end: most_end as usize,
            total: 0,
            published: 0,
        };
        save.write(first);
        Ok(save)
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (start, mut rest) = bytes.split_at(bytes.len().min((self.most_start - self.start_len) as usize));
        if !start.is_empty() {
            let at = HEADER_LEN + self.start_len;
            match self
                .reserve(self.start_len + start.len() as u64)
                .and_then(|()| self.file.write_all_at(start, at))
            {
                Ok(()) => self.start_len += start.len() as u64,
                Err(_) => {
                    // A disk that fills takes part of a write, and that part may be all that we ever get.
                    let written = self.file.metadata().map_or(0, |file| file.len().saturating_sub(at));
                    self.start_len += written;
                    (self.most_start, rest) = (self.start_len, &bytes[written as usize..]);
                }
            }
        }
        if !rest.is_empty() {
            let rest = &rest[rest.len().saturating_sub(self.most_end)..];
            self.end.reserve_exact(self.most_end - self.end.len());
            self.end.drain(..(self.end.len() + rest.len()).saturating_sub(self.most_end));
            self.end.extend(rest);
        }
    }

    /// Makes sure that `bytes` of output may be on disk.
    fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        let missing = (OVERHEAD + bytes).saturating_sub(self.reserved);
        if missing > 0 {
            let step = missing.max(self.reserved.min(self.limits.store_quota.0 / 128));
            let mut usage = self.folder.lock()?;
            usage.reserve(step, &self.limits)?;
            self.reserved += step;
            self.mark.write_all_at(&self.reserved.to_le_bytes(), 0)?;
        }
        Ok(())
    }

    /// Lets other processes see how far the stream has come, and its end so far.
    pub(crate) fn publish(&mut self, newlines: u64) {
        if self.total > self.start_len.max(self.published) {
            let header = Header { finished: false, total: self.total, newlines };
            let _ = header.write(&self.file).and_then(|()| self.write_end(header));
            self.published = self.total;
        }
    }

    fn write_end(&mut self, header: Header) -> io::Result<()> {
        // The old end stands until the new one replaces it.
        self.reserve(self.start_len + 2 * self.end.len() as u64)?;
        let next = self.folder.path(&self.id, NEXT_END);
        let file = create_private(&next)?;
        let written =
            header.write(&file).and_then(|()| file.write_all_at(self.end.make_contiguous(), HEADER_LEN));
        written
            .and_then(|()| fs::rename(&next, self.folder.path(&self.id, END)))
            .inspect_err(|_| drop(fs::remove_file(&next)))
    }

    /// With no space left, the end is worth more than the last of the start.
    fn trade_start_for_end(&mut self, header: Header) -> io::Result<()> {
        let _ = fs::remove_file(self.folder.path(&self.id, END));
        self.end.drain(..self.end.len().saturating_sub((self.start_len / 4) as usize));
        self.start_len = self.start_len.saturating_sub(2 * (self.end.len() as u64 + BLOCK));
        self.file.set_len(HEADER_LEN + self.start_len)?;
        self.write_end(header)
    }

    pub(crate) fn finish(mut self, newlines: u64) -> Finished {
        let header = Header { finished: true, total: self.total, newlines };
        if !self.end.is_empty()
            && self.write_end(header).or_else(|_| self.trade_start_for_end(header)).is_err()
        {
            self.end.clear();
        }
        let kept = self.start_len + self.end.len() as u64;
        let _ = self.file.set_modified(std::time::SystemTime::now());
        let saved = match header.write(&self.file) {
            Ok(()) if kept == self.total => Saved::Whole(self.id.clone()),
            _ if kept > 0 => Saved::Partial(self.id.clone()),
            _ => Saved::Nothing,
        };
        let files =
            [self.start_len, self.end.len() as u64].map(|len| (HEADER_LEN + len).next_multiple_of(BLOCK));
        let on_disk = files[0] + if self.end.is_empty() { 0 } else { files[1] };
        // Under the lock, so that no sweep counts the files between these two steps.
        let usage = self.folder.lock();
        let _ = fs::remove_file(self.folder.path(&self.id, LIVE));
        let _ = usage.and_then(|mut usage| usage.release(self.reserved.saturating_sub(on_disk)));
        Finished { saved, id: self.id, folder: self.folder, wanted: false }
    }
}

/// A finished save. It is removed again unless a result names it.
pub(crate) struct Finished {
    saved: Saved,
    id: String,
    folder: Folder,
    wanted: bool,
}

impl Finished {
    pub(crate) fn keep(&mut self) -> Saved {
        self.wanted = self.saved != Saved::Nothing;
        if self.folder.path(&self.id, "").exists() { self.saved.clone() } else { Saved::Nothing }
    }
}

impl Drop for Finished {
    fn drop(&mut self) {
        if !self.wanted {
            let _ = self.folder.remove(&self.id);
        }
    }
}
