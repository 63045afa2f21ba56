//! One request to a model, over any of the four protocols.

use std::ffi::OsString;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use tidegate::{Bytes, is_key};

use crate::http::{self, ClientError};
use crate::wire::{self, Dialect, Options};
use crate::{Api, Failure, Finish, Key, Prompt, Remedy, Reply, ReplyStream, credential_in, stray_call};

/// A model cannot be used. No variant holds a key or a header's value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// No protocol has this name.
    #[error("unknown API `{name}`: it must be one of {names}", names = Api::ALL.map(Api::name).join(", "))]
    Api {
        /// What was given.
        name: String,
    },
    /// The base URL is not one.
    #[error("`{url}` is not a base URL: it must start with http:// or https://")]
    BaseUrl {
        /// What was given.
        url: String,
    },
    /// The provider's own server needs a key.
    #[error("no key for {0}: set {name}, or give the base URL of a server that needs none", name = .0.key_variables()[0])]
    NoKey(Api),
    /// A header's name is unusable. It is not quoted, as it may be a misplaced value.
    #[error("a header's name must be letters, digits and dashes, as in 'X-Team: search'")]
    HeaderName,
    /// The value of this header, or the key that it carries, is unusable.
    #[error("the value of the header {0} holds a line break or another control character")]
    HeaderValue(HeaderName),
    /// An extra field would replace one on which the conversation or the budget depends.
    #[error("the extra field `{name}` cannot be set: tidegate writes it, from its other settings")]
    ReservedField {
        /// The field.
        name: &'static str,
    },
    /// The HTTP client could not be set up.
    #[error(transparent)]
    Client(#[from] ClientError),
}

/// A model, and the way to reach it.
pub struct Model {
    api: Api,
    name: String,
    http: reqwest::Client,
    endpoint: Url,
    is_at_home: bool,
    /// The protocol's headers, the key among them, and those of the user's, which replace any of the same name.
    own_headers: HeaderMap,
    extra_headers: HeaderMap,
    secrets: Vec<String>,
    effort: Option<String>,
    extra_body: Map<String, Value>,
    dialect: Mutex<Dialect>,
}

impl Model {
    /// The model `name` at `base_url`, or else at the provider's own server, with the key that is in the
    /// provider's usual variable.
    pub fn new(api: Api, name: &str, base_url: Option<&str>) -> Result<Self, ModelError> {
        Self::authorised(api, name, base_url, api.key())
    }

    /// As [`Model::new`], with a key from elsewhere.
    pub fn with_key(
        api: Api,
        name: &str,
        base_url: Option<&str>,
        key: Option<String>,
    ) -> Result<Self, ModelError> {
        Self::authorised(api, name, base_url, key.map(Key::Api))
    }

    /// The same, with a key of either kind.
    pub fn authorised(
        api: Api,
        name: &str,
        base_url: Option<&str>,
        key: Option<Key>,
    ) -> Result<Self, ModelError> {
        let endpoint = api.endpoint(base_url, name)?;
        if key.is_none() && base_url.is_none() {
            return Err(ModelError::NoKey(api));
        }
        let mut own_headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if api == Api::Anthropic {
            own_headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some((name, value)) = key.as_ref().map(|key| key.header(api)) {
            own_headers.extend([header(name, &value)?]);
        }
        Ok(Self {
            api,
            name: name.to_owned(),
            http: http::client_for(&endpoint)?.build().map_err(ClientError::from)?,
            endpoint,
            is_at_home: base_url.is_none(),
            own_headers,
            extra_headers: HeaderMap::new(),
            secrets: key.iter().map(|key| key.text().to_owned()).filter(|key| is_key(key)).collect(),
            effort: None,
            extra_body: Map::new(),
            dialect: Mutex::new(Dialect::presumed(api, name, base_url.is_none())),
        })
    }

    /// Asks for this much reasoning, such as `low` or `high`. The provider says which words it takes.
    #[must_use]
    pub fn effort(self, effort: &str) -> Self {
        Self { effort: Some(effort.trim().to_ascii_lowercase()), ..self }
    }

    /// Sends a header with every request. If its name says that it holds a credential, that is hidden as the key is.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, ModelError> {
        let (name, parsed) = header(name, value)?;
        self.secrets.extend(credential_in(name.as_str(), value).map(str::to_owned));
        self.extra_headers.append(name, parsed);
        Ok(self)
    }

