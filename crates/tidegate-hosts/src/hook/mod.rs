//! The hook: it marks turns, bounds results that no shell made, and carries our notices.
//!
//! It never answers a permission question. A notice has more authority than a result, so it holds only our own
//! words and numbers.

mod results;

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use tidegate::Gate;

use crate::Host;
use crate::conversation::{Event, Journal, Mark, Reply, Turn};

/// The event with which `doctor` asks for a sign of life.
pub(crate) const PROBE: &str = "TidegateProbe";

/// What hosts send. Our plugins for opencode and pi send the same, and the fields from `turn` on.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    hook_event_name: String,
    session_id: String,
    agent_id: Option<String>,
    transcript_path: Option<PathBuf>,
    context_window: Value,
    tool_name: String,
    tool_use_id: String,
    tool_input: Value,
    tool_response: Value,
    turn: Reply,
    /// `turn.used` was counted before the last turn's results.
    before_results: bool,
    /// The number of the first line, if `tool_response` is part of a file.
    first_line: Option<u64>,
    /// What the host puts around such a part.
    frame: String,
}

/// What the hook has to say.
#[derive(Default)]
struct Answer {
    /// The result to show instead.
    replacement: Option<Value>,
    /// Says what was cut, where the replacement cannot.
    notice: Option<String>,
    warning: Option<String>,
}

/// Answers one call of a host's hook: the JSON to print, if there is anything to say.
///
/// Input that makes no sense gets no answer, and the host goes on as without us.
pub fn hook(host: Host, input: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    input.take(host.gate("").limits().max_message_bytes.0).read_to_end(&mut bytes).ok()?;
    replace_half_pairs(&mut bytes);
    let payload: Payload = serde_json::from_slice(&bytes).ok()?;
    drop(bytes);
    if payload.hook_event_name == PROBE {
        return Some(json!({ "hookEventName": PROBE }).to_string());
    }
    if payload.session_id.is_empty() {
        return None;
    }
    let gate = host.gate(&payload.tool_name);
    let journal = Journal::open(&gate, host, &payload.session_id);
    let agent = payload.agent_id.clone().unwrap_or_default();
    let Answer { replacement, notice, warning } =
        Hook { host, gate, journal, agent, payload: &payload }.answer()?;
    if matches!(host, Host::Opencode | Host::Pi) {
        return Some(json!({ "text": replacement, "notice": notice, "warning": warning }).to_string());
    }
    let context = notice.into_iter().chain(warning).reduce(|first, second| format!("{first}\n{second}"));
    let mut output = json!({ "hookEventName": payload.hook_event_name });
    for (key, value) in [("updatedToolOutput", replacement), ("additionalContext", context.map(Value::from))]
    {
        if let Some(value) = value {
            output[key] = value;
        }
    }
    Some(json!({ "hookSpecificOutput": output }).to_string())
}

/// JavaScript writes half a surrogate pair where a tool has sliced a string. serde_json refuses that, and the
/// result would pass unbounded, so it becomes U+FFFD.
fn replace_half_pairs(json: &mut [u8]) {
    let unit = |json: &[u8], at: usize| {
        u16::from_str_radix(str::from_utf8(json.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match char::decode_utf16([at, at + 6].into_iter().map_while(|at| unit(json, at))).next() {
            Some(Ok(character)) => at += 6 * character.len_utf16(),
            Some(Err(_)) => json[at..at + 6].copy_from_slice(b"\\ufffd"),
            None => at += 2,
        }
    }
}

struct Hook<'a> {
    host: Host,
    gate: Gate,
    journal: Journal,
    agent: String,
    payload: &'a Payload,
}

impl Hook<'_> {
    fn answer(mut self) -> Option<Answer> {
        match self.payload.hook_event_name.as_str() {
            "PreToolUse" | "BeforeTool" => self.call_begins(),
            "PostToolBatch" | "UserPromptSubmit" => {
                let latest = self.last_reply().0;
                Turn::end(&mut self.journal, &self.agent, Some(latest));
            }
            "Turn" => self.turn_begins(),
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => {
                self.observe();
                let mut answer = self.result().unwrap_or_default();
                let warning = Turn::warn(&mut self.journal, &self.agent, self.gate.limits());
                answer.warning = warning.map(|warning| warning.to_string());
                let says =
                    answer.replacement.is_some() || answer.notice.is_some() || answer.warning.is_some();
                return says.then_some(answer);
            }
            _ => (),
        }
        None
    }

    fn last_reply(&self) -> (Reply, Option<PathBuf>) {
        let transcript = self.payload.transcript_path.clone().map(|main| match self.host {
            Host::Claude if !self.agent.is_empty() => {
                main.with_extension("").join(format!("subagents/agent-{}.jsonl", self.agent))
            }
            _ => main,
        });
        let mut reply =
            transcript.as_deref().and_then(|path| Reply::last(self.host, path)).unwrap_or_default();
        reply.window = reply.window.or(self.payload.context_window["context_window_size"].as_u64());
        (reply, transcript)
    }

    fn observe(&mut self) {
        if !matches!(self.host, Host::Opencode | Host::Pi) {
            let (reply, transcript) = self.last_reply();
            Turn::observe(&mut self.journal, &self.agent, reply, transcript);
        }
    }

    fn turn_begins(&mut self) {
        let mut reply = self.payload.turn.clone();
        if self.payload.before_results {
            let results = Turn::of(&self.journal, &self.agent).spent;
            reply.used = reply.used.map(|used| used.saturating_add(results.0));
        }
        Turn::end(&mut self.journal, &self.agent, None);
        Turn::observe(&mut self.journal, &self.agent, reply, None);
    }

    fn call_begins(&mut self) {
        self.observe();
        let mark = match self.host {
            Host::Claude if self.is_shell() => self.payload.tool_input["command"].as_str().map(Mark::of),
            Host::Codex => Some(Mark::of(&self.payload.tool_use_id)),
            _ => None,
        };
        if self.host == Host::Gemini {
            let _ = Journal::note_parent(self.host, &self.payload.session_id);
        }
        self.journal.append(&self.agent, Event::Call { mark });
    }

    fn is_shell(&self) -> bool {
        matches!(self.payload.tool_name.as_str(), "Bash" | "bash" | "run_shell_command")
    }
}
