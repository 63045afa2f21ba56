//! `proxy`, beside the same server without it. The server is a shell loop with its answer ready.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::bench::{Bench, figure, goal, medians, ms};
use crate::inputs;

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":{}}}"#;
const SMALL: &str = r#"read -r answer <answer; while read -r _; do printf '%s\n' "$answer"; done"#;
const LARGE: &str = "while read -r _; do cat answer; done";

struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
}

impl Peer {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        Self { child, output, line: Vec::new() }
    }

    fn call(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{CALL}\n").as_bytes()).unwrap();
        self.line.clear();
        assert!(self.output.read_until(b'\n', &mut self.line).unwrap() > 0);
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// Sets the server's answer, and gives its size in MB.
fn prepare(bench: &Bench, result: Value) -> f64 {
    let answer = format!("{{\"result\":{result},\"jsonrpc\":\"2.0\",\"id\":1}}\n");
    std::fs::write(bench.folder().join("answer"), &answer).unwrap();
    answer.len() as f64 / 1e6
}

/// The milliseconds of a call without the proxy, and those that it adds.
fn added(bench: &Bench, server: &str, rounds: usize) -> (f64, f64) {
    let mut peers = [bench.shell(server), bench.tidegate(&["proxy", "sh", "-c", server])].map(Peer::start);
    let [bare, gated] = medians(rounds, || (), |which| peers[which].call());
    assert!(peers[1].line.starts_with(b"{\"result\":"));
    (ms(bare), ms(gated) - ms(bare))
}

/// Over three calls in a row.
fn peak_mb(bench: &Bench, server: &str) -> f64 {
    let host = format!("for _ in 1 2 3; do echo '{CALL}'; read -r _ <&3; done 3<answers");
    let proxy = format!("$TIDEGATE proxy sh -c '{server}' 2>/dev/null");
    bench.peak_mb(&format!("rm -f answers; mkfifo answers; {host} | {proxy} >answers"))
}

fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

/// Results of about `size` bytes.
fn results(size: u64) -> [(&'static str, Value); 6] {
    let log = |size: u64| (0..size / 45).flat_map(inputs::plain).map(char::from).collect::<String>();
    let row = |n: u64| json!({"id": n, "name": format!("item {}", n * 7919 % 100_003), "tags": ["a", "b"], "ok": true});
    let rows = |count: u64| json!({"rows": (0..count).map(row).collect::<Vec<_>>(), "next": "c2"});
    let (half_rows, half_log) = (rows(size / 127), log(size / 2));
    [
        ("a log as text", json!({"content": [text(log(size))]})),
        ("JSON as text", json!({"content": [text(rows(size / 71).to_string())]})),
        ("structured", json!({"content": [text("done")], "structuredContent": rows(size / 58)})),
        (
            "JSON, both ways",
            json!({"content": [text(half_rows.to_string())], "structuredContent": half_rows}),
        ),
        (
            "a log, both ways",
            json!({"content": [text(&half_log)], "structuredContent": {"content": half_log}}),
        ),
        ("a block a line", json!({"content": log(size * 45 / 69).lines().map(text).collect::<Vec<_>>()})),
    ]
}

pub fn calls(bench: &Bench) {
    prepare(bench, json!({"content": [text("The sum of 2 and 3 is 5.")]}));
    let (bare, more) = added(bench, SMALL, 5000);
    figure("a small call without the proxy", bare, "ms");
    goal("  added", more, 0.2, "ms");
    for (name, result) in results(5_000_000) {
        let size = prepare(bench, result);
        let (bare, more) = added(bench, LARGE, 15);
        figure(&format!("{size:.1} MB, {name}, without the proxy"), bare, "ms");
        goal("  added", more, 30.0, "ms");
        goal("  memory", peak_mb(bench, LARGE), (32.0 + 2.0 * size).floor(), "MB");
    }
}

pub fn memory(bench: &Bench) {
    for (name, result) in results(40_000_000) {
        let size = prepare(bench, result);
        goal(&format!("{size:.0} MB, {name}"), peak_mb(bench, LARGE), (32.0 + 2.0 * size).floor(), "MB");
    }
    let endless =
        r#"while read -r _; do printf "{\"id\":1,\"result\":"; head -c 1000000000 /dev/zero; echo; done"#;
    figure("1 GB in one message", peak_mb(bench, endless), "MB");
}
