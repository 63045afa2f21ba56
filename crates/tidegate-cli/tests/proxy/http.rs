//! A server behind streamable HTTP, on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::link::{NOTICE, PATIENCE, Proxy, count, eventually, request, rows, shown, text};

const KEY: &str = "made-up-key-1";

struct Remote {
    listener: TcpListener,
    proxy: Proxy,
}

struct Request {
    line: String,
    headers: HashMap<String, String>,
    body: Value,
    stream: TcpStream,
}

impl Remote {
    fn new(flags: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (url, key) = (
            format!("http://{}/mcp", listener.local_addr().unwrap()),
            format!("Authorization: Bearer {KEY}"),
        );
        let proxy =
            Proxy::start(&[&["--url", &url, "--header", &key, "--header-env", "X-Key:KEY"], flags].concat());
        Self { listener, proxy }
    }

    fn next(&self) -> Request {
        let stream = eventually(|| self.listener.accept().ok()).0;
        stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(PATIENCE))).unwrap();
        let mut reader = BufReader::new(&stream);
        let mut lines = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let line = lines.next().unwrap();
        let pair =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
        let headers: HashMap<_, _> = lines.filter_map(pair).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).unwrap();
        assert_eq!(
            [&headers["authorization"], &headers["x-key"]],
            [&format!("Bearer {KEY}"), "made-up-key-2"]
        );
        Request { line, headers, body: serde_json::from_slice(&body).unwrap_or_default(), stream }
    }

    fn post(&mut self, message: Value) -> Request {
        self.proxy.host.send(&message);
        let request = self.next();
        assert_eq!((&*request.line, &request.body), ("POST /mcp HTTP/1.1", &message));
        request
    }

    /// Opens the session `s1`, and gives the request for the server's own stream.
    fn open(&mut self) -> Request {
        self.post(request(0, "initialize", json!({"protocolVersion": "2025-11-25"}))).welcome("s1");
        self.proxy.host.line();
        self.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).reply("202 Accepted", "");
        self.next()
    }

    fn error(&self) -> String {
        self.proxy.host.json()["error"]["message"].as_str().unwrap().to_owned()
    }
}

impl Request {
    /// `head` is the status and any headers. The body ends with the connection.
    fn reply(mut self, head: &str, body: impl ToString) -> TcpStream {
        write!(self.stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{}", body.to_string()).unwrap();
        self.stream
    }

    fn events(self, events: &str) -> TcpStream {
        self.reply("200 OK\r\ncontent-type: text/event-stream", events)
    }

    fn answer(self, result: Value) {
        let answer = json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result});
        self.reply("200 OK\r\ncontent-type: application/json", format!("{answer:#}"));
    }

    fn welcome(self, session: &str) {
        assert!(self.body["method"] == "initialize" && !self.headers.contains_key("mcp-session-id"));
        let answer = json!({"jsonrpc": "2.0", "id": 0, "result": {"protocolVersion": "2025-06-18"}});
        self.reply(&format!("200 OK\r\nmcp-session-id: {session}"), answer);
    }
}

fn call(id: u64) -> Value {
    request(id, "tools/call", json!({"name": "t"}))
}

