//! Files of secrets and keys in use stay from the model. All keys are made up.

use serde_json::json;
use tidegate::tools::{Allow, Toolbox};

use crate::{Project, id};

const KEY: &str = "made-up-key-0123456789";

fn pem() -> String {
    format!("-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----\n", "hush".repeat(16))
}

#[test]
fn files_of_secrets_are_skipped_and_named_unless_allowed() {
    let mut project = Project::new();
    let by_name =
        [".env", "api/.env.production", "PROD.ENV", ".env.bak", ".ssh/id_ed25519", ".aws/credentials"];
    by_name.iter().for_each(|name| _ = project.file(name, "hush\n"));
    project.file("tls/server.pem", pem());
    project.file("account.json", json!({"private_key": pem()}).to_string());
    project.file(".npmrc", "//registry.test/:_authToken=hush\n");
    std::os::unix::fs::symlink(".env", project.path("settings")).unwrap();
    for path in by_name.into_iter().chain(["tls/server.pem", "account.json", ".npmrc", "settings"]) {
        for (tool, call) in [
            ("read", json!({"path": path, "lines": "1:3"})),
            ("edit", json!({"path": path, "old": "hus", "new": "x"})),
            ("write", json!({"path": path, "content": "x"})),
        ] {
            assert!(project.error(tool, call).contains("--allow secrets"), "{tool} {path}");
        }
        assert!(
            !project.call("search", json!({"pattern": "h", "path": path})).render().text().contains("hush")
        );
    }
    for open in [".env.example", "env.py", ".ssh/id_ed25519.pub"] {
        project.file(open, "hush\n");
    }
    project.file("tls_test.py", format!("KEY = '''\n{}'''\n", pem()));
    let search = json!({"pattern": "^hush"});
    insta::assert_snapshot!(project.ok("search", search.clone()));

    project.tools = project.tools.clone().allow_secrets(true);
    assert!(project.ok("search", search).starts_with(".aws/credentials:1:hush\n.env:1:hush\n"));
    assert_eq!(project.ok("read", json!({"path": ".env"})), "1\thush\n");
}

#[test]
fn a_key_is_in_no_result_and_no_saved_output_and_is_not_written_over() {
    let mut project = Project::with(&[("match_window", "24")]);
    project.tools =
        Toolbox::new(project.tools.gate().hide_key(KEY), project.tools.roots().clone()).allow(Allow::ALL);
    project.file("notes", format!("staging uses {KEY} for now\n"));
    let halves = format!("printf {}; sleep 0.1; echo {}", &KEY[..9], &KEY[9..]);
    let flood = project.ok("exec", json!({"cmd": "seq 50000; cat notes; seq 50000"}));
    for (tool, call) in [
        ("read", json!({"path": "notes"})),
        ("read", json!({"path": "notes", "column": 16})),
        ("search", json!({"pattern": "uses"})),
        ("exec", json!({"cmd": halves})),
        ("exec", json!({"cmd": "grep --color=always up-key notes"})),
        ("recall", json!({"id": id(&flood), "grep": "staging"})),
    ] {
        let result = project.ok(tool, call);
        assert!(
            !result.contains("up-key") && !result.contains("made") && result.contains("idegate"),
            "{result}"
        );
    }
    let shown = project.ok("exec", json!({"cmd": "cat notes"}));
    assert!(project.error("write", json!({"path": "notes", "content": shown})).contains("stands for a key"));
}
