//! What a person and a parent are told of a run.

use serde_json::json;
use tidegate_protocols::Api;
use tidegate_protocols::scripted::{Request, Scripted, Step};

use crate::agent::{Agent, reader};
use crate::rig::{Gateway, scratch, settled, tidegate};

#[test]
fn the_report_and_its_page_say_where_the_tokens_went() {
    let (home, model) = (scratch(), Scripted::serve(reader(200)).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 900k --child-budget 50k");
    let in_run = |task| Agent::new(Api::OpenAiChat, task).with("x-tidegate-run: job");
    let mut main = in_run("Read <script>alert(1)</script>.").with("x-claude-code-agent-id: a");
    main.work(&gateway.address, 3);
    main.history[2]["content"] = "[cleared by the host]".into();
    main.work(&gateway.address, 2);
    in_run("Help.").with("x-claude-code-agent-id: b").finish(&gateway.address);
    settled(home.path(), model.requests().len());

    let report = |args: &[&str]| {
        String::from_utf8(tidegate(home.path()).arg("report").args(args).output().unwrap().stdout).unwrap()
    };
    let text = report(&[]);
    let row = |title: &str, start: &str| -> Vec<&str> {
        let mut rows = text.lines().skip_while(|line| !line.starts_with(title)).map(str::trim_start);
        rows.find(|line| line.starts_with(start)).expect(&text).split_whitespace().collect()
    };
    assert!(text.contains(&format!("/job: {} of 900,000 tokens", model.billed())), "{text}");
    assert_eq!(row("Spend by agent", "main")[..3], ["main", "unfinished", "5"]);
    assert_eq!(row("Spend by agent", "sub-1")[1], "reported");
    assert_ne!(row("Share of", "results")[1], "0");
    assert_eq!(
        row("Costliest", "main")[2],
        "3",
        "the first result was sent twice, and the second three times"
    );
    assert_eq!(row("Losses of", "4")[3..].join(" "), "message 2, a result [cleared by the host]");

    let name = text.split(": ").next().unwrap();
    assert_eq!(report(&["--run", name]), text);
    assert_eq!(report(&["--run", "job"]), text);
    let page = report(&["--html"]);
    assert!(
        page.contains("[cleared by the host]")
            && page.contains("&lt;script&gt;")
            && !page.contains("<script")
    );
    assert!(
        !tidegate(home.path()).args(["report", "--run", "gateway/none"]).output().unwrap().status.success()
    );
}

#[test]
fn a_report_that_gemini_cli_drops_reaches_the_parent_and_stays() {
    let script = |request: &Request| match request.body.to_string().contains("Delegate.") {
        true if request.results.is_empty() => Step::call("invoke_agent", json!({"prompt": "Look."})),
        true => Step::call("invoke_agent", json!({"prompt": "Another task."})),
        false => reader(200)(request),
    };
    let (home, model) = (scratch(), Scripted::serve(script).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 900k --child-budget 50k");
    let in_run = |task| Agent::new(Api::Gemini, task).with("x-tidegate-run: job");
    let mut parent = Agent { tools: vec!["invoke_agent"], ..in_run("Delegate.") };
    parent.work(&gateway.address, 1);
    Agent { tools: vec!["read_log", "complete_task"], ..in_run("<objective>\nLook.\n</objective>") }
        .finish(&gateway.address);
    settled(home.path(), model.requests().len());

    let error = "Subagent 'generalist' finished.\nTermination Reason: ERROR_NO_COMPLETE_TASK_CALL\nResult:";
    for _ in 0..2 {
        parent.history.last_mut().unwrap()["parts"][0]["functionResponse"]["response"]["output"] =
            error.into();
        parent.work(&gateway.address, 1);
    }
    let results = model.last_request().unwrap().results;
    assert!(results[0].starts_with(error) && results[0].ends_with("follows.]\nMy report."), "{results:?}");
    assert_eq!(results[1], error);
}
