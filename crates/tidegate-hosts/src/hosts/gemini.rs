//! Gemini CLI. A hook can replace a result only by an error, or by a "tail call": another tool's result, which the
//! model gets as that of the first. So the hook writes the cut to a file, and has `read_file` called on that.
//!
//! The shim is reached through `BASH_ENV`, since Gemini hangs on a job that a command leaves behind, and on a flood.
//! Results are bounded without it.

mod redirect;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use tidegate::Marker;

use super::{Adapter, own_path, quoted, variable};
use crate::Scope;
use crate::conversation::{Event, Reply, records};
use crate::cut::{Cap, Cutter, Output, Readable, Source, create_private};
use crate::doctor::{Finding, Trial, TrialError};
use crate::hook::{Hook, text_of};
use crate::redirect::{Draft, RedirectError};
use crate::setup::{Edit, HostSettings, Places, Route, SettingsFile, Setup, on_path, read_value};
use crate::shim::{Relay, Shell};

pub(super) struct Gemini;

/// Gemini runs hooks in bash too, but only a tool call holds this.
const TOOL_CALL: &str = "_bgpids_file=";
const SYSTEM_FOLDER: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/GeminiCli" } else { "/etc/gemini-cli" };
/// The defaults of `tools.truncateToolOutputThreshold` and `model.compressionThreshold`.
const USUAL_CHARS: u64 = 40_000;
const COMPRESSES_AT: f64 = 0.5;
/// The most that Gemini stores of any result, whatever is set.
const STORED_BYTES: u64 = 64 << 10;
/// What `read_file` leaves alone.
const READ_LINES: u64 = 2000;
const READ_LINE_CHARS: usize = 2000;
/// Gemini wraps a command's result in this tag, and guards against commands that are built from what is in it.
const END_TAG: &str = "</untrusted_context>";
/// The lines that Gemini puts after a command's output.
const STATUSES: [&str; 5] = [END_TAG, "Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "];

