//! The one set-up of an HTTP client.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};

use crate::tls::{Trust, client_config};

/// Long enough for a slow link. A host that drops packets would otherwise take the system's two minutes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// An HTTP client could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// TLS cannot be used, as when the system has no certificates.
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    /// Anything else.
    #[error("cannot set up the HTTP client: {}", with_causes(.0))]
    Build(#[from] reqwest::Error),
}

/// A client for the server at `url`, to which a caller may add before building it.
///
/// It follows no redirect, since that could carry a key to another host. It honours `HTTPS_PROXY` and its kin, except
/// for loopback.
pub fn client_for(url: &Url) -> Result<ClientBuilder, ClientError> {
    let is_local = is_loopback(url);
    let mut tls =
        client_config(if is_local && url.scheme() == "http" { Trust::Nobody } else { Trust::System })?;
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let client = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("tidegate/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(Policy::none())
        .referer(false);
    Ok(if is_local { client.no_proxy() } else { client })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// What lies at the root of a failed request. It leaves out the URL, which may hold a key.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    causes(&error).last().unwrap_or(&error).to_string()
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &dyn Error> {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
}

fn with_causes(error: &reqwest::Error) -> String {
    causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_installs_no_tls_provider_for_the_process() {
        client_for(&Url::parse("http://127.0.0.1:9").unwrap()).unwrap().build().unwrap();
        assert!(rustls::crypto::CryptoProvider::get_default().is_none());
    }
}
