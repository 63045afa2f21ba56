//! Google's `generateContent`.

use serde_json::{Value, json};

use super::{Options, count, items, without_nulls};
use crate::model::{Call, Finish, Message, Prompt, Reply, Tool};

/// The reasons for finishing that are faults. All others but the usual two come from filters.
const BROKEN: [&str; 8] = [
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "MISSING_THOUGHT_SIGNATURE",
    "CONTINUATION",
    "FINISH_REASON_UNSPECIFIED",
    "OTHER",
];

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let content = |role: &str, parts: Value| Value::from_iter([("role", role.into()), ("parts", parts)]);
    let result = |(call, text): &(&Call, &str)| {
        let mut part = json!({"functionResponse": {"name": call.tool, "response": {"output": text}}});
        if let Some(id) = &call.id {
            part["functionResponse"]["id"] = id.as_str().into();
        }
        part
    };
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
    let tool = |Tool { name, description, parameters }: &Tool| json!({"name": name, "description": description, "parametersJsonSchema": parameters});
    let mut body = json!({
        "generationConfig": {"maxOutputTokens": options.max_reply},
        "systemInstruction": {"parts": [{"text": prompt.system}]},
        "tools": [{"functionDeclarations": prompt.tools.iter().map(tool).collect::<Value>()}],
    });
    if !options.may_call {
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
        Some("MAX_TOKENS") => Finish::Cut,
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
