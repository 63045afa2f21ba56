//! Why a request failed, and what may help.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// How OpenAI, Anthropic, Gemini, llama.cpp and vLLM say that the input does not fit, in lower case.
const TOO_LONG: [&str; 9] = [
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "exceed_context_size",
    "exceeds the available context size",
];

#[derive(Debug)]
pub(crate) struct Failure {
    pub cause: String,
    pub remedy: Remedy,
    /// The model may have run, though no usage came back.
    pub billed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remedy {
    /// After the wait that the provider asked for, if it did.
    Retry(Option<Duration>),
    /// No connection could be made.
    Reconnect,
    Shorten,
    None,
}

impl Failure {
    /// The request was sent, and no usable answer came.
    pub fn unanswered(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: Remedy::Retry(None), billed: true }
    }

    /// No answer began.
    pub(super) fn unsent(error: &reqwest::Error) -> Self {
        let remedy = match error {
            _ if error.is_builder() => Remedy::None,
            _ if error.is_connect() => Remedy::Reconnect,
            _ => Remedy::Retry(None),
        };
        Self { cause: with_causes(error), remedy, billed: false }
    }

    /// The status was 200, but the body holds no reply.
    pub(super) fn unreadable(body: &Value) -> Self {
        let text = body.to_string();
        if let Some(reason) = body["promptFeedback"]["blockReason"].as_str() {
            return Self {
                cause: format!("the prompt was blocked: {reason}"),
                remedy: Remedy::None,
                billed: true,
            };
        }
        if body["error"].is_object() && too_long(&text) {
            return Self { cause: message(&text), remedy: Remedy::Shorten, billed: false };
        }
        Self::unanswered(format!("the answer held no reply: {}", message(&text)))
    }

    pub(super) fn refused(status: StatusCode, body: &str, headers: &HeaderMap) -> Self {
        let remedy = match status.as_u16() {
            // OpenAI answers an empty account with the status of a rate limit.
            429 if body.contains("insufficient_quota") => Remedy::None,
            408 | 409 | 429 => Remedy::Retry(asked_wait(body, headers)),
            413 => Remedy::Shorten,
            _ if too_long(body) => Remedy::Shorten,
            500.. => Remedy::Retry(asked_wait(body, headers)),
            _ => Remedy::None,
        };
        Self { cause: format!("HTTP {}: {}", status.as_u16(), message(body)), remedy, billed: false }
    }

    /// The wait after `earlier` failures in a row. Workers that failed together do not return together.
    pub fn backoff(earlier: usize) -> Duration {
        let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        (FIRST_WAIT * (1 << earlier.min(10))).min(LONGEST_WAIT).mul_f64(1.0 - jitter / 4.0)
    }
}

fn too_long(body: &str) -> bool {
    let body = body.to_ascii_lowercase();
    TOO_LONG.iter().any(|phrase| body.contains(phrase))
}

fn message(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    json["error"]["message"].as_str().unwrap_or(body).trim().to_owned()
}

fn asked_wait(body: &str, headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let until = |date| {
        Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
    };
    // Gemini puts it in the body, as a google.rpc.RetryInfo.
    let in_body = || {
        let json: Value = serde_json::from_str(body).ok()?;
        let delay =
            json["error"]["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
        seconds(delay.strip_suffix('s')?)
    };
    (header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000))
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| until(text))))
        .or_else(in_body)
}

pub(super) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remedy(status: u16, body: &str, header: Option<(&'static str, &str)>) -> Remedy {
        let headers = header.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Failure::refused(StatusCode::from_u16(status).unwrap(), body, &headers.into_iter().collect()).remedy
    }

    #[test]
    fn each_way_of_asking_for_a_wait_is_understood() {
        let wait = |millis| Remedy::Retry(Some(Duration::from_millis(millis)));
        assert_eq!(remedy(429, "", Some(("retry-after", "7"))), wait(7000));
        assert_eq!(remedy(429, "", Some(("retry-after-ms", "250"))), wait(250));
        assert_eq!(remedy(503, "", Some(("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"))), wait(0));
        assert_eq!(remedy(429, r#"{"error":{"details":[{},{"retryDelay":"1.5s"}]}}"#, None), wait(1500));
        assert_eq!(remedy(529, "", Some(("retry-after", "-1"))), Remedy::Retry(None));
    }

    #[test]
    fn what_cannot_pass_is_not_tried_again() {
        assert_eq!(remedy(401, "", None), Remedy::None);
        assert_eq!(remedy(429, r#"{"error":{"code":"insufficient_quota"}}"#, None), Remedy::None);
    }
}
