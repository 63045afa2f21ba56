//! `init`: putting the hook and the shim into a host's settings, and taking them out again.

mod document;
mod host_settings;
mod other_hooks;
mod places;
mod plan;
mod receipts;
mod route;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::Host;
use document::{Document, Format, Keys};
pub(crate) use host_settings::{HostSettings, json_value, means_on, read_value, toml_value};
pub use places::Places;
pub(crate) use places::on_path;
pub use plan::Plan;
use plan::{Change, read};
use receipts::{Receipt, Receipts};
pub(crate) use route::{Edit, Route, SettingsFile};
use route::{SIGNATURE, Script};

/// Why a host's settings were left as they are.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A file cannot be read, parsed or written.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// Someone else has made a setting that we need.
    #[error(
        "{place} already sets {key} to {value}, and tidegate does not replace that. Remove it and try again"
    )]
    Taken {
        /// The file, or the environment.
        place: String,
        /// The setting.
        key: String,
        /// Its value.
        value: String,
    },
    /// Something that every setup needs is not there.
    #[error("cannot find {0}")]
    Missing(&'static str),
}

impl SetupError {
    fn file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }
}

/// Whose settings are changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The user's, for every project.
    User,
    /// One project's.
    Project,
}

/// One host's settings in one scope.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    pub(crate) host: Host,
    pub(crate) scope: Scope,
    pub(crate) places: &'a Places,
}

const RECEIPTS: &str = "receipts.json";

fn parse(path: &Path, text: Option<&str>) -> Result<Document, SetupError> {
    Document::parse(Format::of(path), text.unwrap_or_default())
        .map_err(|problem| SetupError::file(path, problem))
}

impl<'a> Setup<'a> {
    /// Nothing is read until a plan is asked for.
    pub fn new(host: Host, scope: Scope, places: &'a Places) -> Self {
        Self { host, scope, places }
    }

    /// The same host's setup for the user.
    pub(crate) fn of_user(&self) -> Self {
        Self { scope: Scope::User, ..*self }
    }

    /// Whether a setting names one of our scripts.
    pub(crate) fn is_ours(&self, value: &Value) -> bool {
        value.as_str().is_some_and(|path| Path::new(path).starts_with(&self.places.scripts))
    }

    /// Refuses if the file or the environment gives someone else a setting that we need.
    fn check_free(&self, file: &SettingsFile, document: &Document) -> Result<(), SetupError> {
        for edit in &file.edits {
            let Edit::Require(keys, _) = edit else { continue };
            let variable = keys.last().filter(|key| !key.contains(char::is_lowercase));
            let inherited =
                variable.and_then(|name| Some((name.to_string(), self.places.variable(name)?.into())));
            let found = [
                (file.path.display().to_string(), document.get(keys).map(|value| (keys.join("."), value))),
                ("the environment".to_owned(), inherited),
            ];
            for (place, setting) in found {
                let is_theirs = |value: &Value| !self.is_ours(value) && value != "" && !value.is_null();
                if let Some((key, value)) = setting.filter(|(_, value)| is_theirs(value)) {
                    return Err(SetupError::Taken { place, key, value: value.to_string() });
                }
            }
        }
        Ok(())
    }

    /// The changes that put tidegate into the host, or bring it up to date. There are none if it is there already.
    pub fn install(&self) -> Result<Plan, SetupError> {
        if self.scope == Scope::Project {
            // A project's setting would override the user's.
            for file in self.of_user().route().settings {
                self.check_free(&file, &parse(&file.path, read(&file.path)?.as_deref())?)?;
            }
        }
        let route = self.route();
        let restart = format!("Start {} again to use it; `tidegate doctor` checks it.", self.host);
        let mut plan =
            Plan { changes: Vec::new(), advice: [restart].into_iter().chain(route.advice).collect() };
        let scripts = route.scripts.into_iter().map(|script| (script, 0o755));
        for (Script { path, text }, mode) in scripts.chain(route.plugin.map(|plugin| (plugin, 0o644))) {
            let summary = match read(&path)? {
                Some(old) if old == text => continue,
                Some(old) if !old.contains(SIGNATURE) => {
                    return Err(SetupError::file(&path, "this file is someone else's"));
                }
                Some(_) => "~ brought up to date",
                None => "+ a new script",
            };
            plan.changes.push(Change { path, text: Some(text), mode, summary: vec![summary.to_owned()] });
        }
        let (mut receipts, mut edited) = (Receipts::read(&self.script(RECEIPTS)), Vec::new());
        for file in route.settings {
            let (current, receipt) = (read(&file.path)?, receipts.files.get(&file.path));
            let mut document = parse(&file.path, current.as_deref())?;
            self.check_free(&file, &document)?;
            let summary = self.apply(&file, &mut document, receipt)?;
            if summary.is_empty() {
                continue;
            }
            let before = self.without_us(&file, current, receipt)?.0;
            let text = if file.edits.iter().all(|edit| matches!(edit, Edit::Withdraw(_))) {
                receipts.files.remove(&file.path);
                before
            } else {
                receipts.files.insert(file.path.clone(), Receipt { before, after: document.text() });
                Some(document.text())
            };
            edited.push(Change { path: file.path, text, mode: 0o600, summary });
        }
        plan.changes.extend(receipts.change(self.script(RECEIPTS))?.into_iter().chain(edited));
        Ok(plan)
    }

