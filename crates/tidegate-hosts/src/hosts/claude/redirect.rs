//! Claude Code behind the gateway. The `env` of its settings overrides a variable, and `--settings` overrides that.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Claude, MANAGED_SETTINGS};
use crate::Host;
use crate::hosts::Adapter;
use crate::redirect::{ANTHROPIC, Base, Draft, NoUpstream, RedirectError};
use crate::setup::{HostSettings, Places, json_value, means_on, read_value};

const BASE_URL: &[&str] = &["env", ANTHROPIC.variable];
const SETTINGS: &str = "--settings";
/// With one of these it does not use `ANTHROPIC_BASE_URL`.
const CLOUDS: [&str; 3] = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

pub(super) fn to_gateway(draft: &mut Draft) -> Result<(), RedirectError> {
    let plain = ANTHROPIC.plain(&draft.places);
    if !draft.is_command {
        // A request of its own that reaches us shows that its settings hold no base URL.
        draft.rebase(&ANTHROPIC, "claude-cli/", plain, false);
        return Ok(());
    }
    let option = draft.line.uses(&[SETTINGS]).pop();
    let mut given = match option.as_ref().map(|option| option.value.trim()) {
        Some(text) if text.starts_with('{') => json_value(text),
        Some(path) => read_value(&draft.places.project.join(path)),
        None => json!({}),
    };
    let (users, projects) = settings_files(draft);
    let files = users.iter().chain(&projects).map(|path| (path.clone(), read_value(path)));
    let above =
        [(SETTINGS.into(), given.clone()), (MANAGED_SETTINGS.into(), read_value(MANAGED_SETTINGS.as_ref()))];
    let settings = HostSettings::of_layers(Host::Claude, draft.places.clone(), files.chain(above).collect());

    for name in CLOUDS {
        let set = settings.get(&["env", name]).clone();
        let is_on = set.as_str().map(means_on).or((!set.is_null()).then(|| set == 1 || set == true));
        if is_on.unwrap_or_else(|| settings.is_on(name)) {
            draft.caution(format_args!("{name} is set"));
        }
    }
    let Some((source, url)) = settings.all(BASE_URL).next() else {
        draft.rebase(&ANTHROPIC, "claude-cli/", plain, false);
        return Ok(());
    };
    if source == Path::new(MANAGED_SETTINGS) {
        draft
            .caution(format_args!("{MANAGED_SETTINGS} sets {}, which nothing overrides", ANTHROPIC.variable));
        return Ok(());
    }
    let url = url.as_str().filter(|url| !url.is_empty()).unwrap_or(ANTHROPIC.usual).to_owned();
    let asks_for_trust = !draft.line.has(&["-p", "--print"]) && io::stdout().is_terminal();
    let base = match asks_for_trust && projects.iter().any(|path| path == source) {
        true => once_trusted(draft.places.clone(), url),
        false => Base::fixed(url),
    };
    draft.rebase(&ANTHROPIC, "claude-cli/", base, true);

    let variables = given.as_object_mut().map(|given| given.entry("env").or_insert(json!({})));
    let variables = variables.and_then(Value::as_object_mut).ok_or(RedirectError::Settings(SETTINGS))?;
    variables.insert(ANTHROPIC.variable.to_owned(), draft.url_of(&ANTHROPIC).into());
    // The user's own may hold a key, which must not show among the arguments.
    let file = draft.file("claude-settings.json", &given.to_string())?;
    draft.line.insert(option.as_ref(), [SETTINGS.into(), file.into()]);
    option.inspect(|option| draft.line.remove(option));
    Ok(())
}

/// Its own state, which holds variables too.
fn state_file(places: &Places) -> PathBuf {
    places.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")
}

/// The user's files and the project's that it loads when it is started here. A later one overrides an earlier one.
fn settings_files(draft: &Draft) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (places, sources) = (&draft.places, draft.line.uses(&["--setting-sources"]).pop());
    let loads =
        |name| sources.as_ref().is_none_or(|list| list.value.split(',').any(|item| item.trim() == name));
    let user = Claude.user_folder(places).join("settings.json");
    let repository = places.project.ancestors().find(|folder| folder.join(".git").exists());
    let projects = [
        Some(places.project.join(".claude/settings.json")).filter(|path| loads("project") && *path != user),
        Some(places.project.join(".claude/settings.local.json")).filter(|_| loads("local")),
        repository.map(|root| root.join(".claude/settings.local.json")).filter(|_| loads("local")),
    ];
    let users = [Some(state_file(places)), loads("user").then_some(user)];
    (users.into_iter().flatten().collect(), projects.into_iter().flatten().collect())
}

/// A project's base URL counts only once the user has trusted the project, or a stranger's repository would get the key.
fn once_trusted(places: Places, url: String) -> Base {
    let is_trusted = std::sync::OnceLock::new();
    Base::by_request(move |_| {
        if is_trusted.get().is_none() {
            let state = read_value(&state_file(&places));
            let mut folders = places.project.ancestors().filter_map(Path::to_str);
            if !folders.any(|folder| state["projects"][folder]["hasTrustDialogAccepted"] == true) {
                return Err(NoUpstream::InDoubt(
                    "a project that you have not trusted sets the base URL".to_owned(),
                ));
            }
            is_trusted.get_or_init(|| ());
        }
        Ok(url.clone())
    })
}
