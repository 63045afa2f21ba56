//! Step limits, deadlines and cancellation: each ends in a report.

use std::time::Duration;

use serde_json::json;
use tidegate::Limits;
use tidegate_agent::scripted::Step;
use tidegate_agent::{Api, Status};

use crate::rig::{Rig, block_on};

#[test]
fn a_step_limit_leaves_the_report() {
    for api in Api::ALL {
        let rig = Rig::new(api, Limits { max_steps: Some(2), ..Limits::default() }, |request| match request
            .may_call
        {
            true => Step::call("list", json!({"path": "."})),
            false => Step::say(format!("Stopped after {}.", request.turn)),
        });
        let outcome = rig.run("Look.");
        assert_eq!(
            (outcome.status, outcome.report.as_str()),
            (Status::StepLimit, "Stopped after 2."),
            "{api}"
        );
    }
}

#[test]
fn a_deadline_stops_commands_and_requests_and_every_worker_reports() {
    let limits = Limits { max_time: Some(Duration::from_secs(4)), ..Limits::default() };
    std::thread::scope(|scope| {
        for api in Api::ALL {
            let rig =
                Rig::new(api, limits.clone(), |request| match (request.may_call, request.task.as_str()) {
                    (false, task) => Step::say(format!("{task} saw: {}", request.results.join("\n"))),
                    (_, "parent") => {
                        Step::calls("spawn", [json!({"task": "sleeper"}), json!({"task": "waiter"})])
                    }
                    (_, "sleeper") => Step::call("exec", json!({"cmd": "echo began; sleep 600"})),
                    _ => Step::Stall,
                });
            scope.spawn(move || {
                let outcome = rig.run("parent");
                assert_eq!(outcome.status, Status::Timeout, "{api}");
                for part in ["parent saw", "sleeper saw", "began", "waiter saw"] {
                    assert!(outcome.report.contains(part), "{api}: {}", outcome.report);
                }
            });
        }
    });
}

#[test]
fn when_the_model_cannot_report_the_runtime_does() {
    let rig =
        Rig::new(
            Api::OpenAiChat,
            Limits { max_steps: Some(3), ..Limits::default() },
            |request| match request.turn {
                0 => Step::call("write", json!({"path": "notes.txt", "content": "x"})),
                1 => Step::say(" thinking aloud".repeat(9000)),
                // Also on the report's turn, where it may not.
                _ => Step::call("exec", json!({"cmd": "seq 50000"})),
            },
        );
    let outcome = rig.run("Work.");
    assert_eq!(outcome.status, Status::StepLimit);
    insta::with_settings!({filters => vec![(r"recall \w+", "recall ID"), ("( thinking aloud)+", " ...")]}, {
        insta::assert_snapshot!(outcome.report);
    });
}

#[test]
fn cancelling_stops_the_tree_and_its_commands_and_keeps_what_was_done() {
    let rig =
        Rig::new(Api::Anthropic, Limits::default(), |request| match (request.task.as_str(), request.turn) {
            ("parent", _) => Step::call("spawn", json!({"task": "child"})),
            (_, 0) => Step::call("write", json!({"path": "a.txt", "content": "x"})),
            _ => Step::call("exec", json!({"cmd": "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600"})),
        });
    let pid = rig.folder().join("pid");
    let began = async {
        while !pid.exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let outcome = block_on(rig.agent().run_until("parent", began)).unwrap();
    assert_eq!((outcome.status, outcome.files_changed), (Status::Cancelled, vec!["a.txt".into()]));
    assert!(outcome.report.contains("a.txt") && outcome.report.contains("sleep 600"), "{}", outcome.report);
    let pid = std::fs::read_to_string(pid).unwrap();
    let probe = std::process::Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap();
    assert!(!probe.status.success());
}
