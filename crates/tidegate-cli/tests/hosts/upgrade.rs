//! What the first release installed and recorded.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::machine::*;

fn released(host: &str) -> Value {
    let path = format!("{}/tests/hosts/released/{host}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn files(files: &Value) -> impl Iterator<Item = (&String, &str)> {
    files.as_object().unwrap().iter().map(|(name, text)| (name, text.as_str().unwrap()))
}

/// A machine on which the released `init` has run, and the binary has been replaced since.
fn upgraded(host: &str) -> Machine {
    let machine = Machine::new();
    let (home, binary) = (machine.path("").display().to_string(), machine.binary.display().to_string());
    for (name, text) in files(&released(host)["after"]) {
        machine
            .write(name, &text.replace("/home/a user/", &home).replace("/usr/local/bin/tidegate", &binary));
        fs::set_permissions(machine.path(name), PermissionsExt::from_mode(0o700)).unwrap();
    }
    machine
}

#[test]
fn a_released_installation_keeps_working() {
    for host in BOUNDING {
        let machine = upgraded(host);
        for code in [0, 101] {
            let text = machine.run(host, &format!("{BURIED}; (exit {code})"));
            assert!(text.matches(NOTICE).count() == 1 && text.contains("error[E0308]"), "{host}: {text}");
        }
    }
    // It was made with `--bound-shell`, which now passes output on like the rest.
    let machine = upgraded("codex");
    let mut bash = machine.command("/bin/bash");
    bash.args(["-c", BURIED]).env("BASH_ENV", machine.script("codex", "bound.sh"));
    let output =
        bash.envs([("CODEX_SESSION_ID", "talk"), ("CODEX_TOOL_CALL_ID", "call_1")]).output().unwrap();
    assert_eq!(stdout(&output).lines().count(), 50_001);
    assert!(machine.hook("codex", &recorded("codex")["after_cut"]).to_string().contains(" recall "));
}

#[test]
fn doctor_asks_for_a_new_init_which_takes_out_the_harmful_settings() {
    for host in HOSTS {
        let machine = upgraded(host);
        assert!(stdout(&machine.tidegate(&["doctor"])).contains(&format!("run `tidegate init {host}`")));
        machine.succeed(&["init", host]);
        machine.succeed(&["doctor"]);
        let release = released(host);
        for (name, _) in files(&release["after"]).filter(|(name, _)| !name.contains("tidegate")) {
            let text = fs::read_to_string(machine.path(name)).unwrap_or_default();
            let harmful = [
                "SHELL_PREFIX",
                "shell_snapshot",
                "bound.sh",
                "enableInteractiveShell",
                "shellPath",
                "BASH_ENV=",
            ];
            assert!(!harmful.iter().any(|word| text.contains(word)), "{name}: {text}");
        }
    }
}

#[test]
fn released_receipts_undo_to_the_byte_with_or_without_a_new_init() {
    for (host, init) in HOSTS.into_iter().flat_map(|host| [(host, false), (host, true)]) {
        let (machine, release) = (upgraded(host), released(host));
        if init {
            machine.succeed(&["init", host]);
        }
        machine.succeed(&["init", host, "--undo"]);
        for (name, _) in files(&release["after"]).filter(|(name, _)| !name.contains("/tidegate/")) {
            let text = fs::read_to_string(machine.path(name)).ok();
            assert_eq!(text.as_deref(), release["before"][name].as_str(), "{name}");
        }
    }
}

#[test]
fn a_released_conversation_is_counted_and_goes_on() {
    let machine = upgraded("claude");
    let row = || {
        machine.succeed(&["report"]).lines().last().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(row(), "claude-talk 1 1 588,895 10,911 0 0");
    // It was warned then, and is not warned again.
    machine.begin_turn("claude", "second", 810_000, 1);
    assert_eq!(machine.run("claude", "echo hi"), "hi\n");
    assert_eq!(row(), "claude-talk 2 1 588,898 10,914 0 0");
}
