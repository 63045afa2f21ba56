//! The JSON of each protocol. A reply goes back in later requests as the provider wrote it, so signatures and
//! fields that we do not know survive.
//!
//! Each protocol has a file with `request`, `tools`, `reply` and `follow`, which adds one event of a stream to a reply.
//! For a relay, `read` goes through somebody else's request, and `bound_reply` and `forbid_calls` change one.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tidegate::{Tokens, Usage};

use crate::request::{Edit, Request};
use crate::{Api, Prompt, Reply};

/// The fields that hold the conversation, end it with a report, or bound what a request can cost.
const RESERVED: [&str; 17] = [
    "model",
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "systemInstruction",
    "tools",
    "tool_choice",
    "toolConfig",
    "previous_response_id",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "candidateCount",
];
/// A stream that numbers its blocks or calls past this is junk.
const MOST_ITEMS: u64 = 4096;

/// What one request sets beside its prompt.
pub(crate) struct Options<'a> {
    pub model: &'a str,
    pub effort: Option<&'a str>,
    pub dialect: Dialect,
}

/// Where the servers of OpenAI's two protocols differ. A refusal costs nothing, so each is learnt from one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Dialect {
    /// Servers that only imitate OpenAI's chat may refuse `prompt_cache_key`.
    takes_cache_key: bool,
    /// OpenAI's chat takes the bound as `max_completion_tokens`, which other servers may ignore.
    newer_bound: bool,
    /// A model without reasoning refuses to encrypt it.
    encrypts_reasoning: bool,
    /// Over chat, OpenAI's newer models take tools only with `reasoning_effort` set to `none`.
    needs_reasoning_off: bool,
}

impl Dialect {
    pub fn presumed(api: Api, model: &str, at_home: bool) -> Self {
        Self {
            takes_cache_key: api == Api::OpenAiResponses || at_home || model.starts_with("gpt-"),
            newer_bound: at_home,
            encrypts_reasoning: true,
            needs_reasoning_off: false,
        }
    }

    /// What is known after a request failed for this `cause`. Each field changes once at most.
    pub fn after(self, cause: &str) -> Self {
        Self {
            takes_cache_key: self.takes_cache_key && !cause.contains("prompt_cache_key"),
            newer_bound: self.newer_bound || cause.contains("Use 'max_completion_tokens'"),
            encrypts_reasoning: self.encrypts_reasoning
                && !cause.contains("Encrypted content is not supported"),
            needs_reasoning_off: self.needs_reasoning_off
                || (cause.contains("reasoning_effort") && cause.to_ascii_lowercase().contains("tool")),
        }
    }
}

/// The body of a request.
pub(crate) fn request(api: Api, prompt: &Prompt, options: &Options, extra: &Map<String, Value>) -> Vec<u8> {
    /// Tools are no `Value`, which may sort a schema's arguments by name.
    #[derive(Serialize)]
    struct Body<T> {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tools: Vec<T>,
        #[serde(flatten)]
        rest: Value,
    }
    fn write(tools: Vec<impl Serialize>, mut rest: Value, extra: &Map<String, Value>) -> Vec<u8> {
        let fields = rest.as_object_mut().expect("a request is an object");
        merge(fields, extra, false);
        anthropic::fit_thinking(fields);
        serde_json::to_vec(&Body { tools, rest }).expect("its keys are strings")
    }
    match api {
        Api::OpenAiChat => write(chat::tools(prompt), chat::request(prompt, options), extra),
        Api::OpenAiResponses => write(responses::tools(prompt), responses::request(prompt, options), extra),
        Api::Anthropic => write(anthropic::tools(prompt), anthropic::request(prompt, options), extra),
        Api::Gemini => write(gemini::tools(prompt), gemini::request(prompt, options), extra),
    }
}

/// Nothing if `body` is not shaped like a reply.
pub(crate) fn reply(api: Api, body: &Value) -> Option<Reply> {
    match api {
        Api::OpenAiChat => chat::reply(body),
        Api::OpenAiResponses => responses::reply(body),
        Api::Anthropic => anthropic::reply(body),
        Api::Gemini => gemini::reply(body),
    }
}

/// Adds an event of a stream to `body`. Both are objects. Returns whether the event says how the reply ends.
pub(crate) fn follow(api: Api, body: &mut Value, event: Value) -> bool {
    match api {
        Api::OpenAiChat => chat::follow(body, &event),
        Api::OpenAiResponses => responses::follow(body, event),
        Api::Anthropic => anthropic::follow(body, &event),
        Api::Gemini => gemini::follow(body, &event),
    }
}

/// Whether a client takes this event for the last of its stream. Chat ends with `[DONE]`, which is no JSON.
pub(crate) fn is_last(api: Api, event: &Value) -> bool {
    match api {
        Api::OpenAiChat => false,
        Api::OpenAiResponses => responses::ENDS.iter().any(|end| event["type"] == *end),
        Api::Anthropic => event["type"] == "message_stop",
        Api::Gemini => {
            event["candidates"][0]["finishReason"].is_string()
                && event["usageMetadata"]["candidatesTokenCount"].is_number()
        }
    }
}

/// What a reply says that it was billed, even if the rest of it cannot be read.
pub(crate) fn usage(api: Api, body: &Value) -> Option<Usage> {
    match api {
        Api::OpenAiChat => chat::usage(body),
        Api::OpenAiResponses => responses::usage(body),
        Api::Anthropic => anthropic::usage(body),
        Api::Gemini => gemini::usage(body),
    }
}

/// Takes what the model wrote out of a reply.
pub(crate) fn take_output(body: &mut Value) -> Vec<Value> {
    let lists = ["choices", "output", "content", "candidates"].into_iter();
    lists.filter_map(|name| Some(body.get_mut(name)?.take())).collect()
}