impl Adapter for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn package(&self) -> &'static str {
        "@google/gemini-cli"
    }

    fn user_folder(&self, places: &Places) -> PathBuf {
        places.folder("GEMINI_CLI_HOME", "").join(".gemini")
    }

    fn plugin_folders(&self, _: &HostSettings, places: &Places) -> Vec<PathBuf> {
        let extensions = fs::read_dir(self.user_folder(places).join("extensions"));
        extensions.into_iter().flatten().flatten().map(|extension| extension.path()).collect()
    }

    fn settings_files(&self, places: &Places) -> Vec<PathBuf> {
        let system = |variable, name| {
            places.variable(variable).map_or(Path::new(SYSTEM_FOLDER).join(name), PathBuf::from)
        };
        vec![
            system("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "system-defaults.json"),
            self.user_folder(places).join("settings.json"),
            places.project.join(".gemini/settings.json"),
            system("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "settings.json"),
        ]
    }

    fn route(&self, setup: &Setup) -> Route {
        let edits = vec![
            Edit::Hook("BeforeTool"),
            Edit::Hook("AfterTool"),
            Edit::Withdraw(&["tools", "shell", "enableInteractiveShell"]),
        ];
        let settings = SettingsFile { path: setup.folder().join("settings.json"), edits };
        let extend_path = format!("PATH=$PATH:{}", quoted(&setup.script("bin")));
        let prepare = format!(
            "# One way to the shim is enough.\n[ \"$BASH_ENV\" = \"${{0%/*}}/env.sh\" ] && unset BASH_ENV\n[[ $2 == *{TOOL_CALL}* ]] && {extend_path}"
        );
        Route {
            settings: self.env_file(setup).into_iter().chain([settings]).collect(),
            scripts: vec![
                setup.bash_env_script(&format!(
                    "[[ ${{BASH_EXECUTION_STRING-}} == *{TOOL_CALL}* ]] && {extend_path}"
                )),
                setup.shell_script(&prepare),
                setup.script_from("bin/tidegate", include_str!("../files/command.sh"), &[]),
            ],
            ..Route::default()
        }
    }

    fn command_variable(&self) -> &'static str {
        "GEMINI_CLI"
    }

    fn cap(&self, settings: &HostSettings) -> Cap {
        let set = settings.get(&["tools", "truncateToolOutputThreshold"]).as_i64();
        let chars =
            set.map_or(USUAL_CHARS, |set| u64::try_from(set).ok().filter(|&set| set > 0).unwrap_or(u64::MAX));
        Cap { bytes: chars.min(STORED_BYTES), lines: Some(READ_LINES) }
    }

    fn compacts_at(&self, window: u64, settings: &HostSettings) -> u64 {
        let share = settings.get(&["model", "compressionThreshold"]).as_f64().unwrap_or(COMPRESSES_AT);
        (window as f64 * share.min(1.0)) as u64
    }

    fn provider_scale(&self) -> f64 {
        1.55
    }

    /// A reply is written again whenever one of its calls moves on.
    fn read_reply(&self, lines: &[u8], reply: &mut Reply) -> bool {
        let Some(record) = records(lines, "\"gemini\"").find(|record| record["type"] == "gemini") else {
            return false;
        };
        // The transcript does not name the window; these are Gemini CLI's own figures.
        let small = record["model"].as_str().is_some_and(|model| model.starts_with("gemma"));
        *reply = Reply {
            id: record["id"].as_str().map(str::to_owned),
            calls: record["toolCalls"].as_array().map(|calls| calls.len() as u64),
            used: record["tokens"]["total"].as_u64(),
            window: Some(if small { 256_000 } else { 1_048_576 }),
        };
        true
    }

    /// Gemini asks before it runs a path that it read in a result, so our scripts put us on a command's `PATH`.
    fn program(&self) -> String {
        let is_ours = |script: String| Path::new(&script).with_file_name("bin/tidegate").is_file();
        let is_on_path = on_path("tidegate").chain(on_path("bin/tidegate")).next().is_some();
        if is_on_path || variable("BASH_ENV").is_some_and(is_ours) {
            "tidegate".to_owned()
        } else {
            quoted(&own_path())
        }
    }

    fn answer(&self, hook: &Hook) -> Option<Value> {
        let is_ours = hook.payload.original_request_name.is_some()
            && hook.payload.tool_input["file_path"].as_str().is_some_and(|path| path.contains(CUT_NAME));
        let mut tail_call = None;
        match hook.payload.hook_event_name.as_str() {
            "BeforeTool" if !is_ours => {
                hook.observe(hook.payload.transcript_path.clone());
                hook.agent.turn().append(Event::Call { shell: None });
                return None;
            }
            "AfterTool" if is_ours => hook.agent.turn().append(Event::Swap { done: true }),
            "AfterTool" => {
                hook.observe(hook.payload.transcript_path.clone());
                tail_call = self.admit(hook);
            }
            _ => return None,
        }
        // What is added to a result that a tail call replaces is lost, so the warning waits for that call.
        let Some((file, last_lines)) = tail_call else {
            return hook.reply_with([("additionalContext", hook.warning().map(Value::from))]);
        };
        let call = json!({ "name": "read_file", "args": { "file_path": file } });
        let mut answer = hook.reply_with([("tailToolCallRequest", Some(call))])?;
        // The user would see nothing of the command, as Gemini displays the tail call.
        answer["systemMessage"] = last_lines.into();
        Some(answer)
    }

    fn relay(&self, shell: &mut Shell) -> Option<Relay> {
        let log = format!("tmp/background-processes/background-{}.log", std::process::id());
        let background_sign = Places::of_user().ok().map(|places| self.user_folder(&places).join(log));
        shell.text.to_string_lossy().contains(TOOL_CALL).then_some(Relay::Protect { background_sign })
    }

    fn coverage(&self) -> [&'static str; 2] {
        [
            "run_shell_command",
            "commands in the background; other built-in tools; MCP results (use `tidegate proxy`)",
        ]
    }

    fn try_flood(&self, trial: &Trial) -> Result<String, TrialError> {
        let mut bash = trial.bash();
        bash.arg(format!("{TOOL_CALL}; {}", Trial::FLOOD)).env("BASH_ENV", trial.setup.script("env.sh"));
        let payload = json!({
            "hook_event_name": "AfterTool", "tool_name": "run_shell_command",
            "transcript_path": trial.scratch.join("chats/trial.jsonl"),
            "tool_response": { "llmContent": format!("Output: {}", trial.flood(&mut bash)?) },
        });
        let answer = trial.ask(payload, &[])?;
        let file = answer["hookSpecificOutput"]["tailToolCallRequest"]["args"]["file_path"].as_str();
        Ok(file.map(fs::read_to_string).transpose()?.unwrap_or_default())
    }

    fn obstacles(&self, setup: &Setup, settings: &HostSettings) -> Vec<Finding> {
        let hook = Value::from(setup.hook_command());
        let disabled =
            settings.all(&["hooksConfig", "disabled"]).find(|(_, names)| list(names).contains(&hook));
        let off =
            settings.file_that_sets(&["hooksConfig", "enabled"], false).or(disabled.map(|(file, _)| file));
        let off = off.map(|file| format!("hooksConfig in {} switches our hook off", file.display()));
        let no_read = self.bar_to_read_file(settings).map(|file| {
            format!("{} may keep read_file from an agent, and a cut result needs that tool", file.display())
        });
        let mut found: Vec<_> = off.into_iter().chain(no_read).map(Finding::Broken).collect();
        found.extend(adding_hook(settings).map(|file| {
            Finding::Caution(format!(
                "a hook in {} adds to results, which a cut would lose, so nothing is cut",
                file.display()
            ))
        }));
        if !self.trusts(setup.places, settings) {
            let kind = if setup.scope == Scope::Project { Finding::Broken } else { Finding::Caution };
            found.push(kind("Gemini runs no hooks in this folder until you trust it".to_owned()));
        }
        let loaded = self.loaded_env_file(setup.places, &setup.places.project);
        let scripts = setup.script("").to_string_lossy().into_owned();
        let names_us = |file: &Path| fs::read_to_string(file).is_ok_and(|text| text.contains(&scripts));
        if let Some(ours) = loaded.as_deref().filter(|file| names_us(file) && file.ends_with(".gemini/.env"))
            && let Some(hidden) =
                ours.ancestors().nth(2).map(|folder| folder.join(".env")).filter(|file| file.exists())
            && fs::read_to_string(ours).is_ok_and(|text| text.lines().count() == 1)
        {
            found.push(Finding::Caution(format!(
                "Gemini loads {} and so not {}: move its keys there",
                ours.display(),
                hidden.display()
            )));
        }
        let strict = settings.variable("GITHUB_SHA").is_some()
            || settings.variable("SURFACE").is_some_and(|s| s == "Github");
        let no_shim = match loaded {
            _ if strict => Some("with GITHUB_SHA set, Gemini keeps BASH_ENV from commands".to_owned()),
            Some(file) if names_us(&file) => None,
            Some(file) => Some(format!("here Gemini loads {}, which does not name the shim", file.display())),
            None => Some("no .env file names the shim".to_owned()),
        };
        found.extend(no_shim.map(|cause| {
            Finding::Caution(format!(
                "{cause}. Results are bounded, but a job that a command leaves behind holds it up, unless you start Gemini with PATH={}:$PATH",
                quoted(&setup.places.scripts.join(self.name()))
            ))
        }));
        found
    }

    fn redirect(&self, draft: &mut Draft) -> Result<(), RedirectError> {
        redirect::to_gateway(draft);
        Ok(())
    }
}

