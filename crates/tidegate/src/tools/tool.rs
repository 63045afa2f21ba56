//! What a tool is, and what it works with during a call.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{ToolError, brief};
use super::exec::Jobs;
use super::files::ReadHistory;
use super::{Allow, Definition, Roots};
use crate::{Cancel, Draw, Gate, Limits, Pending, Tokens};

/// Something that a model can call. Add yours with [`Toolbox::with`](super::Toolbox::with).
///
/// Whatever it answers is bounded, saved if cut, and priced by the ledger like any other result.
///
/// ```
/// use serde_json::{Value, json};
/// use tidegate::tools::{Context, Definition, Reply, Roots, Tool, ToolError, Toolbox};
/// use tidegate::{Cancel, Gate, Limits};
///
/// struct Shout;
///
/// impl Tool for Shout {
///     fn name(&self) -> &str {
///         "shout"
///     }
///
///     fn definition(&self, _: &Limits) -> Definition {
///         let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
///         Definition::new(self.name(), "Say it in capitals.", schema).read_only()
///     }
///
///     fn call(&self, arguments: Value, context: &Context) -> Result<Reply, ToolError> {
///         let text = arguments["text"].as_str().ok_or_else(|| ToolError::new("text must be a string"))?;
///         Ok(context.say(text.to_uppercase()))
///     }
/// }
///
/// let tools = Toolbox::new(Gate::default(), Roots::new(".")?).with(Shout);
/// assert_eq!(tools.call("shout", json!({"text": "hi"}), &Cancel::new()).render().text(), "HI");
/// # Ok::<(), tidegate::tools::RootError>(())
/// ```
pub trait Tool: Send + Sync + 'static {
    /// The name to call it by.
    fn name(&self) -> &str;

    /// What the model is told of it, under these limits. The toolbox adds the argument `max_output_tokens`, unless the
    /// schema has one of that name.
    fn definition(&self, limits: &Limits) -> Definition;

    /// What a call with these arguments would do, asked before it runs.
    fn effect(&self, _arguments: &Value) -> Effect {
        Effect::Other
    }

    /// What a call is about, such as its file or command, for a log or a line of progress. By default nothing, since
    /// arguments may be private.
    fn subject(&self, _arguments: &Value) -> String {
        String::new()
    }

    /// Does the work. `arguments` is a JSON object. It may block, and may run on many threads at once.
    fn call(&self, arguments: Value, context: &Context) -> Result<Reply, ToolError>;
}

/// What a call would do, as far as its caller must know beforehand.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// It reads from the source so named. Pages of one source share the name, by which a ledger notices paging.
    Reads(String),
    /// It changes these files, each named as in the call. A worker claims them, runs the call alone and in its place
    /// in the turn, and lists them as changed if it succeeds.
    Writes(Vec<String>),
    /// It returns at once with [`Fact::Delegated`], and a worker then runs that task.
    Delegates,
    /// Anything else.
    Other,
}

/// What a tool works with during one call.
pub struct Context<'a> {
    pub(super) gate: &'a Gate,
    pub(super) roots: &'a Roots,
    pub(super) cancel: &'a Cancel,
    pub(super) allow: Allow,
    pub(super) allow_secrets: bool,
    pub(super) history: &'a ReadHistory,
    pub(super) hidden: &'a [OsString],
    pub(super) jobs: &'a Jobs,
}

impl Context<'_> {
    /// The gate, with the limits of this call. Its `record` and `capture_run` give results that become a [`Reply`]
    /// with `into`.
    pub fn gate(&self) -> &Gate {
        self.gate
    }

    /// Where file tools may go. [`Roots::resolve`] holds a path to that.
    pub fn roots(&self) -> &Roots {
        self.roots
    }

    /// Fires when nobody awaits the answer any more.
    pub fn cancel(&self) -> &Cancel {
        self.cancel
    }

    /// The arguments as a type of yours, or an error that tells the model which one is wrong.
    pub fn parse<T: DeserializeOwned>(&self, arguments: Value) -> Result<T, ToolError> {
        serde_path_to_error::deserialize(arguments).map_err(|error| {
            let cause = brief(&error.inner().to_string()).replace("expected u64", "expected a whole number");
            let field = error.path().to_string();
            let field =
                if field == "." || cause.starts_with("unknown") { String::new() } else { field + ": " };
            ToolError::new(format!("{field}{cause}; correct the arguments and call again"))
        })
    }

    /// Answers with text or bytes of any size.
    pub fn say(&self, output: impl AsRef<[u8]>) -> Reply {
        self.gate.capture(output).into()
    }

    /// Answers with a source that pages or folds for itself.
    pub fn draw(&self, source: impl Draw + 'static) -> Reply {
        Pending::drawn(self.gate, source).into()
    }
}

/// What a tool that ran gives back.
#[derive(Debug)]
pub struct Reply {
    pub(super) pending: Pending,
    pub(super) is_error: bool,
    pub(super) fact: Option<Fact>,
}

impl From<Pending> for Reply {
    fn from(pending: Pending) -> Self {
        Self { pending, is_error: false, fact: None }
    }
}

impl Reply {
    /// Says what the call did.
    #[must_use]
    pub fn with(self, fact: Fact) -> Self {
        Self { fact: Some(fact), ..self }
    }

    /// Marks it as the output of a call that failed.
    #[must_use]
    pub fn failed(self) -> Self {
        Self { is_error: true, ..self }
    }
}

/// A task for a child worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Delegation {
    /// All that the child is told.
    pub task: String,
    /// Its budget, out of its parent's. By default an equal share.
    pub budget: Option<Tokens>,
    /// The only files and folders that it may write.
    pub write_paths: Option<Vec<String>>,
    /// The cap on each of its results and on its report.
    pub max_output_tokens: Option<Tokens>,
}

impl Delegation {
    /// A task with an equal share of the budget, and its parent's rights.
    pub fn new(task: impl Into<String>) -> Self {
        Self { task: task.into(), ..Self::default() }
    }
}

/// What a call did. Paths are canonical.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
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
    /// A file was changed.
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
    /// A task is to go to a child worker, whose report becomes the result.
    Delegated(Delegation),
}
