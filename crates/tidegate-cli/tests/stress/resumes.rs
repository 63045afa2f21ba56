//! A tree of workers that is killed again and again, and resumed each time.

use std::fs;
use std::sync::mpsc;

use rustix::process::Signal;
use serde_json::{Value, json};
use tidegate_agent::Api;
use tidegate_agent::scripted::{Request, Scripted, Step};

use crate::desk::*;

const TURNS: usize = 30;
const KILLS: usize = 8;

/// Each step leaves a line, so that one that is run twice would show.
fn model(request: &Request) -> Step {
    match (&*request.task, request.turn) {
        ("Help.", 0) => Step::call("exec", json!({"cmd": "seq 3000"})),
        ("Help.", _) | (_, TURNS..) => Step::say("The report."),
        _ if !request.may_call => Step::say("Stopped."),
        (_, turn) if turn % 5 == 4 => Step::calls("spawn", vec![json!({"task": "Help."}); 2]),
        (_, turn) => Step::call("exec", json!({"cmd": format!("echo {turn} >> steps; seq {turn} 3000")})),
    }
}

#[test]
fn a_run_that_is_killed_at_any_moment_goes_on_and_repeats_no_call() {
    side_by_side(12, |seed| {
        let (desk, mut dice, (asked, requests)) = (Desk::new(), Dice(seed as u64), mpsc::channel());
        let server = Scripted::serve(move |request| {
            let _ = asked.send(());
            model(request)
        });
        let (url, api) = (server.as_ref().unwrap().url(), Api::ALL[seed % 4].name());
        let start = |last_word| {
            let mut agent =
                desk.tidegate(&["agent", "--api", api, "--model", "m", "--base-url", &url, "--json", "-q"]);
            // The window makes it fold.
            agent
                .args(["--allow", "exec", "--budget", "2M", "--context-window", "16k", last_word])
                .spawn()
                .unwrap()
        };
        for kill in 0..KILLS {
            requests.try_iter().for_each(drop);
            let child = start(if kill == 0 { "Lead." } else { "--resume" });
            // Some are killed while they read the transcript.
            if kill == 0 || dice.below(4) > 0 {
                requests.recv_timeout(PATIENCE).unwrap();
            }
            dice.pause(80_000);
            signal(&child, dice.pick(&[Signal::KILL, Signal::KILL, Signal::TERM]));
            assert!(finish(child).stderr.is_empty());
        }
        // The server refuses a call without one result, and reasoning that is missing or out of date.
        let output = finish(start("--resume"));
        let outcome: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{seed}: {output:?}"));
        assert_eq!(
            [&outcome["status"], &outcome["report"]],
            ["completed", "The report."],
            "{seed}: {outcome}"
        );
        wait_until("no process is left", || desk.processes() == 0);
        let mut steps: Vec<usize> =
            fs::read_to_string(desk.path("steps")).unwrap().lines().flat_map(str::parse).collect();
        steps.sort();
        assert!(
            steps.windows(2).all(|pair| pair[0] < pair[1]) && steps.len() >= TURNS * 4 / 5 - KILLS,
            "{seed}: {steps:?}"
        );
    });
}
