//! The log on disk: one JSON record a line, written as the run goes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tidegate::{Home, Limits};

use super::{Event, Record, Summary, VERSION};

/// The logs' subfolder.
const RUNS: &str = "runs";
/// No record is this long, so a file with such a line is not read into memory.
const LONGEST_LINE: u64 = 16 << 20;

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
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) && !is_log(path) {
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "it holds something other than an event log",
            ));
        }
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        Ok(Self { file, path: path.to_owned() })
    }

    /// Starts a log in `home`. Logs older than `store_keep` are removed, and so are the oldest ones
    /// beyond a sixteenth of `store_quota`.
    pub fn in_home(home: &Home, limits: &Limits) -> io::Result<Self> {
        let mut newer = 0;
        for path in Self::stored(home).into_iter().rev() {
            let Ok(metadata) = path.metadata() else { continue };
            newer += metadata.len();
            let age = metadata.modified()?.elapsed().unwrap_or_default();
            if age > limits.store_keep || newer > limits.store_quota.0 / 16 {
                // Another run may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        Self::create(&home.subfolder(RUNS)?.join(format!("{now}-{}.jsonl", std::process::id())))
    }

    /// The logs in `home`, in the order in which their runs began.
    pub fn stored(home: &Home) -> Vec<PathBuf> {
        let entries = home.roots().flat_map(|root| root.join(RUNS).read_dir()).flatten().flatten();
        let mut logs: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        // The folder may be the user's own.
        logs.retain(|path| {
            has_our_name(path) && (is_log(path) || path.metadata().is_ok_and(|file| file.len() == 0))
        });
        logs.sort_by(|one, other| one.file_name().cmp(&other.file_name()));
        logs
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

fn has_our_name(path: &Path) -> bool {
    let numbers = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jsonl")?.split_once('-'));
    numbers.is_some_and(|(time, pid)| {
        time.len() >= 16 && time.parse::<u64>().is_ok() && pid.parse::<u32>().is_ok()
    })
}

fn is_log(path: &Path) -> bool {
    let mut first = String::new();
    let read = File::open(path).and_then(|file| BufReader::new(file.take(64 << 10)).read_line(&mut first));
    read.is_ok()
        && serde_json::from_str(&first).is_ok_and(|first: Record| matches!(first.event, Event::Run { .. }))
}

/// A log cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct LogError {
    path: PathBuf,
    cause: io::Error,
}

impl Summary {
    /// Reads a log, also one that is still being written or whose run was killed.
    pub fn read(path: &Path) -> Result<Self, LogError> {
        File::open(path).and_then(Self::gather).map_err(|cause| LogError { path: path.to_owned(), cause })
    }

    fn gather(file: File) -> io::Result<Self> {
        let mut reader = BufReader::new(file);
        let mut summary = None;
        for number in 1.. {
            let mut line = Vec::new();
            let length = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            // A full disk can end the log inside a character.
            let line = String::from_utf8_lossy(&line);
            let unfinished = !line.ends_with('\n') && length < LONGEST_LINE;
            let record = match serde_json::from_str::<Record>(line.trim_start_matches('\u{feff}')) {
                Ok(record) => record,
                Err(_) if unfinished => break,
                Err(_) if line.trim().is_empty() => continue,
                Err(error) => {
                    return Err(io::Error::other(format!("line {number} is no event of a run ({error})")));
                }
            };
            match record.event {
                Event::Run { version: VERSION, .. } => summary = Some(Self::default()),
                Event::Run { version, .. } => {
                    return Err(io::Error::other(format!(
                        "it has version {version}, and this program reads {VERSION}"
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
