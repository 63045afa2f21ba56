//! Writing the files of one output, within the quota and on a disk that may fill.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;

use rustix::process::{Resource, getrlimit};

use super::format::{END, HEADER_LEN, Header, LIVE, NEXT_END};
use super::quota::{BLOCK, Folder, create_private};
use crate::Limits;
use crate::store::{OutputWriter, Summary};

/// Headers, the mark, and the unused parts of last blocks.
const OVERHEAD: u64 = 4 * BLOCK;
/// The end takes at most this part of the quota, and twice that while it is being replaced.
const END_PARTS: u64 = 8;
/// A growing save reserves ahead, to take the lock seldom, but never more than this part of the quota at once.
const RESERVATION_PARTS: u64 = 128;

pub(super) struct Writer {
    folder: Folder,
    limits: Limits,
    id: String,
    file: File,
    /// Locked for as long as we live, and holds our reservation.
    mark: File,
    reserved: u64,
    start_len: u64,
    most_start: u64,
    most_end: usize,
}

impl Writer {
    pub fn begin(folder: Folder, id: &str, limits: &Limits) -> io::Result<Self> {
        let space = limits.store_quota.0.saturating_sub(OVERHEAD + 2 * BLOCK);
        // A write past `ulimit -f` would kill the process.
        let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).saturating_sub(HEADER_LEN);
        let most_end = (space / END_PARTS).min(largest_file).min(1 << 20);
        let most_start = (space - 2 * most_end).min(largest_file);
        if most_start == 0 {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        let mut usage = folder.lock()?;
        usage.reserve(OVERHEAD, limits)?;
        let open = || {
            let mark = create_private(&folder.path(id, LIVE))?;
            mark.lock()?;
            mark.write_all_at(&OVERHEAD.to_le_bytes(), 0)?;
            let file = create_private(&folder.path(id, ""))?;
            Header::default().write(&file).map(|()| (file, mark))
        };
        let (file, mark) = open().inspect_err(|_| drop(folder.remove(id)))?;
        drop(usage);
        let (limits, id, most_end) = (limits.clone(), id.to_owned(), most_end as usize);
        Ok(Self { folder, limits, id, file, mark, reserved: OVERHEAD, start_len: 0, most_start, most_end })
    }

    /// Makes sure that `bytes` of output may be on disk.
    fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        let missing = (OVERHEAD + bytes).saturating_sub(self.reserved);
        if missing > 0 {
            let step = missing.max(self.reserved.min(self.limits.store_quota.0 / RESERVATION_PARTS));
            let mut usage = self.folder.lock()?;
            usage.reserve(step, &self.limits)?;
            self.reserved += step;
            self.mark.write_all_at(&self.reserved.to_le_bytes(), 0)?;
        }
        Ok(())
    }

    /// Writes at most `most` of the last bytes of `end`, and says how many.
    fn write_end(&mut self, header: Header, end: &[u8], most: usize) -> io::Result<usize> {
        let end = &end[end.len().saturating_sub(most.min(self.most_end))..];
        // The old end stands until the new one replaces it.
        self.reserve(self.start_len + 2 * end.len() as u64)?;
        let next = self.folder.path(&self.id, NEXT_END);
        let file = create_private(&next)?;
        let written = header.write(&file).and_then(|()| file.write_all_at(end, HEADER_LEN));
        let renamed = written.and_then(|()| fs::rename(&next, self.folder.path(&self.id, END)));
        renamed.map(|()| end.len()).inspect_err(|_| drop(fs::remove_file(&next)))
    }

    /// With no space left, the end is worth more than the last of the start.
    fn trade_start_for_end(&mut self, header: Header, end: &[u8]) -> io::Result<usize> {
        let _ = fs::remove_file(self.folder.path(&self.id, END));
        let most = end.len().min(self.most_end).min((self.start_len / 4) as usize);
        self.start_len = self.start_len.saturating_sub(2 * (most as u64 + BLOCK));
        self.file.set_len(HEADER_LEN + self.start_len)?;
        self.write_end(header, end, most)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min((self.most_start - self.start_len) as usize)];
        self.reserve(self.start_len + bytes.len() as u64)?;
        let written = self.file.write_at(bytes, HEADER_LEN + self.start_len)?;
        self.start_len += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputWriter for Writer {
    fn publish(&mut self, so_far: &Summary) {
        let header = Header { finished: false, total: so_far.total_bytes, newlines: so_far.newlines };
        let _ = header.write(&self.file).and_then(|()| self.write_end(header, &so_far.end, usize::MAX));
    }

    fn finish(&mut self, summary: &Summary) -> io::Result<()> {
        let header = Header { finished: true, total: summary.total_bytes, newlines: summary.newlines };
        let given = self.start_len + summary.end.len() as u64;
        let end_len = match &summary.end[..] {
            [] => 0,
            end => self
                .write_end(header, end, usize::MAX)
                .or_else(|_| self.trade_start_for_end(header, end))
                .unwrap_or(0),
        } as u64;
        let _ = self.file.set_modified(std::time::SystemTime::now());
        let finished = header.write(&self.file);
        let [start, end] = [self.start_len, end_len].map(|len| (HEADER_LEN + len).next_multiple_of(BLOCK));
        // Under the lock, so that no sweep counts the files between these two steps.
        let usage = self.folder.lock();
        let _ = fs::remove_file(self.folder.path(&self.id, LIVE));
        let unused = self.reserved.saturating_sub(start + if end_len == 0 { 0 } else { end });
        let _ = usage.and_then(|mut usage| usage.release(unused));
        if self.start_len + end_len == given { finished } else { Err(ErrorKind::StorageFull.into()) }
    }
}
