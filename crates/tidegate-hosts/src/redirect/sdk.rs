//! The variables from which the providers' SDKs, and frameworks on top of them, take their base URL.

use std::fs;
use std::path::PathBuf;

use super::upstreams::missing_version;
use super::{Base, Draft, NoUpstream, Request};
use crate::Places;

/// One provider's SDKs.
pub(crate) struct Sdk {
    pub variable: &'static str,
    /// What LangChain and LiteLLM read for the same, some before `variable` and some after it.
    aliases: &'static [&'static str],
    /// Its base URL where nothing is set.
    pub usual: &'static str,
    pub(super) route: &'static str,
    pub(super) tail: &'static str,
}

pub(crate) const ANTHROPIC: Sdk = Sdk {
    variable: "ANTHROPIC_BASE_URL",
    aliases: &["ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"],
    usual: "https://api.anthropic.com",
    route: "anthropic",
    tail: "",
};
pub(crate) const OPENAI: Sdk = Sdk {
    variable: "OPENAI_BASE_URL",
    aliases: &["OPENAI_API_BASE"],
    usual: "https://api.openai.com/v1",
    route: "openai",
    tail: "/v1",
};
pub(crate) const GOOGLE: Sdk = Sdk {
    variable: "GOOGLE_GEMINI_BASE_URL",
    aliases: &[],
    usual: "https://generativelanguage.googleapis.com",
    route: "google",
    tail: "",
};

impl Sdk {
    /// Its base URL for a client that reads `variable` and nothing else.
    pub(crate) fn plain(&self, places: &Places) -> Base {
        let usual = self.usual;
        match places.variable(self.variable) {
            Some(url) => Base::fixed(url),
            None => Base::by_request(move |request| match (request.header)("api-key") {
                // Azure's client for JavaScript prefers `OPENAI_BASE_URL` to its own endpoint.
                Some(_) => Err(NoUpstream::InDoubt("it holds a key for Azure".to_owned())),
                None => Ok(format!("{usual}{}", missing_version(usual, request.path))),
            }),
        }
    }

    /// The same for any program.
    fn base(&self, places: &Places) -> Base {
        let mut names = [self.variable].into_iter().chain(self.aliases.iter().copied());
        if let Some(url) = names.clone().find_map(|name| places.variable(name)) {
            return Base::fixed(url);
        }
        let in_file = names.find_map(|name| {
            dotenv_files(places).find_map(|(path, text)| Some((name, dotenv_value(&text, name)?, path, text)))
        });
        match in_file.filter(|(_, url, ..)| url.trim_end_matches('/') != self.usual) {
            None => self.plain(places),
            // A program that loads the file keeps our value, as loaders leave set variables alone. Only a key from the
            // file shows that it has loaded it.
            Some((name, url, path, text)) => Base::by_request(move |request| match credential(request) {
                Some(key) if assignments(&text).any(|(_, value)| value == key) => Ok(url.clone()),
                _ => Err(NoUpstream::InDoubt(format!(
                    "{} sets {name}, and the request's key is not from that file",
                    path.display()
                ))),
            }),
        }
    }
}

pub(super) fn redirect(draft: &mut Draft) {
    for sdk in [ANTHROPIC, OPENAI, GOOGLE] {
        draft.route(sdk.route, sdk.tail, sdk.base(&draft.places));
        draft.set(sdk.variable, draft.url_of(&sdk));
        for &alias in sdk.aliases {
            if let Some(url) = draft.places.variable(alias) {
                let ours = draft.route(&alias.to_lowercase(), sdk.tail, Base::fixed(url));
                draft.set(alias, ours);
            }
        }
    }
}

fn credential(request: &Request) -> Option<String> {
    let value = ["x-api-key", "x-goog-api-key", "authorization"].into_iter().find_map(request.header)?;
    value.split_whitespace().next_back().map(str::to_owned)
}

/// The files that a program in the project may load, with their text, the nearest first.
fn dotenv_files(places: &Places) -> impl Iterator<Item = (PathBuf, String)> {
    let paths =
        places.project.ancestors().flat_map(|folder| [".env.local", ".env"].map(|name| folder.join(name)));
    // Password managers put a pipe there, which we must not drain.
    paths
        .filter(|path| path.is_file())
        .filter_map(|path| fs::read_to_string(&path).ok().map(|text| (path, text)))
}

/// The names and one-word values in the text of a `.env` file.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let value = value.split_whitespace().next().unwrap_or_default().trim_matches(['\'', '"', '`']);
        (!name.starts_with('#')).then_some((name.trim(), value))
    })
}

/// What the text of a `.env` file gives a variable, unless that is nothing.
pub(crate) fn dotenv_value(text: &str, name: &str) -> Option<String> {
    let (_, value) = assignments(text).filter(|(other, _)| *other == name).last()?;
    (!value.is_empty() && !value.starts_with('#')).then(|| value.to_owned())
}
