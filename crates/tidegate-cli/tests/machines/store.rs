//! The shared store while it works.

use std::fs;
use std::time::Duration;

use serde_json::json;
use tidegate_agent::scripted::{Scripted, Step};

use crate::bucket::{Bucket, given, id_in};
use crate::relay::Relay;
use crate::session::Session;

const PART: u64 = 2 << 20;

#[test]
#[ignore = "needs .ci/servers"]
fn what_one_machine_cut_another_recalls_at_once() {
    let bucket = Bucket::new();
    let (here, there) = (bucket.machine(), bucket.machine());
    for size in [60_000, 65_536, PART - 1, PART, PART + 1, 3 * PART, 3 * PART + 70_000] {
        let text = format!("seq 2000000 | head -c {size}");
        there.recalls(&here.share(&text), &text);
    }
    assert_eq!(there.run("tidegate saved").matches(" whole ").count(), 7);
}

#[test]
#[ignore = "needs .ci/servers"]
fn every_selector_gives_the_same_answer_on_both_machines() {
    let selectors = [
        "",
        "--head 3 -n",
        "--tail 3 -n",
        "--tail 900000",
        "--lines 1:1",
        "--lines 12773:12776 -n",
        "--lines 315464:315467",
        "--lines 200000:",
        "--lines 399990:400020 --raw",
        "--lines 99999999",
        "--bytes 65535:65540",
        "--bytes 65536:65537 --raw",
        "--bytes 131073:131079",
        "--bytes 2097150:2097160",
        "--bytes 100000:3000000",
        "--grep 77777 -C 1",
        "--lines 300000:310000 --grep 999$",
    ];
    let outputs = [
        ("seq 600000", "256MiB"),
        ("seq 900000", "4MiB"),
        ("seq 500000 | sed 's/$/é/' | tr -d '\\n'", "256MiB"),
        ("seq 200000 | iconv -t UTF-16", "256MiB"),
    ];
    let bucket = Bucket::new();
    for (text, most) in outputs {
        let (here, there) = (bucket.machine().with("TIDEGATE_MAX_SAVED_BYTES", most), bucket.machine());
        let id = here.share(text);
        for selector in selectors {
            let recall = format!("tidegate recall {id} --max-output-tokens 1000 {selector} 2>&1; echo $?");
            assert_eq!(here.run(&recall), there.run(&recall), "{text}: {selector}");
        }
    }
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_range_fetches_little_and_what_fits_makes_no_call() {
    let (bucket, relay) = (Bucket::new(), Relay::start());
    let there = bucket.machine().with("AWS_ENDPOINT_URL", &relay.url);
    there.run("tidegate run -- seq 100; seq 1000 | tidegate cap; tidegate list");
    assert_eq!(relay.connections(), 0);

    let id = bucket.machine().share("seq 3000000");
    for (selector, first, most) in [
        ("--lines 1500000:1500002", "1500000\n", 200_000),
        ("--tail 1", "3000000\n", 200_000),
        ("--head 1", "1\n", 200_000),
        ("--bytes 14888896:14888904", "2000001\n", 200_000),
        ("--lines 1000:", "[tidegate truncated", 700_000),
    ] {
        assert!(there.run(&format!("tidegate recall {id} {selector}")).starts_with(first), "{selector}");
        let downloaded = relay.downloaded();
        assert!(downloaded < most, "{selector}: {downloaded}");
    }
    assert!(there.run(&format!("tidegate recall {id} --grep '^2999999$'")).contains("2999999:2999999"));
    assert!((22_888_896..23_000_000).contains(&relay.downloaded()));
}

#[test]
#[ignore = "needs .ci/servers"]
fn the_flag_and_the_settings_file_name_the_store_too_and_no_folder_is_needed() {
    let bucket = Bucket::new();
    let here = bucket.machine().with("TIDEGATE_STORE", "").with("TIDEGATE_CONFIG", "settings.toml");
    let by_flag = here.run(&format!("tidegate run --store {} -- seq 50000", bucket.url()));
    fs::write(here.path("settings.toml"), format!("store = \"{}\"", bucket.url())).unwrap();
    let by_file = here.run("tidegate run -- seq 50000");
    let without_folder = here.run("TIDEGATE_HOME=settings.toml/none tidegate run -- seq 50000");
    for result in [by_flag, by_file, without_folder] {
        bucket.machine().recalls(id_in(&result), "seq 50000");
    }
    assert!(here.run("tidegate doctor").contains("writing, reading, listing and deleting work"));
    assert_eq!(bucket.keys().len(), 3);
}

#[test]
#[ignore = "needs .ci/servers"]
fn the_server_the_proxy_and_a_hook_use_it() {
    let bucket = Bucket::new();
    let (here, there) = (bucket.machine(), bucket.machine());
    let open = |command| Session::open(command, "test", "2025-06-18").0;
    let server = "tidegate mcp --allow exec";
    let whole = "tidegate proxy -- tidegate mcp --allow exec --store local --max-output-tokens 25000";
    for command in [server, whole] {
        let result = open(here.shell(command)).call("exec", &json!({"cmd": "seq 6000"}));
        let recalled =
            open(there.shell(server)).call("recall", &json!({"id": id_in(&result), "grep": "^3333$"}));
        assert!(recalled.contains(":3333"), "{command}: {recalled}");
    }
    let flood: String = (0..9000).map(|n| format!("{n}\n")).collect();
    let payload = json!({
        "hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "mcp__db__query", "tool_use_id": "t",
        "tool_input": {}, "tool_response": [{"type": "text", "text": flood}],
    });
    fs::write(here.path("payload"), payload.to_string()).unwrap();
    there.recalls(id_in(&here.run("tidegate hook claude <payload")), "seq 0 8999");
}

#[test]
#[ignore = "needs .ci/servers"]
fn the_gateway_uses_it() {
    let bucket = Bucket::new();
    let model = Scripted::serve(|request| match request.turn {
        0 => Step::call("exec", json!({"cmd": "seq 2000"})),
        _ => Step::say(request.last()),
    })
    .unwrap();
    // The agent itself cuts nothing.
    let agent = "tidegate agent --store local --api openai-chat --model m --allow exec --quiet task";
    let report = bucket.machine().run(&format!(
        "tidegate gateway --upstream {} --max-output-tokens 300 -- sh -c '{agent} --base-url $OPENAI_BASE_URL'",
        model.url()
    ));
    let recalled = bucket.machine().run(&format!("tidegate recall {} --grep '^1234$'", id_in(&report)));
    assert!(recalled.contains(":1234"), "{recalled}");
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_worker_uses_it_and_its_commands_get_no_key() {
    let (bucket, secret) = (Bucket::new(), given("TEST_S3_SECRET"));
    let here = bucket.machine().with("A_COPY", &secret).with("TIDEGATE_LOG", "trace");
    fs::write(here.path("notes"), &secret).unwrap();
    let look = "env >seen; cat /proc/$PPID/environ >>seen; cat notes; seq 50000";
    let model = Scripted::serve(move |request| match request.turn {
        0 => Step::call("exec", json!({"cmd": look})),
        _ => Step::say(request.last()),
    })
    .unwrap();
    let flags = "--api openai-chat --model m --allow exec --check 'env >>seen' --quiet";
    let report = here.run(&format!("exec tidegate agent {flags} --base-url {} task 2>log", model.url()));
    let saved = bucket.machine().run(&format!("tidegate recall {} --head 2", id_in(&report)));
    assert_eq!(saved, "[tidegate hid a key]1\n2\n");
    let seen = here.run("cat seen log store/runs/* store/transcripts/*") + &report;
    assert!(
        seen.contains("AWS_ENDPOINT_URL") && !seen.contains(&secret) && !seen.contains(&given("TEST_S3_KEY"))
    );
}

#[test]
#[ignore = "needs .ci/servers"]
fn purge_and_expiry_touch_only_our_objects() {
    let bucket = Bucket::new();
    let foreign = [
        "-other/tidegate-outputs/kf3xm9qa2dz7w.part-000000",
        "/kf3xm9qa2dz7w",
        "/tidegate-outputs/deeper/kf3xm9qa2dz7w.part-000000",
        "/tidegate-outputs/kf3xm9qa2dz7w",
        "/tidegate-outputs/kf3xm9qa2dz7w.part-1",
        "/tidegate-outputs/notes.txt",
        "/tidegate-outputs/zf3xm9qa2dz7w.part-000000",
    ];
    // The last one stands for a part of a command that still runs.
    foreign.iter().for_each(|key| bucket.put(key, &"someone else's ".repeat(9)));
    let (here, there) = (bucket.machine().with("TIDEGATE_STORE_KEEP", "1s"), bucket.machine());

    let old = here.share("seq 500000");
    std::thread::sleep(Duration::from_millis(2200));
    assert!(there.failure(&format!("tidegate recall {old} --store-keep 1s")).contains("expired"));
    there.recalls(&old, "seq 500000");
    let new = here.share("seq 50000");
    assert!(!bucket.keys().concat().contains(&old));

    let (large, own) = (bucket.machine().share("seq 500000"), there.share("seq 50000"));
    assert!(there.run(&format!("tidegate purge {new}")).starts_with("deleted 1 saved output"));
    assert!(there.failure(&format!("tidegate recall {new}")).contains("nothing is saved"));
    assert!([large, own].iter().all(|id| bucket.keys().concat().contains(id)));
    assert!(there.run("tidegate purge").starts_with("deleted 2 saved outputs"));
    assert_eq!(bucket.keys(), foreign);
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_damaged_or_newer_object_is_not_called_expired() {
    let bucket = Bucket::new();
    for (start, said) in [("nonsense", "damaged"), ("tidegate", "needs a newer tidegate")] {
        bucket.put("/tidegate-outputs/kf3xm9qa2dz7w", &start.repeat(9));
        assert!(bucket.machine().failure("tidegate recall kf3xm9qa2dz7w").contains(said));
    }
}
