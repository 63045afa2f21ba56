//! The proxy: another MCP server, with its results behind the gate.
//!
//! Messages are relayed as text and opened only as far as needed, so what we do not know passes as it came.

mod backlog;
pub(crate) mod bound;
mod host;
mod http;
mod recall;
mod relay;
mod salvage;
mod stdio;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::header::HeaderName;
use tidegate::tools::Roots;
use tidegate::{Cancel, Command, Gate, Limits, RecallBy, RunError, Settings};
use tidegate_protocols::http::ClientError;

use host::StdioHost;
pub(crate) use host::{Host, TICK};
pub use http::Endpoint;
use recall::RecallTool;
use relay::Relay;

/// The proxy could not start. No variant holds a header's value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProxyError {
    /// The server's program could not be run.
    #[error(transparent)]
    Server(#[from] RunError),
    /// The server's address is unusable.
    #[error("the server's URL must be like https://example.com/mcp: {0}")]
    Url(#[from] url::ParseError),
    /// The server's address is not one of HTTP.
    #[error(
        "the server's URL must be like https://example.com/mcp: it starts with neither http:// nor https://"
    )]
    Scheme,
    /// A header's name is unusable. It is not quoted, as it may be a misplaced value.
    #[error("a header's name must be letters, digits and dashes, as in 'Authorization: Bearer KEY'")]
    HeaderName,
    /// The value of this header is unusable.
    #[error("the value of the header {0} holds a line break or another control character")]
    HeaderValue(HeaderName),
    /// The HTTP client could not be set up.
    #[error(transparent)]
    Client(#[from] ClientError),
    /// The system refused a thread or the like.
    #[error("cannot start the proxy: {0}")]
    Start(#[from] io::Error),
}

/// Serves another MCP server on stdin and stdout, with its results bounded and a tool for recall added.
///
/// It takes over the standard streams and the signals that end a process, so it is a program's last act.
///
/// ```no_run
/// use tidegate::Gate;
/// use tidegate_mcp::Proxy;
///
/// let code = Proxy::new(Gate::default()).exempt("take_screenshot").run("my-server", &["--stdio"])?;
/// std::process::exit(code.into());
/// # Ok::<(), tidegate_mcp::ProxyError>(())
/// ```
pub struct Proxy {
    gate: Gate,
    settings: Settings,
    exempt: Vec<String>,
    /// What no log or error may hold, longest first.
    secrets: Vec<String>,
    /// If not, answers pass as they are, to a host that bounds them itself.
    bounds: bool,
}

impl Proxy {
    /// Holds every result to the limits of `gate`. If those count o200k tokens and the host says that it is
    /// Claude or Gemini, that one's tokens are counted instead.
    pub fn new(gate: Gate) -> Self {
        Self { gate, settings: Settings::default(), exempt: Vec::new(), secrets: Vec::new(), bounds: true }
    }

    /// Applies the user's settings on top, each tool's own among them.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Passes this tool's results whole, and lists it with its output schema.
    pub fn exempt(mut self, tool: impl Into<String>) -> Self {
        self.exempt.push(tool.into());
        self
    }

    /// Runs a server until it or the host ends, then stops all that it started. Gives the code to exit with:
    /// the server's own, or 0 if it had to be stopped after the host had closed.
    pub fn run(self, program: impl AsRef<OsStr>, args: &[impl AsRef<OsStr>]) -> Result<u8, ProxyError> {
        let words = std::iter::once(program.as_ref()).chain(args.iter().map(AsRef::as_ref));
        let line = words.map(OsStr::as_encoded_bytes).collect::<Vec<_>>().join(&0);
        stdio::run(
            &self.relay(&line, StdioHost::new(Cancel::on_signals()?))?,
            Command::new(program).args(args),
        )
    }

    /// Talks to a server over streamable HTTP until the host ends.
    pub fn connect(self, endpoint: Endpoint) -> Result<(), ProxyError> {
        self.connect_for(StdioHost::new(Cancel::on_signals()?), endpoint)
    }

    fn connect_for(self, host: Arc<dyn Host>, endpoint: Endpoint) -> Result<(), ProxyError> {
        let relay =
            Self { secrets: endpoint.secrets(), ..self }.relay(endpoint.identity().as_bytes(), host)?;
        http::run(relay, endpoint)
    }

    fn relay(self, server: &[u8], host: Arc<dyn Host>) -> Result<Arc<Relay>, ProxyError> {
        // A toolbox must have a root, though recall opens no file by its path.
        let recall = RecallTool::new(server, Roots::new("/").map_err(io::Error::other)?);
        Ok(Relay::new(self, recall, host))
    }

    fn exempts(&self, tool: &str) -> bool {
        self.exempt.iter().any(|exempt| exempt.eq_ignore_ascii_case(tool))
    }

    fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let quoted = self.secrets.iter().filter(|secret| text.contains(*secret));
        quoted.fold(text.into(), |text, secret| text.replace(secret, "[hidden]").into())
    }
}

/// The way to a server.
pub(crate) enum Passage {
    Stdio(Command),
    Http(Endpoint),
}

impl Passage {
    /// Relays for a host inside this process, and changes no answer, until the host or the server ends.
    pub fn relay_whole(self, host: Arc<dyn Host>, limits: Limits) -> Result<(), ProxyError> {
        let proxy = Proxy {
            bounds: false,
            ..Proxy::new(Gate::new(limits).recall_by(RecallBy::Tool(recall::RECALL.to_owned())))
        };
        match self {
            Self::Stdio(command) => stdio::run(&proxy.relay(&[], host)?, command).map(drop),
            Self::Http(endpoint) => proxy.connect_for(host, endpoint),
        }
    }
}

/// One message's panic must not fail all later ones.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
