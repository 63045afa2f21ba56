//! The four wire protocols, and where each is served.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use reqwest::{RequestBuilder, Url};
use tidegate::Tokenizer;

use super::ModelError;

/// A provider's wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// OpenAI's Chat Completions, which most local servers speak too.
    OpenAiChat,
    /// OpenAI's Responses.
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

impl Api {
    /// Every protocol.
    pub const ALL: [Self; 4] = [Self::OpenAiChat, Self::OpenAiResponses, Self::Anthropic, Self::Gemini];

    /// Its name after `--api`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }

    /// The variables in which its key is looked for, in order.
    pub fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => &["OPENAI_API_KEY"],
            Self::Anthropic => &["ANTHROPIC_API_KEY"],
            Self::Gemini => &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        }
    }

    /// Its key, from the environment.
    pub fn key(self) -> Option<String> {
        let values = self.key_variables().iter().filter_map(|name| std::env::var(name).ok());
        values.map(|key| key.trim().to_owned()).find(|key| !key.is_empty())
    }

    /// The variables that commands never see: the keys of every provider, and any other that holds `key`, as
    /// after `OPENAI_API_KEY=$OPENROUTER_API_KEY`.
    pub fn secret_variables(key: Option<&str>) -> Vec<OsString> {
        let usual = tidegate::KEY_VARIABLES.into_iter();
        let copies = super::secret(key).into_iter().flat_map(|key| {
            std::env::vars_os().filter(move |(_, value)| value.to_string_lossy().trim_end().ends_with(key))
        });
        usual.map(OsString::from).chain(copies.map(|(name, _)| name)).collect()
    }

    /// The tokenizer that fits its models.
    pub fn tokenizer(self) -> Tokenizer {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => Tokenizer::O200k,
            Self::Anthropic => Tokenizer::Claude,
            Self::Gemini => Tokenizer::Gemini,
        }
    }

    /// Adds the headers that every request carries.
    pub(super) fn sign(self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        let request =
            if self == Self::Anthropic { request.header("anthropic-version", "2023-06-01") } else { request };
        match (self, key) {
            (_, None) => request,
            (Self::OpenAiChat | Self::OpenAiResponses, Some(key)) => request.bearer_auth(key),
            (Self::Anthropic, Some(key)) => request.header("x-api-key", key),
            (Self::Gemini, Some(key)) => request.header("x-goog-api-key", key),
        }
    }

    /// Where `model` is asked. OpenAI's clients take a base URL with the version in it, and the others' without,
    /// so both forms are taken.
    pub(super) fn endpoint(self, base_url: Option<&str>, model: &str) -> Result<Url, ModelError> {
        let (home, version) = match self {
            Self::OpenAiChat | Self::OpenAiResponses => ("https://api.openai.com", "v1"),
            Self::Anthropic => ("https://api.anthropic.com", "v1"),
            Self::Gemini => ("https://generativelanguage.googleapis.com", "v1beta"),
        };
        let given = base_url.unwrap_or(home);
        let url = Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| ModelError::BaseUrl(given.to_owned()))?;
        let path = url.path().trim_end_matches('/');
        let whole = match self {
            Self::OpenAiChat | Self::OpenAiResponses => !path.is_empty(),
            Self::Anthropic | Self::Gemini => {
                path.rsplit('/').next().is_some_and(|last| last.starts_with("v1"))
            }
        };
        let call = match self {
            Self::OpenAiChat => "chat/completions".to_owned(),
            Self::OpenAiResponses => "responses".to_owned(),
            Self::Anthropic => "messages".to_owned(),
            // Google lists its models with this prefix.
            Self::Gemini => {
                format!("models/{}:generateContent", model.strip_prefix("models/").unwrap_or(model))
            }
        };
        let mut segments = url.path_segments_mut().expect("an HTTP URL has a path");
        segments.pop_if_empty().extend((!whole).then_some(version)).extend(call.split('/'));
        drop(segments);
        Ok(url)
    }
}

impl FromStr for Api {
    type Err = ModelError;

    fn from_str(name: &str) -> Result<Self, ModelError> {
        let api = Self::ALL.into_iter().find(|api| api.name().eq_ignore_ascii_case(name));
        api.ok_or_else(|| ModelError::Api(name.to_owned()))
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_urls_are_taken_with_or_without_their_version() {
        for (api, given, endpoint) in [
            (Api::OpenAiChat, "http://host:1", "http://host:1/v1/chat/completions"),
            (Api::OpenAiResponses, "http://host/api/v3?v=1", "http://host/api/v3/responses?v=1"),
            (Api::Anthropic, "http://host/anthropic/", "http://host/anthropic/v1/messages"),
            (Api::Anthropic, "http://host/v1", "http://host/v1/messages"),
            (Api::Gemini, "http://host", "http://host/v1beta/models/a%3Fb-high:generateContent"),
        ] {
            assert_eq!(api.endpoint(Some(given), "models/a?b-high").unwrap().as_str(), endpoint);
        }
        assert!(Api::Gemini.endpoint(Some("localhost:8080"), "m").is_err());
    }
}
