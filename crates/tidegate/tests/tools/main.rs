//! The tools, called as a harness calls them, on real files and processes.

mod admitting;
mod changing;
mod commands;
mod damage;
mod definitions;
mod finding;
mod indentation;
mod outlines;
mod reading;
mod searching;
mod secrets;

use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tidegate::tools::{Allow, Answer, Roots, Toolbox};
use tidegate::{Cancel, Gate, Limits, Store};

/// A scratch root with every tool and a store of its own.
pub struct Project {
    tools: Toolbox,
    _scratch: tempfile::TempDir,
}

impl Project {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with(chosen: &[(&str, &str)]) -> Self {
        // A repository above would make other ignore files count.
        let mut places = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()].into_iter();
        let outside =
            places.find(|place| place.is_dir() && !place.ancestors().any(|up| up.join(".git").exists()));
        let scratch = tempfile::tempdir_in(outside.unwrap_or_else(std::env::temp_dir)).unwrap();
        let root = scratch.path().join("root");
        std::fs::create_dir(&root).unwrap();
        let mut limits = Limits::default();
        chosen.iter().for_each(|(name, value)| limits.set(name, value).unwrap());
        let gate = Gate::new(limits).with_store(Store::at(scratch.path().join("store")));
        Self { tools: Toolbox::new(gate, Roots::new(root).unwrap()).allow(Allow::ALL), _scratch: scratch }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.tools.roots().base().join(name)
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn call(&self, tool: &str, arguments: Value) -> Answer {
        self.tools.call(tool, arguments, &Cancel::new())
    }

    #[track_caller]
    fn text(&self, tool: &str, arguments: Value, is_error: bool) -> String {
        let answer = self.call(tool, arguments);
        let text = answer.render().into_text();
        assert_eq!(answer.is_error, is_error, "{tool} gave {text:.2000}");
        text
    }

    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> String {
        self.text(tool, arguments, false)
    }

    #[track_caller]
    fn error(&self, tool: &str, arguments: Value) -> String {
        self.text(tool, arguments, true)
    }
}

/// `text` as editors save it.
fn saved_forms(text: &str) -> [(&'static str, Vec<u8>); 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let marked = format!("\u{feff}{text}");
    [
        ("UTF-8", text.into()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("BOM and CRLF", windows.clone().into()),
        ("UTF-16LE and CRLF", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ]
}

/// Counted by another tokenizer than the product's.
fn tokens(text: &str) -> u64 {
    bpe_openai::o200k_base().count(text) as u64
}

/// The id in a notice.
fn id(result: &str) -> &str {
    &result.split_once("tool recall ").expect("a notice with an id").1[..13]
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}
