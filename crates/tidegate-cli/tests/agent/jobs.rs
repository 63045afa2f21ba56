//! What a real job needs: a task and instructions from files, roots, request options, money, events and resuming.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tidegate_agent::Api;
use tidegate_agent::scripted::Step;

use crate::{Desk, KEY, object, stdout};

fn error(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_task_comes_from_stdin_also_beside_a_key_or_from_a_file_as_windows_saves_it() {
    let desk = Desk::once(Step::say("Done."));
    let long = "A line of the task.\n".repeat(9000);
    for words in [&[][..], &["-"]] {
        let mut agent = desk.untasked(Api::Anthropic, words);
        agent
            .env("ANTHROPIC_AUTH_TOKEN", KEY)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut child = agent.spawn().unwrap();
        child.stdin.take().unwrap().write_all(long.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success());
        let request = desk.server.requests().pop().unwrap();
        assert!(request.task == long.trim_end() && !request.headers.contains_key("x-api-key"));
        assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    }
    let utf16: Vec<u8> = "\u{feff}Café\r\nau lait\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(desk.home.path().join("task"), utf16).unwrap();
    fs::write(desk.home.path().join("AGENTS.md"), "Use tabs.").unwrap();
    stdout(&mut desk.untasked(Api::Gemini, &["--task-file", "task", "--system-prompt-file", "task"]));
    let request = desk.server.requests().pop().unwrap();
    assert!(
        request.task == "Café\nau lait"
            && request.system.starts_with("Café\nau")
            && request.system.ends_with("Use tabs.")
    );
    stdout(&mut desk.agent(Api::Gemini, &["--no-project-doc"]));
    assert!(!desk.server.requests().pop().unwrap().system.contains("Use tabs."));
    assert!(error(&mut desk.untasked(Api::Gemini, &[])).contains("the task is empty"));
    assert!(error(&mut desk.untasked(Api::Gemini, &["--task-file", "/dev/zero"])).contains("over 16 MiB"));
}

#[test]
fn a_read_only_folder_can_be_read_and_not_written_even_inside_the_root() {
    let write = |path| ("write".to_owned(), json!({"path": path, "content": "x"}));
    let read = ("read".to_owned(), json!({"path": "../docs/a"}));
    let desk = Desk::once(Step::Calls(vec![
        read,
        write("../docs/b"),
        write("vendor/c"),
        write("../more/d"),
        write("e"),
    ]));
    ["work/vendor", "docs", "more"]
        .iter()
        .for_each(|name| fs::create_dir_all(desk.home.path().join(name)).unwrap());
    fs::write(desk.home.path().join("docs/a"), "readable").unwrap();
    let flags =
        "--json --allow write -C work --add-dir more --read-only-dir docs --read-only-dir work/vendor";
    let outcome = object(&desk.agent(Api::OpenAiChat, &Vec::from_iter(flags.split(' '))).output().unwrap());
    let more = desk.home.path().canonicalize().unwrap().join("more/d");
    assert_eq!(outcome["files_changed"], json!([more, "e"]));
    let request = desk.server.requests().pop().unwrap();
    assert!(
        request.results[0].contains("readable")
            && request.results[1..3].iter().all(|it| it.contains("read-only"))
    );
    assert!(request.system.contains("also read and write in") && request.system.contains("also read in"));
}

#[test]
fn request_options_are_sent_and_a_headers_secret_stays_hidden() {
    let desk = Desk::once(Step::call("exec", json!({"cmd": "env; cat /proc/$PPID/environ"})));
    let options = [
        "--effort",
        "low",
        "-H",
        "X-Team: a",
        "--header-env",
        "X-Pass:PASS",
        "--extra-body",
        r#"{"stream": true}"#,
    ];
    let mut agent = desk.agent(Api::OpenAiResponses, &[&options[..], &["--allow", "exec"]].concat());
    let report = stdout(agent.env("PASS", KEY));
    assert!(report.contains("HOME=") && !report.contains("PASS="), "{report}");
    let request = desk.server.requests().pop().unwrap();
    assert!(request.streams && request.body["reasoning"]["effort"] == "low");
    assert_eq!([&request.headers["x-team"], &request.headers["x-pass"]], ["a", KEY]);
    assert!(
        error(&mut desk.agent(Api::Anthropic, &["--extra-body", r#"{"max_tokens": 9}"#]))
            .contains("`max_tokens` cannot be set")
    );
}

#[test]
fn a_budget_in_dollars_holds_and_reports_show_money() {
    let desk = Desk::new(|request| match (request.may_call, &*request.task) {
        (false, _) => Step::say("Spent."),
        (true, "The task.") if request.turn == 0 => Step::call("spawn", json!({"task": "child"})),
        _ => Step::call("exec", json!({"cmd": format!("seq {} 2000", request.turn)})),
    });
    let flags = ["--json", "--allow", "exec", "--price", "2,2,2", "--budget", "$0.25"];
    let outcome = object(&desk.agent(Api::Anthropic, &flags).output().unwrap());
    let cost = outcome["cost_usd"].as_f64().unwrap();
    assert!(
        (cost - desk.server.billed().0 as f64 * 2e-6).abs() < 1e-9 && (0.2..=0.25).contains(&cost),
        "{outcome}"
    );
    assert_eq!(outcome["reason"], "the budget of $0.25 affords no more work");
    assert!(desk.server.requests().pop().unwrap().written.contains("of $0.25 left"));
    let report = stdout(&mut desk.tidegate(&["report"]));
    assert!(report.starts_with(&format!("budget_exhausted: ${cost:.4} of $0.25")), "{report}");
    assert!(stdout(&mut desk.tidegate(&["report", "--html"])).contains("budget, $0.25"));
    assert!(
        error(&mut desk.agent(Api::Anthropic, &["--max-budget-usd", "2"]))
            .contains("needs the model's price")
    );
}

#[test]
fn events_stream_to_stdout_and_each_turn_has_a_line_on_stderr() {
    let desk = Desk::once(Step::call("list", json!({"path": "."})));
    let output =
        desk.agent(Api::Gemini, &["--output-format", "stream-json", "--check", "true"]).output().unwrap();
    let events: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(names.join(" "), "run started request call result request call check ended outcome");
    let progress = String::from_utf8(output.stderr).unwrap();
    let spent = |at: usize| {
        events[..=at]
            .iter()
            .filter_map(|event| event["charged"].as_u64())
            .map(tidegate::Tokens)
            .sum::<tidegate::Tokens>()
    };
    let lines =
        format!("turn 1, {} tokens | list .]\nturn 2, {} tokens]\nthe check passed]\n", spent(2), spent(5));
    assert_eq!(progress.replace("[tidegate worker 1: ", ""), lines);
}

#[test]
fn a_resumed_run_says_which_tools_it_has_lost() {
    let desk = Desk::new(|_| Step::say("The report."));
    stdout(&mut desk.agent(Api::OpenAiChat, &["--allow", "write", "--quiet"]));
    let resumed = desk.untasked(Api::OpenAiChat, &["--resume"]).output().unwrap();
    assert!(String::from_utf8_lossy(&resumed.stderr).contains("that run also had edit, write;"));
    assert!(desk.server.requests().pop().unwrap().written.contains("no longer available: edit, write."));
}

#[test]
fn a_run_that_ran_out_is_resumed_by_any_of_its_names() {
    let desk = Desk::new(|request| match request.may_call && request.turn < 25 {
        true => Step::call("read", json!({"path": "rows", "lines": format!("{}:", request.turn + 1)})),
        false => Step::say("The report."),
    });
    fs::write(desk.home.path().join("rows"), "a row\n".repeat(300)).unwrap();
    let flags = ["--json", "--budget", "40k", "--append-system-prompt", "In French."];
    let first = object(&desk.agent(Api::OpenAiChat, &flags).output().unwrap());
    let [transcript, log] = ["transcript", "log"].map(|key| first[key].as_str().unwrap());
    assert_eq!(fs::metadata(transcript).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(error(&mut desk.tidegate(&["agent", "--resume"])).contains("had a --base-url"));
    assert!(error(&mut desk.untasked(Api::OpenAiChat, &["--resume", "Fix it."])).contains("--continue TASK"));

    let id = transcript.rsplit_once('/').unwrap().1.trim_end_matches(".jsonl");
    let resume = |words: &[&str]| {
        object(
            &desk
                .tidegate(&["agent", "--json", "--base-url", &desk.server.url()])
                .args(words)
                .output()
                .unwrap(),
        )
    };
    // Without a budget of its own it gets the old one again.
    assert_eq!(
        [&first["reason"], &resume(&["--resume", log])["reason"]],
        ["the budget of 40,000 tokens affords no more work"; 2]
    );
    for words in [&["--resume", id][..], &["--resume", transcript], &["--resume"], &["--continue", "More."]] {
        let outcome = resume(&[words, &["--budget", "2M"]].concat());
        assert_eq!([&outcome["status"], &outcome["transcript"]], ["completed", transcript]);
    }
    let last = desk.server.requests().pop().unwrap();
    assert!(last.turn >= 25 && last.system.contains("In French.") && last.written.contains("More."));

    assert!(object(&desk.agent(Api::Gemini, &["--json", "--max-steps", "1", "--ephemeral"]).output().unwrap())["transcript"].is_null());
    stdout(&mut desk.tidegate(&["purge"]));
    assert!(error(&mut desk.untasked(Api::OpenAiChat, &["--continue"])).contains("has left a transcript"));
}
