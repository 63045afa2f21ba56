//! Transcripts, and going on from any point of one.

use std::fs;
use std::path::Path;

use serde_json::json;
use tidegate::Limits;
use tidegate_agent::scripted::{Request, Step};
use tidegate_agent::{Api, Outcome, SavedRun, Status, TranscriptFile};

use crate::rig::{KEY, Rig, block_on, budget};

/// Has a child write a file, reads until its results are folded, and reports.
fn worker(request: &Request) -> Step {
    match (&*request.task, request.turn) {
        ("child", 0) => Step::call("write", json!({"path": "a", "content": KEY})),
        ("child", _) => Step::say("The child's report."),
        (_, 0) => Step::call("spawn", json!({"task": "child"})),
        (_, 1..7) if request.may_call => {
            Step::call("read", json!({"path": "rows", "lines": format!("{}:", request.turn)}))
        }
        _ => Step::say("Done."),
    }
}

fn rig(api: Api, limits: Limits) -> Rig {
    let rig = Rig::new(api, limits, worker);
    fs::write(rig.folder().join("rows"), "a row of text\n".repeat(350)).unwrap();
    rig
}

fn recorded(rig: &Rig, path: &Path) -> Outcome {
    block_on(rig.agent().start("parent").unwrap().record(TranscriptFile::create(path).unwrap()).finish())
}

fn resumed(rig: &Rig, path: &Path, more: Option<&str>) -> Outcome {
    block_on(rig.agent().resume(SavedRun::open(path).unwrap(), more).unwrap().finish())
}

#[test]
fn a_run_goes_on_from_every_line_of_its_transcript_and_from_inside_one() {
    std::thread::scope(|threads| {
        for api in Api::ALL {
            threads.spawn(move || {
                let rig =
                    rig(api, Limits { context_window: Some(tidegate::Tokens(22_000)), ..Limits::default() });
                let path = rig.folder().join("transcript");
                recorded(&rig, &path);
                let whole = fs::read_to_string(&path).unwrap();
                assert!(whole.contains(r#""entry":"folded""#) && !whole.contains(KEY), "{api}");
                // The third line is the task.
                for (number, (end, _)) in whole.match_indices('\n').enumerate().skip(2) {
                    let length = [end + 1, end, (end + 20).min(whole.len())][number % 3];
                    fs::write(&path, &whole.as_bytes()[..length]).unwrap();
                    // The server refuses a call without one result, and reasoning that is missing or out of date.
                    let outcome = resumed(&rig, &path, None);
                    assert_eq!(
                        (outcome.status, &*outcome.report),
                        (Status::Completed, "Done."),
                        "{api}, line {number}"
                    );
                    SavedRun::open(&path).unwrap();
                }
            });
        }
    });
}

#[test]
fn with_a_new_budget_a_run_extends_its_history_and_finishes() {
    let poor = rig(Api::Anthropic, Limits { max_steps: Some(3), ..budget(200_000) });
    let path = poor.folder().join("transcript");
    assert_eq!(recorded(&poor, &path).status, Status::StepLimit);
    let last = poor.server.requests().pop().unwrap();

    // Its system prompt differs, so the old reasoning must go.
    let rich = rig(Api::Anthropic, budget(900_000));
    let outcome = resumed(&rich, &path, Some("And mind the tests."));
    assert_eq!((outcome.status, outcome.tokens_spent), (Status::Completed, rich.server.billed()));
    assert_eq!(outcome.files_changed, ["a"]);
    let first = rich.server.requests().remove(0);
    assert!(first.results == last.results && first.written.contains("And mind the tests."));

    let other = rig(Api::Gemini, Limits::default());
    let error = other.agent().resume(SavedRun::open(&path).unwrap(), None).err().unwrap();
    assert_eq!(error.to_string(), "the run spoke anthropic, and cannot go on in another protocol");
}

#[test]
fn a_parent_that_was_killed_while_it_waited_is_given_its_childs_report() {
    let rig = rig(Api::OpenAiChat, Limits::default());
    let path = rig.folder().join("transcript");
    recorded(&rig, &path);
    let whole = fs::read_to_string(&path).unwrap();
    fs::write(&path, &whole[..whole.find(r#"{"worker":"1","entry":"results""#).unwrap()]).unwrap();
    let before = rig.server.requests().len();
    resumed(&rig, &path, None);
    let first = rig.server.requests().remove(before);
    let told =
        first.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned();
    insta::assert_snapshot!(format!("{}\n{told}", first.last()));
}

#[test]
fn a_transcript_that_is_damaged_newer_or_in_use_is_refused_with_the_cause() {
    let rig = rig(Api::OpenAiChat, Limits::default());
    let path = rig.folder().join("transcript");
    recorded(&rig, &path);
    let whole = fs::read_to_string(&path).unwrap();
    let open = |text: &str| {
        fs::write(&path, text).unwrap();
        SavedRun::open(&path).map_err(|error| error.to_string())
    };
    let without_results: String =
        whole.split_inclusive('\n').filter(|line| !line.contains(r#""entry":"results""#)).collect();
    for (text, cause) in [
        (whole.replacen(r#""version":1"#, r#""version":7"#, 1), "version 7"),
        (whole.replacen("\n", "\nnonsense\n", 1), "line 2"),
        (without_results, "does not follow"),
        (whole.lines().next().unwrap().to_owned(), "before it had a task"),
        (String::new(), "not the transcript"),
    ] {
        assert!(open(&text).err().unwrap().contains(cause), "{cause}");
    }
    let held = open(&format!("\u{feff}{}", whole.replace('\n', "\r\n\r\n"))).unwrap();
    assert!(TranscriptFile::create(&path).unwrap_err().to_string().contains("another run"));
    drop(held);
}
