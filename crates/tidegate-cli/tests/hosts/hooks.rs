//! Pacing, warnings and notices, on recorded payloads.

use std::process::Stdio;

use serde_json::{Value, json};
use tidegate::Tokenizer;

use crate::machine::*;

const FLOOD: &str = "seq -f 'row %g of a flood' 20000";

/// A recorded reply, as the transcript's lines, with other figures.
fn reply(host: &str, id: &str, used: u64, calls: usize) -> String {
    let mut reply = recorded(host)["reply"].clone();
    match host {
        "claude" => {
            reply["message"]["id"] = id.into();
            reply["message"]["usage"]["cache_read_input_tokens"] = (used - 12_412).into();
            return format!("{reply}\n").repeat(calls);
        }
        "gemini" => {
            (reply["id"], reply["tokens"]["total"]) = (id.into(), used.into());
            reply["toolCalls"] = vec![reply["toolCalls"][0].clone(); calls].into();
        }
        _ => {
            (reply["payload"]["response_id"], reply["payload"]["usage"]["total_tokens"]) =
                (id.into(), used.into())
        }
    }
    recorded(host).get("started").into_iter().chain([&reply]).map(|record| format!("{record}\n")).collect()
}

/// The model replies with so many calls, and the host begins them.
fn begin_turn(machine: &Machine, host: &str, id: &str, used: u64, calls: usize) {
    if matches!(host, "pi" | "opencode") {
        machine.hook(
            host,
            &json!({"hook_event_name": "Turn", "turn": {"calls": calls, "used": used, "window": 1_000_000}}),
        );
    } else {
        machine.write("talk.jsonl", &reply(host, id, used, calls));
        (0..calls).for_each(|_| assert_eq!(machine.hook(host, &recorded(host)["before"]), Value::Null));
    }
}

fn tokens(host: &str, text: &str) -> u64 {
    let tokenizer = match host {
        "claude" => Tokenizer::Claude,
        "gemini" => Tokenizer::Gemini,
        _ => Tokenizer::O200k,
    };
    tokenizer.count(text).0
}

fn context(answer: &Value) -> Option<&str> {
    answer["hookSpecificOutput"]["additionalContext"].as_str()
}

#[test]
fn twelve_floods_share_a_turn_and_the_next_turn_starts_afresh() {
    for host in HOSTS {
        let machine = Machine::new();
        machine.succeed(&["init", host, "--bound-shell"]);
        begin_turn(&machine, host, "first", 20_000, 12);
        let floods: Vec<_> =
            (0..12).map(|_| machine.shell(host, FLOOD).stdout(Stdio::piped()).spawn().unwrap()).collect();
        let sizes: Vec<_> = floods
            .into_iter()
            .map(|flood| tokens(host, &stdout(&flood.wait_with_output().unwrap())))
            .collect();
        assert!((20_000..=31_000).contains(&sizes.iter().sum::<u64>()), "{host}: {sizes:?}");
        assert!(sizes.iter().all(|&size| size > 500), "{host}: {sizes:?}");
        assert_eq!(machine.run(host, "echo small"), "small\n");

        begin_turn(&machine, host, "second", 50_000, 1);
        assert!(tokens(host, &machine.run(host, FLOOD)) > 8000, "{host}");
    }
}

#[test]
fn without_hooks_results_are_not_starved() {
    let machine = Machine::with("claude");
    (0..5).for_each(|_| assert!(tokens("claude", &machine.run("claude", FLOOD)) > 8000));
}

#[test]
fn a_filling_window_warns_once_and_again_after_compaction() {
    for (host, window) in [("claude", 1_000_000), ("gemini", 1_048_576), ("codex", 258_400)] {
        let machine = Machine::with(host);
        let warned = [50, 76, 80, 10, 90].map(|percent| {
            begin_turn(&machine, host, &percent.to_string(), window * percent / 100, 1);
            context(&machine.hook(host, &recorded(host)["after"]))
                .is_some_and(|text| text.starts_with("[tidegate budget:"))
        });
        assert_eq!(warned, [false, true, false, false, true], "{host}");
    }
}

#[test]
fn a_sub_agent_has_a_window_of_its_own() {
    let (machine, claude) = (Machine::with("claude"), recorded("claude"));
    begin_turn(&machine, "claude", "main", 20_000, 1);
    let (mut before, mut failure) = (claude["sub_agent"].clone(), claude["failure"].clone());
    machine.write(
        &format!("talk/subagents/agent-{}.jsonl", before["agent_id"].as_str().unwrap()),
        &reply("claude", "sub", 994_000, 1),
    );
    let own = format!("{FLOOD} # it's the sub-agent's\n");
    before["tool_input"]["command"] = own.as_str().into();
    machine.hook("claude", &before);
    assert!((500..=1000).contains(&tokens("claude", &machine.run("claude", &own))));
    assert!(tokens("claude", &machine.run("claude", FLOOD)) > 8000);

    assert_eq!(machine.hook("claude", &claude["failure"]), Value::Null);
    failure["agent_id"] = before["agent_id"].clone();
    assert!(context(&machine.hook("claude", &failure)).unwrap().contains("of 1,000,000 context tokens left"));
}

#[test]
fn a_transcript_that_lags_is_made_up_for() {
    let (machine, claude) = (Machine::with("claude"), recorded("claude"));
    begin_turn(&machine, "claude", "first", 745_000, 1);
    machine.run("claude", FLOOD);
    assert_eq!(machine.hook("claude", &claude["batch"]), Value::Null);
    machine.hook("claude", &claude["before"]);
    assert!(context(&machine.hook("claude", &claude["after"])).is_some());
    assert!(tokens("claude", &machine.run("claude", FLOOD)) > 8000);
}

