//! What a request holds, whatever its protocol.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tidegate::Tokens;

use crate::Call;

/// A tool as a model is told of it.
#[derive(Clone, Debug, Serialize)]
pub struct ToolSchema {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Box<RawValue>,
}

impl ToolSchema {
    /// `parameters` is the JSON Schema of its arguments. Requests keep the order in which it serialises its members.
    pub fn new(name: &str, description: &str, parameters: &impl Serialize) -> serde_json::Result<Self> {
        let parameters = to_raw_value(parameters)?;
        Ok(Self { name: name.to_owned(), description: description.to_owned(), parameters })
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// One step of a conversation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Message<'a> {
    /// The user's words, or the runtime's.
    User(&'a str),
    /// The text of a reply that made no call.
    Said(&'a str),
    /// A reply that made calls.
    Calls {
        /// Its [echo](crate::Reply::echo).
        reply: &'a [Value],
        /// One for each call.
        results: Vec<CallResult<'a>>,
    },
}

/// The answer to one call.
#[derive(Clone, Copy, Debug)]
pub struct CallResult<'a> {
    /// The call.
    pub call: &'a Call,
    /// What the model is to read.
    pub text: &'a str,
    /// The call was refused or failed.
    pub is_error: bool,
}

/// One request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prompt<'a> {
    /// The instructions.
    pub system: &'a str,
    /// The tools on offer.
    pub tools: &'a [ToolSchema],
    /// The conversation so far.
    pub messages: Vec<Message<'a>>,
    /// The bound on the reply, reasoning included.
    pub max_reply: Tokens,
    /// If false, the tools stay listed, since the cached prefix and signed reasoning depend on them.
    pub may_call: bool,
    /// The same for all requests that share a prefix.
    pub cache_key: Option<&'a str>,
}

impl<'a> Prompt<'a> {
    /// A request in which the model may call `tools`.
    pub fn new(
        system: &'a str,
        tools: &'a [ToolSchema],
        messages: Vec<Message<'a>>,
        max_reply: Tokens,
    ) -> Self {
        Self { system, tools, messages, max_reply, may_call: true, cache_key: None }
    }
}
