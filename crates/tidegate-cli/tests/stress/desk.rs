//! A scratch HOME and store, and the checks that every test makes on them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tidegate::{Gate, NOTICE_START, RecallError, SaveState, Selector, Store};

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(180);
pub const CAP: usize = 500;

pub struct Desk {
    home: tempfile::TempDir,
    pub store: PathBuf,
}

impl Desk {
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        Self { store: home.path().join("store"), home }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn tidegate(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        command.env("TIDEGATE_HOME", &self.store).env("TIDEGATE_MAX_OUTPUT_TOKENS", CAP.to_string());
        command.args(args).current_dir(&self.home);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn gate(&self) -> Gate {
        Gate::default().with_store(Store::at(&self.store))
    }

    /// Bounds `text`, and gives the result as JSON.
    pub fn cap(&self, text: &str, flags: &[&str]) -> Value {
        let file = tempfile::NamedTempFile::new_in(&self.home).unwrap();
        fs::write(&file, text).unwrap();
        json(finish(self.tidegate(&["cap", "--json"]).args(flags).arg(file.path()).spawn().unwrap()))
    }

    /// The bytes in saved outputs, at a moment when no space is changing hands.
    pub fn stored_bytes(&self) -> u64 {
        let Ok(usage) = File::open(self.store.join("usage")) else { return 0 };
        usage.lock().unwrap();
        let files = fs::read_dir(self.store.join("outputs")).unwrap();
        let bytes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
        // A child that another test has just forked may share the descriptor.
        usage.unlock().unwrap();
        bytes
    }

    /// The processes that work in this folder.
    pub fn processes(&self) -> usize {
        let home = self.home.path().canonicalize().unwrap();
        let at_home = |process: &Path| fs::read_link(process.join("cwd")).is_ok_and(|folder| folder == home);
        fs::read_dir("/proc").unwrap().flatten().filter(|process| at_home(&process.path())).count()
    }

    /// Checks a result of `text` and its save. Gives what the result says is saved.
    pub fn check<'a>(&self, result: &'a Value, text: &str) -> &'a str {
        let (shown, cut) = (result["stdout"].as_str().unwrap(), &result["cuts"][0]);
        let notice = shown.lines().next().unwrap();
        assert!(notice.starts_with(NOTICE_START) && tokens(shown) <= CAP, "{result}");
        assert_eq!((shown.lines().last(), &cut["total_bytes"]), (text.lines().last(), &text.len().into()));
        let saved = cut["saved"].as_str().unwrap();
        assert_eq!(notice.contains("only partly saved"), saved == "partial", "{notice}");
        assert_eq!(notice.contains("nothing was saved"), saved == "none", "{notice}");
        if let Some(whole) = cut["id"].as_str().and_then(|id| self.check_saved(id, text)) {
            assert_eq!(whole, saved == "whole", "{result}");
        }
        saved
    }

    /// Checks that `id` holds `text`, or its start and a later part and says so. Gives which, unless it is gone.
    pub fn check_saved(&self, id: &str, text: &str) -> Option<bool> {
        let mut saved = Vec::new();
        match self.gate().recall_raw(id, &Selector::default(), &mut saved) {
            Ok(()) => assert!(saved == text.as_bytes(), "{id} is not whole, and does not say so"),
            Err(RecallError::Unknown(_)) => return None,
            Err(RecallError::Incomplete(why)) => {
                let start = saved.iter().zip(text.bytes()).take_while(|(saved, own)| *saved == own).count();
                assert!(text[start..].contains(str::from_utf8(&saved[start..]).unwrap()), "{id}: {why}");
                let answer = self.gate().recall(id, &Selector::grep("not in the text")).ok()?.bounded();
                assert!(answer.text().contains("only partly saved"), "{answer}");
                return Some(false);
            }
            Err(error) => panic!("{error}"),
        }
        Some(true)
    }

    /// The saved outputs, each with its state.
    pub fn saved(&self) -> Vec<(String, SaveState)> {
        let entries = self.gate().store().list(self.gate().limits()).unwrap();
        entries.into_iter().map(|entry| (entry.id, entry.state)).collect()
    }
}

/// SplitMix64, so that a seed means the same in every version of every library.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |word: u64, shift: u32, factor: u64| (word ^ (word >> shift)).wrapping_mul(factor);
        let word = mix(mix(self.0, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb);
        (mix(word, 31, 1) % end as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.below(among.len())].clone()
    }

    /// Sleeps for up to `most` microseconds, and more often for a small part of that.
    pub fn pause(&mut self, most: usize) {
        thread::sleep(Duration::from_micros((self.below(most) >> self.below(6)) as u64));
    }
}

/// Lines that are like no others, of this writer or another.
pub fn rows(writer: usize, count: usize) -> String {
    (1..=count).map(|row| format!("writer {writer} has come as far as row {row}\n")).collect()
}

pub fn tokens(text: &str) -> usize {
    bpe_openai::o200k_base().count(text)
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// Runs `work`, and kills the child `pid` if that hangs.
pub fn watching<T>(pid: Pid, work: impl FnOnce() -> T) -> T {
    let (done, waiting) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        let hung = waiting.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout);
        hung.then(|| kill_process(pid, Signal::KILL))
    });
    let result = work();
    drop(done);
    assert!(watchdog.join().unwrap().is_none(), "it hung");
    result
}

pub fn finish(child: Child) -> Output {
    watching(Pid::from_child(&child), || child.wait_with_output().unwrap())
}

pub fn json(output: Output) -> Value {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `work` for each of `0..count`, all at once.
pub fn side_by_side<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|at| scope.spawn(move || work(at))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