    /// Adds `fields` to the body of every request. Objects are merged with those that are there, and a null removes a
    /// field.
    pub fn extra_body(mut self, fields: Map<String, Value>) -> Result<Self, ModelError> {
        if let Some(name) = wire::reserved(&fields) {
            return Err(ModelError::ReservedField { name });
        }
        wire::merge(&mut self.extra_body, &fields, true);
        Ok(self)
    }

    /// Its protocol.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is at its provider's own server, as no base URL was given.
    pub fn is_at_home(&self) -> bool {
        self.is_at_home
    }

    /// The key, and the credentials among the headers: what no result, log or error may hold.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// The environment variables that hold these or any provider's key.
    pub fn secret_variables(&self) -> Vec<OsString> {
        Api::secret_variables(&self.secrets)
    }

    /// `text` without the secrets.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[key]"))
    }

    /// Sends one request, and reads at most `most` of the answer.
    pub async fn ask(&self, prompt: &Prompt<'_>, most: Bytes) -> Result<Reply, Failure> {
        let dialect = *self.dialect();
        let options = Options { model: &self.name, effort: self.effort.as_deref(), dialect };
        let body = wire::request(self.api, prompt, &options, &self.extra_body);
        match self.post(body, prompt, most).await {
            Ok(mut reply) => {
                let is_last = reply.finish == Finish::Whole && reply.calls.is_empty();
                if is_last && stray_call::ends_in_call(&reply.text, prompt.tools) {
                    reply.finish = Finish::Broken;
                }
                Ok(reply)
            }
            Err(failure) => {
                // Requests run side by side, so another may have learnt it meanwhile.
                let is_news = dialect.after(&failure.cause) != dialect;
                let mut known = self.dialect();
                *known = known.after(&failure.cause);
                Err(Failure { remedy: if is_news { Remedy::Adapted } else { failure.remedy }, ..failure })
            }
        }
    }

    fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn post(&self, json: Vec<u8>, prompt: &Prompt<'_>, most: Bytes) -> Result<Reply, Failure> {
        let request = self.http.post(self.endpoint.clone()).body(json);
        let sent = request.headers(self.own_headers.clone()).headers(self.extra_headers.clone()).send().await;
        let (mut answer, mut body) = (sent.map_err(Failure::unsent)?, Vec::new());
        let whole = loop {
            match answer.chunk().await {
                Ok(Some(chunk)) if body.len() + chunk.len() <= most.as_usize() => {
                    body.extend_from_slice(&chunk)
                }
                Ok(Some(_)) => break Err(format!("the answer is over {most} (max_answer_bytes)")),
                Ok(None) => break Ok(()),
                Err(error) => break Err(format!("the answer broke off: {}", http::root_cause(error))),
            }
        };
        if !answer.status().is_success() {
            let (status, body) = (answer.status().as_u16(), String::from_utf8_lossy(&body));
            return Err(Failure::refused(status, &body, answer.headers(), prompt.max_reply));
        }
        whole.map_err(Failure::unanswered)?;
        if !http::is_event_stream(&answer) {
            return Reply::read(self.api, &body);
        }
        let mut stream = ReplyStream::new(self.api, most);
        stream.push(&body);
        stream.finish()
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), ModelError> {
    let name = HeaderName::try_from(name.trim()).map_err(|_| ModelError::HeaderName)?;
    let mut value = HeaderValue::try_from(value.trim()).map_err(|_| ModelError::HeaderValue(name.clone()))?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// Leaves out the key.
impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("api", &self.api).field("name", &self.name).finish_non_exhaustive()
    }
}