#[test]
fn a_long_read_keeps_its_first_lines_and_the_notice_holds_none_of_them() {
    let (machine, mut read) = (Machine::with("claude"), recorded("claude")["read"].clone());
    assert_eq!(machine.hook("claude", &read), Value::Null);
    let content: String = (41..=5040).map(|n| format!("let secret_{n} = {n};\n")).collect();
    read["tool_response"]["file"] =
        json!({"filePath": "/a", "content": content, "numLines": 5000, "startLine": 41, "totalLines": 6000});
    let answer = machine.hook("claude", &read);
    let file = &answer["hookSpecificOutput"]["updatedToolOutput"]["file"];
    let (kept, count) = (file["content"].as_str().unwrap(), file["numLines"].as_u64().unwrap());
    assert!(content.starts_with(&format!("{kept}\n")) && kept.lines().count() as u64 == count && count > 300);
    assert_eq!((&file["startLine"], &file["totalLines"]), (&json!(41), &json!(6000)));
    let notice = context(&answer)
        .unwrap()
        .replace(&(40 + count).to_string(), "LAST")
        .replace(&(41 + count).to_string(), "NEXT");
    insta::assert_snapshot!(notice, @"[tidegate truncated: true | lines 41-LAST of the 5,000 that were read | search the file, or read on with offset NEXT]");
}

#[test]
fn an_mcp_result_is_cut_and_keeps_its_images() {
    let (machine, mut mcp) = (Machine::with("claude"), recorded("claude")["mcp"].clone());
    assert_eq!(machine.hook("claude", &mcp), Value::Null);
    let image = json!({"type": "image", "source": {"data": "AAAA"}});
    mcp["tool_response"] =
        json!([{"type": "text", "text": (1..9000).map(|n| format!("row {n}\n")).collect::<String>()}, image]);
    let answer = machine.hook("claude", &mcp);
    let blocks = &answer["hookSpecificOutput"]["updatedToolOutput"];
    let text = blocks[0]["text"].as_str().unwrap();
    assert!(text.starts_with(NOTICE) && tokens("claude", text) <= 10_000 && blocks[1] == image);
    assert_eq!(machine.run("claude", &format!("{} --lines 4000:4000", recall_in(text))), "row 4000\n");
}

#[test]
fn half_a_surrogate_pair_is_no_way_around_the_cap() {
    let (machine, mut mcp) = (Machine::with("claude"), recorded("claude")["mcp"].clone());
    mcp["tool_response"] = ("a flood\n".repeat(50_000) + "END").into();
    let payload = mcp.to_string().replace("END", r"\ude00 \\ud83d \ud83d\ud83d\ude00 \ud83d");
    let answer = machine.hook_bytes("claude", payload.as_bytes()).stdout;
    let answer: Value = serde_json::from_slice(&answer).unwrap();
    let text = answer["hookSpecificOutput"]["updatedToolOutput"][0]["text"].as_str().unwrap();
    assert!(text.starts_with(NOTICE) && text.ends_with("\u{fffd} \\ud83d \u{fffd}😀 \u{fffd}\n"), "{text}");
}

#[test]
fn codex_is_told_how_to_recall_only_what_it_cut() {
    let (machine, codex) = (Machine::with("codex"), recorded("codex"));
    assert_eq!(machine.run("codex", BURIED).lines().count(), 50_001);
    let notice = context(&machine.hook("codex", &codex["after_cut"])).unwrap().to_owned();
    let recall = recall_in(&notice);
    insta::assert_snapshot!(notice.replace(&recall, "RECALL"), @"[tidegate truncated: true | a command printed 1,127,819 bytes, more than Codex shows | RECALL --grep RE, --lines A:B]");
    assert!(machine.run("codex", &format!("{recall} --grep E0308")).contains("mismatched types"));

    let mut whole = codex["after"].clone();
    whole["tool_use_id"] = "call_1".into();
    machine.run("codex", "seq 1000");
    assert_eq!(machine.hook("codex", &whole), Value::Null);
}

#[test]
fn broken_input_gets_no_answer_and_blocks_nothing() {
    let mut machine = Machine::with("claude");
    let odd = br#"{"hook_event_name": "PostToolUse", "session_id": "../../x", "tool_name": "Read", "transcript_path": "/", "tool_response": {"type": "text", "file": 1}}"#;
    let mut large = recorded("claude")["mcp"].clone();
    large["tool_response"] = "word ".repeat(100_000).into();
    machine.env = vec![("TIDEGATE_MAX_MESSAGE_BYTES", "100KiB".into())];
    for input in [
        &b""[..],
        b"\xff{",
        b"[]",
        br#"{"session_id": 1}"#,
        odd,
        "[".repeat(50_000).as_bytes(),
        large.to_string().as_bytes(),
    ] {
        let output = machine.hook_bytes("claude", input);
        assert!(
            output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
    machine.write(".cache/tidegate/conversations/claude-talk.jsonl", "{\"torn\n\0\n");
    assert_eq!(machine.run("claude", "echo fine"), "fine\n");
}

#[test]
fn report_counts_what_was_produced_shown_and_recalled() {
    let machine = Machine::with("pi");
    let shown = machine.run("pi", "seq 100000") + &machine.run("pi", "echo hi");
    machine.run("pi", &format!("{} --lines 5:6", recall_in(&shown)));
    let report = machine.succeed(&["report"]).replace(',', "");
    let row: Vec<_> = report.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row, ["pi-talk", "2", "1", "588898", &shown.len().to_string(), "1", "4"]);
}
