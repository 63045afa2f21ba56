//! Editing a settings file in place, with its comments, order and layout.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, TableLike};

/// The keys that lead to a setting.
pub(crate) type Keys<'a> = &'a [&'a str];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Json,
    Toml,
    Dotenv,
}

impl Format {
    pub(super) fn of(path: &Path) -> Self {
        match path.extension() {
            _ if path.ends_with(".env") => Self::Dotenv,
            Some(extension) if extension == "toml" => Self::Toml,
            _ => Self::Json,
        }
    }
}

enum Tree {
    Json(CstRootNode),
    Toml(DocumentMut),
    Dotenv(Vec<String>),
}

pub(super) struct Document {
    tree: Tree,
    bom: bool,
    crlf: bool,
}

fn not_a(kind: &str, keys: Keys) -> String {
    format!("`{}` is not {kind}", keys.join("."))
}

impl Document {
    pub(super) fn parse(format: Format, text: &str) -> Result<Self, String> {
        let (bom, crlf) = (text.starts_with('\u{feff}'), text.contains("\r\n"));
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let tree = match format {
            Format::Json => {
                let text = if text.trim().is_empty() { "{}\n" } else { &text };
                // What no host reads must not pass for sound.
                let options = ParseOptions {
                    allow_missing_commas: false,
                    allow_loose_object_property_names: false,
                    allow_single_quoted_strings: false,
                    ..ParseOptions::default()
                };
                let root = CstRootNode::parse(text, &options).map_err(|error| error.to_string())?;
                root.object_value_or_create().ok_or("it does not hold a JSON object")?;
                Tree::Json(root)
            }
            Format::Toml => {
                Tree::Toml(text.parse().map_err(|error: toml_edit::TomlError| error.to_string())?)
            }
            Format::Dotenv => Tree::Dotenv(text.lines().map(str::to_owned).collect()),
        };
        Ok(Self { tree, bom, crlf })
    }

    pub(super) fn text(&self) -> String {
        let text = match &self.tree {
            Tree::Json(root) => root.to_string(),
            Tree::Toml(document) => document.to_string(),
            Tree::Dotenv(lines) => lines.iter().flat_map(|line| [line, "\n"]).collect(),
        };
        let text = if self.crlf { text.replace('\n', "\r\n") } else { text };
        if self.bom { format!("\u{feff}{text}") } else { text }
    }

    pub(super) fn get(&self, keys: Keys) -> Option<Value> {
        match &self.tree {
            Tree::Json(root) => keys
                .iter()
                .try_fold(root.to_serde_value()?, |mut value, key| Some(value.get_mut(key)?.take())),
            Tree::Toml(document) => {
                keys.iter().try_fold(document.as_item(), |item, key| item.get(key)).map(toml_value)
            }
            Tree::Dotenv(lines) => {
                lines.iter().rev().find_map(|line| assigned(line, keys.first()?)).map(Value::from)
            }
        }
    }

    /// Sets a string or a boolean.
    pub(super) fn set(&mut self, keys: Keys, value: &Value) -> Result<(), String> {
        let (last, parents) = keys.split_last().expect("a setting has a key");
        match &mut self.tree {
            Tree::Json(root) => {
                let object = json_object(root, parents)?;
                match object.get(last) {
                    Some(property) => property.set_value(input(value)),
                    None => drop(object.append(last, input(value))),
                }
            }
            Tree::Toml(document) => {
                let mut table: &mut dyn TableLike = document.as_table_mut();
                for (depth, key) in parents.iter().enumerate() {
                    if !table.contains_key(key) {
                        let mut new = toml_edit::Table::new();
                        new.set_implicit(true);
                        table.insert(key, Item::Table(new));
                    }
                    table = table
                        .get_mut(key)
                        .and_then(Item::as_table_like_mut)
                        .ok_or_else(|| not_a("a table", &keys[..=depth]))?;
                }
                table.insert(
                    last,
                    value.as_bool().map_or_else(
                        || toml_edit::value(value.as_str().unwrap_or_default()),
                        toml_edit::value,
                    ),
                );
            }
            Tree::Dotenv(lines) => {
                let value = value.as_str().unwrap_or_default();
                let quote = ['\'', '`']
                    .into_iter()
                    .find(|&quote| !value.contains(quote))
                    .ok_or("the path cannot be quoted")?;
                lines.retain(|line| assigned(line, last).is_none());
                lines.push(format!("{last}={quote}{value}{quote}"));
            }
        }
        Ok(())
    }

