//! Codex. Its models call tools from scripts, and no hook can tell what a script will print, so nothing is cut. The
//! shim saves each command's output on its way, and when Codex has cut that, the hook says how to recall it.

mod redirect;

use std::path::PathBuf;

use serde_json::{Value, json};
use tidegate::{Grouped, Notice, Saved, Sharing};
use tidegate_core::is_id;

use super::{Adapter, variable};
use crate::Scope;
use crate::conversation::{Event, Reply, Tally, records};
use crate::cut::Cap;
use crate::doctor::{Finding, Trial, TrialError};
use crate::hook::{Hook, text_of};
use crate::redirect::{Draft, RedirectError};
use crate::setup::{Edit, HostSettings, Places, Route, SettingsFile, Setup};
use crate::shim::{Relay, Shell};

pub(super) struct Codex;

const BASH_ENV: &[&str] = &["shell_environment_policy", "set", "BASH_ENV"];
/// In the sandbox, a bash with no shell above it takes itself for a remote one: it reads `~/.bashrc` and skips
/// `BASH_ENV`. So it is given a level that no real shell has, which the shim takes away again.
const SHLVL: &[&str] = &["shell_environment_policy", "set", "SHLVL"];
const OUR_LEVEL: &str = "100";
const SHELL_SNAPSHOT: &[&str] = &["features", "shell_snapshot"];
const SESSION: &str = "CODEX_SESSION_ID";
const CALL: &str = "CODEX_TOOL_CALL_ID";
/// Codex's own shell either loads a snapshot of the user's environment, or is a login shell.
const IS_TOOL_CALL: &str = r#"[[ ${CODEX_TOOL_CALL_ID-} && ${BASH_EXECUTION_STRING-} ]] &&
    { [[ $BASH_EXECUTION_STRING == __CODEX_SNAPSHOT* ]] || shopt -q login_shell; }"#;
/// How a result that Codex has cut starts.
const WAS_CUT: &str = "Warning: truncated output";
/// The default of `tool_output_token_limit`, and what Codex counts as a token.
const USUAL_TOKENS: u64 = 10_000;
const BYTES_PER_TOKEN: u64 = 4;

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn package(&self) -> &'static str {
        "@openai/codex"
    }

    fn user_folder(&self, places: &Places) -> PathBuf {
        places.folder("CODEX_HOME", ".codex")
    }

    fn settings_files(&self, places: &Places) -> Vec<PathBuf> {
        let projects = places.project_folders().into_iter().map(|folder| folder.join(".codex"));
        let folders = ["/etc/codex".into(), self.user_folder(places)].into_iter().chain(projects);
        folders.map(|folder| folder.join("config.toml")).collect()
    }

    fn route(&self, setup: &Setup) -> Route {
        // Codex is likely to be started as `init` was: from a shell, or by a service or a container.
        let has_shell_above = setup.places.variable("SHLVL").is_some_and(|level| level != "0");
        let edits = vec![
            Edit::Require(BASH_ENV, setup.script_value("env.sh")),
            if has_shell_above { Edit::Leave(SHLVL) } else { Edit::Default(SHLVL, OUR_LEVEL.into()) },
            // The snapshot is what carries the user's PATH and functions.
            Edit::Withdraw(SHELL_SNAPSHOT),
        ];
        Route {
            settings: vec![
                SettingsFile { path: setup.folder().join("config.toml"), edits },
                SettingsFile {
                    path: setup.folder().join("hooks.json"),
                    edits: vec![Edit::Hook("PostToolUse")],
                },
            ],
            scripts: vec![setup.bash_env_script(IS_TOOL_CALL)],
            advice: vec!["Codex skips new hooks until you trust them: run /hooks there.".to_owned()],
            ..Route::default()
        }
    }

    fn command_variable(&self) -> &'static str {
        CALL
    }

    fn cap(&self, settings: &HostSettings) -> Cap {
        let tokens = settings.get(&["tool_output_token_limit"]).as_u64().unwrap_or(USUAL_TOKENS);
        Cap::of_bytes(tokens.saturating_mul(BYTES_PER_TOKEN))
    }

    fn compacts_at(&self, window: u64, settings: &HostSettings) -> u64 {
        settings.get(&["model_auto_compact_token_limit"]).as_u64().map_or(window, |limit| limit.min(window))
    }

    fn read_reply(&self, lines: &[u8], reply: &mut Reply) -> bool {
        if let Some(record) = records(lines, "token_usage_record").find(|r| r["type"] == "token_usage_record")
        {
            reply.id = record["payload"]["response_id"].as_str().map(str::to_owned);
            reply.used = record["payload"]["usage"]["total_tokens"].as_u64();
        }
        let mut events =
            records(lines, "model_context_window").filter(|record| record["type"] == "event_msg");
        reply.window = events.find_map(|event| {
            let window = |holder: &Value| holder["model_context_window"].as_u64();
            window(&event["payload"]).or(window(&event["payload"]["info"]))
        });
        reply.used.is_some() && reply.window.is_some()
    }

    fn answer(&self, hook: &Hook) -> Option<Value> {
        if hook.payload.hook_event_name != "PostToolUse" {
            return None;
        }
        hook.observe(hook.payload.transcript_path.clone());
        let lines: Vec<_> = [count_result(hook), hook.warning()].into_iter().flatten().collect();
        hook.reply_with([("additionalContext", (!lines.is_empty()).then(|| lines.join("\n").into()))])
    }

    fn relay(&self, shell: &mut Shell) -> Option<Relay> {
        shell.env.extend(variable("SHLVL").filter(|level| level == OUR_LEVEL).map(|_| ("SHLVL", None)));
        Some(Relay::Save { session: variable(SESSION)?, call: variable(CALL)? })
    }

    fn coverage(&self) -> [&'static str; 2] {
        [
            "nothing, since scripts must get the same bytes; what Codex cuts of a command can be recalled",
            "commands; MCP results (use `tidegate proxy`)",
        ]
    }

    fn try_flood(&self, trial: &Trial) -> Result<String, TrialError> {
        let mut bash = trial.bash();
        bash.arg(format!("__CODEX_SNAPSHOT=; {}", Trial::FLOOD))
            .env("BASH_ENV", trial.setup.script("env.sh"));
        trial.flood(bash.env(SESSION, trial.session).env(CALL, "trial"))?;
        let payload = json!({
            "hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_use_id": "trial", "tool_response": WAS_CUT,
        });
        Ok(trial.ask(payload, &[])?.to_string())
    }

    fn obstacles(&self, setup: &Setup, settings: &HostSettings) -> Vec<Finding> {
        let mut found = Vec::new();
        let mut broken = |text: String| found.push(Finding::Broken(text));
        for feature in ["hooks", "codex_hooks"] {
            if let Some(file) = settings.file_that_sets(&["features", feature], false) {
                broken(format!("features.{feature} is off in {}, so Codex runs no hooks", file.display()));
            }
        }
        if let Some((file, _)) = settings.all(BASH_ENV).next().filter(|(_, path)| !setup.is_ours(path)) {
            broken(format!("{} sets another BASH_ENV, so no output is saved", file.display()));
        }
        if let Some((file, patterns)) = settings.all(&["shell_environment_policy", "include_only"]).next()
            && patterns
                .as_array()
                .is_some_and(|patterns| !patterns.is_empty() && !patterns.iter().any(admits_bash_env))
        {
            broken(format!(
                "include_only in {} keeps BASH_ENV from commands, so no output is saved",
                file.display()
            ));
        }
        let is_trusted = |folder: &std::path::Path| {
            folder
                .to_str()
                .is_some_and(|folder| settings.get(&["projects", folder, "trust_level"]) == "trusted")
        };
        if setup.scope == Scope::Project && !setup.places.project.ancestors().any(is_trusted) {
            broken(
                "Codex does not trust this project, and so skips its settings: start it there once"
                    .to_owned(),
            );
        }

        let mut caution = |text: &str| found.push(Finding::Caution(text.to_owned()));
        if !trusts_hook(setup, settings) {
            caution("Codex skips hooks, and so our notices, until you trust them with /hooks");
        }
        if settings.variable("SHELL").is_some_and(|shell| !shell.ends_with("bash")) {
            caution("your shell is not bash, and this route sees only commands that Codex runs in bash");
        }
        if settings.get(&["sandbox_mode"]) == "read-only" {
            caution("sandbox_mode is read-only, which leaves nowhere to save an output");
        }
        if *settings.get(SHELL_SNAPSHOT) == false {
            caution(
                "features.shell_snapshot is off, so commands miss your PATH and functions; tidegate needs no such thing",
            );
        }
        found
    }

    fn redirect(&self, draft: &mut Draft) -> Result<(), RedirectError> {
        redirect::to_gateway(draft);
        Ok(())
    }
}

