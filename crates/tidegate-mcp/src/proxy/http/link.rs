//! One message's way to the server, and the way back of all that answers it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use tidegate::Bytes;
use tidegate_protocols::http::{ClientError, is_event_stream, root_cause};
use tidegate_protocols::sse;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::Endpoint;
use super::mirror::{Mirror, encode};
use crate::proxy::lock;
use crate::proxy::relay::{Relay, stated_revision};
use crate::wire::events::Events;
use crate::wire::framing::{Frame, Framer};
use crate::wire::json::{Object, quote};
use crate::wire::{Id, Message};

const SESSION: &str = "mcp-session-id";
const REVISION: &str = "mcp-protocol-version";
const INITIALIZED: &str = "notifications/initialized";
const HEADER_MISMATCH: &str = "-32020";
/// The wait before a stream is opened again, unless the server names one.
const RECONNECT: Duration = Duration::from_secs(1);
/// Tries in a row at resuming the stream of one call.
const MOST_RESUMES: usize = 3;
/// Pages of the tool list that we read for ourselves.
const MOST_PAGES: usize = 100;
/// How long the end of the session may delay our exit.
const GOODBYE: Duration = Duration::from_secs(1);

/// A message for the server.
pub(super) struct Post {
    body: bytes::Bytes,
    method: String,
    /// Only a request has one here.
    pub id: Option<Id>,
    /// The revision that it names, if it is of the kind that needs no session.
    pub revision: Option<HeaderValue>,
}

impl Post {
    pub fn new(body: String) -> Self {
        let message = Message::parse(&body).ok().filter(|message| !message.is_response());
        let method = message.as_ref().and_then(Message::method).unwrap_or_default().into_owned();
        let id = message.as_ref().and_then(Message::id);
        let revision = message.and_then(|message| Some(encode(&stated_revision(&message.params())?)));
        Self { body: body.into(), method, id, revision }
    }

    pub fn opens_session(&self) -> bool {
        self.method == "initialize"
    }

    fn params(&self) -> Object<'_> {
        let message = str::from_utf8(&self.body).ok().and_then(|body| Message::parse(body).ok());
        message.map(|message| message.params()).unwrap_or_default()
    }
}

#[derive(Default)]
struct Session {
    /// Its id and revision, for every request.
    headers: HeaderMap,
    /// The request that opened it, to open another with.
    opening: Option<Arc<Post>>,
    listener: Option<AbortHandle>,
}

pub(super) struct Link {
    relay: Arc<Relay>,
    endpoint: Endpoint,
    client: Client,
    most: Bytes,
    session: Mutex<Session>,
    mirror: Mutex<Mirror>,
    reopening: tokio::sync::Mutex<()>,
}

/// Why a message got no answer.
type Problem = String;

impl Link {
    pub fn new(relay: Arc<Relay>, endpoint: Endpoint) -> Result<Arc<Self>, ClientError> {
        let (client, most) = (endpoint.client()?, relay.limits().max_message_bytes);
        let (session, mirror, reopening) = Default::default();
        Ok(Arc::new(Self { relay, endpoint, client, most, session, mirror, reopening }))
    }

    /// Posts a message and passes on the answer. A request gets an error if there is none.
    pub async fn deliver(self: Arc<Self>, post: Post) {
        let post = Arc::new(post);
        let open_call = || self.relay.open_call(post.id.as_ref()?);
        let call = open_call();
        let awaited = || call.is_some() && open_call() == call;
        match (self.exchange(&post, awaited).await, &post.id) {
            (_, Some(_)) if !awaited() => (),
            (Ok(()), Some(id)) => self.relay.fail(id, "the server ended its response without an answer"),
            (Err(problem), Some(id)) => self.relay.fail(id, &problem),
            (Ok(()), None) if post.method == INITIALIZED => self.listen(),
            (Ok(()), None) => (),
            (Err(problem), None) => self.relay.host.log(&self.relay.hide(&problem)),
        }
    }

