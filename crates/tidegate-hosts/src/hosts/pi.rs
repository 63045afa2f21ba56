//! pi. An extension replaces each finished result, but not one that a script has asked for. pi keeps the whole of a
//! command's output in a file, so no shim is needed.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::plugin::{self, ShellResult, USUAL_CAP};
use super::{Adapter, Host};
use crate::Scope;
use crate::cut::{Cap, Readable};
use crate::doctor::{Finding, Trial, TrialError};
use crate::hook::Hook;
use crate::redirect::{Draft, RedirectError};
use crate::setup::{Edit, HostSettings, Places, Route, SettingsFile, Setup, read_value};

pub(super) struct Pi;

/// The default of `compaction.reserveTokens`.
const RESERVE_TOKENS: u64 = 16_384;
/// How pi's last line on a command that did not succeed starts.
const STATUSES: [&str; 4] =
    ["Command exited with code", "Command timed out", "Command aborted", "Command terminated"];
const SUBCOMMANDS: [&str; 8] = ["install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"];

impl Adapter for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn package(&self) -> &'static str {
        "@earendil-works/pi-coding-agent"
    }

    fn user_folder(&self, places: &Places) -> PathBuf {
        places.folder("PI_CODING_AGENT_DIR", ".pi/agent")
    }

    fn settings_files(&self, places: &Places) -> Vec<PathBuf> {
        vec![self.user_folder(places).join("settings.json"), places.project.join(".pi/settings.json")]
    }

    fn route(&self, setup: &Setup) -> Route {
        let trust = "pi loads a project's extensions only once you trust the project: run /trust there.";
        Route {
            settings: vec![SettingsFile {
                path: setup.folder().join("settings.json"),
                edits: vec![Edit::Withdraw(&["shellPath"])],
            }],
            plugin: Some(setup.plugin("extensions/tidegate.js", include_str!("../files/pi.js"))),
            advice: (setup.scope == Scope::Project).then(|| trust.to_owned()).into_iter().collect(),
            ..Route::default()
        }
    }

    fn command_variable(&self) -> &'static str {
        "PI_SESSION_ID"
    }

    fn cap(&self, _: &HostSettings) -> Cap {
        USUAL_CAP
    }

    fn compacts_at(&self, window: u64, settings: &HostSettings) -> u64 {
        let reserve = settings.get(&["compaction", "reserveTokens"]).as_u64().unwrap_or(RESERVE_TOKENS);
        let compacts = *settings.get(&["compaction", "enabled"]) != false && reserve < window;
        if compacts { window - reserve } else { window }
    }

    fn answer(&self, hook: &Hook) -> Option<Value> {
        let prefix = env::temp_dir().join("pi-tidegate-");
        plugin::answer(hook, |text| match hook.payload.tool_name.as_str() {
            "bash" => plugin::admit_shell(hook, text, take_apart(text), prefix),
            "read" => {
                hook.count(text);
                None
            }
            // Where pi has cut it already, only pi's file has all of it.
            _ => hook.admit_text(
                text,
                false,
                hook.payload.host_file.clone().map_or(Readable::Prefix(prefix), Readable::Existing),
            ),
        })
    }

    fn coverage(&self) -> [&'static str; 2] {
        ["commands and other tools' text", "file reads, images, and what a script gets"]
    }

    fn try_flood(&self, trial: &Trial) -> Result<String, TrialError> {
        let (output, file) =
            (trial.flood(trial.bash().arg(Trial::FLOOD))?, trial.scratch.join("pi-bash-0.log"));
        std::fs::write(&file, &output)?;
        plugin::try_flood(
            trial,
            format!("30000\n\n[Showing the last line. Full output: {}]", file.display()),
            &[],
        )
    }

    fn obstacles(&self, setup: &Setup, settings: &HostSettings) -> Vec<Finding> {
        let mut found = Vec::new();
        if setup.scope == Scope::Project && !self.trusts(setup.places) {
            let text = "pi does not trust this project, and so skips our extension: run /trust there";
            // The user's own copy of the extension then does the work.
            let kind = if setup.of_user().is_installed().unwrap_or(false) {
                Finding::Caution
            } else {
                Finding::Broken
            };
            found.push(kind(text.to_owned()));
        }
        let excludes_us = |pattern: &Value| {
            pattern
                .as_str()
                .is_some_and(|pattern| pattern.starts_with(['-', '!']) && pattern.contains("tidegate"))
        };
        for (file, patterns) in settings.all(&["extensions"]) {
            if patterns.as_array().is_some_and(|patterns| patterns.iter().any(excludes_us)) {
                found.push(Finding::Broken(format!(
                    "`extensions` in {} switches our extension off",
                    file.display()
                )));
            }
        }
        found
    }

    fn redirect(&self, draft: &mut Draft) -> Result<(), RedirectError> {
        draft.caution_if_in_script(Host::Pi);
        // Behind an option, a subcommand would be taken for a prompt.
        if draft.is_command && !draft.line.first_argument().is_some_and(|word| SUBCOMMANDS.contains(&word)) {
            let extension = draft.plugin()?;
            draft.line.insert(None, ["--extension".into(), extension.into()]);
        }
        Ok(())
    }
}

impl Pi {
    /// The nearest saved decision counts, and without one the user's default.
    fn trusts(&self, places: &Places) -> bool {
        let folder = self.user_folder(places);
        let decisions = read_value(&folder.join("trust.json"));
        let nearest = places.project.ancestors().find_map(|folder| decisions[folder.to_str()?].as_bool());
        nearest
            .unwrap_or_else(|| read_value(&folder.join("settings.json"))["defaultProjectTrust"] == "always")
    }
}

/// pi writes the output, then `[Showing ... Full output: PATH]` if it has cut it, then a status if the command failed.
fn take_apart(text: &str) -> ShellResult<'_> {
    let last_line = |text| str::rsplit_once(text, "\n\n").filter(|(_, last)| !last.contains('\n'));
    let status = last_line(text).filter(|(_, last)| STATUSES.iter().any(|start| last.starts_with(start)));
    let (output, status) = text.split_at(status.map_or(text.len(), |(output, _)| output.len()));
    let cut = last_line(output).and_then(|(shown, last)| {
        let path =
            Path::new(last.strip_prefix("[Showing ")?.strip_suffix(']')?.split_once("Full output: ")?.1);
        path.file_name()?.to_str()?.starts_with("pi-bash-").then_some((shown, Some(path)))
    });
    let (shown, file) = cut.unwrap_or((output, None));
    ShellResult { shown, file, status }
}
