//! `init`: putting the shim and the hook into a host's settings, and taking them out again.

mod document;
mod places;
mod plan;
mod route;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Host;
use document::{Document, Format, Keys};
pub use places::Places;
pub use plan::Plan;
use plan::{Change, read};
use route::{SIGNATURE, Settings, Wish};

/// Why a host's settings were left as they are.
#[derive(Debug, thiserror::Error)]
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

const RECEIPTS_VERSION: u32 = 1;

/// Each settings file before and after `init`, so that it can be put back byte for byte.
#[derive(Serialize, Deserialize)]
struct Receipts {
    version: u32,
    files: BTreeMap<PathBuf, Receipt>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    before: Option<String>,
    after: String,
}

/// One host's settings in one scope.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    pub(crate) host: Host,
    pub(crate) scope: Scope,
    pub(crate) places: &'a Places,
    pub(crate) bound_shell: bool,
}

fn parse(file: &Settings, text: Option<&str>) -> Result<Document, SetupError> {
    Document::parse(file.format, text.unwrap_or_default())
        .map_err(|problem| SetupError::file(&file.path, problem))
}

fn has_hook(document: &Document, event: &str, entry: &Value) -> bool {
    document
        .get(&["hooks", event])
        .is_some_and(|list| list.as_array().is_some_and(|list| list.contains(entry)))
}

impl<'a> Setup<'a> {
    /// Nothing is read until a plan is asked for.
    pub fn new(host: Host, scope: Scope, places: &'a Places) -> Self {
        Self { host, scope, places, bound_shell: false }
    }

    /// On Codex, bounds the shell's output instead of passing it through. Other hosts always bound it.
    pub fn bound_shell(self, bound: bool) -> Self {
        Self { bound_shell: bound && self.host == Host::Codex, ..self }
    }

    fn is_ours(&self, value: &Value) -> bool {
        value.as_str().is_some_and(|path| Path::new(path).starts_with(&self.places.scripts))
    }

    fn refuse_if_taken(
        &self,
        place: &str,
        keys: Keys,
        found: Option<Value>,
        ours: &Value,
    ) -> Result<(), SetupError> {
        match found.filter(|found| found != ours && !self.is_ours(found) && found != "" && !found.is_null()) {
            Some(found) => Err(SetupError::Taken {
                place: place.to_owned(),
                key: keys.join("."),
                value: found.to_string(),
            }),
            None => Ok(()),
        }
    }

    fn check_claims(&self, file: &Settings, document: &Document) -> Result<(), SetupError> {
        file.wishes.iter().try_for_each(|wish| {
            let Wish::Claim(keys, ours) = wish else { return Ok(()) };
            self.refuse_if_taken(&file.path.display().to_string(), keys, document.get(keys), ours)?;
            let variable = keys.last().filter(|key| !key.contains(char::is_lowercase));
            let Some(&name) = variable else { return Ok(()) };
            self.refuse_if_taken(
                "the environment",
                &[name],
                self.places.variable(name).map(Value::from),
                ours,
            )
        })
    }

