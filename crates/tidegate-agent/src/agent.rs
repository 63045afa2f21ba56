//! The way in: a model, tools and limits, from which runs are started.

use std::path::PathBuf;
use std::sync::Arc;

use tidegate::tools::{Allow, Roots, Tool};
use tidegate::{Gate, LedgerError, Limits, RecallBy, Settings};

use crate::instructions::Instructions;
use crate::{Model, Outcome, ProjectDoc, Record};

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
    pub(crate) reader_recalls_by: RecallBy,
    pub(crate) allow_secrets: bool,
    pub(crate) allow: Allow,
    pub(crate) instructions: Instructions,
    pub(crate) project_docs: Vec<ProjectDoc>,
    pub(crate) check_command: Option<String>,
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
            instructions: Instructions::default(),
            project_docs: Vec::new(),
            check_command: None,
        }
    }

    /// The variables that no command gets: the keys of models, and those of a shared store.
    pub(crate) fn secret_variables(&self) -> Vec<std::ffi::OsString> {
        let gate = self.gate.with_limits(self.settings.limits(self.gate.limits().clone(), None));
        [self.model.secret_variables(), gate.store().key_variables()].concat()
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

    /// Replaces our advice on how to work. What a worker must know of its budget, rights and report is still added.
    #[must_use]
    pub fn system_prompt(mut self, text: &str) -> Self {
        self.instructions.system_prompt = Some(text.to_owned());
        self
    }

    /// Adds `text` to the end of every worker's system prompt.
    #[must_use]
    pub fn append_system_prompt(mut self, text: &str) -> Self {
        self.instructions.appended.push(text.to_owned());
        self
    }

    /// Gives every worker a project's instructions, as [`ProjectDoc::find`] finds them.
    #[must_use]
    pub fn project_docs(self, project_docs: Vec<ProjectDoc>) -> Self {
        Self { project_docs, ..self }
    }

    /// A run is completed only once this shell command passes. It is run in the first root whenever the model says that
    /// it is done, and its failure goes back to the model.
    #[must_use]
    pub fn check_command(self, command: &str) -> Self {
        Self { check_command: Some(command.to_owned()), ..self }
    }

    /// Works on `task` to the end. Once it has started it cannot fail: an [`Outcome`] says what went wrong.
    pub async fn run(&self, task: &str) -> Result<Outcome, LedgerError> {
        Ok(self.start(task)?.finish().await)
    }

    /// As [`Agent::run`], but when `cancel` is ready the whole tree stops and reports what it has done.
    pub async fn run_until(
        &self,
        task: &str,
        cancel: impl Future<Output = ()>,
    ) -> Result<Outcome, LedgerError> {
        Ok(self.start(task)?.until(cancel).await)
    }

    pub(crate) fn list(&self, paths: &[PathBuf]) -> String {
        Vec::from_iter(paths.iter().map(|path| self.roots.show(path))).join(", ")
    }
}
