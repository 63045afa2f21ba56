//! What stands in for a provider and a project. This model pages through a long log until it is warned.

use std::{fs, io};

use serde_json::{Value, json};
use tempfile::TempDir;
use tidegate::{Tokenizer, Tokens, Usage};

const CAUSE: &str = "error: no field `colour` on type `Pen`";

pub struct Reply {
    pub text: String,
    pub calls: Vec<(&'static str, Value)>,
    pub usage: Usage,
}

pub fn project() -> io::Result<TempDir> {
    let line = |n| if n == 41_000 { format!("{CAUSE}\n") } else { format!("compiling unit {n}\n") };
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("build.log"), (1..=50_000).map(line).collect::<String>())?;
    Ok(folder)
}

pub fn ask(history: &[String], tools: Option<&str>, max_reply: Tokens) -> Reply {
    let seen = |text: &str| history.iter().any(|message| message.contains(text));
    let call = |tool, input: Value| (format!("{tool} {input}"), vec![(tool, input)]);
    let (text, calls) = if seen("write {") {
        (format!("The build failed with {CAUSE}"), Vec::new())
    } else if tools.is_none() {
        ("I found nothing.".to_owned(), Vec::new())
    } else if seen(CAUSE) {
        call("write", json!({"path": "cause.txt", "content": CAUSE}))
    } else if seen("[tidegate budget:") {
        call("search", json!({"pattern": "error"}))
    } else {
        call("read", json!({"path": "build.log", "lines": format!("{}:", history.len() / 2 * 1000 + 1)}))
    };
    let count = |text: &str| Tokenizer::O200k.count(text);
    let input = count(&history.concat()) + count(tools.unwrap_or_default());
    Reply { usage: Usage::new(input.0, count(&text).min(max_reply).0), text, calls }
}

#[test]
fn the_warning_comes_in_time_to_finish_within_the_budget() {
    use tidegate::{Gate, Limits, Store};

    let (project, store) = (project().unwrap(), tempfile::tempdir().unwrap());
    let gate = Gate::new(Limits { budget: Some(Tokens(200_000)), ..Limits::default() });
    let (report, spent) = super::work(gate.with_store(Store::at(store.path())), project.path()).unwrap();
    assert!(report.contains(CAUSE) && spent <= Tokens(200_000), "{report} after {spent}");
    assert_eq!(fs::read_to_string(project.path().join("cause.txt")).unwrap(), CAUSE);
}
