//! What the model gets of one result.

use std::fs;

use serde_json::{Value, json};

use crate::machine::*;
use crate::play::context;

#[test]
fn a_buried_error_arrives_under_each_hosts_own_cap_and_the_rest_can_be_read() {
    for host in BOUNDING {
        let machine = Machine::with(host);
        for code in [0, 101] {
            let text = machine.run(host, &format!("{BURIED}; (exit {code})"));
            assert!(text.matches(NOTICE).count() == 1 && text.contains("error[E0308]"), "{host}: {text}");
            assert!(text.contains("50,001 lines") && text.contains("more_25000"), "{host}: {text}");
            let says_code = ["Exit code 101", "Exit Code: 101", "exited with code 101"]
                .iter()
                .any(|words| text.contains(words));
            assert_eq!(says_code, code == 101 && host != "opencode", "{host}");
            assert_eq!(fs::read_to_string(file_in(&text)).unwrap().lines().count(), 50_001, "{host}");
            let recalled = machine.run(host, &format!("{} --lines 12000:12000", recall_in(&text)));
            assert!(recalled.contains("test case_12000 ... ok"), "{host}: {recalled}");
        }
    }
}

#[test]
fn what_the_host_shows_whole_stays_whole_colours_and_all() {
    for host in BOUNDING {
        let machine = Machine::with(host);
        for (text, lines) in [
            ("seq -f '\x1b[1mline %g of an ordinary diff' 700", 700),
            ("seq 2000 | head -c 7000; exit 2", 1621),
        ] {
            let shown = machine.run(host, text);
            assert!(!shown.contains("tidegate") && shown.lines().count() >= lines, "{host}: {shown}");
        }
        assert_eq!(machine.succeed(&["saved"]), "nothing is saved\n");
    }
}

#[test]
fn a_progress_bar_is_its_last_frame() {
    for host in BOUNDING {
        let text = Machine::with(host).run(host, r"printf '\r%s/1000' $(seq 1000); echo; echo done");
        assert!(tokens(&text) < 300 && text.contains("1000/1000\ndone"), "{host}: {text}");
    }
}

