//! `search` with context lines, for files only, and in several paths.

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::json;

use crate::finding::saved;
use crate::{Project, id, saved_forms, seeded, tokens};

#[test]
fn context_is_shown_as_grep_shows_it() {
    let project = Project::new();
    project.file("b", "hit\nlast");
    for (form, bytes) in saved_forms("1\n2\nhit\nhit\n5\n6\n7\n8\nhit\n") {
        project.file("a", bytes);
        let around = "a-2-2\na:3:hit\na:4:hit\na-5-5\n--\na-8-8\na:9:hit\n--\nb:1:hit\nb-2-last\n";
        assert_eq!(project.ok("search", json!({"pattern": "hit", "context": 1})), around, "{form}");
    }
    let sides = json!({"pattern": "^6", "context": 1, "after": 2, "before": 0});
    assert_eq!(project.ok("search", sides), "a-5-5\na:6:6\na-7-7\na-8-8\n");
    assert!(project.error("search", json!({"pattern": "a", "after": 1001})).contains("at most 1000"));
}

#[test]
fn a_match_whose_context_does_not_fit_gets_the_nearest_lines() {
    let project = Project::with(&[("max_output_bytes", "300")]);
    project.file("a", (1..=900).map(|n| format!("row {n}\n")).collect::<String>());
    let found = project.ok("search", json!({"pattern": "row (300|800)", "context": 99}));
    assert_snapshot!(found.replace(id(&found), "ID"));
}

#[test]
fn context_around_a_long_line_is_given_once() {
    let project = Project::with(&[("match_window", "16")]);
    project.file("a", format!("hit\n{}\nhit\nend\n", "x".repeat(1 << 20)));
    let found = project.ok("search", json!({"pattern": "hit", "context": 1}));
    let rows = "\na:1:hit\na-2-xxxxxxxxxxxxxxxx[... 1,048,560 bytes omitted]\na:3:hit\na-4-end\n";
    assert!(found.ends_with(rows) && found.contains("all 2 matching lines"), "{found}");
}

#[test]
fn rows_are_shown_though_the_first_of_each_file_are_too_many_to_hold() {
    let project = Project::new();
    let text = format!("{}hit\n", format!("{}\n", "x".repeat(250)).repeat(20));
    for n in 0..2000 {
        project.file(&format!("{}/{n}", n % 10), &text);
    }
    let search = || project.ok("search", json!({"pattern": "hit", "before": 20}));
    let found = search();
    assert!(found.contains("of 2,000 matching lines in 2,000 files | too many to save"), "{found:.200}");
    let matches = found.matches(":21:hit\n").count();
    assert!(matches >= 8 && found.matches("-1-x").count() == matches, "{found}");
    assert_eq!(found, search());
}

#[test]
fn files_only_gives_each_path_once_and_counts_the_rest() {
    let project = Project::new();
    for n in 0..300 {
        project.file(&format!("src/{n:03}.rs"), if n % 2 == 0 { "hit\nhit\n" } else { "miss\n" });
    }
    let mut call = json!({"pattern": "hit", "files_only": true, "context": 2});
    let all: String = (0..300).step_by(2).map(|n| format!("src/{n:03}.rs\n")).collect();
    assert_eq!(project.ok("search", call.clone()), all);
    call["max_output_tokens"] = 200.into();
    let cut = project.call("search", call).render();
    assert!(cut.text().contains(" of 150 files |") && saved(&project, &cut) == all, "{cut}");
    let none = project.ok("search", json!({"pattern": "pin", "files_only": true}));
    assert_eq!(none, "No matches in 300 files.\n");
}

#[test]
fn several_paths_are_each_searched_once_and_a_bad_one_is_named() {
    let project = Project::with(&[("max_files", "4")]);
    project.file(".gitignore", "made/\n");
    for path in ["src/a", "src/made/b", "src/sub/c", "docs/d", "other/e", ".env", "../outside"] {
        project.file(path, "hit\n");
    }
    let paths = json!(["src/sub", "src", "./src/", "src/a", "src/made", "docs/d"]);
    let all = "docs/d:1:hit\nsrc/a:1:hit\nsrc/made/b:1:hit\nsrc/sub/c:1:hit\n";
    for name in ["path", "paths"] {
        assert_eq!(project.ok("search", json!({"pattern": "hit", name: paths})), all);
    }
    assert_eq!(project.ok("search", json!({"pattern": "pin", "paths": paths})), "No matches in 4 files.\n");
    let one_more = json!({"pattern": "hit", "path": "other", "paths": paths});
    assert!(project.error("search", one_more).contains("max_files"));

    let found =
        project.ok("search", json!({"pattern": "hit", "paths": ["docs", "absent", ".env", "../outside"]}));
    assert_snapshot!(found.replace(project.tools.roots().base().to_str().unwrap(), "ROOT"));
    assert!(
        project.error("search", json!({"pattern": "hit", "paths": ["absent", ".env"]})).contains("`absent`")
    );
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_cut_result_shows_each_match_with_its_context_and_no_context_alone(
        files in prop::collection::btree_map("([ab]/){0,2}[x-z]{1,2}", prop::collection::vec(prop::bool::weighted(0.15), 1..60), 1..12),
        (before, after) in (0..4usize, 1..4usize),
        cap in 250..900u64,
    ) {
        let project = Project::new();
        let (mut all, mut total) = (String::new(), 0);
        for (path, hits) in &files {
            project.file(path, hits.iter().map(|&hit| if hit { "hit\n" } else { "miss\n" }).collect::<String>());
            let near = |at: usize| hits[at.saturating_sub(after)..hits.len().min(at + before + 1)].contains(&true);
            for at in (0..hits.len()).filter(|&at| near(at)) {
                all += if !all.is_empty() && (at == 0 || !near(at - 1)) { "--\n" } else { "" };
                all += &if hits[at] { format!("{path}:{}:hit\n", at + 1) } else { format!("{path}-{}-miss\n", at + 1) };
                total += usize::from(hits[at]);
            }
        }
        prop_assume!(total > 0);
        let call = json!({"pattern": "hit", "before": before, "after": after, "max_output_tokens": cap});
        let result = project.call("search", call).render();
        let text = result.text();
        prop_assert!(tokens(text) <= cap);
        prop_assert_eq!(&if result.truncated() { saved(&project, &result) } else { text.to_owned() }, &all);

        let counted = |row: &str| row.strip_prefix("[... ")?.split(' ').next()?.parse::<usize>().ok();
        prop_assert_eq!(text.matches(":hit\n").count() + text.lines().filter_map(counted).sum::<usize>(), total);
        for (path, hits) in &files {
            let shows = |row: String| text.lines().any(|line| line == row);
            let shown = |at: usize| shows(format!("{path}:{}:hit", at + 1));
            for at in (0..hits.len()).filter(|&at| !hits[at]) {
                let leads_to = (at..hits.len().min(at + before + 1)).find(|&at| hits[at]);
                let follows = (at.saturating_sub(after)..at).rfind(|&at| hits[at]);
                let wanted = leads_to.into_iter().chain(follows).any(shown);
                prop_assert_eq!(shows(format!("{path}-{}-miss", at + 1)), wanted, "{}", text);
            }
        }
    }
}
