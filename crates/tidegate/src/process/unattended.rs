//! The environment of a command that no person watches: pagers pass text on, and editors fail rather than wait or
//! accept a text unseen. An editor that needs no person, such as `true`, still works.

use std::env;
use std::process::Command;

const PAGERS: [&str; 4] = ["PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"];
/// `EDITOR` and `VISUAL` are a person's own editor, unless they name one of these.
const SCRIPTED: [&str; 9] = ["true", ":", "cat", "touch", "sed", "perl", "cp", "echo", "printf"];
/// `GIT_EDITOR` is mostly set for one command, by a script, unless it names one of these.
const INTERACTIVE: [&str; 24] = [
    "vi",
    "vim",
    "nvim",
    "gvim",
    "mvim",
    "nano",
    "pico",
    "micro",
    "hx",
    "kak",
    "joe",
    "emacs",
    "emacsclient",
    "code",
    "code-insiders",
    "codium",
    "cursor",
    "zed",
    "subl",
    "mate",
    "gedit",
    "kate",
    "editor",
    "sensible-editor",
];
/// As git's `core.editor`, this leaves the choice to the variables, which a command can set for itself.
const BY_VARIABLES: &str = "${VISUAL:-${EDITOR:-false}}";

/// Whether `variable` names one of `programs`. Nothing if it is not set.
fn names(variable: &str, programs: &[&str]) -> Option<bool> {
    let value = env::var(variable).ok()?;
    let program = value.split_whitespace().next()?.trim_matches(['"', '\'']).rsplit('/').next()?;
    Some(programs.contains(&program) || (programs == INTERACTIVE && value.contains("--wait")))
}

pub(super) fn prepare(command: &mut Command) {
    command.envs(PAGERS.map(|pager| (pager, "cat"))).env("GIT_TERMINAL_PROMPT", "0");
    if names("EDITOR", &SCRIPTED) != Some(true) {
        command.env("EDITOR", "false");
    }
    if names("VISUAL", &SCRIPTED) == Some(false) {
        command.env_remove("VISUAL");
    }
    if names("GIT_EDITOR", &INTERACTIVE) == Some(true) {
        command.env_remove("GIT_EDITOR");
    }
    // A setting given so overrides git's files and yields to `git -c`, as git-config(1) says. `GIT_EDITOR` would
    // override both.
    let count: usize = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let is_editor = |at| {
        env::var(format!("GIT_CONFIG_KEY_{at}")).is_ok_and(|key| key.eq_ignore_ascii_case("core.editor"))
    };
    if !(0..count.min(1000)).any(is_editor) {
        command.env(format!("GIT_CONFIG_KEY_{count}"), "core.editor");
        command.env(format!("GIT_CONFIG_VALUE_{count}"), BY_VARIABLES);
        command.env("GIT_CONFIG_COUNT", count.saturating_add(1).to_string());
    }
}
