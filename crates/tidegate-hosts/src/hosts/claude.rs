//! Claude Code. The hook replaces the result of a command that succeeded, and of an MCP tool.
//!
//! No hook can replace a failed command's result. But a command writes straight to a file, which Claude Code reads
//! once the shell has ended. So each session's shells get an `EXIT` trap, which puts the cut in that file and the whole
//! output beside it. It leaves alone whatever the model may have read while it ran: Monitor's output, which is no
//! file, and that of a call in the background, which the hook has noted in the journal.

mod redirect;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, slice};

use serde_json::{Value, json};
use tidegate::{Bytes, Home};

use super::{Adapter, Host, SHELL_TABLE, own_path, own_settings, quoted, variable};
use crate::Scope;
use crate::conversation::{Agent, Event, Journal, Reply, ShellCall, Tally, records};
use crate::cut::{Cap, Cutter, MOST_COPIED, Output, Readable, Source};
use crate::doctor::{Finding, Trial, TrialError};
use crate::hook::{Hook, text_of};
use crate::redirect::{Draft, RedirectError};
use crate::setup::{Edit, HostSettings, Places, Route, SettingsFile, Setup, read_value};
use crate::shim::{EXITS, Relay, Shell, TEXT_VARIABLE};

pub(super) struct Claude;

const EVENTS: [&str; 6] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch"];
const SESSION: &str = "CLAUDE_CODE_SESSION_ID";
const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};
/// What it shows of a command's output: by default, at the least and the most that can be set, and of a failure.
const USUAL_BYTES: u64 = 30_000;
const SETTABLE_BYTES: (u64, u64) = (4_000, 128_000);
const FAILURE_CHARS: u64 = 10_000;
/// `Exit code 255` and a line break count towards the cap of a failure.
const EXIT_LINE_CHARS: u64 = 14;
/// The default of `MAX_MCP_OUTPUT_TOKENS`. Below half of it, at four bytes a token, Claude Code does not even count.
const MCP_TOKENS: u64 = 25_000;
const MCP_BYTES_PER_TOKEN: u64 = 2;
/// It uses no more of a larger window unless told to, and compacts this far before the end.
const USUAL_WINDOW: u64 = 400_000;
const COMPACTION_BUFFER: u64 = 33_000;
/// After these programs, and `git diff` and `git grep`, it takes exit code 1 for an answer and not for a failure.
const PASS_WITH_1: [&str; 8] = ["grep", "egrep", "fgrep", "rg", "diff", "find", "test", "["];
/// The journal's name for the call of an output that the trap has cut.
const CUT_AT_EXIT: &str = "exit";