    /// The changes that put tidegate into the host. There are none if it is there already.
    pub fn install(&self) -> Result<Plan, SetupError> {
        for file in self.overridden() {
            self.check_claims(&file, &parse(&file, read(&file.path)?.as_deref())?)?;
        }
        let route = self.route();
        let mut plan = Plan { changes: Vec::new(), advice: self.advice() };
        let plugin = route.plugin.map(|(path, text)| (path, text, 0o644));
        for (path, text, mode) in
            route.scripts.into_iter().map(|(path, text)| (path, text, 0o755)).chain(plugin)
        {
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
        let (mut receipts, mut edits) = (self.receipts(), Vec::new());
        for file in &route.settings {
            let current = read(&file.path)?;
            let mut document = parse(file, current.as_deref())?;
            self.check_claims(file, &document)?;
            let summary =
                grant(file, &mut document).map_err(|problem| SetupError::file(&file.path, problem))?;
            if !summary.is_empty() {
                let before = self.without_us(file, current, receipts.files.get(&file.path))?.0;
                receipts.files.insert(file.path.clone(), Receipt { before, after: document.text() });
                edits.push(Change {
                    path: file.path.clone(),
                    text: Some(document.text()),
                    mode: 0o600,
                    summary,
                });
            }
        }
        if !edits.is_empty() {
            plan.changes.push(self.keep(&receipts, "+ a copy of the settings, for --undo")?);
        }
        plan.changes.extend(edits);
        Ok(plan)
    }

    /// The changes that take tidegate out again. Our scripts stay, since a running host still calls them.
    pub fn undo(&self) -> Result<Plan, SetupError> {
        let (route, mut receipts, mut plan) = (self.route(), self.receipts(), Plan::default());
        let kept = receipts.files.len();
        // A project without a .env of its own uses the user's, whose setting may be the user's route.
        let user = Setup { scope: Scope::User, ..*self };
        let shares_env = self.scope == Scope::Project
            && self.host == Host::Gemini
            && user.setting(&["hooks", "AfterTool"]).is_some();
        let is_users = |file: &&Settings| {
            shares_env
                && file.format == Format::Dotenv
                && user.route().settings.iter().any(|own| own.path == file.path)
        };
        for file in route.settings.iter().filter(|file| !is_users(file)) {
            let (text, summary) =
                self.without_us(file, read(&file.path)?, receipts.files.remove(&file.path).as_ref())?;
            if !summary.is_empty() {
                plan.changes.push(Change { path: file.path.clone(), text, mode: 0o600, summary });
            }
        }
        if let Some((path, _)) = route.plugin
            && read(&path)?.is_some_and(|text| text.contains(SIGNATURE))
        {
            plan.changes.push(Change { path, text: None, mode: 0, summary: vec!["- removed".to_owned()] });
        }
        if receipts.files.len() < kept {
            plan.changes.push(self.keep(&receipts, "- the copy of the settings")?);
        }
        Ok(plan)
    }

    /// A file's text without our settings, and what that takes out. If nobody has edited it since `init`, that
    /// is the text from before.
    fn without_us(
        &self,
        file: &Settings,
        current: Option<String>,
        receipt: Option<&Receipt>,
    ) -> Result<(Option<String>, Vec<String>), SetupError> {
        let (mut document, mut summary) = (parse(file, current.as_deref())?, Vec::new());
        let before = receipt.map(|receipt| parse(file, receipt.before.as_deref())).transpose()?;
        for wish in &file.wishes {
            match wish {
                Wish::Claim(keys, ours) | Wish::Prefer(keys, ours) => {
                    let we_added = before.as_ref().is_some_and(|before| before.get(keys).is_none());
                    if document
                        .get(keys)
                        .is_some_and(|found| self.is_ours(&found) || (we_added && found == *ours))
                    {
                        document.remove(keys);
                        summary.push(format!("- {}", keys.join(".")));
                    }
                }
                Wish::Hook(event, entry) if has_hook(&document, event, entry) => {
                    document.pull(&["hooks", event], entry);
                    summary.push(format!("- hooks.{event}: our entry"));
                }
                Wish::Hook(..) => (),
            }
        }
        let text = match receipt {
            Some(receipt) if current.as_ref() == Some(&receipt.after) => receipt.before.clone(),
            _ if summary.is_empty() => current,
            _ => Some(document.text()),
        };
        Ok((text, summary))
    }

    /// Without them, our settings can still be taken out one by one.
    fn receipts(&self) -> Receipts {
        let text = read(&self.script("receipts.json")).ok().flatten().unwrap_or_default();
        let stored =
            serde_json::from_str(&text).ok().filter(|stored: &Receipts| stored.version == RECEIPTS_VERSION);
        stored.unwrap_or(Receipts { version: RECEIPTS_VERSION, files: BTreeMap::new() })
    }

    fn keep(&self, receipts: &Receipts, summary: &str) -> Result<Change, SetupError> {
        let path = self.script("receipts.json");
        let text = serde_json::to_string(receipts).map_err(|error| SetupError::file(&path, error))?;
        let text = (!receipts.files.is_empty()).then_some(text);
        Ok(Change { path, text, mode: 0o600, summary: vec![summary.to_owned()] })
    }

    /// This setup as the host's settings have it, if they name our shell or our hook.
    pub(crate) fn installed(self) -> Result<Option<Self>, SetupError> {
        let mut found = None;
        for file in self.route().settings {
            let document = parse(&file, read(&file.path)?.as_deref())?;
            for wish in &file.wishes {
                match wish {
                    Wish::Claim(keys, ours) => {
                        let value = document.get(keys).filter(|value| self.is_ours(value));
                        found = value.map(|value| self.bound_shell(value != *ours)).or(found);
                    }
                    Wish::Hook(event, entry) if has_hook(&document, event, entry) => {
                        found = found.or(Some(self))
                    }
                    _ => (),
                }
            }
        }
        Ok(found)
    }

    /// Codex's record that the user has trusted our hook. It is only read: trusting is the user's step.
    pub(crate) fn codex_trust(&self) -> Option<Value> {
        let file = self.route().settings.pop()?;
        let Some(Wish::Hook(event, entry)) = file.wishes.last() else { return None };
        let list = parse(&file, read(&file.path).ok()?.as_deref()).ok()?.get(&["hooks", event])?;
        let at = list.as_array()?.iter().position(|other| other == entry)?;
        let key = format!("{}:post_tool_use:{at}:0", file.path.display());
        Setup { scope: Scope::User, ..*self }.setting(&["hooks", "state", &key, "trusted_hash"])
    }

    /// A value in one of the settings files that we edit.
    pub(crate) fn setting(&self, keys: &[&str]) -> Option<Value> {
        let files = self.route().settings.into_iter().filter(|file| file.format != Format::Dotenv);
        files
            .filter_map(|file| parse(&file, read(&file.path).ok()?.as_deref()).ok())
            .find_map(|document| document.get(keys))
    }
}

/// Makes the wishes that are not yet met, and lists them.
fn grant(file: &Settings, document: &mut Document) -> Result<Vec<String>, String> {
    let mut summary = Vec::new();
    for wish in &file.wishes {
        match wish {
            Wish::Claim(keys, value) if document.get(keys).as_ref() == Some(value) => (),
            Wish::Prefer(keys, _) if document.get(keys).is_some() => (),
            Wish::Claim(keys, value) | Wish::Prefer(keys, value) => {
                document.set(keys, value)?;
                summary.push(format!("+ {} = {value}", keys.join(".")));
            }
            Wish::Hook(event, entry) if has_hook(document, event, entry) => (),
            Wish::Hook(event, entry) => {
                document.push(&["hooks", event], entry)?;
                summary.push(format!("+ hooks.{event}: {}", entry["hooks"][0]["command"]));
            }
        }
    }
    Ok(summary)
}
