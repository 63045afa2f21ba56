use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::session::Session;
use crate::{Home, rows, tokens};

pub fn open(home: &Home, flags: &[&str]) -> Session {
    Session::open(home.tidegate(&[&["mcp"], flags].concat()), "test", "2025-11-25").0
}

fn listed(session: &mut Session) -> Vec<Value> {
    session.ask("tools/list", json!({}));
    session.next()["result"]["tools"].as_array().unwrap().clone()
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Leaves the file `stopped` when it gets SIGTERM.
const STOPPABLE: &str = "trap 'touch stopped; exit' TERM; sleep 0.3; touch started; sleep 100 & wait";

#[test]
fn the_server_only_reads_unless_more_is_allowed() {
    let home = Home::new();
    let mut session = open(&home, &[]);
    let tools = listed(&mut session);
    assert_eq!(
        tools.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["read", "search", "list", "recall"]
    );
    assert!(
        tools.iter().all(|tool| tool["annotations"] == json!({"readOnlyHint": true, "openWorldHint": false}))
    );
    session.ask("tools/call", json!({"name": "exec", "arguments": {"cmd": "touch ran"}}));
    assert!(session.next()["error"]["message"].as_str().unwrap().contains("not allowed"));
    assert!(!home.path("ran").exists());

    assert!(home.run(&["mcp", "--allow", "all"]).2.contains("cannot allow `all`"));
    assert!(home.run(&["mcp", "--root", "absent"]).2.contains("cannot use absent as a root"));
    assert_eq!(home.ok(&["mcp"]), "");
}

#[test]
fn the_whole_tool_list_costs_at_most_1800_tokens() {
    let home = Home::new();
    let tools = listed(&mut open(&home, &["--allow", "exec,write"]));
    assert_eq!(tools.len(), 8);
    let cost = tokens(&Value::from(tools.clone()).to_string());
    assert!(cost <= 1800, "{cost}");
    let hints = json!({"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true});
    assert_eq!((&tools[4]["name"], &tools[4]["annotations"]), (&json!("exec"), &hints));
}

#[test]
fn each_revision_with_a_handshake_is_agreed_and_every_root_is_served() {
    let home = Home::new();
    std::fs::create_dir(home.path("../other")).unwrap();
    home.file("../other/a", "text\n");
    for revision in ["2025-06-18", "2025-11-25"] {
        let (mut session, answer) =
            Session::open(home.tidegate(&["mcp", "--root", ".", "--root", "../other"]), "test", revision);
        assert_eq!(answer["result"]["protocolVersion"], revision);
        assert_eq!(session.call("read", &json!({"path": "../other/a"})), "1\ttext\n");
    }
}

#[test]
fn the_tokenizer_follows_the_client_unless_it_is_set() {
    let home = Home::new();
    home.file("rows.txt", rows(9000));
    let used = |flags: &[&str]| {
        let (mut session, _) = Session::open(home.tidegate(flags), "claude-code", "2025-11-25");
        tokens(&session.call("read", &json!({"path": "rows.txt"})))
    };
    assert!(used(&["mcp"]) < 6500 && used(&["mcp", "--tokenizer", "o200k"]) > 9500);
}

#[test]
fn calls_run_side_by_side() {
    let home = Home::new();
    let mut session = open(&home, &["--allow", "exec"]);
    let mut exec = |cmd: &str| session.ask("tools/call", json!({"name": "exec", "arguments": {"cmd": cmd}}));
    exec("touch a; until [ -e b ]; do sleep 0.01; done; echo met");
    exec("touch b; until [ -e a ]; do sleep 0.01; done; echo met");
    for _ in 0..2 {
        assert_eq!(session.next()["result"]["content"], json!([{"type": "text", "text": "met\n"}]));
    }
}

#[test]
fn the_server_outlives_bad_messages() {
    let home = Home::new();
    let mut session = open(&home, &["--max-message-bytes", "100KB"]);
    for junk in ["", "not json", "{}", "[1]", &"x".repeat(300_000)] {
        session.send(junk);
    }
    let late_id = |path: &str| {
        format!(
            r#"{{"method":"tools/call","params":{{"name":"read","arguments":{{"path":{path}}}}},"jsonrpc":"2.0","id":"late"}}"#
        )
    };
    let deep = "[".repeat(9000) + &"]".repeat(9000);
    for (path, cause) in [
        (&*format!("{:?}", "x".repeat(300_000)), "max_message_bytes"),
        (r#""\ud800""#, "cannot be read"),
        (&deep, "cannot be read"),
    ] {
        session.send(late_id(path));
        let answer = session.next();
        assert!(
            answer["id"] == "late" && answer["error"]["message"].as_str().unwrap().contains(cause),
            "{answer}"
        );
    }
    for arguments in [json!(null), json!("text"), json!({"path": 1})] {
        session.ask("tools/call", json!({"name": "read", "arguments": arguments}));
        let answer = session.next();
        assert!(answer["result"]["isError"] == true || answer["error"]["code"] == -32602, "{answer}");
    }
    assert!(session.call("list", &json!({})).starts_with("No files"));
}

#[test]
fn a_command_ends_with_a_cancel_the_input_or_the_server() {
    let endings: [fn(&mut Session, u64); 4] = [
        |session, id| {
            session.send(
                json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}),
            )
        },
        |session, _| drop(session.server.stdin.take()),
        |session, _| kill_process(Pid::from_child(&session.server), Signal::TERM).unwrap(),
        |session, _| session.server.kill().unwrap(),
    ];
    for (which, end) in endings.into_iter().enumerate() {
        // A call that has become a job is past cancelling.
        for yield_time_ms in [Some(90_000), (which > 0).then_some(0)].into_iter().flatten() {
            let home = Home::new();
            let mut session = open(&home, &["--allow", "exec"]);
            let arguments = json!({"cmd": STOPPABLE, "yield_time_ms": yield_time_ms});
            let id = session.ask("tools/call", json!({"name": "exec", "arguments": arguments}));
            eventually("started", || home.path("started").exists());
            end(&mut session, id);
            eventually(&format!("stopped by ending {which}"), || home.path("stopped").exists());
        }
    }
}

#[test]
fn ctrl_c_reaches_a_job_of_a_server_that_ignores_it() {
    let home = Home::new();
    let mut server = std::process::Command::new("/bin/sh");
    server.args(["-c", "trap '' INT; exec \"$0\" mcp --allow exec", env!("CARGO_BIN_EXE_tidegate")]);
    let (mut session, _) = Session::open(home.inside(server), "test", "2025-11-25");
    session.call("exec", &json!({"cmd": "touch started; exec cat", "tty": true, "yield_time_ms": 0}));
    eventually("started", || home.path("started").exists());
    session.ask("tools/call", json!({"name": "wait", "arguments": {"job": "1", "input": "\u{3}"}}));
    assert!(session.next().to_string().contains("[exit code 130]"));
}

#[test]
fn each_request_of_a_batch_is_answered() {
    let home = Home::new();
    let mut session = open(&home, &[]);
    session.send(
        json!([{"jsonrpc": "2.0", "id": 7, "method": "ping"}, {"jsonrpc": "2.0", "id": 8, "method": "ping"}]),
    );
    let mut ids = [(); 2].map(|()| session.next()["id"].as_u64());
    ids.sort();
    assert_eq!(ids, [Some(7), Some(8)]);
}

#[test]
fn two_servers_that_edit_one_file_lose_nothing() {
    let home = Home::new();
    let flags = |value: &str| (0..100).map(|n| format!("flag{n}={value};\n")).collect::<String>();
    open(&home, &["--allow", "write"]).call("write", &json!({"path": "flags", "content": flags("off")}));
    std::thread::scope(|threads| {
        for first in [0, 1] {
            let mut session = open(&home, &["--allow", "write"]);
            let edit =
                |n| json!({"path": "flags", "old": format!("flag{n}=off"), "new": format!("flag{n}=on")});
            threads.spawn(move || (first..100).step_by(2).for_each(|n| _ = session.call("edit", &edit(n))));
        }
    });
    assert_eq!(open(&home, &[]).call("search", &json!({"pattern": "off"})), "No matches in 1 file.\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_pile_of_large_reads_takes_few_threads_and_lets_a_small_one_pass() {
    const CALLS: usize = 200;
    let home = Home::new();
    home.file("large.txt", "a line of a log\n".repeat(40_000));
    home.file("small.txt", "small\n");
    let mut session = open(&home, &["--max-output-tokens", "200"]);
    let threads = format!("/proc/{}/task", session.server.id());
    let read = |path| json!({"name": "read", "arguments": {"path": path}});
    (0..CALLS).for_each(|_| _ = session.ask("tools/call", read("large.txt")));
    let small = session.ask("tools/call", read("small.txt"));
    let mut order = Vec::new();
    for _ in 0..=CALLS {
        let answer = session.next();
        assert_eq!(answer["result"]["isError"], false, "{answer}");
        assert!(std::fs::read_dir(&threads).unwrap().count() < 40);
        order.push(answer["id"].clone());
    }
    assert_ne!(order[CALLS], small);
}
