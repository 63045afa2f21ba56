use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::json;
use tidegate::Bounded;
use tidegate::tools::{Roots, Toolbox};

use crate::{Project, id, saved_forms, seeded, tokens};

/// The rows that a listing shows or counts in its markers.
fn accounted(listing: &str) -> usize {
    let count = |row: &str| match row.strip_prefix("[... ") {
        Some(marker) => marker.split(' ').next().unwrap().replace(',', "").parse().unwrap(),
        None => 1,
    };
    listing.lines().filter(|row| !row.starts_with("[tidegate")).map(count).sum()
}

/// All the rows of a cut result.
pub fn saved(project: &Project, result: &Bounded) -> String {
    let mut saved = Vec::new();
    project.tools.gate().recall_raw(result.id().unwrap(), &Default::default(), &mut saved).unwrap();
    String::from_utf8(saved).unwrap()
}

#[test]
fn ignore_files_are_honoured_and_globs_only_narrow() {
    let project = Project::new();
    project.file(".gitignore", "\u{feff}target/\r\n*.log\r\n");
    project.file("src/.ignore", "made.rs\n");
    for path in
        ["b.md", "src/z.rs", "src/a/m.rs", "src/made.rs", "target/t.rs", "x.log", ".ci/run", ".git/config"]
    {
        project.file(path, "hay\nneedle\n");
    }
    let list = |arguments| project.ok("list", arguments);
    assert_eq!(list(json!({})), ".ci/run\n.gitignore\nb.md\nsrc/.ignore\nsrc/a/m.rs\nsrc/z.rs\n");
    assert_eq!(list(json!({"glob": "*.rs"})), "src/a/m.rs\nsrc/z.rs\n");
    assert_eq!(list(json!({"path": "src", "glob": "src/*.rs"})), "src/z.rs\n");
    assert_eq!(list(json!({"path": "src", "glob": "a/*"})), "src/a/m.rs\n");
    assert_eq!(list(json!({"path": "src", "glob": "!src/a"})), "src/.ignore\nsrc/z.rs\n");
    assert_eq!(list(json!({"path": "target"})), "target/t.rs\n");
    assert_eq!(
        list(json!({"glob": "*.go"})),
        "No files that match the glob in the root.\n[tidegate skipped ignored paths (target/); to look into one, give it as path]\n"
    );

    let search = |arguments| project.ok("search", arguments);
    let all = ".ci/run:2:needle\nb.md:2:needle\nsrc/a/m.rs:2:needle\nsrc/z.rs:2:needle\n";
    assert_eq!(search(json!({"pattern": "(?i)NEEDLE"})), all);
    assert_eq!(search(json!({"pattern": "needle", "path": "x.log"})), "x.log:2:needle\n");
    assert_eq!(
        search(json!({"pattern": "pin", "glob": "*.rs"})),
        "No matches in 2 files.\n[tidegate skipped ignored paths (src/made.rs, target/); to look into one, give it as path]\n"
    );
}

#[test]
fn ignore_files_count_up_to_the_repository_or_the_root_and_no_further() {
    let project = Project::new();
    project.file("../.gitignore", "*\n");
    project.file(".gitignore", "*.log\n");
    project.file("src/a.log", "");
    project.file("src/a.rs", "");
    let outside_any = !project.path("").ancestors().any(|up| up.join(".git").exists());
    for in_own_repository in [!outside_any, true] {
        in_own_repository.then(|| project.file(".git/HEAD", ""));
        assert_eq!(project.ok("list", json!({})), ".gitignore\nsrc/a.rs\n");
        assert_eq!(project.ok("list", json!({"path": "src"})), "src/a.rs\n");
    }
}

#[test]
fn saved_outputs_are_not_listed_even_inside_the_root() {
    let mut project = Project::new();
    project.file("a", "");
    project.ok("exec", json!({"cmd": "seq 99999"}));
    project.tools = Toolbox::new(project.tools.gate().clone(), Roots::new(project.path("..")).unwrap());
    assert_eq!(project.ok("list", json!({})), "root/a\n");
    assert!(project.ok("list", json!({"path": "store/outputs"})).starts_with("No files"));
}

#[test]
fn files_are_searched_alike_however_they_were_saved() {
    let project = Project::new();
    for (form, bytes) in saved_forms("größe\n\ncafé") {
        project.file("a.txt", bytes);
        for path in [".", "a.txt"] {
            let found = project.ok("search", json!({"pattern": r"^\w+$", "path": path}));
            assert_eq!(found, "a.txt:1:größe\na.txt:3:café\n", "{form}");
            assert_eq!(project.ok("search", json!({"pattern": "^$", "path": path})), "a.txt:2:\n", "{form}");
        }
    }
}

