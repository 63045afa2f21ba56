//! The tools that one agent has, called by name.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::definition::{Access, Allow, CAP, Definition, Entry};
use super::error::{ToolError, quoted};
use super::exec::Jobs;
use super::files::ReadHistory;
use super::{Roots, edit, exec, find, read, recall, source};
use crate::{
    Activity, Admit, Bounded, Cancel, Draw, Gate, KEY_VARIABLES, Limits, Pending, RecallBy, Settings, Tokens,
};

const TOOLS: [Entry; 8] = [
    Entry::of::<read::Read>(),
    Entry::of::<find::Search>(),
    Entry::of::<find::List>(),
    Entry::of::<recall::Recall>(),
    Entry::of::<exec::Exec>(),
    Entry::of::<exec::Wait>(),
    Entry::of::<edit::Edit>(),
    Entry::of::<edit::Write>(),
];

/// The tools that one agent has.
///
/// Calls block, and may run side by side on any threads. Clones are cheap and share their jobs, which end when
/// the last clone is dropped.
#[derive(Clone)]
pub struct Toolbox {
    gate: Gate,
    roots: Roots,
    allow: Allow,
    allow_secrets: bool,
    hidden: Arc<Vec<OsString>>,
    tool_limits: Arc<Vec<(String, Limits)>>,
    jobs: Arc<Jobs>,
    history: Arc<ReadHistory>,
}

/// What a call gave. Its size is not settled yet, so that a ledger can grant it.
#[derive(Debug)]
pub struct Answer {
    /// The result. Its cap is the default, or what the model asked for within the ceiling.
    pub pending: Pending,
    /// The call was refused, or its command failed.
    pub is_error: bool,
    /// What it did, if that is worth keeping track of.
    pub fact: Option<Fact>,
    /// What it read or changed, by which a ledger notices an agent that only pages.
    pub activity: Activity,
}

impl Admit for Answer {
    type Admitted = Bounded;

    fn wanted(&self) -> Tokens {
        self.pending.wanted()
    }

    fn note(&mut self, note: &str) {
        self.pending.note(note);
    }

    fn admit(self, allowance: Tokens) -> (Bounded, Tokens) {
        self.pending.admit(allowance)
    }

    fn activity(&self) -> Activity {
        self.activity.clone()
    }
}

impl Answer {
    /// The result at the call's full cap.
    pub fn render(&self) -> Bounded {
        self.pending.bounded()
    }
}

/// What a call did. Paths are canonical.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fact {
    /// `read` looked at a file.
    Read {
        /// The file.
        path: PathBuf,
        /// The lines asked for. A cut result shows only the first of them.
        lines: RangeInclusive<u64>,
        /// The lines that the file has.
        total_lines: u64,
    },
    /// `edit` or `write` changed a file.
    Changed {
        /// The file.
        path: PathBuf,
    },
    /// `exec` started a command.
    Ran {
        /// Its shell text.
        command: String,
        /// The job that it became, if it still runs.
        job: Option<String>,
        /// Its exit code as a shell would give it, if it has ended.
        exit_code: Option<i32>,
    },
    /// `wait` looked at a job.
    Waited {
        /// The job.
        job: String,
        /// Its exit code as a shell would give it, if it has ended.
        exit_code: Option<i32>,
    },
}

impl Toolbox {
    /// The tools that only read. Their notices name the `recall` tool as the way to get what was cut, and the keys
    /// in the providers' usual variables are struck from their results.
    pub fn new(gate: Gate, roots: Roots) -> Self {
        let gate = KEY_VARIABLES.iter().fold(gate, hiding_value_of);
        Self {
            gate: gate.recall_by(RecallBy::Tool("recall".to_owned())),
            roots,
            allow: Allow::default(),
            allow_secrets: false,
            hidden: Arc::default(),
            tool_limits: Arc::default(),
            jobs: Arc::default(),
            history: Arc::default(),
        }
    }

