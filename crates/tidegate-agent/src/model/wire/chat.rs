//! OpenAI's Chat Completions, and the servers that imitate it.

use serde_json::{Value, json};

use super::{Options, count, items, without_nulls};
use crate::model::{Call, Finish, Message, Prompt, Reply};

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let mut messages = vec![json!({"role": "system", "content": prompt.system})];
    for message in &prompt.messages {
        match message {
            Message::User(text) => messages.push(json!({"role": "user", "content": text})),
            Message::Said(text) => messages.push(json!({"role": "assistant", "content": text})),
            Message::Calls { reply, results } => {
                messages.extend_from_slice(reply);
                let result = |(call, text): &(&Call, &str)| json!({"role": "tool", "tool_call_id": call.id, "content": text});
                messages.extend(results.iter().map(result));
            }
        }
    }
    let bound = if options.newer_bound { "max_completion_tokens" } else { "max_tokens" };
    let tools = prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool}));
    let mut body =
        json!({"model": options.model, bound: options.max_reply, "tools": tools.collect::<Value>()});
    if !options.may_call {
        body["tool_choice"] = "none".into();
    }
    if let Some(key) = options.cache_key {
        body["prompt_cache_key"] = key.into();
    }
    body["messages"] = messages.into();
    body
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let choice = &body["choices"][0];
    let mut message = without_nulls(&choice["message"])?;
    message["role"] = "assistant".into();
    let mut calls = Vec::new();
    for made in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        let id = made["id"].as_str()?.to_owned();
        calls.push(Call::take(Some(id), made.get_mut("function")?, "arguments", true)?);
    }
    // Mistral writes a list of chunks.
    let chunks = items(&message["content"]).filter_map(|chunk| chunk["text"].as_str());
    let text = Reply::join(chunks.chain(message["content"].as_str()));
    let finish = match (message["refusal"].as_str().unwrap_or_default(), choice["finish_reason"].as_str()) {
        ("", Some("length" | "model_length")) => Finish::Cut,
        ("", Some(reason @ "content_filter")) => Finish::Refused(reason.to_owned()),
        // From OpenRouter and DeepSeek.
        ("", Some("error" | "insufficient_system_resource")) => Finish::Broken,
        ("", _) => Finish::Whole,
        (refusal, _) => Finish::Refused(refusal.to_owned()),
    };
    let usage = &body["usage"];
    let [input, output, total] =
        ["prompt_tokens", "completion_tokens", "total_tokens"].map(|key| count(&usage[key]));
    let usage = Reply::usage(input, count(&usage["prompt_tokens_details"]["cached_tokens"]), output, total);
    Some(Reply { echo: vec![message], text, calls, usage, finish })
}
