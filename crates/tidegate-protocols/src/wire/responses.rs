//! OpenAI's Responses.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tidegate::{Tokens, Usage};

use super::{Options, append, count, items, slot, without_nulls};
use crate::request::{Content, Form, Node, Part, Request, Stored, part_of};
use crate::{Call, CallResult, Finish, Message, Prompt, Reply, ToolSchema};

/// The events that end a stream.
pub(super) const ENDS: [&str; 3] = ["response.completed", "response.incomplete", "response.failed"];
/// The types of tool that a client runs, beside those that have a name.
const CLIENT_TOOLS: [&str; 5] = ["shell", "local_shell", "apply_patch", "computer", "computer_use_preview"];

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
    Some(Reply { echo, text, calls, usage: usage(body), finish })
}

pub(super) fn usage(body: &Value) -> Option<Usage> {
    let usage = &body["usage"];
    let [input, output, total] =
        ["input_tokens", "output_tokens", "total_tokens"].map(|key| count(&usage[key]));
    Reply::usage(input, count(&usage["input_tokens_details"]["cached_tokens"]), output, total)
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
        "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta" => {
            append(&mut slot(body, "output", &index)["arguments"], &event["delta"]);
        }
        kind if ENDS.contains(&kind) && event["response"].is_object() => {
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

pub(super) fn read(request: &mut Request) -> Option<()> {
    let (root, input) = (request.root, request.root.get("input"));
    request.max_reply = root.get("max_output_tokens").count().map(Tokens);
    request.forces_tool = root.get("tool_choice").get("name").is_set();
    request.is_kept = root.get("store").json() != "false";
    let id = |value| Some(Node::text(value)).filter(|id| !id.is_empty());
    let conversation = root.get("conversation");
    request.stored = id(root.get("previous_response_id"))
        .map(Stored::After)
        .or_else(|| id(conversation.get("id").or(conversation)).map(Stored::Conversation));
    read_tools(request, root.get("tools"));
    request.content(Part::Instructions, root.get("instructions"));
    if input.is_string() {
        request.block(Part::User, input);
        return Some(());
    }
    request.messages(input, read_item)
}

fn read_tools<'a>(request: &mut Request<'a>, tools: Node<'a>) {
    request.add(Part::Tools, Form::Data, tools);
    for tool in tools.items() {
        let (kind, name) = (tool.get("type").text(), tool.get("name"));
        if kind == "namespace" {
            tool.get("tools")
                .items()
                .for_each(|inner| request.offer(qualified(name, inner.get("name")), inner));
        } else if name.is_set() || CLIENT_TOOLS.contains(&&*kind) {
            request.offer(if name.is_set() { name.text() } else { kind }, tool);
        }
    }
}

fn qualified<'a>(namespace: Node<'a>, name: Node<'a>) -> Cow<'a, str> {
    match namespace.text().trim_end_matches('_') {
        "" | "functions" => name.text(),
        namespace => format!("{namespace}__{}", name.text()).into(),
    }
}

fn read_item<'a>(request: &mut Request<'a>, item: Node<'a>) -> Part {
    let (kind, call_id) = (item.get("type").text(), item.get("call_id"));
    if item.get("tools").is_list() {
        read_tools(request, item.get("tools"));
        Part::Tools
    } else if kind.ends_with("_call_output") {
        let output = item.get("output");
        let streams = output.items().flat_map(|ran| [ran.get("stdout"), ran.get("stderr")]);
        let streams: Vec<_> = streams.filter(|stream| stream.is_string()).collect();
        let content = if streams.is_empty() {
            Content::of(item, "output", "input_text")
        } else {
            Some(Content::Strings(streams))
        };
        match content {
            Some(content) => request.result(call_id.or(item.get("id")).text(), "".into(), content),
            None => request.block(Part::Result, output),
        }
        Part::Result
    } else if kind.ends_with("_call") && call_id.is_set() {
        let name = qualified(item.get("namespace"), item.get("name").or(item.get("type")));
        request.call(call_id.text(), name, item.get("arguments").or(item.get("input")).or(item));
        Part::Reply
    } else if item.get("role").is_set() {
        let part = part_of(item.get("role"));
        request.content(part, item.get("content"));
        part
    } else {
        request.compacts |= kind == "compaction_trigger";
        let is_reply = ["reasoning", "item_reference", "_call"].iter().any(|end| kind.ends_with(end));
        let part = if is_reply { Part::Reply } else { Part::User };
        let is_sealed = item.get("encrypted_content").is_set() || kind == "image_generation_call";
        request.add(part, if is_sealed { Form::Sealed } else { Form::Data }, item);
        part
    }
}
