//! Where limits come from: the user's file, then variables, then flags.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use etcetera::BaseStrategy;

use crate::{Home, LimitError, Limits, NotAFolder, Scope};

/// The settings could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The file is unreadable or is not TOML.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A key is unknown or a value is senseless.
    #[error("{origin}: {error}")]
    Limit {
        /// The file, variable or flag that holds it.
        origin: String,
        /// What is wrong with it.
        error: LimitError,
    },
    /// A shared store is set, and this program was built without the means.
    #[error("{0}: a store in S3 needs the feature `s3` of the tidegate crate")]
    NoS3(String),
    /// `TIDEGATE_HOME` names no folder.
    #[error("TIDEGATE_HOME: {0}")]
    Home(#[from] NotAFolder),
}

#[derive(Clone)]
struct Choice {
    tool: Option<String>,
    name: String,
    value: String,
    origin: String,
}

/// Without the value, which may hold a password.
impl fmt::Debug for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.name, self.origin)
    }
}

/// The user's choices of limits, each of them checked.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Later ones win.
    choices: Vec<Choice>,
}

impl Settings {
    /// The settings file: `$TIDEGATE_CONFIG`, else `tidegate/tidegate.toml` in the user's config folder.
    pub fn path() -> Option<PathBuf> {
        let usual =
            || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("tidegate/tidegate.toml"));
        env::var_os("TIDEGATE_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from).or_else(usual)
    }

    /// Reads the settings file, if there is one, and the `TIDEGATE_` variables.
    pub fn load() -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        Home::named().as_deref().map(Home::check).transpose()?;
        if let Some(path) = Self::path() {
            match fs::read(&path) {
                Ok(bytes) => settings.read_file(&path, &encoding_rs::UTF_8.decode(&bytes).0)?,
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => (),
                // Under `sudo -u`, or in a container, HOME may be a folder that the user cannot enter.
                Err(error) if error.kind() == ErrorKind::PermissionDenied && !path.exists() => (),
                Err(error) => return Err(SettingsError::File { path, problem: error.to_string() }),
            }
        }
        for limit in Limits::ALL {
            let variable = limit.variable();
            if let Some(value) = env::var_os(&variable).filter(|value| !value.is_empty()) {
                settings.set(limit.name, &value.to_string_lossy(), &variable)?;
            }
        }
        Ok(settings)
    }

    /// Sets a limit over all earlier choices, as a flag does. `origin` names it in errors.
    pub fn set(&mut self, name: &str, value: &str, origin: &str) -> Result<(), SettingsError> {
        self.add(None, name, value, origin)
    }

    /// The same for one tool only.
    pub fn set_for(
        &mut self,
        tool: &str,
        name: &str,
        value: &str,
        origin: &str,
    ) -> Result<(), SettingsError> {
        self.add(Some(tool), name, value, origin)
    }

    fn add(
        &mut self,
        tool: Option<&str>,
        name: &str,
        value: &str,
        origin: &str,
    ) -> Result<(), SettingsError> {
        let origin = origin.to_owned();
        let mut trial = Limits::default();
        if let Err(error) = trial.set(name, value) {
            return Err(SettingsError::Limit { origin, error });
        }
        if trial.store.is_shared() && !cfg!(feature = "s3") {
            return Err(SettingsError::NoS3(origin));
        }
        let name = name.to_ascii_lowercase().replace('-', "_");
        self.choices.push(Choice { tool: tool.map(str::to_owned), name, value: value.to_owned(), origin });
        Ok(())
    }

    fn read_file(&mut self, path: &Path, text: &str) -> Result<(), SettingsError> {
        let invalid = |problem: String| SettingsError::File { path: path.to_owned(), problem };
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            // The parser's own text quotes the line, which may hold a password.
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            invalid(format!(
                "TOML parse error at line {}: {}",
                before.matches('\n').count() + 1,
                error.message()
            ))
        })?;
        let (tools, general): (Vec<_>, Vec<_>) =
            table.iter().partition(|(key, _)| key.eq_ignore_ascii_case("tools"));
        let mut keys: Vec<_> = general.into_iter().map(|(name, value)| (None, name, value)).collect();
        let not_a_table =
            || invalid("limits for one tool stand under a heading such as [tools.exec]".to_owned());
        for (_, tools) in tools {
            for (tool, limits) in tools.as_table().ok_or_else(not_a_table)? {
                let limits = limits.as_table().ok_or_else(not_a_table)?;
                keys.extend(limits.iter().map(|(name, value)| (Some(tool.as_str()), name, value)));
            }
        }
        for (tool, name, value) in keys {
            let value = match value {
                toml::Value::String(text) => text.clone(),
                toml::Value::Integer(number) => number.to_string(),
                toml::Value::Float(number) => number.to_string(),
                other => format!("a {}", other.type_str()),
            };
            self.add(tool, name, &value, &path.display().to_string())?;
        }
        Ok(())
    }

    /// These settings for a subcommand that has tools, such as `mcp`. Its table then applies to all of them,
    /// unless a tool's own table, a variable or a flag says otherwise.
    pub fn within(mut self, subcommand: &str) -> Self {
        let first_table = self.choices.iter().take_while(|choice| choice.tool.is_none()).count();
        let is_own = |choice: &mut Choice| {
            choice.tool.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(subcommand))
        };
        let own: Vec<_> =
            self.choices.extract_if(.., is_own).map(|choice| Choice { tool: None, ..choice }).collect();
        self.choices.splice(first_table..first_table, own);
        self
    }

    /// A sentence for each table entry that has no effect on what its table names.
    pub fn idle(&self) -> Vec<String> {
        let idle = |Choice { tool, name, origin, .. }: &Choice| {
            let tool = tool.as_ref()?;
            let scope = Scope::of_table(tool).unwrap_or(Scope::CAP | Scope::MEDIA);
            Some(format!("{origin}: [tools.{tool}]: {}", scope.admit(name, &format!("`{tool}`")).err()?))
        };
        self.choices.iter().filter_map(idle).collect()
    }

    /// The tables that name none of our subcommands and tools. Each is for another tool, or is misspelt.
    pub fn foreign_tables(&self) -> BTreeSet<&str> {
        let tables = self.choices.iter().filter_map(|choice| choice.tool.as_deref());
        tables.filter(|tool| Scope::of_table(tool).is_none()).collect()
    }

    fn in_force(&self, tool: Option<&str>) -> impl DoubleEndedIterator<Item = &Choice> {
        let applies = move |own: &String| tool.is_some_and(|tool| tool.eq_ignore_ascii_case(own));
        self.choices.iter().filter(move |choice| choice.tool.as_ref().is_none_or(applies))
    }

    /// `base` with the user's choices applied, for one tool or in general.
    pub fn limits(&self, mut base: Limits, tool: Option<&str>) -> Limits {
        for choice in self.in_force(tool) {
            base.set(&choice.name, &choice.value).expect("each choice was checked when it was added");
        }
        base
    }

    /// Each choice as its tool, name and value, in the order in which to set them again for the same settings.
    pub fn choices(&self) -> impl Iterator<Item = (Option<&str>, &str, &str)> {
        self.choices.iter().map(|choice| (choice.tool.as_deref(), &*choice.name, &*choice.value))
    }

    /// The file, variable or flag that last set this limit.
    pub fn origin(&self, name: &str, tool: Option<&str>) -> Option<&str> {
        self.in_force(tool).rfind(|choice| choice.name == name).map(|choice| choice.origin.as_str())
    }
}
