//! Each settings file before and after `init`, so that it can be put back byte for byte.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::SetupError;
use super::plan::{Change, read};

const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Receipts {
    version: u32,
    pub files: BTreeMap<PathBuf, Receipt>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub before: Option<String>,
    pub after: String,
}

impl Receipts {
    /// Without them, our settings can still be taken out one by one.
    pub(super) fn read(path: &Path) -> Self {
        let text = read(path).ok().flatten().unwrap_or_default();
        let stored = serde_json::from_str(&text).ok().filter(|stored: &Self| stored.version == VERSION);
        stored.unwrap_or(Self { version: VERSION, files: BTreeMap::new() })
    }

    /// The change that stores them, if they differ from what is stored.
    pub(super) fn change(&self, path: PathBuf) -> Result<Option<Change>, SetupError> {
        let stored = Self::read(&path);
        let summary = match self.files.len() < stored.files.len() {
            _ if *self == stored => return Ok(None),
            true => "- the copy of the settings",
            false => "+ a copy of the settings, for --undo",
        };
        let text = serde_json::to_string(self).map_err(|error| SetupError::file(&path, error))?;
        let text = (!self.files.is_empty()).then_some(text);
        Ok(Some(Change { path, text, mode: 0o600, summary: vec![summary.to_owned()] }))
    }
}
