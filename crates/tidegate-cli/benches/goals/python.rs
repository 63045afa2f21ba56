//! `cap` from Python, beside the same call in Rust.

use std::fs;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use tidegate::{Gate, Store};

use crate::bench::{Bench, figure, goal, medians, ms};
use crate::inputs;

/// Needs `$TIDEGATE_BENCH_PYTHON`: the absolute path of an interpreter that has a release build of the package.
pub fn cap(bench: &Bench) {
    let Some(python) = std::env::var_os("TIDEGATE_BENCH_PYTHON") else {
        return println!("not measured: set TIDEGATE_BENCH_PYTHON to a Python that has the package");
    };
    let mut python = bench.command(python);
    python.args(["-c", include_str!("python.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    let mut done = BufReader::new(python.stdout.take().unwrap()).lines();
    let mut execute = |statement: &str| {
        writeln!(python.stdin.as_mut().unwrap(), "{statement}").unwrap();
        done.next().expect("Python failed").unwrap();
    };

    for call in ["tidegate.cap(small).text", "tidegate.cap(small, max_output_tokens=2000).text", "tool()"] {
        let [time] = medians(9, || (), |_| execute(&format!("for _ in range(10_000): {call}")));
        goal(call, ms(time) / 10.0, 5.0, "µs");
    }

    let (path, store) = (bench.folder().join("input"), bench.folder().join("store"));
    let gate = Gate::default().with_store(Store::at(&store));
    for (name, mark) in [("an ASCII log", "ok"), ("a log with a ✓ in each line", "✓")] {
        let line = |n| String::from_utf8(inputs::plain(n)).unwrap().replace("ok", mark).into_bytes();
        inputs::write(&path, 100_000_000, "", line);
        let raw = fs::read(&path).unwrap();
        execute("raw = path.read_bytes(); text = raw.decode(errors='ignore')");
        let forms = [("bytes", "raw"), ("str", "text"), ("Path", "path")];
        let [rust, times @ ..]: [_; 4] = medians(
            9,
            || _ = fs::remove_dir_all(&store),
            |which| match which {
                0 => drop(black_box(gate.cap(&raw))),
                _ => execute(&format!("tidegate.cap({}).text", forms[which - 1].1)),
            },
        );
        figure(&format!("100 MB, {name}: Rust"), ms(rust), "ms");
        for ((form, _), time) in forms.iter().zip(times) {
            goal(&format!("  Python, as {form}"), ms(time) / ms(rust), 1.2, "x");
        }
    }
    drop(python.stdin.take());
    python.wait().unwrap();
}