    async fn exchange(self: &Arc<Self>, post: &Arc<Post>, awaited: impl Fn() -> bool) -> Result<(), Problem> {
        let mut may_retry = true;
        loop {
            let session = lock(&self.session).headers.get(SESSION).cloned().filter(|_| !post.opens_session());
            let response = self.send(post).await?;
            let status = response.status();
            if status.is_success() {
                return self.read(post, response, awaited, |frame| self.pass_on(frame)).await;
            }
            let mut body = String::new();
            let keep = |frame: Frame| {
                if let Frame::Whole(text) = frame {
                    body = self.relay.hide(&text)
                }
            };
            let _ = self.read(post, response, || true, keep).await;
            let error = Message::parse(&body).ok().and_then(|message| message.members.object("error"));
            let error = error.filter(|error| error.has("code") && error.has("message"));

            // In both cases the server has not acted on the request, so it is safe to send again.
            if let Some(expired) = session.filter(|_| may_retry && status == StatusCode::NOT_FOUND) {
                self.reopen(&expired).await?;
            } else if may_retry
                && error.as_ref().is_some_and(|error| error.get("code") == Some(HEADER_MISMATCH))
            {
                self.list_tools(post).await;
            } else if let (Some(error), Some(id)) = (error, &post.id) {
                // The id is ours to give: a server that refuses a request early leaves it out.
                self.pass_on(Frame::Whole(id.response("error", &error).into()));
                return Ok(());
            } else {
                let advice = match status.as_u16() {
                    401 | 403 => " (give its key with --header)",
                    300..=399 => " (a redirect that is not followed: give the final address with --url)",
                    _ => "",
                };
                let colon = if body.is_empty() { "" } else { ": " };
                return Err(format!("the server answered HTTP {status}{advice}{colon}{body:.300}"));
            }
            may_retry = false;
        }
    }

    fn pass_on(self: &Arc<Self>, frame: Frame) {
        if let Some(refusal) = self.relay.server_sent(frame) {
            let link = self.clone();
            tokio::spawn(async move { drop(link.send(&Arc::new(Post::new(refusal))).await) });
        }
    }

    fn request(&self, method: Method, headers: HeaderMap) -> RequestBuilder {
        self.client
            .request(method, self.endpoint.url.clone())
            .headers(self.endpoint.headers.clone())
            .headers(headers)
    }

