//! The JSON of each protocol. A reply goes back in later requests as the provider wrote it, so signatures and
//! fields that we do not know survive.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use serde_json::Value;
use tidegate::Tokens;

use super::{Api, Prompt, Reply};

/// What one request sets beside its prompt.
pub(super) struct Options<'a> {
    pub model: &'a str,
    pub max_reply: Tokens,
    /// False on the report's turn. The tools stay listed: the cached prefix and signed reasoning depend on them.
    pub may_call: bool,
    pub cache_key: Option<&'a str>,
    /// OpenAI's chat takes the bound as `max_completion_tokens`, which other servers may ignore.
    pub newer_bound: bool,
    /// Whether to ask OpenAI's Responses for encrypted reasoning.
    pub reasons: bool,
}

pub(super) fn request(api: Api, prompt: &Prompt, options: &Options) -> Value {
    match api {
        Api::OpenAiChat => chat::request(prompt, options),
        Api::OpenAiResponses => responses::request(prompt, options),
        Api::Anthropic => anthropic::request(prompt, options),
        Api::Gemini => gemini::request(prompt, options),
    }
}

/// Nothing if `body` is not shaped like a reply.
pub(super) fn reply(api: Api, body: &Value) -> Option<Reply> {
    match api {
        Api::OpenAiChat => chat::reply(body),
        Api::OpenAiResponses => responses::reply(body),
        Api::Anthropic => anthropic::reply(body),
        Api::Gemini => gemini::reply(body),
    }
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
