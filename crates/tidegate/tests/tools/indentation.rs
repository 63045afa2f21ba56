//! Outlines by indentation: of languages without a grammar, and of files of any size.

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::json;

use crate::outlines::{accounted, sample};
use crate::{Project, saved_forms, seeded, tokens};

/// `pc` is C and C++, under a name that has no grammar.
const LANGUAGES: [&str; 13] =
    ["rb", "cs", "kt", "swift", "lua", "sh", "sql", "yaml", "php", "ex", "hs", "pc", "toml"];

#[test]
fn any_language_has_an_outline_however_it_was_saved_or_indented() {
    let (project, mut all) = (Project::new(), String::new());
    for extension in LANGUAGES {
        let path = format!("a.{extension}");
        let outline = |bytes: Vec<u8>| {
            project.file(&path, bytes);
            project.ok("read", json!({"path": path, "outline": true}))
        };
        let (text, clean) = (sample(extension), outline(sample(extension).into()));
        for (form, bytes) in saved_forms(text.trim_end()) {
            assert_eq!(outline(bytes), clean, "{extension} {form}");
        }
        assert_eq!(outline(text.replace("  ", "\t").into()), clean, "{extension} with tabs");
        let close = project.ok("read", json!({"path": path, "symbol": "close"}));
        all += &format!("> {path}\n{clean}close: {}\n\n", close.lines().last().unwrap());
    }
    assert_snapshot!(all);
}

#[test]
fn a_symbol_may_be_qualified_and_a_miss_says_how_it_was_looked_for() {
    let project = Project::new();
    let asked = [
        ("rb", "Net::Server#close"),
        ("rb", "Server.start"),
        ("lua", "Server:close"),
        ("yaml", "jobs.close.steps"),
        ("yaml", "pack it"),
        ("sql", "USERS"),
        ("rb", "not_a_method"),
        ("rb", "clos"),
    ];
    let answers = asked.map(|(extension, symbol)| {
        project.file(&format!("a.{extension}"), sample(extension));
        let answer =
            project.call("read", json!({"path": format!("a.{extension}"), "symbol": symbol})).render();
        let ours = answer.text().lines().filter(|line| !line.contains('\t'));
        format!("{symbol}: {}\n", ours.collect::<Vec<_>>().join("\n"))
    });
    assert_snapshot!(answers.concat());
}

#[test]
fn a_file_of_more_blocks_than_are_held_counts_and_finds_each() {
    let project = Project::new();
    let class = |n| format!(" class C{n}\n   def open\n   end\n   def m{n}\n   end\n end\n");
    project.file("big.rb", format!("module All\n{}end\n", (0..20_000).map(class).collect::<String>()));
    let overview = project.ok("read", json!({"path": "big.rb"}));
    assert!(
        overview.contains("60,001 indented blocks") && (1500..=2000).contains(&tokens(&overview)),
        "{overview}"
    );
    assert_eq!(accounted(&overview), 60_001);
    let unfolded = project.ok("read", json!({"path": "big.rb", "outline": true, "lines": "90002:90004"}));
    assert!(unfolded.ends_with("\n 90002-90007 class C15000\n  90003-90004 def open\n"), "{unfolded}");
    let found = project.ok("read", json!({"path": "big.rb", "symbol": "m19999"}));
    assert!(found.starts_with("119999\t   def m19999\n"), "{found}");
    // Of a name that every class has, there are more than are held.
    let found = project.ok("read", json!({"path": "big.rb", "symbol": "C19999.open"}));
    assert!(found.starts_with("119997\t   def open\n"), "{found}");
    assert!(project.ok("read", json!({"path": "big.rb", "symbol": "open"})).contains("\nOver "));
}

#[test]
fn headings_that_are_folded_a_hundred_times_over_stay_even() {
    let project = Project::new();
    project.file("a.md", "#\n".repeat(900_000));
    let overview = project.ok("read", json!({"path": "a.md"}));
    assert!(accounted(&overview) == 900_000 && overview.lines().count() > 60, "{overview}");
}

#[test]
fn logs_tables_and_prose_are_paged_unless_the_outline_is_asked_for() {
    let project = Project::with(&[("max_output_tokens", "300")]);
    let trace = "Traceback (most recent call last):\n  File a.py\n    run()\nKeyError\n".repeat(200);
    let stamped = "2026-01-02 10:00:00 failed\n    at run(A.java:1)\n".repeat(200);
    for (path, text) in
        [("app.log.1", &trace), ("NOTES.TXT", &trace), ("syslog", &stamped), ("data", &"1,2\n".repeat(900))]
    {
        project.file(path, text);
        assert!(project.ok("read", json!({"path": path})).contains("| lines 1-"), "{path}");
    }
    assert!(
        project.ok("read", json!({"path": "app.log.1", "outline": true})).contains("200 indented blocks")
    );
    let none = project.ok("read", json!({"path": "data", "outline": true}));
    assert_eq!(none, "[0 indented blocks in lines 1-900 of 900; use search or lines]\n");
    project.file("deploy", sample("sh").repeat(30));
    assert!(project.ok("read", json!({"path": "deploy"})).contains("| outline of "));
}

/// Lines of all the samples, each cut short or not, at any indentation.
fn jumbles() -> impl Strategy<Value = String> {
    let all: String = LANGUAGES.into_iter().chain(["rs", "py", "ts", "md"]).map(sample).collect();
    let lines: Vec<_> = all.lines().map(str::to_owned).collect();
    let line = (prop::sample::select(lines), 0..4usize, 0..80usize, "[é(<\"'\\[:=@.]?")
        .prop_map(|(line, indent, len, end)| format!("{:indent$}{:.len$}{end}\n", "", line.trim()));
    prop::collection::vec(line, 1..200).prop_map(|lines| lines.concat())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn on_any_text_each_range_lies_in_its_parent_and_after_its_neighbour(text in jumbles(), path in "a\\.(x|md|toml|vue)") {
        let project = Project::with(&[("max_outline_tokens", "10000")]);
        project.file(&path, &text);
        let outline = project.ok("read", json!({"path": path, "outline": true}));
        // The last line of each open range, and of the last range that has ended.
        let (mut open, mut ended) = (vec![text.lines().count()], 0);
        for row in outline.lines().skip(1) {
            let (first, last) = row.split_whitespace().next().unwrap().split_once('-').unwrap();
            let (first, last): (usize, usize) = (first.parse().unwrap(), last.parse().unwrap());
            ended = open.drain(row.len() - row.trim_start().len() + 1..).next().unwrap_or(ended);
            prop_assert!(ended < first && first <= last && last <= open[open.len() - 1], "{row} of\n{outline}\n{text}");
            open.push(last);
        }
    }
}
