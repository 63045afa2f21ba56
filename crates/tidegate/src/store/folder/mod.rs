//! Saved outputs as files in local folders. It needs no database: one locked counter holds the quota.

mod format;
mod quota;
mod writer;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::SystemTime;

use super::{OutputInfo, OutputWriter, SavedOutput, Storage, Stored, Summary};
use crate::{Bytes, Home, Limits};
use format::{END, HEADER_LEN, Header};
use quota::{Folder, Holding, expired};
use writer::Writer;

/// The subfolder that holds saved outputs, each named by its id.
const OUTPUTS: &str = "outputs";

#[derive(Clone)]
pub(super) struct Folders(pub Home);

/// A file without its header.
struct AfterHeader(File);

impl Read for AfterHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for AfterHeader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = if let SeekFrom::Start(at) = to { SeekFrom::Start(at + HEADER_LEN) } else { to };
        Ok(self.0.seek(to)?.saturating_sub(HEADER_LEN))
    }
}

impl Folder {
    /// With `and_end`, the bytes of the saved end are read too. Otherwise as many zeros stand for them.
    fn open(&self, id: &str, and_end: bool) -> io::Result<(SavedOutput, bool)> {
        // In this order, a save that finishes meanwhile is seen as growing or as finished, never as killed.
        let live = self.reserved_by_writer(id).is_some();
        let file = File::open(self.path(id, ""))?;
        let header = Header::read(&file)?;
        let read_end = || {
            let mut file = AfterHeader(File::open(self.path(id, END))?);
            let (at, mut end) = (Header::read(&file.0)?, vec![0; file.seek(SeekFrom::End(0))? as usize]);
            if and_end {
                file.rewind().and_then(|()| file.read_exact(&mut end))?;
            }
            Ok::<_, io::Error>(Summary { total_bytes: at.total, newlines: at.newlines, end })
        };
        let without_end = Summary { total_bytes: header.total, newlines: header.newlines, end: Vec::new() };
        // A stream that has gone on since its end was written has that end in its middle, where it is of no use.
        let summary = read_end().ok().filter(|end| !header.finished || end.total_bytes == header.total);
        let output = SavedOutput::new(AfterHeader(file), summary.unwrap_or(without_end));
        Ok((if header.finished { output } else { output.unfinished(live) }, live))
    }
}

impl Folders {
    fn each(&self) -> impl Iterator<Item = Folder> {
        self.0.roots().map(|root| Folder { root })
    }

    fn holdings(folder: &Folder) -> io::Result<Vec<Holding>> {
        folder
            .holdings()
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) })
    }
}

impl Storage for Folders {
    fn create(&self, id: &str, limits: &Limits) -> io::Result<Box<dyn OutputWriter>> {
        Ok(Box::new(
            self.0.in_first_working(OUTPUTS, |root| {
                Writer::begin(Folder { root: root.to_owned() }, id, limits)
            })?,
        ))
    }

    /// Counts as a use.
    fn open(&self, id: &str, limits: &Limits) -> io::Result<Option<SavedOutput>> {
        for folder in self.each() {
            let (output, live) = match folder.open(id, true) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                other => other?,
            };
            let file = File::open(folder.path(id, ""))?;
            if live || !expired(file.metadata()?.modified()?, limits) {
                // A read-only store can still be read.
                let _ = file.set_modified(SystemTime::now());
                return Ok(Some(output));
            }
        }
        Ok(None)
    }

    fn remove(&self, id: &str) -> io::Result<()> {
        self.each().filter(|folder| folder.wrote(id)).try_for_each(|folder| folder.remove(id))
    }

    fn holds(&self, id: &str) -> bool {
        self.each().any(|folder| folder.path(id, "").exists())
    }

    fn list(&self, limits: &Limits) -> io::Result<Vec<OutputInfo>> {
        let mut outputs = Vec::new();
        for folder in self.each() {
            for Holding { id, used, live, .. } in Self::holdings(&folder)? {
                let opened =
                    (live || !expired(used, limits)).then(|| Stored::new(folder.open(&id, false)?.0));
                if let Some(Ok(stored)) = opened {
                    outputs.push(OutputInfo {
                        id,
                        total_bytes: Bytes(stored.total),
                        state: stored.state,
                        used,
                    });
                }
            }
        }
        Ok(outputs)
    }

    fn purge(&self, chosen: &dyn Fn(&str) -> bool) -> io::Result<(usize, Bytes)> {
        let (mut count, mut bytes) = (0, Bytes(0));
        for folder in self.each().filter(|folder| folder.path("", "").is_dir()) {
            // On a full disk the lock may be out of reach, and that is when a purge is needed most.
            let usage = folder.lock();
            for holding in folder.holdings()? {
                if !holding.live && chosen(&holding.id) && folder.wrote(&holding.id) {
                    folder.remove(&holding.id)?;
                    count += 1;
                    bytes += Bytes(holding.bytes);
                }
            }
            let _ = usage.and_then(|mut usage| usage.forget());
        }
        Ok((count, bytes))
    }

    fn check(&self) -> io::Result<()> {
        self.0.subfolder(OUTPUTS).map(drop)
    }

    fn folders(&self) -> Vec<PathBuf> {
        self.0.roots().flat_map(|root| [root.join(OUTPUTS), root]).collect()
    }
}
