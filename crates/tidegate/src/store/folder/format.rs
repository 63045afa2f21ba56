//! The files of one saved output. docs/formats.md describes them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Appended to the id: the end of an output that was too long, the next version of that, and the mark of a
/// save in progress.
pub(super) const END: &str = ".end";
pub(super) const NEXT_END: &str = ".new";
pub(super) const LIVE: &str = ".live";

pub(super) const MAGIC: &[u8; 8] = b"tidegate";
const VERSION: u64 = 1;
pub(super) const HEADER_LEN: u64 = 40;

/// How far the stream had come when the header was written.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Header {
    pub finished: bool,
    pub total: u64,
    pub newlines: u64,
}

impl Header {
    pub(super) fn write(&self, file: &File) -> io::Result<()> {
        let fields = [VERSION, self.finished.into(), self.total, self.newlines].map(u64::to_le_bytes);
        file.write_all_at(&[MAGIC, fields.as_flattened()].concat(), 0)
    }

    pub(super) fn read(file: &File) -> io::Result<Self> {
        let mut words = [[0; 8]; 5];
        file.read_exact_at(words.as_flattened_mut(), 0)?;
        let [_, version, finished, total, newlines] = words.map(u64::from_le_bytes);
        let problem = match version {
            _ if &words[0] != MAGIC => "it is damaged".to_owned(),
            VERSION => return Ok(Self { finished: finished != 0, total, newlines }),
            other => format!("it has format version {other}, which needs a newer tidegate"),
        };
        Err(io::Error::new(io::ErrorKind::InvalidData, problem))
    }
}
