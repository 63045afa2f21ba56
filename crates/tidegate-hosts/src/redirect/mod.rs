//! Pointing a command at the gateway, and knowing where each of its requests would have gone without it.
//!
//! Every base URL that the command gets names a route: `http://127.0.0.1:4100/openai/v1` stands for what
//! `OPENAI_BASE_URL` was. So a request's upstream follows from the setting that the client used, and never from the
//! protocol that it speaks, which many providers share.

mod command_line;
mod draft;
mod sdk;
#[cfg(test)]
mod tests;
mod upstreams;

use std::ffi::OsString;
use std::io;
use std::process::Command;

use tempfile::TempDir;

use crate::{Host, Places};
use command_line::CommandLine;
pub(crate) use draft::Draft;
pub(crate) use sdk::{ANTHROPIC, GOOGLE, OPENAI, dotenv_value};
pub(crate) use upstreams::{Base, Request};
pub use upstreams::{NoUpstream, Upstreams};

/// A command as it must be started for its model requests to reach a gateway. None of the user's files is changed.
///
/// It may own temporary files, so keep it until the command has ended.
///
/// ```
/// let command = ["python3".into(), "agent.py".into()];
/// let redirect = tidegate_hosts::Redirect::new(&command, "http://127.0.0.1:4100", Some("http://127.0.0.1:8000"))?;
/// assert_eq!(redirect.command().get_program(), "python3");
/// let url = redirect.upstreams().url_for("/v1/responses", |_header| None)?;
/// assert_eq!(url, "http://127.0.0.1:8000/v1/responses");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Redirect {
    line: CommandLine,
    variables: Vec<(&'static str, String)>,
    upstreams: Upstreams,
    cautions: Vec<String>,
    _files: Option<TempDir>,
}

/// A command cannot be pointed at the gateway.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RedirectError {
    /// The command has no words.
    #[error("no command is given")]
    NoCommand,
    /// A temporary file cannot be written.
    #[error("cannot write the temporary file that points the command at the gateway: {0}")]
    Io(#[from] io::Error),
    /// Settings that we must add to cannot be read.
    #[error("{0} does not hold a JSON object, so the gateway's address cannot be added to it")]
    Settings(&'static str),
}

impl Redirect {
    /// Prepares `command` for the gateway at the URL `gateway`. With an `upstream`, all requests go there.
    pub fn new(command: &[OsString], gateway: &str, upstream: Option<&str>) -> Result<Self, RedirectError> {
        Self::among(Places::for_reading(), command, gateway, upstream)
    }

    fn among(
        places: Places,
        command: &[OsString],
        gateway: &str,
        upstream: Option<&str>,
    ) -> Result<Self, RedirectError> {
        let line = CommandLine::new(command).ok_or(RedirectError::NoCommand)?;
        let places =
            line.assignments().fold(places, |places, (name, value)| places.with_variable(name, value));
        let mut draft = Draft::new(line, places, gateway, upstream);
        sdk::redirect(&mut draft);
        // A script may start any host, so each sets the variables that it needs.
        for host in Host::ALL {
            draft.adapt_to(host)?;
        }
        Ok(draft.finish())
    }

    /// The command with its arguments and variables.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.line.words()[0]);
        command.args(&self.line.words()[1..]).envs(self.variables.iter().cloned());
        command
    }

    /// The host that the command starts, if it is one.
    pub fn host(&self) -> Option<Host> {
        self.line.host()
    }

    /// What the user should be told before the start: why requests may not pass the gateway.
    pub fn cautions(&self) -> &[String] {
        &self.cautions
    }

    /// Where the command's requests go.
    pub fn upstreams(&self) -> Upstreams {
        self.upstreams.clone()
    }
}
