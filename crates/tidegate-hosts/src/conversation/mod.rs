//! What a conversation's hooks and shims, each a short process of its own, know of one another.

mod counts;
mod journal;
mod pace;
mod transcript;

pub use counts::{Counts, conversations};
pub(crate) use journal::{Event, Journal, Mark, Tally};
pub(crate) use pace::Turn;
pub(crate) use tidegate::Allowance;
pub(crate) use transcript::Reply;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// The whole lines within the last `most` bytes of a file.
fn last_lines(mut file: &File, most: u64) -> io::Result<Vec<u8>> {
    let len = file.metadata()?.len();
    let start = file.seek(SeekFrom::Start(len.saturating_sub(most)))?;
    let mut bytes = Vec::with_capacity((len - start) as usize);
    file.take(most).read_to_end(&mut bytes)?;
    if start > 0 {
        bytes.drain(..memchr::memchr(b'\n', &bytes).unwrap_or(bytes.len()));
    }
    Ok(bytes)
}
