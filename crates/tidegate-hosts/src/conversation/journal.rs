//! A conversation's events, one JSON line each. docs/formats.md describes them.
//!
//! A sandboxed shim and the hooks outside may have no folder that both can write. So each appends to the first
//! of the home's folders that it can, and reads them all.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use tidegate::Gate;

use super::{Reply, last_lines};
use crate::Host;

pub(super) const FOLDER: &str = "conversations";
pub(super) const EXTENSION: &str = "jsonl";
/// Version 2 only adds events and fields to version 1, so one reader opens both.
const VERSION: u32 = 2;
/// How far back pacing looks: some hundred calls.
const RECENT_BYTES: u64 = 256 << 10;
/// A stopped process that holds the lock must not hang an agent; after this the others go on without it.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    /// The agent's last turn is over. `after` is the reply that it answered, and `history` the size with its
    /// results.
    Turn { after: Option<String>, history: Option<u64>, warned: Option<u64> },
    /// What is known of the reply that this turn answers, and where to learn more.
    Reply { reply: Reply, transcript: Option<PathBuf> },
    /// A tool call has begun.
    Call { shell: Option<ShellCall> },
    /// The host has left a call running, and the model may read its file of output at any time.
    Backgrounded { call: String, task: String },
    /// Gemini was asked to put a file in the place of a result, or has done so.
    Swap { done: bool },
    /// The shim has saved the output of a call.
    Passed { call: String, bytes: u64, id: Option<String> },
    /// A result went to the model.
    Result(Tally),
    /// The agent was warned when its history was this large; 0 withdraws the warning.
    Warned { used: u64 },
}

/// The size of one result.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub produced: u64,
    pub shown: u64,
    pub tokens: u64,
    pub cut: bool,
    pub recall: bool,
    /// It is of a tool whose results we never cut, such as the host's file read.
    #[serde(default)]
    pub exempt: bool,
}

/// What a command's shell cannot see of its own call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ShellCall {
    pub id: String,
    pub background: bool,
    /// The host may take exit code 1 for success, as it does after `grep` and `diff`.
    pub may_pass_with_1: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    version: u32,
    /// Microseconds since 1970.
    pub at: u64,
    /// Empty for the main agent.
    pub agent: String,
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// Nothing for a torn line, or one of a later version.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok().filter(|entry: &Self| (1..=VERSION).contains(&entry.version))
    }
}

/// An open journal. Others that write to the same folder wait until it is dropped.
pub(crate) struct Journal {
    own: Option<File>,
    /// The end of each folder's part.
    recent: Vec<Vec<u8>>,
}

/// Opens a plain file. A sandboxed command can write where journals are, and could leave a link or a pipe.
pub(super) fn open_plain(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let file = options.read(true).mode(0o600).custom_flags(flags).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

fn file_name(host: Host, session: &str) -> String {
    let plain =
        session.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' });
    format!("{host}-{}.{EXTENSION}", plain.collect::<String>())
}

/// The folder may be the user's own, so a file must have both our name and our content.
fn is_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    let read =
        open_plain(path, &mut OpenOptions::new()).and_then(|file| file.take(1024).read_to_end(&mut start));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    read.is_ok()
        && Host::ALL.iter().any(|host| name.starts_with(&format!("{host}-")))
        && name.ends_with(EXTENSION)
        && (start.is_empty() || start.split(|&byte| byte == b'\n').next().and_then(Entry::parse).is_some())
}

fn remove_expired(folder: &Path, keep: Duration) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > keep) && is_ours(&entry.path()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

impl Journal {
    /// Where nothing can be read or written, the journal is empty and results are not paced.
    pub(crate) fn open(gate: &Gate, host: Host, session: &str) -> Self {
        let name = file_name(host, session);
        let home = host.adapter().home();
        let own = home.subfolder(FOLDER).and_then(|folder| {
            let file = open_plain(&folder.join(&name), OpenOptions::new().append(true).create(true))?;
            if file.metadata()?.len() == 0 {
                let _ = remove_expired(&folder, gate.limits().store_keep);
            }
            let start = Instant::now();
            while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LOCK_PATIENCE
            {
                std::thread::sleep(Duration::from_micros(500));
            }
            Ok(file)
        });
        let read = |root: PathBuf| {
            last_lines(&open_plain(&root.join(FOLDER).join(&name), &mut OpenOptions::new())?, RECENT_BYTES)
        };
        let own = own.inspect_err(|error| tracing::debug!(%error, "cannot write the journal"));
        Self { own: own.ok(), recent: home.roots().flat_map(read).collect() }
    }

    pub(crate) fn remove(host: Host, session: &str) {
        for root in host.adapter().home().roots() {
            let _ = fs::remove_file(root.join(FOLDER).join(file_name(host, session)));
        }
    }

    pub(crate) fn append(&mut self, agent: &str, event: Event) {
        let at = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let entry = Entry { version: VERSION, at, agent: agent.to_owned(), event };
        let Ok(mut line) = serde_json::to_vec(&entry) else { return };
        line.push(b'\n');
        if let Some(Err(error)) = self.own.as_mut().map(|file| file.write_all(&line)) {
            tracing::warn!(%error, "cannot add to the journal");
        }
        self.recent.push(line);
    }

    /// The recent entries, newest first. Only those that are asked for are parsed.
    pub(crate) fn backwards(&self) -> impl Iterator<Item = Entry> {
        let parts =
            self.recent.iter().map(|part| part.rsplit(|&byte| byte == b'\n').filter_map(Entry::parse));
        let mut parts: Vec<_> = parts.map(Iterator::peekable).collect();
        std::iter::from_fn(move || {
            let heads = parts.iter_mut().filter_map(|part| Some((part.peek()?.at, part)));
            heads.max_by_key(|(at, _)| *at)?.1.next()
        })
    }

    /// The size and the saved id of what the shim let through for a call.
    pub(crate) fn passed(&self, wanted: &str) -> Option<(u64, Option<String>)> {
        self.backwards().find_map(|entry| match entry.event {
            Event::Passed { call, bytes, id } if call == wanted => Some((bytes, id)),
            _ => None,
        })
    }
}
