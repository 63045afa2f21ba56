//! Missing programs, bad disks, closed streams and signals.

use rustix::process::{Pid, Signal, kill_process};

use crate::Home;

const GONE: &str = "! ps -o stat= -p $(paste -sd, pids) | grep -v Z";

#[test]
fn a_program_that_cannot_start_fails_as_in_a_shell() {
    let home = Home::new();
    let done = home.sh("tidegate run no-such-program");
    assert_eq!((done.code, &*done.stderr), (127, "tidegate: no-such-program: command not found\n"));
    assert_eq!(home.sh("touch plain; tidegate run ./plain").code, 126);
    assert_eq!(home.sh("tidegate run --json no-such-program").json()["exit_code"], 127);
    let done = home.sh("tidegate cap tmp");
    assert!(done.code == 1 && done.stderr.contains("cannot read tmp: Is a directory"));
}

#[test]
fn a_stdout_that_takes_nothing_is_an_error_and_no_panic() {
    let home = Home::new();
    let closed = |text: &str| home.sh(&format!("exec 3> >(:); wait $!; {text} >&3"));
    let done = closed("tidegate run seq 99999");
    assert!(done.code == 125 && done.stderr.contains("cannot write to stdout"), "{}", done.stderr);
    assert_eq!(closed("tidegate run -c 'echo x; exit 3'").code, 3);
    let id = home.run("", "seq 99999").id().to_owned();
    assert!(closed(&format!("tidegate recall {id} --raw")).stderr.contains("cannot write"));
}

#[test]
fn without_a_home_the_store_is_a_private_temporary_folder() {
    let home = Home::new();
    home.write(".cache", "a file, so nothing can be made under it");
    let id = home.run("", "seq 99999").id().to_owned();
    assert_eq!(home.sh(&format!("rm .cache; tidegate recall {id} --lines 7")).stdout, "7\n");
    // A folder that others could have prepared is not trusted.
    let done = home.sh("touch .cache; chmod 777 tmp/tidegate-*; tidegate run --json seq 99999").json();
    assert_eq!((&done["cuts"][0]["saved"], &done["truncated"]), (&"none".into(), &true.into()));
}

#[test]
fn a_disk_that_fills_loses_neither_the_result_nor_the_cap() {
    let home = Home::new();
    let done = home.sh("ulimit -f 500; tidegate run -c 'seq -f %.0f 2000000; exit 4'");
    assert!(done.code == 4 && done.tokens() <= 10_000 && done.stdout.ends_with("\n2000000\n"));
    assert!(done.stdout.contains("only partly saved"));
    assert_eq!(home.sh(&format!("tidegate recall {} --tail 1", done.id())).stdout, "2000000\n");
}

#[test]
fn ctrl_c_is_passed_on() {
    let home = Home::new();
    let text = "exec tidegate run --json -c 'trap \"echo interrupted; exit 130\" INT; touch ready; while :; do sleep 0.1; done' >out";
    let mut running = home.command(text).spawn().unwrap();
    home.until("test -e ready");
    kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(130));
    let result = home.sh("cat out").json();
    assert_eq!(
        (&result["termination_reason"], &result["stdout"]),
        (&"cancelled".into(), &"interrupted\n".into())
    );
}

#[test]
fn killing_tidegate_ends_the_command_and_leaves_a_truthful_save() {
    let home = Home::new();
    home.write("stubborn", "trap '' TERM; echo $$ >>pids; exec sleep 600");
    let strays =
        if cfg!(target_os = "linux") { "timeout 600 sh stubborn & setsid sh stubborn &" } else { "" };
    let text = format!(
        "exec tidegate run --kill-grace 100ms -c 'seq 99999; sh stubborn & {strays} sleep 1; touch ready; wait'"
    );
    let mut running = home.command(&text).spawn().unwrap();
    home.until("test -e ready && test -s pids");
    assert_eq!(home.sh(GONE).code, 1);
    running.kill().unwrap();
    running.wait().unwrap();
    home.until(GONE);
    let done = home.sh("tidegate recall $(tidegate saved | cut -c-13) --tail 1");
    assert_eq!(
        done.stdout,
        "99999\n[tidegate: only partly saved: saving was interrupted after 99,999 lines]\n"
    );
}

#[test]
fn pagers_and_editors_cannot_block() {
    let home = Home::new();
    home.write(
        ".gitconfig",
        "[core]\neditor = sleep 600\npager = sleep 600\n[user]\nname = x\nemail = x@example.invalid\n",
    );
    let done = home.run("", "git init -q . && git commit -q --allow-empty -m JOINED && git -p log --format=%s && git commit --allow-empty");
    assert!(done.code == 1 && done.stdout == "JOINED\n" && done.stderr.contains("editor"), "{}", done.stderr);
}

