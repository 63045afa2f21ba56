//! Requests to one server, each of which waits for its answer.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tidegate::{Bytes, Cancel, Command, KEY_VARIABLES, Limits, Setting, clean};

use super::config::Server;
use crate::ProxyError;
use crate::proxy::{Host, Passage, TICK, lock};
use crate::wire::framing::Frame;
use crate::wire::json::{Object, quote, scrub};
use crate::wire::{Id, Message};

/// The last revision with a session, which a server answers with the nearest that it knows, and the first without.
const WITH_SESSION: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";
/// How long a server has to open and to list its tools, unless `timeout` is less. A launcher may have to download it.
const START_TIME: Duration = Duration::from_secs(60);
/// No list of tools has more pages.
const MOST_PAGES: usize = 100;
/// How much of the end of a server's stderr is kept, to say why it did not start.
const LAST_WORDS: usize = 600;

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Start(ProxyError),
    /// The server's error, or the proxy's in its place.
    #[error("{0}")]
    Refused(String),
    #[error("no answer within {}", .0.write())]
    TimedOut(Duration),
    #[error("the call was cancelled")]
    Cancelled,
    #[error("the server has ended")]
    Ended,
    #[error("{0}. It last wrote: {1}")]
    Explained(Box<Self>, String),
}

/// The client's end of the relay.
struct Mailbox {
    cancel: Cancel,
    /// Nothing once the session is closed.
    to_server: Mutex<Option<Sender<String>>>,
    unsent: Mutex<Receiver<String>>,
    closed: OnceLock<Instant>,
    /// Who waits for each answer. Nothing once the relay has ended.
    waiting: Mutex<Option<HashMap<Id, Sender<String>>>>,
    stderr: Mutex<Vec<u8>>,
}

impl Mailbox {
    fn post(&self, message: String) {
        lock(&self.to_server).iter().for_each(|sender| drop(sender.send(message.clone())));
    }
}

impl Host for Mailbox {
    fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    fn read(&self, _: Bytes, on: &mut dyn FnMut(Frame)) {
        lock(&self.unsent).iter().for_each(|message| on(Frame::Whole(message.into())));
    }

    fn gone_for(&self) -> Option<Duration> {
        self.closed.get().map(Instant::elapsed)
    }

    fn send(&self, line: &str) {
        let Some((id, message)) =
            Message::parse(line).ok().and_then(|message| Some((message.id()?, message)))
        else {
            return;
        };
        match message.method().as_deref() {
            Some("ping") => self.post(id.response("result", &Object::default())),
            // We offer no roots, sampling or elicitation.
            Some(_) => {
                let unknown =
                    Object::of([("code", "-32601".to_owned()), ("message", quote("Method not found"))]);
                self.post(id.response("error", &unknown));
            }
            None => {
                let caller = lock(&self.waiting).as_mut().and_then(|waiting| waiting.remove(&id));
                caller.map(|caller| caller.send(line.to_owned()));
            }
        }
    }

    fn pass_stderr(&self, bytes: &[u8]) {
        let mut kept = lock(&self.stderr);
        kept.extend_from_slice(bytes);
        let excess = kept.len().saturating_sub(LAST_WORDS);
        kept.drain(..excess);
    }
}

pub(super) struct Session {
    mailbox: Arc<Mailbox>,
    relay: Option<JoinHandle<Result<(), ProxyError>>>,
    requests: AtomicU64,
    is_stateless: bool,
}

impl Session {
    /// Starts or reaches `server`, and lists its tools.
    pub fn open(server: &Server, limits: &Limits, folder: &Path) -> Result<(Self, Vec<Value>), Failure> {
        let mut session = Self::start(server, limits, folder)?;
        let patience = if limits.timeout.is_zero() { START_TIME } else { limits.timeout.min(START_TIME) };
        match session
            .greet(patience)
            .and_then(|offers| if offers { session.list(patience) } else { Ok(Vec::new()) })
        {
            Ok(tools) => Ok((session, tools)),
            Err(failure) => {
                session.mailbox.cancel.cancel();
                session.close()?;
                let said = clean(&lock(&session.mailbox.stderr)).trim().to_owned();
                Err(if said.is_empty() { failure } else { Failure::Explained(failure.into(), said) })
            }
        }
    }

