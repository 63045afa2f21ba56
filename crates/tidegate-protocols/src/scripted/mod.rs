//! A scripted model on loopback, for tests and examples. It needs no key and has no skill: a function of
//! yours decides each reply.
//!
//! It speaks all four protocols, whole or streamed as the request asks, bills what it is sent, cuts a reply at its bound, and refuses a history that
//! a provider would refuse: a call without exactly one result, or reasoning that did not come back intact.

mod answer;
mod events;
mod request;
mod server;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use serde_json::{Value, json};
use tidegate::Tokens;

use crate::{Api, Model, ModelError};
use server::{Answer, Message, Server};

/// A request as the script sees it, whatever its protocol.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Its protocol.
    pub api: Api,
    /// The instructions.
    pub system: String,
    /// The first user message.
    pub task: String,
    /// How many replies the history holds.
    pub turn: usize,
    /// Every tool result, oldest first.
    pub results: Vec<String>,
    /// Whether tools may be called. If not, this is the report's turn.
    pub may_call: bool,
    /// The bound on the reply.
    pub max_reply: Tokens,
    /// The size of the input.
    pub input: Tokens,
    /// The key that came with it.
    pub key: String,
    /// Whether it asks for a stream of events.
    pub streams: bool,
    /// Its path and query.
    pub target: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Value,
    /// The same as it was written.
    pub written: String,
    /// When its last byte arrived.
    pub received: Instant,
    /// When the answer before it on this connection was sent.
    pub follows: Option<Instant>,
}

impl Request {
    /// The newest tool result, or nothing on the first turn.
    pub fn last(&self) -> &str {
        self.results.last().map_or("", String::as_str)
    }

    /// Whether any result has carried the ledger's warning.
    pub fn warned(&self) -> bool {
        self.results.iter().any(|result| result.contains("[tidegate budget:"))
    }
}

/// What the script answers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// Text, and no call.
    Say(String),
    /// Tool calls: each a name and its arguments.
    Calls(Vec<(String, Value)>),
    /// The same step, with no usage in the answer.
    Unmetered(Box<Step>),
    /// The same step, with a pause after each event of a stream.
    Slow(Duration, Box<Step>),
    /// The provider's error for an input that does not fit the window.
    TooLong,
    /// Any other answer.
    Raw {
        /// Its HTTP status.
        status: u16,
        /// Header lines, each ending in CRLF.
        headers: String,
        /// Its body.
        body: String,
    },
    /// No answer, until the client hangs up.
    Stall,
}

impl Step {
    /// Text, and no call.
    pub fn say(text: impl Into<String>) -> Self {
        Self::Say(text.into())
    }

    /// One tool call.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls(tool, [arguments])
    }

    /// Several calls of one tool in one turn.
    pub fn calls(tool: &str, arguments: impl IntoIterator<Item = Value>) -> Self {
        Self::Calls(arguments.into_iter().map(|arguments| (tool.to_owned(), arguments)).collect())
    }

    /// An HTTP error in the providers' usual form.
    pub fn error(status: u16, message: &str) -> Self {
        Self::Raw { status, headers: String::new(), body: json!({"error": {"message": message}}).to_string() }
    }
}

#[derive(Default)]
struct Books {
    requests: Vec<Request>,
    billed: Tokens,
}

struct Shared {
    script: Box<dyn Fn(&Request) -> Step + Send + Sync>,
    books: Mutex<Books>,
}

/// The server. It stops listening when dropped.
pub struct Scripted {
    server: Server,
    shared: Arc<Shared>,
}

impl Scripted {
    /// Serves `script` on a free port. Requests run side by side, so a script may block.
    pub fn serve(script: impl Fn(&Request) -> Step + Send + Sync + 'static) -> io::Result<Self> {
        let shared = Arc::new(Shared { script: Box::new(script), books: Mutex::default() });
        let answering = shared.clone();
        Ok(Self { server: Server::start(move |message| answering.answer(message))?, shared })
    }

    /// Its base URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// A client for it, over `api`.
    pub fn model(&self, api: Api) -> Result<Model, ModelError> {
        Model::with_key(api, "scripted", Some(&self.url()), None)
    }

    /// The requests so far, in the order of their arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.books().requests.clone()
    }

    /// The newest of them.
    pub fn last_request(&self) -> Option<Request> {
        self.shared.books().requests.last().cloned()
    }

    /// Input and output of all the requests that it has answered.
    pub fn billed(&self) -> Tokens {
        self.shared.books().billed
    }
}

impl Shared {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answer(&self, message: Message) -> Option<Answer> {
        let request = match request::read(message) {
            Ok(request) => request,
            Err(fault) => return Some(Answer::whole(400, json!({"error": {"message": fault}}).to_string())),
        };
        self.books().requests.push(request.clone());
        self.play(&request, (self.script)(&request), true)
    }

    fn play(&self, request: &Request, step: Step, metered: bool) -> Option<Answer> {
        let (text, calls) = match step {
            Step::Say(text) => (text, Vec::new()),
            Step::Calls(calls) => (String::new(), calls),
            Step::Unmetered(step) => return self.play(request, *step, false),
            Step::Slow(pause, step) => return Some(Answer { pause, ..self.play(request, *step, metered)? }),
            Step::TooLong => return Some(Answer::whole(400, answer::too_long(request.api).to_string())),
            Step::Raw { status, headers, body } => {
                return Some(Answer { headers, ..Answer::whole(status, body) });
            }
            Step::Stall => return None,
        };
        let (body, output) = answer::write(request, &text, calls, metered);
        self.books().billed += request.input + output;
        Some(match request.streams {
            true => Answer::stream(events::of(request, body)),
            false => Answer::whole(200, body.to_string()),
        })
    }
}
