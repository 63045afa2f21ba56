//! A redirect in the making, to which each SDK and host adds what it needs.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use super::command_line::CommandLine;
use super::sdk::Sdk;
use super::upstreams::{Base, Route, Upstreams};
use super::{Redirect, RedirectError};
use crate::{Host, Places};

const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];

pub(crate) struct Draft {
    pub line: CommandLine,
    pub places: Places,
    /// Whether the command is the host that is adding its part. If not, a script may still start that host.
    pub is_command: bool,
    gateway: String,
    variables: Vec<(&'static str, String)>,
    upstreams: Upstreams,
    cautions: Vec<String>,
    files: Option<TempDir>,
}

impl Draft {
    pub(super) fn new(line: CommandLine, places: Places, gateway: &str, upstream: Option<&str>) -> Self {
        let trimmed = |url: &str| url.trim_end_matches('/').to_owned();
        Self {
            line,
            places,
            is_command: false,
            gateway: trimmed(gateway),
            variables: Vec::new(),
            upstreams: Upstreams { named: upstream.map(trimmed), ..Upstreams::default() },
            cautions: Vec::new(),
            files: None,
        }
    }

    pub(super) fn adapt_to(&mut self, host: Host) -> Result<(), RedirectError> {
        self.is_command = self.line.host() == Some(host);
        match host.adapter().redirect(self) {
            // What is wrong with a host that may never start must not stop the command.
            Err(error) if !self.is_command => tracing::warn!(%host, %error, "it would not reach the gateway"),
            done => done?,
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, name: &'static str, value: String) {
        self.line.reassign(name, &value);
        self.variables.push((name, value));
    }

    /// Notes that requests will miss the gateway, and why.
    pub(crate) fn caution(&mut self, cause: impl std::fmt::Display) {
        self.cautions.push(format!(
            "{cause}, so those requests will not pass the gateway, and no budget holds for them"
        ));
    }

    /// For a host that is pointed by its arguments, which a shell's text keeps from us.
    pub(crate) fn caution_if_in_script(&mut self, host: Host) {
        if self.line.mentions(host) {
            self.caution(format_args!(
                "a shell seems to start {host}, which must itself be the gateway's command"
            ));
        }
    }

    /// Gives the base URL, ending in `tail`, that stands for `base`.
    pub(crate) fn route(&mut self, name: &str, tail: &'static str, base: Base) -> String {
        self.upstreams.routes.push(Route { name: name.to_owned(), tail, base });
        format!("{}/{name}{tail}", self.gateway)
    }

    /// The base URL that an SDK's variable gets.
    pub(crate) fn url_of(&self, sdk: &Sdk) -> String {
        match self.upstreams.named {
            Some(_) => format!("{}{}", self.gateway, sdk.tail),
            None => format!("{}/{}{}", self.gateway, sdk.route, sdk.tail),
        }
    }

    /// Says what an SDK's variable stands for in the requests of a host, known by how its `User-Agent` starts. If the
    /// host is the command, that holds for the programs that it starts too, as they would have had its environment.
    pub(crate) fn rebase(&mut self, sdk: &Sdk, user_agent: &'static str, base: Base, is_inherited: bool) {
        let Some(route) = self.upstreams.routes.iter_mut().find(|route| route.name == sdk.route) else {
            return;
        };
        let (others, for_all) = (route.base.clone(), self.is_command && is_inherited);
        route.base = Base::by_request(move |request| {
            let is_hosts = (request.header)("user-agent").is_some_and(|agent| agent.starts_with(user_agent));
            if for_all || is_hosts { base.of(request) } else { others.of(request) }
        });
    }

    /// Writes a file that lasts as long as the command, and that only this user can read.
    pub(crate) fn file(&mut self, name: &str, text: &str) -> io::Result<PathBuf> {
        let folder = match self.files.take() {
            Some(folder) => folder,
            None => tempfile::Builder::new()
                .prefix("tidegate-gateway-")
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir()?,
        };
        let path = self.files.insert(folder).path().join(name);
        fs::write(&path, text).map(|()| path)
    }

    /// Writes the plugin that sends a JavaScript host's model requests to us, each with the URL that it had.
    pub(crate) fn plugin(&mut self) -> io::Result<PathBuf> {
        let secret = match self.upstreams.any_url.take() {
            Some(secret) => secret,
            None => {
                let mut bytes = [0; 16];
                getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
                format!("{:032x}", u128::from_le_bytes(bytes))
            }
        };
        let route = Value::from(format!("{}/{}", self.gateway, self.upstreams.any_url.insert(secret)));
        let text = include_str!("../files/redirect.js").replace("@ROUTE@", &route.to_string());
        self.file("tidegate-gateway.js", &text)
    }

    /// Keeps requests to the gateway from an HTTP proxy. A host may have one in its own settings.
    fn bypass_proxy(&mut self) {
        if self.line.host().is_none()
            && PROXY_VARIABLES.iter().all(|name| self.places.variable(name).is_none())
        {
            return;
        }
        let address = self.gateway.rsplit("://").next().unwrap_or_default();
        let host = address.rsplit_once(':').map_or(address, |(host, _port)| host).to_owned();
        for (name, twin) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
            match self.places.variable(name).or(self.places.variable(twin)) {
                // It means everything only where it stands alone.
                Some(list) if list.trim() == "*" => (),
                Some(list) => self.set(name, format!("{list},{host}")),
                None => self.set(name, host.clone()),
            }
        }
    }

    pub(super) fn finish(mut self) -> Redirect {
        self.bypass_proxy();
        let Self { line, variables, upstreams, cautions, files, .. } = self;
        Redirect { line, variables, upstreams, cautions, _files: files }
    }
}
