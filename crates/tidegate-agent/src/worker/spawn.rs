//! The `spawn` tool: children, each with a share of the budget and limits no wider than its parent's.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate::tools::{Context, Definition, Delegation, Effect, Fact, Reply, Tool, ToolError};
use tidegate::{Activity, Gate, Limits, Setting, Tokens};

use super::{Ended, Unadmitted, Worker, WorkerConfig};
use crate::transcript::{Entry, Progress};

/// Only describes the child. The worker that called it funds and runs that.
pub(super) struct Spawn;

impl Tool for Spawn {
    fn name(&self) -> &str {
        "spawn"
    }

    fn definition(&self, limits: &Limits) -> Definition {
        let description = format!(
            "Give a task to a child worker and get its report. Spawns of one turn run side by side, {} at most.",
            limits.max_children
        );
        let described = |kind, description| json!({"type": kind, "description": description});
        let mut write_paths = described("array", "The only files or folders that it may write.");
        write_paths["items"] = json!({"type": "string"});
        let properties = json!({
            "task": described("string", "All that it is told."),
            "budget": described("integer", "Tokens, out of yours. Default: an equal share."),
            "write_paths": write_paths,
            "max_output_tokens": described("integer", "Cap on each of its results and on its report."),
        });
        Definition::new(
            self.name(),
            description,
            json!({"type": "object", "properties": properties, "required": ["task"]}),
        )
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::Delegates
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments["task"].as_str().unwrap_or_default().to_owned()
    }

    fn call(&self, arguments: Value, context: &Context) -> Result<Reply, ToolError> {
        let Arguments { task, budget, write_paths, max_output_tokens } = context.parse(arguments)?;
        let mut child = Delegation::new(task);
        child.budget = tokens("budget", budget)?;
        child.max_output_tokens = tokens("max_output_tokens", max_output_tokens)?;
        child.write_paths = write_paths;
        Ok(context.say("").with(Fact::Delegated(child)))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    task: String,
    budget: Option<Value>,
    write_paths: Option<Vec<String>>,
    max_output_tokens: Option<Value>,
}

/// A number, or text such as `50k`.
fn tokens(name: &str, value: Option<Value>) -> Result<Option<Tokens>, ToolError> {
    let read = |value: Value| Tokens::read(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    value
        .map(|value| read(value).ok_or_else(|| ToolError::new(format!("{name} must be {}", Tokens::FORM))))
        .transpose()
}

/// A child that has ended.
pub(super) struct Returned {
    name: String,
    gate: Gate,
    ended: Ended,
}

impl<'a> Worker<'a> {
    /// Funds a child, one of `among` that this turn has still to start, or says why not.
    pub(super) async fn spawn(
        &mut self,
        tool: &str,
        child: Delegation,
        among: usize,
    ) -> Result<BoxFuture<'a, Returned>, String> {
        let (tree, own) = (self.tree, self.config.gate.limits());
        if !self.config.may_spawn {
            return Err(format!("max_depth is {}", own.max_depth));
        }
        let Delegation { task, budget, write_paths, max_output_tokens, .. } = child;
        if task.trim().is_empty() {
            return Err("the task is empty".to_owned());
        }
        let limits = Limits { budget, budget_usd: None, ..own.clone() };
        let mut rights = self.config.rights.clone();
        if let Some(asked) = max_output_tokens {
            rights.cap = Some(own.granted(Some(asked)));
        }
        let named = write_paths.map(|paths| self.narrow(&paths)).transpose()?;
        if let Some(named) = &named {
            rights.allow.write &= !named.is_empty();
            rights.scope = Some(named.clone());
        }
        let free = own.max_children.saturating_sub(tree.children.load(Ordering::Relaxed));
        if free == 0 {
            return Err(format!("max_children is {}, and that many are running", own.max_children));
        }

        let name = format!("{}.{}", self.config.name, self.spawned + 1);
        let config = WorkerConfig::new(tree.agent, name.clone(), rights, self.config.instructions.clone());
        let gate = config.gate.with_limits(config.rights.narrow(&self.config.tools.limits(tool)));
        // It counts from now, since other workers go on while it is funded.
        tree.children.fetch_add(1, Ordering::Relaxed);
        let ledger =
            self.fund_child(limits, config.opening(&task), among.min(free)).await.map_err(|error| {
                tree.children.fetch_sub(1, Ordering::Relaxed);
                error.to_string()
            })?;
        self.spawned += 1;
        for path in named.into_iter().flatten() {
            // If the file is taken, the child is told when it writes. A claim on a folder binds nothing.
            let _ = tree.claims().claim(&name, tree.agent.roots.show(&path));
        }
        let work = Worker::new(
            tree,
            config,
            ledger,
            Progress::new(tree.agent.model.api()),
            vec![Entry::User { text: task }],
        )
        .run();
        Ok(Box::pin(async move {
            let ended = work.await;
            tree.children.fetch_sub(1, Ordering::Relaxed);
            Returned { name, gate, ended }
        }))
    }

    fn narrow(&self, paths: &[String]) -> Result<Vec<PathBuf>, String> {
        let resolve = |path: &String| {
            let shown = self.tree.brief(path, 100);
            if path.contains('*') {
                return Err(format!("write_paths takes files and folders, not a pattern such as `{shown}`"));
            }
            let resolved =
                self.tree.agent.roots.resolve(path).filter(|path| self.config.rights.may_write(path));
            resolved.ok_or_else(|| format!("`{shown}` is outside what you may write"))
        };
        paths.iter().map(resolve).collect()
    }

    /// Closes a child's account, and makes its report a result under its own cap.
    pub(super) fn join(&mut self, Returned { name, gate, ended }: Returned) -> Unadmitted {
        let Ended { outcome, loan, spend, activity } = ended;
        let (status, spent, files) = (outcome.status, outcome.tokens_spent, activity.files());
        let cost = outcome.cost_usd.map(|cost| format!(", {cost}")).unwrap_or_default();
        let more =
            outcome.earlier_words.map(|id| format!(" | all that it said: recall {id}")).unwrap_or_default();
        let text = format!(
            "[worker {name}: {status} | {spent} tokens{cost} | changed: {files}{more}]\n{}",
            outcome.report
        );
        let mut answer = Unadmitted::new(gate.capture(text));
        if !activity.files.is_empty() {
            answer.activity = Activity::Changed;
        }
        match loan {
            Some(ledger) => self.ledger.join(ledger),
            None => self.spent_apart = self.spent_apart + spend,
        }
        self.activity.absorb(activity);
        answer
    }
}
