//! Real usage, from the end of a host's own transcript.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Host;

/// How much of a transcript is read at first, and then if that does not hold the whole reply.
const TAIL_SIZES: [u64; 2] = [256 << 10, 8 << 20];

/// What is known of a model's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub id: Option<String>,
    /// The tool calls that it makes.
    pub calls: Option<u64>,
    /// The size of the history with it, by the provider's count.
    pub used: Option<u64>,
    /// The model's context window. In the journal, the part of it that the host fills before it compacts.
    pub window: Option<u64>,
}

impl Reply {
    /// The last reply in a transcript.
    pub(crate) fn last(host: Host, path: &Path) -> Option<Self> {
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        let mut reply = Self::default();
        for size in TAIL_SIZES {
            reply = Self::default();
            let lines = last_lines(&file, size).ok()?;
            if host.adapter().read_reply(&lines, &mut reply) || file.metadata().ok()?.len() <= size {
                break;
            }
        }
        Some(reply)
    }
}

/// The records that hold `word`, newest first.
pub(crate) fn records<'a>(lines: &'a [u8], word: &'a str) -> impl Iterator<Item = Value> {
    let finder = memmem::Finder::new(word);
    let lines = lines.rsplit(|&byte| byte == b'\n').filter(move |line| finder.find(line).is_some());
    lines.filter_map(|line| serde_json::from_slice(line).ok())
}

/// The whole lines within the last `most` bytes of a file.
pub(crate) fn last_lines(mut file: &File, most: u64) -> io::Result<Vec<u8>> {
    let len = file.metadata()?.len();
    let start = file.seek(SeekFrom::Start(len.saturating_sub(most)))?;
    let mut bytes = Vec::with_capacity((len - start) as usize);
    file.take(most).read_to_end(&mut bytes)?;
    if start > 0 {
        bytes.drain(..memchr::memchr(b'\n', &bytes).unwrap_or(bytes.len()));
    }
    Ok(bytes)
}
