//! The shim and the hook, through the scripts that `init` writes.

use std::fs::{self, File};

use crate::bench::{Bench, figure, goal, medians, ms, succeed};
use crate::inputs;

pub fn shim(bench: &Bench) {
    let script =
        |host: &str, name: &str| bench.folder().join(".local/share/tidegate/hosts").join(host).join(name);
    let before = bench.folder().join("before");
    fs::write(&before, r#"{"hook_event_name": "PreToolUse", "session_id": "talk", "tool_name": "Bash", "tool_input": {"command": "echo hi"}}"#).unwrap();
    let texts = [
        ("claude", "true && eval 'echo hi' < /dev/null && pwd -P >| /dev/null"),
        ("codex", "echo hi"),
        ("opencode", "echo hi"),
        ("gemini", "_bgpids_file=/dev/null; (echo hi)"),
        ("pi", "echo hi"),
    ];
    for (host, text) in texts {
        succeed(&mut bench.tidegate(&["init", host]));
        let mut bare = bench.command("/bin/bash");
        bare.args(["-c", text]);
        let through_env = matches!(host, "codex" | "gemini");
        let mut shimmed = bench.command(if through_env { "/bin/bash".into() } else { script(host, "bash") });
        shimmed
            .args((host != "claude").then_some("-c"))
            .arg(text)
            .envs(through_env.then(|| ("BASH_ENV", script(host, "env.sh"))));
        let ids =
            ["CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID", "TIDEGATE_CONVERSATION"];
        shimmed.envs(ids.map(|name| (name, "talk")));
        // The hook opens a turn before each command, as in a real conversation.
        let (mut hook, mut ends) = (bench.command(script(host, "hook")), bench.command(script(host, "hook")));
        let end = bench.folder().join("end");
        fs::write(&end, r#"{"hook_event_name": "PostToolBatch", "session_id": "talk"}"#).unwrap();
        let [bare, hook, shimmed, _] = medians(
            200,
            || (),
            |which| match which {
                0 => succeed(&mut bare),
                1 => succeed(hook.stdin(File::open(&before).unwrap())),
                2 => succeed(&mut shimmed),
                _ => succeed(ends.stdin(File::open(&end).unwrap())),
            },
        );
        goal(&format!("{host}: added to `echo hi` ({:.2} ms)", ms(bare)), ms(shimmed) - ms(bare), 4.0, "ms");
        figure("  one call of the hook", ms(hook), "ms");
    }

    for size in [30_000, 2_000_000, 200_000_000] {
        inputs::write(&bench.folder().join("input"), size, "", inputs::plain);
        let texts = ["$TIDEGATE run -- cat input", ".local/share/tidegate/hosts/pi/bash -c 'cat input'"];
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