impl Adapter for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn package(&self) -> &'static str {
        "@anthropic-ai/claude-code"
    }

    fn user_folder(&self, places: &Places) -> PathBuf {
        places.folder("CLAUDE_CONFIG_DIR", ".claude")
    }

    fn plugin_folders(&self, settings: &HostSettings, places: &Places) -> Vec<PathBuf> {
        let installed = read_value(&self.user_folder(places).join("plugins/installed_plugins.json"));
        let is_enabled = |name: &str| *settings.get(&["enabledPlugins", name]) == true;
        let enabled =
            installed["plugins"].as_object().into_iter().flatten().filter(|(name, _)| is_enabled(name));
        let copies = enabled.flat_map(|(_, copies)| copies.as_array().into_iter().flatten());
        copies.filter_map(|copy| copy["installPath"].as_str().map(PathBuf::from)).collect()
    }

    fn settings_files(&self, places: &Places) -> Vec<PathBuf> {
        // Only hooks are told the project; a command may have gone to a folder within it.
        let nearest = || places.project_folders().into_iter().rfind(|folder| folder.join(".claude").is_dir());
        let project =
            places.variable("CLAUDE_PROJECT_DIR").map(PathBuf::from).or_else(|| Some(nearest()?.into()));
        let projects = project.iter().flat_map(|folder| {
            ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name))
        });
        let user = self.user_folder(places).join("settings.json");
        [user].into_iter().chain(projects).chain([MANAGED_SETTINGS.into()]).collect()
    }

    fn route(&self, setup: &Setup) -> Route {
        // The paths are this machine's, so they stay out of the settings that a project shares.
        let name = if setup.scope == Scope::Project { "settings.local.json" } else { "settings.json" };
        let edits =
            EVENTS.map(Edit::Hook).into_iter().chain([Edit::Withdraw(&["env", "CLAUDE_CODE_SHELL_PREFIX"])]);
        Route {
            settings: vec![SettingsFile { path: setup.folder().join(name), edits: edits.collect() }],
            ..Route::default()
        }
    }

    fn command_variable(&self) -> &'static str {
        "CLAUDECODE"
    }

    fn cap(&self, settings: &HostSettings) -> Cap {
        let set = settings.get(&["bashOutputMaxChars"]).as_u64();
        let set = set.map(|most| most.clamp(SETTABLE_BYTES.0, SETTABLE_BYTES.1));
        Cap::of_bytes(set.unwrap_or_else(|| {
            number(settings, "BASH_MAX_OUTPUT_LENGTH").unwrap_or(USUAL_BYTES).min(USUAL_BYTES)
        }))
    }

    fn compacts_at(&self, window: u64, settings: &HostSettings) -> u64 {
        let is_off = ["DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"].iter().any(|name| settings.is_on(name));
        if is_off || *settings.get(&["autoCompactEnabled"]) == false {
            return window;
        }
        let set = number(settings, "CLAUDE_CODE_AUTO_COMPACT_WINDOW")
            .or(settings.get(&["autoCompactWindow"]).as_u64());
        let percent = number(settings, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE").filter(|&percent| percent <= 100);
        let usable =
            set.or(percent.is_none().then_some(USUAL_WINDOW)).map_or(window, |most| most.min(window));
        usable.saturating_sub(COMPACTION_BUFFER).min(usable / 100 * percent.unwrap_or(100))
    }

    fn provider_scale(&self) -> f64 {
        1.65
    }

    /// A reply is one record for each of its blocks, with results in between.
    fn read_reply(&self, lines: &[u8], reply: &mut Reply) -> bool {
        for record in records(lines, "\"assistant\"").filter(|record| record["type"] == "assistant") {
            let message = &record["message"];
            let parts =
                ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];
            let used =
                parts.iter().filter_map(|part| message["usage"][part].as_u64()).fold(0, u64::saturating_add);
            // The host's own messages, such as an API error, have no usage.
            if used == 0 {
                continue;
            }
            let id = message["id"].as_str();
            if reply.used.is_none() {
                (reply.id, reply.used) = (id.map(str::to_owned), Some(used));
            } else if id != reply.id.as_deref() {
                return true;
            }
            let blocks = message["content"].as_array().into_iter().flatten();
            *reply.calls.get_or_insert(0) +=
                blocks.filter(|block| block["type"] == "tool_use").count() as u64;
        }
        false
    }

    fn transcript_lags(&self) -> bool {
        true
    }

    fn home(&self) -> Home {
        with_sandboxes(&Home::default())
    }

    fn answer(&self, hook: &Hook) -> Option<Value> {
        let session_folder = hook.payload.transcript_path.as_ref().map(|path| path.with_extension(""));
        let transcript = match hook.agent.name.as_str() {
            "" => hook.payload.transcript_path.clone(),
            agent => {
                session_folder.as_ref().map(|folder| folder.join(format!("subagents/agent-{agent}.jsonl")))
            }
        };
        match hook.payload.hook_event_name.as_str() {
            "SessionStart" => {
                set_trap().unwrap_or_else(|error| tracing::warn!(%error, "cannot set the shells' trap"))
            }
            "UserPromptSubmit" | "PostToolBatch" => {
                hook.agent.turn().end(Some(hook.last_reply(transcript.as_deref())))
            }
            "PreToolUse" => {
                hook.observe(transcript);
                hook.agent.turn().append(Event::Call { shell: shell_call(hook) });
            }
            "PostToolUse" | "PostToolUseFailure" => {
                hook.observe(transcript);
                let prefix = session_folder.map(|folder| folder.join("tool-results/tidegate-"));
                let result = admit(hook, prefix.map_or(Readable::Nowhere, Readable::Prefix));
                return hook.reply_with([
                    ("updatedToolOutput", result),
                    ("additionalContext", hook.warning().map(Value::from)),
                ]);
            }
            _ => (),
        }
        None
    }

    /// Claude Code comes here only through the shell prefix of an earlier `init`, whose sessions have no trap.
    fn relay(&self, shell: &mut Shell) -> Option<Relay> {
        let text = shell.text.to_str().filter(|text| text.contains("&& pwd -P >| "))?;
        shell.env.push((TEXT_VARIABLE, Some(format!("{}; {text}", trap()).into())));
        shell.text = format!(r#"eval "unset {TEXT_VARIABLE}; ${TEXT_VARIABLE}""#).into();
        None
    }

    fn shell_exits(&self, code: i32) {
        cut_at_exit(code)
            .unwrap_or_else(|error| tracing::warn!(%error, "cannot cut a failed command's output"));
    }

    fn coverage(&self) -> [&'static str; 2] {
        [
            "Bash and MCP results",
            "Read and other built-in tools; Monitor and commands in the background; MCP errors, and MCP results past Claude Code's own limit (use `tidegate proxy`)",
        ]
    }

    fn try_flood(&self, trial: &Trial) -> Result<String, TrialError> {
        let (script, tasks) =
            (trial.scratch.join("env.sh"), trial.scratch.join(own_folder()).join("session/tasks"));
        trial.ask(json!({ "hook_event_name": "SessionStart" }), &[("CLAUDE_ENV_FILE", &script)])?;
        trial.ask(json!({ "hook_event_name": "PreToolUse", "tool_name": "Bash" }), &[])?;
        fs::create_dir_all(&tasks)?;
        let file = OpenOptions::new().append(true).create(true).open(tasks.join("trial.output"))?;
        let text = format!("{}\n{}", fs::read_to_string(script).unwrap_or_default(), Trial::FLOOD);
        trial.bash().arg(text).env(SESSION, trial.session).stdout(file).status()?;
        Ok(fs::read_to_string(tasks.join("trial.output"))?)
    }

    fn obstacles(&self, _: &Setup, settings: &HostSettings) -> Vec<Finding> {
        let keys = ["disableAllHooks", "allowManagedHooksOnly"].into_iter().filter_map(|key| {
            let keys = slice::from_ref(&key);
            Some(format!("{key} is set in {}", settings.file_that_sets(keys, true)?.display()))
        });
        let variables =
            ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"].into_iter().filter(|name| settings.is_on(name));
        let causes = keys.chain(variables.map(|name| format!("{name} is set")));
        let rewrites = rewriting_hook(settings, "Bash").map(|file| {
            Finding::Caution(format!(
                "a hook in {} replaces results too, so only failed commands are cut",
                file.display()
            ))
        });
        causes
            .map(|cause| Finding::Broken(format!("{cause}, so our hook does not run and nothing is bounded")))
            .chain(rewrites)
            .collect()
    }

    fn redirect(&self, draft: &mut Draft) -> Result<(), RedirectError> {
        redirect::to_gateway(draft)
    }
}