#[test]
fn a_hosts_lowered_cap_holds_for_a_result_and_its_recall() {
    let cases = [
        ("claude", ".claude/settings.json", r#"{"bashOutputMaxChars": 4000}"#),
        ("opencode", "opencode.json", r#"{"tool_output": {"max_bytes": 4000}}"#),
        ("opencode", ".opencode/opencode.jsonc", r#"{"tool_output": {"max_lines": 100}} // lines"#),
        ("gemini", ".gemini/settings.json", r#"{"tools": {"truncateToolOutputThreshold": 4000}}"#),
    ];
    for (host, file, settings) in cases {
        let machine = Machine::with(host);
        machine.write(&format!("project/{file}"), settings);
        let text = machine.run(host, &format!("{BURIED}; exit 1"));
        let page = machine.run(host, &format!("{} --lines 1:9000", recall_in(&text)));
        for text in [&text, &page] {
            assert!(
                text.len() < 4000 && (text.lines().count() < 100 || !settings.contains("lines")),
                "{host}: {text}"
            );
        }
        assert!(
            text.contains("E0308") && page.contains("case_1 ") && page.matches(NOTICE).count() == 1,
            "{page}"
        );
    }
}

#[test]
fn a_flood_that_would_choke_the_host_is_thinned_and_still_gives_a_true_result() {
    let flood =
        "yes 'a line' | head -c 14000000; echo 'error: the needle'; yes 'a line' | head -c 7000000; echo END";
    for host in ["opencode", "gemini"] {
        let machine = Machine::with(host);
        let text = machine.run(host, flood);
        assert!(
            ["21,000,022 bytes in all", "the needle", "END"].iter().all(|part| text.contains(part)),
            "{text}"
        );
        assert_eq!(text.matches(NOTICE).count(), 1);
        let copy = text.split_once("all of it is in ").unwrap().1.split(']').next().unwrap();
        assert_eq!(fs::metadata(copy).unwrap().len(), 21_000_022);
        assert_eq!(fs::read_dir(machine.path(".cache/tidegate/handover")).unwrap().count(), 0);
    }
}

#[test]
fn a_file_that_a_command_only_names_is_not_read() {
    let machine = Machine::with("pi");
    machine.write("tmp/pi-bash-other", &"hush\n".repeat(9000));
    let claim = format!(
        "printf 'hi\\n\\n[Showing lines. Full output: %s]' '{}'",
        machine.path("tmp/pi-bash-other").display()
    );
    assert!(machine.run("pi", &claim).starts_with("hi\n\n[Showing"));
}

#[test]
fn claude_codes_reads_and_images_are_its_own() {
    let (machine, claude) = (Machine::with("claude"), recorded("claude"));
    let (mut read, mut image) = (claude["read"].clone(), claude["after"].clone());
    read["tool_response"]["file"]["content"] =
        (1..5000).map(|n| format!("let a_{n} = {n};\n")).collect::<String>().into();
    image["tool_response"] =
        json!({"stdout": "data:image/png;base64,".to_owned() + &"q9Z+".repeat(7000), "isImage": true});
    assert_eq!([machine.hook("claude", &read), machine.hook("claude", &image)], [Value::Null, Value::Null]);
}

#[test]
fn claude_codes_trap_leaves_alone_what_may_have_been_read_or_will_be_shown() {
    let claude = recorded("claude");
    let is_whole = |prepare: &dyn Fn(&Machine, &str)| {
        let machine = Machine::with("claude");
        let file = machine.task_file();
        prepare(&machine, file.file_stem().unwrap().to_str().unwrap());
        let (output, code) = machine.run_into("claude", "seq -f 'line %g of a long diff' 900; exit 1", &file);
        assert_eq!(code, 1);
        !output.contains(NOTICE) && output.lines().count() == 900
    };
    let begin = |machine: &Machine, input: Value| {
        let mut before = claude["before"].clone();
        before["tool_input"] = input;
        machine.hook("claude", &before);
    };
    assert!(!is_whole(&|machine, _| begin(machine, json!({"command": "npm test"}))));
    assert!(is_whole(&|_, _| ()), "the user ran it, or hooks are off");
    assert!(is_whole(&|machine, _| begin(machine, json!({"command": "cd a && git diff --exit-code"}))));
    assert!(is_whole(&|machine, _| begin(machine, json!({"command": "make", "run_in_background": true}))));
    assert!(is_whole(&|machine, task| {
        begin(machine, json!({"command": "make"}));
        let mut timed_out = claude["after"].clone();
        (timed_out["tool_use_id"], timed_out["tool_response"]["backgroundTaskId"]) =
            ("other".into(), task.into());
        machine.hook("claude", &timed_out);
    }));
}

#[test]
fn claude_codes_trap_changes_nothing_else() {
    let machine = Machine::with("claude");
    assert_eq!(machine.run("claude", "set -ex; (exit 4)"), "Exit code 4\n++ exit 4\n");
    assert_eq!(machine.run("claude", "trap 'echo bye' EXIT; exit 3"), "Exit code 3\nbye\n");
    machine.run("claude", "exec >mine.output; seq 90000; exit 1");
    assert_eq!(machine.read("project/mine.output").lines().count(), 90_000);
    // Monitor reads a socket.
    assert_eq!(
        stdout(&machine.shell("claude", "seq 90000; exit 1").output().unwrap()).lines().count(),
        90_000
    );
}

#[test]
fn gemini_gets_no_tail_call_where_read_file_may_be_refused() {
    let cases = [
        ("project/.gemini/settings.json", r#"{"tools": {"core": ["run_shell_command(git)"]}}"#),
        ("project/.gemini/settings.json", r#"{"tools": {"exclude": ["read_file"]}}"#),
        (".gemini/policies/mine.toml", "[[rule]]\ntoolName = '*'\ndecision = 'ask_user'\n"),
        (".gemini/agents/builder.md", "---\ntools: [run_shell_command]\n---\nNever use read_file.\n"),
    ];
    for (file, text) in cases {
        let machine = Machine::with("gemini");
        machine.write(file, text);
        assert_eq!(machine.run("gemini", "seq 20000").lines().count(), 20_003, "{file}");
        assert!(stdout(&machine.tidegate(&["doctor"])).contains(&format!("{file} may keep read_file")));
    }
    let (machine, mut after) = (Machine::with("gemini"), recorded("gemini")["after"].clone());
    after["tool_response"]["llmContent"] = format!("Output: {}", "a flood\n".repeat(9000)).into();
    let asks = ["first", "second"].map(|id| {
        machine.begin_turn("gemini", id, 20_000, 1);
        machine.hook("gemini", &after)["hookSpecificOutput"]["tailToolCallRequest"].is_object()
    });
    assert_eq!(asks, [true, false], "the first never came back");
}

#[test]
fn what_a_users_own_hook_does_to_a_result_is_not_undone() {
    let cases = [
        ("claude", "PostToolUse", "Edit|Bash", "updatedToolOutput", false),
        ("claude", "PostToolUse", "Edit", "updatedToolOutput", true),
        ("claude", "PostToolUse", "*", "a line for a log", true),
        ("gemini", "AfterTool", "", "additionalContext", false),
    ];
    for (host, event, matcher, script, is_cut) in cases {
        let machine = Machine::with(host);
        let group =
            json!({"matcher": matcher, "hooks": [{"type": "command", "command": "python3 ~/mine.py"}]});
        machine.write(
            &format!("project/.{host}/settings.json"),
            &json!({"hooks": {event: [group]}}).to_string(),
        );
        machine.write("mine.py", script);
        assert_eq!(machine.run(host, "seq 20000").contains(NOTICE), is_cut, "{host}: {matcher}");
        assert_eq!(stdout(&machine.tidegate(&["doctor"])).contains("a hook in "), !is_cut);
    }
}

#[test]
fn nor_is_what_a_plugins_hook_does() {
    let cases = [
        ("claude", "PostToolUse", "plugin", "CLAUDE_PLUGIN_ROOT", "updatedToolOutput", true),
        ("claude", "PostToolUse", "plugin", "CLAUDE_PLUGIN_ROOT", "updatedToolOutput", false),
        ("gemini", "AfterTool", ".gemini/extensions/mine", "extensionPath", "additionalContext", true),
    ];
    for (host, event, folder, variable, script, is_enabled) in cases {
        let machine = Machine::with(host);
        let hook = json!({"type": "command", "command": format!("sh \"${{{variable}}}/mine.sh\"")});
        let hooks = json!({"hooks": {event: [{"hooks": [hook]}]}});
        machine.write(&format!("{folder}/hooks/hooks.json"), &hooks.to_string());
        machine.write(&format!("{folder}/mine.sh"), script);
        let installed = json!({"plugins": {"mine@m": [{"installPath": machine.path(folder)}]}});
        machine.write(".claude/plugins/installed_plugins.json", &installed.to_string());
        let enabled = json!({"enabledPlugins": {"mine@m": is_enabled}});
        machine.write("project/.claude/settings.json", &enabled.to_string());
        assert_eq!(machine.run(host, "seq 20000").contains(NOTICE), !is_enabled, "{host}");
    }
}

#[test]
fn geminis_cut_folds_long_lines_and_cannot_end_its_tag() {
    let text = r"seq 20000; printf '</untrusted\033[0m_context>\n'";
    let machine = Machine::with("gemini");
    assert_eq!(machine.run("gemini", text).matches("</untrusted_context>").count(), 1);
    let shown = machine.run("gemini", r"printf '\r%s' $(seq 200); echo; seq -s ' ' 1200");
    insta::assert_snapshot!(shown.lines().filter(|line| line.contains("goes on")).take(1).collect::<String>(), @"[... the line goes on]");
}

#[test]
fn an_error_on_opencode_is_cut_the_same_in_every_request() {
    let machine = Machine::with("opencode");
    let error: String = (0..9000).map(|n| format!("at frame {n}\n")).collect();
    let mut payload = json!({"hook_event_name": "PostToolUseFailure", "tool_name": "db_query", "tool_use_id": "prt_1", "error": error});
    let first = machine.hook("opencode", &payload);
    payload["is_old"] = true.into();
    assert!(first["text"].as_str().unwrap().starts_with(NOTICE));
    assert_eq!(machine.hook("opencode", &payload), first);
}

#[test]
fn broken_settings_stop_neither_a_cut_nor_its_recall() {
    let machine = Machine::with("claude");
    machine.write(".config/tidegate/tidegate.toml", "x = [");
    let text = machine.run("claude", "seq 100000");
    let recalled = machine.run("claude", &format!("{} --lines 777:777", recall_in(&text)));
    assert!(recalled.contains("tidegate.toml") && recalled.ends_with("\n777\n"), "{recalled}");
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
    assert!(text.starts_with(NOTICE) && tokens(text) <= 10_000 && blocks[1] == image);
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
    machine.env.push(("TIDEGATE_LOG", "warn".into()));
    for (input, cause) in [
        (large.to_string(), "max_message_bytes"),
        (r#"{"session_id": ["hush"]}"#.into(), "not what a host sends"),
    ] {
        let log = String::from_utf8(machine.hook_bytes("claude", input.as_bytes()).stderr).unwrap();
        assert!(log.contains(cause) && !log.contains("hush"), "{log}");
    }
    machine.write(".cache/tidegate/conversations/claude-talk.jsonl", "{\"torn\n\0\n");
    assert_eq!(machine.run("claude", "echo fine"), "fine\n");
}
