//! What one client has read, so that it cannot overwrite a change that it has not seen.

use std::collections::{HashMap, VecDeque};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xxhash_rust::xxh3::Xxh3;

use super::Place;
use crate::locking::lock;

/// A larger file is known by its size and time, as hashing it would slow each read of a few lines.
const HASHED: u64 = 16 << 20;
/// The files from which a write is likely to copy.
const RECENT: usize = 8;

/// Tells one state of a file from another. Saving the same text again is no change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fingerprint {
    Hash(u64),
    Stamp(u64, i64, i64),
}

impl Fingerprint {
    pub fn of(file: &File, metadata: &Metadata) -> io::Result<Self> {
        if metadata.len() > HASHED {
            return Ok(Self::Stamp(metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
        }
        let (mut hash, mut buffer, mut at) = (Xxh3::new(), vec![0; metadata.len().min(64 << 10) as usize], 0);
        while at < metadata.len()
            && let length @ 1.. = file.read_at(&mut buffer, at)?
        {
            hash.update(&buffer[..length]);
            at += length as u64;
        }
        Ok(Self::Hash(hash.digest()))
    }
}

/// The files that a client has read or written, as they were then.
#[derive(Default)]
pub(crate) struct ReadHistory {
    known: Mutex<HashMap<PathBuf, Fingerprint>>,
    recent: Mutex<VecDeque<Place>>,
}

impl ReadHistory {
    pub fn read(&self, place: &Place, fingerprint: Fingerprint) {
        self.knows(&place.real, fingerprint);
        let mut recent = lock(&self.recent);
        recent.retain(|other| other.real != place.real);
        recent.truncate(RECENT - 1);
        recent.push_front(place.clone());
    }

    pub fn knows(&self, path: &Path, fingerprint: Fingerprint) {
        lock(&self.known).insert(path.to_owned(), fingerprint);
    }

    /// The file as this client last knew it.
    pub fn known(&self, path: &Path) -> Option<Fingerprint> {
        lock(&self.known).get(path).copied()
    }

    pub fn recent(&self) -> Vec<Place> {
        lock(&self.recent).iter().cloned().collect()
    }
}
