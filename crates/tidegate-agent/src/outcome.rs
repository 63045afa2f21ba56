//! How a worker ends, and the report that is written for it when its model cannot write one.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use tidegate::{Dollars, Tokens};

use crate::log::one_line;

/// How many of the latest commands, and of the latest saved outputs, a report lists.
const LISTED: usize = 10;
/// How many characters of the model's last words it quotes. The rest can be recalled.
const LAST_WORDS: usize = 1500;

/// How a worker ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The model answered without a tool call, and any check passed.
    Completed,
    /// No further working turn was affordable.
    BudgetExhausted,
    /// It took `max_steps` working turns.
    StepLimit,
    /// `max_time` passed.
    Timeout,
    /// The run was stopped from outside.
    Cancelled,
    /// The provider failed or refused, the context window is full, or the model is stuck.
    Failed,
}

impl Status {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::BudgetExhausted => "budget_exhausted",
            Self::StepLimit => "step_limit",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a worker hands back. There is always a report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    pub status: Status,
    /// Why, in words.
    pub reason: String,
    /// The model's report, or else one made from what the worker did. It is bounded like any result.
    pub report: String,
    /// What it and its descendants spent.
    pub tokens_spent: Tokens,
    /// What that cost, if a price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<Dollars>,
    /// What they changed with tools that say so, such as `edit` and `write`, sorted.
    pub files_changed: Vec<String>,
    /// Whether the check passed when it last ran, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check_passed: Option<bool>,
    /// The id under which all that the model said can be recalled, if it said more than its report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_words: Option<String>,
}

/// Why the work is over.
#[derive(Clone, Debug)]
pub(crate) struct Stop {
    pub status: Status,
    pub reason: String,
}

impl Stop {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }
}

/// The latest entries of a list, and how many it has had.
#[derive(Default)]
pub(crate) struct Latest {
    entries: VecDeque<String>,
    total: usize,
}

impl Latest {
    pub fn push(&mut self, entry: String) {
        self.append(Self { entries: [entry].into(), total: 1 });
    }

    fn append(&mut self, later: Self) {
        self.total += later.total;
        self.entries.extend(later.entries);
        self.entries.drain(..self.entries.len().saturating_sub(LISTED));
    }

    fn list(&self, title: &str) -> String {
        let heading = match self.total {
            0 => format!("{title}: none\n"),
            total if total > LISTED => format!("{title} (the last {LISTED} of {total}):\n"),
            _ => format!("{title}:\n"),
        };
        self.entries.iter().fold(heading, |list, entry| format!("{list}- {entry}\n"))
    }
}

/// What a worker and its descendants have done.
#[derive(Default)]
pub(crate) struct ActivityLog {
    pub files: BTreeSet<String>,
    pub commands: Latest,
    pub saved: Latest,
}

impl ActivityLog {
    pub fn absorb(&mut self, child: Self) {
        self.files.extend(child.files);
        self.commands.append(child.commands);
        self.saved.append(child.saved);
    }

    pub fn files(&self) -> String {
        if self.files.is_empty() {
            "none".to_owned()
        } else {
            Vec::from_iter(self.files.iter().cloned()).join(", ")
        }
    }

    pub fn report(&self, reason: &str, last_words: &str) -> String {
        let mut report = format!("[tidegate wrote this report, as the model could not]\nStopped: {reason}\n");
        let _ = writeln!(report, "Files changed by edit or write: {}", self.files());
        report += &self.commands.list("Commands run");
        report += &self.saved.list("Saved outputs");
        let last_words = one_line(last_words, LAST_WORDS);
        report + "Last words: " + if last_words.is_empty() { "none" } else { &last_words }
    }
}
