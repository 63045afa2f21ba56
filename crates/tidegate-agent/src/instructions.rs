//! What a worker is told before its task: by the user, and by the project's `AGENTS.md`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tidegate::{Bounded, Gate};

/// A folder's instructions are in the first of these that it has, in any letter case.
const FILE_NAMES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];

/// The user's own part of the system prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Instructions {
    /// In place of ours. What a worker must know of its budget, rights and report is still added.
    pub system_prompt: Option<String>,
    pub appended: Vec<String>,
}

/// One file of a project's instructions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProjectDoc {
    /// Where it is.
    pub path: PathBuf,
    /// Its text, bounded like any result.
    pub text: Bounded,
}

/// A file of instructions cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct ProjectDocError {
    path: PathBuf,
    cause: io::Error,
}

impl ProjectDoc {
    /// The instructions for work in the canonical `folder`: those of each folder from the top of its git repository down
    /// to it, or outside a repository its own. Each file is read, or is not, by itself.
    pub fn find(folder: &Path, gate: &Gate) -> Vec<Result<Self, ProjectDocError>> {
        let top = folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder);
        let folders: Vec<_> = folder.ancestors().take_while(|above| above.starts_with(top)).collect();
        let read = |path: PathBuf| match read(&path, top, gate) {
            Ok(text) => Ok(Self { path, text }),
            Err(cause) => Err(ProjectDocError { path, cause }),
        };
        let docs = folders.into_iter().rev().filter_map(file_in).map(read);
        docs.filter(|doc| !doc.as_ref().is_ok_and(|doc| doc.text.text().trim().is_empty())).collect()
    }
}

fn file_in(folder: &Path) -> Option<PathBuf> {
    let rank = |name: &std::ffi::OsStr| FILE_NAMES.iter().position(|known| name.eq_ignore_ascii_case(known));
    let ranked =
        folder.read_dir().ok()?.flatten().filter_map(|entry| Some((rank(&entry.file_name())?, entry.path())));
    ranked.filter(|(_, path)| path.is_file()).min().map(|(_, path)| path)
}

fn read(path: &Path, top: &Path, gate: &Gate) -> io::Result<Bounded> {
    // A link in someone else's repository must not send a private file to the provider.
    let real = path.canonicalize()?;
    if !real.starts_with(top) || real.extension().is_none_or(|kind| !kind.eq_ignore_ascii_case("md")) {
        return Err(io::Error::other("it is a link to what is no Markdown file of this project"));
    }
    gate.cap_reader(File::open(real)?)
}
