//! opencode. A plugin replaces each finished result, but not one that a script has asked for. The shim is its shell,
//! since opencode hangs on a job that a command leaves behind, and fails on a flood.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use tidegate::{Bytes, Room};

use super::plugin::{self, ShellResult, USUAL_BYTES, USUAL_LINES};
use super::{Adapter, Host, variable};
use crate::Scope;
use crate::cut::{Cap, Output, Readable, Source, create_private};
use crate::doctor::{Finding, Trial, TrialError};
use crate::hook::Hook;
use crate::redirect::{ANTHROPIC, Draft, OPENAI, RedirectError};
use crate::setup::{Edit, HostSettings, Places, Route, SettingsFile, Setup, json_value, means_on};
use crate::shim::{Relay, Shell};

pub(super) struct Opencode;

/// Our plugin sets it for the commands of a conversation. opencode starts its shell for other purposes too.
const CONVERSATION: &str = "TIDEGATE_CONVERSATION";
const INLINE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";
/// Without us, opencode would run the user's own shell.
const CHOOSE_SHELL: &str = r#"case $SHELL in "$0") ;; */bash | */zsh) shell=$SHELL ;; esac"#;
/// A file is paged by opencode. A skill and a sub-agent's report are instructions, of which a part is worse than all.
const NEVER_CUT: [&str; 3] = ["read", "skill", "task"];
/// opencode lets every agent read the files in its folder of outputs, and clears away those named so after a week.
const OUTPUT_NAME: &str = "tool_";
/// Output that opencode takes in one piece.
const READ_AT_ONCE: Bytes = Bytes(4 << 10);
/// The shim looks this often whether opencode has caught up, and gives up after a standstill or the longest wait.
const LOOK_AGAIN: Duration = Duration::from_millis(5);
const STANDSTILL: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// What opencode shows where the last line alone passes its cap.
const NO_OUTPUT: &str = "(no output)";

impl Adapter for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn package(&self) -> &'static str {
        "opencode-ai"
    }

    fn user_folder(&self, places: &Places) -> PathBuf {
        places.folder("XDG_CONFIG_HOME", ".config").join("opencode")
    }

    fn settings_files(&self, places: &Places) -> Vec<PathBuf> {
        let within = |folder: PathBuf| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name));
        let (user, projects) = (self.user_folder(places), places.project_folders());
        let mut files = vec![user.join("config.json")];
        files.extend(within(user).into_iter().chain(places.variable("OPENCODE_CONFIG").map(PathBuf::from)));
        files.extend(projects.iter().flat_map(|folder| within(folder.into())));
        files.extend(projects.iter().flat_map(|folder| within(folder.join(".opencode"))));
        files.extend(
            places.variable("OPENCODE_CONFIG_DIR").into_iter().flat_map(|folder| within(folder.into())),
        );
        files
    }

    fn settings_variable(&self) -> Option<&'static str> {
        Some(INLINE_SETTINGS)
    }

    fn route(&self, setup: &Setup) -> Route {
        let beside =
            if setup.scope == Scope::Project { setup.places.project.clone() } else { setup.folder() };
        let path = Some(beside.join("opencode.jsonc")).filter(|path| path.exists());
        Route {
            settings: vec![SettingsFile {
                path: path.unwrap_or_else(|| beside.join("opencode.json")),
                edits: vec![Edit::Require(&["shell"], setup.script_value("bash"))],
            }],
            scripts: vec![setup.shell_script(CHOOSE_SHELL)],
            plugin: Some(setup.plugin("plugins/tidegate.js", include_str!("../files/opencode.js"))),
            ..Route::default()
        }
    }

    fn command_variable(&self) -> &'static str {
        "OPENCODE"
    }

    fn cap(&self, settings: &HostSettings) -> Cap {
        Cap {
            bytes: settings.get(&["tool_output", "max_bytes"]).as_u64().unwrap_or(USUAL_BYTES),
            lines: settings.get(&["tool_output", "max_lines"]).as_u64().or(Some(USUAL_LINES)),
        }
    }

    fn answer(&self, hook: &Hook) -> Option<Value> {
        let folder = output_folder(hook.settings.places()?);
        let prefix = folder.join(format!("{OUTPUT_NAME}tidegate_"));
        if hook.payload.hook_event_name == "PostToolUseFailure" {
            return admit_error(hook, prefix).map(|text| json!({ "text": text }));
        }
        plugin::answer(hook, |text| match (hook.payload.tool_name.as_str(), &hook.payload.host_file) {
            ("bash", _) => plugin::admit_shell(hook, text, take_apart(text, &folder), prefix),
            (tool, _) if NEVER_CUT.contains(&tool) => {
                hook.count(text);
                None
            }
            (_, Some(file)) => {
                let readable = Readable::Existing(file.clone());
                let output =
                    Output { source: Source::File(file), host_cuts: true, exit_code: None, readable };
                hook.admit(&hook.cutter(), &output, text)
            }
            // opencode cuts an MCP result only after we have seen it.
            (_, None) => {
                hook.admit_text(text, hook.cutter().cap.is_passed_by(text), Readable::Prefix(prefix))
            }
        })
    }

    fn relay(&self, shell: &mut Shell) -> Option<Relay> {
        shell.env.push((CONVERSATION, None));
        variable(CONVERSATION).map(|_| Relay::Protect { background_sign: None })
    }

    /// When its shell exits, opencode drops the output that it has not yet worked through. Of `seq 100000` that can
    /// be nine tenths. Its file of the output shows how far it has come.
    fn await_reader(&self, sent: Bytes, since: SystemTime) {
        let settings = HostSettings::of_user(Host::Opencode);
        if sent <= READ_AT_ONCE || sent.0 <= self.cap(&settings).bytes {
            return;
        }
        // Without the folder, this is no shell of opencode's.
        let Some(folder) =
            settings.places().map(output_folder).filter(|folder| folder.with_file_name("").is_dir())
        else {
            return;
        };
        let is_fresh = |file: &fs::Metadata| file.modified().is_ok_and(|at| at >= since);
        let sizes = || {
            let files =
                fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(|file| file.metadata().ok());
            files.filter(is_fresh).map(|file| file.len()).collect::<Vec<_>>()
        };
        let (start, mut last_change, mut known) = (Instant::now(), Instant::now(), sizes());
        // The size can differ from ours, as opencode replaces bytes that are no UTF-8.
        while !known.contains(&sent.0) && last_change.elapsed() < STANDSTILL && start.elapsed() < LONGEST_WAIT
        {
            std::thread::sleep(LOOK_AGAIN);
            let now = sizes();
            if now != known {
                (known, last_change) = (now, Instant::now());
            }
        }
    }

    fn coverage(&self) -> [&'static str; 2] {
        [
            "commands, other tools' text, and errors",
            "file reads, skills, sub-agents' reports, and what a script gets",
        ]
    }

    fn try_flood(&self, trial: &Trial) -> Result<String, TrialError> {
        let mut shell = Command::new(trial.setup.script("bash"));
        let output = trial.flood(shell.args(["-c", Trial::FLOOD]).env(CONVERSATION, trial.session))?;
        plugin::try_flood(trial, output, &[("XDG_DATA_HOME", trial.scratch)])
    }

    fn obstacles(&self, setup: &Setup, settings: &HostSettings) -> Vec<Finding> {
        let switches =
            [("OPENCODE_PURE", true), ("OPENCODE_DISABLE_PROJECT_CONFIG", setup.scope == Scope::Project)];
        let switches = switches.into_iter().filter(|(name, applies)| *applies && settings.is_on(name));
        let mut found: Vec<_> = switches
            .map(|(name, _)| Finding::Broken(format!("{name} is set, so opencode skips our plugin")))
            .collect();
        if let Some((file, _)) = settings.all(&["shell"]).next().filter(|(_, shell)| !setup.is_ours(shell)) {
            found.push(Finding::Caution(format!(
                "{} sets another shell: results are bounded, but a job that a command leaves behind holds it up",
                file.display()
            )));
        }
        found
    }

    /// A `baseURL` would do for the providers that we know, but to name a provider in the settings switches it on.
    fn redirect(&self, draft: &mut Draft) -> Result<(), RedirectError> {
        for sdk in [ANTHROPIC, OPENAI] {
            draft.rebase(&sdk, "opencode/", sdk.plain(&draft.places), false);
        }
        let is_pure = draft.places.variable("OPENCODE_PURE").is_some_and(|value| means_on(&value));
        if draft.is_command && (is_pure || draft.line.has(&["--pure"])) {
            draft.caution(
                "opencode is to load no plugins, which we need for a provider with a base URL of its own",
            );
        }
        if draft.is_command
            && (draft.line.first_argument() == Some("attach") || !draft.line.uses(&["--attach"]).is_empty())
        {
            draft.caution("the opencode server that this attaches to asks the model");
        }
        let mut settings = json_value(&draft.places.variable(INLINE_SETTINGS).unwrap_or_default());
        let plugins = settings.as_object_mut().map(|settings| settings.entry("plugin").or_insert(json!([])));
        let plugins =
            plugins.and_then(Value::as_array_mut).ok_or(RedirectError::Settings(INLINE_SETTINGS))?;
        plugins.push(draft.plugin()?.to_string_lossy().into());
        draft.set(INLINE_SETTINGS, settings.to_string());
        Ok(())
    }
}

