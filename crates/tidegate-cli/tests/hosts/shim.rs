//! The shell shim.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tidegate::{Tokenizer, Tokens};

use crate::machine::*;

#[test]
fn a_buried_error_arrives_under_each_hosts_own_cap() {
    for host in BOUNDING {
        let machine = Machine::with(host);
        for code in [0, 101] {
            let output = machine.shell(host, &format!("{BURIED}; (exit {code})")).output().unwrap();
            let text = stdout(&output);
            assert_eq!(output.status.code(), Some(code));
            assert!(text.contains(NOTICE) && text.contains("error[E0308]"), "{host}: {text}");
            assert!(text.len() < if (host, code) == ("claude", 101) { 9_900 } else { 30_000 }, "{host}");
            let recalled = machine.run(host, &format!("{} --lines 12000:12000", recall_in(&text)));
            assert_eq!(recalled, "test case_12000 ... ok\n", "{host}");
        }
    }
}

#[test]
fn short_lines_stay_under_a_line_cap_and_so_does_their_recall() {
    let machine = Machine::with("pi");
    let text = machine.run("pi", "seq 2500");
    assert!(text.contains(NOTICE) && (1500..2000).contains(&text.lines().count()));
    let page = machine.run("pi", &format!("{} --lines 1:2500", recall_in(&text)));
    assert!(page.lines().count() < 2000 && page.matches(NOTICE).count() == 1);
    assert_eq!(recall_in(&page), recall_in(&text));
}

#[test]
fn what_fits_is_as_without_us() {
    let text =
        r#"printf 'a\r\n'; echo b >&2; echo "$EDITOR,$PAGER,$BASH_ENV"; printenv a.b; printf c; exit 3"#;
    for host in BOUNDING {
        let output =
            Machine::with(host).shell(host, text).env("EDITOR", "ed").env("a.b", "1").output().unwrap();
        assert_eq!(
            (stdout(&output).as_str(), output.status.code()),
            ("a\r\nb\ned,,\n1\nc", Some(3)),
            "{host}"
        );
    }
}

#[test]
fn claude_code_still_learns_of_a_cd() {
    let machine = Machine::with("claude");
    machine.run("claude", "mkdir deeper && cd deeper");
    let record = fs::read_dir(machine.path("tmp")).unwrap().next().unwrap().unwrap().path();
    assert!(fs::read_to_string(record).unwrap().ends_with("/project/deeper\n"));
}

#[test]
fn a_socket_for_stdin_does_not_make_bash_read_its_rc_file_again() {
    let machine = Machine::with("claude");
    machine.write(".bashrc", "echo noise");
    let (socket, _other) = std::os::unix::net::UnixStream::pair().unwrap();
    let output =
        machine.shell("claude", "echo hi").stdin(std::os::fd::OwnedFd::from(socket)).output().unwrap();
    assert_eq!(stdout(&output), "hi\n");
}

#[test]
fn servers_hooks_and_inner_shells_pass_untouched() {
    let all = |output: std::process::Output| assert_eq!(stdout(&output).lines().count(), 100_000);
    let machine = Machine::with("claude");
    let shell = || machine.command(machine.script("claude", "bash"));
    all(shell().arg("seq 100000").output().unwrap());
    all(shell()
        .arg(": '--- claude-code-env-keys ---' && eval 'seq 100000' && pwd -P >| /dev/null")
        .output()
        .unwrap());
    machine.write("noisy", "echo noise");
    let server =
        shell().arg("echo ok").env("SHELL", "/no/zsh").env("BASH_ENV", machine.path("noisy")).output();
    assert_eq!(server.unwrap().stdout, b"ok\n");
    machine.write("request", "ping");
    assert_eq!(
        shell().arg("cat").stdin(File::open(machine.path("request")).unwrap()).output().unwrap().stdout,
        b"ping"
    );

    machine.succeed(&["init", "gemini"]);
    all(machine.command(machine.script("gemini", "bash")).args(["-c", "seq 100000"]).output().unwrap());
    all(machine
        .command("/bin/bash")
        .args(["-c", "seq 100000"])
        .env("BASH_ENV", machine.script("gemini", "env.sh"))
        .output()
        .unwrap());

    machine.succeed(&["init", "pi"]);
    let inner =
        format!("'{}' -c 'seq 100000' | tail -n 50001 | head -n 1", machine.script("pi", "bash").display());
    assert_eq!(machine.run("pi", &inner), "50000\n");
}

#[test]
fn gemini_is_bounded_once_with_both_routes() {
    let machine = Machine::with("gemini");
    let through_env = machine.shell("gemini", BURIED);
    let mut both = machine.command(machine.script("gemini", "bash"));
    let text = stdout(
        &both
            .args(through_env.get_args())
            .env("BASH_ENV", machine.script("gemini", "env.sh"))
            .output()
            .unwrap(),
    );
    assert_eq!(text.matches(NOTICE).count(), 1);
    assert_eq!(machine.succeed(&["saved"]).lines().count(), 1);
}

