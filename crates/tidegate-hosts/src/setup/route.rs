//! What each host needs: the settings to make and the files to write.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::document::{Format, Keys};
use super::{Scope, Setup};
use crate::Host;
use crate::host::quoted;

/// One change to a settings file.
pub(super) enum Wish {
    /// A setting that must be ours. Another value is someone else's, and is never replaced.
    Claim(Keys<'static>, Value),
    /// A setting that is made unless the user has chosen.
    Prefer(Keys<'static>, Value),
    /// An entry among the hooks of an event.
    Hook(&'static str, Value),
}

pub(super) struct Settings {
    pub path: PathBuf,
    pub format: Format,
    pub wishes: Vec<Wish>,
}

pub(super) struct Route {
    pub settings: Vec<Settings>,
    /// Paths and texts. The scripts are in our own folder, and a plugin is in the host's.
    pub scripts: Vec<(PathBuf, String)>,
    pub plugin: Option<(PathBuf, String)>,
}

/// How every file that is wholly ours says so.
pub(super) const SIGNATURE: &str = "Written by `tidegate init`";

const CLAUDE_SHELL: &str = r#"# Claude Code passes one word. Hooks and MCP servers come this way too, and expect no start-up file.
case $1 in *"pwd -P >|"* | *claude-code-env-keys*) ;; *) exec "$shell" --norc -p -c "$@" ;; esac
# A command is written for the shell whose snapshot it loads.
case ${1:0:300} in source*/snapshot-zsh-*) shell=zsh ;; esac
case ${CLAUDE_CODE_SHELL:-$SHELL} in */bash | */zsh) shell=${CLAUDE_CODE_SHELL:-$SHELL} ;; esac
set -- -c "$@"
# The shell that started this script has read ~/.bashrc, if that was due.
case $shell in */bash) set -- --norc "$@" ;; esac"#;
const OPENCODE_SHELL: &str = r#"case $SHELL in "$0") ;; */bash | */zsh) shell=$SHELL ;; esac"#;
const GEMINI_SHELL: &str = r#"# One route is enough.
[ "$BASH_ENV" = "${0%/*}/env.sh" ] && unset BASH_ENV"#;
const GEMINI_CALL: &str = "[[ ${BASH_EXECUTION_STRING-} == *_bgpids_file=* ]]";
const CODEX_CALL: &str = "[[ ${CODEX_TOOL_CALL_ID-} && ${BASH_EXECUTION_STRING-} && $BASH_EXECUTION_STRING != *__CODEX_SNAPSHOT* ]]";

