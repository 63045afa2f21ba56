//! Gemini CLI behind the gateway. A variable overrides its `.env` file, and each way of signing in has its own.

use std::fs;

use super::Gemini;
use crate::Host;
use crate::redirect::{Base, Draft, GOOGLE, dotenv_value};
use crate::setup::HostSettings;

const CODE_ASSIST: &str = "CODE_ASSIST_ENDPOINT";
const USUAL_CODE_ASSIST: &str = "https://cloudcode-pa.googleapis.com";
const VERTEX: &str = "GOOGLE_VERTEX_BASE_URL";
/// Its names for the ways of signing in.
const WITH_KEY: &str = "gemini-api-key";
const WITH_GOOGLE: &str = "oauth-personal";
const WITH_MACHINE: &str = "compute-default-credentials";
const WITH_VERTEX: &str = "vertex-ai";

pub(super) fn to_gateway(draft: &mut Draft) {
    let places = draft.places.clone();
    let settings = HostSettings::new(Host::Gemini, places.clone());
    let file = dotenv_text(draft, &settings).unwrap_or_default();
    // In a folder that is not trusted it takes only keys from the file.
    let is_trusted =
        Gemini.trusts(&places, &settings) || (draft.is_command && draft.line.has(&["--skip-trust"]));
    let variable = |name: &str| {
        places
            .variable(name)
            .or_else(|| dotenv_value(&file, name).filter(|_| is_trusted || name == "GEMINI_API_KEY"))
    };
    let is_true = |name| variable(name).is_some_and(|value| value == "true");

    let own_url = variable(GOOGLE.variable);
    let base = Base::fixed(own_url.as_deref().unwrap_or(GOOGLE.usual));
    draft.rebase(&GOOGLE, "GeminiCLI", base, own_url.is_some());

    let selected =
        settings.get(&["security", "auth", "selectedType"]).as_str().filter(|name| !name.is_empty());
    let implied = [
        (WITH_GOOGLE, is_true("GOOGLE_GENAI_USE_GCA")),
        (WITH_VERTEX, is_true("GOOGLE_GENAI_USE_VERTEXAI")),
        (WITH_KEY, variable("GEMINI_API_KEY").is_some()),
        (WITH_MACHINE, is_true("CLOUD_SHELL") || is_true("GEMINI_CLI_USE_COMPUTE_ADC")),
    ];
    let implied = implied.into_iter().find_map(|(name, applies)| applies.then_some(name));
    // With none selected, it would take our base URL for a way of signing in, and then refuse that.
    if let (None, Some(name @ (WITH_KEY | WITH_MACHINE))) = (selected, implied) {
        draft.set("GEMINI_CLI_AUTH_OVERRIDE", name.to_owned());
    }
    if !draft.is_command {
        return;
    }
    let endpoint = variable(CODE_ASSIST).unwrap_or_else(|| USUAL_CODE_ASSIST.to_owned());
    let ours = draft.route("gemini-code-assist", "", Base::fixed(endpoint));
    draft.set(CODE_ASSIST, ours);
    match variable(VERTEX) {
        Some(url) => {
            let ours = draft.route("gemini-vertex", "", Base::fixed(url));
            draft.set(VERTEX, ours);
        }
        None if selected.or(implied) == Some(WITH_VERTEX) => {
            draft.caution(format_args!(
                "Gemini uses Vertex AI, and {VERTEX} does not name your region's endpoint"
            ));
        }
        None => (),
    }
    let sandbox = settings.get(&["tools", "sandbox"]);
    let is_sandboxed = draft.line.has(&["-s", "--sandbox"]) || *sandbox == true || sandbox.is_string();
    if cfg!(target_os = "linux")
        && (is_sandboxed || variable("GEMINI_SANDBOX").is_some_and(|kind| kind != "false"))
    {
        draft.caution("Gemini is to run in a container, which cannot reach this machine's loopback address");
    }
}

/// The text of the one `.env` file that it loads.
fn dotenv_text(draft: &Draft, settings: &HostSettings) -> Option<String> {
    let places = &draft.places;
    let skips_plain = *settings.get(&["advanced", "ignoreLocalEnv"]) == true
        || (draft.is_command && draft.line.has(&["--ignore-env"]));
    let home = places.folder("GEMINI_CLI_HOME", "");
    let counts =
        |path: &std::path::Path| !skips_plain || path.ends_with(".gemini/.env") || path == home.join(".env");
    let path = Gemini.env_files(places, &places.project).find(|path| counts(path))?;
    fs::read_to_string(Some(path).filter(|path| path.is_file())?).ok()
}