fn cancel(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[test]
fn a_session_carries_calls_and_the_servers_own_requests_and_is_ended() {
    let mut remote = Remote::new(&[]);
    let asked = request("q", "roots/list", json!({}));
    let _listening = remote.open().events(&format!("data: {asked}\n\n"));
    assert_eq!(remote.proxy.host.json(), asked);
    remote.post(json!({"jsonrpc": "2.0", "id": "q", "result": {}})).reply("202 Accepted", "");

    let (slow, quick) = (remote.post(call(1)), remote.post(call(2)));
    assert_eq!(
        [&quick.headers["mcp-session-id"], &quick.headers["mcp-protocol-version"]],
        ["s1", "2025-06-18"]
    );
    quick.answer(json!({"content": [text(rows(125_000))]}));
    let shown = shown(&remote.proxy.host.json()["result"]);
    assert!(shown.starts_with(NOTICE) && count(&shown) <= 10_000);
    assert!(remote.proxy.recall(&shown, json!({"grep": "0070000"})).contains("row 0070000"));

    remote.post(cancel(1)).reply("202 Accepted", "");
    assert_eq!((&slow.stream).read(&mut [0]).unwrap(), 0);
    remote.proxy.host.input = None;
    let last = remote.next();
    assert_eq!((&*last.line, &*last.headers["mcp-session-id"]), ("DELETE /mcp HTTP/1.1", "s1"));
    assert_eq!(remote.proxy.exit_code(), Some(0));
}

#[test]
fn a_broken_stream_is_resumed_and_an_ended_session_is_opened_again() {
    let mut remote = Remote::new(&[]);
    remote.open().reply("405 Method Not Allowed", "");
    remote.post(call(1)).events("id: e1\nretry: 1\ndata:\n\nid: e2\ndata: {\"cut off");
    let resumed = remote.next();
    assert_eq!((&*resumed.line, &*resumed.headers["last-event-id"]), ("GET /mcp HTTP/1.1", "e1"));
    resumed.events("data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n\n");
    assert_eq!(remote.proxy.host.json()["result"], json!({}));

    remote.post(call(2)).reply("404 Not Found", "");
    remote.next().welcome("s2");
    remote.next().reply("202 Accepted", "");
    let again = [remote.next(), remote.next()].into_iter().find(|request| request.body == call(2)).unwrap();
    assert_eq!(again.headers["mcp-session-id"], "s2");
    again.answer(json!({}));
    assert_eq!(remote.proxy.host.json(), json!({"jsonrpc": "2.0", "id": 2, "result": {}}));
}

#[test]
fn without_a_session_headers_repeat_the_body_and_closing_cancels() {
    let mut remote = Remote::new(&[]);
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let arguments = json!({"at": {"region": "a\r\nb"}, "n": 7});
    let first = remote.post(request(
        1,
        "tools/call",
        json!({"name": "größe", "arguments": arguments, "_meta": meta}),
    ));
    first.reply("400 Bad Request", json!({"id": 1, "error": {"code": -32020, "message": "Header mismatch"}}));
    let marked = |name| json!({"x-mcp-header": name});
    let schema = json!({"properties": {"at": {"properties": {"region": marked("Region")}}, "n": marked("N"), "o": marked("O")}});
    remote.next().answer(json!({"tools": [{"name": "größe", "inputSchema": schema}]}));

    let again = remote.next();
    let mut sent: Vec<_> = again.headers.iter().filter(|(name, _)| name.starts_with("mcp-")).collect();
    sent.sort();
    assert_eq!(
        sent.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>(),
        [
            "mcp-method: tools/call",
            "mcp-name: =?base64?Z3LDtsOfZQ==?=",
            "mcp-param-n: 7",
            "mcp-param-region: =?base64?YQ0KYg==?=",
            "mcp-protocol-version: 2026-07-28"
        ]
    );
    let mut stream = again.events("data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\n\n");
    assert_eq!(remote.proxy.host.json()["method"], "notifications/progress");
    remote.proxy.host.send(cancel(1));
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    remote.post(request(2, "tools/list", json!({"_meta": meta})));
}

#[test]
fn every_failure_answers_its_call_and_shows_no_key() {
    let mut remote = Remote::new(&["--max-message-bytes", "4KiB"]);
    let mut errors = Vec::new();
    let large = json!({"jsonrpc": "2.0", "id": 1, "result": {"x": rows(200)}});
    let stream = "200 OK\r\ncontent-type: text/event-stream";
    for (head, body) in [
        ("401 Unauthorized", format!("no such key: {KEY} or made-up-key-2")),
        (
            "400 Bad Request",
            json!({"id": null, "error": {"code": -32000, "message": format!("bad {KEY}")}}).to_string(),
        ),
        ("307 Temporary Redirect\r\nlocation: http://localhost:PORT/mcp", String::new()),
        ("200 OK", format!("<html>{KEY}</html>")),
        (
            "200 OK",
            json!({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": format!("old {KEY}")}})
                .to_string(),
        ),
        ("200 OK", large.to_string()),
        (stream, format!("data: {large}\n\n")),
        (stream, String::new()),
    ] {
        let port = remote.listener.local_addr().unwrap().port().to_string();
        remote.post(call(1)).reply(&head.replace("PORT", &port), body);
        errors.push(remote.error());
    }
    insta::assert_snapshot!(errors.join("\n"));
    assert_eq!(
        remote.proxy.log(),
        "tidegate: the server wrote what is no MCP message: <html>[hidden]</html>\n"
    );

    drop(remote.post(call(2)));
    assert!(remote.error().starts_with("tidegate: the connection to the server failed: "));
    remote.post(call(3)).reply("307 Temporary Redirect\r\nlocation: /mcp/", "");
    remote.next().answer(json!({}));
    assert_eq!(remote.proxy.host.json()["result"], json!({}));
}

#[test]
fn a_mistyped_header_is_refused_without_being_quoted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    for header in [
        &["--header", "Bearer s3cret"][..],
        &["--header", "Bearer s3cret:x"],
        &["--header", "A: s3cret\nB: c"],
        &["--header", "Authorization:", "Bearer", "s3cret"],
        &["--header-env", "A:s3cret"],
    ] {
        let mut proxy = Proxy::start(&[&["--url", &url], header].concat());
        assert_ne!(proxy.exit_code(), Some(0));
        assert!(!proxy.log().is_empty() && !proxy.log().contains("s3cret"), "{}", proxy.log());
    }
}