#[test]
fn room_is_shared_between_files_and_the_rest_can_be_recalled() {
    // Capped in bytes, since a random id costs a varying number of tokens.
    let project = Project::with(&[("max_output_bytes", "500")]);
    project.file("a/loud.txt", (1..=5000).map(|n| format!("hit {n}\n")).collect::<String>());
    project.file("a/quiet.txt", "hit once\n");
    for n in 0..300 {
        project.file(&format!("many/{n:03}.txt"), "hit\nhit\n");
    }
    project.file("z.txt", "hit last\n");
    let found = project.ok("search", json!({"pattern": "hit"}));
    assert_snapshot!(found.replace(id(&found), "ID"));
    let recalled = project.ok("recall", json!({"id": id(&found), "grep": "hit 4321$"}));
    assert!(recalled.contains("a/loud.txt:4321:hit 4321"), "{recalled}");
    let listed = project.call("list", json!({})).render();
    assert_snapshot!(listed.text().replace(listed.id().unwrap(), "ID"));
    let saved = saved(&project, &listed);
    let many: String = (0..300).map(|n| format!("many/{n:03}.txt\n")).collect();
    assert_eq!(saved, format!("a/loud.txt\na/quiet.txt\n{many}z.txt\n"));
    assert_eq!((listed.cuts()[0].total_lines, listed.cuts()[0].total_bytes.as_usize()), (303, saved.len()));
}

#[test]
fn totals_stay_true_when_there_are_too_many_matches_to_hold() {
    let project = Project::new();
    for name in ["a", "b", "c", "d"] {
        project.file(name, format!("hit{}\n", ".".repeat(200)).repeat(15_000));
    }
    let found = project.ok("search", json!({"pattern": "hit"}));
    assert!(found.contains("of 60,000 matching lines in 4 files | too many to save"), "{found:.200}");
    assert_eq!(accounted(&found), 60_000);
    assert_eq!(found, project.ok("search", json!({"pattern": "hit"})));
}

#[test]
fn a_minified_line_gives_a_window_around_the_match() {
    let project = Project::with(&[("match_window", "40")]);
    project.file("min.js", format!("{0}needle(1){0}needle(2){0}", "é=1;".repeat(100_000)));
    assert_snapshot!(project.ok("search", json!({"pattern": "needle"})));
}

#[test]
fn matches_around_a_long_line_are_each_found_once() {
    let project = Project::new();
    project.file("a.txt", format!("{0}{1}\n{0}", "hit\n".repeat(20_000), "x".repeat(3 << 20)));
    let found = project.call("search", json!({"pattern": "hit"})).render();
    let rows: String = (1..=40_001).filter(|n| *n != 20_001).map(|n| format!("a.txt:{n}:hit\n")).collect();
    assert!(saved(&project, &found) == rows && !found.text().contains("skipped"), "{found:.300}");
}

#[test]
fn what_was_not_searched_is_told() {
    let project = Project::with(&[("max_line_bytes", "128KiB")]);
    project.file("long.txt", format!("hit\n{}hit\n", "x".repeat(200_000)));
    project.file("image.png", b"\0hit\n");
    project.file("crashed.log", format!("hit\n{}\0hit\n", "x\n".repeat(100_000)));
    assert_snapshot!(
        ["*.txt", "*.png", "*.log"]
            .map(|glob| project.ok("search", json!({"pattern": "hit", "glob": glob})))
            .concat()
    );
    assert_eq!(project.ok("search", json!({"pattern": "hit", "path": "image.png"})), "image.png:1:␀hit\n");
}

#[test]
fn a_very_wide_folder_is_walked_like_any_other() {
    let project = Project::new();
    project.file(".gitignore", "*7\n");
    project.file("a/.ignore", "*8\n");
    let name = |n: usize| format!("a/wide/{}{n:04}", "x".repeat(200));
    for path in (0..4000).map(name).chain(["a/b", "a/wide/z/deep", "c"].map(String::from)) {
        project.file(&path, "hit\n");
    }
    let wide: String =
        (0..4000).filter(|n| n % 10 != 7 && n % 10 != 8).map(|n| name(n) + ":1:hit\n").collect();
    let wide = wide + "a/wide/z/deep:1:hit\n";
    for (path, rows) in [(".", format!("a/b:1:hit\n{wide}c:1:hit\n")), ("a/wide", wide)] {
        assert!(
            saved(&project, &project.call("search", json!({"pattern": "hit", "path": path})).render())
                == rows,
            "{path}"
        );
    }
}

#[test]
fn too_many_files_are_refused() {
    let project = Project::with(&[("max_files", "3")]);
    for name in ["a", "b", "c"] {
        project.file(name, "hit\n");
    }
    assert_eq!(project.ok("list", json!({})), "a\nb\nc\n");
    project.file("d", "hit\n");
    assert!(project.error("list", json!({})).contains("max_files"));
    assert!(project.error("search", json!({"pattern": "hit"})).contains("max_files"));
}

