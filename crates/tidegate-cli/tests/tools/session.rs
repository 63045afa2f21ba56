//! A bare MCP client, which the benchmarks use too.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Session {
    pub server: Child,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

impl Session {
    /// Starts the server, and gives its answer to the handshake too.
    pub fn open(mut server: Command, client: &str, revision: &str) -> (Self, Value) {
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut session = Self { output: BufReader::new(server.stdout.take().unwrap()), server, last_id: 0 };
        let client = json!({"name": client, "version": "1"});
        session.ask(
            "initialize",
            json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client}),
        );
        let answer = session.next();
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        (session, answer)
    }

    pub fn send(&mut self, line: impl std::fmt::Display) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and gives its id.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn next(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// The text of a call that succeeds.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> String {
        let id = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        let answer = self.next();
        assert!(answer["id"] == id && answer["result"]["isError"] == false, "{answer}");
        answer["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.server.wait();
    }
}
