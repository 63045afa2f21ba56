//! Reading a transcript back, to go on with its run.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tidegate::Home;

use super::{Entry, Line, RunStart, TranscriptFile, VERSION, first_start};
use crate::history::History;
use crate::kept::{self, Records};
use crate::worker::FIRST_WORKER;
use crate::{Api, Event, LogError};

/// How long a run that was just killed may still hold its transcript.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// A run as far as its transcript goes. No other process can resume it while this exists.
pub struct SavedRun {
    start: RunStart,
    file: TranscriptFile,
    sound_bytes: u64,
    pub(crate) progress: Progress,
}

/// What the first worker takes up again.
pub(crate) struct Progress {
    pub history: History,
    /// By any worker.
    pub files: BTreeSet<String>,
    /// The number of its last child.
    pub spawned: usize,
    /// The reports of children that it has not seen.
    pub unseen_reports: Vec<String>,
}

impl SavedRun {
    /// The transcript that `name` stands for: its path, the path of its run's event log, or its file's name in `home`.
    pub fn find(name: &str, home: &Home) -> Option<PathBuf> {
        let path = Path::new(name);
        match path.is_file().then(|| crate::log::first_event(path)) {
            Some(Some(Event::Run { transcript, .. })) => transcript.map(PathBuf::from),
            Some(_) => Some(path.to_owned()),
            None => {
                TranscriptFile::stored(home).into_iter().find(|stored| stored.file_stem() == path.file_stem())
            }
        }
    }

    /// The transcript in `home` that was written last, of those whose runs worked in `root`.
    pub fn latest(home: &Home, root: &Path) -> Option<PathBuf> {
        let is_of_root =
            |path: &PathBuf| first_start(path).is_some_and(|start| start.root == root.to_string_lossy());
        let written = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
        TranscriptFile::stored(home).into_iter().filter(is_of_root).max_by_key(written)
    }

    /// Reads the transcript at `path`, and changes nothing.
    pub fn open(path: &Path) -> Result<Self, LogError> {
        Self::read(path).map_err(|cause| LogError { path: path.to_owned(), cause })
    }

    fn read(path: &Path) -> io::Result<Self> {
        let (file, began) = (OpenOptions::new().read(true).append(true).open(path)?, Instant::now());
        while !kept::lock(&file) {
            if began.elapsed() > LOCK_PATIENCE {
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, "its run is still going"));
            }
            std::thread::sleep(LOCK_PATIENCE / 100);
        }
        let mut records = Records::new(&file);
        let Some(Line { entry: Entry::Run(mut start), .. }): Option<Line> = records.next()? else {
            return Err(io::Error::other("it is not the transcript of a run"));
        };
        let mut progress = Progress::new(start.readable_api()?);
        while let Some(Line { worker, entry }) = records.next()? {
            if let Entry::Run(later) = entry {
                later.readable_api()?;
                start = later;
            } else if !progress.take(&worker, entry) {
                return Err(io::Error::other(format!(
                    "line {} does not follow from those before it",
                    records.line
                )));
            }
        }
        if progress.history.task().is_none() {
            return Err(io::Error::other("its run was stopped before it had a task; start it anew"));
        }
        Ok(Self { start, sound_bytes: records.sound_bytes, file: TranscriptFile::of(file, path)?, progress })
    }

    /// How the run was last started.
    pub fn start(&self) -> &RunStart {
        &self.start
    }

    /// Drops a last line that is unfinished, so that more can be added.
    pub(crate) fn reopen(&self) -> TranscriptFile {
        let (mut file, failure) = (&self.file.open.0, &self.file.open.1);
        if let Err(error) = file.set_len(self.sound_bytes).and_then(|()| file.write_all(b"\n")) {
            let _ = failure.set(error);
        }
        self.file.clone()
    }
}

impl RunStart {
    fn readable_api(&self) -> io::Result<Api> {
        match self.version {
            VERSION => self.api.parse().map_err(io::Error::other),
            other => {
                Err(io::Error::other(format!("it has version {other}, and this program reads {VERSION}")))
            }
        }
    }
}

impl Progress {
    pub fn new(api: Api) -> Self {
        Self { history: History::new(api), files: BTreeSet::new(), spawned: 0, unseen_reports: Vec::new() }
    }

    /// Returns whether the entry can follow those before it.
    fn take(&mut self, worker: &str, entry: Entry) -> bool {
        let child =
            worker.strip_prefix(FIRST_WORKER).and_then(|rest| rest.strip_prefix('.')?.parse::<u32>().ok());
        self.spawned = self.spawned.max(child.unwrap_or(0) as usize);
        match entry {
            Entry::Changed { files } => self.files.extend(files),
            Entry::Ended { status, report, .. } if child.is_some() => {
                self.unseen_reports.push(format!("[worker {worker}: {status}]\n{report}"));
            }
            _ if worker != FIRST_WORKER => (),
            entry => {
                if matches!(entry, Entry::Results { .. }) {
                    self.unseen_reports.clear();
                }
                return self.history.apply(entry);
            }
        }
        true
    }
}
