//! `tidegate agent`

mod key;
mod view;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use tidegate::tools::{Permissions, Roots};
use tidegate::{Cancel, Gate, Home, Limits};
use tidegate_agent::{Api, LogFile, Model, Outcome, Status, Summary};

use crate::context::Context;
use crate::output;
use crate::screen::Screen;

/// How often signals are looked for, and the screen is offered a frame.
const TICK: Duration = Duration::from_millis(25);

#[derive(clap::Args)]
pub struct Agent {
    /// The provider's protocol: openai-chat, openai-responses, anthropic or gemini
    #[arg(long)]
    api: Api,
    /// The model's name
    #[arg(long)]
    model: String,
    /// Another server than the provider's own, such as http://localhost:8080/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// What the model may do besides reading: run commands, change files, read files such as .env
    #[arg(long, value_name = "exec,write,secrets")]
    allow: Option<Permissions>,
    /// The folder to work in; file tools cannot leave it
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// Write the event log here instead of in the store
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Print one JSON object instead of the report
    #[arg(long)]
    json: bool,
    /// What to do
    task: String,
}

#[derive(serde::Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    log: Option<String>,
}

impl Agent {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        ensure!(!self.task.trim().is_empty(), "the task is empty");
        let allow = self.allow.unwrap_or_default();
        let key = key::out_of_reach(self.api)?;
        let model = Model::authorised(self.api, &self.model, self.base_url.as_deref(), key)?;
        let settings = context.settings()?;
        let gate =
            Gate::new(settings.limits(Limits { tokenizer: self.api.tokenizer(), ..Limits::default() }, None));
        let agent = tidegate_agent::Agent::new(model, gate.clone(), Roots::new(&self.root)?)
            .allow(allow.tools)
            .allow_secrets(allow.secrets)
            .settings(&settings);
        agent.check(&self.task)?;

        let log = match &self.log {
            Some(path) => Some(LogFile::create(path).context(format!("cannot write {}", path.display()))?),
            None => LogFile::in_home(&Home::default(), gate.limits()).inspect_err(unlogged).ok(),
        };
        let log_path = log.as_ref().map(|log| log.path().display().to_string());
        let summary = Arc::new(Mutex::new(Summary::default()));
        let so_far = || summary.lock().unwrap_or_else(PoisonError::into_inner);
        let watched = summary.clone();
        let agent = agent.watch(move |record| {
            let _ = log.as_ref().map(|log| log.write(&record).inspect_err(unlogged));
            watched.lock().unwrap_or_else(PoisonError::into_inner).add(record);
        });

        let (signals, began) = (Cancel::on_signals()?, Instant::now());
        let mut screen = Screen::new(gate.limits());
        let until_signal = async {
            while !signals.is_cancelled() {
                screen.show(began.elapsed(), |rows| view::frame(&so_far(), rows, began.elapsed()));
                tokio::time::sleep(TICK).await;
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(agent.run_until(&self.task, until_signal))?;
        // A name lookup that was abandoned may still hold a thread.
        runtime.shutdown_background();
        let tree = if screen.watched() { view::tree(&so_far()) } else { String::new() };
        drop(screen);

        if self.json {
            output::print_json(&Printed { outcome: &outcome, log: log_path })?;
        } else {
            let _ = write!(io::stderr(), "{tree}");
            output::print(&format!("{}\n", outcome.report.trim_end()))?;
            let why = if outcome.status == Status::Completed {
                String::new()
            } else {
                format!("; {}", outcome.reason)
            };
            let _ = writeln!(io::stderr(), "[tidegate {}{why}]", so_far().headline());
        }
        Ok(match outcome.status {
            Status::Completed => 0,
            Status::Timeout => 124,
            Status::Cancelled => 130,
            _ => 1,
        })
    }
}

/// The work goes on without its log.
fn unlogged(error: &io::Error) {
    static SAID: Once = Once::new();
    SAID.call_once(|| output::complain(&format!("cannot write the event log: {error}")));
}
