//! What a worker is given: its name, its rights, its tools and its instructions.

use std::path::{Path, PathBuf};

use tidegate::tools::{Allow, Definition, Tool, Toolbox};
use tidegate::{Gate, Limits, Tokens};
use tidegate_protocols::ToolSchema;

use super::spawn::Spawn;
use crate::Agent;
use crate::instructions::Instructions;
use crate::transcript::Briefing;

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
    /// If not, `spawn` is not offered, and only says why.
    pub may_spawn: bool,
    pub instructions: Instructions,
    system: String,
    pub definitions: Vec<ToolSchema>,
}

impl WorkerConfig {
    pub fn new(agent: &Agent, name: String, rights: Rights, instructions: Instructions) -> Self {
        let gate = agent.gate.with_limits(rights.narrow(agent.gate.limits()));
        let limits = gate.limits();
        let tools = Toolbox::new(gate.clone(), agent.roots.clone())
            .allow(rights.allow)
            .allow_secrets(agent.allow_secrets)
            .hide_env(agent.secret_variables());
        let may_spawn = name.matches('.').count() < limits.max_depth && limits.max_children > 0;
        let tools = tools.with(Spawn);
        let tools =
            agent.own_tools.iter().cloned().fold(tools, Toolbox::with_shared).settings(&agent.settings);
        let tools = agent.tool_limits.iter().fold(tools, |tools, (tool, own)| tools.limit(tool, own.clone()));
        let tools = tools
            .names()
            .fold(tools.clone(), |narrowed, tool| narrowed.limit(tool, rights.narrow(&tools.limits(tool))));
        let described = |tool: Definition| {
            ToolSchema::new(&tool.name, &tool.description, &tool.ordered_schema()).expect("a schema is JSON")
        };
        let offered = tools.definitions().into_iter().filter(|tool| may_spawn || tool.name != Spawn.name());
        let definitions = offered.map(described).collect();

        let system = system_prompt(agent, &name, &rights, &instructions);
        Self { name, rights, gate, tools, may_spawn, instructions, system, definitions }
    }

    pub fn briefing(&self, agent: &Agent) -> Briefing {
        let tools = serde_json::to_value(&self.definitions).expect("a schema is JSON");
        Briefing { model: agent.model.name().to_owned(), system: self.system.clone(), tools }
    }

    /// All that the first request sends, to be counted.
    pub fn opening(&self, task: &str) -> String {
        let wrapped = |tool| {
            format!(r#"{{"type":"function","function":{}}}"#, serde_json::to_string(tool).unwrap_or_default())
        };
        format!(
            "{}\n[{}]\n{task}",
            self.system,
            Vec::from_iter(self.definitions.iter().map(wrapped)).join(",")
        )
    }

    /// Ends its jobs.
    pub async fn close(&self) {
        if self.rights.allow.exec {
            let tools = self.tools.clone();
            let _ = tokio::task::spawn_blocking(move || tools.end_jobs()).await;
        }
    }
}

/// The user's words or our advice, the rules of the run, the project's instructions, and the user's last word.
fn system_prompt(agent: &Agent, name: &str, rights: &Rights, instructions: &Instructions) -> String {
    let base = agent.roots.base();
    let mut rules = format!("You work alone on a task in {}.", base.display());
    if instructions.system_prompt.is_none() {
        rules += " Each turn sends all earlier results again, so read little: search, or read an outline and then one symbol.";
    }
    rules += " After a [tidegate budget: warning, stop reading and act. End with a reply that calls no tool: a short \
              report of what you changed, found and left undone.";
    for folder in agent.roots.folders().filter(|folder| *folder != base) {
        let verb =
            if rights.allow.write && agent.roots.may_write(folder) { "read and write" } else { "read" };
        rules += &format!(" You may also {verb} in {}.", folder.display());
    }
    if let Some(steps) = agent.gate.limits().max_steps {
        rules += &format!(" You have {steps} turns before the report.");
    }
    if let Some(command) = agent.check_command.as_ref().filter(|_| name == super::FIRST_WORKER) {
        rules += &format!(
            " The task is done only if this command passes, which is run when you report: {command}"
        );
    }
    if let Some(scope) = rights.scope.as_ref().filter(|_| rights.allow.write) {
        rules += &format!(" You may write only: {}", agent.list(scope));
    }
    let docs = agent.project_docs.iter().map(|doc| {
        let text = doc.text.text().trim_start_matches('\u{feff}').replace("\r\n", "\n");
        format!("The project's instructions in {}:\n{}", agent.roots.show(&doc.path), text.trim())
    });
    let parts = instructions
        .system_prompt
        .iter()
        .cloned()
        .chain([rules])
        .chain(docs)
        .chain(instructions.appended.clone());
    agent.model.redact(&parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
}
