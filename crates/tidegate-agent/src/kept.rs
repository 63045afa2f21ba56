//! Files that a run leaves on this machine, one JSON record a line: its event log and its transcript.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::de::DeserializeOwned;
use tidegate::{Home, Limits};

/// No record is this long, so a file with such a line is not read into memory.
const LONGEST_LINE: u64 = 64 << 20;
/// Each kind of file may take this part of `store_quota`, beside the saved outputs.
const QUOTA_PARTS: u64 = 16;
/// For the owner alone.
const PRIVATE: u32 = 0o600;

/// One kind of such files.
pub(crate) struct Kind {
    /// Its subfolder in a [`Home`].
    pub folder: &'static str,
    /// What one is called in an error.
    pub name: &'static str,
    /// Whether a file is one, by its first line.
    pub is_one: fn(&Path) -> bool,
}

impl Kind {
    /// Opens `path` to add to, private and locked. An earlier file of this kind is emptied, and any other file that
    /// holds something is refused. A pipe or a terminal is taken as it is.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) && !(self.is_one)(path) {
            let problem = format!("it holds something other than {}", self.name);
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, problem));
        }
        let file = OpenOptions::new().append(true).create(true).mode(PRIVATE).open(path)?;
        if file.metadata()?.is_file() {
            if !lock(&file) {
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another run is writing it"));
            }
            file.set_len(0)?;
            // It may be another user's, who has let us write it.
            let _ = file.set_permissions(Permissions::from_mode(PRIVATE));
        }
        Ok(file)
    }

    /// A path for a new one in `home`. Those unused for `store_keep` are removed, and so are the oldest beyond the quota.
    pub fn new_path(&self, home: &Home, limits: &Limits) -> io::Result<PathBuf> {
        let mut newer = 0;
        for path in self.stored(home).into_iter().rev() {
            let Ok(metadata) = path.metadata() else { continue };
            newer += metadata.len();
            let age = metadata.modified()?.elapsed().unwrap_or_default();
            let is_due = age > limits.store_keep || newer > limits.store_quota.0 / QUOTA_PARTS;
            if is_due && File::open(&path).is_ok_and(|file| lock(&file)) {
                // Another run may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        Ok(home.subfolder(self.folder)?.join(format!("{now}-{}.jsonl", std::process::id())))
    }

    /// Those in `home`, in the order in which their runs began.
    pub fn stored(&self, home: &Home) -> Vec<PathBuf> {
        let entries = home.roots().flat_map(|root| root.join(self.folder).read_dir()).flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        // The folder may be the user's own.
        paths.retain(|path| {
            has_our_name(path) && ((self.is_one)(path) || path.metadata().is_ok_and(|file| file.len() == 0))
        });
        paths.sort_by(|one, other| one.file_name().cmp(&other.file_name()));
        paths
    }
}

/// Returns false if a run that is still going holds the file. Some file systems have no locks.
pub(crate) fn lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
}

fn has_our_name(path: &Path) -> bool {
    let numbers = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jsonl")?.split_once('-'));
    numbers.is_some_and(|(time, pid)| {
        time.len() >= 16 && time.parse::<u64>().is_ok() && pid.parse::<u32>().is_ok()
    })
}

/// The first record of the file at `path`.
pub(crate) fn first<T: DeserializeOwned>(path: &Path) -> Option<T> {
    Records::new(File::open(path).ok()?).next().ok()?
}

/// Reads records, also while they are being written or after their writer was killed.
pub(crate) struct Records<R> {
    reader: BufReader<R>,
    /// The number of the line that was read last.
    pub line: u64,
    /// The bytes up to the end of the last record, without its line break.
    pub sound_bytes: u64,
    read_bytes: u64,
}

impl<R: Read> Records<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::new(reader), line: 0, sound_bytes: 0, read_bytes: 0 }
    }

    /// Nothing at the end, or at a last line that is unfinished.
    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        loop {
            let mut line = Vec::new();
            let length = (&mut self.reader).take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            (self.line, self.read_bytes) = (self.line + 1, self.read_bytes + length);
            let is_ended = line.ends_with(b"\n");
            // A full disk can end the file inside a character.
            let line = String::from_utf8_lossy(&line);
            match serde_json::from_str(line.trim_start_matches('\u{feff}')) {
                Ok(record) => {
                    self.sound_bytes = self.read_bytes - u64::from(is_ended);
                    return Ok(Some(record));
                }
                Err(_) if !is_ended && length < LONGEST_LINE => return Ok(None),
                Err(_) if line.trim().is_empty() => (),
                Err(error) => {
                    return Err(io::Error::other(format!(
                        "line {} is no record of a run ({error})",
                        self.line
                    )));
                }
            }
        }
    }
}
