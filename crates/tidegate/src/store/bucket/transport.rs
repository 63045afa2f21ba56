//! The HTTP under `object_store`: our own client, a limit on silence, and errors that quote nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::{StatusCode, Url};
use tokio::time::{Instant, timeout, timeout_at};

use super::error::BucketError;
use crate::http::{client_for, root_cause};
use crate::locking::lock;

/// A request fails when no byte has moved for this long. A limit on the whole request would fail slow links instead.
/// For as long again, others fail at once, so that the results of one turn do not each wait.
pub(super) const STALL: Duration = Duration::from_secs(5);
/// More than any object of ours or any page of a listing.
const LARGEST_ANSWER: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Transport {
    /// By origin: credentials may come from another server than the bucket's.
    clients: Arc<Mutex<HashMap<String, reqwest::Client>>>,
    stalled: Arc<Mutex<Option<Instant>>>,
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.exchange(request).await.map_err(|error| {
            // Every request of ours can be repeated, and this is the kind that `object_store` always retries.
            let may_pass = matches!(error, BucketError::Unreachable(_) | BucketError::Unavailable(_));
            HttpError::new(if may_pass { HttpErrorKind::Request } else { HttpErrorKind::Unknown }, error)
        })
    }
}

fn unreachable(error: reqwest::Error) -> BucketError {
    BucketError::Unreachable(root_cause(error))
}

impl Transport {
    fn client(&self, url: &Url) -> Result<reqwest::Client, BucketError> {
        let (mut clients, origin) = (lock(&self.clients), url.origin().ascii_serialization());
        if !clients.contains_key(&origin) {
            let client = client_for(url).and_then(|client| Ok(client.build()?));
            clients.insert(origin.clone(), client.map_err(|error| BucketError::Other(error.to_string()))?);
        }
        Ok(clients[&origin].clone())
    }

    fn stall(&self) -> BucketError {
        *lock(&self.stalled) = Some(Instant::now());
        BucketError::Stalled
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, BucketError> {
        if lock(&self.stalled).is_some_and(|at| at.elapsed() < STALL) {
            return Err(BucketError::Stalled);
        }
        let mut response = self.send(request).await?;
        let mut body =
            Vec::with_capacity(LARGEST_ANSWER.min(response.content_length().unwrap_or(0) as usize));
        while let Some(chunk) =
            timeout(STALL, response.chunk()).await.map_err(|_| self.stall())?.map_err(unreachable)?
        {
            if body.len() + chunk.len() > LARGEST_ANSWER {
                return Err(BucketError::Other("its answer is too large".to_owned()));
            }
            body.extend_from_slice(&chunk);
        }
        check(response.status(), &body)?;
        let mut answer = HttpResponse::new(Bytes::from(body).into());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        Ok(answer)
    }

    async fn send(&self, request: HttpRequest) -> Result<reqwest::Response, BucketError> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(|_| BucketError::Variable("AWS_ENDPOINT_URL"))?;
        let mut request = self.client(&url)?.request(head.method, url).headers(head.headers);
        let moved = Arc::new(Mutex::new(Instant::now()));
        if let length @ 1.. = body.content_length() {
            let moved = moved.clone();
            let watched = body.map_frame(move |frame| {
                *lock(&moved) = Instant::now();
                frame
            });
            // S3 takes no chunked body, and the wrapper hides the length.
            let length = [(reqwest::header::CONTENT_LENGTH, length.into())].into_iter().collect();
            request = request.headers(length).body(reqwest::Body::wrap(watched));
        }
        let mut sending = std::pin::pin!(request.send());
        loop {
            let last = *lock(&moved);
            match timeout_at(last + STALL, &mut sending).await {
                Ok(response) => return response.map_err(unreachable),
                Err(_) if *lock(&moved) == last => return Err(self.stall()),
                Err(_) => (),
            }
        }
    }
}

/// Passes a success, and the news that an object does not exist. Any other 404, such as a missing bucket's or a
/// proxy's, says nothing about the object.
fn check(status: StatusCode, body: &[u8]) -> Result<(), BucketError> {
    if status.is_success() {
        return Ok(());
    }
    // The rest of the body may quote the key's id and the session token.
    let body = String::from_utf8_lossy(body);
    let code = body.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once("</Code>")?.0));
    let code = code.filter(|code| code.len() < 64 && code.chars().all(|c| c.is_ascii_alphabetic()));
    let said = format!("{} {}", status.as_u16(), code.or(status.canonical_reason()).unwrap_or_default());
    match status.as_u16() {
        404 if code == Some("NoSuchKey") => Ok(()),
        301 | 307 => Err(BucketError::Refused(said + "; check AWS_REGION")),
        408 | 429 | 500.. => Err(BucketError::Unavailable(said)),
        _ => Err(BucketError::Refused(said)),
    }
}
