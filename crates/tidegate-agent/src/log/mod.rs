//! What happens in a run: the events, the file that they go to, and what is made of them afterwards.

mod file;
mod page;
mod shared;
mod summary;

use serde::{Deserialize, Serialize};
use tidegate::{Bytes, Dollars, Tokens};

pub(crate) use file::first_event;
pub use file::{LogError, LogFile};
pub use page::Page;
pub use summary::{Summary, Table, WorkerSummary};

use crate::Status;

/// The version of the log's format.
pub(crate) const VERSION: u32 = 2;

/// One line of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Milliseconds since the run began.
    pub ms: u64,
    /// The worker's place in the tree: `1`, `1.1`, `1.2` and so on.
    pub worker: String,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// What happened to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The first record of a run.
    Run {
        /// The version of the log's format.
        version: u32,
        /// The model's name.
        model: String,
        /// The share of a budget at which its worker is warned, at the latest.
        warn_at: f64,
        /// The path of the run's transcript.
        #[serde(default)]
        transcript: Option<String>,
    },
    /// It began.
    Started {
        /// The start of its task.
        task: String,
        /// Its budget, descendants included, if that is in tokens.
        budget: Option<Tokens>,
        /// The same, if it is in money.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        budget_usd: Option<Dollars>,
    },
    /// A request was charged.
    Request {
        /// All input.
        input: Tokens,
        /// The part of the input that came from the cache.
        cached: Tokens,
        /// All output.
        output: Tokens,
        /// What counted against the budget.
        charged: Tokens,
        /// The provider gave no usage, so the figures are ours.
        estimated: bool,
        /// What it cost, if a price is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cost_usd: Option<Dollars>,
        /// The calls that the reply made, as in [`Event::Call`].
        #[serde(default)]
        calls: Vec<String>,
    },
    /// A request failed, and will be sent again.
    Retry {
        /// Why it failed.
        cause: String,
        /// The wait before the next try.
        wait_ms: u64,
    },
    /// A tool call began.
    Call {
        /// The tool and what it is called on.
        call: String,
    },
    /// A result entered the history.
    Result {
        /// The tool.
        tool: String,
        /// The tool and what it was called on.
        call: String,
        /// Its size in the history.
        tokens: Tokens,
        /// What was cut from it, if anything.
        cut: Option<Cut>,
    },
    /// The last result carried a warning, a hint or a lower bound on replies.
    Notice {
        /// What the model was told.
        text: String,
        /// Whether a warning stands. A log of version 1 does not say.
        #[serde(default)]
        warned: bool,
    },
    /// Old results were replaced by recall ids.
    Folded {
        /// Which of the worker's results, counted from 0.
        results: Vec<usize>,
        /// How much shorter the history became.
        freed: Tokens,
    },
    /// The check was run.
    Check {
        /// Its start.
        command: String,
        /// Its exit code.
        exit_code: i32,
        /// Whether it ended by itself, with 0.
        passed: bool,
    },
    /// The accounts of its shared run were lost, so that it works within what it holds; or they are back.
    Accounts {
        /// Why they cannot be used. Nothing if they are back.
        problem: Option<String>,
    },
    /// It stopped.
    Ended {
        /// How.
        status: Status,
        /// Why, in words.
        reason: String,
        /// Its report.
        report: String,
    },
}

/// The loss in a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cut {
    /// The size of the whole output, where that is known.
    pub total_bytes: Option<Bytes>,
    /// Where it was saved.
    pub ids: Vec<String>,
}

/// The start of `text` on one line, with nothing in it that a terminal would act on.
pub(crate) fn one_line(text: &str, width: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut chars = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(width).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}
