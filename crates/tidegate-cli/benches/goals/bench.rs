//! Timing things side by side in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub struct Bench {
    folder: tempfile::TempDir,
    /// The binary under test: `$TIDEGATE_BENCH_BINARY`, else the one just built.
    pub binary: PathBuf,
}

impl Bench {
    pub fn new() -> Self {
        let binary =
            std::env::var_os("TIDEGATE_BENCH_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tidegate").into());
        Self { folder: tempfile::tempdir().unwrap(), binary: binary.into() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A program that runs in the scratch folder, with a scratch HOME and store.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TIDEGATE", &self.binary);
        command.env("HOME", self.folder()).env("TIDEGATE_HOME", self.folder().join("store"));
        command.current_dir(self.folder()).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    pub fn tidegate(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.binary);
        command.args(args);
        command
    }

    /// Shell text, in which `$TIDEGATE` is the binary.
    pub fn shell(&self, text: &str) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-c", text]);
        command
    }

    /// The peak resident memory, in MB, of the largest process that shell text starts. Needs GNU time.
    pub fn peak_mb(&self, text: &str) -> f64 {
        succeed(self.command("/usr/bin/time").args(["-o", "peak", "-f", "%M", "/bin/sh", "-c", text]));
        let kib: f64 = std::fs::read_to_string(self.folder().join("peak")).unwrap().trim().parse().unwrap();
        kib * 1024.0 / 1e6
    }
}

pub fn succeed(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?} failed");
}

/// The median time of each of `N` things. They take turns, so that other load hits them alike; `between`
/// runs untimed before each.
pub fn medians<const N: usize>(
    rounds: usize,
    mut between: impl FnMut(),
    mut run: impl FnMut(usize),
) -> [Duration; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (which, times) in times.iter_mut().enumerate() {
            between();
            let start = Instant::now();
            run(which);
            times.push(start.elapsed());
        }
    }
    times.map(|mut times| *times.select_nth_unstable(rounds / 2).1)
}

pub fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// Prints a figure.
pub fn figure(what: &str, value: f64, unit: &str) {
    println!("{what:58} {value:10.2} {unit}");
}

/// Prints a figure beside the most that its goal allows.
pub fn goal(what: &str, value: f64, most: f64, unit: &str) {
    figure(what, value, &format!("{unit:3} goal {most}: {}", if value <= most { "met" } else { "MISSED" }));
}