/// How the name of a file with a cut result starts.
const CUT_NAME: &str = "/tidegate-cut-";
/// What the user is shown of a cut result.
const DISPLAYED_LINES: usize = 15;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn files_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Gemini {
    /// The `.env` files that Gemini finds when it is started in `folder`, in the order in which it looks.
    fn env_files(&self, places: &Places, folder: &Path) -> impl Iterator<Item = PathBuf> {
        let home = self.user_folder(places).parent().map(Path::to_owned);
        let folders = folder.ancestors().map(Path::to_owned).chain(home);
        folders
            .flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")])
            .filter(|path| path.exists())
    }

    /// The one of them that it loads.
    fn loaded_env_file(&self, places: &Places, folder: &Path) -> Option<PathBuf> {
        self.env_files(places, folder).next()
    }

    /// `BASH_ENV` goes only into Gemini's own file, since applications load a plain `.env` too. And as Gemini loads one
    /// file only, ours is not made where it would hide another, or a project's later one.
    fn env_file(&self, setup: &Setup) -> Option<SettingsFile> {
        let (own, start) = (setup.folder().join(".env"), setup.folder().parent()?.to_owned());
        let loaded = self.loaded_env_file(setup.places, &start);
        let path = loaded.or_else(|| (setup.scope == Scope::User).then(|| own.clone()))?;
        if path == own {
            return Some(SettingsFile {
                path,
                edits: vec![Edit::Require(&["BASH_ENV"], setup.script_value("env.sh"))],
            });
        }
        let is_users = setup.scope == Scope::Project
            && self.env_file(&setup.of_user()).is_some_and(|users| users.path == path)
            && setup.find_hook(&setup.of_user().folder().join("settings.json"), "AfterTool").is_some();
        (!is_users && path.is_file())
            .then(|| SettingsFile { path, edits: vec![Edit::Withdraw(&["BASH_ENV"])] })
    }

    /// The longest rule that covers the project counts.
    fn trusts(&self, places: &Places, settings: &HostSettings) -> bool {
        let rules = read_value(&self.user_folder(places).join("trustedFolders.json"));
        let covers = |(path, level): &(&String, &Value)| {
            let folder = Path::new(path).ancestors().nth(usize::from(*level == "TRUST_PARENT"));
            folder.is_some_and(|folder| places.project.starts_with(folder))
        };
        let rule = rules.as_object().into_iter().flatten().filter(covers).max_by_key(|(path, _)| path.len());
        settings.is_on("GEMINI_CLI_TRUST_WORKSPACE")
            || *settings.get(&["security", "folderTrust", "enabled"]) == false
            || rule.is_some_and(|(_, level)| level != "DO_NOT_TRUST")
    }

    /// A file that may keep an agent with a shell from calling `read_file`. The tail call would then fail, and its
    /// error would replace the result, so any doubt counts.
    fn bar_to_read_file(&self, settings: &HostSettings) -> Option<PathBuf> {
        let names_it = |names: &Value| {
            list(names).iter().any(|name| matches!(name.as_str(), Some("read_file" | "ReadFileTool" | "*")))
        };
        let core = settings.all(&["tools", "core"]).next().filter(|(_, names)| !names_it(names));
        let lists: [&[&str]; 3] =
            [&["tools", "exclude"], &["tools", "confirmationRequired"], &["excludeTools"]];
        let listed = lists.into_iter().flat_map(|keys| settings.all(keys)).find(|(_, names)| names_it(names));
        if let Some((file, _)) = core.or(listed) {
            return Some(file.to_owned());
        }
        let places = settings.places()?;
        let extensions = files_in(self.user_folder(places).join("extensions"));
        let folders = [self.user_folder(places), places.project.join(".gemini"), SYSTEM_FOLDER.into()];
        let folders: Vec<_> = folders.into_iter().chain(extensions).collect();
        let named = [&["policyPaths"], &["adminPolicyPaths"]].into_iter().flat_map(|keys| settings.all(keys));
        let named =
            named.flat_map(|(_, paths)| list(paths)).filter_map(|path| path.as_str().map(PathBuf::from));
        let named: Vec<_> = named.chain(policies_on_command_line()).collect();
        let policy_folders = folders.iter().map(|folder| folder.join("policies")).chain(named.clone());
        let bars = |rule: &Value| {
            rule["decision"] != "allow"
                && rule["mcpName"].is_null()
                && (rule["toolName"].is_null() || names_it(&rule["toolName"]))
                && rule["argsPattern"].is_null()
        };
        let mut policies = policy_folders.flat_map(files_in).chain(named);
        let policy = policies
            .find(|file| read_value(file)["rule"].as_array().is_some_and(|rules| rules.iter().any(bars)));
        let mut manifests = folders.iter().map(|folder| folder.join("gemini-extension.json"));
        let mut agents = folders.iter().flat_map(|folder| files_in(folder.join("agents")));
        let lacks_it = |text: String| {
            let header = text.split("\n---").next().unwrap_or_default();
            header.contains("run_shell_command") && !header.contains("read_file")
        };
        policy
            .or_else(|| manifests.find(|file| names_it(&read_value(file)["excludeTools"])))
            .or_else(|| agents.find(|file| fs::read_to_string(file).is_ok_and(lacks_it)))
    }

    /// Records a result. If it is cut, gives the file that holds the cut, and what to show the user.
    fn admit(&self, hook: &Hook) -> Option<(PathBuf, String)> {
        let content = &hook.payload.tool_response["llmContent"];
        let folder = hook
            .payload
            .transcript_path
            .iter()
            .flat_map(|path| path.ancestors())
            .find(|path| path.ends_with("chats"));
        let folder = folder.map(|chats| chats.with_file_name("tool-outputs"));
        let is_result = hook.payload.is_shell() && hook.payload.tool_response["error"].is_null();
        let parts = content.as_str().filter(|_| is_result).and_then(|text| Some((text, take_apart(text)?)));
        let Some((folder, (text, [before, shown, after]))) = folder.zip(parts) else {
            hook.count(&text_of(content));
            return None;
        };
        let cutter = Cutter { encode: for_read_file, ..hook.cutter() };
        let exit_code =
            after.lines().find_map(|line| line.strip_prefix("Exit Code: ")?.parse().ok()).or(Some(0));
        let host_cuts =
            text.len() as u64 > STORED_BYTES || text.encode_utf16().count() as u64 > cutter.cap.bytes;
        let readable = Readable::Prefix(folder.join("tidegate-"));
        let output = Output { source: Source::Text(shown), host_cuts, exit_code, readable };
        if hook.is_small(&output) || !self.can_swap(hook) {
            hook.count(&text[..text.floor_char_boundary(cutter.cap.bytes as usize)]);
            return None;
        }
        let cut = hook
            .take_flood(&cutter, shown, &output.readable)
            .or_else(|| hook.admit(&cutter, &output, text))?;
        let cut = cut.trim_end_matches('\n');

        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let file = PathBuf::from(format!("{}{CUT_NAME}{now}-{}.txt", folder.to_str()?, std::process::id()));
        let written = create_private(&file)
            .and_then(|mut file| file.write_all([before, cut, after].concat().as_bytes()));
        written.inspect_err(|error| tracing::warn!(%error, "cannot write a cut result for Gemini")).ok()?;
        hook.agent.turn().append(Event::Swap { done: false });
        let start = cut.rmatch_indices('\n').nth(DISPLAYED_LINES - 1).map_or(0, |(at, _)| at + 1);
        let display = format!(
            "tidegate cut this output for the model, which gets {}. It ends:\n{}",
            file.display(),
            &cut[start..]
        );
        Some((file, display))
    }

    /// Whether a tail call can be expected to work. After one that did not, a conversation gets no more.
    fn can_swap(&self, hook: &Hook) -> bool {
        let turn = hook.agent.turn();
        let earlier = turn.journal.backwards().skip_while(|entry| !matches!(entry.event, Event::Turn { .. }));
        let undone = earlier.fold(0, |undone, entry| match entry.event {
            Event::Swap { done } => undone + if done { -1 } else { 1 },
            _ => undone,
        });
        let can = undone <= 0
            && self.bar_to_read_file(&hook.settings).or_else(|| adding_hook(&hook.settings)).is_none();
        if !can {
            tracing::warn!(
                undone,
                "a result is left to Gemini, since read_file may be refused or another hook adds to it"
            );
        }
        can
    }
}

