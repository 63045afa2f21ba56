//! Turning flags into a model, roots, servers and texts.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context as _, ensure};
use tidegate::tools::Roots;
use tidegate_agent::{Agent, Api, Model};
use tidegate_mcp::Servers;

use super::flags::{ModelFlags, ToolFlags, WordFlags};
use super::key::Variables;

/// No context window holds more text, so a larger file is a mistake, and an endless one is not read.
const LONGEST_TEXT: u64 = 16 << 20;

/// A text as a person saved it, without its BOM and with plain line ends.
fn read_text(source: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    source.take(LONGEST_TEXT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LONGEST_TEXT, "it is over {}", tidegate::Bytes(LONGEST_TEXT));
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.contains('\0'), "it is not text in UTF-8, or in UTF-16 with a BOM");
    Ok(text.replace("\r\n", "\n").trim_end().to_owned())
}

fn read_file(path: &Path) -> anyhow::Result<String> {
    let text = File::open(path).map_err(Into::into).and_then(read_text);
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// An argument that is JSON, or else the name of a file of it.
fn json_or_file(argument: &str) -> anyhow::Result<String> {
    if argument.trim_start().starts_with(['{', '[']) {
        Ok(argument.to_owned())
    } else {
        read_file(Path::new(argument))
    }
}

impl ModelFlags {
    /// The variables that hold a key of this run's, or of any provider.
    pub fn secret_variables(&self, variables: &Variables, mut secrets: Vec<String>) -> Vec<OsString> {
        let keys = Api::ALL.iter().filter_map(|api| api.key_in(|name| variables.get(name)));
        let named = self.header_env.iter().filter_map(|header| Some(header.split_once(':')?.1.trim().into()));
        secrets.extend(keys.map(|key| key.text().to_owned()));
        let usual = Api::secret_variables(&secrets);
        usual.into_iter().chain(named).collect()
    }

    pub fn model(&self, api: Api, name: &str, variables: &Variables) -> anyhow::Result<Model> {
        let key = api.key_in(|name| variables.get(name));
        let mut model = Model::authorised(api, name, self.base_url.as_deref(), key)?;
        if let Some(effort) = &self.effort {
            model = model.effort(effort);
        }
        for (name, value) in
            crate::commands::headers(&self.header, &self.header_env, |name| variables.get(name))?
        {
            model = model.header(name, &value)?;
        }
        for fields in &self.extra_body {
            let fields =
                serde_json::from_str(&json_or_file(fields)?).context("--extra-body takes a JSON object")?;
            model = model.extra_body(fields)?;
        }
        Ok(model)
    }
}

impl ToolFlags {
    pub fn roots(&self) -> anyhow::Result<Roots> {
        let first = Roots::new(self.root.first().map_or(Path::new("."), |root| root))?;
        let writable = self.root.iter().skip(1).chain(&self.add_dir).try_fold(first, Roots::and)?;
        Ok(self.read_only_dir.iter().try_fold(writable, Roots::and_read_only)?)
    }

    pub fn servers(&self, variables: &Variables) -> anyhow::Result<Servers> {
        let mut servers = Servers::default();
        for config in &self.mcp_config {
            servers.add(&json_or_file(config)?, |name| variables.get(name)).context("--mcp-config")?;
        }
        Ok(servers)
    }
}

impl WordFlags {
    /// A run that is resumed needs none, and then stdin is read only for `-`.
    pub fn task(&self, is_needed: bool) -> anyhow::Result<Option<String>> {
        let from_stdin = || read_text(io::stdin()).context("cannot read the task from stdin");
        let task = match (self.task.as_deref(), &self.task_file) {
            (Some("-"), _) => from_stdin()?,
            (Some(task), _) => task.to_owned(),
            (None, Some(path)) if path.as_os_str() == "-" => from_stdin()?,
            (None, Some(path)) => read_file(path)?,
            (None, None) if !is_needed => return Ok(None),
            (None, None) => {
                ensure!(
                    !io::stdin().is_terminal(),
                    "give a task: as an argument, with --task-file, or on stdin"
                );
                from_stdin()?
            }
        };
        ensure!(!task.trim().is_empty(), "the task is empty");
        Ok(Some(task))
    }

    pub fn instruct(&self, mut agent: Agent) -> anyhow::Result<Agent> {
        let own = self.system_prompt_file.as_deref().map(read_file).transpose()?;
        if let Some(text) = own.as_ref().or(self.system_prompt.as_ref()) {
            agent = agent.system_prompt(text);
        }
        for path in &self.append_system_prompt_file {
            agent = agent.append_system_prompt(&read_file(path)?);
        }
        Ok(self.append_system_prompt.iter().fold(agent, |agent, text| agent.append_system_prompt(text)))
    }
}