    /// Removes a setting, and the tables that it leaves empty.
    pub(super) fn remove(&mut self, keys: Keys) {
        let Some((last, parents)) = keys.split_last() else { return };
        let emptied = match &mut self.tree {
            Tree::Json(root) => json_object(root, parents).is_ok_and(|object| {
                object.get(last).into_iter().for_each(|property| property.remove());
                object.properties().is_empty() && !object.children().iter().any(|child| child.is_comment())
            }),
            Tree::Toml(document) => {
                let parent = parents.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key));
                parent
                    .and_then(Item::as_table_like_mut)
                    .is_some_and(|table| table.remove(last).is_some() && table.is_empty())
            }
            Tree::Dotenv(lines) => return lines.retain(|line| assigned(line, last).is_none()),
        };
        if emptied {
            self.remove(parents);
        }
    }

    /// Adds to a list in a JSON file.
    pub(super) fn push(&mut self, keys: Keys, value: &Value) -> Result<(), String> {
        let (Tree::Json(root), Some((last, parents))) = (&self.tree, keys.split_last()) else {
            return Err(not_a("a list", keys));
        };
        json_object(root, parents)?
            .array_value_or_create(last)
            .ok_or_else(|| not_a("a list", keys))?
            .append(input(value));
        Ok(())
    }

    /// Where the hook with this command stands: its group's place among those of the event, and its own in the group.
    pub(super) fn find_hook(&self, event: &str, command: &str) -> Option<(usize, usize)> {
        self.get(&["hooks", event])?.as_array()?.iter().enumerate().find_map(|(at, group)| {
            Some((at, group["hooks"].as_array()?.iter().position(|hook| hook["command"] == command)?))
        })
    }

    /// Takes the hook with this command out of every group, with the groups and events that this empties. Gives the
    /// events that had it.
    pub(super) fn remove_hook(&mut self, command: &str) -> Vec<String> {
        let all = self.get(&["hooks"]).unwrap_or_default();
        let mut events: Vec<_> = all.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
        events.retain(|event| self.find_hook(event, command).is_some());
        for event in &events {
            while let Some(place) = self.find_hook(event, command)
                && self.remove_hook_at(event, place).is_some()
            {}
        }
        events
    }

    fn remove_hook_at(&mut self, event: &str, (group, hook): (usize, usize)) -> Option<()> {
        let Tree::Json(root) = &self.tree else { return None };
        let groups = json_object(root, &["hooks"]).ok()?.array_value(event)?;
        let group = groups.elements().into_iter().nth(group)?;
        let hooks = group.as_object()?.array_value("hooks")?.elements();
        let ours = if hooks.len() == 1 { group } else { hooks.into_iter().nth(hook)? };
        ours.remove();
        if groups.elements().is_empty() {
            self.remove(&["hooks", event]);
        }
        Some(())
    }
}

fn toml_value(item: &Item) -> Value {
    let list = |items: Vec<Item>| items.iter().map(toml_value).collect();
    if let Some(table) = item.as_table_like() {
        table.iter().map(|(key, item)| (key, toml_value(item))).collect()
    } else if let Some(array) = item.as_array() {
        list(array.iter().cloned().map(Item::Value).collect())
    } else if let Some(tables) = item.as_array_of_tables() {
        list(tables.iter().cloned().map(Item::Table).collect())
    } else {
        let plain = item.as_str().map(Value::from).or(item.as_bool().map(Value::from));
        plain.or(item.as_integer().map(Value::from)).unwrap_or_else(|| item.type_name().into())
    }
}

/// The object at `keys`, which is made if it is missing.
fn json_object(root: &CstRootNode, keys: Keys) -> Result<CstObject, String> {
    keys.iter().enumerate().try_fold(root.object_value_or_set(), |object, (depth, key)| {
        object.object_value_or_create(key).ok_or_else(|| not_a("an object", &keys[..=depth]))
    })
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

/// What a line of a `.env` file assigns to `name`.
fn assigned<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let (key, value) = line.split_once('=')?;
    (key.trim().trim_start_matches("export ").trim() == name)
        .then(|| value.trim().trim_matches(['\'', '"', '`']))
}
