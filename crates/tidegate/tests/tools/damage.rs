//! `read`, `edit` and `write` damage no file, and say why when they will not change one.

use std::fs;
use std::os::unix::fs::symlink;

use encoding_rs::{Encoding, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use serde_json::json;
use tidegate::tools::{Allow, Toolbox};

use crate::Project;

const LEGACY: [(&Encoding, &str, &str, &str); 3] = [
    (WINDOWS_1252, "# Réglages généraux de l’éditeur\nnom=Élève à côté\nport=1\n", "Élève", "Maître"),
    (WINDOWS_1251, "# Общие настройки редактора\nимя=Первый ученик класса\nport=1\n", "Первый", "Второй"),
    // The second byte of 表 is a backslash.
    (SHIFT_JIS, "# これは設定ファイルです。\nname=一覧を表示する\\\nport=1\n", "する\\", "しない"),
];

fn without_numbers(read: &str) -> String {
    read.lines().filter_map(|line| Some(line.split_once('\t')?.1.to_owned() + "\n")).collect()
}

#[test]
fn legacy_text_is_read_searched_and_changed_in_its_own_encoding() {
    for (encoding, text, old, new) in LEGACY {
        let (project, padding) = (Project::new(), "plain\n".repeat(40_000));
        let path = project.file("a.ini", encoding.encode(text).0);
        project.file("late.txt", encoding.encode(&(padding + text)).0);
        let read = project.ok("read", json!({"path": "a.ini"}));
        assert_eq!(without_numbers(&read), text);
        assert!(read.ends_with(&format!("[encoding: {}, by its bytes]\n", encoding.name())), "{read}");
        let line = text.lines().nth(1).unwrap();
        let found = project.ok("search", json!({"pattern": regex::escape(old)}));
        assert_eq!(found, format!("a.ini:2:{line}\nlate.txt:40002:{line}\n"));

        project.ok("edit", json!({"path": "a.ini", "old": old, "new": new}));
        assert_eq!(fs::read(&path).unwrap(), *encoding.encode(&text.replace(old, new)).0);
        project.ok("write", json!({"path": "a.ini", "content": text}));
        let refusal = project.error("edit", json!({"path": "a.ini", "old": "port", "new": "🚀"}));
        assert!(refusal.contains(&format!("{}, has no `🚀` (U+1F680)", encoding.name())), "{refusal}");
        assert_eq!(fs::read(&path).unwrap(), *encoding.encode(text).0);
    }
}

#[test]
fn a_declared_encoding_counts_and_a_few_signs_are_western() {
    let project = Project::new();
    for (encoding, text) in [
        (WINDOWS_1252, "PRICE = \"£5\"\nUNIT = \"µm\"\n"),
        (WINDOWS_1252, "café at 25°C ±1, ½ a cup\n"),
        (WINDOWS_1252, "# -*- coding: latin-1 -*-\nNAME = \"£ód¼\"\n"),
        (encoding_rs::ISO_8859_2, "<?xml version=\"1.0\" encoding=\"ISO-8859-2\"?>\n<a>Ł5</a>\n"),
        (encoding_rs::ISO_8859_2, "Łukasz mieszka w Łodzi, są tam świetne książki\n"),
    ] {
        project.file("a", encoding.encode(text).0);
        assert_eq!(without_numbers(&project.ok("read", json!({"path": "a"}))), text);
    }
}

#[test]
fn bytes_that_would_not_survive_and_characters_that_would_change_are_refused() {
    let (project, text) = (Project::new(), SHIFT_JIS.encode(LEGACY[2].1).0);
    project.file("a", &text);
    assert!(project.error("edit", json!({"path": "a", "old": "port", "new": "¥"})).contains("has no `¥`"));
    // One of two codes for the same kanji; the encoder writes the other.
    let before = [&text, &b"\xed\x40\n"[..]].concat();
    let path = project.file("a", &before);
    assert!(project.error("edit", json!({"path": "a", "old": "port", "new": "x"})).contains("Shift_JIS"));
    assert_eq!(fs::read(path).unwrap(), before);
}

#[test]
fn a_stray_byte_leaves_a_file_utf8_wherever_its_other_characters_are() {
    let project = Project::new();
    let path = project
        .file("a", [b"bad \xe9 old\n", "plain\n".repeat(50_000).as_bytes(), "größe\n".as_bytes()].concat());
    assert!(project.ok("read", json!({"path": "a", "lines": "1:1"})).starts_with("1\tbad \u{fffd} old\n"));
    project.ok("edit", json!({"path": "a", "old": "old", "new": "né"}));
    assert!(fs::read(path).unwrap().starts_with(b"bad \xe9 n\xc3\xa9\n"));
}

#[test]
fn what_read_showed_goes_back_as_the_bytes_that_it_stood_for() {
    let project = Project::new();
    let before = b"red=\x1b[31m\r\nbar=1%\r2%\n\xc3\xa9=\xff\r\nlevel=1\n";
    let path = project.file("a", before);
    let shown = without_numbers(&project.ok("read", json!({"path": "a"})));
    for (call, tool) in [
        (json!({"path": "a", "content": shown.replace("red", "blue")}), "write"),
        (json!({"path": "copy", "content": shown}), "write"),
        (json!({"path": "a", "old": "level=1", "new": "reset=␛[0m"}), "edit"),
    ] {
        assert!(project.error(tool, call).contains("holds ␛, which read shows"));
    }
    project.ok("write", json!({"path": "a", "content": shown.replace("level=1", "level=2")}));
    assert_eq!(fs::read(path).unwrap(), [&before[..before.len() - 2], b"2\n"].concat());
    project.ok("write", json!({"path": "keys.md", "content": "Press ␛ to leave.\n"}));
}

#[test]
fn line_numbers_and_footers_are_refused_and_a_numbered_table_is_not() {
    let project = Project::new();
    project.file("a.py", "import os\nWIDTH = 1\nDEPTH = 3\n");
    let shown = project.ok("read", json!({"path": "a.py"})).replace("= 3", "= 4");
    for (tool, call, cause) in [
        ("write", json!({"path": "a.py", "content": shown}), "line numbers"),
        ("write", json!({"path": "b.py", "content": shown}), "line numbers"),
        ("edit", json!({"path": "a.py", "old": "DEPTH = 3", "new": "3\tDEPTH = 4"}), "line numbers"),
        (
            "write",
            json!({"path": "a.py", "content": "import os\n[lines 1-1 of 3 | next: lines=2:2]\n"}),
            "read added",
        ),
    ] {
        assert!(project.error(tool, call).contains(cause));
    }
    project.ok("write", json!({"path": "a.tsv", "content": "1\tpear\n2\tplum\n"}));
    project.ok("write", json!({"path": "a.tsv", "content": "1\tpear\n2\tplum\n3\tfig\n"}));
    project.file("doc.md", "A gap: [... lines 2-9 omitted]\n");
    project.ok("write", json!({"path": "doc.md", "content": "Gaps:\n[... lines 2-9 omitted]\n"}));
}

#[test]
fn lines_between_changes_keep_their_endings() {
    let project = Project::new();
    let path = project.file("a", "x 1\r\n\nsame\n\r\nx 2\n");
    let said = project.ok("edit", json!({"path": "a", "old": "x", "new": "y\nz", "replace_all": true}));
    assert_eq!(said, "Edited a, 2 places, at lines 1, 5.\n");
    assert_eq!(fs::read_to_string(&path).unwrap(), "y\r\nz 1\r\n\nsame\n\r\ny\nz 2\n");
    project.ok("write", json!({"path": "a", "content": "y\nz 1\n\nsame\n\nend\n"}));
    assert_eq!(fs::read_to_string(&path).unwrap(), "y\r\nz 1\r\n\nsame\n\r\nend\n");
}

#[test]
fn write_refuses_a_change_that_this_client_has_not_seen() {
    let project = Project::new();
    let other = Toolbox::new(project.tools.gate().clone(), project.tools.roots().clone()).allow(Allow::ALL);
    let (read, write) = (json!({"path": "a"}), json!({"path": "a", "content": "mine\nend\n"}));
    project.file("a", "one\ntwo\n");
    project.ok("read", read.clone());
    project.file("a", "one\ntwo\n");
    project.ok("edit", json!({"path": "a", "old": "one", "new": "1"}));
    project.ok("write", write.clone());

    assert!(
        !other.call("edit", json!({"path": "a", "old": "mine", "new": "ours"}), &Default::default()).is_error
    );
    project.ok("edit", json!({"path": "a", "old": "end", "new": "END"}));
    assert!(project.error("write", write.clone()).contains("has changed since you read or wrote it"));
    project.ok("read", read);
    project.ok("write", write);
}

#[test]
fn nothing_is_written_in_a_repositorys_own_folder() {
    let project = Project::new();
    for name in [".git/config", "bare/HEAD", "bare/objects/x", "bare/refs/x"] {
        project.file(name, "old\n");
    }
    symlink(".git", project.path("link")).unwrap();
    for path in
        [".git/config", ".GIT/hooks/x", "link/config", "sub/.git", "a/../.git/x", "bare/config", ".hg/hgrc"]
    {
        project.error("write", json!({"path": path, "content": "new\n"}));
    }
    assert!(
        project
            .error("edit", json!({"path": "link/config", "old": "old", "new": "x"}))
            .contains("repository")
    );
    project.ok("write", json!({"path": ".github/.gitignore", "content": "x\n"}));
}

#[test]
fn near_misses_and_broken_links_are_named() {
    let project = Project::new();
    let path = project.file("re\u{301}sume\u{301}/a\u{202f}b.md", "one\n\tIt’s a\u{a0}b — c\n");
    let edit = |old: &str| project.error("edit", json!({"path": path, "old": old, "new": "x"}));
    let said = [
        edit("It's a b - c"),
        edit("s a b"),
        edit("    It’s"),
        project.error("read", json!({"path": "résumé/a b.md"})),
        project.error("read", json!({"path": "re\u{301}sume\u{301}/a b.md"})),
    ];
    insta::assert_snapshot!(said.concat());
    fs::hard_link(&path, project.path("twin")).unwrap();
    assert!(project.ok("edit", json!({"path": "twin", "old": "one", "new": "1"})).contains("hard links"));
}
