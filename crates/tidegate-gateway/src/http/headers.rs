//! The headers that pass, each way.

use hyper::HeaderMap;
use hyper::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, HeaderValue};

use crate::admission::RUN_HEADER;
use crate::hosts::header;

/// These are about one connection (RFC 9110, section 7.6.1).
const OF_ONE_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Leaves the headers that are meant for the far end.
pub(super) fn end_to_end(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|names| names.to_str().ok());
    let named: Vec<_> = lists.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(OF_ONE_HOP) {
        headers.remove(name);
    }
}

/// Makes a client's headers into the upstream's. A body that `is_rewritten` is no longer compressed.
pub(super) fn for_upstream(headers: &mut HeaderMap, is_rewritten: bool) {
    end_to_end(headers);
    for name in ["host", "content-length", "expect", RUN_HEADER] {
        headers.remove(name);
    }
    if is_rewritten {
        headers.remove(CONTENT_ENCODING);
    }
}

/// Narrows the encodings that a reply may have to those in which its usage can be read, or to none if it is to be filtered.
pub(super) fn accept_readable(headers: &mut HeaderMap, is_filtered: bool) {
    let accepted = header(headers, "accept-encoding").unwrap_or("identity");
    let names: Vec<_> = accepted.split(',').map(str::trim).collect();
    let is_readable = |name: &&str| *name == "identity" || !is_filtered && ["gzip", "deflate"].contains(name);
    if !names.iter().all(is_readable) {
        let narrowed = if !is_filtered && names.contains(&"gzip") { "gzip" } else { "identity" };
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(narrowed));
    }
}

/// The encoding of a body, in lower case, unless it has none.
pub(super) fn encoding(headers: &HeaderMap) -> Option<String> {
    header(headers, "content-encoding").map(str::to_ascii_lowercase).filter(|name| name != "identity")
}
