use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::json;
use tidegate::Tokens;
use tidegate::tools::Fact;

use crate::{Project, saved_forms, seeded, tokens};

/// Numbered rows, without notices.
fn rows(text: &str) -> Vec<(u64, &str)> {
    text.lines().filter_map(|row| row.split_once('\t')).map(|(n, row)| (n.parse().unwrap(), row)).collect()
}

#[test]
fn a_file_that_fits_is_numbered_and_nothing_else() {
    let project = Project::new();
    for (form, bytes) in saved_forms("größe = 1\n\n\tcafé 🚀") {
        project.file("a.txt", bytes);
        assert_eq!(
            project.ok("read", json!({"path": "a.txt"})),
            "1\tgröße = 1\n2\t\n3\t\tcafé 🚀\n",
            "{form}"
        );
    }
    project.file("empty.rs", "");
    assert_eq!(project.ok("read", json!({"path": "empty.rs"})), "[empty file]\n");
}

#[test]
fn a_range_states_the_next_one() {
    let project = Project::new();
    let path = project.file("a.txt", (1..=9).map(|n| format!("line {n}\n")).collect::<String>());
    let answer = project.call("read", json!({"path": "a.txt", "lines": "3:4"}));
    assert_eq!(answer.fact, Some(Fact::Read { path, lines: 3..=4, total_lines: 9 }));
    assert_eq!(answer.render().text(), "3\tline 3\n4\tline 4\n[lines 3-4 of 9 | next: lines=5:6]\n");
    let end = project.ok("read", json!({"path": "a.txt", "lines": "9:500", "symbol": "", "outline": null}));
    assert_eq!(end, "9\tline 9\n[lines 9-9 of 9]\n");
}

#[test]
fn a_file_without_an_outline_pages() {
    let project = Project::new();
    project.file(
        "a.log",
        (1..=5000).map(|n| format!("step {n} went well enough to go on\n")).collect::<String>(),
    );
    project.file("min.js", format!("{}\nend\n", "é0123456789".repeat(9000)));
    assert_snapshot!(project.ok("read", json!({"path": "a.log", "max_output_tokens": 100})));
    assert_snapshot!(project.ok("read", json!({"path": "min.js", "max_output_tokens": 100})));
}

#[test]
fn bytes_that_are_not_text_are_shown_and_none_is_dropped() {
    let project = Project::new();
    project.file("a.txt", b"caf\xe9\n10%\r20%\r\x1b[1m30%\n");
    assert_snapshot!(project.ok("read", json!({"path": "a.txt"})));
    project.file("a.bin", b"\x7fELF\x02\0");
    assert_eq!(project.ok("read", json!({"path": "a.bin", "lines": "1:1"})), "1\t\x7fELF\x02␀\n");
}

#[test]
fn what_cannot_be_read_is_named_and_never_blocks() {
    let project = Project::new();
    project.file("a.txt", "one\n");
    project.file("src/a.bin", b"\x7fELF\x02\0");
    assert!(std::process::Command::new("mkfifo").arg(project.path("fifo")).status().unwrap().success());
    symlink("loop", project.path("loop")).unwrap();
    let calls = [
        json!({"path": "missing.txt"}),
        json!({"path": "src"}),
        json!({"path": "fifo"}),
        json!({"path": "src/a.bin"}),
        json!({"path": "a.txt", "lines": "7:9"}),
        json!({"path": "a.txt", "lines": "9:7"}),
        json!({"path": "a.txt", "lines": "first"}),
        json!({"path": "a.txt", "symbol": "main"}),
    ];
    assert_snapshot!(calls.map(|call| project.error("read", call)).concat());
    assert!(project.error("read", json!({"path": "loop"})).contains("symbolic links"));
    assert!(project.error("search", json!({"pattern": "a", "path": "fifo"})).contains("FIFO"));
    assert!(project.error("write", json!({"path": "fifo", "content": ""})).contains("FIFO"));
    assert_eq!(
        project.ok("search", json!({"pattern": "one"})),
        "a.txt:1:one\n[tidegate skipped 1 link (loop)]\n"
    );
}

