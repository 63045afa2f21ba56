//! The hosts. All that is particular to one is in its own file, behind [`Adapter`].

mod claude;
mod codex;
mod gemini;
mod opencode;
mod pi;
mod plugin;

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;
use std::{env, fmt};

use serde_json::Value;
use tidegate::{Bytes, Gate, Home, Limits, RecallBy, Settings, Store, Tokenizer};

use crate::conversation::Reply;
use crate::cut::Cap;
use crate::doctor::{Finding, Trial, TrialError};
use crate::hook::Hook;
use crate::redirect::{Draft, RedirectError};
use crate::setup::{HostSettings, Places, Route, Setup};
use crate::shim::{Relay, Shell};
pub use claude::with_sandboxes;

/// An agent host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// opencode.
    Opencode,
    /// Gemini CLI.
    Gemini,
    /// pi.
    Pi,
}

/// No host has this name.
#[derive(Debug, thiserror::Error)]
#[error("unknown host `{0}`; the hosts are {names}", names = Host::ALL.map(Host::name).join(", "))]
pub struct UnknownHost(String);

/// The name of every host's shell tool in the per-tool tables of our settings.
pub(crate) const SHELL_TABLE: &str = "shell";

/// What tidegate must know of a host.
pub(crate) trait Adapter {
    /// Its name on the command line.
    fn name(&self) -> &'static str;

    /// Its package for Node.
    fn package(&self) -> &'static str;

    /// The folder of its settings for this user.
    fn user_folder(&self, places: &Places) -> PathBuf;

    /// The folders of the plugins whose hooks run beside ours.
    fn plugin_folders(&self, _: &HostSettings, _: &Places) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The settings files that it reads in the project. A later one overrides an earlier one.
    fn settings_files(&self, places: &Places) -> Vec<PathBuf>;

    /// A variable that holds settings of its own, which override the files.
    fn settings_variable(&self) -> Option<&'static str> {
        None
    }

    /// What `init` writes.
    fn route(&self, setup: &Setup) -> Route;

    /// A variable that it sets for its commands.
    fn command_variable(&self) -> &'static str;

    /// How much of a result its own cutter leaves alone.
    fn cap(&self, settings: &HostSettings) -> Cap;

    /// The size of the history at which it compacts, given the model's window.
    fn compacts_at(&self, window: u64, _: &HostSettings) -> u64 {
        window
    }

    /// Its usual provider's tokens for each o200k token, as an upper estimate.
    fn provider_scale(&self) -> f64 {
        1.0
    }

    /// Fills in the last reply from the end of a transcript, and says whether that held all of it.
    fn read_reply(&self, _lines: &[u8], _: &mut Reply) -> bool {
        true
    }

    /// Whether a reply may reach the transcript after its calls have run.
    fn transcript_lags(&self) -> bool {
        false
    }

    /// Where its conversations and outputs are kept.
    fn home(&self) -> Home {
        Home::default()
    }

    /// How one of its commands calls this program.
    fn program(&self) -> String {
        own_command()
    }

    /// Deals with one call of the hook, and gives the JSON to print.
    fn answer(&self, hook: &Hook) -> Option<Value>;

    /// How the shim passes on the output of this shell. With nothing, the shell takes the shim's place.
    fn relay(&self, _: &mut Shell) -> Option<Relay> {
        None
    }

    /// Waits until the host has taken in the bytes that the shim has sent, if it would drop them at the shim's exit.
    fn await_reader(&self, _sent: Bytes, _since: SystemTime) {}

    /// Called from a command's own shell as it exits.
    fn shell_exits(&self, _code: i32) {}

    /// What is bounded, and what is not.
    fn coverage(&self) -> [&'static str; 2];

    /// Plays the host for one flood, and gives what its model would be told.
    fn try_flood(&self, trial: &Trial) -> Result<String, TrialError>;

    /// What in its settings or the environment keeps it from taking the route.
    fn obstacles(&self, setup: &Setup, settings: &HostSettings) -> Vec<Finding>;

    /// Points it at the gateway, beyond the SDKs' variables, and says where its requests would have gone.
    fn redirect(&self, draft: &mut Draft) -> Result<(), RedirectError>;
}

impl Host {
    /// Every host.
    pub const ALL: [Self; 5] = [Self::Claude, Self::Codex, Self::Opencode, Self::Gemini, Self::Pi];

    pub(crate) fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Opencode => &opencode::Opencode,
            Self::Gemini => &gemini::Gemini,
            Self::Pi => &pi::Pi,
        }
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        self.adapter().name()
    }

    /// The gate for one of the host's tools.
    pub(crate) fn gate(self, settings: &Settings, tool: &str) -> Gate {
        let mut limits = settings.limits(Limits::default(), Some(tool));
        if tool == SHELL_TABLE {
            // A host gives us a command's two streams as one.
            limits.max_output_bytes = limits.max_output_bytes.min(limits.max_stream_bytes);
        }
        self.adopt(&Gate::new(limits))
    }

    /// `gate` with the store and the way of recall that work in this host.
    pub(crate) fn adopt(self, gate: &Gate) -> Gate {
        let adapter = self.adapter();
        gate.recall_by(RecallBy::Command(adapter.program())).with_store(Store::in_home(adapter.home()))
    }

    /// The provider's tokens for each that `limits` count. Who names a tokenizer has named the provider's.
    pub(crate) fn provider_scale(self, limits: &Limits) -> f64 {
        if matches!(limits.tokenizer, Tokenizer::O200k) { self.adapter().provider_scale() } else { 1.0 }
    }
}

impl FromStr for Host {
    type Err = UnknownHost;

    fn from_str(name: &str) -> Result<Self, UnknownHost> {
        let known = Self::ALL.into_iter().find(|host| host.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| UnknownHost(name.to_owned()))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Our own settings. Broken ones must not stop an agent, so they count as none; `doctor` reports them.
pub(crate) fn own_settings() -> Settings {
    // The error is not logged, as it quotes the file.
    Settings::load()
        .inspect_err(|_| {
            tracing::warn!("the settings are broken, so the defaults apply; `tidegate limits` says why")
        })
        .unwrap_or_default()
}

/// A variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// This program, by a path that needs no `PATH`.
pub(crate) fn own_path() -> PathBuf {
    let called = env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    called.or_else(|| env::current_exe().ok()).unwrap_or_else(|| "tidegate".into())
}

/// This program as a word of shell text.
pub fn own_command() -> String {
    quoted(&own_path())
}

/// A path as one word of shell text.
pub(crate) fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).expect("a path holds no NUL").into_owned()
}
