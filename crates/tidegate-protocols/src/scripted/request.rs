//! Reading a request as its provider would. It is written apart from the client, so that each checks the other.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;
use tidegate::Tokens;

use super::{Message, Request};
use crate::Api;

/// What a message is billed.
pub(super) fn cost(api: Api, text: &str) -> Tokens {
    api.tokenizer().count(text) + Tokens(4)
}

/// A piece of a history.
enum Item {
    User(String),
    Said(String),
    Signature(String),
    Call { id: String, written: String },
    Result { id: String, text: String },
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A string, or the text of a list of blocks.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| list(value).map(|block| text(&block["text"])).collect(), str::to_owned)
}

fn call(id: &Value, name: &Value, arguments: &Value) -> Item {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    Item::Call { id: text(id), written: text(name) + &arguments }
}

fn result(id: &Value, content: &Value) -> Item {
    Item::Result { id: text(id), text: text(content) }
}

fn spoken(role: &Value, content: &Value) -> Item {
    if role == "user" { Item::User(text(content)) } else { Item::Said(text(content)) }
}

/// The system prompt and the history.
fn items(api: Api, body: &Value) -> (String, Vec<Item>) {
    let mut system =
        text(&body["instructions"]) + &text(&body["system"]) + &text(&body["systemInstruction"]["parts"]);
    let mut items = Vec::new();
    items.extend(body["input"].as_str().map(|task| Item::User(task.to_owned())));
    let signature = |value: &Value| value.as_str().map(|signature| Item::Signature(signature.to_owned()));
    for message in ["messages", "input", "contents"].into_iter().flat_map(|key| list(&body[key])) {
        let (role, content) = (&message["role"], &message["content"]);
        match api {
            _ if role == "system" || role == "developer" => system += &text(content),
            Api::OpenAiChat if role == "tool" => items.push(result(&message["tool_call_id"], content)),
            Api::OpenAiChat => {
                items.extend(signature(&message["reasoning_content"]));
                items.extend((!text(content).is_empty()).then(|| spoken(role, content)));
                items.extend(list(&message["tool_calls"]).map(|made| {
                    call(&made["id"], &made["function"]["name"], &made["function"]["arguments"])
                }));
            }
            Api::OpenAiResponses => items.push(match message["type"].as_str() {
                Some("reasoning") => Item::Signature(text(&message["encrypted_content"])),
                Some("function_call") => call(&message["call_id"], &message["name"], &message["arguments"]),
                Some("function_call_output") => result(&message["call_id"], &message["output"]),
                _ => spoken(role, content),
            }),
            Api::Anthropic if content.is_string() => items.push(spoken(role, content)),
            Api::Anthropic => items.extend(list(content).map(|block| match block["type"].as_str() {
                Some("thinking") => Item::Signature(text(&block["signature"])),
                Some("tool_use") => call(&block["id"], &block["name"], &block["input"]),
                Some("tool_result") => result(&block["tool_use_id"], &block["content"]),
                _ => spoken(role, &block["text"]),
            })),
            Api::Gemini => {
                for part in list(&message["parts"]) {
                    items.extend(signature(&part["thoughtSignature"]));
                    items.push(match (part.get("functionCall"), part.get("functionResponse")) {
                        (Some(made), _) => call(&made["id"], &made["name"], &made["args"]),
                        (_, Some(answer)) => {
                            let response = &answer["response"];
                            let text =
                                ["error", "output", "content"].iter().find_map(|key| response.get(key));
                            result(&answer["id"], text.unwrap_or(&Value::Null))
                        }
                        _ => spoken(role, &part["text"]),
                    });
                }
            }
        }
    }
    (system, items)
}

/// Stands for the instructions and the results that came before a reply. Call ids and signatures end in it.
pub(super) fn prefix(system: &str, results: &[String]) -> String {
    let lengths: Vec<usize> = results.iter().map(String::len).collect();
    format!("{:04x}", BuildHasherDefault::<DefaultHasher>::default().hash_one((system, lengths)) as u16)
}

/// Reads a request, or says why a provider would refuse it.
pub(super) fn read(message: Message) -> Result<Request, String> {
    let api =
        Api::of_path(&message.target).ok_or_else(|| format!("nothing is served at {}", message.target))?;
    let written = String::from_utf8(message.body).map_err(|error| error.to_string())?;
    let body: Value = serde_json::from_str(&written).map_err(|error| error.to_string())?;
    let (system, items) = items(api, &body);
    let count = |text: &str| cost(api, text);
    let mut input = count(&system) + count(&body["tools"].to_string());
    let (mut task, mut turn, mut results) = (None, 0, Vec::new());
    let (mut open, mut signature, mut replying) = (Vec::new(), None, false);
    for item in items {
        let of_reply = !matches!(item, Item::User(_) | Item::Result { .. });
        let same_turn = matches!(item, Item::Result { .. }) || of_reply && replying;
        if !open.is_empty() && !same_turn {
            return Err(format!("calls {open:?} have no result"));
        }
        turn += usize::from(of_reply && !replying);
        replying = of_reply;
        match item {
            Item::Signature(given) => signature = Some(given),
            Item::Said(text) => input += count(&text),
            Item::User(text) => {
                input += count(&text);
                task.get_or_insert(text);
            }
            Item::Call { id, written } => {
                // Anthropic binds reasoning to all that came before it; the others always want it back.
                let wanted = api != Api::Anthropic || id.ends_with(&prefix(&system, &results));
                if open.is_empty() && signature.take() != wanted.then(|| format!("signed-{id}")) {
                    return Err(format!("the reasoning before {id} is missing or invalid"));
                }
                input += count(&written);
                open.push(id);
            }
            Item::Result { id, text } => {
                let at = open.iter().position(|open| *open == id);
                open.remove(at.ok_or_else(|| format!("result {id} answers no open call"))?);
                input += count(&text);
                results.push(text);
            }
        }
    }
    if !open.is_empty() || replying {
        return Err("the history must end with a user message or with a result for every call".to_owned());
    }
    let bounds =
        ["/max_tokens", "/max_completion_tokens", "/max_output_tokens", "/generationConfig/maxOutputTokens"];
    let max_reply = bounds.into_iter().find_map(|at| body.pointer(at)?.as_u64());
    let forbidden = body["tool_choice"] == "none"
        || body["tool_choice"]["type"] == "none"
        || body["toolConfig"]["functionCallingConfig"]["mode"] == "NONE";
    let header = |name| message.headers.get(name)?.to_str().ok();
    let key = ["authorization", "x-api-key", "x-goog-api-key"].into_iter().find_map(header);
    Ok(Request {
        api,
        system,
        task: task.ok_or("there is no user message")?,
        turn,
        results,
        may_call: !forbidden && body["tools"].is_array(),
        max_reply: Tokens(max_reply.unwrap_or(u64::MAX)),
        input,
        key: key.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
        streams: body["stream"] == true || message.target.contains(":streamGenerateContent"),
        target: message.target,
        headers: message.headers,
        body,
        written,
        received: message.received,
        follows: message.follows,
    })
}