#[test]
fn bad_patterns_say_what_to_do() {
    let project = Project::new();
    project.file("a.txt", "a".repeat(50_000));
    let huge = "a".repeat(1 << 20);
    let patterns = ["open(", "(?<=a)b", r"((\w{100}){100}){100}", "a\nb", &"(".repeat(5000), &huge];
    let errors = patterns.map(|pattern| project.error("search", json!({"pattern": pattern})));
    assert_snapshot!(errors.concat() + &project.error("list", json!({"glob": "{a"})));
    assert_eq!(project.ok("search", json!({"pattern": "(a+)+b"})), "No matches in 1 file.\n");
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn every_match_and_file_is_shown_or_counted(
        files in prop::collection::btree_map("([a-c]/){0,3}[x-z]{1,3}", 1..30usize, 1..60),
        cap in 130..900u64,
    ) {
        let project = Project::new();
        for (path, hits) in &files {
            project.file(path, "hit\nmiss\n".repeat(*hits));
        }
        let found = project.ok("search", json!({"pattern": "hit", "max_output_tokens": cap}));
        let listed = project.ok("list", json!({"max_output_tokens": cap}));
        prop_assert!(tokens(&found) <= cap && tokens(&listed) <= cap);
        prop_assert_eq!(accounted(&found), files.values().sum::<usize>());
        prop_assert_eq!(accounted(&listed), files.len());
    }
}

#[test]
fn a_glob_may_be_absolute_or_a_folder_and_a_miss_names_its_likely_cause() {
    let project = Project::new();
    project.file("src/deep/a.rs", "pin\n");
    project.file("b.rs", "pin\n");
    let search = |pattern: &str, glob: &str| project.ok("search", json!({"pattern": pattern, "glob": glob}));
    for glob in [project.path("src/**/*.rs").to_str().unwrap(), "src/", "!./b.rs"] {
        assert_eq!(search("pin", glob), "src/deep/a.rs:1:pin\n", "{glob}");
    }
    assert_eq!(search("pin", "*.go"), "No matches in 0 files; the glob matches no file that is searched.\n");
    assert_eq!(
        search(r"pin\|nail", ""),
        "No matches in 2 files; \\| is a literal bar here, and a|b a choice.\n"
    );
}

#[test]
fn text_with_a_nul_is_searched_and_all_else_that_was_not_is_named() {
    let project = Project::new();
    project.file("keys.ts", "const separator = '\0';\nfirst\n");
    project.file("crashed.log", "line\n".repeat(50_000) + &"\0".repeat(4096) + "\nfirst\n");
    project.file("../elsewhere/a.md", "second\n");
    project.file("logo.png", b"\x89PNG\0\0\0second");
    project.file("gen/deep/api.ts", "second\n");
    project.file(".gitignore", "deep/\n");
    std::os::unix::fs::symlink("../elsewhere", project.path("docs")).unwrap();
    let said = [
        json!({"pattern": "first"}),
        json!({"pattern": "second"}),
        json!({"pattern": "second", "glob": "docs/*.md"}),
    ];
    insta::assert_snapshot!(said.map(|call| project.ok("search", call)).concat());
}

#[test]
fn brackets_and_links_in_a_path_are_taken_as_asked() {
    let project = Project::new();
    project.file("app/[[...slug]]/[id].tsx", "hit\n");
    project.file("app/a1.tsx", "hit\n");
    std::os::unix::fs::symlink("app", project.path("web")).unwrap();
    let list = |path, glob| project.ok("list", json!({"path": path, "glob": glob}));
    assert_eq!(list("app", "[[...slug]]/[id].tsx"), "app/[[...slug]]/[id].tsx\n");
    assert_eq!(list("web", "web/a[0-9].tsx"), "web/a1.tsx\n");
}

#[test]
fn rows_get_half_of_the_room_however_wide_or_deep_the_tree() {
    let project = Project::new();
    for n in 0..2400 {
        project.file(&format!("src/pkg{}/mod{}/lib/file{}.js", n / 12, n / 3 % 4, n % 3), "hit\n");
    }
    for (tool, mut call) in [("list", json!({})), ("search", json!({"pattern": "hit"}))] {
        for cap in [500, 2000, 10_000] {
            call["max_output_tokens"] = cap.into();
            let result = project.ok(tool, call.clone());
            let rows: String = result.split_inclusive('\n').filter(|row| row.starts_with("src/")).collect();
            assert!(crate::tokens(&rows) >= cap / 2, "{result}");
            let counted = |row: &str| {
                row.strip_prefix("[... ")?.split(' ').next()?.replace(',', "").parse::<usize>().ok()
            };
            assert_eq!(
                rows.lines().count() + result.lines().filter_map(counted).sum::<usize>(),
                2400,
                "{result}"
            );
        }
    }
}
