//! From a URL to a pool of connections. `sslmode` and `sslrootcert` mean what they do to PostgreSQL's own clients.

use std::path::Path;

use deadpool_postgres::{Manager, Pool};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tidegate::DatabaseUrl;
use tidegate::tls::{Trust, client_config};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::described;
use crate::AccountsError;

/// The most connections of one process. They are opened as they are needed, so a worker has one or two.
const CONNECTIONS: usize = 8;

pub(super) fn pool(url: &DatabaseUrl) -> Result<Pool, AccountsError> {
    let (mode, trust) = security(url)?;
    let others = url.parameters().filter(|(name, _)| !["sslmode", "sslrootcert"].contains(name));
    let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let query: Vec<_> = others.map(|(name, value)| format!("{}={}", encoded(name), encoded(value))).collect();
    let config = format!("{url}?{}", query.join("&")).parse::<Config>();
    let mut config = config.map_err(|error| AccountsError::refused(url, described(&error)))?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(AccountsError::refused(url, "it names no host"));
    }
    if config.get_application_name().is_none() {
        config.application_name("tidegate");
    }
    config.ssl_mode(mode);
    let mut tls = client_config(trust).map_err(|error| AccountsError::refused(url, error))?;
    tls.alpn_protocols = vec![b"postgresql".to_vec()];
    let pool = Pool::builder(Manager::new(config, MakeRustlsConnect::new(tls))).max_size(CONNECTIONS).build();
    pool.map_err(|error| AccountsError::refused(url, error))
}

fn security(url: &DatabaseUrl) -> Result<(SslMode, Trust), AccountsError> {
    let roots = url.parameter("sslrootcert");
    let usual = if roots.is_some() { "verify-full" } else { "prefer" };
    let mode = url.parameter("sslmode").unwrap_or(usual).to_ascii_lowercase();
    let in_file = |path: &str| {
        Trust::in_file(Path::new(path), mode == "verify-full")
            .map_err(|error| AccountsError::refused(url, format!("cannot read sslrootcert: {error}")))
    };
    let (sends, verifies) = match mode.as_str() {
        "disable" => return Ok((SslMode::Disable, Trust::Nobody)),
        "allow" | "prefer" => (SslMode::Prefer, false),
        "require" => (SslMode::Require, false),
        "verify-ca" | "verify-full" => (SslMode::Require, true),
        _ => {
            return Err(AccountsError::refused(
                url,
                "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
            ));
        }
    };
    let trust = match roots {
        None if !verifies => Trust::Anyone,
        None | Some("system") => Trust::System,
        Some(path) => in_file(path)?,
    };
    Ok((sends, trust))
}
