//! One request from its first byte to its charge: take it in, admit it, send it on, relay the reply, settle.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::CONTENT_LENGTH;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response};
use tidegate_protocols::http::root_cause;
use tidegate_protocols::{AddedUsage, Api, Tally};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::intake::{Received, decoded};
use super::reply::{Feed, Meter, ReplyBody};
use super::{Connection, Phase, headers};
use crate::Gateway;
use crate::admission::{self, Admitted, Caller, Outcome, Ticket};
use crate::refusal::Refusal;

/// How long a request waits for others in flight to give back what they do not use, and the pause between its tries.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A client may send its next request, to any replica, as soon as it has a reply's last bytes. So the charge comes first,
/// but it delays them by no more than this.
const SETTLING: Duration = Duration::from_millis(250);
/// Further tries of a charge that failed. After them the lease ends, and all that it held is charged.
const SETTLING_PAUSES: [u64; 6] = [1, 2, 4, 8, 16, 32];
/// A lease is renewed so many times within its length.
const RENEWALS: u32 = 3;

type Client = oneshot::Sender<Result<Response<ReplyBody>, Refusal>>;

/// A request that has been paid for in advance.
struct Reserved {
    api: Api,
    ticket: Arc<Ticket>,
    renewing: tokio::task::AbortHandle,
}

/// A request that is ready to go.
struct Outgoing {
    request: reqwest::RequestBuilder,
    reserved: Option<Reserved>,
    hides_usage: bool,
}

pub(super) async fn run(connection: Connection, request: Request<Incoming>, mut client: Client) {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    // A compaction by the provider is billed like a reply.
    let api =
        Api::of_path(path.strip_suffix("/compact").unwrap_or(path)).filter(|_| head.method == Method::POST);
    let _in_flight = connection.gateway.metrics.begin(api.is_some());
    let Outgoing { request, reserved, hides_usage } =
        match prepare(&connection, api, head, body, &client).await {
            Ok(outgoing) => outgoing,
            Err(refusal) => return drop(client.send(Err(refusal))),
        };
    if client.is_closed() {
        return settle(&connection, reserved, Outcome::Unbilled).await;
    }
    let answered = tokio::select! {
        () = client.closed() => return settle(&connection, reserved, Outcome::Unanswered).await,
        answered = timeout(connection.gateway.limits().request_timeout, request.send()) => answered,
    };
    let (outcome, refusal) = match answered {
        Ok(Ok(upstream)) => return relay(&connection, upstream, client, reserved, hides_usage).await,
        Ok(Err(error)) => (Outcome::Unbilled, Refusal::Unreachable(root_cause(error).into())),
        Err(_) => (Outcome::Unanswered, Refusal::SilentUpstream),
    };
    settle(&connection, reserved, outcome).await;
    let _ = client.send(Err(refusal));
}

async fn prepare(
    connection: &Connection,
    api: Option<Api>,
    head: Parts,
    body: Incoming,
    client: &Client,
) -> Result<Outgoing, Refusal> {
    let gateway = &connection.gateway;
    let mut body = connection.intake.read(&head.headers, body, gateway.limits()).await?;
    // Anything else, such as `*`, would become part of the upstream's name.
    let target =
        head.uri.path_and_query().map(|target| target.as_str()).filter(|target| target.starts_with('/'));
    let (http, url) = gateway.upstream.find(target.unwrap_or("/"), &head.headers)?;
    let mut headers = head.headers;
    let (mut reserved, mut hides_usage, mut is_rewritten) = (None, false, false);
    if let Some(api) = api {
        let caller = Caller { api, headers: headers.clone(), url: url.clone() };
        let admitted;
        (body, admitted) = admit(connection, caller, body, client).await?;
        (hides_usage, is_rewritten) = (admitted.hides_usage, admitted.splices.is_some());
        // Copied on this thread. Each of the others would keep a heap with room for a body.
        admitted.splices.inspect(|splices| body.bytes = splices.apply(&body.bytes));
        reserved = Some(Reserved::new(connection, api, admitted.ticket));
        headers::accept_readable(&mut headers, hides_usage);
    }
    let has_body = !body.bytes.is_empty() || headers.contains_key(CONTENT_LENGTH);
    headers::for_upstream(&mut headers, is_rewritten);
    let mut request = http.request(head.method, url).headers(headers);
    if has_body {
        // As a stream it is freed once it is written. The client would keep plain bytes until the reply began.
        let length = body.bytes.len();
        request = request
            .header(CONTENT_LENGTH, length)
            .body(reqwest::Body::wrap(Full::new(Bytes::from_owner(body))));
    }
    Ok(Outgoing { request, reserved, hides_usage })
}

async fn admit(
    connection: &Connection,
    mut caller: Caller,
    mut body: Received,
    client: &Client,
) -> Result<(Received, Admitted), Refusal> {
    let start = Instant::now();
    loop {
        let may_wait = start.elapsed() < LONGEST_WAIT;
        let tried = connection.blocking(move |gateway| {
            let began = Instant::now();
            let admitted = decode_and_admit(gateway, &caller, &mut body.bytes, may_wait);
            gateway.metrics.admitted(began.elapsed());
            (caller, body, admitted)
        });
        let admitted;
        (caller, body, admitted) = tried.await.ok_or(Refusal::Fault)?;
        match admitted {
            Err(refusal) if may_wait && refusal.may_pass() && !client.is_closed() => sleep(RETRY_PAUSE).await,
            admitted => return Ok((body, admitted?)),
        }
    }
}

