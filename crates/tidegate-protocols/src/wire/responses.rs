//! OpenAI's Responses.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Options, append, count, items, slot, without_nulls};
use crate::{Call, CallResult, Finish, Message, Prompt, Reply, ToolSchema};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
    /// Strict is this protocol's default, and makes every parameter required.
    strict: bool,
}

pub(super) fn tools<'a>(prompt: &Prompt<'a>) -> Vec<Tool<'a>> {
    let tool = |ToolSchema { name, description, parameters }: &'a ToolSchema| Tool {
        name,
        description,
        parameters,
        strict: false,
    };
    prompt.tools.iter().map(tool).collect()
}

fn result(CallResult { call, text, .. }: &CallResult) -> Value {
    json!({"type": "function_call_output", "call_id": call.id, "output": text})
}

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let mut input = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => input.push(json!({"role": "user", "content": text})),
            Message::Said(text) => input.push(json!({"role": "assistant", "content": text})),
            Message::Calls { reply, results } => {
                input.extend_from_slice(reply);
                input.extend(results.iter().map(result));
            }
        }
    }
    let mut body = json!({
        "model": options.model,
        "store": false,
        "max_output_tokens": prompt.max_reply,
        "instructions": prompt.system,
    });
    if !prompt.may_call {
        body["tool_choice"] = "none".into();
    }
    if let Some(key) = prompt.cache_key.filter(|_| options.dialect.takes_cache_key) {
        body["prompt_cache_key"] = key.into();
    }
    if let Some(effort) = options.effort {
        body["reasoning"] = json!({"effort": effort});
    }
    if options.dialect.encrypts_reasoning {
        // Nothing is stored with the provider, so reasoning has to travel with the history.
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    body["input"] = input.into();
    body
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let mut echo: Vec<_> = body["output"].as_array()?.iter().map(without_nulls).collect::<Option<_>>()?;
    // Reasoning that holds nothing would be looked up by its id, in vain.
    echo.retain(|item| {
        item["type"] != "reasoning"
            || item["encrypted_content"].is_string()
            || items(&item["content"]).count() > 0
    });
    let mut calls = Vec::new();
    for item in echo.iter_mut().filter(|item| item["type"] == "function_call") {
        let mut call = Call::take(Some(item["call_id"].as_str()?.to_owned()), item, "arguments", true)?;
        call.arguments.take_if(|_| item["status"] == "incomplete" || item["status"] == "in_progress");
        calls.push(call);
    }
    let messages = || echo.iter().filter(|item| item["type"] == "message");
    let parts = || messages().flat_map(|item| items(&item["content"]));
    let text = Reply::join(parts().filter_map(|part| part["text"].as_str()));
    let filtered = body["incomplete_details"]["reason"].as_str().filter(|&reason| reason == "content_filter");
    let is_commentary = messages().next_back().is_some_and(|last| last["phase"] == "commentary");
    let finish =
        match (parts().find_map(|part| part["refusal"].as_str()).or(filtered), body["status"].as_str()) {
            (Some(reason), _) => Finish::Refused(reason.to_owned()),
            (_, Some("incomplete")) => Finish::Cut,
            (_, Some("completed") | None) if is_commentary && calls.is_empty() => Finish::Paused,
            (_, Some("completed") | None) => Finish::Whole,
            _ => Finish::Broken,
        };
    let usage = &body["usage"];
    let [input, output, total] =
        ["input_tokens", "output_tokens", "total_tokens"].map(|key| count(&usage[key]));
    let usage = Reply::usage(input, count(&usage["input_tokens_details"]["cached_tokens"]), output, total);
    Some(Reply { echo, text, calls, usage, finish })
}

pub(super) fn follow(body: &mut Value, mut event: Value) -> bool {
    let index = event["output_index"].take();
    match event["type"].take().as_str().unwrap_or_default() {
        "response.output_item.added" | "response.output_item.done" => {
            *slot(body, "output", &index) = event["item"].take();
        }
        "response.output_text.delta" => {
            let part = slot(slot(body, "output", &index), "content", &event["content_index"]);
            append(&mut part["text"], &event["delta"]);
        }
        "response.completed" | "response.incomplete" | "response.failed" if event["response"].is_object() => {
            // The last event repeats the items, except on servers that store nothing.
            let streamed = body["output"].take();
            *body = event["response"].take();
            if items(&body["output"]).next().is_none() && streamed.is_array() {
                body["output"] = streamed;
            }
            return true;
        }
        "error" => body["error"] = event,
        _ => (),
    }
    false
}
