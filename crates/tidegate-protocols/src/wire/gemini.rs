//! Google's `generateContent`.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tidegate::{Tokens, Usage};

use super::{Options, append, as_object, count, items, list_in, slot, without_nulls};
use crate::request::{Content, Edit, Form, Node, Part, Request, part_of};
use crate::{Call, CallResult, Finish, Message, Prompt, Reply, ToolSchema};

/// The reasons for finishing that are faults. All others that are not named below come from filters.
const BROKEN: [&str; 7] = [
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "MISSING_THOUGHT_SIGNATURE",
    "FINISH_REASON_UNSPECIFIED",
    "OTHER",
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tools<'a> {
    function_declarations: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters_json_schema: &'a RawValue,
}

pub(super) fn tools<'a>(prompt: &Prompt<'a>) -> Vec<Tools<'a>> {
    let tool = |ToolSchema { name, description, parameters }: &'a ToolSchema| Tool {
        name,
        description,
        parameters_json_schema: parameters,
    };
    let function_declarations: Vec<_> = prompt.tools.iter().map(tool).collect();
    Vec::from_iter((!prompt.tools.is_empty()).then_some(Tools { function_declarations }))
}

fn result(CallResult { call, text, is_error }: &CallResult) -> Value {
    let key = if *is_error { "error" } else { "output" };
    let mut part = json!({"functionResponse": {"name": call.tool, "response": {key: text}}});
    if let Some(id) = &call.id {
        part["functionResponse"]["id"] = id.as_str().into();
    }
    part
}

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let content = |role: &str, parts: Value| Value::from_iter([("role", role.into()), ("parts", parts)]);
    let mut contents = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => contents.push(content("user", json!([{"text": text}]))),
            Message::Said(text) => contents.push(content("model", json!([{"text": text}]))),
            Message::Calls { reply, results } => {
                contents.push(content("model", (*reply).into()));
                contents.push(content("user", results.iter().map(result).collect()));
            }
        }
    }
    let mut body = json!({
        "generationConfig": {"maxOutputTokens": prompt.max_reply},
        "systemInstruction": {"parts": [{"text": prompt.system}]},
    });
    if let Some(effort) = options.effort {
        body["generationConfig"]["thinkingConfig"] = json!({"thinkingLevel": effort.to_ascii_uppercase()});
    }
    if !prompt.may_call {
        body["toolConfig"] = json!({"functionCallingConfig": {"mode": "NONE"}});
    }
    body["contents"] = contents.into();
    body
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let candidate = body["candidates"].get(0)?;
    let mut echo: Vec<_> = items(&candidate["content"]["parts"]).map(without_nulls).collect::<Option<_>>()?;
    let mut calls = Vec::new();
    for made in echo.iter_mut().filter_map(|part| part.get_mut("functionCall")) {
        calls.push(Call::take(made["id"].as_str().map(str::to_owned), made, "args", false)?);
    }
    let finish = match candidate["finishReason"].as_str() {
        None | Some("STOP") => Finish::Whole,
        Some("MAX_TOKENS" | "CONTINUATION") => Finish::Cut,
        Some(reason) if BROKEN.contains(&reason) => Finish::Broken,
        Some(reason) => Finish::Refused(reason.to_owned()),
    };
    // One text may come in several parts.
    let said = echo.iter().filter(|part| part["thought"] != true).filter_map(|part| part["text"].as_str());
    let text = Reply::join([said.collect::<String>().as_str()].into_iter());
    Some(Reply { echo, text, calls, usage: usage(body), finish })
}

pub(super) fn usage(body: &Value) -> Option<Usage> {
    let [input, cached, said, thought, total] = [
        "promptTokenCount",
        "cachedContentTokenCount",
        "candidatesTokenCount",
        "thoughtsTokenCount",
        "totalTokenCount",
    ]
    .map(|key| count(&body["usageMetadata"][key]));
    Reply::usage(input, cached, said.into_iter().chain(thought).reduce(|a, b| a + b), total)
}

pub(super) fn follow(body: &mut Value, event: &Value) -> bool {
    for name in ["usageMetadata", "promptFeedback"] {
        append(&mut body[name], &event[name]);
    }
    let Some(news) = event["candidates"].get(0) else { return false };
    let candidate = slot(body, "candidates", &Value::Null);
    list_in(as_object(&mut candidate["content"]), "parts").extend(items(&news["content"]["parts"]).cloned());
    let ended = news["finishReason"].is_string();
    if ended {
        candidate["finishReason"] = news["finishReason"].clone();
    }
    ended
}

