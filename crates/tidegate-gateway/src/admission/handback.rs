//! Getting a report to its parent where the host would drop it.
//!
//! Gemini CLI takes a sub-agent's answer only from a call of `complete_task`, and tells the parent of an error when there
//! is text instead. A report is text, and no reply is ever altered. So we keep it, and add it to that error.

use serde::{Deserialize, Serialize};
use tidegate_accounts::{AccountsError, Key};
use tidegate_core::json::unquote;
use tidegate_protocols::request::{Form, Part, Request, ToolResult};

use super::books::{Books, Page};
use super::memory::key;
use super::naming::Credentials;

const FINISHING_TOOL: &str = "complete_task";
/// What the parent is told of a sub-agent that answered with text.
const DROPPED: &str = "Termination Reason: ERROR_NO_COMPLETE_TASK_CALL";
/// So many of a run's latest reports are looked through. It is more than a turn starts sub-agents.
const LATEST: u64 = 32;
const INTRODUCTION: &str =
    "[tidegate: the sub-agent's budget ended, so it could call no tool. Its report follows.]";

/// A report that its parent may ask for.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Handback {
    /// The sub-agent's opening, which holds what its parent asked.
    task: String,
    report: String,
}

fn key_of(run: &str, number: u64) -> Key {
    key("handback", &[run.as_bytes(), &number.to_le_bytes()])
}

impl Handback {
    /// For a request for a report, if its host will drop the answer.
    pub fn of(request: &Request) -> Option<Self> {
        request.tools.iter().any(|tool| tool.name == FINISHING_TOOL).then(|| {
            let said =
                request.opening().iter().filter(|piece| (piece.part, piece.form) == (Part::User, Form::Text));
            Self { task: said.filter_map(|piece| unquote(piece.json)).collect(), report: String::new() }
        })
    }

    pub fn keep(
        &self,
        page: &mut Page,
        run: &str,
        report: &str,
        credentials: &Credentials,
    ) -> Result<(), AccountsError> {
        let kept = Self { task: credentials.struck(&self.task), report: credentials.struck(report) };
        page.run.remember(key_of(run, page.agents.handbacks), serde_json::to_vec(&kept)?);
        page.agents.handbacks += 1;
        Ok(())
    }

    /// The text of a new `result` with the report that it lacks, if it lacks one.
    pub fn complete(
        books: Books,
        run: &str,
        result: &ToolResult,
        text: &str,
    ) -> Result<Option<String>, AccountsError> {
        #[derive(Deserialize)]
        struct Arguments {
            prompt: String,
        }
        if text.lines().nth(1) != Some(DROPPED) {
            return Ok(None);
        }
        let Ok(Arguments { prompt }) = serde_json::from_str(result.arguments) else { return Ok(None) };
        let count = books.agents(run)?.handbacks;
        let keys: Vec<_> = (count.saturating_sub(LATEST)..count).map(|number| key_of(run, number)).collect();
        let kept = books.accounts.recall(&keys)?.into_iter().rev().flatten();
        let matching = kept.filter_map(|json| serde_json::from_slice::<Self>(&json).ok());
        // One prompt may be a part of another.
        let closest =
            matching.filter(|kept| kept.task.contains(prompt.trim())).min_by_key(|kept| kept.task.len());
        Ok(closest.map(|kept| format!("{text}\n{INTRODUCTION}\n{}", kept.report)))
    }
}
