//! `tidegate agent`

pub(super) mod accounts;
mod flags;
mod inputs;
mod key;
mod resume;
mod view;
mod watcher;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use tidegate::{Cancel, Gate, Home, Limits, Settings};
use tidegate_agent::{Api, LogFile, Outcome, ProjectDoc, Run, SavedRun, Status, TranscriptFile};

use crate::context::Context;
use crate::output;
use crate::screen::Screen;
pub use flags::Agent;
use flags::Format;
use key::Variables;
use watcher::Watcher;

/// How often signals are looked for, and the screen is offered a frame.
const TICK: Duration = Duration::from_millis(25);

#[derive(serde::Serialize)]
struct Printed<'a> {
    /// Tells it from the events before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<&'static str>,
    #[serde(flatten)]
    outcome: &'a Outcome,
    log: Option<String>,
    transcript: Option<String>,
}

impl Agent {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let variables = self.hide_secrets(context)?;
        ensure!(self.check.as_ref().is_none_or(|check| !check.trim().is_empty()), "the check is empty");
        let (roots, settings) = (self.tools.roots()?, self.settings(context, &variables)?);
        let saved = self.saved_run(&roots)?;
        let task = self.words.task(saved.is_none())?;

        let start = saved.as_ref().map(SavedRun::start);
        let saved_api = start.map(|start| start.api.parse::<Api>()).transpose()?;
        let api = self.model.api.or(saved_api).context("--api is needed")?;
        let name =
            self.model.model.as_ref().or(start.map(|start| &start.model)).context("--model is needed")?;
        let model = self.model.model(api, name, &variables)?;
        let mut limits = Limits { tokenizer: api.tokenizer(), ..Limits::default() };
        if let Some(start) = start {
            limits = resume::inherited(limits, start, &settings, *name == start.model);
        }
        let servers = self.tools.servers(&variables)?;
        let store = tidegate::Store::default().with_variables(variables.taken());
        let limits = accounts::with_password(settings.limits(limits, None), &variables);
        let shared = self.shared_run(&limits)?;
        let gate = Gate::new(limits).with_store(store);
        let secrets = servers.secrets();
        let gate = secrets
            .iter()
            .map(String::as_str)
            .chain(variables.hidden())
            .fold(gate, |gate, key| gate.hide_key(key));

        let allow = self.tools.allow.unwrap_or_default();
        let agent = tidegate_agent::Agent::new(model, gate.clone(), roots.clone())
            .allow(allow.tools)
            .allow_secrets(allow.secrets)
            .settings(&settings)
            .project_docs(self.project_docs(roots.base(), &gate));
        let agent =
            self.check.iter().fold(self.words.instruct(agent)?, |agent, check| agent.check_command(check));
        let tools = servers
            .connect(gate.limits(), roots.base())
            .map_err(|error| anyhow::anyhow!(gate.cap(error.to_string())))?;
        let watcher = Arc::new(Watcher::new(&self.output));
        let told = watcher.clone();
        let agent =
            tools.into_iter().fold(agent, tidegate_agent::Agent::with).watch(move |record| told.take(record));

