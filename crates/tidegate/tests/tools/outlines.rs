use insta::assert_snapshot;
use serde_json::json;

use crate::{Project, saved_forms, tokens};

const LANGUAGES: [&str; 10] = ["rs", "py", "js", "ts", "tsx", "go", "java", "c", "cpp", "md"];

pub fn sample(extension: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/sources");
    std::fs::read_to_string(format!("{folder}/sample.{extension}.txt")).unwrap()
}

fn function(n: usize) -> String {
    let steps: String = (0..8).map(|k| format!("    total += input.len() * {k} + {n};\n")).collect();
    format!(
        "/// Handles case {n}.\nfn handle_{n}(input: &str) -> usize {{\n    let mut total = 0;\n{steps}    total\n}}\n\n"
    )
}

/// 1,450 functions of 14 lines: over 542 KB.
pub fn large_source() -> String {
    (0..1450).map(function).collect()
}

/// The symbols that an outline's rows name or count.
pub fn accounted(outline: &str) -> usize {
    let row = regex::Regex::new(r"(?m)^ *\d+-\d+ .*?(?: \(([\d,]+) (in all|inside)\))?$").unwrap();
    let count = |row: regex::Captures| match row.get(1) {
        Some(count) => {
            count.as_str().replace(',', "").parse::<usize>().unwrap() + usize::from(&row[2] == "inside")
        }
        None => 1,
    };
    row.captures_iter(outline).map(count).sum()
}

#[test]
fn each_language_has_an_outline_however_it_was_saved() {
    let project = Project::new();
    for extension in LANGUAGES {
        let outline = |name: &str, bytes: Vec<u8>| {
            project.file(name, bytes);
            project.ok("read", json!({"path": name, "outline": true}))
        };
        let clean = outline(&format!("a.{extension}"), sample(extension).into());
        assert_snapshot!(extension, clean);
        for (form, bytes) in saved_forms(sample(extension).trim_end()) {
            assert_eq!(outline(&format!("B.{}", extension.to_uppercase()), bytes), clean, "{form}");
        }
    }
}

#[test]
fn a_symbol_gives_its_definition_or_the_candidates() {
    let project = Project::new();
    let asked = [
        ("rs", "Server::close"),
        ("rs", "Server"),
        ("rs", "struct Server"),
        ("rs", "clos"),
        ("rs", "fake"),
        ("py", "Server.close"),
        ("js", "open"),
        ("ts", "twice"),
        ("go", "Close"),
        ("java", "close"),
        ("c", "name"),
        ("cpp", "net::Server::close"),
        ("md", "install v1.2"),
    ];
    let answers = asked.map(|(extension, symbol)| {
        let path = format!("a.{extension}");
        project.file(&path, sample(extension));
        format!(
            "> {path} {symbol}\n{}",
            project.call("read", json!({"path": path, "symbol": symbol})).render()
        )
    });
    assert_snapshot!(answers.join("\n"));
}

#[test]
fn a_function_in_542_kb_is_found_and_changed_within_3000_tokens() {
    let project = Project::new();
    let source = large_source();
    assert!(source.len() >= 542_000);
    let path = project.file("big.rs", &source);
    let overview = project.ok("read", json!({"path": "big.rs"}));
    assert!(
        overview.starts_with("[tidegate truncated: true") && overview.contains("\n1\t/// Handles case 0.\n")
    );
    assert!((1500..=2000).contains(&tokens(&overview)), "{}", tokens(&overview));
    assert_eq!(accounted(&overview), 1450);

    let found = project.ok("read", json!({"path": "big.rs", "symbol": "handle_1234"}));
    assert!(
        found.starts_with("17277\t/// Handles case 1234.\n") && found.contains("\n17289\t}\n"),
        "{found}"
    );
    let edited = project.ok("edit", json!({"path": "big.rs", "old": "* 7 + 1234;", "new": "* 7;"}));
    assert_eq!(std::fs::read_to_string(path).unwrap(), source.replace("* 7 + 1234;", "* 7;"));
    assert!(tokens(&overview) + tokens(&found) + tokens(&edited) < 3000);
}

