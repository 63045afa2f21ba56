//! The user's folders, and the programs that our scripts name.

use std::env;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::SetupError;
use crate::hosts::variable;

/// The folders and programs that a [`Setup`](super::Setup) works with.
#[derive(Clone, Debug)]
pub struct Places {
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    /// Our scripts. Never the store, which a sandboxed command may be able to write.
    pub(crate) scripts: PathBuf,
    pub(crate) tidegate: PathBuf,
    pub(crate) bash: PathBuf,
    /// Whether the hosts' own variables count.
    pub(crate) from_environment: bool,
    /// Variables that a host will have beyond ours. A later one overrides an earlier one.
    variables: Vec<(String, String)>,
}

pub(crate) fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders
        .into_iter()
        .map(move |folder| folder.join(name))
        .filter(|path| path.is_absolute() && path.is_file())
}

impl Places {
    /// Those of the user who runs this program, with the working directory as the project.
    pub fn of_user() -> Result<Self, SetupError> {
        let missing = |what: &'static str| move |_| SetupError::Missing(what);
        let base = etcetera::choose_base_strategy().map_err(|_| SetupError::Missing("the home folder"))?;
        let scripts = base.data_dir().join("tidegate/hosts");
        let own =
            env::current_exe().and_then(|own| own.canonicalize()).map_err(missing("this program's path"))?;
        // A package manager's link outlives the version that it points to.
        let link = on_path("tidegate").find(|path| path.canonicalize().is_ok_and(|target| target == own));
        let mut shells =
            [PathBuf::from("/bin/bash")].into_iter().filter(|bash| bash.is_file()).chain(on_path("bash"));
        Ok(Self {
            home: base.home_dir().to_owned(),
            project: env::current_dir().map_err(missing("the working directory"))?,
            bash: shells.find(|bash| !bash.starts_with(&scripts)).ok_or(SetupError::Missing("bash"))?,
            scripts,
            tidegate: link.unwrap_or(own),
            from_environment: true,
            variables: Vec::new(),
        })
    }

    /// The same to read settings from, which needs no bash and no more of a home folder than there is.
    pub(crate) fn for_reading() -> Self {
        let usual = Self::under(&env::home_dir().unwrap_or_else(|| "/".into()), "tidegate");
        Self { project: env::current_dir().unwrap_or_default(), from_environment: true, ..usual }
    }

    /// The usual places under `home`, which is also the project, whatever the environment says.
    pub fn under(home: &Path, tidegate: impl Into<PathBuf>) -> Self {
        Self {
            home: home.to_owned(),
            project: home.to_owned(),
            scripts: home.join(".local/share/tidegate/hosts"),
            tidegate: tidegate.into(),
            bash: "/bin/bash".into(),
            from_environment: false,
            variables: Vec::new(),
        }
    }

    pub(crate) fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        match self.variables.iter().rfind(|(other, _)| other == name) {
            Some((_, value)) => Some(value.clone()).filter(|value| !value.is_empty()),
            None => variable(name).filter(|_| self.from_environment),
        }
    }

    /// The folder that a host's variable names, or else the usual one under the home folder.
    pub(crate) fn folder(&self, variable: &str, usual: &str) -> PathBuf {
        self.variable(variable).map_or_else(|| self.home.join(usual), PathBuf::from)
    }

    /// The project and the folders above it, outermost first, without the home folder and those above that.
    pub(crate) fn project_folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> =
            self.project.ancestors().take_while(|folder| *folder != self.home).collect();
        folders.reverse();
        folders
    }
}