#[test]
fn a_result_can_be_rendered_at_any_smaller_size_later() {
    let project = Project::new();
    project.file("big.rs", crate::outlines::large_source());
    for (tool, arguments) in [
        ("read", json!({"path": "big.rs"})),
        ("read", json!({"path": "big.rs", "outline": true})),
        ("read", json!({"path": "big.rs", "lines": "10:9000"})),
        ("search", json!({"pattern": "total"})),
    ] {
        let answer = project.call(tool, arguments);
        for cap in [100, 333, 1500, 10_000] {
            let result = answer.pending.render(Tokens(cap));
            assert!(result.truncated() && tokens(result.text()) <= cap, "{tool} {cap}");
            assert!(
                result.text().lines().count() > 1 && !result.text().contains("nothing was saved"),
                "{result}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn following_each_next_range_gives_the_whole_file(
        lines in prop::collection::vec(("[a-zé🚀 \t]{0,12}", prop_oneof![9 => 1..4usize, 1 => 50..200usize]), 1..40),
        ending in prop_oneof![Just("\n"), Just("\r\n")],
        cap in 100..400u64,
    ) {
        let lines: Vec<_> = lines.iter().map(|(text, times)| text.repeat(*times) + ".").collect();
        let project = Project::with(&[("max_output_bytes", "700")]);
        project.file("a.txt", lines.join(ending));
        let next = regex::Regex::new(r"^\[tidegate.* next: lines=(\d+:\d+)(?: column=(\d+))?\]\n").unwrap();
        let gap = regex::Regex::new(r"\[\.\.\. bytes \d+ and on omitted\]$").unwrap();
        let mut seen = vec![String::new(); lines.len()];
        let mut call = json!({"path": "a.txt", "max_output_tokens": cap});
        loop {
            let page = project.ok("read", call.clone());
            prop_assert!(tokens(&page) <= cap && page.len() <= 700);
            for (number, row) in rows(&page) {
                seen[number as usize - 1] += &gap.replace(row, "");
            }
            let Some(found) = next.captures(&page) else { break };
            let before = call.clone();
            call["lines"] = found[1].into();
            call["column"] = found.get(2).map(|column| column.as_str().parse::<u64>().unwrap()).into();
            prop_assert_ne!(&before, &call);
        }
        prop_assert_eq!(seen, lines);
    }
}

#[test]
fn a_notebook_is_shown_without_its_images_and_a_pdf_is_named() {
    let project = Project::new();
    let blob = "iVBORw0K".repeat(9000);
    let data =
        json!({"image/png": blob, "image/svg+xml": ["<svg>", "\"]", "</svg>"], "text/plain": ["<Figure>"]});
    let cells = json!([
        {"cell_type": "code", "outputs": [{"data": data}], "source": ["plot(1)"]},
        {"cell_type": "markdown", "source": [format!("![a](data:image/png;base64,{blob}) and more")]},
    ]);
    project.file("a.ipynb", serde_json::to_string_pretty(&json!({"cells": cells})).unwrap());
    project.file("a.pdf", "%PDF-1.7\nstream\n");
    insta::assert_snapshot!(
        project.ok("read", json!({"path": "a.ipynb"})) + &project.error("read", json!({"path": "a.pdf"}))
    );
}

#[test]
fn a_commonjs_definition_is_given_once() {
    let project = Project::new();
    project.file("a.js", "res.send = function send() {\n};\nvar end = exports.end = function end() {\n};\n");
    for (symbol, first) in [("res.send", "1\tres"), ("send", "1\tres"), ("end", "3\tvar")] {
        assert!(project.ok("read", json!({"path": "a.js", "symbol": symbol})).starts_with(first), "{symbol}");
    }
}
