//! Diffs, listings and documents.

use insta::assert_snapshot;

use crate::{assert_holds, cap, cap_with, count, lines, word};

fn file_diff(name: &str, added: usize) -> String {
    let header = format!(
        "diff --git a/{name} b/{name}\nindex 1..2 100644\n--- a/{name}\n+++ b/{name}\n@@ -1,2 +1,{} @@\n",
        added + 1
    );
    format!("{header} kept\n--- a removed comment\n{}", lines(added, |n| format!("+error {n} of {name}")))
}

#[test]
fn a_diff_names_every_file_and_keeps_small_hunks_whole() {
    let files: String = (0..12).map(|n| file_diff(&format!("src/f{n}.rs"), 3)).collect();
    let result = cap_with(
        format!("commit 1234\n\n    Fix the error\n\n{}{files}", file_diff("Cargo.lock", 400_000)),
        2000,
        Some(1),
    );
    assert_holds(
        &result,
        &["[... Cargo.lock: +400000 -1 in all]\n", "    Fix the error\n", &files, "+error 5 of Cargo.lock\n"],
    );
    assert!(!result.contains("[... src/"), "a file that is shown whole needs no count: {result}");
    assert_snapshot!(cap((0..5000).map(|n| file_diff(&format!("f{n}"), 2)).collect::<String>(), 150));
}

#[test]
fn a_failing_test_that_prints_a_diff_is_a_log() {
    let result = cap_with(format!("{0}error: snapshot differs\n{0}", file_diff("snap", 5000)), 500, Some(1));
    assert!(result.contains("\nerror: snapshot differs\n") && !result.contains("+5000"), "{result}");
}

#[test]
fn every_top_folder_of_a_listing_is_there_with_its_count() {
    let paths = lines(60_000, |n| format!("./node_modules/{}/error.js", word(n)))
        + "./README.md\n"
        + &lines(40, |n| format!("./src/m{n}.rs"));
    assert_snapshot!(cap(format!(".\n{paths}./docs/a b.md\n"), 220));
}

#[test]
fn every_file_with_matches_is_there_with_its_count() {
    let matches = lines(9000, |n| format!("big.rs:{n}:    error: String,"))
        + &lines(20, |n| format!("src/m{n}.rs:4:fn error() {{\nsrc/m{n}.rs-5-}}\n--"));
    let result = cap_with(matches, 2000, Some(0));
    assert_holds(
        &result,
        &["[... big.rs: 9,000 matches in all]\n", "src/m7.rs:4:fn error() {\nsrc/m7.rs-5-}\n"],
    );
}

#[test]
fn source_and_prose_are_read_from_the_start() {
    let source = lines(3000, |n| {
        format!("fn f{n}() -> Result<(), Error> {{\n    panic!(\"error: {} failed\");\n}}", word(n))
    });
    let prose = lines(3000, |n| {
        format!("An error in the {} failed to stop the people who had come so far.\n", word(n))
    });
    let manual = format!(
        "# API\n{}",
        lines(900, |n| format!("## `{0}()`\n\n- `error` {{Error}}\n\n```\nerror: no {0}\n```", word(n)))
    );
    for text in [source, prose, manual] {
        let result = cap(&text, 2000);
        let (notice, body) = result.split_once('\n').unwrap();
        let (start, end) = body.split_once("[... lines ").unwrap();
        assert!(
            text.starts_with(start) && text.ends_with(end.split_once('\n').unwrap().1) && count(start) > 1600,
            "{result}"
        );
        assert!(
            notice.ends_with(&format!(
                "--lines {}:{}, --grep RE]",
                start.lines().count() + 1,
                text.lines().count()
            )),
            "{notice}"
        );
    }
}

#[test]
fn a_long_line_of_a_diff_or_of_matches_is_clipped_at_500_bytes() {
    let long = "word ".repeat(200);
    let diff = lines(300, |n| format!("--- a/f{n}\n+++ b/f{n}\n@@ -0,0 +1 @@\n+{long}"));
    let matches = lines(300, |n| format!("src/f{n}.rs:7:{long}"));
    for result in [cap(diff, 10_000), cap(matches, 10_000)] {
        let clipped: Vec<_> = result.lines().filter(|line| line.contains("word")).map(str::len).collect();
        assert!(clipped.len() > 10 && clipped.iter().all(|&len| len == 500), "{clipped:?}");
        assert_holds(&result, &["[... part of line "]);
    }
}

