//! The event log, and the tables and the page that are made from it.

use std::fs;

use serde_json::json;
use tidegate_agent::scripted::Step;
use tidegate_agent::{Api, LogFile, Summary};

use crate::rig::{Rig, budget};

const MARKUP: &str = "</title></pre><script>alert(1)</script>";

fn logged() -> (Rig, std::path::PathBuf) {
    let rig =
        Rig::new(Api::OpenAiChat, budget(200_000), |request| match (request.task.as_str(), request.turn) {
            ("parent", 0) => Step::call("spawn", json!({"task": MARKUP})),
            (MARKUP, 0) => Step::call("exec", json!({"cmd": format!("seq 90000 # \x1b[2J{MARKUP}")})),
            (MARKUP, 1) => Step::call("list", json!({"path": "."})),
            _ => Step::say(MARKUP),
        });
    rig.run("parent");
    let path = rig.folder().join("run.jsonl");
    let log = LogFile::create(&path).unwrap();
    rig.records().iter().for_each(|record| log.write(record).unwrap());
    (rig, path)
}

#[test]
fn the_log_accounts_for_every_token_and_every_resending() {
    let (rig, path) = logged();
    let summary = Summary::read(&path).unwrap();
    assert_eq!(summary.spent(), rig.server.billed());
    assert_eq!(summary.workers().next().unwrap().spent, rig.server.billed());
    let flood = Api::OpenAiChat.tokenizer().count(rig.requests_of(MARKUP)[1].last());
    let costliest = summary.tables().pop().unwrap().rows.remove(0);
    assert_eq!(costliest[..4], ["1.1".into(), flood.to_string(), "2".into(), (flood + flood).to_string()]);
    assert!(!costliest[4].contains('\x1b'));
}

#[test]
fn a_tools_text_stays_text_on_the_page() {
    let page = Summary::read(&logged().1).unwrap().html();
    assert!(!page.contains("<script") && page.contains("&lt;script&gt;"));
    assert!(page.contains("warning at the latest, 75%") && page.contains("<h2>Cuts</h2>"));
}

#[test]
fn a_log_that_ends_in_mid_line_is_read_and_a_foreign_one_is_refused() {
    let (_rig, path) = logged();
    let text = fs::read_to_string(&path).unwrap();
    let read = |text: &str| {
        fs::write(&path, text).unwrap();
        Summary::read(&path).map(|summary| summary.headline()).map_err(|error| error.to_string())
    };
    assert!(read(&text[..text.len() - 9]).unwrap().starts_with("unfinished"));
    assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))), read(&text));
    assert!(read(&text.replace("\"version\":2", "\"version\":3")).unwrap_err().contains("version 3"));
    fs::write(&path, [text.as_bytes(), &r#"{"text":"語"#.as_bytes()[..10]].concat()).unwrap();
    assert_eq!(Summary::read(&path).ok().map(|summary| summary.headline()), read(&text).ok());
    assert!(read("hello\n").unwrap_err().contains("line 1"));
    assert!(read("").unwrap_err().contains("not the log of a run"));
}

#[test]
fn a_log_that_the_first_release_wrote_opens() {
    let summary = Summary::read("tests/workers/fixtures/log-version-1.jsonl".as_ref()).unwrap();
    // As that release printed it.
    assert_eq!(summary.headline(), "completed: 53,867 of 400,000 tokens in 8 requests to m, 0.5 s");
    let child = summary.tables().remove(0).rows.remove(1);
    assert_eq!(child, ["1.1", "completed", "6", "50,292", "0", "252", "50,544", "186,622", "Count."]);
    assert!(summary.html().contains("2 old results were folded"));
}
