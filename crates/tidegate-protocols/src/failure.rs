//! Why a request failed, and what may help.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;
use tidegate::Tokens;

use crate::reply::parse;
use crate::{http, overflow};

/// How providers say, mostly with the status of a rate limit, that an account is spent. Waiting does not help.
const SPENT: [&str; 12] = [
    "insufficient_quota",
    "usage_limit_reached",
    "usage_not_included",
    "billing_hard_limit_reached",
    "billing_not_active",
    "billing_error",
    "budget_exceeded",
    "spend_limit",
    "exceeded_current_quota",
    "insufficient balance",
    "credit balance",
    // In the id of one of Gemini's daily quotas.
    "perday",
];
/// The codes of an error inside an answer of status 200 that the same request would get again.
const FINAL_CODES: [&str; 5] = ["invalid", "policy", "mismatch", "authentication", "permission"];

/// A request brought no reply.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong, often in the provider's words. They may quote a key.
    pub cause: String,
    /// What may help.
    pub remedy: Remedy,
    /// The model may have run, though no usage came back.
    pub billed: bool,
}

/// What may make a failed request succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Sending it again, after the wait that the provider asked for if it did.
    Retry(Option<Duration>),
    /// The same, where no connection could be made.
    Reconnect,
    /// Asking again at once: the [`Model`](crate::Model) has learnt what this server refuses.
    Adapted,
    /// A shorter history, or a lower bound on the reply.
    Shorten {
        /// The context window, if the provider named it.
        window: Option<Tokens>,
        /// The provider spoke of the bound on the reply.
        names_bound: bool,
    },
    /// A lower bound on the reply: at most this, if the provider said.
    LowerBound(Option<Tokens>),
    /// Nothing.
    None,
}

impl Failure {
    /// The request was sent, and no usable answer came.
    pub fn unanswered(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: Remedy::Retry(None), billed: true }
    }

    /// No answer began.
    pub(crate) fn unsent(error: reqwest::Error) -> Self {
        let remedy = match &error {
            error if error.is_builder() => Remedy::None,
            error if error.is_connect() => Remedy::Reconnect,
            _ => Remedy::Retry(None),
        };
        let server = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        Self { cause: format!("no answer from {server}: {}", http::root_cause(error)), remedy, billed: false }
    }

    /// The status was 200, but the body holds no reply.
    pub(crate) fn unreadable(body: &Value) -> Self {
        if let Some(reason) = body["promptFeedback"]["blockReason"].as_str() {
            let cause = format!("the prompt was blocked: {reason}");
            return Self { cause, remedy: Remedy::None, billed: true };
        }
        let (error, cause) = (&body["error"], message(&body.to_string()));
        let words = error_words(error).to_ascii_lowercase();
        let codes = format!("{} {}", error["code"], error["type"]);
        let is_final = is_spent(&words)
            || FINAL_CODES.iter().any(|code| codes.contains(code))
            || error["code"].as_u64().is_some_and(|status| !may_pass(status));
        match overflow::remedy(&words, Tokens(u64::MAX)).or(is_final.then_some(Remedy::None)) {
            Some(remedy) => Self { cause, remedy, billed: false },
            None => Self::unanswered(format!("the answer held no reply: {cause}")),
        }
    }

    /// The provider answered with an error, to a request with this `bound` on its reply.
    pub(crate) fn refused(status: u16, body: &str, headers: &HeaderMap, bound: Tokens) -> Self {
        let json = parse(body).unwrap_or_default();
        // Only the error's own words: some servers quote the request beside them.
        let words = if json["error"].is_object() { error_words(&json["error"]) } else { body.to_owned() };
        let words = words.to_ascii_lowercase();
        // A rate limit speaks of tokens too. But one request that is larger than the limit will never pass it.
        let is_throttled =
            (status == 429 || words.contains("please wait")) && !words.contains("request too large");
        let too_large = overflow::remedy(&words, bound)
            .filter(|_| !is_throttled && !matches!(status, 401..=404))
            .or((status == 413).then_some(Remedy::Shorten { window: None, names_bound: false }));
        let retries = match headers.get("x-should-retry").map(|value| value.as_bytes()) {
            Some(b"false") => false,
            Some(b"true") => true,
            _ => may_pass(status.into()) && !is_spent(&body.to_ascii_lowercase()),
        };
        let otherwise = if retries { Remedy::Retry(asked_wait(&json, headers)) } else { Remedy::None };
        let cause = format!("HTTP {status}: {}", message(body));
        Self { cause, remedy: too_large.unwrap_or(otherwise), billed: false }
    }
}

