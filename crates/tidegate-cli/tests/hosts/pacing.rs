//! Turns, windows and warnings.

use serde_json::{Value, json};

use crate::machine::*;
use crate::play::{context, reply};

/// Lines that are all unlike, so that a cut has no reason to stay far under its cap.
pub const FLOOD: &str =
    "for n in $(seq 900); do echo \"error $n: $RANDOM.$RANDOM/$RANDOM-$RANDOM failed at $RANDOM\"; done";
/// Some 3,500 tokens.
pub const ORDINARY: &str = "seq -f 'line %g of a small file' 440";

#[test]
fn twelve_floods_share_a_turn_and_the_next_turn_starts_afresh() {
    for host in BOUNDING {
        let machine = Machine::with(host);
        machine.begin_turn(host, "first", 20_000, 12);
        let sizes: Vec<_> = std::thread::scope(|scope| {
            let machine = &machine;
            let run = |n: u32| {
                scope.spawn(move || tokens(&machine.run(host, &format!("{FLOOD}; exit {}", n % 2 * 2))))
            };
            (0..12).map(run).collect::<Vec<_>>().into_iter().map(|call| call.join().unwrap()).collect()
        });
        assert!(
            sizes.iter().sum::<u64>() <= 31_000 && sizes.iter().all(|&size| size > 100),
            "{host}: {sizes:?}"
        );

        machine.begin_turn(host, "second", 50_000, 1);
        assert!(!machine.run(host, ORDINARY).contains(NOTICE), "{host}");
    }
}

#[test]
fn ordinary_results_stay_whole_until_they_flood_the_turn_however_full_the_window() {
    for host in BOUNDING {
        let machine = Machine::with(host);
        machine.begin_turn(host, "first", 190_000, 10);
        let cut: Vec<_> = (0..10).map(|_| machine.run(host, ORDINARY).contains(NOTICE)).collect();
        assert_eq!(cut, [[false; 8].as_slice(), &[true; 2]].concat(), "{host}");
    }
}

#[test]
fn a_read_counts_towards_the_turn() {
    let machine = Machine::with("pi");
    machine.begin_turn("pi", "first", 20_000, 2);
    let read = json!({"hook_event_name": "PostToolUse", "tool_name": "read", "tool_response": "word ".repeat(29_000)});
    assert_eq!(machine.hook("pi", &read), Value::Null);
    assert!(machine.run("pi", &format!("{ORDINARY}; {ORDINARY}")).contains(NOTICE));
}

#[test]
fn reads_leave_room_for_a_short_command() {
    let machine = Machine::with("pi");
    machine.begin_turn("pi", "first", 20_000, 2);
    let read = json!({"hook_event_name": "PostToolUse", "tool_name": "read", "tool_response": "word ".repeat(50_000)});
    assert_eq!(machine.hook("pi", &read), Value::Null);
    assert!(!machine.run("pi", "seq 600").contains(NOTICE));
}

#[test]
fn without_turns_results_are_not_starved() {
    let machine = Machine::with("pi");
    (0..10).for_each(|_| assert!(!machine.run("pi", ORDINARY).contains(NOTICE)));
}

#[test]
fn the_warning_comes_once_before_the_host_compacts_and_again_after() {
    let cases = [
        ("claude", "{}", 367_000),
        ("claude", r#"{"autoCompactWindow": 200000}"#, 167_000),
        ("gemini", "{}", 524_288),
        ("gemini", r#"{"model": {"compressionThreshold": 0.25}}"#, 262_144),
        ("pi", r#"{"compaction": {"reserveTokens": 50000}}"#, 150_000),
        ("codex", "{}", 258_400),
    ];
    for (host, settings, window) in cases {
        let machine = Machine::with(host);
        machine.write(&format!("project/.{host}/settings.json"), settings);
        let warned = [50, 76, 80, 10, 90].map(|percent| {
            machine.begin_turn(host, &percent.to_string(), window * percent / 100, 1);
            let told = match host {
                "codex" => {
                    context(&machine.hook(host, &recorded(host)["after"])).unwrap_or_default().to_owned()
                }
                _ => machine.run(host, if percent == 90 { "seq 30000" } else { "echo hi" }),
            };
            told.contains(&format!("of {} context tokens left", tidegate::Grouped(window)))
        });
        assert_eq!(warned, [false, true, false, false, true], "{host}");
    }
}

#[test]
fn a_sub_agent_has_a_window_of_its_own() {
    let machine = Machine::with("claude");
    machine.begin_turn("claude", "main", 20_000, 1);
    machine.write("chats/talk/subagents/agent-a1.jsonl", &reply("claude", "sub", 362_000, 1));
    let text = machine.run_in_claude(&format!("{FLOOD}; exit 2"), &"a1".into());
    assert!(tokens(&text) < 600 && text.contains("of 367,000 context tokens left"), "{text}");
    assert_eq!(machine.run("claude", "echo hi"), "hi\n");
}

#[test]
fn a_transcript_that_lags_is_made_up_for() {
    let machine = Machine::with("claude");
    machine.begin_turn("claude", "first", 272_000, 1);
    assert_eq!(machine.run("claude", "echo hi"), "hi\n");
    machine.hook("claude", &json!({"hook_event_name": "PostToolUse", "tool_name": "Grep", "tool_response": "word ".repeat(1000)}));
    assert_eq!(machine.hook("claude", &recorded("claude")["batch"]), Value::Null);
    assert!(machine.run("claude", "seq 1000").contains("[tidegate budget:"));
}

#[test]
fn report_counts_what_was_produced_shown_and_recalled() {
    for (host, ending) in [("pi", ""), ("claude", "; exit 2")] {
        let machine = Machine::with(host);
        let shown = machine.run(host, &format!("seq 100000{ending}")) + &machine.run(host, "echo hi");
        machine.run(host, &format!("{} --lines 5:6", recall_in(&shown)));
        let report = machine.succeed(&["report"]).replace(',', "");
        let row: Vec<_> = report.lines().last().unwrap().split_whitespace().collect();
        assert_eq!(row[1..], ["2", "1", "588898", &shown.len().to_string(), "1", "4"], "{host}");
    }
}
