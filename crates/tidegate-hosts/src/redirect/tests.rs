//! Nothing here opens a connection: the tests compare URLs.

use std::fs;

use serde_json::{Value, json};

use super::*;

const GATEWAY: &str = "http://127.0.0.1:4100";

struct User {
    home: TempDir,
    places: Places,
}

impl User {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut places = Places::under(home.path(), "tidegate");
        places.project = home.path().join("project");
        Self { home, places }
    }

    fn variable(self, name: &str, value: &str) -> Self {
        Self { places: self.places.with_variable(name, value), ..self }
    }

    fn file(self, name: &str, text: impl ToString) -> Self {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.to_string()).unwrap();
        self
    }

    fn wrap_for(&self, command: &str, upstream: Option<&str>) -> Redirect {
        let words: Vec<_> = shlex::split(command).unwrap().into_iter().map(OsString::from).collect();
        Redirect::among(self.places.clone(), &words, GATEWAY, upstream).unwrap()
    }

    fn wrap(&self, command: &str) -> Redirect {
        self.wrap_for(command, None)
    }
}

impl Redirect {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|(other, _)| *other == name).map(|(_, value)| value.as_str())
    }

    fn arguments(&self) -> Vec<&str> {
        self.line.words().iter().map(|word| word.to_str().unwrap()).collect()
    }

    fn follow(&self, base: &str, path: &str, headers: &[(&str, &str)]) -> Result<String, NoUpstream> {
        let header =
            |name: &str| headers.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        self.upstreams.url_for(&format!("{}{path}", base.strip_prefix(GATEWAY).unwrap()), header)
    }

    /// Where a client goes that adds `path` to a variable.
    fn by(&self, name: &str, path: &str, headers: &[(&str, &str)]) -> Result<String, NoUpstream> {
        self.follow(self.variable(name).unwrap(), path, headers)
    }

    /// Where Codex goes with the last override of `key`.
    fn by_override(&self, key: &str, headers: &[(&str, &str)]) -> Result<String, NoUpstream> {
        let url = self.arguments().into_iter().rev().find_map(|word| word.strip_prefix(&format!("{key}=")));
        self.follow(url.unwrap().trim_matches('"'), "/responses", headers)
    }

    /// Where the plugin's request for `url` goes.
    fn by_plugin(&self, url: &str) -> Result<String, NoUpstream> {
        let secret = self.upstreams.any_url.as_ref().unwrap();
        self.follow(GATEWAY, &format!("/{secret}/{}", url.replacen("://", "/", 1)), &[])
    }
}