    /// Makes the edits that are still due, and lists them.
    fn apply(
        &self,
        file: &SettingsFile,
        document: &mut Document,
        receipt: Option<&Receipt>,
    ) -> Result<Vec<String>, SetupError> {
        let (mut summary, command) = (Vec::new(), self.hook_command());
        let invalid = |problem| SetupError::file(&file.path, problem);
        for edit in &file.edits {
            match edit {
                Edit::Require(keys, value) if document.get(keys).as_ref() == Some(value) => (),
                Edit::Default(keys, _) if document.get(keys).is_some() => (),
                Edit::Require(keys, value) | Edit::Default(keys, value) => {
                    document.set(keys, value).map_err(invalid)?;
                    summary.push(format!("+ {} = {value}", keys.join(".")));
                }
                Edit::Hook(event) if document.find_hook(event, &command).is_some() => (),
                Edit::Hook(event) => {
                    let group = json!({ "hooks": [{ "type": "command", "command": command }] });
                    document.push(&["hooks", event], &group).map_err(invalid)?;
                    summary.push(format!("+ hooks.{event}: {}", Value::from(&*command)));
                }
                Edit::Leave(_) => (),
                Edit::Withdraw(keys) => summary.extend(self.withdraw(file, keys, document, receipt)?),
            }
        }
        Ok(summary)
    }

    /// Removes a setting if `init` made it, and says so.
    fn withdraw(
        &self,
        file: &SettingsFile,
        keys: Keys,
        document: &mut Document,
        receipt: Option<&Receipt>,
    ) -> Result<Option<String>, SetupError> {
        let Some(found) = document.get(keys) else { return Ok(None) };
        let value_in = |text: Option<&str>| Ok::<_, SetupError>(parse(&file.path, text)?.get(keys));
        let we_added = match receipt {
            Some(Receipt { before, after }) => {
                value_in(before.as_deref())?.is_none() && value_in(Some(after))?.as_ref() == Some(&found)
            }
            None => false,
        };
        Ok((we_added || self.is_ours(&found)).then(|| {
            document.remove(keys);
            format!("- {}", keys.join("."))
        }))
    }

    /// The changes that take tidegate out again. Our scripts stay, since a running host still calls them.
    pub fn undo(&self) -> Result<Plan, SetupError> {
        let (route, mut plan) = (self.route(), Plan::default());
        let mut receipts = Receipts::read(&self.script(RECEIPTS));
        for file in route.settings {
            let receipt = receipts.files.remove(&file.path);
            let (text, summary) = self.without_us(&file, read(&file.path)?, receipt.as_ref())?;
            if !summary.is_empty() {
                plan.changes.push(Change { path: file.path, text, mode: 0o600, summary });
            }
        }
        if let Some(Script { path, .. }) = route.plugin
            && read(&path)?.is_some_and(|text| text.contains(SIGNATURE))
        {
            plan.changes.push(Change { path, text: None, mode: 0, summary: vec!["- removed".to_owned()] });
        }
        plan.changes.extend(receipts.change(self.script(RECEIPTS))?);
        Ok(plan)
    }

    /// A file's text without our settings, and what that takes out. If nobody has edited it since `init`, that
    /// is the text from before.
    fn without_us(
        &self,
        file: &SettingsFile,
        current: Option<String>,
        receipt: Option<&Receipt>,
    ) -> Result<(Option<String>, Vec<String>), SetupError> {
        let (mut document, mut summary) = (parse(&file.path, current.as_deref())?, Vec::new());
        for edit in &file.edits {
            if let Edit::Require(keys, _)
            | Edit::Default(keys, _)
            | Edit::Leave(keys)
            | Edit::Withdraw(keys) = edit
            {
                summary.extend(self.withdraw(file, keys, &mut document, receipt)?);
            }
        }
        let events = document.remove_hook(&self.hook_command());
        summary.extend(events.iter().map(|event| format!("- hooks.{event}: our entry")));
        let text = match receipt {
            Some(receipt) if current.as_ref() == Some(&receipt.after) => receipt.before.clone(),
            _ if summary.is_empty() => current,
            _ => Some(document.text()),
        };
        Ok((text, summary))
    }

    /// Whether the host's settings name a script of ours, or its folder holds our plugin.
    pub(crate) fn is_installed(&self) -> Result<bool, SetupError> {
        let route = self.route();
        let plugin = route.plugin.map(|plugin| read(&plugin.path)).transpose()?.flatten();
        let mut found = plugin.is_some_and(|text| text.contains(SIGNATURE));
        for file in route.settings {
            found |= !self.without_us(&file, read(&file.path)?, None)?.1.is_empty();
        }
        Ok(found)
    }

    /// The place of our hook in a settings file: its group's among those of the event, and its own in the group.
    pub(crate) fn find_hook(&self, path: &Path, event: &str) -> Option<(usize, usize)> {
        parse(path, read(path).ok()?.as_deref()).ok()?.find_hook(event, &self.hook_command())
    }
}