/// A variable that holds a number above zero.
fn number(settings: &HostSettings, name: &str) -> Option<u64> {
    settings.variable(name)?.trim().parse().ok().filter(|&number| number > 0)
}

/// The name of Claude Code's folder within the temporary one.
fn own_folder() -> String {
    format!("claude-{}", rustix::process::geteuid().as_raw())
}

/// `home`, and the folder that takes its place in Claude Code's sandbox, where neither HOME nor the usual
/// temporary folder can be written.
pub fn with_sandboxes(home: &Home) -> Home {
    let usual = || if cfg!(target_os = "macos") { "/tmp".into() } else { env::temp_dir() };
    let base = variable("CLAUDE_CODE_TMPDIR").map_or_else(usual, PathBuf::from);
    // Inside the sandbox the variable already names the writable folder.
    let writable = if base.ends_with(own_folder()) { base } else { base.join(own_folder()) };
    if writable.is_dir() { home.or_under(&writable) } else { home.clone() }
}

fn shell_call(hook: &Hook) -> Option<ShellCall> {
    // The last program decides, but to find it takes a parser. A wrong yes only leaves more to Claude Code.
    let may_pass_with_1 = hook.payload.command().split(['|', '&', ';', '\n', '(']).any(|part| {
        let mut words = part.split_whitespace().skip_while(|word| word.contains('='));
        match words.next().and_then(|program| program.rsplit('/').next()) {
            Some("git") => words.any(|word| matches!(word, "diff" | "grep")),
            program => program.is_some_and(|program| PASS_WITH_1.contains(&program)),
        }
    });
    let (id, background) =
        (hook.payload.tool_use_id.clone(), hook.payload.tool_input["run_in_background"] == true);
    hook.payload.is_shell().then_some(ShellCall { id, background, may_pass_with_1 })
}

/// Records a result, and gives the one to put in its place.
fn admit(hook: &Hook, copy: Readable) -> Option<Value> {
    let (tool, response) = (hook.payload.tool_name.as_str(), &hook.payload.tool_response);
    match (tool, hook.payload.error.as_str()) {
        ("Bash", Some(error)) if count_cut_at_exit(hook, error) => (),
        (_, Some(error)) => hook.count(error),
        ("Bash", None) => return admit_shell(hook, copy),
        _ if tool.starts_with("mcp__") => return admit_mcp(hook, copy),
        ("Read", _) => hook.count(response["file"]["content"].as_str().unwrap_or_default()),
        ("Grep" | "Glob" | "WebFetch" | "WebSearch", _) => hook.count(&text_of(response)),
        // The responses of the others, such as Edit, hold much that the model does not see.
        _ => hook.count(""),
    }
    None
}

