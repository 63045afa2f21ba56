//! The hook: it marks turns, bounds finished results, and carries our notices.
//!
//! It never answers a permission question. A notice has more authority than a result, so it holds only our own
//! words and numbers.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use tidegate::{Gate, Limits};
use tidegate_core::json::scrub;

use crate::Host;
use crate::conversation::{Agent, Event, Reply, Tally};
use crate::cut::{Cutter, Output, Readable, Source};
use crate::hosts::{SHELL_TABLE, own_settings};
use crate::recall::is_recall;
use crate::setup::HostSettings;
use crate::shim::Handover;

/// What hosts send. Our plugins for opencode and pi send the same, and the fields from `turn` on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Payload {
    pub hook_event_name: String,
    pub session_id: String,
    pub agent_id: Option<String>,
    pub transcript_path: Option<PathBuf>,
    pub context_window: Value,
    pub tool_name: String,
    pub tool_use_id: String,
    pub tool_input: Value,
    pub tool_response: Value,
    /// Claude Code's text for a call that failed.
    pub error: Value,
    /// On Gemini, the tool whose result this call is to replace.
    pub original_request_name: Option<String>,
    pub turn: Reply,
    /// `turn.used` was counted before the last turn's results.
    pub before_results: bool,
    pub exit_code: Option<i32>,
    /// Where the host has put all of a result that it cut.
    pub host_file: Option<PathBuf>,
    /// The model has seen this result before.
    pub is_old: bool,
}

/// One call of the hook.
pub(crate) struct Hook<'a> {
    pub payload: &'a Payload,
    pub agent: Agent<'a>,
    pub settings: HostSettings,
}

/// Answers one call of a host's hook: the JSON to print, if there is anything to say.
///
/// Input that makes no sense gets no answer, and the host goes on as without us.
pub fn hook(host: Host, input: impl Read) -> Option<String> {
    let settings = own_settings();
    let payload = read_payload(input, &settings.limits(Limits::default(), None))?;
    let gate = host.gate(&settings, if payload.is_shell() { SHELL_TABLE } else { &payload.tool_name });
    let name = payload.agent_id.clone().unwrap_or_default();
    let agent = Agent { host, gate: &gate, session: &payload.session_id, name };
    let answer =
        host.adapter().answer(&Hook { payload: &payload, agent, settings: HostSettings::of_user(host) });
    tracing::debug!(%host, event = payload.hook_event_name, answered = answer.is_some(), "a hook ran");
    answer.map(|answer| answer.to_string())
}

fn read_payload(input: impl Read, limits: &Limits) -> Option<Payload> {
    let (mut json, most) = (String::new(), limits.max_message_bytes);
    if let Err(error) = input.take(most.0.saturating_add(1)).read_to_string(&mut json) {
        tracing::warn!(%error, "cannot read the hook's input");
        return None;
    }
    if json.len() > most.as_usize() {
        tracing::warn!("the hook's input is over {most} (max_message_bytes)");
        return None;
    }
    // JavaScript writes half a surrogate pair where a tool has sliced a string, and serde_json refuses that.
    match serde_json::from_str::<Payload>(&json).or_else(|_| serde_json::from_str(&scrub(&json))) {
        Ok(payload) if !payload.session_id.is_empty() => return Some(payload),
        Ok(_) => tracing::warn!("the hook's input names no session"),
        // The error's own text may quote a tool's.
        Err(error) => {
            tracing::warn!(kind = ?error.classify(), column = error.column(), "the hook's input is not what a host sends")
        }
    }
    None
}

impl Payload {
    pub(crate) fn is_shell(&self) -> bool {
        matches!(self.tool_name.as_str(), "Bash" | "bash" | "run_shell_command")
    }

    /// The text of the command, for a shell tool.
    pub(crate) fn command(&self) -> &str {
        self.tool_input["command"].as_str().filter(|_| self.is_shell()).unwrap_or_default()
    }
}

