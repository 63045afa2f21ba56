//! A scratch home in which we play the host.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const HOSTS: [&str; 5] = ["claude", "codex", "opencode", "gemini", "pi"];
pub const BOUNDING: [&str; 4] = ["claude", "opencode", "gemini", "pi"];
pub const NOTICE: &str = "[tidegate truncated: true";
pub const BURIED: &str = "seq -f 'test case_%g ... ok' 25000; echo 'error[E0308]: mismatched types'; seq -f 'test more_%g ... ok' 25000";

pub struct Machine {
    folder: tempfile::TempDir,
    pub binary: PathBuf,
    pub env: Vec<(&'static str, String)>,
}

pub fn recorded(host: &str) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/hosts/recorded/{host}.json"));
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8(output.stdout.clone()).unwrap()
}

/// The command that a notice offers, without selectors.
pub fn recall_in(text: &str) -> String {
    let (before, after) = text.split_once(" recall ").expect(text);
    format!("{} recall {}", before.rsplit(['|', ':']).next().unwrap().trim(), &after[..13])
}

/// The file that a notice offers.
pub fn file_in(text: &str) -> &str {
    text.split_once(" all of it is in ").expect(text).1.split(" | ").next().unwrap()
}

pub fn tokens(text: &str) -> u64 {
    tidegate::Tokenizer::O200k.count(text).0
}

pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Machine {
    /// Its paths hold a space, as people's do.
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("a machine").tempdir().unwrap();
        let machine = Self { folder, binary: env!("CARGO_BIN_EXE_tidegate").into(), env: Vec::new() };
        ["project", "tmp"].iter().for_each(|name| fs::create_dir_all(machine.path(name)).unwrap());
        machine
    }

    pub fn with(host: &str) -> Self {
        let machine = Self::new();
        machine.succeed(&["init", host]);
        if host == "claude" {
            machine.hook(host, &serde_json::json!({ "hook_event_name": "SessionStart" }));
        }
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn script(&self, host: &str, name: &str) -> PathBuf {
        self.path(&format!(".local/share/tidegate/hosts/{host}/{name}"))
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.path(""));
        command.env("TMPDIR", self.path("tmp")).env("CLAUDE_CODE_TMPDIR", self.path("tmp"));
        // A shared store, where one is set, is down.
        command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:9");
        command.env("AWS_ACCESS_KEY_ID", "made-up-id").env("AWS_SECRET_ACCESS_KEY", "made-up-key");
        command.envs(self.env.clone()).current_dir(self.path("project")).stdin(Stdio::null());
        command
    }

    pub fn tidegate(&self, args: &[&str]) -> Output {
        self.command(&self.binary).args(args).output().unwrap()
    }

    pub fn succeed(&self, args: &[&str]) -> String {
        let output = self.tidegate(args);
        assert!(output.status.success(), "{output:?}");
        stdout(&output)
    }

    pub fn hook_bytes(&self, host: &str, input: &[u8]) -> Output {
        let mut command = self.command(self.script(host, "hook"));
        command.env("CLAUDE_ENV_FILE", self.path("session.sh"));
        let mut hook =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = hook.stdin.take().unwrap().write_all(input);
        hook.wait_with_output().unwrap()
    }

    /// The hook's answer to a payload, which is moved to the conversation `talk`.
    pub fn hook(&self, host: &str, payload: &Value) -> Value {
        let mut payload = payload.clone();
        payload["session_id"] = "talk".into();
        payload["transcript_path"] = self.path("chats/talk.jsonl").to_str().into();
        let output = self.hook_bytes(host, payload.to_string().as_bytes());
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        if output.stdout.is_empty() { Value::Null } else { serde_json::from_slice(&output.stdout).unwrap() }
    }
}