#[test]
fn a_background_job_does_not_hold_the_call() {
    let machine = Machine::with("opencode");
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
fn a_killed_server_was_seen_can_be_recalled_and_leaves_no_orphan() {
    let machine = Machine::with("pi");
    let text =
        "seq -f 'module %g' 900; echo 'Listening on :3000'; (trap '' TERM; exec sleep 100 3>alive) & wait";
    assert!(machine.command("mkfifo").arg("alive").status().unwrap().success());
    let seen = File::create(machine.path("seen")).unwrap();
    let mut shim = machine.shell("pi", text).stdout(seen).spawn().unwrap();
    let mut alive = File::open(machine.path("project/alive")).unwrap();
    wait_until("the server is seen", || machine.read("seen").contains("Listening on :3000"));
    shim.kill().unwrap();
    shim.wait().unwrap();
    // The pipe ends when its last writer has.
    let orphan = std::thread::spawn(move || std::io::copy(&mut alive, &mut std::io::sink()));
    wait_until("the server is gone", || orphan.is_finished());

    let seen = machine.read("seen");
    assert!(seen.starts_with("module 1\n") && seen.len() <= 2000, "{seen}");
    assert!(machine.run("pi", &format!("{} --lines 800:800", recall_in(&seen))).starts_with("module 800\n"));
}

#[test]
fn gemini_sees_that_a_held_command_is_busy_and_can_stop_a_job_by_its_group() {
    let machine = Machine::with("gemini");
    let job = "(trap 'touch stopped; exit' TERM; for i in $(seq 900); do sleep .1; done) 2>/dev/null &";
    let text = format!("{job}\nseq 9000; while [ ! -e go ]; do sleep .1; echo busy; done");
    let seen = File::create(machine.path("seen")).unwrap();
    let mut shim = machine.shell("gemini", &text).process_group(0).stdout(seen).spawn().unwrap();
    wait_until("it shows life", || machine.read("seen").matches("\x1b[0m").count() >= 2);
    machine.write("project/go", "");
    shim.wait().unwrap();
    kill_process_group(Pid::from_child(&shim), Signal::TERM).unwrap();
    wait_until("the job is stopped", || machine.path("project/stopped").exists());
}

#[test]
fn a_command_that_is_asked_to_stop_still_gives_its_result() {
    let machine = Machine::with("claude");
    let shim = machine
        .shell("claude", &format!("{BURIED}; touch printed; sleep 100"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("it has printed", || machine.path("project/printed").exists());
    kill_process(Pid::from_child(&shim), Signal::TERM).unwrap();
    let text = stdout(&shim.wait_with_output().unwrap());
    assert!(text.contains("error[E0308]") && text.len() < 9_900, "{text}");
}

#[test]
fn live_text_counts_against_the_cap_and_our_timeout_does_not_apply() {
    for cap in [100, 300, 2000] {
        let mut machine = Machine::with("pi");
        machine.env =
            vec![("TIDEGATE_MAX_OUTPUT_TOKENS", cap.to_string()), ("TIDEGATE_TIMEOUT", "100ms".into())];
        let output = machine.shell("pi", "seq 9000; sleep .8; seq 9000").output().unwrap();
        let text = stdout(&output);
        assert!(output.status.success() && text.contains(NOTICE), "{text}");
        assert!(Tokenizer::O200k.count(&text) <= Tokens(cap), "{text}");
        assert_eq!(machine.run("pi", &format!("{} --tail 1", recall_in(&text))), "9000\n");
    }
}

#[test]
fn with_anything_of_ours_broken_a_command_runs_once() {
    for host in HOSTS {
        let mut machine = Machine::new();
        let link = machine.path("bin/tidegate");
        fs::create_dir(machine.path("bin")).unwrap();
        std::os::unix::fs::symlink(&machine.binary, &link).unwrap();
        machine.env = vec![("PATH", format!("{}:/usr/bin:/bin", machine.path("bin").display()))];
        machine.succeed(&["init", host]);
        machine.write(".config/tidegate/tidegate.toml", "not = [toml");
        machine.write("file", "");
        machine.env.push(("TIDEGATE_HOME", machine.path("file/store").display().to_string()));
        let run = || {
            let output = machine.shell(host, "echo ran >> runs; seq 100000; exit 4").output().unwrap();
            assert_eq!(output.status.code(), Some(4), "{host}");
            stdout(&output)
        };
        assert_eq!(run().contains("nothing was saved"), host != "codex");
        fs::remove_file(link).unwrap();
        assert_eq!(run().lines().count(), 100_000);
        assert_eq!(machine.read("project/runs"), "ran\nran\n");
        assert!(machine.hook_bytes(host, b"{}").status.success());
    }
}

#[test]
fn claude_codes_sandbox_folder_stands_in_for_the_store() {
    let machine = Machine::with("claude");
    let sandbox = machine.path(&format!("tmp/claude-{}", rustix::process::geteuid().as_raw()));
    fs::create_dir(&sandbox).unwrap();
    machine.write("file", "");
    let mut command = machine.shell("claude", "seq 100000; exit");
    command
        .env("XDG_CACHE_HOME", machine.path("file"))
        .env("TMPDIR", machine.path("file"))
        .env("CLAUDE_CODE_TMPDIR", sandbox);
    let recall = recall_in(&stdout(&command.output().unwrap()));
    assert_eq!(machine.succeed(&["recall", recall.rsplit(' ').next().unwrap(), "--tail", "1"]), "100000\n");
}

#[test]
fn on_codex_a_background_job_ends_with_its_command_as_without_us() {
    let machine = Machine::with("codex");
    assert!(machine.command("mkfifo").arg("alive").status().unwrap().success());
    let mut shim = machine.shell("codex", "exec 3>alive; sleep 100 &").spawn().unwrap();
    let mut alive = File::open(machine.path("project/alive")).unwrap();
    assert!(shim.wait().unwrap().success());
    let job = std::thread::spawn(move || std::io::copy(&mut alive, &mut std::io::sink()));
    wait_until("the job is gone", || job.is_finished());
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
            .env("CODEX_TOOL_CALL_ID", "call_1")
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

    machine.succeed(&["init", "codex", "--bound-shell"]);
    assert!(machine.run("codex", BURIED).contains(NOTICE));
}
