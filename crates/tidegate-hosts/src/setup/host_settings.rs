//! Reading a host's own settings, for its caps and for what would keep our route off.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Places;
use super::document::{Document, Format, Keys};
use crate::Host;

/// A host's settings as they stand in the project. They are read when they are first asked for.
pub(crate) struct HostSettings {
    pub(super) host: Host,
    places: OnceCell<Option<Places>>,
    /// A later one overrides an earlier one.
    layers: OnceCell<Vec<(PathBuf, Value)>>,
}

/// All that a JSON or TOML file holds, or null if it is missing or does not parse.
pub(crate) fn read_value(path: &Path) -> Value {
    fs::read_to_string(path).map_or(Value::Null, |text| parse_value(Format::of(path), &text))
}

/// The same for JSON that is given in place.
pub(crate) fn json_value(text: &str) -> Value {
    parse_value(Format::Json, text)
}

/// The same for TOML.
pub(crate) fn toml_value(text: &str) -> Value {
    parse_value(Format::Toml, text)
}

fn parse_value(format: Format, text: &str) -> Value {
    Document::parse(format, text).ok().and_then(|document| document.get(&[])).unwrap_or_default()
}

impl HostSettings {
    pub(crate) fn new(host: Host, places: Places) -> Self {
        Self { places: Some(places).into(), ..Self::of_user(host) }
    }

    /// Those that come from these sources, of which a later one overrides an earlier one.
    pub(crate) fn of_layers(host: Host, places: Places, layers: Vec<(PathBuf, Value)>) -> Self {
        Self { layers: layers.into(), ..Self::new(host, places) }
    }

    /// Those in force for this process, which the host or one of its commands has started.
    pub(crate) fn of_user(host: Host) -> Self {
        Self { host, places: OnceCell::new(), layers: OnceCell::new() }
    }

    pub(crate) fn places(&self) -> Option<&Places> {
        self.places
            .get_or_init(|| Places::of_user().inspect_err(|error| tracing::warn!(%error)).ok())
            .as_ref()
    }

    fn layers(&self) -> &[(PathBuf, Value)] {
        self.layers.get_or_init(|| {
            let adapter = self.host.adapter();
            let files = self.places().map(|places| adapter.settings_files(places)).unwrap_or_default();
            let inline = adapter
                .settings_variable()
                .and_then(|name| Some((PathBuf::from(name), json_value(&self.variable(name)?))));
            files.into_iter().map(|path| (path.clone(), read_value(&path))).chain(inline).collect()
        })
    }

    /// Each file that makes this setting, with its value. The one in force comes first.
    pub(crate) fn all<'a>(&'a self, keys: Keys<'a>) -> impl Iterator<Item = (&'a Path, &'a Value)> {
        self.layers().iter().rev().filter_map(move |(path, layer)| {
            Some((path.as_path(), keys.iter().try_fold(layer, |value, key| value.get(key))?))
        })
    }

    pub(crate) fn get<'a>(&'a self, keys: Keys<'a>) -> &'a Value {
        self.all(keys).next().map_or(&Value::Null, |(_, value)| value)
    }

    /// The file that gives the setting this value, if that is the one in force.
    pub(crate) fn file_that_sets<'a>(&'a self, keys: Keys<'a>, wanted: bool) -> Option<&'a Path> {
        self.all(keys).next().filter(|(_, value)| **value == wanted).map(|(path, _)| path)
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        self.places()?.variable(name)
    }

    /// Whether a variable that is a switch is on.
    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.variable(name).is_some_and(|value| means_on(&value))
    }
}

pub(crate) fn means_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&&*value.to_lowercase())
}
