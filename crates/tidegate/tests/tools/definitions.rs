use std::time::{Duration, Instant};

use insta::assert_snapshot;
use serde_json::json;
use tidegate::tools::{Allow, Toolbox};
use tidegate::{Limits, Tokens};

use crate::{Project, id, tokens};

#[test]
fn what_a_model_is_told() {
    assert_snapshot!(serde_json::to_string_pretty(&Project::new().tools.definitions()).unwrap());
}

#[test]
fn only_reading_is_offered_unless_more_is_allowed() {
    let mut project = Project::new();
    let names = |tools: &Toolbox| {
        tools.definitions().iter().map(|tool| tool.name.clone()).collect::<Vec<_>>().join(" ")
    };
    project.tools = Toolbox::new(project.tools.gate().clone(), project.tools.roots().clone());
    assert_eq!(names(&project.tools), "read search list recall");
    assert!(project.tools.definitions().iter().all(|tool| tool.annotations.read_only));
    assert!(project.error("exec", json!({"cmd": "touch a"})).contains("not allowed"));
    assert!(project.error("write", json!({"path": "a", "content": ""})).contains("not allowed"));
    assert!(!project.path("a").exists());
    assert_eq!(
        names(&project.tools.clone().allow("Write".parse().unwrap())),
        "read search list recall edit write"
    );
    assert_eq!(
        names(&project.tools.clone().allow("exec".parse().unwrap())),
        "read search list recall exec wait"
    );
    assert_eq!("exec, write".parse(), Ok(Allow::ALL));
    assert!("exec,edit".parse::<Allow>().unwrap_err().to_string().contains("`edit`"));
}

#[test]
fn bad_arguments_get_a_short_error() {
    let project = Project::new();
    let calls = [
        ("cat", json!({})),
        ("read", json!(["a"])),
        ("read", json!({})),
        ("read", json!({"path": 7})),
        ("read", json!({"path": "a", "offset": 7})),
        ("read", json!({"path": "a", "max_output_tokens": "many"})),
        ("read", json!({"path": "a\0b"})),
        ("exec", json!({"cmd": ["ls", "-l"]})),
        ("exec", json!({"cmd": "ls", "yield_time_ms": -1})),
        ("recall", json!({"id": "../../a"})),
    ];
    assert_snapshot!(calls.map(|(tool, call)| project.error(tool, call)).concat());

    let huge = "é(".repeat(1 << 19);
    project.file("a.rs", "fn a() {}\n");
    for tool in project.tools.definitions() {
        let required = tool.schema.get("required").and_then(|names| names.as_array()).into_iter().flatten();
        let base: serde_json::Map<_, _> =
            required.map(|name| (name.as_str().unwrap().into(), "a.rs".into())).collect();
        let names = tool.schema["properties"].as_object().unwrap().keys().chain([&huge]);
        for name in names.filter(|name| *name != "content") {
            let mut call = base.clone();
            call.insert(name.clone(), huge.clone().into());
            let error = project.error(&tool.name, call.into());
            assert!(error.len() < 500, "{} {name:.20}: {error:.600}", tool.name);
        }
    }
}

/// A project with these limits, whose description of `tool` holds `sentence`.
#[track_caller]
fn promising(limits: &[(&str, &str)], tool: &str, sentence: &str) -> Project {
    let project = Project::with(limits);
    let definition = project.tools.definitions().into_iter().find(|known| known.name == tool).unwrap();
    let told = serde_json::to_string(&definition).unwrap();
    assert!(told.contains(sentence), "{told}");
    project
}

#[test]
fn every_tool_keeps_the_cap_that_it_states() {
    let limits = [("max_output_tokens", "300"), ("token_ceiling", "900")];
    for tool in Project::new().tools.names() {
        promising(&limits, tool, "Default 300, at most 900.");
    }
    let mut project = Project::with(&limits);
    for n in 0..500 {
        project.file(&format!("file{n}.txt"), (0..500).map(|n| format!("row {n}\n")).collect::<String>());
    }
    let saved = project.ok("exec", json!({"cmd": "seq 9999"}));
    for (tool, mut call) in [
        ("read", json!({"path": "file1.txt"})),
        ("search", json!({"pattern": "row 7$"})),
        ("list", json!({})),
        ("recall", json!({"id": id(&saved)})),
        ("exec", json!({"cmd": "seq 9999"})),
    ] {
        for (asked, cap) in [(json!(null), 300), (json!(600.0), 600), (json!(99_999), 900)] {
            call["max_output_tokens"] = asked;
            let used = tokens(&project.ok(tool, call.clone()));
            assert!((cap * 2 / 3..=cap).contains(&used), "{tool} used {used} of {cap}");
        }
    }
    project.tools =
        project.tools.limit("list", Limits { max_output_tokens: Tokens(150), ..Limits::default() });
    assert!(tokens(&project.ok("list", json!({}))) <= 150);
}

#[test]
fn the_file_tools_keep_the_limits_that_they_state() {
    let project = promising(&[("max_outline_tokens", "400")], "read", "outline, in at most 400 tokens");
    project.file("big.rs", crate::outlines::large_source());
    assert!((300..=400).contains(&tokens(&project.ok("read", json!({"path": "big.rs"})))));

    let project = promising(&[("match_window", "20")], "search", "20 bytes around the match");
    project.file("a", format!("{0}12{0}", "x".repeat(99)));
    assert!(project.ok("search", json!({"pattern": "12"})).contains("]xxxxxxxxx12xxxxxxxxx["));

    let project = promising(&[("max_edit_bytes", "3")], "edit", "a file of up to 3 bytes");
    project.file("a", "abc");
    project.ok("edit", json!({"path": "a", "old": "b", "new": "bb"}));
    project.error("edit", json!({"path": "a", "old": "a", "new": "z"}));

    let project = promising(&[("store_keep", "50ms")], "recall", "kept for up to 50 ms after its last use");
    let saved = project.ok("exec", json!({"cmd": "seq 99999"}));
    std::thread::sleep(Duration::from_millis(100));
    assert!(project.error("recall", json!({"id": id(&saved)})).contains("expired"));
}

#[test]
fn commands_keep_the_limits_that_they_state() {
    let project = promising(&[("max_stream_bytes", "1KiB")], "exec", "at most 1 KiB a stream");
    let result = project.call("exec", json!({"cmd": "seq 900; seq 900 >&2"})).render();
    assert!([result.stdout(), result.stderr()].iter().all(|stream| (500..=1024).contains(&stream.len())));

    let limits = [("yield_time", "200ms"), ("wait_time", "300ms"), ("max_jobs", "1")];
    promising(&limits, "exec", "After 200 ms a command goes on as a job: use wait. At most 1 run at once.");
    let project = promising(&limits, "wait", "or 300 ms pass");
    for (tool, call, least) in [("exec", json!({"cmd": "sleep 20"}), 200), ("wait", json!({"job": "1"}), 300)]
    {
        let start = Instant::now();
        assert!(project.ok(tool, call).contains("job 1 is still running"));
        assert!(start.elapsed() >= Duration::from_millis(least));
    }
    assert!(project.error("exec", json!({"cmd": "true"})).contains("max_jobs"));

    let project = promising(&[("timeout", "100ms")], "exec", "stopped after 100 ms");
    assert!(project.error("exec", json!({"cmd": "sleep 600"})).contains("timed out after 100 ms"));

    let project =
        promising(&[("timeout", "0"), ("max_command_bytes", "1MiB")], "exec", "stopped at 1 MiB of output");
    assert!(project.error("exec", json!({"cmd": "yes"})).contains("stopped for printing over 1 MiB"));
}
