//! A model's answer, whatever its protocol.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate::{Tokens, Usage};
use tidegate_core::json::scrub;

use crate::{Api, Failure, wire};

/// A model's answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// The messages, items, blocks or parts that later requests send back.
    pub echo: Vec<Value>,
    /// What it said, without its reasoning.
    pub text: String,
    /// The calls to answer. A reply that is broken or refused has none, and its echo must not be sent back.
    pub calls: Vec<Call>,
    /// What the provider billed, if it said.
    pub usage: Option<Usage>,
    /// How it ended.
    pub finish: Finish,
}

/// A call of a tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// Gemini may give none, and then goes by the order of the results.
    pub id: Option<String>,
    /// The tool's name.
    pub tool: String,
    /// Nothing if they were cut off or were not a JSON object. Such a call must not be run.
    pub arguments: Option<Value>,
}

/// How a reply ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// As the model meant it to.
    Whole,
    /// At a pause. The model means to go on, so its text is no final answer.
    Paused,
    /// At the bound on its length.
    Cut,
    /// At the end of the context window.
    WindowFull,
    /// By the model or the provider's filter, for this reason.
    Refused(String),
    /// By a fault, on the provider's side or in the form of a call.
    Broken,
}

/// JSON from a provider, which may hold invalid UTF-8, or half of a surrogate pair where a token ended.
pub(crate) fn parse(json: &str) -> Option<Value> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&scrub(json))).ok()
}

impl Call {
    /// Reads an object that holds a `name`, and arguments under `key`, which the protocol may write `as_text`.
    /// Servers refuse a history in which those are anything but an object, so that is what is left there.
    pub(crate) fn take(id: Option<String>, made: &mut Value, key: &str, as_text: bool) -> Option<Self> {
        let tool = made["name"].as_str()?.to_owned();
        let given = match made[key].as_str().filter(|_| as_text).map(str::trim) {
            Some("") => Some(Value::Null),
            Some(text) => parse(text),
            None => Some(made[key].clone()),
        };
        if !given.as_ref().is_some_and(Value::is_object) {
            made[key] = if as_text { json!("{}") } else { json!({}) };
        }
        let arguments = given.map(|given| if given.is_null() { json!({}) } else { given });
        Some(Self { id, tool, arguments: arguments.filter(Value::is_object) })
    }
}

impl Reply {
    /// Reads the body of an answer that has status 200 and is not streamed.
    pub fn read(api: Api, body: &[u8]) -> Result<Self, Failure> {
        let body = parse(String::from_utf8_lossy(body).trim_start_matches('\u{feff}'));
        Self::of(
            api,
            &body.ok_or_else(|| Failure::unanswered("the answer was not JSON; is the base URL right?"))?,
        )
    }

    pub(crate) fn of(api: Api, body: &Value) -> Result<Self, Failure> {
        let failed = body["error"].is_object();
        let reply = wire::reply(api, body).filter(|reply| !failed || !reply.text.is_empty());
        let mut reply = reply.ok_or_else(|| Failure::unreadable(body))?;
        if failed {
            reply.finish = Finish::Broken;
        }
        match (&reply.finish, reply.calls.last_mut()) {
            (Finish::Broken | Finish::Refused(_), _) => reply.calls.clear(),
            // A server may close the JSON of a call that it has cut, so that the start passes for all of it.
            (Finish::Cut | Finish::WindowFull, Some(last)) => last.arguments = None,
            _ => (),
        }
        Ok(reply)
    }

    pub(crate) fn join<'a>(texts: impl Iterator<Item = &'a str>) -> String {
        texts.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// `input` includes what was `cached`. Some providers count reasoning only in the `total`.
    pub(crate) fn usage(
        input: Option<Tokens>,
        cached: Option<Tokens>,
        output: Option<Tokens>,
        total: Option<Tokens>,
    ) -> Option<Usage> {
        let input = input?;
        Some(Usage {
            input,
            cached: cached.unwrap_or_default(),
            output: output.max(total.map(|total| total - input))?,
        })
    }

    /// Its text and calls, to be counted where the provider gives no usage.
    pub fn written(&self) -> String {
        let arguments = |call: &Call| call.arguments.clone().unwrap_or_default();
        self.calls
            .iter()
            .fold(self.text.clone(), |all, call| format!("{all} {}{}", call.tool, arguments(call)))
    }
}

impl Api {
    /// Makes the echo of a reply fit to follow a history that has changed since. Anthropic signs a thinking block
    /// together with all before it, and refuses it otherwise.
    pub fn unbind(self, echo: &mut Vec<Value>) {
        if self == Self::Anthropic {
            echo.retain(|block| block["type"] != "thinking" && block["type"] != "redacted_thinking");
        }
    }
}
