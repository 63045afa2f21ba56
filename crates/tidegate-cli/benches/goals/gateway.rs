//! What a gateway adds to a request with a long history, and its memory with many such streams open.
//!
//! The upstream is canned. Each request of a series ends in a new result, so each is admitted and remembered.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tidegate::Tokenizer;

use crate::bench::{Bench, figure, goal, medians, ms, succeed};

const HISTORY_TOKENS: u64 = 100_000;
const STREAMS: usize = 200;
const ROUNDS: usize = 201;
/// LiteLLM demands a long one.
const KEY: &str = "sk-made-up-5f0c9e7a41d3b8266e1f7c0a93d4b5e8a7c6120f9d3e4b58";
const CHAT: &str = "/v1/chat/completions";
const MESSAGES: &str = "/v1/messages";
/// Stands in a body for what differs in each request.
const SERIAL: &str = "@@@@@@";
/// Set once the benchmark runs in a network of its own.
const OFFLINE: &str = "TIDEGATE_BENCH_OFFLINE";

fn body(path: &str, streams: bool) -> String {
    let code = |turn: usize| -> String {
        (0..45)
            .map(|n| format!("    let row_{turn}_{n} = table.get(\"key {n}\").unwrap_or({});\n", n * turn))
            .collect()
    };
    let (mut messages, mut tokens) = (vec![json!({"role": "user", "content": "Fix the failing test."})], 0);
    let mut turn = |id: String, text: String| {
        messages.extend(if path == CHAT {
            let call = json!({"id": id, "type": "function", "function": {"name": "read", "arguments": "{\"path\":\"a.rs\"}"}});
            [json!({"role": "assistant", "tool_calls": [call]}), json!({"role": "tool", "tool_call_id": id, "content": text})]
        } else {
            let call = json!({"type": "tool_use", "id": id, "name": "read", "input": {"path": "a.rs"}});
            let result = json!({"type": "tool_result", "tool_use_id": id, "content": text});
            [json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]
        });
    };
    for at in 0.. {
        tokens += Tokenizer::O200k.count(&code(at)).0;
        if tokens >= HISTORY_TOKENS {
            turn(format!("call_{SERIAL}"), format!("{SERIAL}{}", code(at)));
            break;
        }
        turn(format!("call_{at}"), code(at));
    }
    let (tool, model) = match path {
        CHAT => (
            json!({"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}),
            "gpt-4o",
        ),
        _ => (json!({"name": "read", "input_schema": {"type": "object"}}), "claude-sonnet-4-5"),
    };
    json!({"model": model, "max_tokens": 4096, "stream": streams, "tools": [tool], "messages": messages})
        .to_string()
}

/// The head of a message in lower case, and the body if it has a length.
fn read_message(socket: &mut BufReader<TcpStream>) -> Option<(String, Vec<u8>)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        socket.read_line(&mut head).ok().filter(|read| *read > 0)?;
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    socket.read_exact(&mut body).ok().map(|()| (head, body))
}

/// Gives its port. A stream gets one event, and stays open while `hold` is locked for writing.
fn upstream(hold: Arc<RwLock<()>>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, 1024).unwrap();
    let port = listener.local_addr().unwrap().port();
    let chat = |object: &str, choice: Value| {
        let usage = json!({"prompt_tokens": HISTORY_TOKENS, "completion_tokens": 2, "total_tokens": HISTORY_TOKENS + 2});
        json!({"id": "c", "object": object, "created": 1, "model": "gpt-4o", "choices": [choice], "usage": usage})
    };
    let said = json!({"role": "assistant", "content": "Done."});
    let replies = Arc::new([
        chat("chat.completion", json!({"index": 0, "message": said, "finish_reason": "stop"})),
        chat("chat.completion.chunk", json!({"index": 0, "delta": said})),
        json!({"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "stop_reason": "end_turn",
               "content": [{"type": "text", "text": "Done."}], "usage": {"input_tokens": HISTORY_TOKENS, "output_tokens": 2}}),
        json!({"object": "list", "data": [{"id": "gpt-4o", "object": "model", "created": 1, "owned_by": "bench"}]}),
    ].map(|reply| reply.to_string()));
    let serve = move |stream: TcpStream| {
        stream.set_nodelay(true).ok()?;
        let mut socket = BufReader::new(stream);
        loop {
            let (head, _) = read_message(&mut socket)?;
            if hold.try_read().is_err() && head.starts_with("post") {
                let start = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
                socket.get_mut().write_all(format!("{start}data: {}\n\n", replies[1]).as_bytes()).ok()?;
                return hold.read().ok().map(drop);
            }
            let reply = &replies[if head.starts_with("get") {
                3
            } else if head.contains("/messages") {
                2
            } else {
                0
            }];
            let head = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
                reply.len()
            );
            socket.get_mut().write_all((head + reply).as_bytes()).ok()?;
        }
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(stream));
        }
    });
    port
}

