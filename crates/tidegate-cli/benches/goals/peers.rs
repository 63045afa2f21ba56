//! Other tools that shorten a command's output. docs/performance.md says how to install them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::bench::{Bench, figure, medians, ms, succeed};
use crate::inputs;
use crate::tools::session::Session;

const HEADROOM: &str = "import sys; from headroom.transforms.log_compressor import LogCompressor as C; print(C().compress(open('input').read(2_000_000)).compressed)";

/// Without a network, as these are other people's programs. We pay for that step too.
fn offline(bench: &Bench, program: &Path, args: &[&str]) -> Command {
    let mut command = bench.command("unshare");
    command.arg("-rn").arg(program).args(args).stderr(Stdio::null());
    command
}

fn installed() -> Option<PathBuf> {
    let peers = std::env::var_os("TIDEGATE_BENCH_PEERS").map(PathBuf::from);
    peers.or_else(|| {
        println!("not measured: set TIDEGATE_BENCH_PEERS to the folder that holds the peers");
        None
    })
}

/// The time added to `cat` of a log, beside the fastest peer.
pub fn sizes(bench: &Bench) {
    let Some(rtk) = installed().map(|peers| peers.join("venv/bin/rtk")) else { return };
    for size in [0, 20_000, 100_000, 500_000, 2_000_000, 20_000_000] {
        inputs::write_log(&bench.folder().join("input"), size);
        let mut commands = [
            offline(bench, Path::new("/bin/cat"), &["input"]),
            offline(bench, &bench.binary, &["run", "/bin/cat", "input"]),
            offline(bench, &rtk, &["test", "/bin/cat", "input"]),
        ];
        let runs = if size > 2_000_000 { 11 } else { 61 };
        let [bare, ours, theirs] = medians(runs, || (), |which| succeed(&mut commands[which]));
        figure(&format!("{size} bytes: tidegate run adds"), ms(ours) - ms(bare), "ms");
        figure("  rtk test adds", ms(theirs) - ms(bare), "ms");
    }
}

pub fn compare(bench: &Bench) {
    let Some(peers) = installed() else { return };
    inputs::write(&bench.folder().join("input"), 20_000_000, "", inputs::plain);
    let rtk = peers.join("venv/bin/rtk");
    let wrappers =
        [("tidegate run", &bench.binary, "run"), ("rtk test", &rtk, "test"), ("rtk err", &rtk, "err")];
    let mut bare = offline(bench, Path::new("/bin/echo"), &["hi"]);
    for (name, program, verb) in wrappers {
        let mut small = offline(bench, program, &[verb, "/bin/echo", "hi"]);
        let [bare, small] =
            medians(100, || (), |which| succeed(if which == 0 { &mut bare } else { &mut small }));
        figure(&format!("{name}: added to /bin/echo"), ms(small) - ms(bare), "ms");
        let [large] =
            medians(3, || (), |_| succeed(&mut offline(bench, program, &[verb, "/bin/cat", "input"])));
        figure("  20 MB of log", ms(large), "ms");
    }
    let [headroom] = medians(
        1,
        || (),
        |_| succeed(&mut offline(bench, &peers.join("venv/bin/python"), &["-c", HEADROOM])),
    );
    figure("headroom's log compressor: the first 2 MB of that log", ms(headroom), "ms");

    type Call = fn(&str) -> Value;
    let node = |name: &str| offline(bench, &peers.join("node_modules/.bin").join(name), &[]);
    let servers: [(&str, Command, Call); 3] = [
        (
            "tidegate mcp",
            offline(bench, &bench.binary, &["mcp", "--allow", "exec"]),
            |text| json!({"name": "exec", "arguments": {"cmd": text}}),
        ),
        (
            "context-mode",
            node("context-mode"),
            |text| json!({"name": "ctx_execute", "arguments": {"language": "shell", "code": text}}),
        ),
        (
            "desktop-commander",
            node("desktop-commander"),
            |text| json!({"name": "start_process", "arguments": {"command": text, "timeout_ms": 60_000}}),
        ),
    ];
    for (name, server, call) in servers {
        let mut session = Session::open(server, "bench", "2025-11-25").0;
        let mut ask = |text: &str| {
            let id = session.ask("tools/call", call(text));
            let answer = std::iter::repeat_with(|| session.next()).find(|answer| answer["id"] == id).unwrap();
            assert!(
                answer["result"]["content"].is_array() && answer["result"]["isError"] != true,
                "{answer}"
            );
        };
        let [small] = medians(21, || (), |_| ask("echo hi"));
        figure(&format!("{name}: a call of `echo hi`"), ms(small), "ms");
        let [large] =
            medians(1, || (), |_| ask(&format!("cat '{}'", bench.folder().join("input").display())));
        figure("  20 MB of log", ms(large), "ms");
        session.server.kill().unwrap();
    }
}
