//! Google's `generateContent`.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Options, append, as_object, count, items, list_in, slot, without_nulls};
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
    let [input, cached, said, thought, total] = [
        "promptTokenCount",
        "cachedContentTokenCount",
        "candidatesTokenCount",
        "thoughtsTokenCount",
        "totalTokenCount",
    ]
    .map(|key| count(&body["usageMetadata"][key]));
    let usage = Reply::usage(input, cached, said.into_iter().chain(thought).reduce(|a, b| a + b), total);
    Some(Reply { echo, text, calls, usage, finish })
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
