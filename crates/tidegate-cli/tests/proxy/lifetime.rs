//! However the link ends, no process stays and no call hangs.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::link::{Proxy, eventually, request, tidegate};

/// A launcher and its server, which both ignore SIGTERM and never read.
const STUBBORN: &str = "trap '' TERM; sleep 300 >/dev/null 2>&1 & echo $$ $! >new; mv new pids; ";

fn assert_ended(pids: &str) {
    for pid in pids.split_whitespace() {
        eventually(|| {
            let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
            matches!(state.trim_ascii().first(), None | Some(b'Z')).then_some(())
        });
    }
}

fn start(rest: &str) -> (Proxy, String) {
    let proxy = Proxy::start(&["--kill-grace", "100ms", "sh", "-c", &format!("{STUBBORN}{rest}")]);
    let pids = eventually(|| fs::read_to_string(proxy.path("pids")).ok());
    (proxy, pids)
}

#[test]
fn the_tree_ends_when_the_host_closes() {
    let (mut proxy, pids) = start("wait");
    proxy.host.input = None;
    assert_eq!(proxy.exit_code(), Some(0));
    assert_ended(&pids);
}

#[test]
fn the_tree_ends_when_the_host_closes_while_the_server_does_not_read() {
    let (mut proxy, pids) = start("wait");
    proxy.host.send(request(1, "tools/call", json!({"name": "x".repeat(1 << 20)})));
    proxy.host.input = None;
    assert!(proxy.host.json()["error"]["message"].as_str().unwrap().contains("was stopped"));
    assert_ended(&pids);
}

#[test]
fn the_tree_ends_when_we_are_signalled_or_killed() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (mut proxy, pids) = start("echo '{\"jsonrpc\":\"2.0\",\"method\":\"up\"}'; wait");
        proxy.host.line();
        kill_process(Pid::from_child(&proxy.child), signal).unwrap();
        proxy.exit_code();
        assert_ended(&pids);
    }
}

#[test]
fn a_signal_ends_the_tree_though_the_host_has_stopped_reading() {
    let folder = tempfile::tempdir().unwrap();
    let flood = format!(r#"{STUBBORN} yes '{{"jsonrpc":"2.0","method":"flood"}}'"#);
    let mut command = tidegate(&folder);
    command.args(["proxy", "--kill-grace", "100ms", "sh", "-c", &flood]);
    let mut proxy = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    proxy.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill_process(Pid::from_child(&proxy), Signal::TERM).unwrap();
    assert_ended(&fs::read_to_string(folder.path().join("pids")).unwrap());
    proxy.wait().unwrap();
}

#[test]
fn the_tree_ends_when_the_host_dies_though_another_holds_our_input() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec 3<&0; "$0" proxy sh -c "$1" <&3 & wait"#, env!("CARGO_BIN_EXE_tidegate")]);
    command.arg(format!("{STUBBORN} wait")).current_dir(&folder).env("HOME", folder.path());
    let mut host = command.stdin(Stdio::piped()).spawn().unwrap();
    let _held = host.stdin.take();
    let pids = eventually(|| fs::read_to_string(folder.path().join("pids")).ok());
    host.kill().unwrap();
    host.wait().unwrap();
    assert_ended(&pids);
}

#[test]
fn a_server_that_dies_fails_every_open_call_and_leaves_nothing() {
    let (mut proxy, pids) =
        start("sleep 300 & read a; read b; echo 'last words' >&2; printf '{\"id\":'; exit 3");
    proxy.host.send(request("a", "tools/call", json!({"name": "t"})));
    proxy.host.send(request(2, "ping", json!({})));
    for id in [json!("a"), json!(2)] {
        let error =
            json!({"code": -32603, "message": "tidegate: the server exited with code 3 before it answered"});
        assert_eq!(proxy.host.json(), json!({"jsonrpc": "2.0", "id": id, "error": error}));
    }
    assert_eq!(proxy.exit_code(), Some(3));
    assert!(proxy.log().starts_with("last words\n"));
    assert_ended(&pids);
}

#[test]
fn a_server_that_closes_its_output_is_as_good_as_dead() {
    let (mut proxy, pids) = start("read a; exec >&-; wait");
    proxy.host.send(request(1, "ping", json!({})));
    assert_eq!(
        proxy.host.json()["error"]["message"],
        "tidegate: the server closed its stdout before it answered"
    );
    assert_ended(&pids);
}

#[test]
fn a_server_outlives_the_limits_of_a_command_and_may_answer_after_the_host_closes() {
    let server = r#"read a; sleep 0.1; printf '{"jsonrpc":"2.0","id":1,"result":{}}'"#;
    let limits = "TIDEGATE_TIMEOUT=1ms TIDEGATE_MAX_COMMAND_BYTES=1";
    let inner = format!(r#"{limits} exec {} proxy sh -c "$0""#, env!("CARGO_BIN_EXE_tidegate"));
    let mut proxy = Proxy::start(&["sh", "-c", &inner, server]);
    proxy.host.send(request(1, "ping", json!({})));
    proxy.host.input = None;
    assert_eq!(proxy.host.json()["result"], json!({}));
}

#[test]
fn bad_arguments_are_named() {
    for (args, code, cause) in [
        (&["--", "no-such-server"][..], 127, "no-such-server: command not found"),
        (&["--tool-limit", "t=5", "cat"], 1, "TOOL.LIMIT=VALUE"),
        (&["--tool-limit", "t.max_tokens=5", "cat"], 1, "unknown limit `max_tokens`"),
        (&["--url", "localhost:80"], 1, "neither http:// nor https://"),
        (&[], 2, "<SERVER>"),
    ] {
        let mut proxy = Proxy::start(args);
        assert_eq!(proxy.exit_code(), Some(code));
        assert!(proxy.log().contains(cause), "{}", proxy.log());
    }
}

#[test]
fn the_server_gets_the_variables_that_the_host_set() {
    let folder = tempfile::tempdir().unwrap();
    let mut proxy = tidegate(&folder);
    proxy.args(["proxy", "sh", "-c", "echo $EDITOR >&2"]).env("EDITOR", "chosen").stdin(Stdio::null());
    assert_eq!(String::from_utf8(proxy.output().unwrap().stderr).unwrap(), "chosen\n");
}
