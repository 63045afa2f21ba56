//! Where a server is, and what proves to it who we are.

use std::fmt;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use tidegate_protocols::http::{ClientError, client_for};

use crate::ProxyError;

const MOST_REDIRECTS: usize = 5;
/// A shorter value, such as `2`, would match all over a message, and is no secret.
const SHORTEST_SECRET: usize = 4;

/// A server that speaks streamable HTTP.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
}

impl Endpoint {
    /// The server at an `http` or `https` URL.
    pub fn new(url: &str) -> Result<Self, ProxyError> {
        let url = Url::parse(url)?;
        match url.scheme() {
            "http" | "https" => Ok(Self { url, headers: HeaderMap::new() }),
            _ => Err(ProxyError::Scheme),
        }
    }

    /// Sends a header with every request. Its value is kept out of every log and error.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, ProxyError> {
        let name = HeaderName::try_from(name.trim()).map_err(|_| ProxyError::HeaderName)?;
        let mut value =
            HeaderValue::try_from(value.trim()).map_err(|_| ProxyError::HeaderValue(name.clone()))?;
        value.set_sensitive(true);
        self.headers.append(name, value);
        Ok(self)
    }

    /// The URL without the parts that may hold a key.
    pub(crate) fn identity(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }

    /// The header values, longest first, also as a server might quote them: without `Bearer`, or in JSON.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for value in self.headers.values().map(|value| String::from_utf8_lossy(value.as_bytes())) {
            for secret in
                [&*value, value.rsplit([' ', '=']).find(|word| !word.is_empty()).unwrap_or_default()]
            {
                let escaped = secret.replace('\\', "\\\\").replace('"', "\\\"");
                secrets.extend([secret.to_owned(), escaped.replace('/', "\\/"), escaped]);
            }
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets
    }

    pub(super) fn client(&self) -> Result<Client, ClientError> {
        // The headers are for this origin only, and any other redirect would turn a POST into a GET.
        let origin = self.url.origin();
        let redirects = Policy::custom(move |attempt| {
            let same = attempt.url().origin() == origin && matches!(attempt.status().as_u16(), 307 | 308);
            if same && attempt.previous().len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
        });
        Ok(client_for(&self.url)?.redirect(redirects).build()?)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("origin", &self.url.origin().ascii_serialization())
            .finish_non_exhaustive()
    }
}
