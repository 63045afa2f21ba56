use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use insta::assert_snapshot;
use serde_json::json;
use tidegate::tools::{Fact, Roots};

use crate::{Project, saved_forms};

fn edited(before: &[u8], old: &str, new: &str) -> Vec<u8> {
    let project = Project::new();
    let path = project.file("a", before);
    project.ok("edit", json!({"path": "a", "old": old, "new": new}));
    fs::read(path).unwrap()
}

#[test]
fn text_as_read_works_as_old_and_the_file_keeps_its_form() {
    let project = Project::new();
    let after = saved_forms("größe\nnew 🚀\nand more\ncafé");
    for ((form, before), (_, after)) in saved_forms("größe\nold\ncafé").into_iter().zip(after) {
        assert_eq!(edited(&before, "größe\nold\n", "größe\nnew 🚀\nand more\n"), after, "{form}");
        assert_eq!(edited(&before, "old\r\ncafé", "new 🚀\r\nand more\r\ncafé"), after, "{form}");
        let path = project.file("a", &before);
        project.ok("read", json!({"path": "a"}));
        project.ok("write", json!({"path": "a", "content": "größe\nnew 🚀\nand more\ncafé"}));
        assert_eq!(fs::read(path).unwrap(), after, "{form}");
    }
}

#[test]
fn every_untouched_byte_survives() {
    assert_eq!(edited(b"caf\xe9\nold\n\xff\0", "old", "new"), b"caf\xe9\nnew\n\xff\0");
    assert_eq!(edited(b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nd"), b"a\r\nB\nc\r\nd\n");
    assert_eq!(edited(b"a\r\nb\r\nc", "\nb", ""), b"a\r\nc");
    assert_eq!(edited(b"a\r\nb", "b", "b\nc"), b"a\r\nb\r\nc");
    assert_eq!(edited(b"a\r\nb\r\n", "a", "x\ny"), b"x\r\ny\r\nb\r\n");
    // The bytes of `a` also stand across two other characters, and a lone surrogate follows.
    assert_eq!(edited(b"\xff\xfe\x01a\0\x01a\0\0\xd8", "a", "b"), b"\xff\xfe\x01a\0\x01b\0\0\xd8");
}

#[test]
fn a_change_keeps_the_mode_and_links_and_is_one_step() {
    let project = Project::new();
    let path = project.file("run.sh", "old\n");
    fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
    symlink(&path, project.path("link")).unwrap();
    let reader = fs::File::open(&path).unwrap();
    let edit = json!({"path": "link", "old": "old", "new": "new"});
    assert_eq!(project.tools.writes("edit", &edit), Some(path.clone()));
    assert_eq!(project.tools.writes("read", &edit), None);

    let answer = project.call("edit", edit);
    assert_eq!(answer.fact, Some(Fact::Changed { path: path.clone() }));
    assert_eq!(answer.render().text(), "Edited link, line 1.\n");
    assert_eq!(project.ok("write", json!({"path": "link", "content": "x\n"})), "Replaced link: 1 line.\n");
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o7777, 0o750);
    assert!(project.path("link").is_symlink());
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\n");
    assert_eq!(project.ok("list", json!({})), "link\nrun.sh\n");
}

#[test]
fn write_makes_folders_and_exact_bytes() {
    let project = Project::new();
    let call = json!({"path": "./a/b/c.txt", "content": "x\r\ny"});
    assert_eq!(project.tools.writes("write", &call), Some(project.path("a/b/c.txt")));
    assert_eq!(project.ok("write", call), "Created a/b/c.txt: 2 lines.\n");
    assert_eq!(fs::read(project.path("a/b/c.txt")).unwrap(), b"x\r\ny");
    project.ok("write", json!({"path": "top.txt", "content": ""}));
    assert_eq!(fs::read(project.path("top.txt")).unwrap(), b"");
}

#[test]
fn a_refused_edit_says_why_and_changes_nothing() {
    let project = Project::with(&[("max_edit_bytes", "1KiB")]);
    let before = format!("fn a() {{\n    call();\n}}\naaa\n{}", "call();\n".repeat(11));
    let path = project.file("a.rs", &before);
    project.file("big.rs", "x".repeat(1025));
    let edit = |old: &str, new: &str| project.error("edit", json!({"path": "a.rs", "old": old, "new": new}));
    assert_snapshot!(
        [
            edit("call();", "x"),
            edit("aa", "x"),
            edit("fn a() {\n  call();", "x"),
            edit("1\tfn a() {", "x"),
            edit("caf\u{fffd}", "x"),
            edit("absent", "x"),
            edit("", "x"),
            edit("aaa", "aaa"),
            edit("aaa", &"x".repeat(1025)),
            edit("aaa", "[... lines 2-40 omitted]"),
            project.error("edit", json!({"path": "big.rs", "old": "x", "new": "y"})),
        ]
        .concat()
    );
    assert_eq!(fs::read_to_string(path).unwrap(), before);
}

#[test]
fn no_marker_of_a_cut_result_is_written_back() {
    let project = Project::new();
    project.file("big.rs", crate::outlines::large_source());
    project.file("min.js", "hit;".repeat(9000));
    project.file("rows.json", json!({"rows": vec!["x".repeat(3000); 300]}).to_string());
    let results = [
        ("read", json!({"path": "big.rs"})),
        ("read", json!({"path": "min.js", "max_output_tokens": 200})),
        ("search", json!({"pattern": "total|hit", "max_output_tokens": 500})),
        ("exec", json!({"cmd": "seq 99999; yes | head -9999; cat min.js", "max_output_tokens": 500})),
        ("exec", json!({"cmd": "cat rows.json", "max_output_tokens": 500})),
        ("exec", json!({"cmd": "seq -f 'a.c:%g:1: error: no rate' 9999"})),
        ("exec", json!({"cmd": "grep -Hn total big.rs ./big.rs", "max_output_tokens": 500})),
        ("exec", json!({"cmd": "diff -u min.js big.rs | cut -c -99", "max_output_tokens": 500})),
    ];
    for (tool, call) in results {
        let result = project.ok(tool, call);
        let marked: Vec<_> =
            result.lines().filter(|row| row.contains("[... ") || row.contains("truncated")).collect();
        assert!(marked.len() >= 2, "{result}");
        for row in marked {
            let refusal = project.error("write", json!({"path": "out", "content": format!("a\n{row}\nb\n")}));
            assert!(refusal.contains("marks a gap"), "{refusal}");
        }
    }
    assert!(!project.path("out").exists());
    project
        .ok("write", json!({"path": "a.js", "content": "f([... items.slice(1)], [... lines], [... keys])"}));
    assert_eq!(
        edited(b"a [... 5 bytes omitted]", "a [... 5 bytes omitted]", "b [... 5 bytes omitted]")[0],
        b'b'
    );
}

#[test]
fn edits_side_by_side_lose_nothing() {
    let project = Project::new();
    let lines = |word: &str| (0..16).map(|n| format!("<{word} {n}>\n")).collect::<String>();
    let path = project.file("a", lines("old"));
    std::thread::scope(|scope| {
        for n in 0..16 {
            let call = json!({"path": "a", "old": format!("<old {n}>"), "new": format!("<new {n}>")});
            scope.spawn(|| project.ok("edit", call));
        }
    });
    assert_eq!(fs::read_to_string(path).unwrap(), lines("new"));
}

#[test]
fn no_file_tool_leaves_the_root() {
    let (project, other) = (Project::new(), Project::new());
    let secret = other.file("secret.txt", "made-up secret\n");
    symlink(&secret, project.path("file")).unwrap();
    symlink(other.path(""), project.path("folder")).unwrap();
    symlink(other.path("new.txt"), project.path("dangling")).unwrap();
    let climbing = format!("../../..{}", secret.display());
    let climbing = "../".repeat(project.path("").components().count()) + &climbing;
    let paths = [
        "file",
        "folder",
        "folder/secret.txt",
        "folder/a/b",
        "dangling",
        &climbing,
        secret.to_str().unwrap(),
    ];
    for path in paths {
        for (tool, call) in [
            ("read", json!({"path": path})),
            ("list", json!({"path": path})),
            ("search", json!({"path": path, "pattern": "secret"})),
            ("edit", json!({"path": path, "old": "made-up", "new": "x"})),
            ("write", json!({"path": path, "content": "x"})),
            ("exec", json!({"workdir": path, "cmd": "true"})),
        ] {
            assert_eq!(project.tools.writes(tool, &call), None);
            assert!(project.error(tool, call).contains("leads outside the root"), "{tool} {path}");
        }
    }
    project.error("write", json!({"path": "absent/../folder/new.txt", "content": "x"}));
    assert!(
        project
            .ok("search", json!({"pattern": "secret"}))
            .starts_with("No matches in 0 files.\n[tidegate skipped 3 links")
    );
    assert_eq!(other.ok("search", json!({"pattern": ""})), "secret.txt:1:made-up secret\n");

    let both = Roots::new(project.path("")).unwrap().and(other.path("")).unwrap();
    assert_eq!(both.resolve("file"), Some(secret));
}

#[test]
fn a_path_from_the_home_folder_makes_no_folder_named_tilde() {
    let project = Project::new();
    let error = project.error("write", json!({"path": "~/notes", "content": "x"}));
    assert_eq!(error, "error: ~ is not expanded in `~/notes`; give the path in full\n");
    assert!(!project.path("~").exists());
}
