//! One folder of saved outputs, and its quota.
//!
//! A writer reserves space in the `usage` file before it writes, so a kill at any point leaves that count too
//! high, never too low. A sweep puts it right from the files themselves.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::format::{END, LIVE, MAGIC, NEXT_END};
use crate::locking::FileLock;
use crate::{Limits, is_id};

/// Files take whole blocks.
pub(super) const BLOCK: u64 = 4096;
const SUFFIXES: [&str; 4] = [END, NEXT_END, "", LIVE];
const USAGE_VERSION: u64 = 1;
const SWEEP_EVERY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub(super) struct Folder {
    pub root: PathBuf,
}

/// The files of one id.
pub(super) struct Holding {
    pub id: String,
    pub bytes: u64,
    pub used: SystemTime,
    pub live: bool,
}

fn read_words<const N: usize>(file: &File) -> Option<[u64; N]> {
    let mut words = [[0; 8]; N];
    file.read_exact_at(words.as_flattened_mut(), 0).ok()?;
    Some(words.map(u64::from_le_bytes))
}

pub(super) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub(super) fn expired(used: SystemTime, limits: &Limits) -> bool {
    used.elapsed().is_ok_and(|age| age > limits.store_keep)
}

impl Folder {
    fn outputs(&self) -> PathBuf {
        self.root.join(super::OUTPUTS)
    }

    pub(super) fn path(&self, id: &str, suffix: &str) -> PathBuf {
        self.outputs().join([id, suffix].concat())
    }

    /// The bytes that the running writer of `id` has reserved, if it has one.
    pub(super) fn reserved_by_writer(&self, id: &str) -> Option<u64> {
        let mark = File::open(self.path(id, LIVE)).ok()?;
        let held = matches!(mark.try_lock_shared(), Err(TryLockError::WouldBlock));
        held.then(|| read_words(&mark).map_or(0, |[reserved]| reserved))
    }

    pub(super) fn holdings(&self) -> io::Result<Vec<Holding>> {
        let mut all: HashMap<String, Holding> = HashMap::new();
        let mut marked = Vec::new();
        for entry in fs::read_dir(self.outputs())? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let (id, suffix) = name.split_at(name.find('.').unwrap_or(name.len()));
            let is_named_so = is_id(id) && SUFFIXES.contains(&suffix);
            let Some(file) = entry.metadata().ok().filter(|file| is_named_so && file.is_file()) else {
                continue;
            };
            let new = || Holding { id: id.to_owned(), bytes: 0, used: UNIX_EPOCH, live: false };
            let holding = all.entry(id.to_owned()).or_insert_with(new);
            holding.bytes += file.len().next_multiple_of(BLOCK);
            holding.used = holding.used.max(file.modified()?);
            marked.extend((suffix == LIVE).then(|| id.to_owned()));
        }
        for id in marked {
            if let (Some(reserved), Some(holding)) = (self.reserved_by_writer(&id), all.get_mut(&id)) {
                (holding.live, holding.bytes) = (true, holding.bytes.max(reserved));
            }
        }
        Ok(all.into_values().collect())
    }

    /// Whether the files of `id` are ours, and not the user's with a name that happens to be like an id.
    pub(super) fn wrote(&self, id: &str) -> bool {
        let starts_so = |suffix| {
            File::open(self.path(id, suffix)).ok().and_then(|file| read_words(&file))
                == Some([u64::from_le_bytes(*MAGIC)])
        };
        // A writer that was killed at once leaves only its mark.
        starts_so("")
            || starts_so(END)
            || self.path(id, LIVE).metadata().is_ok_and(|mark| matches!(mark.len(), 0 | 8))
    }

    pub(super) fn remove(&self, id: &str) -> io::Result<()> {
        SUFFIXES.iter().try_for_each(|suffix| match fs::remove_file(self.path(id, suffix)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        })
    }

    /// Takes the folder's lock, which guards reservations and removals.
    pub(super) fn lock(&self) -> io::Result<Usage<'_>> {
        // The folder may be the user's own, with a file of the first name in it.
        let usual = self.root.join("usage");
        let is_ours = |file: fs::Metadata| {
            let words = || File::open(&usual).ok().and_then(|file| read_words(&file));
            file.is_file()
                && (file.len() == 0 || file.len() == 24 && matches!(words(), Some([USAGE_VERSION, _, _])))
        };
        let path = if usual.symlink_metadata().ok().is_none_or(is_ours) {
            usual
        } else {
            self.root.join("tidegate-usage")
        };
        let file = FileLock::take(create_private(&path)?)?;
        let (used, swept) = match read_words(&file.0) {
            Some([USAGE_VERSION, used, swept]) => (used, swept),
            _ => (0, 0),
        };
        Ok(Usage { folder: self, file, used, swept })
    }
}

/// The folder's count of bytes, while its lock is held.
pub(super) struct Usage<'a> {
    folder: &'a Folder,
    file: FileLock,
    used: u64,
    /// When the last sweep ran, in milliseconds since 1970.
    swept: u64,
}

fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl Usage<'_> {
    /// Reserves `bytes` more, removing old outputs to make room.
    pub(super) fn reserve(&mut self, bytes: u64, limits: &Limits) -> io::Result<()> {
        let quota = limits.store_quota.0.saturating_sub(BLOCK);
        let due = u128::from(now_ms().abs_diff(self.swept)) > SWEEP_EVERY.min(limits.store_keep).as_millis();
        if due || self.used.saturating_add(bytes) > quota {
            self.sweep(bytes, quota, limits)?;
        }
        if self.used + bytes > quota {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        self.used += bytes;
        self.record()
    }

    pub(super) fn release(&mut self, bytes: u64) -> io::Result<()> {
        self.used = self.used.saturating_sub(bytes);
        self.record()
    }

    /// Has the next reservation count the files afresh.
    pub(super) fn forget(&mut self) -> io::Result<()> {
        self.swept = 0;
        self.record()
    }

    fn record(&self) -> io::Result<()> {
        self.file
            .0
            .write_all_at([USAGE_VERSION, self.used, self.swept].map(u64::to_le_bytes).as_flattened(), 0)
    }

    fn sweep(&mut self, needed: u64, quota: u64, limits: &Limits) -> io::Result<()> {
        let mut holdings = self.folder.holdings()?;
        holdings.sort_unstable_by_key(|holding| holding.used);
        self.used = holdings.iter().map(|holding| holding.bytes).sum();
        let live: u64 = holdings.iter().filter(|holding| holding.live).map(|holding| holding.bytes).sum();
        // Nothing goes for a request that cannot be met anyway. Otherwise a little more goes than must, so
        // that a full store is not swept on every save.
        let evicting = self.used + needed > quota && live + needed <= quota;
        let target = if evicting { (quota - needed).saturating_sub(quota / 32) } else { u64::MAX };
        for holding in holdings.iter().filter(|holding| !holding.live) {
            if (self.used > target || expired(holding.used, limits))
                && (!self.folder.wrote(&holding.id) || self.folder.remove(&holding.id).is_ok())
            {
                self.used -= holding.bytes;
            }
        }
        self.swept = now_ms();
        self.record()
    }
}