fn adding_hook(settings: &HostSettings) -> Option<PathBuf> {
    settings.hook_that_sets("AfterTool", "run_shell_command", &["additionalContext", "tailToolCallRequest"])
}

/// The policy files and folders that our parent process, which is Gemini, was started with. Known on Linux only.
fn policies_on_command_line() -> Vec<PathBuf> {
    let line = fs::read_to_string(format!("/proc/{}/cmdline", std::os::unix::process::parent_id()))
        .unwrap_or_default();
    let words: Vec<_> = line.split(['\0', '=']).collect();
    let values = words.windows(2).filter(|pair| matches!(pair[0], "--policy" | "--admin-policy"));
    values.flat_map(|pair| pair[1].split(',')).map(PathBuf::from).collect()
}

/// Gemini's words before a command's output, the output, and its words after. Nothing for a command that goes on.
fn take_apart(text: &str) -> Option<[&str; 3]> {
    let tag = text.strip_prefix("<untrusted_context").and_then(|_| text.find('\n')).map_or(0, |end| end + 1);
    let first_line = text[tag..].lines().next()?;
    let start = match first_line.strip_prefix("Output: ") {
        Some(_) => tag + "Output: ".len(),
        None => first_line
            .ends_with("Below is the output before it was cancelled:")
            .then(|| tag + first_line.len() + 1)?,
    };
    let mut output = text.get(start..)?;
    for status in STATUSES {
        output = output
            .rsplit_once('\n')
            .filter(|(_, last)| last.starts_with(status))
            .map_or(output, |(rest, _)| rest);
    }
    Some([&text[..start], output, &text[start + output.len()..]])
}

/// A result that `read_file` leaves as it is, and that cannot end Gemini's tag. Cleaning may have joined its letters.
fn for_read_file(text: String) -> String {
    /// Room for `Output: ` on the first line.
    const LINE_BYTES: usize = READ_LINE_CHARS - 20;
    let mut folded = String::new();
    for mut line in text.replace(END_TAG, "&lt;/untrusted_context&gt;").split_inclusive('\n') {
        while line.len() > LINE_BYTES {
            let (start, rest) = line.split_at(line.floor_char_boundary(LINE_BYTES));
            folded += &format!("{start}\n{}\n", Marker("the line goes on"));
            line = rest;
        }
        folded += line;
    }
    folded
}
