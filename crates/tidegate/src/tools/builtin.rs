//! The tools that every toolbox has. Each is a struct of its arguments, from which its schema is derived.

use std::marker::PhantomData;
use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::definition::arguments_in_order;
use super::{
    Allow, Annotations, Context, Definition, Effect, Reply, Tool, ToolError, edit, exec, find, read, recall,
};
use crate::Limits;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    Exec,
}

impl Access {
    pub fn is_within(self, allow: Allow) -> bool {
        match self {
            Self::Read => true,
            Self::Write => allow.write,
            Self::Exec => allow.exec,
        }
    }
}

/// The arguments of one tool. The doc comments of the fields are what the model reads.
pub(super) trait Builtin: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const ACCESS: Access = Access::Read;
    const IDEMPOTENT: bool = matches!(Self::ACCESS, Access::Read);

    fn describe(limits: &Limits) -> String;

    fn effect(arguments: &Value) -> Effect {
        match Self::ACCESS {
            Access::Read => {
                // Pages of one thing agree, and different questions do not.
                let mut asked = arguments.as_object().cloned().unwrap_or_default();
                asked.retain(|name, value| !matches!(name.as_str(), "lines" | "bytes") && !value.is_null());
                asked.sort_keys();
                Effect::Reads(format!("{} {}", Self::NAME, Value::Object(asked)))
            }
            Access::Write => {
                Effect::Writes(arguments["path"].as_str().map(str::to_owned).into_iter().collect())
            }
            Access::Exec => Effect::Other,
        }
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError>;
}

pub(super) fn all() -> [(Arc<dyn Tool>, Access); 8] {
    fn of<T: Builtin>() -> (Arc<dyn Tool>, Access) {
        (Arc::new(Typed::<T>(PhantomData)), T::ACCESS)
    }
    [
        of::<read::Read>(),
        of::<find::Search>(),
        of::<find::List>(),
        of::<recall::Recall>(),
        of::<exec::Exec>(),
        of::<exec::Wait>(),
        of::<edit::Edit>(),
        of::<edit::Write>(),
    ]
}

struct Typed<T>(PhantomData<fn() -> T>);

impl<T: Builtin> Tool for Typed<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn definition(&self, limits: &Limits) -> Definition {
        let derived = SchemaSettings::default().into_generator().into_root_schema_for::<T>();
        let mut properties = Map::new();
        for (name, property) in derived.as_object().map(arguments_in_order).unwrap_or_default() {
            // An optional argument is derived as `[type, "null"]`, which some providers refuse.
            let mut plain = json!({ "type": property["type"].get(0).unwrap_or(&property["type"]) });
            for key in ["items", "description"] {
                property.get(key).inspect(|value| plain[key] = (*value).clone());
            }
            properties.insert(name.clone(), plain);
        }
        let mut schema = json!({"type": "object", "properties": properties});
        derived.get("required").inspect(|required| schema["required"] = (*required).clone());
        let annotations = Annotations {
            read_only: T::ACCESS == Access::Read,
            destructive: T::ACCESS != Access::Read,
            idempotent: T::IDEMPOTENT,
            open_world: T::ACCESS == Access::Exec,
        };
        Definition { annotations, ..Definition::new(T::NAME, T::describe(limits), schema) }
    }

    fn effect(&self, arguments: &Value) -> Effect {
        T::effect(arguments)
    }

    fn subject(&self, arguments: &Value) -> String {
        let telling = ["cmd", "job", "id", "pattern", "path", "lines", "symbol"].into_iter();
        telling.filter_map(|name| arguments[name].as_str()).collect::<Vec<_>>().join(" ")
    }

    fn call(&self, mut arguments: Value, context: &Context) -> Result<Reply, ToolError> {
        if let Value::Object(arguments) = &mut arguments {
            arguments.retain(|_, value| !value.is_null());
            for value in arguments.values_mut().filter(|value| value.is_f64()) {
                *value = whole_number(value).map_or_else(|| value.clone(), Value::from);
            }
        }
        context.parse::<T>(arguments)?.run(context)
    }
}

/// Some providers send every number with a fraction, which JSON Schema counts as an integer if it is zero.
pub(super) fn whole_number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| {
        value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|whole| whole as u64)
    })
}

/// Some models fill every optional argument that they do not want with an empty string.
pub(super) fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.is_empty())
}

/// They fill a number with 0.
pub(super) fn given_count<T: Default + PartialEq>(argument: Option<T>) -> Option<T> {
    argument.filter(|count| *count != T::default())
}