#[test]
fn a_parent_that_ignores_sigchld_still_gets_the_exit_code() {
    let home = Home::new();
    assert_eq!(home.sh("trap '' CHLD; exec tidegate run -c 'exit 3'").code, 3);
    assert_eq!(home.sh("trap '' CHLD; exec tidegate run no-such-program").code, 127);
}

#[test]
fn a_store_in_the_users_own_folder_touches_no_file_of_theirs() {
    let home = Home::new();
    let theirs =
        ["usage", "runs/1700000000000000-1.jsonl", "outputs/2024q3sa1es01", "conversations/pi-notes.jsonl"];
    theirs.iter().for_each(|name| home.write(&format!("mine/{name}"), "{\"mine\": 1}\n"));
    let done = home.sh(
        "find mine -type f -exec touch -d '1 year ago' {} +; export TIDEGATE_HOME=mine; seq 99999 | tidegate cap >/dev/null
         echo '{\"session_id\":\"s\",\"hook_event_name\":\"PostToolBatch\"}' | tidegate hook claude; tidegate purge",
    );
    assert!(done.stdout.starts_with("deleted 1 saved output"), "{}", done.stdout);
    for name in theirs {
        assert_eq!(home.sh(&format!("cat mine/{name}")).stdout, "{\"mine\": 1}\n", "{name}");
    }
}

#[test]
fn a_url_is_not_taken_for_a_folder() {
    let home = Home::new();
    let done = home.sh("seq 99999 | TIDEGATE_HOME=s3://bucket/x tidegate cap; ls");
    assert!(done.stderr.contains("cannot be a URL") && done.stdout == "tmp\n", "{}", done.stderr);
}

#[test]
fn git_gets_an_editor_that_needs_no_person_and_never_one_that_waits() {
    let home = Home::new();
    home.write(".gitconfig", "[user]\nname = A\nemail = a@example.invalid\n[core]\neditor = sleep 60; :\n");
    home.sh("git init -q && git commit -q --allow-empty -m first");
    for (before, git, code) in [
        ("", "git", 1),
        ("GIT_EDITOR='code --wait' VISUAL=vim", "git", 1),
        ("", "git -c core.editor=true", 0),
        ("GIT_EDITOR='sed -i s/first/second/'", "git", 0),
        ("EDITOR=true", "git", 0),
        ("", "env EDITOR=true git", 0),
    ] {
        let done =
            home.sh(&format!("{before} tidegate run --timeout 20 -- {git} commit --amend --allow-empty"));
        assert_eq!(done.code, code, "{before} {git}: {}", done.stderr);
    }
}

/// Root obeys neither permissions nor a limit on processes.
const AS_A_USER: &str = r#"cp "$(command -v tidegate)" tg; chmod -R a+rwX .
    user() { if [ "$(id -u)" = 0 ]; then setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; else "$@"; fi; }"#;

#[test]
#[cfg(target_os = "linux")]
fn a_closed_home_a_closed_folder_and_a_refused_thread_are_survived() {
    let home = Home::new();
    (0..300).for_each(|n| home.write(&format!("src/{n}.txt"), "hit\n"));
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"edit","arguments":{"path":"src/1.txt","old":"hit","new":"x"}}}
"#;
    home.write("calls", call);
    let done = home.sh(&format!(
        "{AS_A_USER}; mkdir -m 0 closed; chmod 555 src
         HOME=$PWD/closed user ./tg run echo hello
         user bash -c 'ulimit -u 1; exec ./tg search hit src' | wc -l
         (cat calls; sleep 1) | user ./tg mcp --allow write; chmod 755 closed src"
    ));
    assert!(done.stdout.starts_with("hello\n300\n"), "{}{}", done.stdout, done.stderr);
    assert!(done.stdout.contains("the folder of `src/1.txt` is not writable"), "{}", done.stdout);
}

#[test]
fn diagnostics_go_where_they_are_asked_for_and_hold_no_text() {
    let home = Home::new();
    let done = home.sh("TIDEGATE_LOG=DEBUG tidegate run -c 'seq -f private%g 99999' >/dev/null");
    assert!(
        done.stderr.contains("a command ended") && done.stderr.contains("saved an output"),
        "{}",
        done.stderr
    );
    assert!(!done.stderr.contains("private"));
    let done = home.sh("TIDEGATE_LOG=debug TIDEGATE_LOG_FILE=log tidegate run true; cat log");
    assert!(done.stderr.is_empty() && done.stdout.contains("exit_code=0"), "{}", done.stdout);
}

#[test]
fn the_same_input_gives_the_same_result_apart_from_its_id() {
    let home = Home::new();
    for tokenizer in ["o200k", "gemini"] {
        let cap = format!("seq 20000 | tidegate cap --tokenizer {tokenizer} --max-output-tokens 333");
        let results = home.sh(&format!(
            "for _ in $(seq 25); do {cap} | sed -E 's/recall [0-9a-z]+//' | cksum; done | uniq"
        ));
        assert_eq!(results.stdout.lines().count(), 1, "{tokenizer}");
    }
}