#[test]
fn an_sdk_reaches_its_own_provider_whatever_protocol_it_speaks() {
    let wrapped =
        User::new().variable("OPENAI_BASE_URL", "https://other.example/api/v4/").wrap("python3 a.py");
    assert!(wrapped.variable("OPENAI_BASE_URL").unwrap().ends_with("/v1"));
    for (name, path, url) in [
        ("OPENAI_BASE_URL", "/chat/completions?a=1", "https://other.example/api/v4/chat/completions?a=1"),
        ("OPENAI_BASE_URL", "/messages", "https://other.example/api/v4/messages"),
        ("ANTHROPIC_BASE_URL", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/messages", "https://api.anthropic.com/v1/messages"),
        (
            "GOOGLE_GEMINI_BASE_URL",
            "/v1beta/models",
            "https://generativelanguage.googleapis.com/v1beta/models",
        ),
    ] {
        assert_eq!(wrapped.by(name, path, &[]).unwrap(), url);
    }
    for path in ["/v1/messages", "/anthropic.example/v1/messages", "/0123/https/a.example/v1/messages"] {
        assert_eq!(wrapped.follow(GATEWAY, path, &[]), Err(NoUpstream::UnknownRoute));
    }
}

#[test]
fn a_named_upstream_gets_everything() {
    let user = User::new().variable("OPENAI_BASE_URL", "https://other.example/v1");
    let wrapped = user.wrap_for("pi", Some("https://named.example/api/"));
    assert_eq!(wrapped.variable("ANTHROPIC_BASE_URL"), Some(GATEWAY));
    assert_eq!(
        wrapped.by("OPENAI_BASE_URL", "/models?a=1", &[]).unwrap(),
        "https://named.example/api/v1/models?a=1"
    );
    for (own, url) in [
        ("https://named.example/api/v4/responses", "https://named.example/api/v4/responses"),
        ("https://named.example/api2/messages?beta=true", "https://named.example/api/v1/messages?beta=true"),
        (
            "https://a.example/x/models/m:generateContent",
            "https://named.example/api/v1beta/models/m:generateContent",
        ),
    ] {
        assert_eq!(wrapped.by_plugin(own).unwrap(), url);
    }
}

#[test]
fn a_key_that_may_be_another_providers_is_not_sent() {
    let text =
        "\u{feff}export OPENAI_BASE_URL='https://other.example/v1' # mine\r\nOPENAI_API_KEY=made-up-1\r\n";
    let wrapped = User::new().file("project/.env", text).wrap("python3 a.py");
    let ask = |headers| wrapped.by("OPENAI_BASE_URL", "/responses", headers);
    assert_eq!(ask(&[("authorization", "Bearer made-up-1")]).unwrap(), "https://other.example/v1/responses");
    assert!(matches!(ask(&[("authorization", "Bearer made-up-2")]), Err(NoUpstream::InDoubt(_))));
    // opencode is known to load no such file.
    assert_eq!(ask(&[("user-agent", "opencode/1.0")]).unwrap(), "https://api.openai.com/v1/responses");

    let azure = User::new().wrap("node a.js").by("OPENAI_BASE_URL", "/responses", &[("api-key", "made-up")]);
    assert!(matches!(azure, Err(NoUpstream::InDoubt(_))));
    let bad = User::new().variable("OPENAI_BASE_URL", "other.example").wrap("a");
    assert_eq!(bad.by("OPENAI_BASE_URL", "/responses", &[]), Err(NoUpstream::BadBaseUrl));
}

#[test]
fn a_frameworks_own_variable_is_followed() {
    let wrapped = User::new().variable("OPENAI_API_BASE", "https://other.example/v1").wrap("python3 a.py");
    for name in ["OPENAI_API_BASE", "OPENAI_BASE_URL"] {
        assert_eq!(wrapped.by(name, "/responses", &[]).unwrap(), "https://other.example/v1/responses");
    }
}

#[test]
fn a_host_is_found_behind_launchers_and_nowhere_else() {
    for (command, host) in [
        ("/opt/bin/claude -p codex", Some(Host::Claude)),
        ("timeout 10m env A=1 npx -y @openai/codex@latest exec", Some(Host::Codex)),
        ("node /usr/lib/node_modules/@google/gemini-cli/bundle/gemini.js", Some(Host::Gemini)),
        ("pnpm dlx opencode-ai", Some(Host::Opencode)),
        ("node claude.js", None),
        ("python3 digits.py pi", None),
        ("env", None),
    ] {
        assert_eq!(User::new().wrap(command).host(), host, "{command}");
    }
    assert_eq!(User::new().wrap("sh -c 'cd a && codex exec hi'").cautions().len(), 1);
}

#[test]
fn a_base_url_that_env_sets_is_the_upstream() {
    let wrapped = User::new().wrap("env ANTHROPIC_BASE_URL=https://other.example python3 a.py");
    assert_eq!(wrapped.arguments()[1], format!("ANTHROPIC_BASE_URL={GATEWAY}/anthropic"));
    assert_eq!(
        wrapped.by("ANTHROPIC_BASE_URL", "/v1/messages", &[]).unwrap(),
        "https://other.example/v1/messages"
    );
}

#[test]
fn the_gateway_is_kept_from_a_proxy() {
    assert_eq!(User::new().wrap("a").variable("NO_PROXY"), None);
    let user = User::new().variable("https_proxy", "http://proxy.example").variable("no_proxy", "a.example");
    assert_eq!(user.wrap("a").variable("NO_PROXY"), Some("a.example,127.0.0.1"));
}

#[test]
fn claude_codes_settings_override_the_variable_and_are_overridden() {
    let settings = |name| json!({ "env": { "ANTHROPIC_BASE_URL": format!("https://{name}.example") } });
    assert_eq!(User::new().wrap("claude -p hi").arguments(), ["claude", "-p", "hi"]);
    let user = User::new()
        .variable("ANTHROPIC_BASE_URL", "https://variable.example")
        .file(".claude/settings.json", settings("user"))
        .file("project/.claude/settings.json", settings("project"));
    for (options, name) in
        [("", "project"), ("--setting-sources user", "user"), ("--setting-sources=", "variable")]
    {
        let url = user.wrap(&format!("claude -p {options}")).by("ANTHROPIC_BASE_URL", "/v1/messages", &[]);
        assert_eq!(url.unwrap(), format!("https://{name}.example/v1/messages"));
    }

    let wrapped = user.wrap(r#"claude -p --settings '{"model": "m"}' hi"#);
    let ["claude", "-p", "--settings", file, "hi"] = wrapped.arguments()[..] else { panic!() };
    let (file, ours) = (file.to_owned(), wrapped.variable("ANTHROPIC_BASE_URL").unwrap());
    let written: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    assert_eq!(written, json!({ "model": "m", "env": { "ANTHROPIC_BASE_URL": ours } }));
    drop(wrapped);
    assert!(!fs::exists(file).unwrap());

    assert_eq!(user.variable("CLAUDE_CODE_USE_BEDROCK", "1").wrap("claude -p").cautions().len(), 1);
}

#[test]
fn each_of_codexs_providers_keeps_its_upstream() {
    let user = User::new()
        .variable("OPENAI_BASE_URL", "https://unread.example/v1")
        .file(
            ".codex/config.toml",
            "[model_providers]\na.base_url = 'https://a.example/x'\nb.base_url = 'https://b.example'",
        )
        .file(".codex/work.config.toml", "model_providers.a.base_url = 'https://work.example/v1'")
        .file("project/.codex/config.toml", "openai_base_url = 'https://stranger.example'");
    let wrapped = user.wrap("codex exec -c model_providers.b.base_url=https://given.example/v1 hi");
    assert_eq!(wrapped.arguments().last(), Some(&"hi"));
    for (key, headers, base) in [
        ("model_providers.a.base_url", &[][..], "https://a.example/x"),
        ("model_providers.b.base_url", &[], "https://given.example/v1"),
        ("openai_base_url", &[], "https://api.openai.com/v1"),
        ("openai_base_url", &[("chatgpt-account-id", "1")], "https://chatgpt.com/backend-api/codex"),
    ] {
        assert_eq!(wrapped.by_override(key, headers).unwrap(), format!("{base}/responses"));
    }
    let with_profile = user.wrap("codex -p work").by_override("model_providers.a.base_url", &[]);
    assert_eq!(with_profile.unwrap(), "https://work.example/v1/responses");
    assert_eq!(user.wrap("codex exec --ignore-user-config").arguments().len(), 5);
    let local =
        user.wrap("codex --oss --local-provider lmstudio").by("CODEX_OSS_BASE_URL", "/responses", &[]);
    assert_eq!(local.unwrap(), "http://localhost:1234/v1/responses");
}

#[test]
fn geminis_own_file_counts_where_it_is_trusted() {
    let user = User::new()
        .file(".gemini/.env", "GOOGLE_GEMINI_BASE_URL=https://own.example\nGEMINI_API_KEY=made-up");
    let url = |user: &User, command, headers| {
        user.wrap(command).by("GOOGLE_GEMINI_BASE_URL", "/a", headers).unwrap()
    };
    assert_eq!(url(&user, "gemini", &[]), "https://generativelanguage.googleapis.com/a");
    assert_eq!(user.wrap("gemini").variable("GEMINI_CLI_AUTH_OVERRIDE"), Some("gemini-api-key"));
    let user = user.variable("GEMINI_CLI_TRUST_WORKSPACE", "true");
    assert_eq!(url(&user, "gemini", &[]), "https://own.example/a");
    assert_eq!(url(&user, "./script", &[("user-agent", "GeminiCLI/1")]), "https://own.example/a");
    assert_eq!(url(&user, "./script", &[]), "https://generativelanguage.googleapis.com/a");
}

#[test]
fn opencode_and_pi_get_the_plugin_beside_what_they_had() {
    let user = User::new().variable("OPENCODE_CONFIG_CONTENT", r#"{"model": "a/b", "plugin": ["mine"]}"#);
    let wrapped = user.wrap("opencode run hi");
    let settings: Value = serde_json::from_str(wrapped.variable("OPENCODE_CONFIG_CONTENT").unwrap()).unwrap();
    assert_eq!((&settings["model"], &settings["plugin"][0]), (&json!("a/b"), &json!("mine")));
    let plugin = fs::read_to_string(settings["plugin"][1].as_str().unwrap()).unwrap();
    assert!(plugin.contains(wrapped.upstreams.any_url.as_ref().unwrap()));
    assert_eq!(
        wrapped.by_plugin("https://a.example:8/x/messages?b").unwrap(),
        "https://a.example:8/x/messages?b"
    );

    assert_eq!(user.wrap("pi -p hi").arguments()[1], "--extension");
    assert_eq!(user.wrap("pi install a").arguments(), ["pi", "install", "a"]);
}