/// A body that is to change is left decoded, as its splices need it.
fn decode_and_admit(
    gateway: &Gateway,
    caller: &Caller,
    body: &mut Vec<u8>,
    may_wait: bool,
) -> Result<Admitted, Refusal> {
    let encoding = headers::encoding(&caller.headers);
    let plain = decoded(encoding.as_deref(), body, gateway.limits().max_request_bytes)?;
    let admitted = admission::admit(gateway, caller, &plain, may_wait)?;
    if let (Cow::Owned(plain), Some(_)) = (plain, &admitted.splices) {
        *body = plain;
    }
    Ok(admitted)
}

impl Reserved {
    fn new(connection: &Connection, api: Api, ticket: Ticket) -> Self {
        let (connection, ticket) = (connection.clone(), Arc::new(ticket));
        let held = ticket.clone();
        let renewing = tokio::spawn(async move {
            loop {
                sleep(connection.gateway.limits().lease_time / RENEWALS).await;
                let held = held.clone();
                connection.blocking(move |gateway| held.renew(gateway)).await;
            }
        });
        Self { api, ticket, renewing: renewing.abort_handle() }
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

/// Charges a request. If that takes long or fails, it goes on by itself.
async fn settle(connection: &Connection, reserved: Option<Reserved>, outcome: Outcome) {
    let Some(reserved) = reserved else { return };
    let (connection, settlement) = (connection.clone(), Arc::new((reserved.ticket.clone(), outcome)));
    let settling = tokio::spawn(async move {
        for pause in SETTLING_PAUSES {
            let settlement = settlement.clone();
            if connection.blocking(move |gateway| settlement.0.settle(gateway, &settlement.1)).await
                != Some(false)
            {
                break;
            }
            tokio::select! {
                () = sleep(Duration::from_secs(pause)) => (),
                () = connection.reaches(Phase::Stopping) => break,
            }
        }
    });
    let _ = timeout(SETTLING, settling).await;
}

async fn relay(
    connection: &Connection,
    mut upstream: reqwest::Response,
    client: Client,
    mut reserved: Option<Reserved>,
    hides_usage: bool,
) {
    let limits = connection.gateway.limits();
    if !upstream.status().is_success() {
        settle(connection, reserved.take(), Outcome::Unbilled).await;
    }
    let (mut left, encoding) = (upstream.content_length(), headers::encoding(upstream.headers()));
    let mut metered = reserved.map(|reserved| {
        (Meter::new(Tally::new(reserved.api, limits.max_answer_bytes), encoding.as_deref()), reserved)
    });
    let mut added = (hides_usage && metered.is_some() && encoding.is_none()).then(AddedUsage::default);

    let (feed, body) = ReplyBody::relayed();
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) =
        (upstream.status(), std::mem::take(upstream.headers_mut()));
    headers::end_to_end(response.headers_mut());
    if added.is_some() {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    let _ = client.send(Ok(response));

    let finish = async |metered: Option<(Meter, Reserved)>, arrived| {
        if let Some((meter, reserved)) = metered {
            settle(connection, Some(reserved), Outcome::Replied(Box::new(meter.finish(arrived)))).await;
        }
    };
    let ending = loop {
        let next = tokio::select! {
            // What has arrived may hold the usage.
            biased;
            next = timeout(limits.request_timeout, upstream.chunk()) => next,
            () = feed.closed() => break Err(io::ErrorKind::BrokenPipe),
        };
        let mut chunk = match next {
            Ok(Ok(Some(chunk))) => chunk,
            Ok(Ok(None)) => break Ok(()),
            Ok(Err(_)) => break Err(io::ErrorKind::ConnectionReset),
            Err(_) => break Err(io::ErrorKind::TimedOut),
        };
        left = left.map(|left| left.saturating_sub(chunk.len() as u64));
        metered.iter_mut().for_each(|(meter, _)| meter.push(&chunk));
        if let Some(added) = &mut added {
            chunk = added
                .filter(&chunk, metered.as_ref().is_some_and(|(meter, _)| meter.tally().has_ended()))
                .into();
        }
        finish(metered.take_if(|(meter, _)| left == Some(0) || meter.tally().is_over()), true).await;
        if !pass(connection, &feed, Ok(chunk)).await {
            break Err(io::ErrorKind::BrokenPipe);
        }
    };
    // This cancels the upstream's work, if it has not ended.
    drop(upstream);
    finish(metered, ending.is_ok()).await;
    pass(connection, &feed, Ok(added.map(|mut added| added.rest()).unwrap_or_default().into())).await;
    if let Err(kind) = ending {
        pass(connection, &feed, Err(kind.into())).await;
    }
}

/// Returns whether the client is still there. One that does not read is cut off.
async fn pass(connection: &Connection, feed: &Feed, chunk: io::Result<Bytes>) -> bool {
    if chunk.as_ref().is_ok_and(Bytes::is_empty) {
        return !feed.is_closed();
    }
    let sent = timeout(connection.gateway.limits().client_timeout, feed.send(chunk)).await;
    if sent.is_err() {
        connection.hang_up.notify_one();
        feed.closed().await;
    }
    matches!(sent, Ok(Ok(())))
}
