//! `exec` and `wait`: commands, and the jobs that slow ones become.

mod jobs;

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::tools::builtin::{Access, Builtin, given, given_count};
use crate::tools::error::{ToolError, quoted};
use crate::tools::{Context, Effect, Fact, Reply};
use crate::{Command, Limits, Reason, Setting, Stdin, pattern};
pub(crate) use jobs::Jobs;
use jobs::{Job, News};

/// Commands that page through a file as `read` does.
const PAGERS: [&str; 5] = ["cat ", "head ", "tail ", "nl ", "sed -n "];
/// By then the guard runs that ends a command if we are killed, so no job is announced without one.
const LEAST_YIELD: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exec {
    /// Text for bash.
    cmd: String,
    /// The folder to run in; the root by default.
    workdir: Option<String>,
    /// Run on a terminal, so that wait can send input. Otherwise stdin is empty.
    tty: Option<bool>,
    /// How long to wait before the command becomes a job.
    yield_time_ms: Option<u64>,
    /// Stop the command after this long.
    timeout_ms: Option<u64>,
}

impl Builtin for Exec {
    const NAME: &str = "exec";
    const ACCESS: Access = Access::Exec;

    fn describe(limits: &Limits) -> String {
        let timeout = match limits.timeout.is_zero() {
            true => String::new(),
            false => format!("after {} or ", limits.timeout.write()),
        };
        format!(
            "Run a shell command. Long output is cut to the lines that matter, at most {} a stream, and the rest \
             can be recalled, so do not pipe to head or tail. After {} a command goes on as a job: use wait. At \
             most {} run at once. One is stopped {timeout}at {} of output.",
            limits.max_stream_bytes,
            limits.yield_time.write(),
            limits.max_jobs,
            limits.max_command_bytes,
        )
    }

    fn effect(arguments: &Value) -> Effect {
        let command =
            arguments["cmd"].as_str().filter(|command| PAGERS.iter().any(|pager| command.starts_with(pager)));
        let is_range = |word: &&str| word.chars().all(|c| c.is_ascii_digit() || "'\",+-p".contains(c));
        command.map_or(Effect::Other, |command| {
            Effect::Reads(command.split(' ').filter(|word| !is_range(word)).collect())
        })
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let folder = context.roots.place(given(&self.workdir).unwrap_or("."))?;
        if !folder.metadata().map_err(|error| folder.error(error))?.is_dir() {
            return Err(ToolError::new(format!(
                "workdir {} is a file; give a folder",
                quoted(&folder.shown)
            )));
        }
        let stdin = if self.tty == Some(true) { Stdin::Terminal } else { Stdin::Null };
        let command = Command::shell(&self.cmd).dir(folder.real).stdin(stdin);
        let mut limits = context.gate.limits().clone();
        let asked = given_count(self.timeout_ms).map(Duration::from_millis);
        let lowered = asked.is_some_and(|asked| !limits.timeout.is_zero() && asked > limits.timeout);
        limits.timeout = asked.filter(|_| !lowered).unwrap_or(limits.timeout);
        let most = match self.yield_time_ms.map_or(limits.yield_time, Duration::from_millis) {
            // It would cost a turn to announce a job that is being stopped.
            most if asked.is_some() && limits.timeout <= most => Duration::MAX,
            most => most,
        };
        let gate = &context.gate.with_limits(limits);
        let job = context.jobs.start(context.hidden.iter().fold(command, Command::env_remove), gate)?;
        job.wait(most.max(LEAST_YIELD), None, context.cancel);
        if context.cancel.is_cancelled() {
            job.kill();
        }
        let mut news = job.take(context.gate);
        let exit_code = news.outcome.as_ref().map(|outcome| outcome.exit_code);
        if lowered {
            let most = gate.limits().timeout.write();
            news.output
                .note(format!("[timeout_ms was lowered to {most}, the most that the operator allows]"));
        }
        // Output that says it all needs no word from us.
        if exit_code != Some(0) || news.silent {
            note_status(context, &job, &mut news, "");
        }
        let id = exit_code.is_none().then(|| context.jobs.name(&job).to_owned());
        Ok(reply(context, &job, news, Fact::Ran { command: self.cmd, job: id, exit_code }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wait {
    /// The id that exec gave.
    #[serde(deserialize_with = "text_or_number")]
    job: String,
    /// Text to type first, for a job on a terminal. End a line with \n; \u0003 is Ctrl-C.
    input: Option<String>,
    /// Return as soon as a line of new output matches this regex.
    until: Option<String>,
    /// The longest time to wait.
    yield_time_ms: Option<u64>,
    /// Stop the job.
    kill: Option<bool>,
}

impl Builtin for Wait {
    const NAME: &str = "wait";
    const ACCESS: Access = Access::Exec;

    fn describe(limits: &Limits) -> String {
        format!(
            "Block until a job exits, until matches, or {} pass, and get only its new output. One long wait is far \
             cheaper than many short ones.",
            limits.wait_time.write()
        )
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let job = context.jobs.find(&self.job)?;
        let until = given(&self.until).map(until).transpose()?;
        if let Some(input) = given(&self.input) {
            let no_terminal =
                || ToolError::new("this job has no stdin; start it with tty set, or pipe its input in cmd");
            job.keyboard()
                .ok_or_else(no_terminal)?
                .send(input)
                .map_err(|error| ToolError::new(error.to_string()))?;
        }
        let kill = self.kill == Some(true);
        if kill {
            job.kill();
        }
        let most = self.yield_time_ms.map_or(context.gate.limits().wait_time, Duration::from_millis);
        let matched = job.wait(most, until, context.cancel);
        // Nobody reads the answer to a cancelled call, so the output stays for the next one.
        if context.cancel.is_cancelled() {
            return Err(ToolError::new(format!("the wait was cancelled; job {} is still open", self.job)));
        }
        let mut news = job.take(context.gate);
        note_status(context, &job, &mut news, if matched { "until matched; " } else { "" });
        let exit_code = news.outcome.as_ref().map(|outcome| outcome.exit_code);
        let as_asked =
            kill && news.outcome.as_ref().is_some_and(|outcome| outcome.reason == Reason::Cancelled);
        let reply = reply(context, &job, news, Fact::Waited { job: self.job, exit_code });
        Ok(Reply { is_error: reply.is_error && !as_asked, ..reply })
    }
}

fn text_or_number<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match Value::deserialize(from)? {
        Value::Number(number) => Ok(number.to_string()),
        other => String::deserialize(other).map_err(serde::de::Error::custom),
    }
}

fn until(text: &str) -> Result<Regex, ToolError> {
    pattern::by_lines(text).map_err(|cause| ToolError::pattern("until", text, &cause))
}

fn note_status(context: &Context, job: &Job, news: &mut News, reason: &str) {
    let silent = if news.silent { ", no new output" } else { "" };
    news.output.note(match &news.outcome {
        Some(outcome) => format!("[exit code {}{}]", outcome.exit_code, silent.replace("new ", "")),
        None => {
            let (id, seconds) = (context.jobs.name(job), news.age.as_secs());
            format!("[{reason}job {id} is still running after {seconds} s{silent}; use wait]")
        }
    });
}

fn reply(context: &Context, job: &Arc<Job>, news: News, fact: Fact) -> Reply {
    if news.outcome.is_some() {
        context.jobs.forget(job);
    }
    let is_error =
        news.outcome.is_some_and(|outcome| outcome.exit_code != 0 || outcome.reason != Reason::Exited);
    Reply { pending: news.output, is_error, fact: Some(fact) }
}
