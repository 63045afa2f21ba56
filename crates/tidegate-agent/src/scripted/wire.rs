//! The provider's side of each protocol, written apart from the client library so that each checks the other.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};
use tidegate::Tokens;

use super::{Request, http};
use crate::Api;

const PER_MESSAGE: Tokens = Tokens(4);

/// A piece of a history.
enum Item {
    User(String),
    Said(String),
    Signature(String),
    Call { id: String, written: String },
    Result { id: String, text: String },
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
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
    let signature = |value: &Value| value.as_str().map(|signature| Item::Signature(signature.to_owned()));
    for message in ["messages", "input", "contents"].into_iter().flat_map(|key| list(&body[key])) {
        let (role, content) = (&message["role"], &message["content"]);
        match api {
            _ if role == "system" => system += &text(content),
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
                        (_, Some(answer)) => result(&answer["id"], &answer["response"]["content"]),
                        _ => spoken(role, &part["text"]),
                    });
                }
            }
        }
    }
    (system, items)
}

/// Stands for the results that came before a reply. Call ids and signatures end in it.
fn prefix(results: &[String]) -> String {
    let lengths: Vec<usize> = results.iter().map(String::len).collect();
    format!("{:04x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(lengths) as u16)
}

/// Reads a request, or says why a provider would refuse it.
pub(super) fn read(message: http::Message) -> Result<Request, String> {
    let api = match message.target.as_str() {
        "/v1/chat/completions" => Api::OpenAiChat,
        "/v1/responses" => Api::OpenAiResponses,
        "/v1/messages" => Api::Anthropic,
        path if path.starts_with("/v1beta/models/") && path.ends_with(":generateContent") => Api::Gemini,
        path => return Err(format!("nothing is served at {path}")),
    };
    let body: Value = serde_json::from_slice(&message.body).map_err(|error| error.to_string())?;
    let (system, items) = items(api, &body);
    let count = |text: &str| api.tokenizer().count(text) + PER_MESSAGE;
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
                let wanted = api != Api::Anthropic || id.ends_with(&prefix(&results));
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
    Ok(Request {
        api,
        task: task.ok_or("there is no user message")?,
        turn,
        results,
        may_call: !forbidden && body["tools"].is_array(),
        max_reply: Tokens(max_reply.unwrap_or(u64::MAX)),
        input,
        key: message.key,
        body,
        received: message.received,
        follows: message.follows,
    })
}

/// The answer to `request`, and the size of its output.
pub(super) fn write(
    request: &Request,
    said: &str,
    calls: Vec<(String, Value)>,
    metered: bool,
) -> (Value, Tokens) {
    let count = |text: &str| request.api.tokenizer().count(text) + PER_MESSAGE;
    let written = calls.iter().map(|(name, arguments)| count(&format!("{name}{arguments}")));
    let whole = written.chain((!said.is_empty()).then(|| count(said))).sum::<Tokens>();
    let (cut, input, output) = (whole > request.max_reply, request.input, whole.min(request.max_reply));
    let keep = |text: &str| {
        let share = if cut { text.len() * output.as_usize() / whole.as_usize() } else { text.len() };
        text[..text.floor_char_boundary(share)].to_owned()
    };
    let said = (!said.is_empty()).then(|| keep(said));
    let id = |at: usize| format!("call_{}_{at}_{}", request.turn, prefix(&request.results));
    let signature = (!calls.is_empty()).then(|| format!("signed-{}", id(0)));
    let calls = calls.iter().enumerate().map(|(at, (name, arguments))| (id(at), name, arguments));
    let finish = |whole: &'static str, calling: &'static str, at_bound: &'static str| match (cut, &signature)
    {
        (true, _) => at_bound,
        (false, Some(_)) => calling,
        (false, None) => whole,
    };

    let (mut body, key, usage) = match request.api {
        Api::OpenAiChat => {
            let calls = calls.map(|(id, name, arguments)| {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": keep(&arguments.to_string())}})
            });
            let message = json!({"role": "assistant", "content": said, "reasoning_content": signature, "tool_calls": calls.collect::<Value>()});
            let choice = json!({"index": 0, "message": message, "finish_reason": finish("stop", "tool_calls", "length")});
            let usage =
                json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
            (json!({"id": "chatcmpl-1", "model": "scripted", "choices": [choice]}), "usage", usage)
        }
        Api::OpenAiResponses => {
            // Reasoning is handed out only to a client that asks for it.
            let sealed =
                signature.as_ref().filter(|_| request.body["include"][0] == "reasoning.encrypted_content");
            let reasoning = sealed.map(|sealed| json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": sealed}));
            let said = said.map(|text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}));
            let calls = calls.map(|(id, name, arguments)| {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": keep(&arguments.to_string())})
            });
            let items: Value = reasoning.into_iter().chain(said).chain(calls).collect();
            let status = finish("completed", "completed", "incomplete");
            let usage =
                json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output});
            (json!({"id": "resp_1", "model": "scripted", "status": status, "output": items}), "usage", usage)
        }
        Api::Anthropic => {
            let thinking = signature
                .as_ref()
                .map(|signature| json!({"type": "thinking", "thinking": "", "signature": signature}));
            let said = said.map(|text| json!({"type": "text", "text": text}));
            let calls = calls.map(|(id, name, arguments)| {
                json!({"type": "tool_use", "id": id, "name": name, "input": if cut { json!({}) } else { arguments.clone() }})
            });
            let content: Value = thinking.into_iter().chain(said).chain(calls).collect();
            let stop = finish("end_turn", "tool_use", "max_tokens");
            // Half of the input is said to come from the cache, which this protocol counts apart.
            let cached = Tokens(input.0 / 2);
            let usage = json!({"input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": output});
            (
                json!({"id": "msg_1", "model": "scripted", "content": content, "stop_reason": stop}),
                "usage",
                usage,
            )
        }
        Api::Gemini => {
            let calls = calls
                .filter(|_| !cut)
                .map(|(id, name, args)| json!({"functionCall": {"id": id, "name": name, "args": args}}));
            let mut parts: Vec<Value> = calls.chain(said.map(|text| json!({"text": text}))).collect();
            if let (Some(first), Some(signature)) = (parts.first_mut(), &signature) {
                first["thoughtSignature"] = json!(signature);
            }
            let candidate = json!({"content": {"role": "model", "parts": parts}, "finishReason": finish("STOP", "STOP", "MAX_TOKENS")});
            let usage = json!({"promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": input + output});
            (json!({"candidates": [candidate], "modelVersion": "scripted"}), "usageMetadata", usage)
        }
    };
    if metered {
        body[key] = usage;
    }
    (body, output)
}

pub(super) fn too_long(api: Api) -> Value {
    let error = match api {
        Api::OpenAiChat | Api::OpenAiResponses => {
            json!({"code": "context_length_exceeded", "message": "Too long."})
        }
        Api::Anthropic => json!({"type": "invalid_request_error", "message": "prompt is too long"}),
        Api::Gemini => {
            json!({"message": "The input token count exceeds the maximum number of tokens allowed."})
        }
    };
    json!({"error": error})
}