/// Whether an error of this status may be gone at the next try.
fn may_pass(status: u64) -> bool {
    matches!(status, 408 | 409 | 429 | 500 | 502..=504 | 506..)
}

fn is_spent(lower_case: &str) -> bool {
    SPENT.iter().any(|phrase| lower_case.contains(phrase))
}

fn error_words(error: &Value) -> String {
    // OpenRouter passes on its provider's words under `metadata`.
    let parts = [&error["code"], &error["type"], &error["message"], &error["metadata"]["raw"]];
    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

fn message(body: &str) -> String {
    let json = parse(body).unwrap_or_default();
    let places = [&json["error"]["message"], &json["error"], &json["message"]];
    places.into_iter().find_map(Value::as_str).unwrap_or(body).trim().to_owned()
}

fn asked_wait(body: &Value, headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let until = |date| {
        Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
    };
    // Gemini puts it in the body, as a google.rpc.RetryInfo.
    let in_body = || {
        let delay =
            body["error"]["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
        seconds(delay.strip_suffix('s')?)
    };
    (header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000))
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| until(text))))
        .or_else(in_body)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn remedy(status: u16, body: &str, header: Option<(&'static str, &str)>) -> Remedy {
        let headers = header.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Failure::refused(status, body, &headers.into_iter().collect(), Tokens(16_000)).remedy
    }

    #[test]
    fn each_way_of_asking_for_a_wait_is_understood() {
        let wait = |millis| Remedy::Retry(Some(Duration::from_millis(millis)));
        assert_eq!(remedy(429, "", Some(("retry-after", "7"))), wait(7000));
        assert_eq!(remedy(429, "", Some(("retry-after-ms", "250"))), wait(250));
        assert_eq!(remedy(503, "", Some(("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"))), wait(0));
        assert_eq!(remedy(429, r#"{"error":{"details":[{},{"retryDelay":"1.5s"}]}}"#, None), wait(1500));
        assert_eq!(remedy(529, "", Some(("retry-after", "-1"))), Remedy::Retry(None));
        assert_eq!(remedy(400, "", Some(("x-should-retry", "true"))), Remedy::Retry(None));
    }

    #[test]
    fn what_cannot_pass_is_not_tried_again() {
        assert_eq!([401, 501].map(|status| remedy(status, "", None)), [Remedy::None; 2]);
        assert_eq!(remedy(503, "", Some(("x-should-retry", "false"))), Remedy::None);
        for error in [
            json!({"code": "insufficient_quota"}),
            json!({"type": "usage_limit_reached"}),
            json!({"details": [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]}),
        ] {
            assert_eq!(remedy(429, &json!({"error": error}).to_string(), None), Remedy::None, "{error}");
        }
        let inside = |code: Value| Failure::unreadable(&json!({"error": {"code": code}})).remedy;
        assert_eq!([json!("invalid_prompt"), json!(402)].map(inside), [Remedy::None; 2]);
        assert_eq!([json!("server_error"), json!(502)].map(inside), [Remedy::Retry(None); 2]);
    }

    #[test]
    fn a_rate_limit_is_no_overflow_unless_one_request_is_over_it() {
        assert_eq!(
            remedy(429, "Too many tokens, please wait before trying again.", None),
            Remedy::Retry(None)
        );
        let too_large = remedy(429, "Request too large for m on tokens per min: Limit 30000", None);
        assert!(matches!(too_large, Remedy::Shorten { .. }));
    }
}
