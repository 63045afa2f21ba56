//! OpenAI's Chat Completions, and the servers that imitate it.

use serde::Serialize;
use serde_json::{Value, json};
use tidegate::{Tokens, Usage};

use super::{Options, append, as_object, count, items, slot, without_nulls};
use crate::request::{Content, Edit, Form, Node, Part, Request, part_of};
use crate::{Call, CallResult, Finish, Message, Prompt, Reply, ToolSchema};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Tool<'a> {
    function: &'a ToolSchema,
}

pub(super) fn tools<'a>(prompt: &Prompt<'a>) -> Vec<Tool<'a>> {
    prompt.tools.iter().map(|function| Tool { function }).collect()
}

fn result(CallResult { call, text, .. }: &CallResult) -> Value {
    json!({"role": "tool", "tool_call_id": call.id, "content": text})
}

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let mut messages = vec![json!({"role": "system", "content": prompt.system})];
    for message in &prompt.messages {
        match message {
            Message::User(text) => messages.push(json!({"role": "user", "content": text})),
            Message::Said(text) => messages.push(json!({"role": "assistant", "content": text})),
            Message::Calls { reply, results } => {
                messages.extend_from_slice(reply);
                messages.extend(results.iter().map(result));
            }
        }
    }
    let dialect = options.dialect;
    let bound = if dialect.newer_bound { "max_completion_tokens" } else { "max_tokens" };
    let mut body = json!({"model": options.model, bound: prompt.max_reply});
    if !prompt.may_call {
        body["tool_choice"] = "none".into();
    }
    if let Some(key) = prompt.cache_key.filter(|_| dialect.takes_cache_key) {
        body["prompt_cache_key"] = key.into();
    }
    if let Some(effort) = options.effort.or(dialect.needs_reasoning_off.then_some("none")) {
        body["reasoning_effort"] = effort.into();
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
    let reason = choice["finish_reason"].as_str().unwrap_or_default().to_ascii_lowercase();
    // Beside OpenAI's own reasons stand those of Mistral, OpenRouter, DeepSeek, Z.ai and vLLM.
    let finish = match (message["refusal"].as_str().unwrap_or_default(), reason.as_str()) {
        ("", _) if choice["error"].is_object() => Finish::Broken,
        ("", "length" | "max_tokens") => Finish::Cut,
        ("", "model_length" | "model_context_window_exceeded") => Finish::WindowFull,
        ("", "content_filter" | "sensitive") => Finish::Refused(reason),
        (
            "",
            "error" | "network_error" | "insufficient_system_resource" | "abort" | "malformed_function_call",
        ) => Finish::Broken,
        ("", "tool_calls" | "function_call") if calls.is_empty() => Finish::Broken,
        ("", _) => Finish::Whole,
        (refusal, _) => Finish::Refused(refusal.to_owned()),
    };
    Some(Reply { echo: vec![message], text, calls, usage: usage(body), finish })
}

pub(super) fn usage(body: &Value) -> Option<Usage> {
    let usage = &body["usage"];
    let [input, output, total] =
        ["prompt_tokens", "completion_tokens", "total_tokens"].map(|key| count(&usage[key]));
    Reply::usage(input, count(&usage["prompt_tokens_details"]["cached_tokens"]), output, total)
}

pub(super) fn follow(body: &mut Value, event: &Value) -> bool {
    append(&mut body["usage"], &event["usage"]);
    let Some(news) = items(&event["choices"]).find(|choice| choice["index"].as_u64().unwrap_or(0) == 0)
    else {
        return false;
    };
    let choice = slot(body, "choices", &Value::Null);
    let message = as_object(&mut choice["message"]);
    let mut delta = news["delta"].as_object().cloned().unwrap_or_default();
    for call in items(&delta.remove("tool_calls").unwrap_or_default()) {
        let mut piece = call.as_object().cloned().unwrap_or_default();
        let index = piece.remove("index").unwrap_or_default();
        append(slot(message, "tool_calls", &index), &piece.into());
    }
    append(message, &delta.into());
    let ended = news["finish_reason"].is_string();
    if ended {
        choice["finish_reason"] = news["finish_reason"].clone();
    }
    ended
}

const BOUNDS: [&str; 2] = ["max_completion_tokens", "max_tokens"];

pub(super) fn read(request: &mut Request) -> Option<()> {
    let root = request.root;
    request.max_reply = BOUNDS.iter().filter_map(|name| root.get(name).count()).max().map(Tokens);
    request.replies = root.get("n").count().unwrap_or(1).max(1);
    let tools = root.get("tools").or(root.get("functions"));
    request.forces_tool = inner(root.get("tool_choice").or(root.get("function_call"))).get("name").is_set();
    request.add(Part::Tools, Form::Data, tools);
    tools.items().for_each(|tool| request.offer(inner(tool).get("name").text(), tool));
    request.add(Part::Instructions, Form::Data, root.get("response_format"));
    request.messages(root.get("messages"), |request, message| {
        let part = part_of(message.get("role"));
        match Content::of(message, "content", "text").filter(|_| part == Part::Result) {
            Some(content) => {
                request.result(message.get("tool_call_id").text(), message.get("name").text(), content)
            }
            None => request.content(part, message.get("content")),
        }
        request.add(part, Form::Data, message.get("reasoning_content"));
        let older = Some(message.get("function_call")).filter(|call| call.is_set());
        for call in message.get("tool_calls").items().chain(older) {
            let made = inner(call);
            request.call(
                call.get("id").text(),
                made.get("name").text(),
                made.get("arguments").or(made.get("input")),
            );
        }
        part
    })
}

/// The object that has the name of a tool or a call.
fn inner(outer: Node) -> Node {
    outer.get("function").or(outer.get("custom")).or(outer)
}

/// OpenAI's reasoning models refuse the older field, and other servers may ignore the newer.
pub(super) fn bound_reply(edit: &mut Edit, most: u64, at_openai: bool) {
    let (root, model) = (edit.request.root, &edit.request.model);
    let is_newer = at_openai || ["gpt-", "o1", "o3", "o4"].iter().any(|start| model.starts_with(start));
    let mut names: Vec<_> = BOUNDS.into_iter().filter(|name| root.get(name).is_set()).collect();
    names.extend(names.is_empty().then_some(BOUNDS[usize::from(!is_newer)]));
    names.iter().for_each(|name| edit.set(root, &[name], &most.to_string()));
}
