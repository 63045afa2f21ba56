//! One flood through every door, at two sizes; and output that only drips.

use std::fs::{self, File};
use std::hint::black_box;

use serde_json::json;
use tidegate::{Command, Gate, Store};

use crate::bench::{Bench, figure, goal, medians, ms, succeed};
use crate::inputs;
use crate::tools::session::Session;

pub fn doors(bench: &Bench) {
    let (input, store) = (bench.folder().join("input"), bench.folder().join("store"));
    let gate = Gate::default().with_store(Store::at(&store));
    let [small] = medians(
        9,
        || (),
        |_| (0..10_000).for_each(|_| drop(black_box(gate.cap(black_box("a small result\n"))))),
    );
    figure("library: cap of a small string", ms(small) / 10.0, "µs");

    succeed(&mut bench.tidegate(&["init", "opencode"]));
    let mut mcp = Session::open(bench.tidegate(&["mcp", "--allow", "exec"]), "bench", "2025-11-25").0;
    let texts = [
        "$TIDEGATE run -- cat input",
        "$TIDEGATE cap input",
        "TIDEGATE_CONVERSATION=talk .local/share/tidegate/hosts/opencode/bash -c 'cat input'",
    ];
    let names = [
        "command line: run",
        "command line: cap",
        "shim",
        "MCP: exec",
        "library: cap_reader",
        "library: run",
    ];
    let [(before, held), (after, held_after)] = [40_000_000, 400_000_000].map(|size| {
        inputs::write(&input, size, "", inputs::plain);
        let times: [_; 6] = medians(
            3,
            || _ = fs::remove_dir_all(&store),
            |which| match which {
                3 => drop(mcp.call("exec", &json!({"cmd": "cat input"}))),
                4 => drop(gate.cap_reader(File::open(&input).unwrap()).unwrap()),
                5 => drop(gate.run(&Command::new("cat").args([&input])).unwrap()),
                _ => succeed(&mut bench.shell(texts[which])),
            },
        );
        (times.map(ms), texts.map(|text| bench.peak_mb(text)))
    });
    for (at, name) in names.iter().enumerate() {
        goal(
            &format!("{name}: 40 MB {:.0} ms, 400 MB {:.0} ms", before[at], after[at]),
            after[at] / before[at],
            10.0,
            "x",
        );
        if let (Some(small), Some(large)) = (held.get(at), held_after.get(at)) {
            goal(&format!("  memory, after {small:.1} MB for the small one"), *large, 32.0, "MB");
        }
    }
}

pub fn drips(bench: &Bench) {
    let drip = "for i in $(seq 300); do echo step $i; sleep 0.002; done";
    let mut commands = [bench.command("/bin/bash"), bench.tidegate(&["run"])];
    commands.iter_mut().for_each(|command| _ = command.args(["-c", drip]));
    let [bare, gated] = medians(5, || (), |which| succeed(&mut commands[which]));
    figure(
        &format!("300 drips in {:.0} ms: `run` against the bare command", ms(bare)),
        ms(gated) / ms(bare),
        "x",
    );
}
