//! The user's own hooks, where our answer would undo theirs.
//!
//! Claude Code keeps the result of whichever hook ends last, so ours would undo one that redacts secrets. Gemini drops
//! what a hook adds to a result that we replace. What a hook will answer cannot be known, so we look for the name of
//! the field in its command and in the files that this names.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use super::places::on_path;
use super::{HostSettings, Places, SIGNATURE, read_value};

/// Enough for any script and for most programs.
const MOST_READ: u64 = 16 << 20;
/// What stands for a plugin's folder in its commands, on Claude Code and on Gemini.
const PLUGIN_VARIABLES: [&str; 2] = ["CLAUDE_PLUGIN_ROOT", "extensionPath"];

impl HostSettings {
    /// The settings file, or the plugin's, with a hook for `event` and `tool` that seems to answer with one of these fields.
    pub(crate) fn hook_that_sets(&self, event: &str, tool: &str, fields: &[&str]) -> Option<PathBuf> {
        let places = self.places()?;
        let holds = |bytes: &[u8], word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
        let names_one =
            |bytes: &[u8]| fields.iter().any(|field| holds(bytes, field)) && !holds(bytes, SIGNATURE);
        let sets = |hook: &Value, places: &Places| {
            let command = hook["command"].as_str().unwrap_or_default();
            let files = files_of(command, places);
            names_one(command.as_bytes()) || files.iter().flat_map(fs::read).any(|bytes| names_one(&bytes))
        };
        let applies = |groups: &Value, places: &Places| {
            groups.as_array().into_iter().flatten().any(|group| {
                matches(group["matcher"].as_str().unwrap_or_default(), tool)
                    && group["hooks"].as_array().into_iter().flatten().any(|hook| sets(hook, places))
            })
        };
        let in_plugin = |folder: PathBuf| {
            let root = folder.to_string_lossy();
            let places =
                PLUGIN_VARIABLES.iter().fold(places.clone(), |all, name| all.with_variable(name, &root));
            let applies =
                |hooks: &Value| applies(&hooks["hooks"][event], &places) || applies(&hooks[event], &places);
            hooks_of_plugin(&folder).into_iter().find(|(_, hooks)| applies(hooks)).map(|(file, _)| file)
        };
        let keys = ["hooks", event];
        let in_settings = self.all(&keys).find(|(_, groups)| applies(groups, places));
        (in_settings.map(|(file, _)| file.to_owned()))
            .or_else(|| self.host.adapter().plugin_folders(self, places).into_iter().find_map(in_plugin))
    }
}

/// A plugin's hooks, each with its file. Its manifest may hold more, or name further files.
fn hooks_of_plugin(folder: &Path) -> Vec<(PathBuf, Value)> {
    let manifest = folder.join(".claude-plugin/plugin.json");
    let mut declared = match read_value(&manifest)["hooks"].clone() {
        Value::Array(all) => all,
        one => vec![one],
    };
    declared.push("hooks/hooks.json".into());
    let read = |hooks: Value| match hooks.as_str() {
        Some(file) => (folder.join(file), read_value(&folder.join(file))),
        None => (manifest.clone(), hooks),
    };
    declared.into_iter().map(read).collect()
}

/// A matcher that is no pattern, such as `*`, counts as a match.
fn matches(matcher: &str, tool: &str) -> bool {
    matcher.is_empty()
        || matcher == tool
        || Regex::new(matcher).map_or(true, |pattern| pattern.is_match(tool))
}

/// The files that a command's words name.
fn files_of(command: &str, places: &Places) -> Vec<PathBuf> {
    let path_of = |word: String| {
        let (start, rest) = word.split_once('/').unwrap_or(("", &word));
        let folder = match start.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
            _ if start == "~" => places.home.clone(),
            Some(name) => places.variable(name).map_or_else(|| places.project.clone(), PathBuf::from),
            None if word.contains('/') => return places.project.join(&word),
            None => on_path(&word)
                .next()
                .and_then(|path| Some(path.parent()?.into()))
                .unwrap_or(places.project.clone()),
        };
        folder.join(rest)
    };
    let is_small =
        |path: &Path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= MOST_READ);
    shlex::split(command).unwrap_or_default().into_iter().map(path_of).filter(|path| is_small(path)).collect()
}