        let run = match saved {
            Some(saved) => agent.resume(saved, task.as_deref())?,
            None => agent.start(&task.unwrap_or_default())?,
        };
        if let lost @ [_, ..] = run.lost_tools() {
            let lost = lost.join(", ");
            output::complain(&format!(
                "that run also had {lost}; to keep them, give --allow and --mcp-config again"
            ));
        }
        let run = shared.iter().try_fold(run, Run::share)?;
        self.keep_log(&watcher, gate.limits())?;
        let run = self.keep_transcript(run, gate.limits())?;
        self.see_through(run, &watcher, gate.limits())
    }

    fn settings(&self, context: &Context, variables: &Variables) -> anyhow::Result<Settings> {
        let mut settings = context.settings()?;
        accounts::restore(&mut settings, variables)?;
        if let Some(dollars) = &self.max_budget_usd {
            ensure!(
                settings.origin("budget", None) != Some("--budget"),
                "give --budget or --max-budget-usd, not both"
            );
            settings.set("budget", &format!("${}", dollars.trim_start_matches('$')), "--max-budget-usd")?;
        }
        Ok(settings)
    }

    fn project_docs(&self, folder: &Path, gate: &Gate) -> Vec<ProjectDoc> {
        if self.words.no_project_doc {
            return Vec::new();
        }
        // Instructions are no result, so a low cap on results does not cut them.
        let Limits { max_output_tokens, max_output_bytes, .. } = Limits::default();
        let max_output_tokens = max_output_tokens.max(gate.limits().max_output_tokens);
        let gate = gate.with_limits(Limits { max_output_tokens, max_output_bytes, ..gate.limits().clone() });
        let docs = ProjectDoc::find(folder, &gate.recall_by(tidegate::RecallBy::Tool("recall".to_owned())));
        let unread = |error: &_| output::complain(&format!("{error}; the model is not given it"));
        let docs: Vec<_> = docs.into_iter().filter_map(|doc| doc.inspect_err(unread).ok()).collect();
        for doc in docs.iter().filter(|doc| doc.text.truncated()) {
            output::complain(&format!(
                "{} is cut to {max_output_tokens} tokens (max_output_tokens)",
                doc.path.display()
            ));
        }
        docs
    }

    fn keep_log(&self, watcher: &Watcher, limits: &Limits) -> anyhow::Result<()> {
        match &self.output.log {
            Some(path) => {
                watcher.log_to(Ok(LogFile::create(path).context(format!("cannot write {}", path.display()))?))
            }
            None => watcher.log_to(LogFile::in_home(&Home::default(), limits)),
        }
        Ok(())
    }

    fn keep_transcript<'a>(&self, run: Run<'a>, limits: &Limits) -> anyhow::Result<Run<'a>> {
        // Who has switched the store off wants no tool's text on disk.
        let saves_nothing =
            self.output.ephemeral || limits.max_saved_bytes.0 == 0 || limits.store_quota.0 == 0;
        let file = match &self.output.transcript {
            Some(path) => {
                Some(TranscriptFile::create(path).context(format!("cannot write {}", path.display()))?)
            }
            None if saves_nothing || run.transcript().is_some() => None,
            None => TranscriptFile::in_home(&Home::default(), limits).inspect_err(untranscribed).ok(),
        };
        Ok(file.into_iter().fold(run, Run::record))
    }

    /// Runs to the end or to a signal, prints the outcome and gives the exit code.
    fn see_through(&self, run: Run, watcher: &Watcher, limits: &Limits) -> anyhow::Result<u8> {
        let (signals, began, transcript) = (Cancel::on_signals()?, Instant::now(), run.transcript().cloned());
        let mut screen = Screen::new(limits);
        let is_drawn = screen.watched() && watcher.leaves_the_terminal_free();
        let until_signal = async {
            while !signals.is_cancelled() && !watcher.has_lost_its_reader() {
                if is_drawn {
                    screen
                        .show(began.elapsed(), |rows| view::frame(&watcher.summary(), rows, began.elapsed()));
                }
                tokio::time::sleep(TICK).await;
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(run.until(until_signal));
        // A name lookup that was abandoned may still hold a thread.
        runtime.shutdown_background();
        drop(screen);

        transcript.as_ref().and_then(TranscriptFile::failure).map(untranscribed);
        let transcript = transcript.map(|file| file.path().display().to_string());
        if self.output.format() == Format::Text {
            let tree = if is_drawn { view::tree(&watcher.summary()) } else { String::new() };
            let _ = write!(io::stderr(), "{tree}");
            output::print(&format!("{}\n", outcome.report.trim_end()))?;
            let _ = write!(
                io::stderr(),
                "{}",
                view::farewell(&watcher.summary(), &outcome, transcript.as_deref())
            );
        } else {
            let event = (self.output.format() == Format::StreamJson).then_some("outcome");
            output::print_json(&Printed { event, outcome: &outcome, log: watcher.log_path(), transcript })?;
        }
        Ok(match outcome.status {
            Status::Completed => 0,
            Status::Timeout => 124,
            Status::Cancelled => 130,
            _ => 1,
        })
    }
}

/// The work goes on without it.
fn untranscribed(error: &io::Error) {
    output::complain(&format!("cannot write the transcript: {error}"));
}
