//! What a worker is given: its name, its rights, its tools and its instructions.

use std::path::{Path, PathBuf};

use serde_json::json;
use tidegate::tools::{Allow, Definition, Toolbox};
use tidegate::{Gate, Limits, Tokens};

use super::spawn::Spawn;
use crate::Agent;
use crate::model::Tool;

/// What a parent can narrow for its child.
#[derive(Clone, Default)]
pub(crate) struct Rights {
    pub allow: Allow,
    /// The only files and folders that `edit` and `write` may change.
    pub scope: Option<Vec<PathBuf>>,
    /// The most that any one result may take, whatever the model asks for.
    pub cap: Option<Tokens>,
}

impl Rights {
    pub fn may_write(&self, path: &Path) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.iter().any(|granted| path.starts_with(granted)))
    }

    pub fn narrow(&self, limits: &Limits) -> Limits {
        let cap = self.cap.unwrap_or(Tokens(u64::MAX));
        let (max_output_tokens, token_ceiling) =
            (limits.max_output_tokens.min(cap), limits.token_ceiling.min(cap));
        Limits { max_output_tokens, token_ceiling, ..limits.clone() }
    }
}

pub(crate) struct WorkerConfig {
    pub name: String,
    pub rights: Rights,
    pub gate: Gate,
    pub tools: Toolbox,
    pub may_spawn: bool,
    pub system: String,
    pub definitions: Vec<Tool>,
}

impl WorkerConfig {
    pub fn new(agent: &Agent, name: String, rights: Rights) -> Self {
        let gate = agent.gate.with_limits(rights.narrow(agent.gate.limits()));
        let limits = gate.limits();
        let tools = Toolbox::new(gate.clone(), agent.roots.clone())
            .allow(rights.allow)
            .allow_secrets(agent.allow_secrets)
            .hide_env(agent.model.secret_variables());
        let may_spawn = name.matches('.').count() < limits.max_depth && limits.max_children > 0;
        let tools = if may_spawn { tools.with(Spawn) } else { tools };
        let tools =
            agent.own_tools.iter().cloned().fold(tools, Toolbox::with_shared).settings(&agent.settings);
        let tools = agent.tool_limits.iter().fold(tools, |tools, (tool, own)| tools.limit(tool, own.clone()));
        let tools = tools
            .names()
            .fold(tools.clone(), |narrowed, tool| narrowed.limit(tool, rights.narrow(&tools.limits(tool))));
        let described = |tool: Definition| Tool {
            name: tool.name,
            description: tool.description,
            parameters: tool.schema.into(),
        };
        let definitions = tools.definitions().into_iter().map(described).collect();

        let mut system = format!(
            "You work alone on a task in {}. Each turn sends all earlier results again, so read little: search, or \
             read an outline and then one symbol. After a [tidegate budget: warning, stop reading and act. End with a \
             reply that calls no tool: a short report of what you changed, found and left undone.",
            agent.roots.base().display()
        );
        if let Some(steps) = limits.max_steps {
            system += &format!(" You have {steps} turns before the report.");
        }
        if let Some(scope) = rights.scope.as_ref().filter(|_| rights.allow.write) {
            system += &format!(" You may write only: {}", agent.list(scope));
        }
        Self { name, rights, gate, tools, may_spawn, system, definitions }
    }

    /// All that the first request sends, to be counted.
    pub fn opening(&self, task: &str) -> String {
        let tools = self.definitions.iter().map(|tool| json!({"type": "function", "function": tool}));
        format!("{}\n{}\n{task}", self.system, tools.collect::<serde_json::Value>())
    }

    /// Ends its jobs.
    pub async fn close(&self) {
        if self.rights.allow.exec {
            let tools = self.tools.clone();
            let _ = tokio::task::spawn_blocking(move || tools.end_jobs()).await;
        }
    }
}
