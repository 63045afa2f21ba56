//! A tool as a model is told of it, and which tools an operator allows.

use std::str::FromStr;

use serde::ser::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::error::quoted;
use crate::Limits;

/// The argument that every tool takes.
pub(crate) const CAP: &str = "max_output_tokens";

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Definition {
    /// The name to call it by.
    pub name: String,
    /// What it does, with the limits in force.
    pub description: String,
    /// The JSON Schema of its arguments, in the subset that every provider accepts.
    #[serde(serialize_with = "in_order")]
    pub schema: Map<String, Value>,
    /// What a call may do.
    pub annotations: Annotations,
}

impl Definition {
    /// `schema` is the JSON Schema of an object. Until told otherwise, a host assumes that a call may do anything.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        let mut schema = if let Value::Object(schema) = schema { schema } else { Map::new() };
        schema.entry("type").or_insert("object".into());
        let annotations =
            Annotations { read_only: false, destructive: true, idempotent: false, open_world: true };
        Self { name: name.into(), description: description.into(), schema, annotations }
    }

    /// Says that a call changes nothing.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self {
            annotations: Annotations {
                read_only: true,
                destructive: false,
                idempotent: true,
                ..self.annotations
            },
            ..self
        }
    }

    /// The schema, to be serialised with its required arguments first and in their order. Models write arguments in
    /// the order of the schema, and a `Map` may be sorted by name, which would put `new` before `old`.
    pub fn ordered_schema(&self) -> impl Serialize {
        Ordered(&self.schema)
    }

    pub(super) fn has_argument(&self, name: &str) -> bool {
        self.schema.get("properties").is_some_and(|properties| properties.get(name).is_some())
    }

    pub(super) fn with_cap(mut self, limits: &Limits) -> Self {
        let cap = format!("Default {}, at most {}.", limits.max_output_tokens, limits.token_ceiling);
        if let Value::Object(properties) = self.schema.entry("properties").or_insert(json!({})) {
            properties.entry(CAP).or_insert(json!({"type": "integer", "description": cap}));
        }
        self
    }
}

/// The arguments in `schema`, the required ones first.
pub(super) fn arguments_in_order(schema: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let required = schema.get("required").and_then(Value::as_array);
    let mut arguments: Vec<_> =
        schema.get("properties").and_then(Value::as_object).into_iter().flatten().collect();
    arguments.sort_by_key(|(name, _)| {
        required.and_then(|required| required.iter().position(|own| own == *name)).unwrap_or(usize::MAX)
    });
    arguments
}

struct Ordered<'a>(&'a Map<String, Value>);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        in_order(self.0, serializer)
    }
}

fn in_order<S: Serializer>(schema: &Map<String, Value>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(serde::Serialize)]
    #[serde(untagged)]
    enum Member<'a> {
        Arguments(#[serde(serialize_with = "as_map")] Vec<(&'a String, &'a Value)>),
        Other(&'a Value),
    }
    fn as_map<S: Serializer>(members: &[(&String, &Value)], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(members.iter().copied())
    }
    serializer.collect_map(schema.iter().map(|(key, value)| match key == "properties" && value.is_object() {
        true => (key, Member::Arguments(arguments_in_order(schema))),
        false => (key, Member::Other(value)),
    }))
}

/// What a call may do, in the terms of MCP's tool annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Annotations {
    /// It changes nothing.
    pub read_only: bool,
    /// It may overwrite or delete.
    pub destructive: bool,
    /// A second call with the same arguments has no further effect.
    pub idempotent: bool,
    /// It may reach beyond the roots.
    pub open_world: bool,
}

/// Which tools are offered besides those that only read. Parsed from text such as `exec,write`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allow {
    /// `exec` and `wait`. A command can do all that its user can, also outside the roots.
    pub exec: bool,
    /// `edit` and `write`.
    pub write: bool,
}

impl Allow {
    /// Every tool.
    pub const ALL: Self = Self { exec: true, write: true };
}

/// A word that names nothing that can be allowed.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot allow {0}: use exec (commands), write (edit and write) or secrets (files such as .env), joined by commas"
)]
pub struct AllowError(String);

/// All that an operator's `--allow` can say. Parsed from text such as `exec,write,secrets`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permissions {
    /// The tools on offer.
    pub tools: Allow,
    /// Whether the file tools open `.env`, private keys and the like.
    pub secrets: bool,
}

impl FromStr for Permissions {
    type Err = AllowError;

    fn from_str(text: &str) -> Result<Self, AllowError> {
        let mut allowed = Self::default();
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            match word.to_ascii_lowercase().as_str() {
                "exec" => allowed.tools.exec = true,
                "write" => allowed.tools.write = true,
                "secrets" => allowed.secrets = true,
                _ => return Err(AllowError(quoted(word))),
            }
        }
        Ok(allowed)
    }
}

impl FromStr for Allow {
    type Err = AllowError;

    fn from_str(text: &str) -> Result<Self, AllowError> {
        let Permissions { tools, secrets } = text.parse()?;
        if secrets { Err(AllowError("`secrets` as a tool".to_owned())) } else { Ok(tools) }
    }
}
