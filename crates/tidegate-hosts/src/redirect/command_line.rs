//! Finding a host in a command's words, and reading and changing its arguments.

use std::ffi::OsString;
use std::path::Path;

use crate::Host;

/// Programs, and their subcommands, that start the program named after their options.
const LAUNCHERS: [&str; 18] = [
    "env", "timeout", "nice", "nohup", "time", "stdbuf", "setsid", "node", "bun", "npx", "bunx", "pnpx",
    "npm", "pnpm", "yarn", "dlx", "exec", "x",
];

/// A command's words. There is at least one.
pub(crate) struct CommandLine {
    words: Vec<OsString>,
    /// The place of the program, past any launchers.
    program: usize,
    host: Option<Host>,
}

/// One use of an option that takes a value.
pub(crate) struct OptionUse {
    pub value: String,
    /// Its words' places in the command line.
    words: std::ops::Range<usize>,
}

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// The host that a word starts: by its program, its package, or a script within that. `claude.js` is a user's own.
fn host_of(word: &str) -> Option<Host> {
    Host::ALL.into_iter().find(|host| {
        let package = host.adapter().package();
        let is_package =
            word.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('@'));
        base_name(word) == host.name() || is_package || word.contains(&format!("node_modules/{package}/"))
    })
}

impl CommandLine {
    pub(super) fn new(words: &[OsString]) -> Option<Self> {
        let launches =
            |word: &OsString| word.to_str().is_some_and(|word| LAUNCHERS.contains(&base_name(word)));
        let is_launchers_own = |word: &OsString| {
            word.to_str().is_some_and(|word| {
                word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || assignment(word).is_some()
            })
        };
        let program = match launches(words.first()?) {
            true => words.iter().position(|word| !launches(word) && !is_launchers_own(word)).unwrap_or(0),
            false => 0,
        };
        Some(Self { host: words[program].to_str().and_then(host_of), program, words: words.to_vec() })
    }

    pub(super) fn words(&self) -> &[OsString] {
        &self.words
    }

    pub(super) fn host(&self) -> Option<Host> {
        self.host
    }

    /// The variables that `env` sets for the program.
    pub(super) fn assignments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.words[..self.program].iter().filter_map(|word| assignment(word.to_str()?))
    }

    /// Gives a variable this value, if `env` would set it to another.
    pub(super) fn reassign(&mut self, name: &str, value: &str) {
        for word in &mut self.words[..self.program] {
            if word.to_str().and_then(assignment).is_some_and(|(other, _)| other == name) {
                *word = format!("{name}={value}").into();
            }
        }
    }

    /// Whether a shell's text or a script's argument seems to start this host.
    pub(crate) fn mentions(&self, host: Host) -> bool {
        let is_shell = Path::new(&self.words[self.program]).file_name().and_then(|name| name.to_str());
        let mut words = self.words.iter().filter_map(|word| word.to_str()).flat_map(str::split_whitespace);
        matches!(is_shell, Some("sh" | "bash" | "zsh" | "dash"))
            && words.any(|word| host_of(word) == Some(host))
    }

    /// The program's arguments before any `--`, with their places.
    fn options(&self) -> impl Iterator<Item = (usize, &str)> {
        let after_program = self.words.iter().enumerate().skip(self.program + 1);
        after_program
            .map(|(at, word)| (at, word.to_str().unwrap_or_default()))
            .take_while(|(_, word)| *word != "--")
    }

    pub(crate) fn first_argument(&self) -> Option<&str> {
        self.options().next().map(|(_, word)| word)
    }

    pub(crate) fn has(&self, flags: &[&str]) -> bool {
        self.options().any(|(_, word)| flags.contains(&word))
    }

    /// Each use of the option with these names: `--name VALUE`, `--name=VALUE`, `-n VALUE` or `-nVALUE`.
    pub(crate) fn uses(&self, names: &[&str]) -> Vec<OptionUse> {
        let use_at = |(at, word): (usize, &str)| {
            names.iter().find_map(|name| match word.strip_prefix(name)? {
                "" => {
                    Some(OptionUse { value: self.words.get(at + 1)?.to_str()?.to_owned(), words: at..at + 2 })
                }
                joined => {
                    let value = joined.strip_prefix('=').or((!name.starts_with("--")).then_some(joined))?;
                    Some(OptionUse { value: value.to_owned(), words: at..at + 1 })
                }
            })
        };
        self.options().filter_map(use_at).collect()
    }

    /// Adds arguments after an option's use, or else before all others.
    pub(crate) fn insert(&mut self, after: Option<&OptionUse>, words: impl IntoIterator<Item = OsString>) {
        let at = after.map_or(self.program + 1, |option| option.words.end);
        self.words.splice(at..at, words);
    }

    pub(crate) fn remove(&mut self, option: &OptionUse) {
        self.words.drain(option.words.clone());
    }
}
