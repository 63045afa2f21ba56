//! Signals at random moments.

use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tidegate::SaveState;
use tidegate_agent::scripted::{Scripted, Step};

use crate::desk::*;

#[test]
fn kills_while_saving_evicting_and_finishing_leave_a_truthful_store() {
    let (desk, text, quota) = (Desk::new(), rows(1, 15_000), ["--store-quota", "3MiB"]);
    let mut states = Vec::new();
    for round in 0..60 {
        side_by_side(4, |writer| {
            let mut dice = Dice((round * 4 + writer) as u64);
            let mut command = desk.tidegate(&["cap", "--max-saved-bytes", dice.pick(&["100KiB", "1MiB"])]);
            let mut child = command.args(quota).args(["--max-output-bytes", "20KiB"]).spawn().unwrap();
            // The pipe paces us, so the kill finds it at work however loaded the machine is.
            let sent = dice.below(3 * text.len()).min(text.len());
            child.stdin.as_mut().unwrap().write_all(&text.as_bytes()[..sent]).unwrap();
            let _still_open = child.stdin.take().filter(|_| sent < text.len());
            if dice.below(8) > 0 || sent < text.len() {
                dice.pause(40_000);
                signal(&child, Signal::KILL);
            }
            let output = finish(child);
            assert!(output.stderr.is_empty(), "{output:?}");
        });
        assert!(desk.stored_bytes() <= 3 << 20);
        for (id, state) in desk.saved() {
            assert_eq!(desk.check_saved(&id, &text), Some(state == SaveState::Whole), "{id}: {state:?}");
            states.push(state);
        }
    }
    assert!(
        [SaveState::Whole, SaveState::Partial, SaveState::Interrupted]
            .iter()
            .all(|state| states.contains(state))
    );

    // What the dead had reserved is free again.
    let large = rows(2, 50_000);
    assert_eq!(desk.check(&desk.cap(&large, &quota), &large), "whole");
    assert!(finish(desk.tidegate(&["purge"]).spawn().unwrap()).status.success());
    assert_eq!(desk.stored_bytes(), 0);
}

#[test]
fn a_command_that_is_cancelled_at_any_moment_leaves_no_process() {
    let desk = Desk::new();
    let family = "for child in 1 2 3; do sleep 200 & (trap '' TERM INT HUP; sleep 200) & setsid sleep 200 & done; wait";
    side_by_side(4, |seed| {
        let mut dice = Dice(seed as u64);
        for _ in 0..12 {
            let child = desk.tidegate(&["run", "--kill-grace", "50ms", "-c", family]).spawn().unwrap();
            dice.pause(200_000);
            signal(&child, dice.pick(&[Signal::TERM, Signal::HUP]));
            assert!(!finish(child).status.success());
        }
    });
    wait_until("no process is left", || desk.processes() == 0);
}

#[test]
fn a_tree_of_workers_that_is_stopped_at_any_moment_leaves_a_log_and_if_it_can_a_report() {
    side_by_side(16, |seed| {
        let (desk, mut dice, (asked, requests)) = (Desk::new(), Dice(seed as u64), mpsc::channel());
        let server = Scripted::serve(move |request| {
            let _ = asked.send(());
            match request.task.contains("Lead") {
                _ if !request.may_call => Step::say("The report."),
                true => Step::calls("spawn", vec![json!({"task": "Help.", "budget": 40_000}); 3]),
                false if request.turn < 2 => Step::call("exec", json!({"cmd": "seq 3000"})),
                false => Step::say("Done."),
            }
        });
        let server = server.unwrap();
        let mut agent = desk.tidegate(&["agent", "--api", "openai-chat", "--model", "m", "--json"]);
        agent.args(["--base-url", &server.url(), "--allow", "exec", "--budget", "900k", "Lead."]);
        let child = agent.spawn().unwrap();
        (0..=dice.below(14)).for_each(|_| requests.recv_timeout(PATIENCE).unwrap());
        std::thread::sleep(Duration::from_micros(dice.below(5000) as u64));
        signal(&child, [Signal::KILL, Signal::TERM][seed % 2]);
        let output = finish(child);
        if seed % 2 == 1 {
            let outcome: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            assert!(outcome["status"] == "cancelled" && outcome["report"] != "", "{outcome}");
            assert!(outcome["tokens_spent"].as_u64().unwrap() <= 900_000, "{outcome}");
        }
        let report = finish(desk.tidegate(&["report"]).spawn().unwrap());
        assert!(report.status.success() && report.stderr.is_empty(), "{report:?}");
        let numbers: String = (1..=3000).map(|number| format!("{number}\n")).collect();
        desk.saved().iter().for_each(|(id, _)| _ = desk.check_saved(id, &numbers));
        wait_until("no process is left", || desk.processes() == 0);
    });
}

#[test]
fn a_job_that_is_just_exiting_is_not_said_to_be_running() {
    let desk = Desk::new();
    side_by_side(8, |_| {
        for _ in 0..25 {
            let mut run =
                desk.tidegate(&["run", "--json", "--drain", "3min", "-c", "(sleep 0.01; echo late) &"]);
            assert_eq!(json(finish(run.spawn().unwrap()))["stderr"], "");
        }
    });
}