impl Hook<'_> {
    pub(crate) fn gate(&self) -> &Gate {
        self.agent.gate
    }

    /// The cutter for this tool, under the host's cap.
    pub(crate) fn cutter(&self) -> Cutter<'_> {
        Cutter::new(self.gate(), self.agent.host.adapter().cap(&self.settings))
    }

    /// The last reply in a transcript, with the size at which the host compacts as its window.
    pub(crate) fn last_reply(&self, transcript: Option<&Path>) -> Reply {
        let mut reply = transcript.and_then(|path| Reply::last(self.agent.host, path)).unwrap_or_default();
        reply.window = reply.window.or(self.payload.context_window["context_window_size"].as_u64());
        self.until_compaction(reply)
    }

    pub(crate) fn until_compaction(&self, reply: Reply) -> Reply {
        let adapter = self.agent.host.adapter();
        Reply { window: reply.window.map(|window| adapter.compacts_at(window, &self.settings)), ..reply }
    }

    /// Learns from the transcript which reply this call belongs to.
    pub(crate) fn observe(&self, transcript: Option<PathBuf>) {
        self.agent.turn().observe(self.last_reply(transcript.as_deref()), transcript);
    }

    /// The counts of a result that the model gets as `shown`.
    pub(crate) fn tally(&self, shown: &str) -> Tally {
        let (bytes, tokens) = (shown.len() as u64, self.gate().limits().tokenizer.count(shown).0);
        let recall = is_recall(self.payload.command());
        Tally { produced: bytes, shown: bytes, tokens, recall, ..Tally::default() }
    }

    /// Charges the turn for a result that is not ours to change.
    pub(crate) fn count(&self, shown: &str) {
        self.agent
            .turn()
            .append(Event::Result(Tally { exempt: !self.payload.is_shell(), ..self.tally(shown) }));
    }

    /// Charges the turn for a result, and gives the text to show in its place, if any. `shown` is what the host would
    /// show of it.
    pub(crate) fn admit(&self, cutter: &Cutter, output: &Output, shown: &str) -> Option<String> {
        if !output.host_cuts {
            let mut turn = self.agent.turn();
            if let Some(text) = output.whole(self.gate().limits(), turn.allowance().whole) {
                turn.append(Event::Result(self.tally(text)));
                return None;
            }
        }
        // Read before the journal is locked: a flood takes long, and the turn's other results must not wait.
        let captured = cutter.capture(output);
        let mut turn = self.agent.turn();
        let replacement = captured.and_then(|captured| cutter.cut(captured, turn.allowance_for_cut()));
        turn.append(Event::Result(match &replacement {
            Some(cut) => Tally { produced: cut.produced.0, cut: true, ..self.tally(&cut.text) },
            None => self.tally(shown),
        }));
        replacement.map(|replacement| replacement.text)
    }

    /// The result that the shim has made, if `shown` is a flood of which it passed on only a part.
    pub(crate) fn take_flood(&self, cutter: &Cutter, shown: &str, readable: &Readable) -> Option<String> {
        let flood = Handover::take(self.agent.host, shown)?;
        let mut text = flood.result;
        if let Readable::Prefix(prefix) = readable
            && let Some(place) = cutter.copy_out(&flood.id, prefix, flood.produced)
        {
            text += &format!("[tidegate: {place}]\n");
        }
        let text = (cutter.encode)(text);
        self.agent.turn().append(Event::Result(Tally {
            produced: flood.produced.0,
            cut: true,
            ..self.tally(&text)
        }));
        Some(text)
    }

    /// Whether `output` is too small for any cut. Most are, and need no look at the host's settings.
    pub(crate) fn is_small(&self, output: &Output) -> bool {
        output.whole(self.gate().limits(), tidegate::Allowance::LEAST).is_some()
    }

    /// The same as [`Hook::admit`], for text that the host hands over in full.
    pub(crate) fn admit_text(&self, text: &str, host_cuts: bool, readable: Readable) -> Option<String> {
        let output =
            Output { source: Source::Text(text), host_cuts, exit_code: self.payload.exit_code, readable };
        self.admit(&self.cutter(), &output, text)
    }

    /// The warning, if it is due.
    pub(crate) fn warning(&self) -> Option<String> {
        self.agent.turn().warn().map(|warning| warning.to_string())
    }

    /// The answer that Claude Code, Codex and Gemini take, with those of its fields that have a value.
    pub(crate) fn reply_with<const N: usize>(&self, fields: [(&str, Option<Value>); N]) -> Option<Value> {
        let mut output: serde_json::Map<_, _> =
            fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        (!output.is_empty()).then(|| {
            output.insert("hookEventName".to_owned(), self.payload.hook_event_name.as_str().into());
            json!({ "hookSpecificOutput": output })
        })
    }
}

/// The text in a response of any shape, without the data of images.
pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| *key != "data").map(|(_, value)| text_of(value)).collect()
        }
        _ => String::new(),
    }
}
