//! Describing a command, and starting it where it cannot block on a person.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use super::family::{self, Family};
use super::{Keyboard, Running, terminal, unattended};
use crate::Limits;

/// What a command reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stdin {
    /// Nothing: a read gives end of file at once.
    #[default]
    Null,
    /// Our own stdin, unless that is a terminal.
    Inherit,
    /// A pipe, which [`Running::take_stdin`] gives.
    Piped,
    /// A new terminal, which takes both its outputs too. [`Running::take_keyboard`] types on it.
    Terminal,
}

/// A command could not be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// There is no such program.
    #[error("{0}: command not found")]
    NotFound(String),
    /// The program exists but cannot be run.
    #[error("{0}: cannot execute: {1}")]
    NotExecutable(String, io::Error),
    /// The working directory is missing.
    #[error("{}: no such directory to run in", .0.display())]
    NoDirectory(PathBuf),
    /// The system refused a pipe or a process.
    #[error("cannot start the command: {0}")]
    System(#[from] io::Error),
}

impl RunError {
    /// 127 or 126 as a shell gives them, and 125 for a failure that is not the program's.
    pub fn exit_code(&self) -> i32 {
        match self {
            Self::NotFound(_) => 127,
            Self::NotExecutable(..) => 126,
            Self::NoDirectory(_) | Self::System(_) => 125,
        }
    }
}

/// A command to run. It gets a session of its own, without our terminal.
#[derive(Clone, Debug, Default)]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    dir: Option<PathBuf>,
    env: Vec<(OsString, Option<OsString>)>,
    stdin: Stdin,
    merge: bool,
    keep_pagers: bool,
    leave_nothing: bool,
    posix_only: bool,
}

impl Command {
    /// A program, looked up on `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { program: program.as_ref().to_owned(), ..Self::default() }
    }

    /// Shell text, for bash, or for `sh` on a system without it.
    pub fn shell(text: impl AsRef<OsStr>) -> Self {
        let bash = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"]
            .into_iter()
            .find(|bash| Path::new(bash).exists());
        Self::new(bash.unwrap_or("/bin/sh")).args(["-c", "--"]).args([text])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets the working directory.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()), ..self }
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    /// Keeps one of our variables from the command.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), None));
        self
    }

    /// Sets what the command reads.
    pub fn stdin(self, stdin: Stdin) -> Self {
        Self { stdin, ..self }
    }

    /// Sends stderr into stdout, which keeps the order between them.
    pub fn merge(self) -> Self {
        Self { merge: true, ..self }
    }

    /// Stops what the command started even when it exits by itself, as suits a server's launcher.
    pub fn leave_nothing(self) -> Self {
        Self { leave_nothing: true, ..self }
    }

    /// Leaves the variables that name pagers and editors as they are, for a caller that has chosen them.
    pub fn keep_pagers(self) -> Self {
        Self { keep_pagers: true, ..self }
    }

    /// Supervises with plain POSIX calls, as on macOS, so that tests can run that path on Linux.
    #[doc(hidden)]
    pub fn posix_only(self) -> Self {
        Self { posix_only: true, ..self }
    }

    /// Starts the command. [`Running::supervise`] does the rest.
    pub fn spawn(&self, limits: &Limits) -> Result<Running, RunError> {
        let mut command = process::Command::new(&self.program);
        let tag = family::new_tag();
        command.args(&self.args).env(family::TAG_VARIABLE, &tag);
        if !self.keep_pagers {
            unattended::prepare(&mut command);
        }
        // Programs that know they cannot move the cursor print lines instead of redrawing them.
        command.envs((self.stdin == Stdin::Terminal).then_some(("TERM", "dumb")));
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(dir) = &self.dir {
            command.current_dir(
                Some(dir).filter(|dir| dir.is_dir()).ok_or_else(|| RunError::NoDirectory(dir.clone()))?,
            );
        }
        in_own_session(&mut command);
        let (outputs, keyboard) = if self.stdin == Stdin::Terminal {
            let terminal = terminal::attach(&mut command)?;
            ([Some(terminal.try_clone()?), None], Some(Keyboard::new(terminal)?))
        } else {
            (self.attach_pipes(&mut command)?, None)
        };
        #[cfg(target_os = "linux")]
        if !self.posix_only {
            super::linux::end_with_us(&mut command);
        }
        let child = command.spawn().map_err(|error| self.explain(error))?;
        tracing::debug!(pid = child.id(), "started a command");
        let family = Family::new(&child, tag, self.posix_only);
        let running = Running::new(child, family, outputs, keyboard, limits);
        Ok(if self.leave_nothing { running.leave_nothing() } else { running })
    }

    /// Sets the three streams of `command`, and gives our ends of its outputs.
    fn attach_pipes(&self, command: &mut process::Command) -> io::Result<[Option<OwnedFd>; 2]> {
        command.stdin(match self.stdin {
            Stdin::Inherit if !io::stdin().is_terminal() => Stdio::inherit(),
            Stdin::Piped => Stdio::piped(),
            _ => Stdio::null(),
        });
        let (stdout, to_stdout) = io::pipe()?;
        let (stderr, to_stderr) = if self.merge {
            (None, to_stdout.try_clone()?)
        } else {
            io::pipe().map(|(from, to)| (Some(from), to))?
        };
        command.stdout(to_stdout).stderr(to_stderr);
        Ok([Some(stdout.into()), stderr.map(OwnedFd::from)])
    }

    fn explain(&self, error: io::Error) -> RunError {
        let program = self.program.to_string_lossy().chars().take(200).collect();
        match error.kind() {
            ErrorKind::NotFound => RunError::NotFound(program),
            ErrorKind::WouldBlock | ErrorKind::OutOfMemory | ErrorKind::InvalidInput => {
                RunError::System(error)
            }
            _ => RunError::NotExecutable(program, error),
        }
    }
}

/// A new session is also a new process group, and has no controlling terminal.
pub(super) fn in_own_session(command: &mut process::Command) {
    // SAFETY: `setsid` is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}