fn output_folder(places: &Places) -> PathBuf {
    places.folder("XDG_DATA_HOME", ".local/share").join("opencode/tool-output")
}

/// The cut of a failed call's error. It is kept, so that a conversation that is resumed sends what it sent before.
fn admit_error(hook: &Hook, prefix: PathBuf) -> Option<String> {
    let call = hook.payload.tool_use_id.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let kept = PathBuf::from(format!("{}error_{call}.txt", prefix.to_str()?));
    if let Ok(text) = fs::read_to_string(&kept) {
        return Some(text);
    }
    let error = hook.payload.error.as_str()?;
    // It went out whole, and must not fall to the pacing of a later turn.
    if hook.payload.is_old && Room::of(hook.gate().limits()).fits(error) {
        return None;
    }
    let text = hook.admit_text(error, false, Readable::Prefix(prefix))?;
    if let Err(error) = create_private(&kept).and_then(|mut file| file.write_all(text.as_bytes())) {
        tracing::warn!(%error, "cannot keep the cut of an error");
    }
    Some(text)
}

/// opencode writes the path of its file if it has cut the output, then the output, then why it stopped the command.
fn take_apart<'a>(text: &'a str, folder: &Path) -> ShellResult<'a> {
    let status = text.rfind("\n\n<shell_metadata>\n").filter(|_| text.ends_with("\n</shell_metadata>"));
    let (output, status) = text.split_at(status.unwrap_or(text.len()));
    let cut = || {
        let rest = output.strip_prefix("...output truncated...\n")?.trim_start();
        let (path, shown) = rest.strip_prefix("Full output saved to: ")?.split_once("\n\n")?;
        let shown = if shown == NO_OUTPUT { "" } else { shown };
        (Path::new(path).parent()? == folder).then_some((shown, Some(Path::new(path))))
    };
    let (shown, file) = cut().unwrap_or((output, None));
    ShellResult { shown, file, status }
}
