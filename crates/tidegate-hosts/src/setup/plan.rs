//! Changes to files, worked out in full before any is made.

use std::fmt;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::SetupError;

pub(super) struct Change {
    pub path: PathBuf,
    /// Nothing removes the file.
    pub text: Option<String>,
    /// For a new file.
    pub mode: u32,
    /// What a person is told. Never the file's other lines, which may hold keys.
    pub summary: Vec<String>,
}

/// What `init` is about to do. It displays as the list of changes.
#[derive(Default)]
pub struct Plan {
    pub(super) changes: Vec<Change>,
    pub(super) advice: Vec<String>,
}

impl Plan {
    /// Whether every file is already as it should be.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// What the user must still do afterwards.
    pub fn advice(&self) -> &[String] {
        &self.advice
    }

    /// Makes the changes. Each file is replaced in one step, and scripts come before settings that name them.
    pub fn apply(&self) -> Result<(), SetupError> {
        self.changes
            .iter()
            .try_for_each(|change| change.apply().map_err(|error| SetupError::file(&change.path, error)))
    }
}

impl Change {
    fn apply(&self) -> io::Result<()> {
        let path = link_target(&self.path);
        let Some(text) = &self.text else { return fs::remove_file(path) };
        let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(text.as_bytes())?;
        let permissions =
            fs::metadata(&path).map_or(Permissions::from_mode(self.mode), |old| old.permissions());
        new.as_file().set_permissions(permissions)?;
        new.as_file().sync_all()?;
        Ok(new.persist(path).map(drop)?)
    }
}

/// Where a path leads, even if nothing is there yet. A link into someone's dotfiles must stay a link.
fn link_target(path: &Path) -> PathBuf {
    /// As many as Linux follows.
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).last().unwrap_or_default()
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for change in &self.changes {
            writeln!(f, "{}", change.path.display())?;
            change.summary.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}

/// A file's text, or nothing if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>, SetupError> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| SetupError::file(path, error)),
    }
}
