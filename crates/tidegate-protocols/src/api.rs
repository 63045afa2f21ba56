//! The four protocols: their names, keys and errors.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};
use tidegate::Tokenizer;

use crate::ModelError;

/// The variable whose key Anthropic's protocol takes as a bearer token.
const AUTH_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

/// A provider's wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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

/// What proves to a provider who is asking.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key {
    /// It goes where its protocol takes a key.
    Api(String),
    /// It goes in `Authorization: Bearer`, whatever the protocol.
    Bearer(String),
}

impl Key {
    /// The secret itself.
    pub fn text(&self) -> &str {
        let (Self::Api(text) | Self::Bearer(text)) = self;
        text
    }

    /// The header that carries it.
    pub(crate) fn header(&self, api: Api) -> (&'static str, String) {
        match (self, api) {
            (Self::Api(key), Api::Anthropic) => ("x-api-key", key.clone()),
            (Self::Api(key), Api::Gemini) => ("x-goog-api-key", key.clone()),
            _ => ("authorization", format!("Bearer {}", self.text())),
        }
    }
}

/// The secret in the `value` of a header or a variable, if its `name` says that it holds one.
///
/// ```
/// assert_eq!(tidegate_protocols::credential_in("Authorization", "Bearer made-up-1"), Some("made-up-1"));
/// ```
pub fn credential_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let name = name.to_ascii_lowercase();
    let is_credential =
        ["auth", "key", "token", "secret", "password", "cookie"].iter().any(|word| name.contains(word));
    value.split_whitespace().next_back().filter(|secret| is_credential && tidegate::is_key(secret))
}

/// Leaves out the secret.
impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key")
    }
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

    /// The protocol in which a request to `path` asks a model for a reply. Only the end of the path counts.
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path.split('?').next()?.trim_end_matches('/');
        let ends = [
            ("/chat/completions", Self::OpenAiChat),
            ("/responses", Self::OpenAiResponses),
            ("/messages", Self::Anthropic),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
        ];
        ends.into_iter().find_map(|(end, api)| path.ends_with(end).then_some(api))
    }

    /// The variables in which its key is looked for, in order.
    pub fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => &["OPENAI_API_KEY"],
            Self::Anthropic => &["ANTHROPIC_API_KEY", AUTH_TOKEN],
            Self::Gemini => &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        }
    }

    /// Its key, from the environment.
    pub fn key(self) -> Option<Key> {
        self.key_in(|name| std::env::var(name).ok())
    }

    /// The same, from other variables.
    pub fn key_in(self, variable: impl Fn(&str) -> Option<String>) -> Option<Key> {
        self.key_variables().iter().find_map(|&name| {
            let key = Some(variable(name)?.trim().to_owned()).filter(|key| !key.is_empty())?;
            Some(if name == AUTH_TOKEN { Key::Bearer(key) } else { Key::Api(key) })
        })
    }

    /// The variables that commands never see: the keys of every provider, and any other that holds one of `secrets`,
    /// as after `OPENAI_API_KEY=$OPENROUTER_API_KEY`.
    pub fn secret_variables(secrets: &[String]) -> Vec<OsString> {
        let holds_one = |value: &OsString| {
            let value = value.to_string_lossy();
            secrets.iter().any(|secret| tidegate::is_key(secret) && value.trim_end().ends_with(secret))
        };
        let copies = std::env::vars_os().filter(|(_, value)| holds_one(value)).map(|(name, _)| name);
        tidegate::KEY_VARIABLES.into_iter().map(OsString::from).chain(copies).collect()
    }

    /// The tokenizer that fits its models.
    pub fn tokenizer(self) -> Tokenizer {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => Tokenizer::O200k,
            Self::Anthropic => Tokenizer::Claude,
            Self::Gemini => Tokenizer::Gemini,
        }
    }

    /// The body of an error with this HTTP status, in the form that its clients read. `kind` is a word for programs,
    /// such as `invalid_request_error`.
    pub fn error_body(self, status: u16, kind: &str, message: &str) -> Value {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": kind}})
            }
            Self::Anthropic => json!({"type": "error", "error": {"type": kind, "message": message}}),
            Self::Gemini => {
                json!({"error": {"code": status, "message": message, "status": kind.to_ascii_uppercase()}})
            }
        }
    }
}

impl FromStr for Api {
    type Err = ModelError;

    fn from_str(name: &str) -> Result<Self, ModelError> {
        let api = Self::ALL.into_iter().find(|api| api.name().eq_ignore_ascii_case(name));
        api.ok_or_else(|| ModelError::Api { name: name.to_owned() })
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
