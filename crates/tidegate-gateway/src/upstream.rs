//! Where requests go.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Mutex, PoisonError};

use hyper::HeaderMap;
use reqwest::{Client, Url};
use tidegate_protocols::http::client_for;

use crate::GatewayError;
use crate::refusal::Refusal;

type Route = dyn Fn(&str, &HeaderMap) -> Result<String, Box<dyn Error + Send + Sync>> + Send + Sync;

/// The server behind a gateway. A provider is never guessed: a key must not reach the wrong one.
pub struct Upstream {
    route: Box<Route>,
    /// By origin.
    clients: Mutex<HashMap<String, Client>>,
}

impl Upstream {
    /// One server. Each request's path and query are added to `base` unchanged.
    pub fn at(base: &str) -> Result<Self, GatewayError> {
        let is_plain = |url: &Url| {
            let has_extras = url.query().or(url.fragment()).or(url.password()).is_some();
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && !has_extras
        };
        let base = Url::parse(base.trim()).ok().filter(is_plain).ok_or(GatewayError::Upstream)?;
        Ok(Self::by(move |target, _| Ok(format!("{}{target}", base.as_str().trim_end_matches('/')))))
    }

    /// `route` gives the whole URL for a request's path and query, and its headers.
    pub fn by(
        route: impl Fn(&str, &HeaderMap) -> Result<String, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        Self { route: Box::new(route), clients: Mutex::default() }
    }

    pub(crate) fn find(&self, target: &str, headers: &HeaderMap) -> Result<(Client, Url), Refusal> {
        let url = (self.route)(target, headers).map_err(Refusal::NoUpstream)?;
        let url = Url::parse(&url).map_err(|error| Refusal::NoUpstream(error.into()))?;
        let (origin, mut clients) =
            (url.origin().ascii_serialization(), self.clients.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(client) = clients.get(&origin) {
            return Ok((client.clone(), url));
        }
        let client = client_for(&url).and_then(|builder| Ok(builder.build()?));
        let client = client.map_err(|error| Refusal::NoUpstream(error.into()))?;
        clients.insert(origin, client.clone());
        Ok((client, url))
    }
}
