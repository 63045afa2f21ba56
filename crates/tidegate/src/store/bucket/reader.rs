//! Reading an output from the bucket: just the range that is asked for, and ahead of a reader that goes on and on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::client::{Client, LONGEST_WAIT, Task};
use super::error::BucketError;
use super::format::{Header, PART, part_name, read_index};
use crate::store::index::LineIndex;
use crate::store::{SavedOutput, Summary};

/// The first request takes this much of the main object: the header, and the index of up to 256 MiB.
const FIRST_READ: u64 = 17 << 10;
/// After so many bytes in a row, whole parts are fetched. That is more than a page of a recall needs.
const STREAMING_AFTER: u64 = 512 << 10;
/// Parts that are fetched while a stream's reader works on another.
const AHEAD: usize = 2;

struct Reader {
    client: Arc<Client>,
    id: String,
    header: Header,
    position: u64,
    /// The bytes that have been read since the last jump.
    in_a_row: u64,
    /// What has been fetched from `position` on.
    fetched: Bytes,
    /// The parts after that.
    ahead: VecDeque<Task<Bytes>>,
}

/// The output, and when it was saved.
pub(super) fn open(client: &Arc<Client>, id: &str) -> Result<Option<(SavedOutput, SystemTime)>, BucketError> {
    let (own, name) = (client.clone(), id.to_owned());
    let opened = client.wait(LONGEST_WAIT, async move {
        let (object, first) = match own.get(&name, 0..FIRST_READ).await {
            Err(BucketError::Missing) => return Ok(None),
            other => other?,
        };
        let header = Header::read(&first, object.size)?;
        let index = match first.get(header.index().start as usize..header.index().end as usize) {
            Some(index) => read_index(index),
            None => read_index(&own.get_exact(&name, header.index()).await?),
        };
        Ok(Some((header, index, own.get_exact(&name, header.end()).await?, object.last_modified)))
    })?;
    Ok(opened.map(|(header, index, end, saved)| {
        let (client, id, fetched, ahead) = (client.clone(), id.to_owned(), Bytes::new(), VecDeque::new());
        let reader = Reader { client, id, header, position: 0, in_a_row: 0, fetched, ahead };
        let summary = Summary { total_bytes: header.total, newlines: header.newlines, end: end.into() };
        (SavedOutput { index: LineIndex(index), ..SavedOutput::new(reader, summary) }, saved.into())
    }))
}

impl Reader {
    /// Starts to fetch up to `most` bytes, as far as the end of the part that `from` is in.
    fn request(&self, from: u64, most: u64) -> Task<Bytes> {
        let (part, within) = (from / PART, from % PART);
        let length = most.min(PART - within).min(self.header.start_len - from);
        let (name, at) = match part < self.header.parts() {
            true => (part_name(&self.id, part), within),
            false => (self.id.clone(), self.header.index().end + within),
        };
        let client = self.client.clone();
        self.client.spawn(async move { client.get_exact(&name, at..at + length).await })
    }

    fn fetch(&mut self, wanted: u64) -> Result<Bytes, BucketError> {
        let Header { start_len, edges, .. } = self.header;
        if self.position == 0 && wanted <= 2 {
            return Ok(Bytes::copy_from_slice(&edges[..start_len.min(2) as usize]));
        }
        if self.position + 1 == start_len {
            return Ok(Bytes::copy_from_slice(&edges[2..]));
        }
        let is_streaming = self.in_a_row >= STREAMING_AFTER;
        let next = self.ahead.pop_front();
        let next =
            next.unwrap_or_else(|| self.request(self.position, if is_streaming { PART } else { wanted }));
        while is_streaming && self.ahead.len() < AHEAD {
            match (self.position / PART + 1 + self.ahead.len() as u64) * PART {
                from if from < start_len => self.ahead.push_back(self.request(from, PART)),
                _ => break,
            }
        }
        self.client.wait(LONGEST_WAIT, next.join()).inspect_err(|_| self.ahead.clear())
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() && self.position < self.header.start_len && !buffer.is_empty() {
            self.fetched = self.fetch(buffer.len() as u64).map_err(BucketError::for_recall)?;
        }
        let taken = self.fetched.split_to(buffer.len().min(self.fetched.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        self.position += taken.len() as u64;
        self.in_a_row += taken.len() as u64;
        Ok(taken.len())
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.header.start_len.checked_add_signed(by),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        (self.in_a_row, self.fetched, self.ahead) = Default::default();
        Ok(self.position)
    }
}