#[test]
fn a_log_that_reads_like_prose_or_code_still_shows_its_failure() {
    let sentence = |n: usize| {
        format!("takes the next {} from the queue and hands it on to the {}", word(n), word(n + 1))
    };
    let cases: [(&dyn Fn(usize) -> String, &str); 5] = [
        (
            &|n| if n % 5 == 0 { word(n) } else { format!("  ✓ {}", sentence(n)) },
            "  ✗ keeps the order of its jobs",
        ),
        (&|n| format!("app.worker INFO {}", sentence(n)), "app.worker ERROR the queue is gone"),
        (&|n| format!("Checking {}", sentence(n)), "bash: line 3: jq: command not found"),
        (&|n| format!("+ export PART{n}=1;"), "make: *** [all] Error 1"),
        (&|n| format!("INSERT INTO t VALUES ({n});"), "psql:a.sql:12: ERROR:  duplicate key"),
    ];
    for (usual, failure) in cases {
        let log = lines(20_000, |n| if n == 11_111 { failure.to_owned() } else { usual(n) });
        assert_holds(&cap(log, 2000), &[failure]);
    }
}

#[test]
fn a_merge_and_a_diff_by_words_name_every_file_with_a_true_count() {
    let merge = |name: &str| {
        let header = format!(
            "diff --cc {name}\nindex 1,2..0\n--- a/{name}\n+++ b/{name}\n@@@ -1,900 -1,900 +1,1800 @@@\n"
        );
        header + &lines(900, |n| format!(" +ours {n} of {name}\n+ theirs {n} of {name}"))
    };
    let by_words = |name: &str, indent: &str| {
        let header =
            format!("diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1,900 +1,900 @@\n");
        header + &lines(900, |n| format!("{indent}x{n} [-=-]{{+:=+}} 1 of {name}"))
    };
    for (file, count) in [
        (&merge as &dyn Fn(&str) -> String, "+1800 -0"),
        (&|name| by_words(name, ""), "904 lines"),
        (&|name| by_words(name, "  "), "904 lines"),
    ] {
        let result = cap(["one", "two", "six"].map(file).concat(), 2000);
        let mut current = "";
        for line in result.lines() {
            current = line.strip_prefix("+++ b/").unwrap_or(current);
            assert!(
                line.split_once(" of ").is_none_or(|(_, own)| own == current || line.starts_with('[')),
                "{line} is under {current}"
            );
        }
        assert_holds(
            &result,
            &[&format!("[... one: {count} in all]\n[... two: {count} in all]\n[... six: {count} in all]")],
        );
    }
}

#[test]
fn files_that_are_too_many_to_name_are_summed_by_folder_and_leave_room_for_lines() {
    let file = |n: usize| format!("src/{}/{}.rs", ["cart", "tax"][n % 2], word(n));
    let diff = cap((0..2000).map(|n| file_diff(&file(n), 3)).collect::<String>(), 4000);
    assert_holds(
        &diff,
        &[" files in src/cart/: +", " files in src/tax/: +", " more files: +", "\n+error 3 of src/"],
    );

    let matches = lines(4000, |n| format!("{}:{n}:#define ERROR {n}", file((n - 1) / 4)));
    let result = cap_with(matches + "grep: gone: No such file or directory\n", 4000, Some(2));
    assert_holds(&result, &["[... 500 files in src/tax/: 2,000 matches in all]", "grep: gone: No such"]);
    assert!(result.matches("#define").count() > 80, "{result}");
}

#[test]
fn a_series_of_patches_names_the_commits_that_it_leaves_out() {
    let commit = |n: usize| {
        let new_file = format!(
            "diff --git a/n{n} b/n{n}\n--- /dev/null\n+++ b/n{n}\n@@ -0,0 +1 @@\n+Error: {}\n",
            word(n)
        );
        format!(
            "commit {n}a3f9c0de\nAuthor: A\n\n    Fix it\n\n{}{new_file}\n",
            file_diff(&format!("src/f{n}.rs"), 200)
        )
    };
    let result = cap((1..=8).map(commit).collect::<String>(), 1500);
    assert_holds(&result, &["with 7 more sections"]);
    assert!(!result.contains("+Error"), "{result}");
}