impl Setup<'_> {
    pub(crate) fn script(&self, name: &str) -> PathBuf {
        self.places.scripts.join(self.host.name()).join(name)
    }

    /// The file that `BASH_ENV` names.
    pub(crate) fn env_script(&self) -> PathBuf {
        self.script(if self.bound_shell { "bound.sh" } else { "env.sh" })
    }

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

    fn shell_script(&self, prepare: &str) -> (PathBuf, String) {
        (self.script("bash"), self.fill(include_str!("files/shell.sh"), &[("PREPARE", prepare)]))
    }

    fn bash_env(&self, is_tool_call: &str, mode: &str) -> (PathBuf, String) {
        (
            self.env_script(),
            self.fill(include_str!("files/env.sh"), &[("IS_TOOL_CALL", is_tool_call), ("MODE", mode)]),
        )
    }

    fn plugin(&self, path: PathBuf, own: &str) -> Option<(PathBuf, String)> {
        let [hook, itself] = [&self.script("hook"), &path].map(|path| word(path).to_string());
        Some((path, self.fill(include_str!("files/ask.js"), &[("HOOK", &hook), ("SELF", &itself)]) + own))
    }

    fn hooks(&self, events: &[&'static str]) -> Vec<Wish> {
        let entry = json!({ "hooks": [{ "type": "command", "command": quoted(&self.script("hook")) }] });
        events.iter().map(|event| Wish::Hook(event, entry.clone())).collect()
    }

    pub(super) fn route(&self) -> Route {
        let in_project = self.scope == Scope::Project;
        let folder = match self.scope {
            Scope::User => self.places.settings_of(self.host),
            Scope::Project => self.places.project.join(format!(".{}", self.host)),
        };
        let json = |path, wishes| Settings { path, format: Format::Json, wishes };
        let (shell, env) = (word(&self.script("bash")), word(&self.env_script()));
        let mut route = match self.host {
            Host::Claude => {
                // Without `-c`: Claude Code starts MCP servers with the whole prefix as the program's name.
                let mut wishes = vec![Wish::Claim(&["env", "CLAUDE_CODE_SHELL_PREFIX"], shell)];
                wishes.extend(self.hooks(&[
                    "PreToolUse",
                    "PostToolUse",
                    "PostToolUseFailure",
                    "PostToolBatch",
                    "UserPromptSubmit",
                ]));
                // The paths are this machine's, so they stay out of the settings that a project shares.
                let file = folder.join(if in_project { "settings.local.json" } else { "settings.json" });
                Route {
                    settings: vec![json(file, wishes)],
                    scripts: vec![self.shell_script(CLAUDE_SHELL)],
                    plugin: None,
                }
            }
            Host::Codex => {
                let wishes = vec![
                    Wish::Claim(&["shell_environment_policy", "set", "BASH_ENV"], env),
                    Wish::Claim(&["features", "shell_snapshot"], false.into()),
                ];
                let config = Settings { path: folder.join("config.toml"), format: Format::Toml, wishes };
                let hooks = json(folder.join("hooks.json"), self.hooks(&["PreToolUse", "PostToolUse"]));
                let script = self.bash_env(CODEX_CALL, if self.bound_shell { "bound" } else { "pass" });
                Route { settings: vec![config, hooks], scripts: vec![script], plugin: None }
            }
            Host::Opencode => {
                let beside = if in_project { &self.places.project } else { &folder };
                let file = Some(beside.join("opencode.jsonc")).filter(|path| path.exists());
                let file = file.unwrap_or_else(|| beside.join("opencode.json"));
                Route {
                    settings: vec![json(file, vec![Wish::Claim(&["shell"], shell)])],
                    scripts: vec![self.shell_script(OPENCODE_SHELL)],
                    plugin: self
                        .plugin(folder.join("plugins/tidegate.js"), include_str!("files/opencode.js")),
                }
            }
            Host::Gemini => {
                // Gemini loads one such file only, so a new one must not hide the one with the user's keys.
                let start = folder.parent().unwrap_or(&folder);
                let path = self.places.gemini_env(start).unwrap_or_else(|| folder.join(".env"));
                let dotenv =
                    Settings { path, format: Format::Dotenv, wishes: vec![Wish::Claim(&["BASH_ENV"], env)] };
                let extend_path = format!("PATH=$PATH:{}", quoted(&self.script("bin")));
                let mut wishes = self.hooks(&["BeforeTool", "AfterTool"]);
                wishes.push(Wish::Prefer(&["tools", "shell", "enableInteractiveShell"], false.into()));
                Route {
                    settings: vec![dotenv, json(folder.join("settings.json"), wishes)],
                    scripts: vec![
                        self.bash_env(&format!("{GEMINI_CALL} && {extend_path}"), "bound"),
                        self.shell_script(&format!(
                            "{GEMINI_SHELL}\n[[ $2 == *_bgpids_file=* ]] && {extend_path}"
                        )),
                        (self.script("bin/tidegate"), self.fill(include_str!("files/command.sh"), &[])),
                    ],
                    plugin: None,
                }
            }
            Host::Pi => Route {
                settings: vec![json(folder.join("settings.json"), vec![Wish::Claim(&["shellPath"], shell)])],
                scripts: vec![self.shell_script("")],
                plugin: self.plugin(folder.join("extensions/tidegate.js"), include_str!("files/pi.js")),
            },
        };
        route.scripts.push((self.script("hook"), self.fill(include_str!("files/hook.sh"), &[])));
        route
    }

    /// Other files whose shell setting ours would override.
    pub(super) fn overridden(&self) -> Vec<Settings> {
        if self.scope == Scope::User {
            return Vec::new();
        }
        let mut files = Setup { scope: Scope::User, ..*self }.route().settings;
        if self.host == Host::Claude {
            let shared = self.places.project.join(".claude/settings.json");
            files.extend(
                self.route().settings.into_iter().map(|own| Settings { path: shared.clone(), ..own }),
            );
        }
        files
    }

    /// What the user must still do, or should know.
    pub(super) fn advice(&self) -> Vec<String> {
        let mut advice = vec![format!("Start {} again to use it; `tidegate doctor` checks it.", self.host)];
        advice.extend(match self.host {
            Host::Codex => Some("Codex skips new hooks until you trust them: run /hooks there.".to_owned()),
            Host::Gemini => Some(
                "In a project with a .env of its own, run `tidegate init gemini --project` too.".to_owned(),
            ),
            _ => None,
        });
        if self.bound_shell {
            advice.push("Use this only with models that call tools directly: scripts in code mode would get cut output.".to_owned());
        }
        advice
    }
}

fn word(path: &Path) -> Value {
    path.to_string_lossy().into()
}
