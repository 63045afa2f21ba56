//! A model's answer, in the form that the loop needs.

use serde_json::{Value, json};
use tidegate::{Tokens, Usage};

pub(crate) struct Reply {
    /// The messages, items, blocks or parts that later requests send back.
    pub echo: Vec<Value>,
    pub text: String,
    pub calls: Vec<Call>,
    pub usage: Option<Usage>,
    pub finish: Finish,
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// Gemini may give none, and then goes by the order of the results.
    pub id: Option<String>,
    pub tool: String,
    /// Nothing if they were cut off or were not a JSON object.
    pub arguments: Option<Value>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Finish {
    Whole,
    /// At the bound on its length.
    Cut,
    /// By the model or the provider's filter, for this reason.
    Refused(String),
    /// By a fault on the provider's side, so that its text is no final answer.
    Broken,
}

impl Call {
    /// Reads an object that holds a `name`, and arguments under `key`, which the protocol may write `as_text`.
    /// Servers refuse a history in which those are anything but an object, so that is what is left there.
    pub(super) fn take(id: Option<String>, made: &mut Value, key: &str, as_text: bool) -> Option<Self> {
        let tool = made["name"].as_str()?.to_owned();
        let given = match made[key].as_str().filter(|_| as_text).map(str::trim) {
            Some("") => Some(Value::Null),
            Some(text) => serde_json::from_str(text).ok(),
            None => Some(made[key].clone()),
        };
        if !given.as_ref().is_some_and(Value::is_object) {
            made[key] = if as_text { json!("{}") } else { json!({}) };
        }
        let arguments = given.map(|given| if given.is_null() { json!({}) } else { given });
        Some(Self { id, tool, arguments: arguments.filter(Value::is_object) })
    }

    /// The argument `name`, if it is text and not empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.arguments.as_ref()?[name].as_str().filter(|text| !text.is_empty())
    }
}

impl Reply {
    pub(super) fn join<'a>(texts: impl Iterator<Item = &'a str>) -> String {
        texts.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// `input` includes what was `cached`. Some providers count reasoning only in the `total`.
    pub(super) fn usage(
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
