//! The answers that the gateway gives itself.

use std::error::Error;

use hyper::StatusCode;
use tidegate::{Amount, Bytes, LedgerError, Tokens};
use tidegate_accounts::AccountsError;

/// Why a request gets no answer from the upstream. No message holds a credential.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the request's body broke off")]
    BrokenBody,
    #[error(transparent)]
    Unfunded(#[from] LedgerError),
    #[error(
        "the budget is spent: {} of {budget} are left, and this agent's next request has about {input} tokens{}",
        left.figure(),
        if *reported { ". It has made its report" } else { "" }
    )]
    Spent { left: Amount, budget: Amount, input: Tokens, reported: bool },
    #[error("requests from web pages are refused, and on loopback so is a Host that is no loopback name")]
    WebPage,
    #[error("the request did not arrive in time (client_timeout)")]
    SlowClient,
    #[error("the request's body is over {0} (max_request_bytes)")]
    TooLarge(Bytes),
    #[error("a WebSocket cannot be metered: use HTTP")]
    Upgrade,
    #[error("the gateway has failed on this request")]
    Fault,
    #[error("there is no upstream for this request: {0}")]
    NoUpstream(Box<dyn Error + Send + Sync>),
    #[error("the upstream did not answer: {0}")]
    Unreachable(Box<dyn Error + Send + Sync>),
    #[error("nothing is sent unmetered, and {0}")]
    Accounts(#[from] AccountsError),
    #[error("the upstream did not answer in time (request_timeout)")]
    SilentUpstream,
}

impl Refusal {
    /// Its status, and the word by which programs know it.
    pub fn status(&self) -> (StatusCode, &'static str) {
        match self {
            Self::BrokenBody => (StatusCode::BAD_REQUEST, "invalid_request_error"),
            Self::Unfunded(_) | Self::Spent { .. } => (StatusCode::PAYMENT_REQUIRED, "billing_error"),
            Self::WebPage => (StatusCode::FORBIDDEN, "permission_error"),
            Self::SlowClient => (StatusCode::REQUEST_TIMEOUT, "timeout_error"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "request_too_large"),
            Self::Upgrade => (StatusCode::UPGRADE_REQUIRED, "invalid_request_error"),
            Self::Fault => (StatusCode::INTERNAL_SERVER_ERROR, "api_error"),
            Self::NoUpstream(_) | Self::Unreachable(_) => (StatusCode::BAD_GATEWAY, "api_error"),
            Self::Accounts(_) => (StatusCode::SERVICE_UNAVAILABLE, "api_error"),
            Self::SilentUpstream => (StatusCode::GATEWAY_TIMEOUT, "timeout_error"),
        }
    }

    /// Whether only the requests that are in flight stand in the way.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unfunded(LedgerError::RunSpent { for_now: true, .. }))
    }
}
