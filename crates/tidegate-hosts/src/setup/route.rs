//! What a host needs from `init`: the settings to make and the files to write.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::Keys;
use super::{Scope, Setup};
use crate::hosts::quoted;

/// One change to a settings file.
pub(crate) enum Edit {
    /// A setting that must be ours. Another value is someone else's, and is never replaced.
    Require(Keys<'static>, Value),
    /// A setting that is made unless the user has chosen.
    Default(Keys<'static>, Value),
    /// A setting that `init` makes at other times. It stays as it is, until `--undo`.
    Leave(Keys<'static>),
    /// Our hook, among those of this event.
    Hook(&'static str),
    /// A setting that an earlier `init` made, and that must go. The user's own stays.
    Withdraw(Keys<'static>),
}

pub(crate) struct SettingsFile {
    pub path: PathBuf,
    pub edits: Vec<Edit>,
}

/// A file that is wholly ours.
pub(crate) struct Script {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Default)]
pub(crate) struct Route {
    pub settings: Vec<SettingsFile>,
    /// In our own folder, beside the hook's script, which every route has.
    pub scripts: Vec<Script>,
    /// In the host's folder.
    pub plugin: Option<Script>,
    /// What the user must still do, or should know.
    pub advice: Vec<String>,
}

/// How every file that is wholly ours says so.
pub(super) const SIGNATURE: &str = "Written by `tidegate init`";

impl Setup<'_> {
    /// The folder of the host's settings in this scope.
    pub(crate) fn folder(&self) -> PathBuf {
        match self.scope {
            Scope::User => self.host.adapter().user_folder(self.places),
            Scope::Project => self.places.project.join(format!(".{}", self.host)),
        }
    }

    /// The path of one of our scripts for this host.
    pub(crate) fn script(&self, name: &str) -> PathBuf {
        self.places.scripts.join(self.host.name()).join(name)
    }

    /// The same, as the value of a setting.
    pub(crate) fn script_value(&self, name: &str) -> Value {
        json_path(&self.script(name))
    }

    /// The hook, as shell text.
    pub(crate) fn hook_command(&self) -> String {
        quoted(&self.script("hook"))
    }

    /// `template` with each `@NAME@` replaced.
    fn fill(&self, template: &str, more: &[(&str, &str)]) -> String {
        let bash = self.places.bash.to_string_lossy();
        let (bash_word, tidegate) = (quoted(&self.places.bash), quoted(&self.places.tidegate));
        let usual =
            [("HOST", self.host.name()), ("BASH", &bash), ("BASH_WORD", &bash_word), ("TIDEGATE", &tidegate)];
        // In one pass, so that a path is never taken for a placeholder.
        let value =
            |piece| more.iter().chain(&usual).find(|(name, _)| *name == piece).map(|(_, value)| *value);
        let mut filled = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('@') {
            let known = after.split_once('@').and_then(|(name, after)| Some((value(name)?, after)));
            let (text, after) = known.unwrap_or(("@", after));
            filled.extend([before, text]);
            rest = after;
        }
        filled + rest
    }

    pub(crate) fn script_from(&self, name: &str, template: &str, more: &[(&str, &str)]) -> Script {
        Script { path: self.script(name), text: self.fill(template, more) }
    }

    /// `bash`, for a host that starts it as its shell. `prepare` may change `$shell` and the environment.
    pub(crate) fn shell_script(&self, prepare: &str) -> Script {
        self.script_from("bash", include_str!("../files/shell.sh"), &[("PREPARE", prepare)])
    }

    /// `env.sh`, for `BASH_ENV` to name.
    pub(crate) fn bash_env_script(&self, is_tool_call: &str) -> Script {
        self.script_from("env.sh", include_str!("../files/env.sh"), &[("IS_TOOL_CALL", is_tool_call)])
    }

    /// A plugin of the shared JavaScript and the host's own.
    pub(crate) fn plugin(&self, name: &str, own: &str) -> Script {
        let path = self.folder().join(name);
        let [hook, itself] = [&self.script("hook"), &path].map(|path| json_path(path).to_string());
        let text = self.fill(include_str!("../files/ask.js"), &[("HOOK", &hook), ("SELF", &itself)]) + own;
        Script { path, text }
    }

    pub(super) fn route(&self) -> Route {
        let mut route = self.host.adapter().route(self);
        route.scripts.push(self.script_from("hook", include_str!("../files/hook.sh"), &[]));
        route
    }
}

fn json_path(path: &Path) -> Value {
    path.to_string_lossy().into()
}