#[test]
fn a_folded_outline_counts_all_and_unfolds_by_range() {
    let project = Project::with(&[("max_outline_tokens", "250")]);
    let methods: String = (0..900).map(|n| format!("    def m{n}(self):\n        return {n}\n\n")).collect();
    project.file(
        "a.py",
        format!("import os\n\nclass Big:\n{methods}\nclass Small:\n    def only(self): pass\n"),
    );
    let overview = project.ok("read", json!({"path": "a.py"}));
    assert!(tokens(&overview) <= 250);
    assert_eq!(accounted(&overview), 903);
    assert_snapshot!(overview);
    assert_snapshot!(project.ok("read", json!({"path": "a.py", "outline": true, "max_output_tokens": 100})));
    assert_snapshot!(project.ok("read", json!({"path": "a.py", "outline": true, "lines": "100:108"})));
}

#[test]
fn text_that_looks_like_code_in_a_long_string_defines_nothing() {
    let project = Project::new();

    // A string that spans many pieces makes them too large to parse.
    for (count, found) in [(800, "1,601 definitions"), (3000, "6,001 indented blocks")] {
        let fakes = "def fake():\n    pass\n\n".repeat(count);
        let real =
            |name: &str| (0..count).map(|n| format!("def {name}{n}():\n    pass\n\n")).collect::<String>();
        project.file("a.py", format!("{}TEXT = '''\n{fakes}'''\n\n{}", real("before"), real("after")));
        let overview = project.ok("read", json!({"path": "a.py"}));
        assert!(overview.contains(found) && accounted(&overview) == 2 * count + 1, "{overview}");
        assert!(project.error("read", json!({"path": "a.py", "symbol": "fake"})).contains("no definition"));
        let last = project.ok("read", json!({"path": "a.py", "symbol": "after299"}));
        assert!(last.starts_with(&format!("{}\tdef after299():\n", 6 * count + 901)), "{last}");
    }
}

#[test]
fn broken_and_deeply_nested_code_still_answers() {
    let project = Project::new();
    project.file("a.rs", "fn good() {}\nfn broken( {{ ]\n}}\nfn after() {}\n");
    assert!(project.ok("read", json!({"path": "a.rs", "symbol": "good"})).starts_with("1\tfn good() {}\n"));
    project.file("deep.rs", format!("{}{}", "mod a {\n".repeat(5000), "}\n".repeat(5000)));
    assert!(project.ok("read", json!({"path": "deep.rs", "outline": true})).contains("1-10000 mod a"));
}

#[test]
fn a_file_that_is_too_large_slow_or_dense_to_parse_is_outlined_by_indentation() {
    let in_one_piece = format!("mod all {{\n {}}}\n", large_source().replace('\n', "\n "));
    for (limits, source, count) in [
        (&[("max_outline_bytes", "500KB")][..], large_source(), "1,450 indented blocks"),
        (&[("parse_time", "0")], large_source(), "1,450 indented blocks"),
        (&[("parse_time", "1h")], large_source(), "1,450 definitions"),
        (&[("parse_time", "1h")], in_one_piece, "1,451 indented blocks"),
        (
            &[("parse_time", "1h")],
            large_source() + "const A: bool = " + &"!".repeat(99_000),
            "1,450 indented blocks",
        ),
    ] {
        let project = Project::with(limits);
        project.file("big.rs", source);
        assert!(project.ok("read", json!({"path": "big.rs"})).contains(count), "{limits:?} {count}");
        let found = project.ok("read", json!({"path": "big.rs", "symbol": "handle_1234"}));
        assert!(found.lines().count() == 14 && found.contains("/// Handles case 1234.\n"), "{found}");
    }
}

#[test]
fn markdown_has_no_heading_in_code_html_or_front_matter() {
    let project = Project::new();
    let text = "---\ntitle: a\n---\n# [1.0] `x` [link](to)\n\n- item\n  ```sh\n  # comment\n  ```\n---\n\n    # code\n\n\
                <!--\n# hidden\n-->\nTwo\nlines\n---\n#hashtag\n";
    project.file("a.md", text);
    let outline = project.ok("read", json!({"path": "a.md", "outline": true}));
    assert_eq!(outline, "[2 definitions in lines 1-20 of 20]\n4-20 # [1.0] x link\n 17-20 ## Two lines\n");
    assert!(project.ok("read", json!({"path": "a.md", "symbol": "1.0 x link"})).starts_with("4\t"));
}