/// A member's name in camel case and in snake case. Either is accepted.
type Name = [&'static str; 2];
const CONFIG: Name = ["generationConfig", "generation_config"];
const TOOL_CONFIG: Name = ["toolConfig", "tool_config"];
const CALLING: Name = ["functionCallingConfig", "function_calling_config"];
const BOUND: Name = ["maxOutputTokens", "max_output_tokens"];

/// The spelling that `object` has, if any.
fn spelling(object: Node, [camel, snake]: Name) -> &'static str {
    if object.get(snake).json().is_empty() { camel } else { snake }
}

fn member(object: Node, name: Name) -> Node {
    object.get(spelling(object, name))
}

pub(super) fn read(request: &mut Request) -> Option<()> {
    // Code Assist has the request inside an object of its own.
    let root = Some(request.root.get("request")).filter(|inner| inner.is_object()).unwrap_or(request.root);
    let config = member(root, CONFIG);
    request.root = root;
    request.max_reply = member(config, BOUND).count().map(Tokens);
    request.replies = member(config, ["candidateCount", "candidate_count"]).count().unwrap_or(1).max(1);
    request.add(Part::Tools, Form::Data, root.get("tools"));
    let declared = |tool| member(tool, ["functionDeclarations", "function_declarations"]).items();
    root.get("tools")
        .items()
        .flat_map(declared)
        .for_each(|tool| request.offer(tool.get("name").text(), tool));
    let calling = member(member(root, TOOL_CONFIG), CALLING);
    let allowed = member(calling, ["allowedFunctionNames", "allowed_function_names"]).items().count();
    request.forces_tool =
        calling.get("mode").text().eq_ignore_ascii_case("any") && (allowed == 1 || request.tools.len() == 1);
    let system = member(root, ["systemInstruction", "system_instruction"]);
    request.content(Part::Instructions, system.get("parts").or(system));
    request.messages(root.get("contents"), |request, message| {
        let part = part_of(message.get("role"));
        message.get("parts").items().for_each(|block| read_block(request, part, block));
        part
    })
}

fn read_block<'a>(request: &mut Request<'a>, part: Part, block: Node<'a>) {
    let call = member(block, ["functionCall", "function_call"]);
    let result = member(block, ["functionResponse", "function_response"]);
    let media = member(block, ["inlineData", "inline_data"]).or(member(block, ["fileData", "file_data"]));
    if call.is_set() {
        request.call(call.get("id").text(), call.get("name").text(), call.get("args"));
    } else if result.get("response").is_object() {
        request.result(
            result.get("id").text(),
            result.get("name").text(),
            content_of(result.get("response")),
        );
        result.get("parts").items().for_each(|block| read_block(request, Part::Result, block));
    } else if media.is_set() {
        let is_image = member(media, ["mimeType", "mime_type"]).text().starts_with("image/");
        request.add(part, if is_image { Form::Image } else { Form::File }, media);
    } else if block.get("thought").json() == "true" {
        request.add(part, Form::Data, block.get("text"));
    } else {
        request.block(part, block);
    }
}

/// A result is an object. If it has one string and little else, that string is its text.
fn content_of(response: Node) -> Content {
    /// Room for a name or an exit code.
    const LITTLE: usize = 200;
    let size = |value: &Node| value.json().len();
    let largest = response.members().map(|(_, value)| value).max_by_key(size);
    match largest.filter(|value| value.is_string() && size(&response) - size(value) <= LITTLE) {
        Some(text) => Content::Strings(vec![text]),
        None => Content::Object(response),
    }
}

pub(super) fn bound_reply(edit: &mut Edit, most: u64) {
    let root = edit.request.root;
    let config = member(root, CONFIG);
    edit.set(root, &[spelling(root, CONFIG), spelling(config, BOUND)], &most.to_string());
    let thinking =
        member(member(config, ["thinkingConfig", "thinking_config"]), ["thinkingBudget", "thinking_budget"]);
    if thinking.count() >= Some(most) {
        // The other half is for the answer.
        edit.put(thinking, (most / 2).to_string());
    }
}

pub(super) fn forbid_calls(edit: &mut Edit) {
    let root = edit.request.root;
    let path = [spelling(root, TOOL_CONFIG), spelling(member(root, TOOL_CONFIG), CALLING)];
    edit.set(root, &path, r#"{"mode":"NONE"}"#);
}
