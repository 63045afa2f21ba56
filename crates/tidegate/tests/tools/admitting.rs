//! Answers on their way through a ledger, as in a hand-written loop.

use serde_json::json;
use tidegate::{Cancel, Ledger, Limits};

use crate::Project;

#[test]
fn a_ledger_admits_answers_and_notices_paging() {
    let project = Project::new();
    project.file("long.txt", "a line of some words\n".repeat(3000));
    let mut ledger = Ledger::new(&Limits::default(), "the task").unwrap();
    let hinted = ["1:500", "501:1000", "1001:1500"].map(|lines| {
        let answer = project.call("read", json!({"path": "long.txt", "lines": lines}));
        ledger.admit([answer])[0].text().contains("[tidegate hint: 3 reads")
    });
    assert_eq!(hinted, [false, false, true]);
}

#[test]
fn arguments_may_be_json_text() {
    let project = Project::new();
    project.file("a.txt", "one\n");
    let call = |tool, text| project.tools.call_json(tool, text, &Cancel::new()).render().into_text();
    assert_eq!(call("read", r#"{"path": "a.txt"}"#), project.ok("read", json!({"path": "a.txt"})));
    assert_eq!(call("list", ""), project.ok("list", json!({})));
    insta::assert_snapshot!(
        call("read", r#"{"path": "a.t"#),
        @"error: the arguments are not valid JSON: EOF while parsing a string at line 1 column 13"
    );
}
