//! Codex behind the gateway. It reads no `OPENAI_BASE_URL`, so `-c` gives each of its providers a route. It takes no
//! provider from a project's settings.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Codex;
use crate::Host;
use crate::hosts::Adapter;
use crate::redirect::{Base, Draft, NoUpstream, OPENAI};
use crate::setup::{HostSettings, read_value, toml_value};

const OVERRIDE: [&str; 2] = ["-c", "--config"];
const WITH_CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
/// The built-in providers for local models, with their ports. One variable holds the base URL of both.
const LOCAL: [(&str, &str); 2] = [("ollama", "11434"), ("lmstudio", "1234")];
const LOCAL_URL: &str = "CODEX_OSS_BASE_URL";
const BEDROCK: &str = "amazon-bedrock";

pub(super) fn to_gateway(draft: &mut Draft) {
    draft.caution_if_in_script(Host::Codex);
    if !draft.is_command {
        return;
    }
    let settings = settings(draft);
    let base = |keys: &[&str]| match settings.get(keys).as_str().filter(|url| !url.is_empty()) {
        Some(url) => Base::fixed(url),
        None => usual_base(!settings.get(&["chatgpt_base_url"]).is_null()),
    };
    let mut overrides =
        vec![("openai_base_url".to_owned(), draft.route("codex", "/v1", base(&["openai_base_url"])))];
    let tables = settings.all(&["model_providers"]).filter_map(|(_, table)| table.as_object());
    let providers: BTreeSet<_> = tables.flat_map(|table| table.keys()).collect();
    // `-c` takes a dot for the end of a key.
    let can_point = |name: &str| !name.contains('.') && !name.starts_with(BEDROCK);
    for (number, name) in providers.into_iter().filter(|name| can_point(name)).enumerate() {
        let url =
            draft.route(&format!("codex-{number}"), "/v1", base(&["model_providers", name, "base_url"]));
        overrides.push((format!("model_providers.{name}.base_url"), url));
    }
    let words =
        overrides.into_iter().flat_map(|(key, url)| ["-c".to_owned(), format!("{key}={}", Value::from(url))]);
    // The last one for a key wins.
    draft.line.insert(draft.line.uses(&OVERRIDE).last(), words.map(OsString::from));

    let provider = settings.get(&["model_provider"]).as_str().unwrap_or_default();
    if draft.line.has(&["--oss"]) {
        let named = draft.line.uses(&["--local-provider"]).pop().map(|option| option.value);
        point_local(draft, named.as_deref().or(settings.get(&["oss_provider"]).as_str()).unwrap_or_default());
    } else if LOCAL.iter().any(|(name, _)| *name == provider) {
        point_local(draft, provider);
    } else if !can_point(provider) {
        draft.caution(format_args!("Codex's provider `{provider}` cannot be given another base URL"));
    }
    if draft.line.has(&["--cloud"]) || !draft.line.uses(&["--remote"]).is_empty() {
        draft.caution("Codex is to have another machine ask the model");
    }
}

/// The settings that can name a provider: the system's, the user's, a profile's and those among the arguments.
fn settings(draft: &Draft) -> HostSettings {
    let folder = Codex.user_folder(&draft.places);
    let user = (!draft.line.has(&["--ignore-user-config"])).then(|| folder.join("config.toml"));
    let profile = draft.line.uses(&["-p", "--profile"]).pop();
    let profile = profile.map(|name| folder.join(format!("{}.config.toml", name.value)));
    let files = [Some(PathBuf::from("/etc/codex/config.toml")), user, profile].into_iter().flatten();
    let given = draft.line.uses(&OVERRIDE).into_iter().filter_map(|option| {
        let (key, text) = option.value.split_once('=')?;
        // What is no TOML is a string.
        let value = toml_value(&format!("value = {text}")).get("value").cloned();
        let value = value.unwrap_or_else(|| text.trim().trim_matches(['"', '\'']).into());
        Some((PathBuf::from("-c"), key.trim().rsplit('.').fold(value, |value, key| json!({ key: value }))))
    });
    let layers = files.map(|path| (path.clone(), read_value(&path))).chain(given);
    HostSettings::of_layers(Host::Codex, draft.places.clone(), layers.collect())
}

/// Without a base URL, the way of signing in decides. That may be kept in a keyring, but each request shows it.
fn usual_base(has_own_chatgpt: bool) -> Base {
    Base::by_request(move |request| match (request.header)("chatgpt-account-id") {
        None => Ok(OPENAI.usual.to_owned()),
        Some(_) if has_own_chatgpt || (request.header)("x-openai-fedramp").is_some() => {
            Err(NoUpstream::InDoubt("Codex is signed in to another ChatGPT than the public one".to_owned()))
        }
        Some(_) => Ok(WITH_CHATGPT.to_owned()),
    })
}

fn point_local(draft: &mut Draft, provider: &str) {
    let usual_port = LOCAL.iter().find(|(name, _)| *name == provider).map(|(_, port)| (*port).to_owned());
    let port = draft.places.variable("CODEX_OSS_PORT").or(usual_port);
    match draft.places.variable(LOCAL_URL).or(port.map(|port| format!("http://localhost:{port}/v1"))) {
        Some(url) => {
            let ours = draft.route("codex-local", "/v1", Base::fixed(url));
            draft.set(LOCAL_URL, ours);
        }
        None => draft.caution("--local-provider does not say which local server Codex will use"),
    }
}
