//! MCP servers as a worker's tools.

use std::fs;

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use tidegate_agent::Api;
use tidegate_agent::scripted::Step;

use crate::{Desk, KEY, object};

fn config(server: Value) -> String {
    json!({"mcpServers": {"my.db": server}}).to_string()
}

/// A server that lists one tool, and then runs `then` for its first call.
fn shell_server(then: &str) -> String {
    let answer =
        |id: u64, result: Value| format!("echo '{}'", json!({"jsonrpc": "2.0", "id": id, "result": result}));
    let hello = answer(1, json!({"capabilities": {"tools": {}}}));
    let tools = answer(2, json!({"tools": [{"name": "query", "inputSchema": {"type": "object"}}]}));
    let script =
        format!("echo $$ > pid; read _; {hello}; read _; read _; {tools}; read _; {then}; exec sleep 600");
    config(json!({"command": "sh", "args": ["-c", script], "env": {"DB_TOKEN": "${TOKEN}"}}))
}

#[test]
fn a_servers_result_goes_through_the_gate_and_the_ledger_and_can_be_recalled() {
    let desk = Desk::new(|request| match request.turn {
        0 => Step::calls("mcp__my_db__exec", [json!({"cmd": "seq 4000"}), json!({"cmd": "exit 3"})]),
        1 => Step::call(
            "recall",
            json!({"id": request.results[0].split_once("recall ").unwrap().1[..13], "lines": "2000:2000"}),
        ),
        _ => Step::say(request.last()),
    });
    let args = ["mcp", "--allow", "exec", "--max-output-tokens", "90k"];
    fs::write(
        desk.home.path().join("mcp.json"),
        config(json!({"command": env!("CARGO_BIN_EXE_tidegate"), "args": args})),
    )
    .unwrap();
    let mut agent = desk.agent(Api::Anthropic, &["--json", "--mcp-config", "mcp.json", "--budget", "100k"]);
    assert!(object(&agent.output().unwrap())["report"].as_str().unwrap().starts_with("2000\n"));
    let request = desk.server.requests().remove(1);
    assert!(
        request.results[0].starts_with("[tidegate truncated: true")
            && request.written.contains(r#""is_error":true"#)
    );
    assert!(Api::Anthropic.tokenizer().count(&request.results[0]).0 < 8000);
}

#[test]
fn each_way_that_a_call_can_end_gives_a_result_and_leaves_no_process() {
    let blocks =
        r#"[{"type":"text","text":"'"$DB_TOKEN"'"},{"type":"image","mimeType":"image/png","data":"AAAA"}]"#;
    let said = format!(
        r#"echo '{{"jsonrpc":"2.0","id":3,"result":{{"content":{blocks},"structuredContent":{{"n":1}}}}}}'"#
    );
    let asks_first = format!(r#"echo '{{"jsonrpc":"2.0","id":"s","method":"roots/list"}}'; read _; {said}"#);
    for (then, result) in [
        (&*asks_first, "[tidegate hid a key]\n[image/png of 3 bytes, not shown; saved as ID]\n{\"n\":1}"),
        (r#"echo '{"jsonrpc":"2.0","id":3,"error":{"code":1,"message":"No."}}'"#, "error: No.\n"),
        ("exit 7", "error: tidegate: the server exited with code 7 before it answered\n"),
        ("true", "error: no answer within 3 s\n"),
    ] {
        let desk = Desk::once(Step::call("mcp__my_db__query", json!({})));
        let mut agent = desk.agent(
            Api::OpenAiChat,
            &["--json", "--timeout", "3s", "--kill-grace", "50ms", "--mcp-config", &shell_server(then)],
        );
        let report =
            object(&agent.env("TOKEN", KEY).output().unwrap())["report"].as_str().unwrap().to_owned();
        let id = report.split_once("saved as ").map_or("ID", |(_, rest)| &rest[..13]);
        assert_eq!(report.replace(id, "ID"), result);
        let pid = fs::read_to_string(desk.home.path().join("pid")).unwrap();
        assert!(test_kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap()).is_err());
    }
}

#[test]
fn a_server_that_does_not_start_is_named_with_its_last_words_before_any_request() {
    let desk = Desk::once(Step::say("Never."));
    for (server, cause) in [
        (json!({"command": "no-such-program"}), "no-such-program"),
        (
            json!({"command": "sh", "args": ["-c", "echo no database >&2; exit 2"]}),
            "It last wrote: no database",
        ),
        (json!({"command": "sleep", "args": ["600"]}), "no answer within 1 s"),
        (json!({"url": desk.server.url()}), "HTTP 400"),
    ] {
        let output =
            desk.agent(Api::Gemini, &["--timeout", "1s", "--mcp-config", &config(server)]).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains("`my.db`") && error.contains(cause), "{error}");
    }
    assert!(desk.server.requests().is_empty());
}
