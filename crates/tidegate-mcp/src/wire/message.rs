//! JSON-RPC.

use std::borrow::Cow;

use super::json::{Object, Open, quote, unquote};

/// A JSON-RPC message.
pub struct Message<'a> {
    pub members: Object<'a>,
    pub result: Option<Object<'a>>,
}

impl<'a> Message<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        // A result of an unusual shape is still a result.
        let members = Open::Message.read(json).or_else(|_| Open::Flat.read(json))?;
        Ok(Self { result: members.object("result"), members })
    }

    pub fn id(&self) -> Option<Id> {
        Id::parse(self.members.get("id")?)
    }

    pub fn method(&self) -> Option<Cow<'a, str>> {
        self.members.text("method")
    }

    pub fn params(&self) -> Object<'a> {
        self.members.object("params").unwrap_or_default()
    }

    pub fn is_response(&self) -> bool {
        !self.members.has("method") && (self.members.has("result") || self.members.has("error"))
    }
}

/// A request's id as JSON text, in one spelling however a peer writes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub String);

impl Id {
    pub fn parse(json: &str) -> Option<Self> {
        let number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        match unquote(json) {
            Some(text) => Some(Self(quote(&text))),
            None => number.then(|| Self(json.strip_suffix(".0").unwrap_or(json).to_owned())),
        }
    }

    /// A response with `body` under `key`, which is `result` or `error`.
    pub fn response(&self, key: &str, body: &Object) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"{key}":{body}}}"#, self.0)
    }

    /// JSON-RPC's internal error, marked as ours.
    pub fn error(&self, problem: &str) -> String {
        let message = quote(&format!("tidegate: {problem}"));
        self.response("error", &Object::of([("code", "-32603".to_owned()), ("message", message)]))
    }
}
