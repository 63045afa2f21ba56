//! Other MCP servers as tools, for a worker or any other toolbox.
//!
//! The client is a host inside this process, in front of a [proxy](crate::Proxy) that cuts nothing. So it has the proxy's
//! transports, limits on messages and care for processes, and each result is cut once, by the toolbox.

mod config;
mod session;
mod tool;

use std::path::Path;
use std::sync::Arc;

use tidegate::Limits;

pub use config::{ConfigError, Servers};
use session::Session;
pub use tool::ServerTool;

use crate::ProxyError;

/// A server cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the MCP server `{server}` cannot be used: {cause}")]
pub struct ConnectError {
    server: String,
    cause: session::Failure,
}

impl Servers {
    /// Starts all servers side by side, programs in `folder`, and gives their tools. A server is stopped, with all that
    /// it started, when its last tool is dropped.
    ///
    /// ```no_run
    /// use tidegate::tools::{Roots, Toolbox};
    /// use tidegate::Gate;
    /// use tidegate_mcp::Servers;
    ///
    /// let mut servers = Servers::default();
    /// servers.add(r#"{"mcpServers": {"db": {"command": "db-server"}}}"#, |name| std::env::var(name).ok())?;
    /// let (gate, roots) = (Gate::default(), Roots::new(".")?);
    /// let tools = servers.connect(gate.limits(), roots.base())?;
    /// let toolbox = tools.into_iter().fold(Toolbox::new(gate, roots), Toolbox::with);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn connect(&self, limits: &Limits, folder: &Path) -> Result<Vec<ServerTool>, ConnectError> {
        let listed: Vec<_> = std::thread::scope(|threads| {
            let start = |(name, server)| (name, threads.spawn(move || Session::open(server, limits, folder)));
            let starting: Vec<_> = self.0.iter().map(start).collect();
            starting
                .into_iter()
                .map(|(name, thread)| (name, thread.join().expect("opening does not panic")))
                .collect()
        });
        let mut tools = Vec::new();
        for (server, opened) in listed {
            let (session, listed) = opened.map_err(|cause| ConnectError { server: server.clone(), cause })?;
            let session = Arc::new(session);
            for listing in listed {
                tools.extend(ServerTool::new(server, &listing, &session, &tools));
            }
        }
        Ok(tools)
    }
}

impl From<ProxyError> for session::Failure {
    fn from(error: ProxyError) -> Self {
        Self::Start(error)
    }
}
