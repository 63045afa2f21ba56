//! `run`, `cap`, `recall` and the store's commands, as a shell uses them.

mod cases;
mod limits;
mod mishaps;
mod terminal;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A scratch HOME, with `tidegate` on its PATH.
struct Home(tempfile::TempDir);

struct Done {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Home {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("tmp")).unwrap();
        Self(home)
    }

    fn command(&self, text: &str) -> Command {
        let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_tidegate")).parent().unwrap();
        let mut command = Command::new("bash");
        command.args(["-c", text]).current_dir(self.0.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        command.env("HOME", self.0.path()).env("TMPDIR", self.0.path().join("tmp"));
        command
    }

    fn sh(&self, text: &str) -> Done {
        let output = self.command(text).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Done { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// Runs shell text through `tidegate run`.
    fn run(&self, flags: &str, text: &str) -> Done {
        self.sh(&format!("tidegate run {flags} -c '{}'", text.replace('\'', r"'\''")))
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Waits until shell text succeeds.
    #[track_caller]
    fn until(&self, text: &str) -> Done {
        let start = Instant::now();
        loop {
            match self.sh(text) {
                done if done.code == 0 => return done,
                _ => assert!(start.elapsed() < Duration::from_secs(30), "never true: {text}"),
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Done {
    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    fn id(&self) -> &str {
        &self.stdout.split_once(" recall ").unwrap().1[..13]
    }

    fn tokens(&self) -> usize {
        [&self.stdout, &self.stderr].iter().map(|text| bpe_openai::o200k_base().count(text.as_str())).sum()
    }
}
