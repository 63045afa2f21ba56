//! Anthropic's Messages.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tidegate::{Tokens, Usage};

use super::{Options, append, as_object, count, slot, without_nulls};
use crate::reply::parse;
use crate::request::{Content, Edit, Form, Node, Part, Request, Stored, part_of};
use crate::{Call, CallResult, Finish, Message, Prompt, Reply, ToolSchema};

#[derive(Serialize)]
pub(super) struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
}

pub(super) fn tools<'a>(prompt: &Prompt<'a>) -> Vec<Tool<'a>> {
    let tool = |ToolSchema { name, description, parameters }: &'a ToolSchema| Tool {
        name,
        description,
        input_schema: parameters,
    };
    prompt.tools.iter().map(tool).collect()
}

fn result(CallResult { call, text, is_error }: &CallResult) -> Value {
    let mut block = json!({"type": "tool_result", "content": text, "tool_use_id": call.id});
    if *is_error {
        block["is_error"] = true.into();
    }
    block
}

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let block = |text: &str| json!({"type": "text", "text": text});
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => turns.push(("user", vec![block(text)])),
            Message::Said(text) => turns.push(("assistant", vec![block(text)])),
            Message::Calls { reply, results } => {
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

    let mut body = json!({"model": options.model, "max_tokens": prompt.max_reply, "system": [system]});
    if !prompt.may_call {
        body["tool_choice"] = json!({"type": "none"});
    }
    if let Some(effort) = options.effort {
        body["output_config"] = json!({"effort": effort});
    }
    let message = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    };
    body["messages"] = turns.into_iter().map(message).collect();
    body
}

/// The thinking budget that stands in for one that is too large for a `bound` on the reply, if there is room for any.
fn thinking_within(bound: u64) -> Option<u64> {
    /// The least that it takes.
    const LEAST_BUDGET: u64 = 1024;
    // The other half is for the answer.
    (bound > LEAST_BUDGET).then_some((bound / 2).max(LEAST_BUDGET))
}

/// Keeps a thinking budget that the user has set under the bound on the reply, as the protocol demands.
pub(super) fn fit_thinking(request: &mut Map<String, Value>) {
    let asked = request.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
    let bound = request.get("max_tokens").and_then(Value::as_u64);
    match bound.filter(|&bound| asked >= Some(bound)).map(thinking_within) {
        Some(Some(budget)) => request["thinking"]["budget_tokens"] = budget.into(),
        Some(None) => drop(request.remove("thinking")),
        None => (),
    }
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
        Some("max_tokens") => Finish::Cut,
        Some("model_context_window_exceeded") => Finish::WindowFull,
        Some(reason @ "refusal") => Finish::Refused(reason.to_owned()),
        Some("pause_turn") => Finish::Paused,
        Some("schema_enforcement_failed") => Finish::Broken,
        // It says that it made a call, and none arrived.
        Some("tool_use") if calls.is_empty() => Finish::Broken,
        _ => Finish::Whole,
    };
    let text = Reply::join(echo.iter().filter_map(|block| block["text"].as_str()));
    Some(Reply { echo, text, calls, usage: usage(body), finish })
}

pub(super) fn usage(body: &Value) -> Option<Usage> {
    let [fresh, written, cached, output] =
        ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"]
            .map(|key| count(&body["usage"][key]));
    Reply::usage(Some([fresh, written, cached].into_iter().flatten().sum()), cached, output, None)
}

pub(super) fn follow(body: &mut Value, event: &Value) -> bool {
    let index = &event["index"];
    match event["type"].as_str().unwrap_or_default() {
        "message_start" => append(body, &without_nulls(&event["message"]).unwrap_or_default()),
        "content_block_start" => append(slot(body, "content", index), &event["content_block"]),
        "content_block_delta" => append(slot(body, "content", index), &event["delta"]),
        "content_block_stop" => {
            let block = slot(body, "content", index);
            let written = block.as_object_mut().and_then(|block| block.remove("partial_json"));
            if let Some(json) = written.as_ref().and_then(Value::as_str).filter(|json| !json.is_empty()) {
                block["input"] = parse(json).unwrap_or(json.into());
            }
        }
        "message_delta" => {
            body["stop_reason"] = event["delta"]["stop_reason"].clone();
            append(as_object(&mut body["usage"]), &event["usage"]);
        }
        _ => (),
    }
    body["stop_reason"].is_string()
}

pub(super) fn read(request: &mut Request) -> Option<()> {
    let root = request.root;
    request.max_reply = root.get("max_tokens").count().map(Tokens);
    // In a thread the provider keeps the history, with its tools and instructions.
    let previous = root.get("thread").get("previous_message_id");
    request.is_kept = root.get("thread").is_set();
    request.stored = previous.is_string().then(|| Stored::After(previous.text()));
    request.forces_tool = root.get("tool_choice").get("name").is_set();
    request.add(Part::Tools, Form::Data, root.get("tools"));
    for tool in root.get("tools").items() {
        let kind = tool.get("type").text();
        if !["web_", "code_execution", "tool_search"].iter().any(|served| kind.starts_with(served)) {
            request.offer(tool.get("name").text(), tool);
        }
    }
    request.content(Part::Instructions, root.get("system"));
    request.messages(root.get("messages"), |request, message| {
        let (part, content) = (part_of(message.get("role")), message.get("content"));
        match content.is_list() {
            true => content.items().for_each(|block| read_block(request, part, block)),
            false => request.block(part, content),
        }
        part
    })
}

fn read_block<'a>(request: &mut Request<'a>, part: Part, block: Node<'a>) {
    match (&*block.get("type").text(), Content::of(block, "content", "text")) {
        ("tool_use", _) => request.call(block.get("id").text(), block.get("name").text(), block.get("input")),
        ("tool_result", Some(content)) => request.result(block.get("tool_use_id").text(), "".into(), content),
        ("thinking", _) => request.add(part, Form::Data, block.get("thinking")),
        ("redacted_thinking", _) => request.add(part, Form::Sealed, block.get("data")),
        ("web_search_tool_result", _) => request.add(part, Form::Sealed, block.get("content")),
        _ => request.block(part, block),
    }
}

pub(super) fn bound_reply(edit: &mut Edit, most: u64) {
    let root = edit.request.root;
    edit.set(root, &["max_tokens"], &most.to_string());
    let (thinking, edits) = (root.get("thinking"), root.get("context_management").get("edits"));
    match thinking_within(most) {
        _ if thinking.get("budget_tokens").count() < Some(most) => (),
        Some(budget) => edit.put(thinking.get("budget_tokens"), budget.to_string()),
        None => {
            edit.put(thinking, r#"{"type":"disabled"}"#.to_owned());
            // Clearing old thinking is refused while thinking is off.
            let others = edits.items().filter(|item| !item.get("type").text().starts_with("clear_thinking"));
            if edits.is_list() {
                edit.put(edits, format!("[{}]", others.map(Node::json).collect::<Vec<_>>().join(",")));
            }
        }
    }
}
