//! The hosts, and the caps of their own that our results must stay under.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt};

use tidegate::{Bytes, Gate, Home, Limits, RecallBy, Settings, Store, Tokenizer};

/// An agent host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// What a host adds to a command's output before it applies its cap, such as the exit code.
const FRAMING: Bytes = Bytes(200);

impl Host {
    /// Every host.
    pub const ALL: [Self; 5] = [Self::Claude, Self::Codex, Self::Opencode, Self::Gemini, Self::Pi];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Opencode => "opencode",
            Self::Gemini => "gemini",
            Self::Pi => "pi",
        }
    }

    /// The most output of a command that the host's own cutter leaves alone.
    pub(crate) fn most_bytes(self, failed: bool) -> Bytes {
        let cap = match self {
            Self::Claude if failed => 10_000,
            Self::Claude => 30_000,
            Self::Codex | Self::Gemini => 40_000,
            Self::Opencode | Self::Pi => 50 << 10,
        };
        Bytes(cap) - FRAMING
    }

    /// The same in lines, less the empty one that these hosts count after the last line break.
    pub(crate) fn most_lines(self) -> Option<u64> {
        matches!(self, Self::Opencode | Self::Pi).then_some(1999)
    }

    /// The gate for one of the host's tools. Broken settings must not stop an agent, so they count as none;
    /// `doctor` reports them.
    pub(crate) fn gate(self, tool: &str) -> Gate {
        let tokenizer = match self {
            Self::Claude => Tokenizer::Claude,
            Self::Gemini => Tokenizer::Gemini,
            Self::Codex | Self::Opencode | Self::Pi => Tokenizer::O200k,
        };
        let limits = Settings::load()
            .unwrap_or_default()
            .limits(Limits { tokenizer, ..Limits::default() }, Some(tool));
        let gate = Gate::new(limits);
        // Gemini asks before it runs a path that it read in a result, so there `init` puts us on the PATH.
        let gate =
            if self == Self::Gemini { gate } else { gate.recall_by(RecallBy::Command(quoted(&own_path()))) };
        if self == Self::Claude { gate.with_store(Store::in_home(self.home())) } else { gate }
    }

    /// Where its conversations are recorded.
    pub(crate) fn home(self) -> Home {
        if self == Self::Claude { with_sandboxes(&Home::default()) } else { Home::default() }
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

/// `home`, and the folder that takes its place in Claude Code's sandbox, where neither HOME nor the usual
/// temporary folder can be written.
pub fn with_sandboxes(home: &Home) -> Home {
    let own = format!("claude-{}", rustix::process::geteuid().as_raw());
    let usual = || if cfg!(target_os = "macos") { "/tmp".into() } else { env::temp_dir() };
    let base = variable("CLAUDE_CODE_TMPDIR").map_or_else(usual, PathBuf::from);
    // Inside the sandbox the variable already names the writable folder.
    let writable = if base.ends_with(&own) { base } else { base.join(own) };
    if writable.is_dir() { home.or_under(&writable) } else { home.clone() }
}

/// A variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// This program, by a path that needs no `PATH`.
fn own_path() -> PathBuf {
    let called = env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    called.or_else(|| env::current_exe().ok()).unwrap_or_else(|| "tidegate".into())
}

/// A path as one word of shell text.
pub(crate) fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).expect("a path holds no NUL").into_owned()
}
