//! The log on disk: one JSON record a line, written as the run goes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tidegate::{Home, Limits};

use super::{Event, Record, Summary, VERSION};
use crate::kept::{self, Kind, Records};

const LOGS: Kind = Kind { folder: "runs", name: "an event log", is_one: |path| first_event(path).is_some() };

/// The event `run` with which a log starts.
pub(crate) fn first_event(path: &Path) -> Option<Event> {
    kept::first(path).map(|first: Record| first.event).filter(|event| matches!(event, Event::Run { .. }))
}

/// A log that is being written.
#[derive(Debug)]
pub struct LogFile {
    file: File,
    path: PathBuf,
}

impl LogFile {
    /// Starts a log at `path`, which only its owner can read. An earlier log there is replaced, and any other
    /// file that holds something is refused.
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: LOGS.create(path)?, path: path.to_owned() })
    }

    /// Starts a log in `home`. Logs older than `store_keep` are removed, and so are the oldest ones
    /// beyond a sixteenth of `store_quota`.
    pub fn in_home(home: &Home, limits: &Limits) -> io::Result<Self> {
        Self::create(&LOGS.new_path(home, limits)?)
    }

    /// The logs in `home`, in the order in which their runs began.
    pub fn stored(home: &Home) -> Vec<PathBuf> {
        LOGS.stored(home)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds a record, in one write.
    pub fn write(&self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        (&self.file).write_all(&line)
    }
}

/// A log or a transcript cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct LogError {
    pub(crate) path: PathBuf,
    pub(crate) cause: io::Error,
}

impl Summary {
    /// Reads a log, also one that is still being written or whose run was killed.
    pub fn read(path: &Path) -> Result<Self, LogError> {
        File::open(path).and_then(Self::gather).map_err(|cause| LogError { path: path.to_owned(), cause })
    }

    fn gather(file: File) -> io::Result<Self> {
        let (mut records, mut summary) = (Records::new(file), None);
        while let Some(record) = records.next::<Record>()? {
            match record.event {
                // Version 2 only adds fields and an event.
                Event::Run { version: 1..=VERSION, .. } => summary = Some(Self::default()),
                Event::Run { version, .. } => {
                    return Err(io::Error::other(format!(
                        "it has version {version}, and this program reads up to {VERSION}"
                    )));
                }
                _ => {}
            }
            let Some(summary) = &mut summary else { break };
            summary.add(record);
        }
        summary.ok_or_else(|| io::Error::other("it is not the log of a run"))
    }
}
