//! The HTTP side: connections, a request's way in, and its reply's way out. One thread does all the I/O, and what
//! blocks or counts runs beside it.

mod exchange;
mod front;
mod headers;
mod intake;
mod reply;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::{Gateway, Totals};
use intake::Intake;

/// What a connection may buffer each way, and so the most for a request's headers. Hyper's own 400 KB would stay with each
/// open stream.
const BUFFER: usize = 32 << 10;
/// Requests that are admitted or settled at once. A slow store or database holds a thread each.
const BLOCKING_THREADS: usize = 32;
/// The time for requests that were broken off to be charged.
const LAST_SETTLING: Duration = Duration::from_secs(5);
/// The pause when no connection can be accepted, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Serving,
    /// No new request is taken.
    Draining,
    /// Those in flight are broken off.
    Stopping,
}

/// What a request needs of its server and its connection. The server runs until all of these are dropped.
#[derive(Clone)]
struct Connection {
    gateway: Arc<Gateway>,
    intake: Arc<Intake>,
    is_loopback: bool,
    phase: watch::Receiver<Phase>,
    /// Closes the connection, even while a write to it is stuck.
    hang_up: Arc<Notify>,
}

impl Connection {
    async fn reaches(&self, phase: Phase) {
        let _ = self.phase.clone().wait_for(|now| *now >= phase).await;
    }

    /// Does `work`, which may block, off the thread of the I/O. Nothing if it panics.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Gateway) -> T + Send + 'static,
    ) -> Option<T> {
        let gateway = self.gateway.clone();
        tokio::task::spawn_blocking(move || work(&gateway)).await.ok()
    }
}

/// A gateway that serves. Dropping it stops it, as [`stop`](Self::stop) does.
pub struct Serving {
    gateway: Arc<Gateway>,
    phase: watch::Sender<Phase>,
    thread: Option<JoinHandle<()>>,
}

impl Serving {
    pub(crate) fn start(gateway: Gateway, listener: std::net::TcpListener) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(BLOCKING_THREADS)
            .build()?;
        let is_loopback = listener.local_addr()?.ip().is_loopback();
        listener.set_nonblocking(true)?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let (gateway, (phase, watched)) = (Arc::new(gateway), watch::channel(Phase::Serving));
        let (intake, hang_up) = Default::default();
        let first = Connection { gateway: gateway.clone(), intake, is_loopback, phase: watched, hang_up };
        let (users, grace) = (phase.clone(), gateway.limits().shutdown_grace);
        let thread = std::thread::Builder::new().name("gateway".into()).spawn(move || {
            runtime.block_on(async {
                accept(listener, first).await;
                let grace = if *users.borrow() == Phase::Draining { grace } else { Duration::ZERO };
                let _ = timeout(grace, users.closed()).await;
                users.send_replace(Phase::Stopping);
                let _ = timeout(LAST_SETTLING, users.closed()).await;
            });
            runtime.shutdown_background();
        })?;
        Ok(Self { gateway, phase, thread: Some(thread) })
    }

    /// Takes no more requests, and waits for those in flight, for `shutdown_grace` at most.
    pub fn drain(mut self) -> Totals {
        self.end(Phase::Draining)
    }

    /// Breaks off the requests in flight, and charges what they have used.
    pub fn stop(mut self) -> Totals {
        self.end(Phase::Stopping)
    }

    fn end(&mut self, phase: Phase) -> Totals {
        self.phase.send_replace(phase);
        self.thread.take().map(JoinHandle::join);
        self.gateway.metrics.totals()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.end(Phase::Stopping);
    }
}

async fn accept(listener: TcpListener, first: Connection) {
    let mut draining = pin!(first.reaches(Phase::Draining));
    loop {
        let accepted = tokio::select! {
            () = &mut draining => return,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, _)) => {
                drop(tokio::spawn(converse(stream, Connection { hang_up: Arc::default(), ..first.clone() })))
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, connection: Connection) {
    let _ = stream.set_nodelay(true);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(connection.gateway.limits().client_timeout);
    builder.max_buf_size(BUFFER).auto_date_header(false);
    let service = service_fn(|request| front::answer(connection.clone(), request));
    let mut served = pin!(builder.serve_connection(TokioIo::new(stream), service));
    for phase in [Phase::Draining, Phase::Stopping] {
        tokio::select! {
            _ = &mut served => return,
            () = connection.hang_up.notified() => return,
            () = connection.reaches(phase) => served.as_mut().graceful_shutdown(),
        }
    }
}
