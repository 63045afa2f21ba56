//! All that the workers of a run saw and did.
//!
//! A worker changes its history only by an [`Entry`], which it writes first. So playing the entries again gives the
//! history as it was, wherever the run was killed.

mod saved;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate::{Amount, Home, Limits, Price, Tokens};
use tidegate_protocols::Call;

pub(crate) use saved::Progress;
pub use saved::SavedRun;

use crate::history::Shown;
use crate::instructions::Instructions;
use crate::kept::{self, Kind};
use crate::{Model, Status};

/// The version of the transcript's format.
pub(crate) const VERSION: u32 = 1;

const TRANSCRIPTS: Kind =
    Kind { folder: "transcripts", name: "a transcript", is_one: |path| first_start(path).is_some() };

fn first_start(path: &Path) -> Option<RunStart> {
    let Line { entry: Entry::Run(start), .. }: Line = kept::first(path)? else { return None };
    Some(start)
}

/// How a run was started, or resumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunStart {
    pub(crate) version: u32,
    /// The name of its protocol.
    pub api: String,
    /// The name of its model.
    pub model: String,
    /// Whether the model was at another server than its provider's. The URL is not kept, as it may hold a key.
    pub other_server: bool,
    /// The folder that it worked in.
    pub root: String,
    /// Its budget.
    pub budget: Option<Amount>,
    /// The shared run that this was the budget of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_run: Option<String>,
    /// Its model's price.
    pub price: Option<Price>,
    /// The command that had to pass.
    pub check: Option<String>,
    /// The names of its first worker's tools.
    pub(crate) tools: Vec<String>,
    pub(crate) instructions: Instructions,
}

#[derive(Serialize, Deserialize)]
struct Line<E = Entry> {
    worker: String,
    #[serde(flatten)]
    entry: E,
}

/// What every request of a worker starts with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub model: String,
    pub system: String,
    pub tools: Value,
}

/// docs/formats.md describes each.
#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub(crate) enum Entry {
    Run(RunStart),
    Briefing(Briefing),
    /// A line that follows the system prompt.
    SystemNote {
        text: String,
    },
    /// The task, or a message of the runtime's that answers no reply.
    User {
        text: String,
    },
    /// Written before its calls are run. `tokens` is what it adds to the history.
    Reply {
        text: String,
        calls: Vec<Call>,
        echo: Vec<Value>,
        tokens: Tokens,
    },
    /// A reply that did not enter the history.
    Dropped {
        text: String,
    },
    /// One for each call of the last reply. If that made none, the runtime's answer to it.
    Results {
        results: Vec<Shown>,
    },
    /// Results that were replaced, counted from 0, each with what now stands in its place.
    Folded {
        stubs: Vec<(usize, String)>,
    },
    Changed {
        files: Vec<String>,
    },
    Ended {
        status: Status,
        reason: String,
        report: String,
    },
}

/// A transcript that is being written. Only its owner can read it. Clones share the file.
#[derive(Clone, Debug)]
pub struct TranscriptFile {
    open: Arc<(File, OnceLock<io::Error>)>,
    path: PathBuf,
}

impl TranscriptFile {
    /// Starts one at `path`. An earlier transcript there is replaced, and any other file that holds something is refused.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::of(TRANSCRIPTS.create(path)?, path)
    }

    fn of(file: File, path: &Path) -> io::Result<Self> {
        Ok(Self { open: Arc::new((file, OnceLock::new())), path: std::path::absolute(path)? })
    }

    /// Starts one in `home`, where transcripts are kept as [logs](crate::LogFile::in_home) are.
    pub fn in_home(home: &Home, limits: &Limits) -> io::Result<Self> {
        Self::create(&TRANSCRIPTS.new_path(home, limits)?)
    }

    /// The transcripts in `home`, in the order in which their runs began.
    pub fn stored(home: &Home) -> Vec<PathBuf> {
        TRANSCRIPTS.stored(home)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Why it ends early, if a write failed. The run goes on, and nothing more is written, so that there is no gap.
    pub fn failure(&self) -> Option<&io::Error> {
        self.open.1.get()
    }

    pub(crate) fn write(&self, worker: &str, entry: &Entry, model: &Model) {
        let (mut file, failure) = (&self.open.0, &self.open.1);
        let mut write = || {
            let line = serde_json::to_string(&Line { worker: worker.to_owned(), entry })?;
            file.write_all((model.redact(&line) + "\n").as_bytes())
        };
        if failure.get().is_none()
            && let Err(error) = write()
        {
            tracing::warn!(%error, "the transcript cannot be written");
            let _ = failure.set(error);
        }
    }
}
