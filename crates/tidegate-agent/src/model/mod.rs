//! One request to a model, over any of the four protocols.

mod api;
mod failure;
mod reply;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use genai::chat::{CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatRole, Tool, ToolChoice};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::json;
use tidegate::Reservation;

pub use api::Api;
pub(crate) use failure::{Failure, Remedy};
pub(crate) use reply::{Call, Finish, Reply};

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
    client: genai::Client,
    target: ServiceTarget,
    /// Servers that only imitate OpenAI's chat may refuse its newer fields.
    takes_cache_key: bool,
    /// Cleared when a model says that it has no reasoning to encrypt.
    reasons: AtomicBool,
    /// Set when a model says that it takes `max_completion_tokens` only. genai goes by its name, which may be any.
    renames_bound: AtomicBool,
}

/// What one request sends.
pub(crate) struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [Tool],
    pub messages: Vec<ChatMessage>,
    /// The same for all requests that share a prefix.
    pub cache_key: &'a str,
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
        let endpoint = api.endpoint(base_url)?;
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
        let client = genai::Client::builder().with_reqwest(http).build();
        Ok(Self {
            api,
            name: name.to_owned(),
            client: client.map_err(|error| ModelError::Client(error.to_string()))?,
            target: ServiceTarget {
                endpoint: Endpoint::from_owned(endpoint.as_str()),
                auth: AuthData::from_single(key.as_deref().unwrap_or("none")),
                model: ModelIden::new(api.adapter(), api.name_for_client(name)),
            },
            key,
            takes_cache_key: api == Api::OpenAiResponses || base_url.is_none() || name.starts_with("gpt-"),
            reasons: AtomicBool::new(true),
            renames_bound: AtomicBool::new(false),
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

    pub(crate) async fn ask(&self, prompt: Prompt<'_>, turn: &Reservation) -> Result<Reply, Failure> {
        let options = self.options(prompt.cache_key, turn);
        let answer = self.client.exec_chat(self.target.clone(), self.request(prompt, turn), Some(&options));
        let mut failure = match answer.await {
            Ok(response) => return Reply::read(self.api, response),
            Err(error) => match Reply::salvage(self.api, &error) {
                Some(reply) => return Ok(reply),
                None => Failure::of(&error),
            },
        };
        let sent = |field| options.extra_body.as_ref().is_some_and(|body| body.get(field).is_some());
        if sent("include") && failure.cause.contains("Encrypted content is not supported") {
            self.reasons.store(false, Ordering::Relaxed);
        } else if options.max_tokens.is_some() && failure.cause.contains("Use 'max_completion_tokens'") {
            self.renames_bound.store(true, Ordering::Relaxed);
        } else {
            return Err(failure);
        }
        failure.remedy = Remedy::Retry(Some(Duration::ZERO));
        Err(failure)
    }

    fn request(&self, Prompt { system, tools, mut messages, .. }: Prompt, turn: &Reservation) -> ChatRequest {
        // The tools stay listed on the report's turn: the cached prefix and signed reasoning depend on them.
        messages.extend(turn.report_prompt().map(ChatMessage::user));
        let mut tools = tools.to_vec();
        if self.api == Api::OpenAiResponses {
            // Strict is this protocol's default, and makes every parameter required.
            tools.iter_mut().for_each(|tool| tool.strict = Some(false));
        }
        if self.api != Api::Anthropic {
            return ChatRequest::new(messages).with_system(system).with_tools(tools);
        }
        // Four marks are allowed. A cache entry is sought only 20 blocks back from each, so the last turn but
        // one is marked too.
        messages.insert(0, ChatMessage::system(system));
        let (opening, turns) = messages.split_at_mut(2);
        let results = turns.iter_mut().rev().filter(|message| message.role == ChatRole::Tool).take(2);
        for message in opening.iter_mut().chain(results) {
            message.options = Some(CacheControl::Ephemeral.into());
        }
        ChatRequest::new(messages).with_tools(tools)
    }

    fn options(&self, cache_key: &str, turn: &Reservation) -> ChatOptions {
        let mut options = ChatOptions::default().with_capture_raw_body(true);
        // Gemini names the model in the URL.
        let mut extra = if self.api == Api::Gemini { json!({}) } else { json!({"model": self.name}) };
        let bound = u32::try_from(turn.max_reply().0).unwrap_or(u32::MAX);
        if self.renames_bound.load(Ordering::Relaxed) {
            extra["max_completion_tokens"] = json!(bound);
        } else {
            options = options.with_max_tokens(bound);
        }
        if turn.report_prompt().is_some() {
            options = options.with_tool_choice(ToolChoice::None);
        }
        if self.takes_cache_key {
            options = options.with_prompt_cache_key(cache_key);
        }
        if self.api == Api::OpenAiResponses && self.reasons.load(Ordering::Relaxed) {
            // Nothing is stored with the provider, so reasoning has to travel with the history.
            extra["include"] = json!(["reasoning.encrypted_content"]);
        }
        options.with_extra_body(extra)
    }
}

/// Placeholders such as `none` are too short to be a key.
fn secret(key: Option<&str>) -> Option<&str> {
    key.filter(|key| key.len() >= 8)
}

/// Leaves out the key.
impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("api", &self.api).field("name", &self.name).finish_non_exhaustive()
    }
}
