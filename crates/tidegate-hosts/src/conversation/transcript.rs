//! Real usage, from the end of a host's own transcript.

use std::fs::File;
use std::path::Path;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::last_lines;
use crate::Host;

/// How much of a transcript is read at first, and then if that does not hold the whole reply.
const REACHES: [u64; 2] = [256 << 10, 8 << 20];

/// What is known of a model's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub id: Option<String>,
    /// The tool calls that it makes.
    pub calls: Option<u64>,
    /// The size of the history with it, by the provider's count.
    pub used: Option<u64>,
    /// The model's context window.
    pub window: Option<u64>,
}

impl Reply {
    /// The last reply in a transcript.
    pub(crate) fn last(host: Host, path: &Path) -> Option<Self> {
        let read = match host {
            Host::Claude => claude,
            Host::Codex => codex,
            Host::Gemini => gemini,
            Host::Opencode | Host::Pi => return None,
        };
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        let mut reply = Self::default();
        for reach in REACHES {
            reply = Self::default();
            if read(&last_lines(&file, reach).ok()?, &mut reply) || file.metadata().ok()?.len() <= reach {
                break;
            }
        }
        Some(reply)
    }
}

/// The records that hold `word`, newest first.
fn records<'a>(lines: &'a [u8], word: &'a str) -> impl Iterator<Item = Value> {
    let finder = memmem::Finder::new(word);
    let lines = lines.rsplit(|&byte| byte == b'\n').filter(move |line| finder.find(line).is_some());
    lines.filter_map(|line| serde_json::from_slice(line).ok())
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

// Each of these fills in `reply`, and says whether it saw all that it needs.

/// A reply is one record for each of its blocks, with results in between.
fn claude(lines: &[u8], reply: &mut Reply) -> bool {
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
        if reply.used.is_none() {
            (reply.id, reply.used) = (text(&message["id"]), Some(used));
        } else if text(&message["id"]) != reply.id {
            return true;
        }
        let blocks = message["content"].as_array().into_iter().flatten();
        *reply.calls.get_or_insert(0) += blocks.filter(|block| block["type"] == "tool_use").count() as u64;
    }
    false
}

fn codex(lines: &[u8], reply: &mut Reply) -> bool {
    if let Some(record) = records(lines, "token_usage_record").find(|r| r["type"] == "token_usage_record") {
        reply.id = text(&record["payload"]["response_id"]);
        reply.used = record["payload"]["usage"]["total_tokens"].as_u64();
    }
    let mut events = records(lines, "model_context_window").filter(|record| record["type"] == "event_msg");
    reply.window = events.find_map(|event| {
        let window = |holder: &Value| holder["model_context_window"].as_u64();
        window(&event["payload"]).or(window(&event["payload"]["info"]))
    });
    reply.used.is_some() && reply.window.is_some()
}

/// A reply is written again whenever one of its calls moves on.
fn gemini(lines: &[u8], reply: &mut Reply) -> bool {
    let Some(record) = records(lines, "\"gemini\"").find(|record| record["type"] == "gemini") else {
        return false;
    };
    // The transcript does not name the window; these are Gemini CLI's own figures.
    let small = record["model"].as_str().is_some_and(|model| model.starts_with("gemma"));
    *reply = Reply {
        id: text(&record["id"]),
        calls: record["toolCalls"].as_array().map(|calls| calls.len() as u64),
        used: record["tokens"]["total"].as_u64(),
        window: Some(if small { 256_000 } else { 1_048_576 }),
    };
    true
}
