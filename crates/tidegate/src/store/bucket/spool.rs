//! Where an output waits to be uploaded. A command never waits for the network, since it is written here first.

use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::format::PART;
use crate::Limits;
use crate::locking::lock;
use crate::store::folder::Folders;
use crate::store::{OutputWriter, SavedOutput, Storage, Summary};

#[derive(Clone)]
pub(super) enum Spool {
    Folders(Folders),
    /// For a machine that has no folder to write to.
    Memory(Memory),
}

/// Holds less than a part of the start, and the summary.
#[derive(Clone, Default)]
pub(super) struct Memory(Arc<Mutex<(Vec<u8>, Summary)>>);

impl Spool {
    pub fn open(&self, id: &str) -> io::Result<SavedOutput> {
        match self {
            Self::Folders(folders) => folders
                .open(id, &Limits { store_keep: Duration::MAX, ..Limits::default() })?
                .ok_or_else(|| ErrorKind::NotFound.into()),
            Self::Memory(memory) => {
                let (start, summary) = lock(&memory.0).clone();
                Ok(SavedOutput::new(Cursor::new(start), summary))
            }
        }
    }
}

impl SavedOutput {
    /// Appends a range of its start to `to`.
    pub(super) fn read_range(&mut self, range: Range<u64>, to: &mut Vec<u8>) -> io::Result<()> {
        let from = to.len();
        to.resize(from + (range.end - range.start) as usize, 0);
        self.start.seek(SeekFrom::Start(range.start))?;
        self.start.read_exact(&mut to[from..])
    }
}

impl Write for Memory {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let start = &mut lock(&self.0).0;
        let room = PART as usize - 1 - start.len();
        start.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputWriter for Memory {
    fn finish(&mut self, summary: &Summary) -> io::Result<()> {
        lock(&self.0).1 = summary.clone();
        Ok(())
    }
}