/// Google's Code Assist puts each of Gemini's bodies and events inside an object of its own.
pub(crate) fn unwrapped(api: Api, mut event: Value) -> Value {
    if api == Api::Gemini && event["response"].is_object() { event["response"].take() } else { event }
}

/// Fills in `request` from its body. Nothing if that is not shaped like a request.
pub(crate) fn read(request: &mut Request) -> Option<()> {
    match request.api {
        Api::OpenAiChat => chat::read(request),
        Api::OpenAiResponses => responses::read(request),
        Api::Anthropic => anthropic::read(request),
        Api::Gemini => gemini::read(request),
    }
}

pub(crate) fn bound_reply(edit: &mut Edit, most: u64, at_openai: bool) {
    match edit.request.api {
        Api::OpenAiChat => chat::bound_reply(edit, most, at_openai),
        Api::OpenAiResponses => edit.set(edit.request.root, &["max_output_tokens"], &most.to_string()),
        Api::Anthropic => anthropic::bound_reply(edit, most),
        Api::Gemini => gemini::bound_reply(edit, most),
    }
}

pub(crate) fn forbid_calls(edit: &mut Edit) {
    let root = edit.request.root;
    match edit.request.api {
        Api::OpenAiChat if root.get("functions").is_set() => edit.set(root, &["function_call"], r#""none""#),
        Api::OpenAiChat | Api::OpenAiResponses => edit.set(root, &["tool_choice"], r#""none""#),
        Api::Anthropic => edit.set(root, &["tool_choice"], r#"{"type":"none"}"#),
        Api::Gemini => gemini::forbid_calls(edit),
    }
}

/// Only a stream of chat has no usage unless it is asked for.
pub(crate) fn ask_for_usage(edit: &mut Edit) -> bool {
    let (root, path) = (edit.request.root, ["stream_options", "include_usage"]);
    let lacks_usage = edit.request.api == Api::OpenAiChat
        && root.get("stream").json() == "true"
        && root.get(path[0]).get(path[1]).json() != "true";
    if lacks_usage {
        edit.set(root, &path, "true");
    }
    lacks_usage
}

/// A user message that says `text`, which is a JSON string.
pub(crate) fn user_message(api: Api, text: &str) -> String {
    match api {
        Api::OpenAiChat => format!(r#"{{"role":"user","content":{text}}}"#),
        Api::OpenAiResponses => {
            format!(r#"{{"type":"message","role":"user","content":[{{"type":"input_text","text":{text}}}]}}"#)
        }
        Api::Anthropic => format!(r#"{{"role":"user","content":[{{"type":"text","text":{text}}}]}}"#),
        Api::Gemini => format!(r#"{{"role":"user","parts":[{{"text":{text}}}]}}"#),
    }
}

/// The first of `extra` that a user may not set.
pub(crate) fn reserved(extra: &Map<String, Value>) -> Option<&'static str> {
    match extra.get("generationConfig") {
        Some(config) if !config.is_object() => Some("generationConfig"),
        config => RESERVED.into_iter().find(|&name| {
            extra.contains_key(name) || config.is_some_and(|config| config.get(name).is_some())
        }),
    }
}

/// Lays `fields` over `body`, object by object. A null removes a field, unless nulls are to be kept.
pub(crate) fn merge(body: &mut Map<String, Value>, fields: &Map<String, Value>, keep_nulls: bool) {
    for (name, value) in fields {
        match (body.get_mut(name), value) {
            (Some(Value::Object(own)), Value::Object(more)) => merge(own, more, keep_nulls),
            (_, Value::Null) if !keep_nulls => drop(body.remove(name)),
            _ => drop(body.insert(name.clone(), value.clone())),
        }
    }
}

/// Adds a piece of a streamed object: texts go on, objects are added to, and anything else is replaced.
fn append(whole: &mut Value, piece: &Value) {
    match (whole, piece) {
        (_, Value::Null) => (),
        (Value::String(text), Value::String(more)) => text.push_str(more),
        (Value::Object(whole), Value::Object(piece)) => {
            for (name, value) in piece {
                let own = whole.entry(name).or_insert(Value::Null);
                // Some servers repeat these in every piece.
                if own.is_null() || !matches!(name.as_str(), "role" | "type" | "id" | "name") {
                    append(own, value);
                }
            }
        }
        (whole, piece) => *whole = piece.clone(),
    }
}

/// The object at `index` of the list `name` in the object `parent`. What is missing or of another kind is made anew.
fn slot<'a>(parent: &'a mut Value, name: &str, index: &Value) -> &'a mut Value {
    let index = index.as_u64().unwrap_or(0).min(MOST_ITEMS) as usize;
    let list = list_in(parent, name);
    list.resize(list.len().max(index + 1), json!({}));
    as_object(&mut list[index])
}

fn list_in<'a>(parent: &'a mut Value, name: &str) -> &'a mut Vec<Value> {
    if !parent[name].is_array() {
        parent[name] = json!([]);
    }
    parent[name].as_array_mut().expect("it is a list by now")
}

/// `value`, made an object if it is none, so that it can be indexed by name.
fn as_object(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    value
}

/// The items of a list, or none.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// An object to send back. Servers write fields as null that they do not accept so.
fn without_nulls(object: &Value) -> Option<Value> {
    let set = object.as_object()?.iter().filter(|(_, value)| !value.is_null());
    Some(set.map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// A usage figure. One that no request could reach is junk.
fn count(figure: &Value) -> Option<Tokens> {
    figure.as_u64().filter(|&count| count <= u32::MAX.into()).map(Tokens)
}
