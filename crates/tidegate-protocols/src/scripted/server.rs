//! The HTTP side of the scripted model. It has a thread and a runtime of its own, so any test can use it.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;

/// Connections that may wait to be accepted. A wide tree of workers opens hundreds at once.
const BACKLOG: u32 = 1024;

pub(super) struct Message {
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub received: Instant,
    pub follows: Option<Instant>,
}

pub(super) struct Answer {
    pub status: u16,
    /// Lines such as `retry-after: 0`.
    pub headers: String,
    pub body: Body,
    /// The wait after each event.
    pub pause: Duration,
}

pub(super) enum Body {
    Whole(String),
    Events(Vec<String>),
}

impl Answer {
    pub fn whole(status: u16, body: String) -> Self {
        Self { status, headers: String::new(), body: Body::Whole(body), pause: Duration::ZERO }
    }

    pub fn stream(events: Vec<String>) -> Self {
        Self { body: Body::Events(events), ..Self::whole(200, String::new()) }
    }

    fn into_response(self) -> io::Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
        let pause = self.pause;
        let (kind, body) = match self.body {
            Body::Whole(body) => ("application/json", Full::from(body).boxed_unsync()),
            Body::Events(events) => {
                let frames = stream::unfold(
                    (events.into_iter(), Duration::ZERO),
                    move |(mut rest, wait)| async move {
                        if !wait.is_zero() {
                            tokio::time::sleep(wait).await;
                        }
                        Some((Ok(Frame::data(Bytes::from(rest.next()?))), (rest, pause)))
                    },
                );
                (crate::sse::MEDIA_TYPE, StreamBody::new(frames).boxed_unsync())
            }
        };
        let lines = self.headers.lines().filter_map(|line| line.split_once(':'));
        let head = lines.fold(Response::builder(), |head, (name, value)| head.header(name, value.trim()));
        let mut response = head.status(self.status).body(body).map_err(io::Error::other)?;
        response.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        Ok(response)
    }
}

/// Gives nothing for a request that is never to be answered. It may block.
type Handler = Arc<dyn Fn(Message) -> Option<Answer> + Send + Sync>;

/// Serves until it is dropped.
pub(super) struct Server {
    pub address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(handler: impl Fn(Message) -> Option<Answer> + Send + Sync + 'static) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            socket.listen(BACKLOG)?
        };
        let (address, (stop, stopped)) = (listener.local_addr()?, oneshot::channel());
        std::thread::Builder::new().name("scripted".into()).spawn(move || {
            runtime.spawn(accept(listener, Arc::new(handler)));
            let _ = runtime.block_on(stopped);
            // A script may still be blocked.
            runtime.shutdown_background();
        })?;
        Ok(Self { address, _stop: stop })
    }
}

async fn accept(listener: TcpListener, handler: Handler) {
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(converse(stream, handler.clone()));
        }
    }
}

async fn converse(stream: TcpStream, handler: Handler) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let answered = Mutex::new(None);
    let last_answer = || answered.lock().unwrap_or_else(PoisonError::into_inner);
    let respond = |request: Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let (received, follows) = (Instant::now(), *last_answer());
        let message = Message {
            target: head.uri.to_string(),
            headers: head.headers,
            body: body.into(),
            received,
            follows,
        };
        let handler = handler.clone();
        let Some(answer) = tokio::task::spawn_blocking(move || handler(message)).await? else {
            return pending().await;
        };
        *last_answer() = Some(Instant::now());
        answer.into_response()
    };
    http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service_fn(respond))
        .await
        .map_err(io::Error::other)
}
