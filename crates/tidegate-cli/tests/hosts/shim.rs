//! The shell shim.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::machine::*;

const RELAYING: [&str; 3] = ["codex", "opencode", "gemini"];

/// Starts a command in a group of its own, as hosts do, with its output in the file `seen`.
fn start(machine: &Machine, host: &str, text: &str) -> Child {
    let seen = File::create(machine.path("seen")).unwrap();
    machine.shell(host, text).process_group(0).stdout(seen).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn output_environment_and_exit_are_as_without_us() {
    let text = r#"printf 'a\r\n\033[1m\377'; seq 300000; echo "$EDITOR,$PAGER,$BASH_ENV,$TIDEGATE_COMMAND"; printenv a.b; exit 3"#;
    for host in RELAYING {
        let output =
            Machine::with(host).shell(host, text).env("EDITOR", "ed").env("a.b", "1").output().unwrap();
        assert!(
            output.stdout.starts_with(b"a\r\n\x1b[1m\xff1\n")
                && output.stdout.ends_with(b"300000\ned,,,\n1\n"),
            "{host}"
        );
        assert_eq!((output.stdout.len(), output.status.code()), (1_988_911, Some(3)), "{host}");
        let killed = Machine::with(host).shell(host, "kill -TERM $$").status().unwrap();
        assert_eq!(killed.signal(), Some(15), "{host}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_shims_arguments_do_not_hold_the_command() {
    for host in RELAYING {
        let seen =
            stdout(&Machine::with(host).shell(host, "cat /proc/$PPID/cmdline # my-server").output().unwrap());
        assert!(seen.contains("shim") && !seen.contains("my-server"), "{host}: {seen}");
    }
}

#[test]
fn output_is_live_and_the_hosts_kill_reaches_every_process() {
    for host in RELAYING {
        let machine = Machine::with(host);
        assert!(machine.command("mkfifo").arg("alive").status().unwrap().success());
        let text = "seq 9000; printf 'DEPLOY FAILED'; (trap '' TERM; exec sleep 100 3>alive) & wait";
        let mut shim = start(&machine, host, text);
        let mut alive = File::open(machine.path("project/alive")).unwrap();
        wait_until("the last words are seen", || machine.read("seen").ends_with("9000\nDEPLOY FAILED"));
        kill_process_group(Pid::from_child(&shim), Signal::KILL).unwrap();
        shim.wait().unwrap();
        // The pipe ends when its last writer has.
        let orphan = std::thread::spawn(move || std::io::copy(&mut alive, &mut std::io::sink()));
        wait_until("the server is gone", || orphan.is_finished());
    }
}

#[test]
fn a_signal_to_the_shim_alone_reaches_the_command() {
    let machine = Machine::with("opencode");
    let text = "trap 'echo bye; exit 5' TERM; echo up; for n in $(seq 900); do sleep .1; done";
    let mut shim = start(&machine, "opencode", text);
    wait_until("it is up", || machine.read("seen") == "up\n");
    kill_process(Pid::from_child(&shim), Signal::TERM).unwrap();
    assert_eq!((shim.wait().unwrap().code(), machine.read("seen").as_str()), (Some(5), "up\nbye\n"));
}

#[test]
fn a_reader_that_has_gone_stops_the_writer() {
    for host in RELAYING {
        let machine = Machine::with(host);
        let mut shim = machine.shell(host, "yes; echo $? >code").stdout(Stdio::piped()).spawn().unwrap();
        shim.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        shim.wait().unwrap();
        assert_eq!(machine.read("project/code"), "141\n", "{host}");
    }
}

#[test]
fn a_background_job_does_not_hold_the_call() {
    let mut machine = Machine::with("opencode");
    assert_eq!(machine.run("opencode", "(sleep .3; echo late) & echo hi"), "hi\nlate\n");
    machine.env = vec![("TIDEGATE_DRAIN", "50ms".into())];
    let text = machine.run(
        "opencode",
        "(for i in $(seq 600); do [ -e stop ] && break; sleep .1; done; touch ended) & echo hi",
    );
    assert!(
        text.starts_with("hi\n[tidegate: still running") && !machine.path("project/ended").exists(),
        "{text}"
    );
    machine.write("project/stop", "");
    wait_until("the job ends", || machine.path("project/ended").exists());
}

#[test]
fn a_job_stays_heard_where_the_host_reads_on() {
    for host in ["codex", "gemini"] {
        let mut machine = Machine::with(host);
        machine.env = vec![("TIDEGATE_DRAIN", "10ms".into())];
        let until = |file: &str| format!("for n in $(seq 900); do [ -e {file} ] && break; sleep .05; done");
        let mut shim =
            start(&machine, host, &format!("({}; echo late) & {}", until("second"), until("first")));
        machine.write(&format!(".gemini/tmp/background-processes/background-{}.log", shim.id()), "");
        machine.write("project/first", "");
        shim.wait().unwrap();
        machine.write("project/second", "");
        wait_until("the job is heard", || machine.read("seen") == "late\n");
    }
}

#[test]
fn hooks_and_inner_shells_get_no_shim() {
    let machine = Machine::with("gemini");
    machine.succeed(&["init", "opencode"]);
    for host in ["gemini", "opencode"] {
        let mut shell = machine.command(machine.script(host, "bash"));
        shell.args(["-c", "echo $PPID"]).env("BASH_ENV", machine.script("gemini", "env.sh"));
        assert_eq!(stdout(&shell.output().unwrap()), format!("{}\n", std::process::id()));
    }
    let inner = format!(
        "[ $$ = $('{}' -c 'echo $PPID') ] && echo direct",
        machine.script("opencode", "bash").display()
    );
    assert_eq!(machine.run("opencode", &inner), "direct\n");
}

#[test]
fn codexs_command_does_not_see_the_shell_level_that_we_set() {
    let machine = Machine::with("codex");
    assert!(machine.read(".codex/config.toml").contains("SHLVL = \"100\""));
    for (given, seen) in [("100", "1\n"), ("2", "3\n")] {
        assert_eq!(
            stdout(&machine.shell("codex", "echo $SHLVL").env("SHLVL", given).output().unwrap()),
            seen
        );
    }
}

#[test]
fn with_anything_of_ours_broken_a_command_runs_once_and_loses_nothing() {
    for host in HOSTS {
        let mut machine = Machine::new();
        let link = machine.path("bin/tidegate");
        fs::create_dir(machine.path("bin")).unwrap();
        std::os::unix::fs::symlink(&machine.binary, &link).unwrap();
        machine.env = vec![("PATH", format!("{}:/usr/bin:/bin", machine.path("bin").display()))];
        machine.succeed(&["init", host]);
        machine.hook(host, &serde_json::json!({ "hook_event_name": "SessionStart" }));
        machine.write(".config/tidegate/tidegate.toml", "not = [toml");
        machine.write("file", "");
        machine.env.push(("TIDEGATE_HOME", machine.path("file/store").display().to_string()));
        let check = || {
            let (output, code) =
                machine.run_into(host, "echo ran >> runs; seq 100000; exit 4", &machine.task_file());
            assert_eq!((output.lines().count(), code), (100_000, 4), "{host}");
        };
        check();
        fs::remove_file(link).unwrap();
        check();
        assert_eq!(machine.read("project/runs"), "ran\nran\n");
        assert!(machine.hook_bytes(host, b"{}").status.success());
    }
}

#[test]
fn claude_codes_sandbox_folder_stands_in_for_the_store() {
    let machine = Machine::with("claude");
    machine.write("file", "");
    let sandbox = r#"export TMPDIR="$HOME/file" CLAUDE_CODE_TMPDIR="$CLAUDE_CODE_TMPDIR/claude-$UID""#;
    fs::create_dir_all(machine.path(".cache/tidegate")).unwrap();
    machine.write(".cache/tidegate/outputs", "no folder");
    let recall = recall_in(&machine.run("claude", &format!("{sandbox}; seq 100000; exit 2")));
    fs::remove_file(machine.path(".cache/tidegate/outputs")).unwrap();
    assert_eq!(machine.succeed(&["recall", recall.rsplit(' ').next().unwrap(), "--tail", "1"]), "100000\n");
}

#[test]
fn codex_gets_the_same_bytes_and_its_profile_runs_once() {
    let machine = Machine::with("codex");
    machine.write(".bash_profile", "echo profile >> runs; greet() { echo \"hello $1\"; }");
    let text = r"greet you; printf '\033[1m\0\377\r'; seq 300000; echo bad >&2; no_such_program";
    let run = |env: &[(&str, std::path::PathBuf)]| {
        machine
            .command("/bin/bash")
            .args(["-lc", text])
            .envs([("CODEX_SESSION_ID", "talk"), ("CODEX_TOOL_CALL_ID", "call_1")])
            .envs(env.iter().cloned())
            .output()
            .unwrap()
    };
    let (bare, ours) = (run(&[]), run(&[("BASH_ENV", machine.script("codex", "env.sh"))]));
    assert!(
        bare.stdout.starts_with(b"hello you\n") && bare == ours,
        "{}",
        String::from_utf8_lossy(&ours.stderr)
    );
    assert_eq!(machine.read("project/runs"), "profile\nprofile\n");
    assert_eq!(machine.succeed(&["saved"]).lines().filter(|line| line.contains("whole")).count(), 1);
}
