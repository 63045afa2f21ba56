//! What opencode and pi share. Each loads a plugin of ours, which can replace any finished result.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::conversation::Event;
use crate::cut::{Cap, Output, Readable, Source};
use crate::doctor::{Trial, TrialError};
use crate::hook::Hook;

/// Both hosts' cap, unless it is set.
pub(super) const USUAL_BYTES: u64 = 50 << 10;
pub(super) const USUAL_LINES: u64 = 2000;
pub(super) const USUAL_CAP: Cap = Cap { bytes: USUAL_BYTES, lines: Some(USUAL_LINES) };

/// The result of a host's shell tool, taken apart.
pub(super) struct ShellResult<'a> {
    /// What the host shows of the output: its end, if it has cut it.
    pub shown: &'a str,
    /// The file that the host names for the whole output.
    pub file: Option<&'a Path>,
    /// What the host has added after it, such as an exit code.
    pub status: &'a str,
}

/// Answers the plugin. `result` gives the text that is to replace a tool's.
pub(super) fn answer(hook: &Hook, result: impl FnOnce(&str) -> Option<String>) -> Option<Value> {
    match hook.payload.hook_event_name.as_str() {
        "Turn" => begin_turn(hook),
        "PreToolUse" => hook.agent.turn().append(Event::Call { shell: None }),
        "PostToolUse" => {
            let (text, warning) = (result(hook.payload.tool_response.as_str()?), hook.warning());
            return (text.is_some() || warning.is_some())
                .then(|| json!({ "text": text, "warning": warning }));
        }
        _ => (),
    }
    None
}

fn begin_turn(hook: &Hook) {
    let (mut turn, mut reply) = (hook.agent.turn(), hook.until_compaction(hook.payload.turn.clone()));
    if hook.payload.before_results {
        reply.used = reply.used.map(|used| used.saturating_add(turn.spent().0));
    }
    turn.end(None);
    turn.observe(reply, None);
}

/// Admits a command's result, whose full text is `text`. A copy of the output goes to `prefix` if the host has none.
pub(super) fn admit_shell(hook: &Hook, text: &str, result: ShellResult, prefix: PathBuf) -> Option<String> {
    let (cutter, copy) = (hook.cutter(), Readable::Prefix(prefix));
    let flood = result.file.and_then(|_| hook.take_flood(&cutter, result.shown, &copy));
    let cut = flood.or_else(|| {
        let exit_code = hook.payload.exit_code;
        let output = match result.file {
            Some(file) if ends_with(file, result.shown) => Output {
                source: Source::File(file),
                host_cuts: true,
                exit_code,
                readable: Readable::Existing(file.into()),
            },
            Some(_) => {
                let text = text.strip_suffix(result.status).unwrap_or(text);
                Output { source: Source::Text(text), host_cuts: false, exit_code, readable: copy }
            }
            None => {
                Output { source: Source::Text(result.shown), host_cuts: false, exit_code, readable: copy }
            }
        };
        hook.admit(&cutter, &output, text)
    })?;
    Some(if result.status.is_empty() { cut } else { cut.trim_end_matches('\n').to_owned() + result.status })
}

/// Whether a file is the output that ends with `shown`. A command could have printed the words that name it.
fn ends_with(path: &Path, shown: &str) -> bool {
    /// Room for the line breaks that a host trims.
    const TRIMMED: u64 = 1024;
    let end = || {
        let mut file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        let start = file.metadata().ok()?.len().saturating_sub(shown.len() as u64 + TRIMMED);
        let mut end = Vec::new();
        file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut end)).ok()?;
        Some(end)
    };
    end().is_some_and(|end| String::from_utf8_lossy(&end).trim_end().ends_with(shown.trim_end()))
}

/// What the hook, given these variables, makes of a command's result.
pub(super) fn try_flood(trial: &Trial, output: String, env: &[(&str, &Path)]) -> Result<String, TrialError> {
    let payload = json!({ "hook_event_name": "PostToolUse", "tool_name": "bash", "tool_response": output });
    Ok(trial.ask(payload, env)?["text"].as_str().unwrap_or_default().to_owned())
}
