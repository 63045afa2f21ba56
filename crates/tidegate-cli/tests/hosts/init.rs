//! `init` and `doctor`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::machine::*;

const JSON: &str = "\u{feff}{\r\n\t// mine\r\n\t\"env\": {\"KEY\": \"hush\"}, /* too */\r\n\t\"hooks\": {\"PostToolUse\": [{\"hooks\": []}],},\r\n}";
const FILES: [(&str, &str, &str); 6] = [
    ("claude", ".claude/settings.json", JSON),
    (
        "codex",
        ".codex/config.toml",
        "# mine\r\nmodel = 'hush'\r\nfeatures = { apps = false }\r\n\r\n[shell_environment_policy.set]\r\nA = 'b' # too",
    ),
    ("codex", ".codex/hooks.json", JSON),
    ("opencode", ".config/opencode/opencode.jsonc", JSON),
    ("gemini", ".gemini/settings.json", JSON),
    ("gemini", ".gemini/.env", "# mine\r\nKEY=hush # too"),
];

fn refusal(machine: &Machine, args: &[&str]) -> String {
    let output = machine.tidegate(args);
    assert!(!output.status.success() && !machine.path(".local").exists(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn init_keeps_what_is_there_repeats_and_is_undone_to_the_byte() {
    for (host, file, text) in FILES {
        let machine = Machine::new();
        machine.write(file, text);
        let foretold = machine.succeed(&["init", host, "--dry-run"]);
        assert!(machine.read(file) == text && !machine.path(".local").exists());
        let told = machine.succeed(&["init", host]);
        assert!(told.starts_with(foretold.trim_end_matches("Nothing was changed (--dry-run).\n")));
        assert!(told.contains(file) && !told.contains("hush"), "{told}");

        let edited = machine.read(file);
        assert!(
            ["mine", "too", "hush", "tidegate/hosts"].iter().all(|word| edited.contains(word)),
            "{edited}"
        );
        assert_eq!(edited.matches('\n').count(), edited.matches("\r\n").count());
        assert!(machine.succeed(&["init", host]).starts_with("Nothing to change"));
        machine.succeed(&["init", host, "--undo"]);
        assert_eq!(machine.read(file), text);
        assert!(machine.succeed(&["init", host, "--undo"]).starts_with("Nothing to undo"));
    }
}

#[test]
fn undo_keeps_later_edits() {
    for (host, file, text) in FILES {
        let machine = Machine::new();
        machine.write(file, text);
        machine.succeed(&["init", host]);
        machine.write(file, &machine.read(file).replace("hush", "later"));
        machine.succeed(&["init", host, "--undo"]);
        let left = machine.read(file);
        assert!(left.contains("later") && left.contains("mine"), "{left}");
        assert!(["tidegate", "SHLVL"].iter().all(|word| !left.contains(word)), "{left}");
    }
}

#[test]
fn a_project_leaves_the_users_settings_alone_and_no_file_after_undo() {
    for host in HOSTS {
        let machine = Machine::new();
        let files = || {
            stdout(
                &machine
                    .command("find")
                    .args(["..", "-type", "f", "!", "-path", "*/tidegate/*"])
                    .output()
                    .unwrap(),
            )
        };
        machine.succeed(&["init", host, "--project"]);
        assert!(
            !files().is_empty() && files().lines().all(|file| file.starts_with("../project/")),
            "{}",
            files()
        );
        assert!(
            stdout(&machine.tidegate(&["doctor"])).contains(&format!("{host}: installed for this project"))
        );
        machine.succeed(&["init", host, "--project", "--undo"]);
        assert_eq!(files(), "");
    }
}

#[test]
fn undoing_a_project_keeps_the_users_route() {
    for host in HOSTS {
        let machine = Machine::with(host);
        machine.succeed(&["init", host, "--project"]);
        machine.succeed(&["init", host, "--project", "--undo"]);
        assert!(machine.succeed(&["init", host]).starts_with("Nothing to change"), "{host}");
    }
}

#[test]
fn someone_elses_setting_and_a_broken_file_are_left_alone() {
    let cases = [
        ("codex", ".codex/config.toml", "shell_environment_policy.set.BASH_ENV = '/theirs'", "/theirs"),
        ("opencode", ".config/opencode/opencode.json", r#"{"shell": "/bin/zsh"}"#, "/bin/zsh"),
        ("gemini", ".gemini/.env", "export BASH_ENV=\"/theirs\"", "/theirs"),
        ("pi", ".pi/agent/settings.json", r#"{"a": 1 "b": 2}"#, "line 1"),
        ("pi", ".pi/agent/settings.json", "[]", "JSON object"),
    ];
    for (host, file, text, cause) in cases {
        let machine = Machine::new();
        machine.write(file, text);
        for args in [&["init", host][..], &["init", host, "--project"]] {
            let message = refusal(&machine, args);
            assert!(message.contains(file) && message.contains(cause), "{message}");
        }
        assert_eq!(machine.read(file), text);
    }
    let mut machine = Machine::new();
    machine.write(".claude/settings.json", r#"{"hooks": []}"#);
    assert!(refusal(&machine, &["init", "claude"]).contains("`hooks` is not an object"));
    machine.env = vec![("BASH_ENV", "/theirs".into())];
    assert!(refusal(&machine, &["init", "codex"]).contains("the environment already sets BASH_ENV"));
    assert!(refusal(&machine, &["init", "vim"]).contains("claude, codex, opencode, gemini, pi"));
}

#[test]
fn a_linked_file_in_a_moved_folder_stays_a_link_with_its_mode() {
    let mut machine = Machine::new();
    machine.write("dotfiles/claude.json", "{}");
    fs::set_permissions(machine.path("dotfiles/claude.json"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("claude.json", machine.path("dotfiles/settings.json")).unwrap();
    machine.env = vec![("CLAUDE_CONFIG_DIR", machine.path("dotfiles").display().to_string())];
    machine.succeed(&["init", "Claude"]);
    assert!(
        machine.path("dotfiles/settings.json").is_symlink()
            && machine.read("dotfiles/claude.json").contains("PostToolUse")
    );
    assert_eq!(
        fs::metadata(machine.path("dotfiles/claude.json")).unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn doctor_tries_each_route_and_leaves_nothing() {
    let machine = Machine::new();
    assert_eq!(machine.succeed(&["doctor"]).matches("not installed").count(), 5);
    HOSTS.iter().for_each(|host| _ = machine.succeed(&["init", host]));
    insta::assert_snapshot!(machine.succeed(&["doctor"]));
    assert_eq!(
        machine.succeed(&["saved"]) + &machine.succeed(&["report"]),
        "nothing is saved\nnothing has been recorded\n"
    );
    let trust = format!(
        "[hooks.state.'{}:post_tool_use:0:0']\ntrusted_hash = 'sha256:0'\n",
        machine.path(".codex/hooks.json").display()
    );
    machine.write(".codex/config.toml", &(machine.read(".codex/config.toml") + &trust));
    let found = machine.succeed(&["doctor"]);
    assert!(!found.contains("/hooks"), "{found}");

    machine.write(".config/tidegate/tidegate.toml", "max_tokens = 1");
    fs::remove_file(machine.script("opencode", "bash")).unwrap();
    let output = machine.tidegate(&["doctor"]);
    assert_eq!(output.status.code(), Some(1));
    for cause in ["max_tokens", "cannot run", "run `tidegate init opencode`"] {
        assert!(stdout(&output).contains(cause), "{cause}: {}", stdout(&output));
    }
}

#[test]
fn doctor_names_what_keeps_a_route_off() {
    let cases = [
        (
            "claude",
            "project/.claude/settings.json",
            r#"{"disableAllHooks": true}"#,
            "BROKEN       disableAllHooks",
        ),
        ("claude", "CLAUDE_CODE_SIMPLE", "1", "BROKEN       CLAUDE_CODE_SIMPLE"),
        ("claude", "TIDEGATE_HOME", "/dev/null/store", "BROKEN       a test flood was not saved"),
        ("codex", "project/.codex/config.toml", "features.hooks = false", "BROKEN       features.hooks"),
        (
            "codex",
            "project/.codex/config.toml",
            "shell_environment_policy.set.BASH_ENV = '/a'",
            "another BASH_ENV",
        ),
        (
            "codex",
            "project/.codex/config.toml",
            "shell_environment_policy.include_only = ['LC_*']",
            "include_only",
        ),
        ("codex --project", "other", "", "BROKEN       Codex does not trust"),
        ("opencode", "OPENCODE_PURE", "true", "BROKEN       OPENCODE_PURE"),
        ("opencode", "project/opencode.json", r#"{"shell": "/bin/zsh"}"#, "sets another shell"),
        (
            "gemini",
            "project/.gemini/settings.json",
            r#"{"hooksConfig": {"enabled": false}}"#,
            "BROKEN       hooksConfig",
        ),
        ("gemini", "GITHUB_SHA", "0", "with GITHUB_SHA set"),
        ("gemini", "project/.env", "KEY=1", "project/.env, which does not name"),
        ("gemini", ".env", "KEY=1", "move its keys"),
        ("gemini --project", "other", "", "BROKEN       Gemini runs no hooks"),
        ("pi --project", "other", "", "BROKEN       pi does not trust"),
        (
            "pi",
            ".pi/agent/settings.json",
            r#"{"extensions": ["-extensions/tidegate.js"]}"#,
            "BROKEN       `extensions`",
        ),
    ];
    for (init, place, text, cause) in cases {
        let mut machine = Machine::new();
        machine.succeed(&[vec!["init"], init.split(' ').collect()].concat());
        match place.contains(char::is_lowercase) {
            true => machine.write(place, text),
            false => machine.env.push((place, text.into())),
        }
        let found = stdout(&machine.tidegate(&["doctor"]));
        assert!(found.contains(cause), "{cause}: {found}");
    }
    let machine = Machine::new();
    machine.succeed(&["init", "pi", "--project"]);
    machine.write(
        ".pi/agent/trust.json",
        &serde_json::json!({ machine.path("project").to_str().unwrap(): true }).to_string(),
    );
    machine.succeed(&["doctor"]);
}

#[test]
fn undo_takes_our_hook_out_of_a_group_that_the_user_has_added_to() {
    for (host, file) in [
        ("claude", ".claude/settings.json"),
        ("codex", ".codex/hooks.json"),
        ("gemini", ".gemini/settings.json"),
    ] {
        let machine = Machine::with(host);
        machine.write(
            file,
            &machine.read(file).replace(r#""hooks": ["#, r#""matcher": "", "hooks": [{"command": "mine"},"#),
        );
        assert!(machine.succeed(&["init", host]).starts_with("Nothing to change"));
        let mine = machine.read(file).matches("mine").count();
        machine.succeed(&["init", host, "--undo"]);
        let left = machine.read(file);
        assert!(mine > 0 && left.matches("mine").count() == mine && !left.contains("tidegate"), "{left}");
    }
}

#[test]
fn a_dangling_link_stays_a_link() {
    let (machine, link) = (Machine::new(), ".claude/settings.json");
    fs::create_dir(machine.path(".claude")).unwrap();
    symlink("../dotfiles/claude.json", machine.path(link)).unwrap();
    machine.succeed(&["init", "claude"]);
    assert!(machine.path(link).is_symlink() && machine.read("dotfiles/claude.json").contains("PostToolUse"));
    machine.succeed(&["init", "claude", "--undo"]);
    assert!(machine.path(link).is_symlink() && !machine.path(link).exists());
}

#[test]
fn an_applications_env_file_is_neither_changed_nor_hidden() {
    for (folder, args) in [("", &["init", "gemini"][..]), ("project/", &["init", "gemini", "--project"])] {
        let machine = Machine::new();
        machine.write(&format!("{folder}.env"), "KEY=1\n");
        machine.succeed(args);
        assert_eq!(machine.read(&format!("{folder}.env")), "KEY=1\n");
        assert!(!machine.path(&format!("{folder}.gemini/.env")).exists());
    }
}
