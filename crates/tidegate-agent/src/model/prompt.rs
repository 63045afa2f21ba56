//! What a request holds, whatever its protocol.

use serde_json::Value;

use super::Call;

/// A tool as a model is told of it.
#[derive(serde::Serialize)]
pub(crate) struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

pub(crate) enum Message<'a> {
    User(&'a str),
    /// The text of a reply that made no call.
    Said(&'a str),
    /// A reply as its provider wrote it, and each of its calls with the result.
    Calls {
        reply: &'a [Value],
        results: Vec<(&'a Call, &'a str)>,
    },
}

pub(crate) struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [Tool],
    pub messages: Vec<Message<'a>>,
    /// The same for all requests that share a prefix.
    pub cache_key: &'a str,
}
