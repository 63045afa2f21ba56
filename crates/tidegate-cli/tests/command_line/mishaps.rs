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
