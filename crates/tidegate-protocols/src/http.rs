//! The one set-up of an HTTP client, and what its answers hold.

pub use tidegate::http::*;

/// Whether the body of `response` is server-sent events.
pub fn is_event_stream(response: &reqwest::Response) -> bool {
    let kind = response.headers().get(reqwest::header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(crate::sse::MEDIA_TYPE))
}
