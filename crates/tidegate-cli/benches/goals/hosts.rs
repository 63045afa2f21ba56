//! The shim and the hook, through the scripts that `init` writes.

use std::fs::{self, File};

use crate::bench::{Bench, figure, goal, medians, ms, succeed};
use crate::inputs;

pub fn shim(bench: &Bench) {
    let script =
        |host: &str, name: &str| bench.folder().join(".local/share/tidegate/hosts").join(host).join(name);
    let payload = |event: &str| {
        let path = bench.folder().join(event);
        let fields = r#""session_id": "talk", "tool_name": "Bash", "tool_response": "hi""#;
        fs::write(&path, format!(r#"{{"hook_event_name": "{event}", {fields}}}"#)).unwrap();
        path
    };
    let hosts = [
        ("claude", "eval 'echo hi' < /dev/null && pwd -P >| /dev/null", "PostToolUse"),
        ("codex", "__CODEX_SNAPSHOT=; echo hi", "PostToolUse"),
        ("opencode", "echo hi", "PostToolUse"),
        ("gemini", "_bgpids_file=/dev/null; (echo hi)", "AfterTool"),
        ("pi", "echo hi", "PostToolUse"),
    ];
    for (host, text, event) in hosts {
        succeed(&mut bench.tidegate(&["init", host]));
        let (mut bare, mut hook) = (bench.command("/bin/bash"), bench.command(script(host, "hook")));
        bare.args(["-c", text]);
        let mut ours =
            bench.command(if host == "opencode" { script(host, "bash") } else { "/bin/bash".into() });
        let session = bench.folder().join("session.sh");
        if host == "claude" {
            succeed(
                hook.env("CLAUDE_ENV_FILE", &session).stdin(File::open(payload("SessionStart")).unwrap()),
            );
            ours.args(["-c", &(fs::read_to_string(session).unwrap() + text)]);
        } else {
            let through_env = matches!(host, "codex" | "gemini");
            ours.args(["-c", text]).envs(through_env.then(|| ("BASH_ENV", script(host, "env.sh"))));
        }
        let ids =
            ["CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID", "TIDEGATE_CONVERSATION"];
        ours.envs(ids.map(|name| (name, "talk")));
        // A turn ends after each result, as in a real conversation.
        let (result, end) =
            (payload(event), payload(if host == "claude" { "PostToolBatch" } else { "Turn" }));
        let [bare, ours, hook, _] = medians(
            200,
            || (),
            |which| match which {
                0 => succeed(&mut bare),
                1 => succeed(&mut ours),
                _ => succeed(hook.stdin(File::open(if which == 2 { &result } else { &end }).unwrap())),
            },
        );
        goal(&format!("{host}: added to `echo hi` ({:.2} ms)", ms(bare)), ms(ours) - ms(bare), 4.0, "ms");
        figure("  one call of the hook", ms(hook), "ms");
    }

    for size in [30_000, 2_000_000, 200_000_000] {
        inputs::write(&bench.folder().join("input"), size, "", inputs::plain);
        let texts = [
            "$TIDEGATE run -- cat input",
            "TIDEGATE_CONVERSATION=talk .local/share/tidegate/hosts/opencode/bash -c 'cat input'",
        ];
        let clear = || succeed(&mut bench.shell("rm -rf store"));
        let [run, shim] = medians(5, clear, |which| succeed(&mut bench.shell(texts[which])));
        figure(
            &format!("a log of {} kB through the shim (`run`: {:.1} ms)", size / 1000, ms(run)),
            ms(shim),
            "ms",
        );
        goal("  memory", bench.peak_mb(texts[1]), 32.0, "MB");
    }
}