    fn start(server: &Server, limits: &Limits, folder: &Path) -> Result<Self, ProxyError> {
        let (to_server, unsent) = mpsc::channel();
        let mailbox = Arc::new(Mailbox {
            cancel: Cancel::new(),
            to_server: Mutex::new(Some(to_server)),
            unsent: Mutex::new(unsent),
            closed: OnceLock::new(),
            waiting: Mutex::new(Some(HashMap::new())),
            stderr: Mutex::default(),
        });
        let passage = match server {
            Server::Remote { endpoint, .. } => Passage::Http(endpoint.clone()),
            Server::Program { command, args, env, cwd } => {
                let program =
                    Command::new(command).args(args).dir(folder.join(cwd.as_deref().unwrap_or(folder)));
                let program = KEY_VARIABLES.into_iter().fold(program, Command::env_remove);
                let store_keys = tidegate::Gate::new(limits.clone()).store().key_variables();
                let program = store_keys.into_iter().fold(program, Command::env_remove);
                Passage::Stdio(env.iter().fold(program, |program, (name, value)| program.env(name, value)))
            }
        };
        let (host, limits) = (mailbox.clone(), limits.clone());
        let relay = std::thread::Builder::new().name("mcp-client".into()).spawn(move || {
            let ending = passage.relay_whole(host.clone(), limits);
            lock(&host.waiting).take();
            ending
        })?;
        Ok(Self { mailbox, relay: Some(relay), requests: AtomicU64::new(0), is_stateless: false })
    }

    /// Returns whether the server has tools.
    fn greet(&mut self, patience: Duration) -> Result<bool, Failure> {
        let hello = json!({"protocolVersion": WITH_SESSION, "capabilities": {}, "clientInfo": client_info()});
        let greeting = match self.request("initialize", hello, patience, &Cancel::new()) {
            Ok(greeting) => {
                self.mailbox
                    .post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
                greeting
            }
            Err(refusal @ Failure::Refused(_)) => {
                self.is_stateless = true;
                self.request("server/discover", json!({}), patience, &Cancel::new()).map_err(|_| refusal)?
            }
            Err(other) => return Err(other),
        };
        let capabilities = greeting["capabilities"].as_object();
        Ok(capabilities.is_none_or(|offered| offered.is_empty() || offered.contains_key("tools")))
    }

    fn list(&self, patience: Duration) -> Result<Vec<Value>, Failure> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        for _ in 0..MOST_PAGES {
            let page = self.request("tools/list", params, patience, &Cancel::new())?;
            tools.extend(page["tools"].as_array().into_iter().flatten().cloned());
            let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) else {
                return Ok(tools);
            };
            params = json!({"cursor": cursor});
        }
        Err(Failure::Refused(format!("its list of tools has over {MOST_PAGES} pages")))
    }

    /// `params` is an object. A `patience` of zero is no limit.
    pub fn request(
        &self,
        method: &str,
        mut params: Value,
        patience: Duration,
        cancel: &Cancel,
    ) -> Result<Value, Failure> {
        if self.is_stateless {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientInfo": client_info(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let (number, (sender, answers)) =
            (self.requests.fetch_add(1, Ordering::Relaxed) + 1, mpsc::channel());
        let (id, began) = (Id(number.to_string()), Instant::now());
        lock(&self.mailbox.waiting).as_mut().ok_or(Failure::Ended)?.insert(id.clone(), sender);
        self.mailbox
            .post(json!({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).to_string());
        let given_up = loop {
            match answers.recv_timeout(TICK) {
                Ok(line) => return result_in(&line),
                Err(RecvTimeoutError::Disconnected) => return Err(Failure::Ended),
                Err(_) if cancel.is_cancelled() => break Failure::Cancelled,
                Err(_) if !patience.is_zero() && began.elapsed() >= patience => {
                    break Failure::TimedOut(patience);
                }
                Err(_) => (),
            }
        };
        lock(&self.mailbox.waiting).as_mut().map(|waiting| waiting.remove(&id));
        let notice =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}});
        self.mailbox.post(notice.to_string());
        Err(given_up)
    }

    /// Waits until the server is gone.
    fn close(&mut self) -> Result<(), ProxyError> {
        lock(&self.mailbox.to_server).take();
        self.mailbox.closed.get_or_init(Instant::now);
        self.relay.take().and_then(|relay| relay.join().ok()).unwrap_or(Ok(()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

fn client_info() -> Value {
    json!({"name": "tidegate", "version": env!("CARGO_PKG_VERSION")})
}

fn result_in(line: &str) -> Result<Value, Failure> {
    let parsed = serde_json::from_str(line).or_else(|_| serde_json::from_str(&scrub(line)));
    let mut answer: Value =
        parsed.map_err(|error| Failure::Refused(format!("the answer cannot be read: {error}")))?;
    match answer["error"].take() {
        Value::Null => Ok(answer["result"].take()),
        error => {
            let data = error.get("data").map(|data| format!("\n{data}")).unwrap_or_default();
            Err(Failure::Refused(
                error["message"].as_str().map_or(error.to_string(), |message| format!("{message}{data}")),
            ))
        }
    }
}