struct Client {
    socket: BufReader<TcpStream>,
    request: Vec<u8>,
    serials: Vec<usize>,
}

impl Client {
    fn new(port: u16, path: &str, headers: &str, body: &str) -> Option<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        stream.set_nodelay(true).and(stream.set_read_timeout(Some(Duration::from_secs(120)))).ok()?;
        let request = format!(
            "POST {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\nauthorization: Bearer {KEY}\r\n\
             {headers}content-length: {}\r\n\r\n{body}",
            body.len()
        );
        let serials = request.match_indices(SERIAL).map(|(at, _)| at).collect();
        Some(Self { socket: BufReader::new(stream), request: request.into(), serials })
    }

    /// Returns once a whole reply, or the first event of a stream, has come with status 200.
    fn ask(&mut self, serial: usize) -> Option<()> {
        self.serials.iter().for_each(|&at| {
            self.request[at..][..SERIAL.len()].copy_from_slice(format!("{serial:06}").as_bytes())
        });
        self.socket.get_mut().write_all(&self.request).ok()?;
        let (head, _) =
            read_message(&mut self.socket).filter(|(head, _)| head.starts_with("http/1.1 200"))?;
        let last = if head.contains("event-stream") { "\n\n" } else { "0\r\n\r\n" };
        let mut rest = String::new();
        while !head.contains("content-length") && !rest.ends_with(last) {
            self.socket.read_line(&mut rest).ok().filter(|read| *read > 0)?;
        }
        Some(())
    }
}

