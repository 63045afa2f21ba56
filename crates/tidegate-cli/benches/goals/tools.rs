//! The tools, on the command line and over MCP.

#[path = "../../tests/tools/session.rs"]
pub mod session;

use std::fs::File;
use std::path::PathBuf;

use serde_json::json;

use crate::bench::{Bench, figure, goal, medians, ms, succeed};
use crate::inputs;
use session::Session;

pub fn mcp(bench: &Bench) {
    std::fs::create_dir(bench.folder().join("src")).unwrap();
    std::fs::write(bench.folder().join("src/a.rs"), "fn main() {\n    println!(\"hello\");\n}\n".repeat(10))
        .unwrap();
    std::fs::write(bench.folder().join("b.rb"), "def main\n  puts 'hello'\nend\n").unwrap();
    let open = || Session::open(bench.tidegate(&["mcp", "--allow", "exec,write"]), "bench", "2025-11-25").0;
    let [start] = medians(50, || (), |_| drop(open()));
    figure("start, handshake and exit", ms(start), "ms");
    let mut bash = bench.command("/bin/bash");
    bash.args(["-c", "true"]);
    let [bare] = medians(500, || (), |_| succeed(&mut bash));
    figure("bash -c true", ms(bare), "ms");
    let mut session = open();
    for (tool, arguments, most) in [
        ("read", json!({"path": "src/a.rs"}), Some(1.0)),
        ("search", json!({"pattern": "hello", "path": "src"}), Some(1.0)),
        ("search", json!({"pattern": "hello", "paths": ["src", "b.rb"], "context": 1}), Some(1.0)),
        ("read", json!({"path": "b.rb", "symbol": "main"}), Some(1.0)),
        ("list", json!({"path": "src"}), Some(1.0)),
        ("exec", json!({"cmd": "true"}), Some(3.0)),
        ("write", json!({"path": "b.txt", "content": "hello\n"}), None),
    ] {
        let [time] = medians(500, || (), |_| drop(session.call(tool, &arguments)));
        match most {
            Some(most) => goal(&format!("a small {tool} {arguments}"), ms(time), most, "ms"),
            None => figure(&format!("a small {tool}, synced to disk"), ms(time), "ms"),
        }
    }
}

/// `$TIDEGATE_BENCH_TREE`, else the sources of the crates that cargo has fetched.
fn tree() -> PathBuf {
    let cargo = || {
        std::env::var_os("CARGO_HOME")
            .map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from)
    };
    std::env::var_os("TIDEGATE_BENCH_TREE").map_or_else(|| cargo().join("registry/src"), PathBuf::from)
}

/// Needs ripgrep, which is given the same files to search.
pub fn search(bench: &Bench) {
    let tree = tree();
    let jobs: [(&[&str], &[&str]); 9] = [
        (&["-n", "fn set_permissions"], &["search", "fn set_permissions"]),
        (&["-n", r"(?i)todo\(\w+\)"], &["search", r"(?i)todo\(\w+\)"]),
        (&["-n", r"unsafe impl"], &["search", r"unsafe impl"]),
        (&["-n", "self"], &["search", "self"]),
        (&["-n", "-C3", "unsafe impl"], &["search", "-C3", "unsafe impl"]),
        (&["-n", "-C3", "self"], &["search", "-C3", "self"]),
        (&["-l", "unsafe impl"], &["search", "-l", "unsafe impl"]),
        (&["-l", "self"], &["search", "-l", "self"]),
        (&["--files"], &["list"]),
    ];
    for (theirs, ours) in jobs {
        let mut commands = [bench.command("rg"), bench.tidegate(ours)];
        commands[0].args(["--hidden", "--no-require-git", "--glob", "!.git"]).args(theirs);
        commands.iter_mut().for_each(|command| _ = command.arg(".").current_dir(&tree));
        let [rg, tidegate] = medians(7, || (), |which| succeed(&mut commands[which]));
        figure(&format!("rg {}", theirs.join(" ")), ms(rg), "ms");
        goal(&format!("  {} against it", ours[0]), ms(tidegate) / ms(rg), 1.25, "x");
    }
    for call in ["search self", "search -C3 self"] {
        let memory = bench.peak_mb(&format!("$TIDEGATE {call} '{}'", tree.display()));
        goal(&format!("{call}: memory"), memory, 32.0, "MB");
    }

    let folder = bench.folder().join("wide");
    std::fs::create_dir(&folder).unwrap();
    for n in 0..200_000 {
        std::fs::write(folder.join(format!("sample_{n:08}.txt")), format!("label {}\n", n % 7)).unwrap();
    }
    for call in ["list wide", "search label wide"] {
        goal(
            &format!("{call}, of 200,000 files: memory"),
            bench.peak_mb(&format!("$TIDEGATE {call}")),
            32.0,
            "MB",
        );
    }
}