    /// Offers the tools that run commands or change files too.
    pub fn allow(self, allow: Allow) -> Self {
        Self { allow, ..self }
    }

    /// Lets the file tools open files of secrets, such as `.env` and private keys, which they otherwise skip.
    pub fn allow_secrets(self, allow_secrets: bool) -> Self {
        Self { allow_secrets, ..self }
    }

    /// Keeps these environment variables, such as provider keys, from commands, and strikes their values from
    /// every result.
    pub fn hide_env(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Arc::make_mut(&mut self.hidden).extend(names.into_iter().map(Into::into));
        self.gate = self.hidden.iter().fold(self.gate, hiding_value_of);
        self
    }

    /// Holds one tool to `limits` instead of the gate's.
    pub fn limit(mut self, tool: &str, limits: Limits) -> Self {
        Arc::make_mut(&mut self.tool_limits).push((tool.to_owned(), limits));
        self
    }

    /// Holds each tool to the gate's limits with the user's `settings` for that tool on top.
    pub fn settings(self, settings: &Settings) -> Self {
        let base = self.gate.limits().clone();
        Self::names().fold(self, |tools, name| tools.limit(name, settings.limits(base.clone(), Some(name))))
    }

    /// Names another way of recall in notices, for a reader who has a shell instead of these tools.
    pub fn recall_by(self, by: RecallBy) -> Self {
        Self { gate: self.gate.recall_by(by), ..self }
    }

    /// The names of all tools, allowed or not.
    pub fn names() -> impl Iterator<Item = &'static str> {
        TOOLS.iter().map(|tool| tool.name)
    }

    /// The gate that the tools answer through.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Where the file tools may go.
    pub fn roots(&self) -> &Roots {
        &self.roots
    }

    /// The tools on offer, always in the same order and words, which keeps a provider's prompt cache warm.
    pub fn definitions(&self) -> Vec<Definition> {
        self.offered().map(|tool| (tool.define)(self.limits(tool.name))).collect()
    }

    /// Whether a tool of this name is on offer.
    pub fn offers(&self, name: &str) -> bool {
        self.offered().any(|tool| tool.name == name)
    }

    /// The canonical file that this call would change, so that it can be claimed first. Commands have none.
    pub fn writes(&self, name: &str, arguments: &Value) -> Option<PathBuf> {
        self.offered().find(|tool| tool.name == name && tool.access == Access::Write)?;
        self.roots.resolve(arguments.get("path")?.as_str()?)
    }

    /// Runs a tool. Whatever goes wrong is an answer too, which tells the model what to do instead.
    pub fn call(&self, name: &str, arguments: Value, cancel: &Cancel) -> Answer {
        self.answer(name, split(arguments), cancel)
    }

    /// The same, for arguments that a provider sends as JSON text.
    pub fn call_json(&self, name: &str, arguments: &str, cancel: &Cancel) -> Answer {
        let parsed =
            if arguments.trim().is_empty() { Ok(Value::Null) } else { serde_json::from_str(arguments) };
        let invalid = |error| ToolError::new(format!("the arguments are not valid JSON: {error}"));
        self.answer(name, parsed.map_err(invalid).and_then(split), cancel)
    }

    fn answer(&self, name: &str, request: Result<Request, ToolError>, cancel: &Cancel) -> Answer {
        let mut limits = self.limits(name).clone();
        let source = request.as_ref().ok().and_then(|(arguments, _)| source::of(name, arguments));
        limits.max_output_tokens = limits.granted(request.as_ref().ok().and_then(|(_, asked)| *asked));
        let gate = &self.gate.with_limits(limits);
        let context = Context {
            gate,
            roots: &self.roots,
            allow: self.allow,
            allow_secrets: self.allow_secrets,
            history: &self.history,
            hidden: &self.hidden,
            jobs: &self.jobs,
            cancel,
        };
        let reply = self.tool(name).and_then(|tool| match cancel.is_cancelled() {
            true => Err(ToolError::cancelled()),
            false => (tool.call)(request?.0, &context),
        });
        let Reply { pending, is_error, fact } = reply
            .unwrap_or_else(|error| Reply { is_error: true, ..context.say(format!("error: {error}\n")) });
        let activity = match fact {
            Some(Fact::Changed { .. }) => Activity::Changed,
            _ => source.map_or(Activity::Other, Activity::Read),
        };
        Answer { pending, is_error, fact, activity }
    }

    /// Stops every command that these tools started and that still runs, and waits until they have ended.
    pub fn end_jobs(&self) {
        self.jobs.end();
    }

    fn offered(&self) -> impl Iterator<Item = &'static Entry> {
        TOOLS.iter().filter(|tool| self.allow.admits(tool.access))
    }

    fn tool(&self, name: &str) -> Result<&'static Entry, ToolError> {
        self.offered().find(|tool| tool.name == name).ok_or_else(|| {
            let why =
                if Self::names().any(|known| known == name) { "is not allowed here" } else { "is no tool" };
            let offered: Vec<_> = self.offered().map(|tool| tool.name).collect();
            ToolError::new(format!("{} {why}; use one of {}", quoted(name), offered.join(", ")))
        })
    }

    fn limits(&self, tool: &str) -> &Limits {
        let own = self.tool_limits.iter().rfind(|(name, _)| name == tool);
        own.map_or(self.gate.limits(), |(_, limits)| limits)
    }
}

