//! A gateway process, a plain HTTP client, and an upstream that answers with any bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use tidegate::Home;
use tidegate_accounts::{Accounts, Embedded};
use tidegate_gateway::{Event, Exchange, RUN_PREFIX, Record};

pub const KEY: &str = "sk-made-up-0123456789abcdef";
/// For what must happen soon. It is long, since the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn scratch() -> TempDir {
    tempfile::tempdir().unwrap()
}

pub fn tidegate(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).stdin(Stdio::null());
    command.env("HOME", home).env("TIDEGATE_HOME", home.join("store")).env("TMPDIR", home).current_dir(home);
    command
}

pub struct Gateway {
    pub child: Child,
    pub address: String,
}

impl Gateway {
    pub fn start(home: &Path, upstream: &str, flags: &str) -> Self {
        let mut command = tidegate(home);
        command
            .args(["gateway", "--listen", "127.0.0.1:0", "--upstream", upstream])
            .args(flags.split_whitespace());
        Self::of(&mut command)
    }

    /// For a command that prints a base URL first.
    pub fn of(command: &mut Command) -> Self {
        let (mut child, mut line) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { child, address: line.trim().strip_prefix("http://").expect("a base URL").to_owned() }
    }

    pub fn terminate(&self) {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    }

    pub fn post(&self, path: &str, headers: &str, body: impl AsRef<[u8]>) -> Message {
        Message::read(&mut send(&self.address, "POST", path, headers, body.as_ref()).unwrap()).unwrap()
    }

    pub fn get(&self, path: &str, headers: &str) -> Message {
        Message::read(&mut send(&self.address, "GET", path, headers, b"").unwrap()).unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub type Socket = BufReader<TcpStream>;

pub fn connect(address: &str) -> std::io::Result<Socket> {
    let stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE)).map(|()| BufReader::new(stream))
}

/// Each of `headers` ends in CRLF.
pub fn send(address: &str, method: &str, path: &str, headers: &str, body: &[u8]) -> std::io::Result<Socket> {
    let host = if headers.contains("host:") { String::new() } else { format!("host: {address}\r\n") };
    let head = format!("{method} {path} HTTP/1.1\r\n{host}{headers}content-length: {}\r\n\r\n", body.len());
    let mut socket = connect(address)?;
    socket.get_mut().write_all(&[head.as_bytes(), body].concat()).map(|()| socket)
}

/// A request or a response.
#[derive(Debug)]
pub struct Message {
    /// Its first line and its headers, in lower case.
    pub head: String,
    pub body: Vec<u8>,
}

fn line(socket: &mut Socket) -> Option<String> {
    let mut line = String::new();
    socket.read_line(&mut line).ok().filter(|read| *read > 0).map(|_| line)
}

pub fn chunk(socket: &mut Socket) -> Option<Vec<u8>> {
    let size = usize::from_str_radix(line(socket)?.trim(), 16).ok()?;
    let mut chunk = vec![0; size];
    socket.read_exact(&mut chunk).ok().and(line(socket)).map(|_| chunk)
}

impl Message {
    pub fn head(socket: &mut Socket) -> Option<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &line(socket)?.to_lowercase();
        }
        Some(Self { head, body: Vec::new() })
    }

    /// Nothing if it breaks off.
    pub fn read(socket: &mut Socket) -> Option<Self> {
        let mut message = Self::head(socket)?;
        if let Some(length) = message.header("content-length") {
            message.body = vec![0; length.parse().unwrap()];
            socket.read_exact(&mut message.body).ok()?;
        } else if message.header("transfer-encoding").is_some() {
            while let chunk @ [_, ..] = &chunk(socket)?[..] {
                message.body.extend_from_slice(chunk);
            }
        }
        Some(message)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn status(&self) -> u16 {
        self.head[9..12].parse().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// An upstream whose answers the test writes.
pub struct Raw {
    pub url: String,
    requests: Receiver<(Message, Socket)>,
}

impl Raw {
    pub fn start() -> Self {
        let (listener, (arrivals, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                stream.set_read_timeout(Some(PATIENCE)).unwrap();
                let mut socket = BufReader::new(stream);
                Message::read(&mut socket).map(|request| arrivals.send((request, socket)));
            }
        });
        Self { url, requests }
    }

    pub fn next(&self) -> (Message, Socket) {
        self.requests.recv_timeout(PATIENCE).unwrap()
    }

    pub fn is_idle(&self) -> bool {
        self.requests.try_recv().is_err()
    }

    /// Sends a request through `gateway`, answers it with `head` and `reply`, and gives what each side received.
    pub fn relay(
        &self,
        gateway: &Gateway,
        (path, headers, body): (&str, &str, &[u8]),
        head: &str,
        reply: &[u8],
    ) -> [Message; 2] {
        let mut client = send(&gateway.address, "POST", path, headers, body).unwrap();
        let (request, mut socket) = self.next();
        let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", reply.len());
        socket.get_mut().write_all(&[head.as_bytes(), reply].concat()).unwrap();
        [request, Message::read(&mut client).unwrap()]
    }

    /// The body that arrives for `body`, which is answered with an error.
    pub fn forwarded(&self, gateway: &Gateway, path: &str, headers: &str, body: &Value) -> Value {
        self.relay(gateway, (path, headers, body.to_string().as_bytes()), "500 No", b"{}")[0].json()
    }

    /// Takes the next request, and begins a stream with `events`. The stream ends when its socket is dropped.
    pub fn stream(&self, events: &str) -> Socket {
        let mut socket = self.next().1;
        write(
            &mut socket,
            &format!(
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{events}"
            ),
        );
        socket
    }
}

pub fn write(socket: &mut Socket, text: &str) {
    socket.get_mut().write_all(text.as_bytes()).unwrap();
}

/// Reads a stream until it has given as much as `expected`.
pub fn expect(client: &mut Socket, expected: &str) {
    let mut got = Vec::new();
    while got.len() < expected.len() {
        got.extend(chunk(client).unwrap());
    }
    assert_eq!(String::from_utf8_lossy(&got), expected);
}

pub fn is_closed(socket: &mut Socket) -> bool {
    std::io::copy(socket, &mut std::io::sink())
        .err()
        .is_none_or(|error| error.kind() == std::io::ErrorKind::ConnectionReset)
}

pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The events of all runs, the oldest run first.
pub fn records(home: &Path) -> Vec<Record> {
    let accounts = Embedded::open(&Home::at(home.join("store")), Duration::from_secs(3600)).unwrap();
    let runs = accounts.runs(1000).unwrap().into_iter().rev().filter(|(run, _)| run.starts_with(RUN_PREFIX));
    let events = runs.flat_map(|(run, _)| accounts.events(&run, 0, 100_000).unwrap());
    events.filter_map(|event| serde_json::from_str(&event).ok()).collect()
}

/// The requests that have been settled, once there are `count`.
pub fn settled(home: &Path, count: usize) -> Vec<Exchange> {
    let exchange =
        |record: Record| if let Event::Request(exchange) = record.event { Some(*exchange) } else { None };
    eventually(|| {
        Some(records(home).into_iter().filter_map(exchange).collect::<Vec<_>>())
            .filter(|all| all.len() >= count)
    })
}

/// About 12 tokens a line.
pub fn log(lines: usize) -> String {
    (0..lines).map(|n| format!("item {n} of the \"batch\" took {} ms\n", n * 37 % 1009)).collect()
}
