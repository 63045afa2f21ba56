//! The shim stands where a host starts its shell, for what a hook cannot do: it saves output that the host would lose,
//! and returns when the host would hang. It does not know who reads the output, so it cuts none.

mod flood;
mod relay;

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::Host;
use crate::hosts::{SHELL_TABLE, own_settings};
pub(crate) use flood::Handover;
pub(crate) use relay::Relay;

/// Carries a command's text, whose place among our arguments stays empty. There `pgrep -f NAME` would find it, and
/// `pkill -f NAME` would end us.
pub(crate) const TEXT_VARIABLE: &str = "TIDEGATE_COMMAND";
/// In place of a shell: the call comes from a shell that is exiting.
pub(crate) const EXITS: &str = "--exits";

/// A shell that a host has asked for.
pub(crate) struct Shell {
    program: OsString,
    /// The arguments before the text, which end with `-c`, and those after it.
    options: Vec<OsString>,
    operands: Vec<OsString>,
    pub text: OsString,
    /// Variables to set, or to remove.
    pub env: Vec<(&'static str, Option<OsString>)>,
}

impl Shell {
    /// Nothing unless it is to run a text.
    fn parse(program: &OsString, args: &[OsString]) -> Option<Self> {
        let (options, rest) = args.split_at_checked(1 + usize::from(args.first()? == "--norc"))?;
        let (text, operands) =
            rest.split_first().filter(|_| options.last().is_some_and(|flag| flag == "-c"))?;
        let text =
            if text.is_empty() { env::var_os(TEXT_VARIABLE).unwrap_or_default() } else { text.clone() };
        let env = vec![(TEXT_VARIABLE, None)];
        Some(Self {
            program: program.clone(),
            options: options.to_vec(),
            operands: operands.to_vec(),
            text,

            env,
        })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.options).arg(&self.text).args(&self.operands);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// Runs `tidegate shim HOST SHELL ARG...`, given the words after `shim`, and returns the exit code.
///
/// Whatever is no tool call replaces this process with `SHELL ARG...`, and so does a call that cannot be relayed.
pub fn shim(words: &[OsString]) -> u8 {
    let (host, program, args) = match words {
        // The scripts of an earlier `init` name a mode.
        [host, mode, program, args @ ..] if mode == "bound" || mode == "pass" => (host, program, args),
        [host, program, args @ ..] => (host, program, args),
        _ => {
            let _ = writeln!(io::stderr(), "tidegate: usage: tidegate shim HOST SHELL ARG...");
            return 125;
        }
    };
    let host = host.to_string_lossy().parse::<Host>().inspect_err(|error| tracing::warn!(%error)).ok();
    if program == EXITS {
        let code = args.first().and_then(|code| code.to_str()?.parse().ok());
        host.zip(code).into_iter().for_each(|(host, code)| host.adapter().shell_exits(code));
        return 0;
    }
    let error = match host.zip(Shell::parse(program, args)) {
        Some((host, mut shell)) => {
            // A terminal is asked for in order to talk to a program, which a pipe in between would break.
            if let Some(relay) = host.adapter().relay(&mut shell).filter(|_| !io::stdout().is_terminal()) {
                match relay.run(host, &host.gate(&own_settings(), SHELL_TABLE), shell.command()) {
                    Ok(code) => return code,
                    Err(error) => {
                        tracing::warn!(%error, "cannot relay a command, so it runs without the shim")
                    }
                }
            }
            shell.command().exec()
        }
        None => Command::new(program).args(args).exec(),
    };
    let _ = writeln!(io::stderr(), "tidegate: cannot run {}: {error}", program.display());
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}
