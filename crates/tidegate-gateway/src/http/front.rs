//! The first look at a request: what is refused or answered here, and what goes on.

use std::convert::Infallible;
use std::net::IpAddr;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use tidegate_protocols::Api;
use tokio::sync::oneshot;

use super::reply::ReplyBody;
use super::{Connection, exchange, intake};
use crate::Gateway;
use crate::hosts::header;
use crate::refusal::Refusal;

const HEALTH: &str = "/healthz";
const METRICS: &str = "/metrics";

pub(super) async fn answer(
    connection: Connection,
    request: Request<Incoming>,
) -> Result<Response<ReplyBody>, Infallible> {
    let path = request.uri().path();
    let (api, gateway) = (Api::of_path(path).unwrap_or(Api::OpenAiChat), connection.gateway.clone());
    let is_for_operator =
        gateway.wrapped.is_none() && matches!(*request.method(), Method::GET | Method::HEAD);
    let answered = match screen(request.headers(), connection.is_loopback) {
        Err(refusal) => {
            let (head, body) = request.into_parts();
            intake::discard(&head.headers, body);
            Err(refusal)
        }
        Ok(()) if is_for_operator && path == HEALTH => return Ok(health(&connection).await),
        Ok(()) if is_for_operator && path == METRICS => {
            return Ok(own(StatusCode::OK, "text/plain; version=0.0.4", gateway.metrics.exposition()));
        }
        Ok(()) => {
            // This future is dropped if the client hangs up. The exchange goes on, to be charged.
            let (client, answered) = oneshot::channel();
            tokio::spawn(exchange::run(connection, request, client));
            answered.await.unwrap_or(Err(Refusal::Fault))
        }
    };
    let is_own = answered.is_err();
    let response = answered.unwrap_or_else(|refusal| {
        let (status, kind) = refusal.status();
        tracing::debug!(status = status.as_u16(), %refusal, "refused a request");
        let body = api.error_body(status.as_u16(), kind, &format!("tidegate: {refusal}"));
        own(status, "application/json", body.to_string())
    });
    gateway.metrics.answered(response.status().as_u16(), is_own);
    Ok(response)
}

fn screen(headers: &HeaderMap, is_loopback: bool) -> Result<(), Refusal> {
    // Node's fetch sends `sec-fetch-mode` too, so that one proves nothing. `none` is a person who typed the address.
    let is_from_page = headers.contains_key("origin")
        || header(headers, "sec-fetch-site").is_some_and(|site| site != "none");
    // A page whose own name has been pointed at loopback sends neither with a GET.
    if is_from_page || is_loopback && header(headers, "host").is_some_and(|host| !is_local_name(host)) {
        return Err(Refusal::WebPage);
    }
    match header(headers, "upgrade") {
        Some(protocol) if protocol.to_ascii_lowercase().contains("websocket") => Err(Refusal::Upgrade),
        _ => Ok(()),
    }
}

/// Whether no web site can have this name: an address, or a private name such as a balancer or a container may send.
fn is_local_name(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        name.parse::<IpAddr>().is_ok()
            || !name.contains('.')
            || [".localhost", ".internal"].iter().any(|end| name.ends_with(end))
    })
}

async fn health(connection: &Connection) -> Response<ReplyBody> {
    match connection.blocking(Gateway::check).await {
        Some(Ok(())) => own(StatusCode::OK, "text/plain", "ok\n".to_owned()),
        _ => own(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "the accounts cannot be used\n".to_owned()),
    }
}

fn own(status: StatusCode, kind: &'static str, body: String) -> Response<ReplyBody> {
    let mut response = Response::new(ReplyBody::whole(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
