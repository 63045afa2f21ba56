//! The way in: a model, tools and limits, from which runs are started.

use std::future::pending;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use tidegate::tools::{Allow, Roots, Tool};
use tidegate::{Gate, Ledger, LedgerError, Limits, RecallBy, Settings};

use crate::log::VERSION;
use crate::tree::Tree;
use crate::worker::{Rights, Worker, WorkerConfig};
use crate::{Event, Model, Outcome, Record};

/// A model with tools and limits. Each run is a tree of workers with a budget of its own.
pub struct Agent {
    pub(crate) model: Model,
    pub(crate) roots: Roots,
    pub(crate) watcher: Box<dyn Fn(Record) + Send + Sync>,
    pub(crate) gate: Gate,
    pub(crate) tool_limits: Vec<(String, Limits)>,
    pub(crate) settings: Settings,
    pub(crate) own_tools: Vec<Arc<dyn Tool>>,
    /// The way of recall that the reader of the final report has.
    reader_recalls_by: RecallBy,
    pub(crate) allow_secrets: bool,
    allow: Allow,
}

impl Agent {
    /// An agent that can only read, within `roots` and under the gate's limits.
    pub fn new(model: Model, gate: Gate, roots: Roots) -> Self {
        let reader_recalls_by = gate.recalls_by().clone();
        let gate = gate.recall_by(RecallBy::Tool("recall".to_owned()));
        let gate = model.secrets().iter().fold(gate, |gate, secret| gate.hide_key(secret));
        Self {
            model,
            roots,
            watcher: Box::new(drop),
            gate,
            tool_limits: Vec::new(),
            settings: Settings::default(),
            own_tools: Vec::new(),
            reader_recalls_by,
            allow_secrets: false,
            allow: Allow::default(),
        }
    }

    /// Offers the tools that run commands or change files.
    #[must_use]
    pub fn allow(self, allow: Allow) -> Self {
        Self { allow, ..self }
    }

    /// Lets the file tools open files of secrets, such as `.env` and private keys, which they otherwise skip.
    #[must_use]
    pub fn allow_secrets(self, allow_secrets: bool) -> Self {
        Self { allow_secrets, ..self }
    }

    /// Offers every worker a tool of yours too. It replaces any other of its name.
    #[must_use]
    pub fn with(mut self, tool: impl Tool) -> Self {
        self.own_tools.push(Arc::new(tool));
        self
    }

    /// Holds one tool to `limits` instead of the gate's.
    #[must_use]
    pub fn limit(mut self, tool: &str, limits: Limits) -> Self {
        self.tool_limits.push((tool.to_owned(), limits));
        self
    }

    /// Holds each tool, `spawn` included, to the gate's limits with the user's `settings` for that tool on top.
    #[must_use]
    pub fn settings(self, settings: &Settings) -> Self {
        Self { settings: settings.clone(), ..self }
    }

    /// Hands each event to `watcher` as it happens. The run waits for it to return.
    #[must_use]
    pub fn watch(self, watcher: impl Fn(Record) + Send + Sync + 'static) -> Self {
        Self { watcher: Box::new(watcher), ..self }
    }

    /// Whether a run on `task` could start: the budget and the context window may be too small.
    pub fn check(&self, task: &str) -> Result<(), LedgerError> {
        self.first_worker(task).map(drop)
    }

    fn first_worker(&self, task: &str) -> Result<(WorkerConfig, Ledger), LedgerError> {
        let config =
            WorkerConfig::new(self, "1".to_owned(), Rights { allow: self.allow, ..Rights::default() });
        let ledger = Ledger::new(self.gate.limits(), &config.opening(task))?;
        Ok((config, ledger))
    }

    /// Works on `task` to the end. Once it has started it cannot fail: an [`Outcome`] says what went wrong.
    pub async fn run(&self, task: &str) -> Result<Outcome, LedgerError> {
        self.run_until(task, pending()).await
    }

    /// As [`Agent::run`], but when `cancel` is ready the whole tree stops and reports what it has done.
    pub async fn run_until(
        &self,
        task: &str,
        cancel: impl Future<Output = ()>,
    ) -> Result<Outcome, LedgerError> {
        let limits = self.gate.limits();
        let tree = Tree::new(self);
        let (config, ledger) = self.first_worker(task)?;
        let model = self.model.name().to_owned();
        tree.tell(&config.name, Event::Run { version: VERSION, model, warn_at: limits.warn_at.0 });

        let mut work = pin!(Worker::new(&tree, config, ledger, task).run());
        let deadline = async {
            if let Some(time) = limits.max_time.filter(|time| !time.is_zero()) {
                tokio::time::sleep(time).await;
                tree.end_work();
            }
            pending().await
        };
        tokio::select! {
            ended = &mut work => return Ok(self.bounded(ended.outcome)),
            () = deadline => {}
            () = cancel => tree.cancel(),
        }
        Ok(self.bounded(work.await.outcome))
    }

    /// The report's reader may be another agent.
    fn bounded(&self, outcome: Outcome) -> Outcome {
        let gate = self.gate.recall_by(self.reader_recalls_by.clone());
        Outcome { report: gate.cap(&outcome.report).into_text(), ..outcome }
    }

    pub(crate) fn list(&self, paths: &[PathBuf]) -> String {
        Vec::from_iter(paths.iter().map(|path| self.roots.show(path))).join(", ")
    }
}
