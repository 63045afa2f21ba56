//! Anthropic's Messages.

use serde_json::{Value, json};

use super::{Options, count, without_nulls};
use crate::model::{Call, Finish, Message, Prompt, Reply, Tool};

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let block = |text: &str| json!({"type": "text", "text": text});
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => turns.push(("user", vec![block(text)])),
            Message::Said(text) => turns.push(("assistant", vec![block(text)])),
            Message::Calls { reply, results } => {
                let result = |(call, text): &(&Call, &str)| json!({"type": "tool_result", "content": text, "tool_use_id": call.id});
                turns.extend([("assistant", reply.to_vec()), ("user", results.iter().map(result).collect())]);
            }
        }
    }
    // Four marks are allowed. A cache entry is sought only 20 blocks back from each, so the last turn but one is
    // marked too.
    let mut system = block(prompt.system);
    let mut ends = turns.iter_mut().filter_map(|(_, blocks)| blocks.last_mut());
    let task = ends.next();
    let results = ends.rev().filter(|block| block["type"] == "tool_result").take(2);
    for block in results.chain(task).chain([&mut system]) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }

    let tool = |Tool { name, description, parameters }: &Tool| json!({"name": name, "description": description, "input_schema": parameters});
    let mut body = json!({
        "model": options.model,
        "max_tokens": options.max_reply,
        "system": [system],
        "tools": prompt.tools.iter().map(tool).collect::<Value>(),
    });
    if !options.may_call {
        body["tool_choice"] = json!({"type": "none"});
    }
    let message = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    };
    body["messages"] = turns.into_iter().map(message).collect();
    body
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let mut echo: Vec<_> = body["content"].as_array()?.iter().map(without_nulls).collect::<Option<_>>()?;
    // It sends blank text blocks, and refuses to take them back.
    echo.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
    let mut calls = Vec::new();
    for block in echo.iter_mut().filter(|block| block["type"] == "tool_use") {
        calls.push(Call::take(Some(block["id"].as_str()?.to_owned()), block, "input", false)?);
    }
    let finish = match body["stop_reason"].as_str() {
        Some("max_tokens" | "model_context_window_exceeded") => Finish::Cut,
        Some(reason @ "refusal") => Finish::Refused(reason.to_owned()),
        Some("pause_turn" | "schema_enforcement_failed") => Finish::Broken,
        _ => Finish::Whole,
    };
    if let (Finish::Cut, Some(last)) = (&finish, calls.last_mut()) {
        // Its input parses, but may be only the start of what was meant.
        last.arguments = None;
    }
    let [fresh, written, cached, output] =
        ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"]
            .map(|key| count(&body["usage"][key]));
    let usage =
        Reply::usage(Some([fresh, written, cached].into_iter().flatten().sum()), cached, output, None);
    let text = Reply::join(echo.iter().filter_map(|block| block["text"].as_str()));
    Some(Reply { echo, text, calls, usage, finish })
}
