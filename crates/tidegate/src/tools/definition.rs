//! What a tool is: its arguments, its description and its work, each stated once.

use std::str::FromStr;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::error::{ToolError, brief, quoted};
use super::{Context, Reply};
use crate::Limits;

/// The argument that every tool takes.
pub(crate) const CAP: &str = "max_output_tokens";

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Definition {
    /// The name to call it by.
    pub name: &'static str,
    /// What it does, with the limits in force.
    pub description: String,
    /// The JSON Schema of its arguments, in the subset that every provider accepts.
    pub schema: Map<String, Value>,
    /// What a call may do.
    pub annotations: Annotations,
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

    pub(crate) fn admits(self, access: Access) -> bool {
        match access {
            Access::Read => true,
            Access::Write => self.write,
            Access::Exec => self.exec,
        }
    }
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

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    Exec,
}

/// The arguments of one tool. The doc comments of the fields are what the model reads.
pub(crate) trait Tool: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const ACCESS: Access = Access::Read;
    const IDEMPOTENT: bool = matches!(Self::ACCESS, Access::Read);

    fn describe(limits: &Limits) -> String;

    fn run(self, context: &Context) -> Result<Reply, ToolError>;
}

/// A [`Tool`] without its type.
pub(crate) struct Entry {
    pub name: &'static str,
    pub access: Access,
    pub define: fn(&Limits) -> Definition,
    pub call: fn(Map<String, Value>, &Context) -> Result<Reply, ToolError>,
}

impl Entry {
    pub const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            access: T::ACCESS,
            define: define::<T>,
            call: |arguments, context| parse::<T>(arguments)?.run(context),
        }
    }
}

fn define<T: Tool>(limits: &Limits) -> Definition {
    let derived = SchemaSettings::default().into_generator().into_root_schema_for::<T>().to_value();
    let mut properties = Map::new();
    for (name, property) in derived["properties"].as_object().into_iter().flatten() {
        // An optional argument is derived as `[type, "null"]`, which some providers refuse.
        let mut plain = json!({ "type": property["type"].get(0).unwrap_or(&property["type"]) });
        if let Some(description) = property.get("description") {
            plain["description"] = description.clone();
        }
        properties.insert(name.clone(), plain);
    }
    let cap =
        format!("Cap on the result: default {}, at most {}.", limits.max_output_tokens, limits.token_ceiling);
    properties.insert(CAP.to_owned(), json!({ "type": "integer", "description": cap }));
    let mut schema =
        Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    schema.extend(derived.get("required").map(|required| ("required".to_owned(), required.clone())));
    let annotations = Annotations {
        read_only: T::ACCESS == Access::Read,
        destructive: T::ACCESS != Access::Read,
        idempotent: T::IDEMPOTENT,
        open_world: T::ACCESS == Access::Exec,
    };
    Definition { name: T::NAME, description: T::describe(limits), schema, annotations }
}

fn parse<T: Tool>(arguments: Map<String, Value>) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let cause = brief(&error.inner().to_string()).replace("expected u64", "expected a whole number");
        let field = error.path().to_string();
        let field = if field == "." || cause.starts_with("unknown") { String::new() } else { field + ": " };
        ToolError::new(format!("{field}{cause}; correct the arguments and call {} again", T::NAME))
    })
}

/// Some models fill every optional argument that they do not want with an empty string.
pub(crate) fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.is_empty())
}