/// Records a result if the trap has cut it, and says whether it has.
fn count_cut_at_exit(hook: &Hook, shown: &str) -> bool {
    let mut turn = hook.agent.turn();
    let mut events =
        turn.journal.backwards().filter(|entry| entry.agent == hook.agent.name).map(|entry| entry.event);
    let found = events.find_map(|event| match event {
        Event::Passed { bytes, id: Some(id), .. } if shown.contains(&id) => Some(Some(bytes)),
        Event::Turn { .. } => Some(None),
        _ => None,
    });
    drop(events);
    found
        .flatten()
        .map(|produced| turn.append(Event::Result(Tally { produced, cut: true, ..hook.tally(shown) })))
        .is_some()
}

/// Leaves a result alone that a hook of the user's may replace.
fn admit_unless_rewritten(hook: &Hook, cutter: &Cutter, output: &Output, shown: &str) -> Option<String> {
    if !hook.is_small(output) && rewriting_hook(&hook.settings, &hook.payload.tool_name).is_some() {
        hook.count(shown);
        return None;
    }
    hook.admit(cutter, output, shown)
}

fn rewriting_hook(settings: &HostSettings, tool: &str) -> Option<PathBuf> {
    settings.hook_that_sets("PostToolUse", tool, &["updatedToolOutput", "updatedMCPToolOutput"])
}

fn admit_shell(hook: &Hook, copy: Readable) -> Option<Value> {
    let response = &hook.payload.tool_response;
    let shown = response["stdout"].as_str().unwrap_or_default();
    if !response["backgroundTaskId"].is_null() {
        let task = response["backgroundTaskId"].as_str().unwrap_or_default().to_owned();
        hook.agent.turn().append(Event::Backgrounded { call: hook.payload.tool_use_id.clone(), task });
    }
    if !response["backgroundTaskId"].is_null() || response["isImage"] == true {
        hook.count(if response["isImage"] == true { "" } else { shown });
        return None;
    }
    if count_cut_at_exit(hook, shown) {
        return None;
    }
    let output = match response["persistedOutputPath"].as_str().map(Path::new) {
        Some(file) => Output {
            source: Source::File(file),
            host_cuts: true,
            exit_code: Some(0),
            readable: Readable::Existing(file.into()),
        },
        None => Output { source: Source::Text(shown), host_cuts: false, exit_code: Some(0), readable: copy },
    };
    let text = admit_unless_rewritten(hook, &hook.cutter(), &output, shown)?;
    let mut fields = response.as_object()?.clone();
    // With these, Claude Code would show only the start of our text.
    fields.retain(|key, _| !key.starts_with("persistedOutput"));
    fields.insert("stdout".to_owned(), text.into());
    Some(fields.into())
}

fn admit_mcp(hook: &Hook, copy: Readable) -> Option<Value> {
    let response = &hook.payload.tool_response;
    let (texts, others): (Vec<&Value>, Vec<&Value>) = match response {
        Value::Array(blocks) => blocks.iter().partition(|block| block["type"] == "text"),
        Value::String(_) => (vec![response], Vec::new()),
        _ => {
            hook.count(&text_of(response));
            return None;
        }
    };
    let texts: Vec<&str> =
        texts.iter().filter_map(|block| block.as_str().or(block["text"].as_str())).collect();
    let text = texts.join("\n");
    let tokens = number(&hook.settings, "MAX_MCP_OUTPUT_TOKENS").unwrap_or(MCP_TOKENS);
    let cutter = Cutter::new(hook.gate(), Cap::of_bytes(tokens.saturating_mul(MCP_BYTES_PER_TOKEN)));
    let output = Output { source: Source::Text(&text), host_cuts: false, exit_code: None, readable: copy };
    let text = admit_unless_rewritten(hook, &cutter, &output, &text)?;
    Some([json!({ "type": "text", "text": text })].into_iter().chain(others.into_iter().cloned()).collect())
}

/// Shell text that neither prints nor changes the exit code, under `set -e` or `set -x` or with this program gone.
fn trap() -> String {
    let action = format!("{{ {} shim claude {EXITS} $? || :; }} 2>/dev/null", quoted(&own_path()));
    format!("trap {} EXIT", quoted(action.as_ref()))
}