fn hiding_value_of(gate: Gate, variable: impl AsRef<OsStr>) -> Gate {
    std::env::var(variable).map_or(gate.clone(), |key| gate.hide_key(key.trim()))
}

/// A tool's own arguments, and the cap that the model asked for.
type Request = (Map<String, Value>, Option<Tokens>);

fn split(arguments: Value) -> Result<Request, ToolError> {
    let mut arguments = match arguments {
        Value::Object(arguments) => arguments,
        Value::Null => Map::new(),
        _ => return Err(ToolError::new("the arguments must be a JSON object")),
    };
    arguments.retain(|_, value| !value.is_null());
    // Some providers send every number with a fraction, which JSON Schema counts as an integer if it is zero.
    for value in arguments.values_mut().filter(|value| value.is_f64()) {
        if let Some(whole) = value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0) {
            *value = (whole as u64).into();
        }
    }
    let wrong =
        || ToolError::new(format!("{CAP} must be a whole number of tokens; correct it or leave it out"));
    let asked =
        arguments.remove(CAP).map(|asked| asked.as_u64().map(Tokens).ok_or_else(wrong)).transpose()?;
    Ok((arguments, asked))
}

/// What a tool works with during one call.
pub(crate) struct Context<'a> {
    /// Its limits are those of this call.
    pub gate: &'a Gate,
    pub roots: &'a Roots,
    pub allow: Allow,
    pub allow_secrets: bool,
    pub history: &'a ReadHistory,
    pub hidden: &'a [OsString],
    pub jobs: &'a Jobs,
    pub cancel: &'a Cancel,
}

impl Context<'_> {
    pub fn say(&self, text: impl AsRef<str>) -> Reply {
        self.gate.capture(text.as_ref()).into()
    }

    pub fn draw(&self, source: impl Draw + 'static) -> Reply {
        Pending::drawn(self.gate, source).into()
    }
}

/// What a tool that ran gives back.
pub(crate) struct Reply {
    pub pending: Pending,
    pub is_error: bool,
    pub fact: Option<Fact>,
}

impl From<Pending> for Reply {
    fn from(pending: Pending) -> Self {
        Self { pending, is_error: false, fact: None }
    }
}

impl Reply {
    pub fn with(self, fact: Fact) -> Self {
        Self { fact: Some(fact), ..self }
    }
}
