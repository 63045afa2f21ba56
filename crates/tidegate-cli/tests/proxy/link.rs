//! A running proxy, and both of its ends.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const NOTICE: &str = "[tidegate truncated: true";

/// One end of a stream of lines.
pub struct End {
    pub input: Option<Box<dyn Write + Send>>,
    lines: Receiver<String>,
}

impl End {
    fn new(input: impl Write + Send + 'static, output: impl Read + Send + 'static) -> Self {
        let (sender, lines) = channel();
        thread::spawn(move || BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { input: Some(Box::new(input)), lines }
    }

    pub fn send(&mut self, line: impl ToString) {
        self.write((line.to_string() + "\n").as_bytes());
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.input.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("a line comes")
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }
}

pub struct Proxy {
    pub child: Child,
    pub host: End,
    folder: tempfile::TempDir,
}

/// `tidegate` with a scratch HOME and store.
pub fn tidegate(folder: &tempfile::TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
    command.env("HOME", folder.path()).env("TIDEGATE_HOME", folder.path().join("store"));
    command
}

impl Proxy {
    pub fn start(args: &[&str]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), args)
    }

    fn start_in(folder: tempfile::TempDir, args: &[&str]) -> Self {
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = tidegate(&folder);
        command.arg("proxy").args(args).env("KEY", "made-up-key-2");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let host = End::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());
        Self { child, host, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap()).code()
    }

    /// All that was saved under an id.
    pub fn saved(&self, id: &str) -> Vec<u8> {
        let output = tidegate(&self.folder).args(["recall", id, "--raw"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    /// Calls the tool that `notice` names, with the id that it names.
    pub fn recall(&mut self, notice: &str, mut arguments: Value) -> String {
        let name = notice.split(' ').find(|word| word.ends_with("_recall")).unwrap();
        arguments["id"] = id_in(notice).into();
        self.host.send(request("r", "tools/call", json!({"name": name, "arguments": arguments})));
        let answer = self.host.json();
        assert_eq!(answer["result"]["isError"], false, "{answer}");
        answer["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.host.input = None;
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A proxy whose server hands everything to the test.
pub struct Link {
    pub proxy: Proxy,
    pub server: End,
}

impl Link {
    pub fn new(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            Command::new("mkfifo").args(["said", "heard"]).current_dir(&folder).status().unwrap().success()
        );
        let proxy =
            Proxy::start_in(folder, &[flags, &["--", "sh", "-c", "cat said & exec cat >heard"]].concat());
        let said = File::options().write(true).open(proxy.path("said")).unwrap();
        Self { server: End::new(said, File::open(proxy.path("heard")).unwrap()), proxy }
    }

    /// What the host gets when the server answers with these members.
    pub fn answer(&mut self, method: &str, params: Value, mut members: Value) -> Value {
        self.proxy.host.send(request(1, method, params));
        members["id"] = self.server.json()["id"].clone();
        members["jsonrpc"] = "2.0".into();
        self.server.send(members);
        self.proxy.host.json()
    }

    pub fn result(&mut self, method: &str, params: Value, result: &Value) -> Value {
        self.answer(method, params, json!({"result": result}))["result"].take()
    }

    pub fn call(&mut self, tool: &str, result: &Value) -> Value {
        self.result("tools/call", json!({"name": tool}), result)
    }
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

pub fn rows(count: usize) -> String {
    (0..count).map(|n| format!("row {n:07} of the large MCP result ....\n")).collect()
}

pub fn id_in(notice: &str) -> &str {
    let after = notice.split_once("recall ").expect("the notice names an id").1;
    after.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap()
}

pub fn count(text: &str) -> usize {
    bpe_openai::o200k_base().count(text)
}

/// All of a tool's result that a model may see, but media.
pub fn shown(result: &Value) -> String {
    let blocks = result["content"].as_array().unwrap().iter();
    let blocks = blocks.filter(|block| block.get("data").is_none()).map(|block| {
        let text = block["text"].as_str().or(block["resource"]["text"].as_str());
        text.map_or_else(|| block.to_string(), str::to_owned)
    });
    blocks.chain(result.get("structuredContent").map(Value::to_string)).collect::<Vec<_>>().join("\n")
}

pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "it did not happen");
        thread::sleep(Duration::from_millis(10));
    }
}