/// Records a result, and says how to recall it if Codex has cut it.
fn count_result(hook: &Hook) -> Option<String> {
    let (shown, mut turn) = (text_of(&hook.payload.tool_response), hook.agent.turn());
    let (produced, id) = turn.journal.passed(&hook.payload.tool_use_id).unwrap_or((shown.len() as u64, None));
    let cut = hook.payload.is_shell() && shown.starts_with(WAS_CUT);
    // A script may print none of it, so it is not charged. The next reply's usage has what the model did get.
    turn.append(Event::Result(Tally { produced, shown: shown.len() as u64, cut, ..hook.tally("") }));
    // The journal can be written from inside the sandbox, so its id is not taken on trust.
    let id = id.filter(|id| cut && is_id(id))?;
    let saved = match hook.gate().store().share(&id) {
        Sharing::Failed => Saved::Whole(id).local(),
        _ => Saved::Whole(id),
    };
    let notice =
        Notice::new().fact(format!("a command printed {} bytes, more than Codex shows", Grouped(produced)));
    Some(notice.recall(&saved, hook.gate().recalls_by(), &[("grep", "RE"), ("lines", "A:B")]).to_string())
}

fn admits_bash_env(pattern: &Value) -> bool {
    let pattern = pattern.as_str().unwrap_or_default().to_uppercase();
    match pattern.split_once('*') {
        Some((start, end)) => "BASH_ENV".starts_with(start) && "BASH_ENV".contains(end.trim_matches('*')),
        None => pattern == "BASH_ENV",
    }
}

/// Codex's record that the user has trusted our hook. It is only read: trusting is the user's step.
fn trusts_hook(setup: &Setup, settings: &HostSettings) -> bool {
    let file = setup.folder().join("hooks.json");
    setup.find_hook(&file, "PostToolUse").is_some_and(|(group, hook)| {
        let keys = ["hooks", "state", &format!("{}:post_tool_use:{group}:{hook}", file.display())];
        let state = settings.get(&keys);
        state["trusted_hash"].is_string() && state["enabled"] != false
    })
}
