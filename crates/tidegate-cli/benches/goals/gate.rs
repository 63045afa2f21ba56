//! `run` and `cap`.

use crate::bench::{Bench, figure, goal, medians, ms, succeed};
use crate::inputs;

pub fn start(bench: &Bench) {
    let mut commands = [bench.command("/bin/echo"), bench.tidegate(&["run", "--", "/bin/echo"])];
    commands.iter_mut().for_each(|command| _ = command.arg("hi"));
    let [bare, gated] = medians(1000, || (), |which| succeed(&mut commands[which]));
    figure("/bin/echo hi", ms(bare), "ms");
    goal("added by `run`", ms(gated) - ms(bare), 2.0, "ms");
}

fn clear(bench: &Bench) {
    succeed(&mut bench.shell("rm -rf store copy"));
}

/// Repeats the logs in the file that `$TIDEGATE_BENCH_LOG` names; without it, makes up a log.
pub fn gigabyte(bench: &Bench) {
    inputs::write_log(&bench.folder().join("input"), 1_000_000_000);
    let texts = [
        "cat input | tail -c 40000",
        "cat input | tee copy",
        "$TIDEGATE run -- cat input",
        "cat input | $TIDEGATE cap",
    ];
    let [tail, tee, run, cap] = medians(5, || clear(bench), |which| succeed(&mut bench.shell(texts[which])));
    figure("1 GB: cat | tail -c 40000", ms(tail), "ms");
    figure("1 GB: cat | tee copy", ms(tee), "ms");
    for (name, time) in [("run", run), ("cap", cap)] {
        figure(&format!("1 GB: {name}"), ms(time), "ms");
        goal("  against tee", ms(time) / ms(tee), 1.0, "x");
        goal("  against tail", ms(time) / ms(tail), 1.25, "x");
    }
    goal("1 GB: memory", bench.peak_mb(texts[2]), 32.0, "MB");
    goal(
        "1 GB on both streams: memory",
        bench.peak_mb("$TIDEGATE run -c 'cat input & cat input >&2; wait' 2>&1"),
        32.0,
        "MB",
    );
    let one_line = "$TIDEGATE run -c \"head -c 500000000 input | tr '\\n\\r' '  '\"";
    goal("500 MB without a newline: memory", bench.peak_mb(one_line), 32.0, "MB");
}

pub fn anything(bench: &Bench) {
    let size = 200_000_000;
    inputs::write(&bench.folder().join("plain"), size, "", inputs::plain);
    for (name, start, unit) in inputs::KINDS {
        inputs::write(&bench.folder().join("input"), size, start, unit);
        let texts = ["$TIDEGATE run -- cat plain", "$TIDEGATE run -- cat input"];
        let [plain, time] = medians(3, || clear(bench), |which| succeed(&mut bench.shell(texts[which])));
        goal(
            &format!("200 MB, {name}: {:.0} ms, against a plain log", ms(time)),
            ms(time) / ms(plain),
            5.0,
            "x",
        );
        goal("  memory", bench.peak_mb(texts[1]), 32.0, "MB");
    }
}
