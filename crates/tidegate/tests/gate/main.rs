//! The gate as a harness uses it, on real files and processes.

mod pointers;
mod processes;
mod recall;
mod released;
mod storage;
mod store;

use std::time::{Duration, Instant};

use tidegate::{Gate, Limits, Store};

struct Scratch {
    gate: Gate,
    folder: tempfile::TempDir,
}

/// A gate on a scratch store, with some limits changed.
fn scratch(changes: &[(&str, &str)]) -> Scratch {
    let (folder, mut limits) = (tempfile::tempdir().unwrap(), Limits::default());
    changes.iter().for_each(|(name, value)| limits.set(name, value).unwrap());
    Scratch { gate: Gate::new(limits).with_store(Store::at(folder.path().join("store"))), folder }
}

fn numbered(count: usize) -> String {
    (1..=count).map(|n| format!("row {n}\n")).collect()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
