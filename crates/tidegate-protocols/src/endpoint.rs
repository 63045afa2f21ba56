//! The URL at which a model is asked.

use reqwest::Url;

use crate::{Api, ModelError};

impl Api {
    /// The provider's own server.
    pub fn home(self) -> &'static str {
        match self {
            Self::OpenAiChat | Self::OpenAiResponses => "https://api.openai.com",
            Self::Anthropic => "https://api.anthropic.com",
            Self::Gemini => "https://generativelanguage.googleapis.com",
        }
    }

    /// Where `model` is asked. OpenAI's clients take a base URL with the version in it, and the others' without,
    /// so both forms are taken.
    pub(crate) fn endpoint(self, base_url: Option<&str>, model: &str) -> Result<Url, ModelError> {
        let given = base_url.unwrap_or(self.home());
        let url = Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| ModelError::BaseUrl { url: given.to_owned() })?;
        let base: Vec<&str> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let version = |missing: bool, version| if missing { version } else { "" };
        let unversioned = base.last().is_none_or(|last| !last.starts_with("v1"));
        let rest = match self {
            Self::OpenAiChat => format!("{}chat/completions", version(base.is_empty(), "v1/")),
            Self::OpenAiResponses => format!("{}responses", version(base.is_empty(), "v1/")),
            Self::Anthropic => format!("{}messages", version(unversioned, "v1/")),
            Self::Gemini if is_vertex(&url, &base) => {
                format!("{}{}:generateContent", version(base.is_empty(), "v1/"), on_vertex(&base, model))
            }
            Self::Gemini => {
                let collection = if has_collection(model) { "" } else { "models/" };
                format!("{}{collection}{model}:generateContent", version(unversioned, "v1beta/"))
            }
        };
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(rest.split('/'));
        Ok(url)
    }
}

fn is_vertex(url: &Url, base: &[&str]) -> bool {
    let host = url.host_str().unwrap_or_default();
    (host.contains("aiplatform") && host.ends_with(".googleapis.com"))
        || base.contains(&"publishers")
        || (base.contains(&"projects") && base.contains(&"locations"))
}

/// Whether a model's name starts as Google lists it.
fn has_collection(model: &str) -> bool {
    ["models/", "tunedModels/", "publishers/", "projects/", "endpoints/"]
        .iter()
        .any(|collection| model.starts_with(collection))
}

/// What a Vertex base URL lacks of `publishers/google/models/MODEL`.
fn on_vertex(base: &[&str], model: &str) -> String {
    let name = model.strip_prefix("models/").unwrap_or(model);
    match base {
        [.., "models" | "endpoints"] => name.to_owned(),
        [.., "publishers", _] => format!("models/{name}"),
        _ if has_collection(name) => name.to_owned(),
        _ => {
            let (publisher, name) = name.split_once('/').unwrap_or(("google", name));
            format!("publishers/{publisher}/models/{name}")
        }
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
            let url = api.endpoint(Some(given), "models/a?b-high").unwrap();
            assert_eq!((url.as_str(), Api::of_path(url.path())), (endpoint, Some(api)));
        }
        assert!(Api::Gemini.endpoint(Some("localhost:8080"), "m").is_err());
    }

    #[test]
    fn a_vertex_url_is_completed_wherever_it_ends() {
        let endpoint = |base: &str| Api::Gemini.endpoint(Some(base), "m").unwrap().to_string();
        let location = "http://host/v1/projects/p/locations/global";
        for rest in ["", "/", "/publishers/google", "/publishers/google/models/"] {
            let whole = format!("{location}/publishers/google/models/m:generateContent");
            assert_eq!(endpoint(&format!("{location}{rest}")), whole);
        }
        assert_eq!(
            endpoint("https://aiplatform.googleapis.com"),
            "https://aiplatform.googleapis.com/v1/publishers/google/models/m:generateContent"
        );
    }
}