/// Claude Code runs the text of this file before each command of the session.
fn set_trap() -> io::Result<()> {
    let path = variable("CLAUDE_ENV_FILE").ok_or_else(|| io::Error::other("CLAUDE_ENV_FILE is not set"))?;
    writeln!(OpenOptions::new().append(true).create(true).open(path)?, "\n{}", trap())
}

/// The file behind our stdout, if it is one that Claude Code has made for a command. The command may have sent its
/// output elsewhere.
fn output_file() -> Option<PathBuf> {
    #[cfg(target_os = "macos")]
    let path = PathBuf::from(rustix::fs::getpath(io::stdout()).ok()?.into_string().ok()?);
    #[cfg(not(target_os = "macos"))]
    let path = fs::read_link("/proc/self/fd/1").ok()?;
    let is_claudes = path.extension()? == "output" && path.parent()?.ends_with("tasks");
    (is_claudes && path.iter().any(|part| *part == *own_folder())).then_some(path)
}

/// The agent that waits for a command, and that call. Nothing if this `task` may be running in the background, or the
/// model has not asked for it.
fn waiting_call(journal: &Journal, task: &str) -> Option<(String, ShellCall)> {
    let (mut past_turn, mut started, mut waiting) = (Vec::new(), Vec::new(), None);
    for entry in journal.backwards() {
        match entry.event {
            Event::Backgrounded { task: other, .. } if other == task => return None,
            Event::Backgrounded { call, .. } => started.push(call),
            Event::Turn { .. } if !past_turn.contains(&entry.agent) => past_turn.push(entry.agent),
            Event::Call { shell: Some(call) }
                if !past_turn.contains(&entry.agent) && !started.contains(&call.id) =>
            {
                if call.background {
                    return None;
                }
                // Which of the calls is ours cannot be told.
                let (_, latest) = waiting.get_or_insert((entry.agent, call.clone()));
                latest.may_pass_with_1 |= call.may_pass_with_1;
            }
            _ => (),
        }
    }
    waiting
}

/// Puts the cut of a failed command's output in its file. The same goes for more than Claude Code keeps of any.
fn cut_at_exit(code: i32) -> io::Result<()> {
    let Some((file, session)) = output_file().zip(variable(SESSION)) else { return Ok(()) };
    let size = Bytes(fs::metadata(&file)?.len());
    if size == Bytes(0) || (code == 0 && size <= MOST_COPIED) {
        return Ok(());
    }
    let (host, task) = (Host::Claude, file.file_stem().unwrap_or_default().to_string_lossy());
    let gate = host.gate(&own_settings(), SHELL_TABLE);
    let Some((name, call)) = waiting_call(&Journal::open(&gate, host, &session), &task) else {
        return Ok(());
    };
    let agent = Agent { host, gate: &gate, session: &session, name };

    let usual = Claude.cap(&HostSettings::of_user(host)).bytes;
    let failure = usual.min(FAILURE_CHARS);
    let bytes = if size.0 <= usual { Some(fs::read(&file)?) } else { None };
    let text = bytes.as_deref().map(String::from_utf8_lossy);
    let may_pass = code == 1 && call.may_pass_with_1;
    let is_long = |text: &str| !may_pass && text.encode_utf16().count() as u64 + EXIT_LINE_CHARS > failure;
    // The sandbox lets us write in the session's folder, and Read may open what is there.
    let prefix = file.ancestors().nth(2).map(|folder| folder.join("tidegate-"));
    let mut output = Output {
        source: text.as_deref().map_or(Source::File(&file), Source::Text),
        host_cuts: text.as_deref().is_none_or(is_long),
        exit_code: Some(code),
        readable: prefix.map_or(Readable::Nowhere, Readable::Prefix),
    };
    if output.whole(gate.limits(), agent.turn().allowance().whole).is_some() {
        return Ok(());
    }
    output.source = Source::File(&file);
    let cutter = Cutter::new(&gate, Cap::of_bytes(failure));
    let Some(captured) = cutter.capture(&output) else { return Ok(()) };
    let mut turn = agent.turn();
    // To read a flood takes time, in which the call may have timed out.
    let cut = waiting_call(&turn.journal, &task).and_then(|_| cutter.cut(captured, turn.allowance_for_cut()));
    let Some(cut) = cut else { return Ok(()) };
    turn.append(Event::Passed { call: CUT_AT_EXIT.to_owned(), bytes: cut.produced.0, id: cut.id });
    // The sandbox has the file read-only by its path. It is open for appending, so the text lands at the start.
    rustix::fs::ftruncate(io::stdout(), 0)?;
    io::stdout().write_all(cut.text.as_bytes()).and_then(|()| io::stdout().flush())
}