    async fn send(&self, post: &Arc<Post>) -> Result<Response, Problem> {
        let mut headers = match &post.revision {
            _ if post.opens_session() => HeaderMap::new(),
            None => lock(&self.session).headers.clone(),
            Some(revision) => {
                let mut headers = lock(&self.mirror).headers(&post.method, &post.params());
                headers.insert(REVISION, revision.clone());
                headers
            }
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let response =
            self.request(Method::POST, headers).body(post.body.clone()).send().await.map_err(explain)?;
        if post.opens_session() && response.status().is_success() {
            let mut session = lock(&self.session);
            session.opening = Some(post.clone());
            session.headers.remove(SESSION);
            response.headers().get(SESSION).map(|id| session.headers.insert(SESSION, id.clone()));
        }
        Ok(response)
    }

    /// Hands on the messages in a response. A stream is read, and resumed where it can be, while `awaited`.
    async fn read(
        &self,
        post: &Post,
        mut response: Response,
        awaited: impl Fn() -> bool,
        mut on: impl FnMut(Frame),
    ) -> Result<(), Problem> {
        let mut on = |frame: Frame| {
            self.learn(post, &frame);
            on(frame);
        };
        if post.id.is_none() && response.status().is_success() {
            return Ok(());
        }
        if !is_event_stream(&response) {
            let mut framer = Framer::new(self.most);
            let too_large = || self.relay.too_large("the server's message");
            response
                .content_length()
                .is_none_or(|length| length <= self.most.0)
                .then_some(())
                .ok_or_else(too_large)?;
            while let Some(bytes) = response.chunk().await.map_err(explain)? {
                framer.push(&bytes, &mut |_| ());
                (!framer.is_over_limit()).then_some(()).ok_or_else(too_large)?;
            }
            framer.end(&mut on);
            return Ok(());
        }
        let mut events = Events::new(self.most);
        loop {
            let ending = loop {
                match response.chunk().await {
                    Ok(Some(bytes)) => events.push(&bytes, &mut on),
                    ending => break ending.map(drop).map_err(explain),
                }
                if !awaited() {
                    // Reading to the end keeps the connection for the next call, if the end comes at once.
                    let _ = timeout(Duration::from_millis(100), response.chunk()).await;
                    return Ok(());
                }
            };
            if !awaited() || events.reader.last_id().is_none() || post.revision.is_some() {
                return ending;
            }
            response = self.resume(&mut events).await?;
        }
    }

    /// Notes what later requests need from an answer.
    fn learn(&self, post: &Post, frame: &Frame) {
        let lists = post.method == "tools/list" && post.revision.is_some();
        if let Frame::Whole(text) = frame
            && (lists || post.opens_session())
            && let Ok(Message { result: Some(result), .. }) = Message::parse(text)
        {
            lock(&self.mirror).learn(&result);
            result
                .text("protocolVersion")
                .map(|revision| lock(&self.session).headers.insert(REVISION, encode(&revision)));
        }
    }

    async fn open_stream(&self, events: &mut Events) -> reqwest::Result<Response> {
        events.restart();
        let mut headers = lock(&self.session).headers.clone();
        headers.insert(ACCEPT, HeaderValue::from_static(sse::MEDIA_TYPE));
        events
            .reader
            .last_id()
            .and_then(|id| HeaderValue::from_bytes(id).ok())
            .map(|id| headers.insert("last-event-id", id));
        self.request(Method::GET, headers).send().await
    }

    async fn resume(&self, events: &mut Events) -> Result<Response, Problem> {
        let mut problem = String::new();
        for _ in 0..MOST_RESUMES {
            sleep(events.reader.retry().unwrap_or(RECONNECT)).await;
            problem = match self.open_stream(events).await {
                Ok(response) if response.status().is_success() && is_event_stream(&response) => {
                    return Ok(response);
                }
                Ok(response) => format!("HTTP {}", response.status()),
                Err(error) => explain(error),
            };
        }
        Err(format!("the server's stream broke off before the answer, and could not be resumed: {problem}"))
    }

    /// Keeps open the stream on which a session's server speaks unasked, if it offers one.
    fn listen(self: &Arc<Self>) {
        let link = self.clone();
        let listener = tokio::spawn(async move {
            let (mut events, mut failures) = (Events::new(link.most), 0);
            loop {
                match link.open_stream(&mut events).await {
                    Ok(mut response) if response.status().is_success() && is_event_stream(&response) => {
                        failures = 0;
                        while let Ok(Some(bytes)) = response.chunk().await {
                            events.push(&bytes, &mut |frame| link.pass_on(frame));
                        }
                    }
                    // A conflict is our own last stream, which the server has not seen end yet.
                    Ok(response) if !matches!(response.status().as_u16(), 409 | 429 | 502..=504) => return,
                    _ => failures = (failures + 1).min(5),
                }
                sleep(events.reader.retry().unwrap_or(RECONNECT).max(RECONNECT * ((1 << failures) - 1)))
                    .await;
            }
        });
        lock(&self.session).listener.replace(listener.abort_handle()).inspect(AbortHandle::abort);
    }

    /// Sends a request of our own, and gives the response.
    async fn ask(&self, post: &Arc<Post>) -> Result<String, Problem> {
        let answer = std::sync::OnceLock::new();
        let keep = |frame: Frame| {
            if let Frame::Whole(text) = frame
                && Message::parse(&text).is_ok_and(|message| message.result.is_some())
            {
                answer.get_or_init(|| text.into_owned());
            }
        };
        let response = self.send(post).await?;
        let status = response.status();
        self.read(post, response, || answer.get().is_none(), keep).await?;
        answer.into_inner().ok_or_else(|| format!("the server refused `{}` (HTTP {status})", post.method))
    }

    /// Opens a session in place of one that the server has ended. A host on stdio has no way to.
    async fn reopen(self: &Arc<Self>, expired: &HeaderValue) -> Result<(), Problem> {
        let _alone = self.reopening.lock().await;
        let opening = {
            let session = lock(&self.session);
            session.opening.clone().filter(|_| session.headers.get(SESSION) == Some(expired))
        };
        if let Some(opening) = opening {
            self.relay.host.log("the server has ended the session; opening a new one");
            self.ask(&opening).await?;
            self.send(&Arc::new(Post::new(format!(r#"{{"jsonrpc":"2.0","method":"{INITIALIZED}"}}"#))))
                .await?;
            self.listen();
        }
        Ok(())
    }

    /// Learns which arguments go into headers, when the host called a tool from a list that we have not seen.
    async fn list_tools(&self, call: &Post) {
        let meta = call.params().object("_meta").unwrap_or_default().without("progressToken");
        let mut params = Object::of([("_meta", meta.to_string())]);
        for _ in 0..MOST_PAGES {
            let request =
                format!(r#"{{"jsonrpc":"2.0","id":"tidegate","method":"tools/list","params":{params}}}"#);
            let page = self.ask(&Arc::new(Post::new(request))).await.unwrap_or_default();
            let Some(next) = Message::parse(&page).ok().and_then(|page| page.result?.text("nextCursor"))
            else {
                return;
            };
            params = params.with("cursor", quote(&next));
        }
    }

    pub async fn end_session(&self) {
        let headers = lock(&self.session).headers.clone();
        if headers.contains_key(SESSION) {
            let _ = self.request(Method::DELETE, headers).timeout(GOODBYE).send().await;
        }
    }
}

fn explain(error: reqwest::Error) -> Problem {
    format!("the connection to the server failed: {}", root_cause(error))
}
