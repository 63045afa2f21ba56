//! Each limit that `[tools.shell]` accepts has an effect on a host's command.

use tidegate::{Limits, Scope};

use crate::machine::*;
use crate::pacing::ORDINARY;

/// A limit, a value, a command, and words that its result holds only under that value.
const CASES: [(&str, &str, &str, &str); 12] = [
    ("max_output_tokens", "1000", ORDINARY, NOTICE),
    ("max_output_bytes", "4000", ORDINARY, NOTICE),
    ("max_stream_bytes", "4000", ORDINARY, NOTICE),
    ("max_turn_tokens", "1000", ORDINARY, NOTICE),
    ("tokenizer", "claude", "seq -f 'line %g of a larger file' 1000", NOTICE),
    ("warn_at", "0.05", "echo hi", "[tidegate budget:"),
    ("context_window", "25000", "echo hi", "of 25,000 context tokens"),
    ("drain", "1ms", "sleep 1 & echo hi", "still running"),
    ("max_command_bytes", "100000", "seq 500000", "(max_command_bytes)"),
    ("max_saved_bytes", "0", "seq 50000", "nothing was saved"),
    ("store", "s3://bucket", "seq 50000", "| local: "),
    ("store_quota", "1", "seq 50000", "nothing was saved"),
];

fn machine_with(limit: Option<(&str, &str)>) -> Machine {
    let machine = Machine::with("opencode");
    let line = limit.map(|(name, value)| format!("{name} = '{value}'")).unwrap_or_default();
    machine.write(".config/tidegate/tidegate.toml", &format!("[tools.shell]\n{line}"));
    machine.begin_turn("opencode", "first", 20_000, 1);
    machine
}

#[test]
fn every_limit_of_the_shell_fires() {
    for (name, value, command, words) in CASES {
        let [without, with] =
            [None, Some((name, value))].map(|limit| machine_with(limit).run("opencode", command));
        assert!(with.contains(words) && !without.contains(words), "{name}: {with}");
    }
    let machine = machine_with(Some(("store_keep", "1ms")));
    machine.write(".cache/tidegate/conversations/pi-old.jsonl", "");
    std::fs::remove_file(machine.path(".cache/tidegate/conversations/opencode-talk.jsonl")).unwrap();
    machine.run("opencode", "sleep .05");
    assert!(!machine.path(".cache/tidegate/conversations/pi-old.jsonl").exists());

    let scope = Scope::of_table("shell").unwrap();
    for limit in Limits::ALL {
        let is_driven = limit.name == "store_keep" || CASES.iter().any(|(name, ..)| *name == limit.name);
        assert_eq!(limit.scope.intersects(scope), is_driven, "{}", limit.name);
    }
}