/// Outlines this project's own sources, joined.
pub fn read(bench: &Bench) {
    let crates = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let all = "find . -name '*.rs' | sort | xargs cat";
    succeed(
        bench
            .shell(&format!("for _ in 1 2 3; do {all}; done >\"$HOME/all\"; head -c 542000 \"$HOME/all\" >\"$HOME/big.rs\""))
            .current_dir(crates),
    );
    let [outline] = medians(15, || (), |_| succeed(&mut bench.tidegate(&["read", "big.rs"])));
    goal("outline of 542 KB", ms(outline), 150.0, "ms");
    goal("  memory", bench.peak_mb("$TIDEGATE read big.rs"), 32.0, "MB");
    let method =
        |n| format!("    int m{n}(int a) {{\n        return limit(a * {n}, \"over its bound\");\n    }}\n\n");
    let class = format!("class Big {{\n{}}}\n", (0..20_000).map(method).collect::<String>());
    let endless = |sign: &str| format!("int a = {}", sign.repeat(4_000_000));
    for (what, source) in [
        ("one class", class),
        ("open brackets", endless("(")),
        ("nested negations", endless("!")),
        ("comments", "//\n".repeat(1_300_000)),
        ("fields", "int a;\n".repeat(570_000)),
    ] {
        std::fs::write(bench.folder().join("Big.java"), &source).unwrap();
        let what = format!("  memory for {:.1} MB of {what}", source.len() as f64 / 1e6);
        goal(&what, bench.peak_mb("$TIDEGATE read Big.java"), 32.0, "MB");
    }

    // Under a name without a grammar, the same source is outlined by its indentation.
    succeed(&mut bench.shell("cp big.rs small.x; for _ in $(seq 185); do cat big.rs; done >large.x"));
    for (file, size, rounds) in [("small.x", "542 KB", 15), ("large.x", "100 MB", 3)] {
        let mut commands = [
            bench.command("grep"),
            bench.tidegate(&["read", file]),
            bench.tidegate(&["read", file, "--symbol", "Bench.peak_mb"]),
        ];
        // GNU grep stops at the first match if its output is discarded.
        commands[0]
            .args(["-E", r"^\s*(pub )?(fn|struct|impl) ", file])
            .stdout(File::create(bench.folder().join("found")).unwrap());
        let times: [_; 3] = medians(rounds, || (), |which| succeed(&mut commands[which]));
        for (what, time) in ["grep for definitions", "outline by indentation", "symbol"].iter().zip(times) {
            figure(&format!("{size}: {what}"), ms(time), "ms");
        }
        goal("  memory", bench.peak_mb(&format!("$TIDEGATE read {file}")), 32.0, "MB");
    }

    let row = |n: u64| format!(" {n:>6} | {:<200} | {:<200}\n", format!("name {}", n * 7919 % 9999), "ok");
    std::fs::write(bench.folder().join("table.txt"), (0..1000).map(row).collect::<String>()).unwrap();
    inputs::write(&bench.folder().join("log.txt"), 415_000, "", inputs::plain);
    let files = ["log.txt", "table.txt"];
    let [log, table] = medians(31, || (), |which| succeed(&mut bench.tidegate(&["read", files[which]])));
    figure("the first page of a log of 415 KB", ms(log), "ms");
    goal("  that of a padded table against it", ms(table) / ms(log), 5.0, "x");

    inputs::write(&bench.folder().join("log"), 500_000_000, "", inputs::plain);
    let texts = ["wc -l log", "$TIDEGATE read log --lines 9000000:9000050"];
    let [count, read] = medians(3, || (), |which| succeed(&mut bench.shell(texts[which])));
    figure("500 MB: wc -l", ms(count), "ms");
    figure("500 MB: read of 50 late lines, with the total", ms(read), "ms");
    goal("  memory", bench.peak_mb(texts[1]), 32.0, "MB");
}
