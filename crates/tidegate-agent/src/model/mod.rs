//! One request to a model, over any of the four protocols.

mod api;
mod failure;
mod prompt;
mod reply;
mod wire;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tidegate::{Bytes, Reservation};

pub use api::Api;
pub(crate) use failure::{Failure, Remedy};
pub(crate) use prompt::{Message, Prompt, Tool};
pub(crate) use reply::{Call, Finish, Reply};
use wire::Options;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A model cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// No protocol has this name.
    #[error("unknown API `{0}`: it must be one of {names}", names = Api::ALL.map(Api::name).join(", "))]
    Api(String),
    /// The base URL is not one.
    #[error("`{0}` is not a base URL: it must start with http:// or https://")]
    BaseUrl(String),
    /// The provider's own server needs a key.
    #[error("no key for {0}: set {name}, or give the base URL of a server that needs none", name = .0.key_variables()[0])]
    NoKey(Api),
    /// The HTTP client could not be set up.
    #[error("cannot set up the HTTP client: {0}")]
    Client(String),
}

/// A model, and the way to reach it.
pub struct Model {
    api: Api,
    name: String,
    key: Option<String>,
    http: reqwest::Client,
    endpoint: Url,
    /// Servers that only imitate OpenAI's chat may refuse its newer fields.
    takes_cache_key: bool,
    /// Cleared when a model says that it has no reasoning to encrypt.
    reasons: AtomicBool,
    /// Set for OpenAI's own server, and when a model says that it takes `max_completion_tokens` only.
    newer_bound: AtomicBool,
}

impl Model {
    /// The model `name` at `base_url`, or else at the provider's own server, with the key that is in the
    /// provider's usual variable.
    pub fn new(api: Api, name: &str, base_url: Option<&str>) -> Result<Self, ModelError> {
        Self::with_key(api, name, base_url, api.key())
    }

    /// As [`Model::new`], with a key from elsewhere.
    pub fn with_key(
        api: Api,
        name: &str,
        base_url: Option<&str>,
        key: Option<String>,
    ) -> Result<Self, ModelError> {
        let endpoint = api.endpoint(base_url, name)?;
        if key.is_none() && base_url.is_none() {
            return Err(ModelError::NoKey(api));
        }
        // An error means that the embedder has chosen a provider already.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds quickly and without cmake"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A redirect would carry `x-api-key` to another host.
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("tidegate/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if matches!(endpoint.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
            if endpoint.scheme() == "http" {
                // Loading the system's certificates is slow, and fails where there are none.
                http = http.tls_certs_only([]);
            }
        }
        let http = http.build().map_err(|error| ModelError::Client(failure::with_causes(&error)))?;
        Ok(Self {
            api,
            name: name.to_owned(),
            http,
            endpoint,
            key,
            takes_cache_key: api == Api::OpenAiResponses || base_url.is_none() || name.starts_with("gpt-"),
            reasons: AtomicBool::new(true),
            newer_bound: AtomicBool::new(base_url.is_none()),
        })
    }

    /// Its protocol.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    pub(crate) fn secret_variables(&self) -> Vec<std::ffi::OsString> {
        Api::secret_variables(self.key.as_deref())
    }

    /// `text` without the key.
    pub(crate) fn redact(&self, text: &str) -> String {
        match secret(self.key.as_deref()) {
            Some(key) => text.replace(key, "[key]"),
            None => text.to_owned(),
        }
    }

    /// Sends one request, and reads at most `most` of the answer.
    pub(crate) async fn ask(
        &self,
        mut prompt: Prompt<'_>,
        turn: &Reservation,
        most: Bytes,
    ) -> Result<Reply, Failure> {
        prompt.messages.extend(turn.report_prompt().map(Message::User));
        let options = Options {
            model: &self.name,
            max_reply: turn.max_reply(),
            may_call: turn.report_prompt().is_none(),
            cache_key: self.takes_cache_key.then_some(prompt.cache_key),
            newer_bound: self.newer_bound.load(Ordering::Relaxed),
            reasons: self.reasons.load(Ordering::Relaxed),
        };
        let request =
            serde_json::to_vec(&wire::request(self.api, &prompt, &options)).expect("a value is JSON");
        let mut failure = match self.post(request, most).await {
            Ok(body) => {
                let sound = |reply: &Reply| !body["error"].is_object() || !reply.text.is_empty();
                return wire::reply(self.api, &body).filter(sound).ok_or_else(|| Failure::unreadable(&body));
            }
            Err(failure) => failure,
        };
        if options.reasons && failure.cause.contains("Encrypted content is not supported") {
            self.reasons.store(false, Ordering::Relaxed);
        } else if !options.newer_bound && failure.cause.contains("Use 'max_completion_tokens'") {
            self.newer_bound.store(true, Ordering::Relaxed);
        } else {
            return Err(failure);
        }
        failure.remedy = Remedy::Retry(Some(Duration::ZERO));
        Err(failure)
    }

    async fn post(&self, json: Vec<u8>, most: Bytes) -> Result<Value, Failure> {
        let request =
            self.http.post(self.endpoint.clone()).header(CONTENT_TYPE, "application/json").body(json);
        let sent = self.api.sign(request, self.key.as_deref()).send().await;
        let (mut answer, mut body) = (sent.map_err(|error| Failure::unsent(&error))?, Vec::new());
        let whole = loop {
            match answer.chunk().await {
                Ok(Some(chunk)) if body.len() + chunk.len() <= most.as_usize() => {
                    body.extend_from_slice(&chunk)
                }
                Ok(Some(_)) => break Err(format!("the answer is over {most} (max_answer_bytes)")),
                Ok(None) => break Ok(()),
                Err(error) => break Err(failure::with_causes(&error)),
            }
        };
        if !answer.status().is_success() {
            return Err(Failure::refused(answer.status(), &String::from_utf8_lossy(&body), answer.headers()));
        }
        whole.map_err(Failure::unanswered)?;
        serde_json::from_str(&String::from_utf8_lossy(&body))
            .map_err(|_| Failure::unanswered("the answer was not JSON; is the base URL right?"))
    }
}

/// Placeholders such as `none` are no key.
fn secret(key: Option<&str>) -> Option<&str> {
    key.filter(|key| tidegate::is_key(key))
}

/// Leaves out the key.
impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("api", &self.api).field("name", &self.name).finish_non_exhaustive()
    }
}