/// A gateway that runs, and the headers that it needs for each path that it serves.
struct Running {
    child: Child,
    port: u16,
    paths: Vec<(&'static str, String)>,
}

impl Running {
    fn start(command: impl FnOnce(&str) -> Command, paths: Vec<(&'static str, String)>) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let running =
            Self { child: command(&port.to_string()).stderr(Stdio::null()).spawn().unwrap(), port, paths };
        let ((path, headers), start) = (&running.paths[0], Instant::now());
        let body = body(path, false);
        while Client::new(port, path, headers, &body).and_then(|mut client| client.ask(0)).is_none() {
            assert!(start.elapsed() < Duration::from_secs(180), "it does not answer");
            std::thread::sleep(Duration::from_millis(200));
        }
        running
    }

    /// In milliseconds, for each path.
    fn added(&self, upstream: u16) -> impl Iterator<Item = (&str, f64)> {
        self.paths.iter().map(move |(path, headers)| {
            let mut clients = [upstream, self.port]
                .map(|port| Client::new(port, path, headers, &body(path, false)).unwrap());
            let mut serials = 1..;
            let [direct, through] = medians(
                ROUNDS,
                || (),
                |which| clients[which].ask(serials.next().unwrap()).expect("status 200"),
            );
            (*path, ms(through) - ms(direct))
        })
    }

    /// The peak, in MB, once so many streams that began at once are open. Nothing if one fails.
    fn memory(&self, hold: &RwLock<()>) -> Option<f64> {
        let (_held, body) = (hold.write().unwrap(), body(CHAT, true));
        let open = |at: usize| {
            let mut client =
                Client::new(self.port, CHAT, &format!("{}x-tidegate-run: {at}\r\n", self.paths[0].1), &body)?;
            client.ask(at).map(|()| client.socket)
        };
        let _streams = std::thread::scope(|threads| {
            let opening: Vec<_> = (0..STREAMS).map(|at| threads.spawn(move || open(at))).collect();
            opening.into_iter().map(|thread| thread.join().unwrap()).collect::<Option<Vec<_>>>()
        })?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
        peak.map(|kib| kib * 1024.0 / 1e6)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn own(bench: &Bench) {
    let hold = Arc::default();
    let port = upstream(Arc::clone(&hold));
    for (name, budget) in [("under a budget", "1000M"), ("with no budget", "none")] {
        let url = format!("http://127.0.0.1:{port}");
        let command = |listen: &str| {
            bench.tidegate(&["gateway", "--upstream", &url, "--budget", budget, "--listen", listen])
        };
        let running = Running::start(command, vec![(CHAT, String::new()), (MESSAGES, String::new())]);
        running
            .added(port)
            .for_each(|(path, added)| goal(&format!("{name}: added to {path}"), added, 1.4, "ms"));
        goal(&format!("{name}: memory with {STREAMS} streams"), running.memory(&hold).unwrap(), 60.0, "MB");
        std::fs::remove_dir_all(bench.folder().join("store")).unwrap();
    }
}

pub fn peers(bench: &Bench) {
    let Some(peers) = std::env::var_os("TIDEGATE_BENCH_PEERS").map(PathBuf::from) else {
        return println!("not measured: set TIDEGATE_BENCH_PEERS to the folder that holds the peers");
    };
    if std::env::var_os(OFFLINE).is_none() {
        // These are other people's programs, so they get loopback and no other network.
        let again = r#"ip link set lo up && exec "$0" gateway gateway-peers"#;
        return succeed(
            Command::new("unshare")
                .args(["-rn", "sh", "-c", again])
                .arg(std::env::current_exe().unwrap())
                .env(OFFLINE, "1"),
        );
    }
    let hold = Arc::default();
    let port = upstream(Arc::clone(&hold));
    let url = format!("http://127.0.0.1:{port}");
    let model = |name: &str, provider: &str, base: String| json!({"model_name": name, "litellm_params": {"model": format!("{provider}/{name}"), "api_base": base, "api_key": "sk-made-up"}});
    let models = [
        model("gpt-4o", "openai", format!("{url}/v1")),
        model("claude-sonnet-4-5", "anthropic", url.clone()),
    ];
    std::fs::write(bench.folder().join("litellm.yaml"), json!({"model_list": models}).to_string()).unwrap();
    let portkey = |provider| format!("x-portkey-provider: {provider}\r\nx-portkey-custom-host: {url}/v1\r\n");
    for (name, program, words, paths) in [
        (
            "smg",
            "venv/bin/smg",
            format!("launch --backend openai --worker-urls {url} --host 127.0.0.1 --port="),
            vec![(CHAT, String::new())],
        ),
        (
            "Portkey",
            "node_modules/.bin/gateway",
            "--headless --port=".to_owned(),
            vec![(CHAT, portkey("openai")), (MESSAGES, portkey("anthropic"))],
        ),
        (
            "LiteLLM",
            "venv/bin/litellm",
            "--config litellm.yaml --host 127.0.0.1 --port=".to_owned(),
            vec![(CHAT, String::new()), (MESSAGES, String::new())],
        ),
    ] {
        let command = |listen: &str| {
            let mut command = bench.command(peers.join(program));
            command.args(format!("{words}{listen}").split(' ')).env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
            command.env("LITELLM_MASTER_KEY", KEY);
            command
        };
        let running = Running::start(command, paths);
        running
            .added(port)
            .for_each(|(path, added)| figure(&format!("{name}: added to {path}"), added, "ms"));
        match running.memory(&hold) {
            Some(peak) => figure(&format!("{name}: memory with {STREAMS} streams"), peak, "MB"),
            None => println!("{name}: its streams fail"),
        }
    }
}
