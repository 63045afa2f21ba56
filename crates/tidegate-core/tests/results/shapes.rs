//! JSON, diffs, listings and documents.

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::{Value, json};
use tidegate_core::{Pointer, PointerError};

use crate::{assert_holds, cap, cap_with, count, lines, word};

fn shrunk(document: impl AsRef<[u8]>, tokens: u64) -> Value {
    let result = cap(document, tokens);
    serde_json::from_str(result.split_once('\n').unwrap().1)
        .unwrap_or_else(|error| panic!("{error}: {result}"))
}

#[test]
fn json_keeps_its_outline_and_small_fields() {
    let rows: Vec<_> = (0..30_000).map(|id| json!({"id": id, "tags": ["a", "b"]})).collect();
    let document = format!(
        r#"{{"rows":{},"image":"{}","log":"{}","page":{{"next":"c2","big":12345678901234567890123}},"status":"partial"}}"#,
        json!(rows),
        "iVBORw0K".repeat(9000),
        "é\\n \\ud83d\\ude80 \\ud83d ".repeat(9000),
    );
    assert_snapshot!(cap(&document, 260));
    let result = shrunk(format!("\u{feff}{document}\r\n"), 10_000);
    assert_eq!(
        (&result["status"], &result["page"]["next"], &result["rows"][99]["id"]),
        (&json!("partial"), &json!("c2"), &json!(99))
    );
}

#[test]
fn a_small_field_survives_among_many_large_ones_and_after_many_small_ones() {
    let large = |range: std::ops::Range<usize>| {
        range.map(|n| format!("\"k{n}\":\"{}\",", "some text ".repeat(90))).collect::<String>()
    };
    let small: String = (0..50_000).map(|n| format!("\"s{n}\":{n},")).collect();
    let result = shrunk(
        format!(
            "{{{}\"status\":\"ok\",{}\"map\":{{{small}\"cursor\":7}}}}",
            large(0..4000),
            large(4000..8000)
        ),
        3000,
    );
    assert_eq!(result["status"], "ok");
    let result = shrunk(format!("{{\"map\":{{{small}\"cursor\":7}}}}"), 3000);
    assert_eq!(result["map"]["cursor"], 7);
    assert!(result["map"]["[...]"].as_str().unwrap().ends_with("of 50001 keys omitted]"));
}

#[test]
fn keys_past_the_limit_are_only_counted() {
    let keys: String = (0..100_000).map(|n| format!("\"s{n}\":0,")).collect();
    let result = shrunk(format!("{{{keys}\"late\":1}}"), 500);
    assert!(result.get("s99999").is_some() && result.get("late").is_none());
    assert!(result["[...]"].as_str().unwrap().contains("of 100001 keys"));
}

#[test]
fn what_only_looks_like_json_is_a_log() {
    let array = serde_json::to_string_pretty(&(0..20_000).collect::<Vec<_>>()).unwrap();
    let nested = |depth: usize| format!("{}{array}{}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_holds(&cap(nested(128), 500), &["JSON, shrunk"]);
    for text in [
        nested(129),
        array[..array.len() - 1].to_owned(),
        format!("{array}x"),
        lines(9000, |n| format!("{{\"n\":{n}}}")),
    ] {
        let result = cap(text, 500);
        assert!(!result.contains("JSON") && result.contains("[... lines "), "{result}");
    }
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<i32>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        ".{0,60}".prop_map(Value::from),
        Just(json!(-1.5e300))
    ];
    leaf.prop_recursive(5, 400, 12, |inner| {
        let object = prop::collection::vec(("[a-c/~é]{0,2}", inner.clone()), 0..12)
            .prop_map(|fields| fields.into_iter().collect());
        prop_oneof![prop::collection::vec(inner, 0..12).prop_map(Value::from), object]
    })
}

fn pointers(value: &Value, here: String) -> Vec<String> {
    let below: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field)).collect()
        }
        _ => Vec::new(),
    };
    below
        .into_iter()
        .flat_map(|(step, value)| pointers(value, format!("{here}/{step}")))
        .chain([here.clone()])
        .collect()
}

fn find(text: &str, pointer: &str, piece: usize) -> Result<String, PointerError> {
    let mut finder = Pointer::new(pointer)?;
    let characters: Vec<char> = text.chars().collect();
    let part: String =
        characters.chunks(piece).map(|piece| finder.feed(&String::from_iter(piece)).to_owned()).collect();
    finder.finish().map(|_| part)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_document_stays_json_at_any_cap(value in value(), tokens in 100..1500u64) {
        let document = json!({"data": vec![value; 2000], "status": "done"});
        prop_assume!(document["data"][0].to_string().len() < 2000);
        prop_assert_eq!(&shrunk(document.to_string(), tokens)["status"], "done");
    }

    #[test]
    fn a_pointer_finds_what_serde_json_finds(value in value(), pick in any::<prop::sample::Index>(), piece in 1..50usize) {
        let document = json!([value]);
        let (text, all) = (format!("{document:#}"), pointers(&document, String::new()));
        let pointer = pick.get(&all);
        prop_assert_eq!(&serde_json::from_str::<Value>(&find(&text, pointer, piece).unwrap()).unwrap(), document.pointer(pointer).unwrap());
        prop_assert_eq!(find(&text, &format!("{pointer}/none"), piece), Err(PointerError::Missing(pointer.matches('/').count())));
    }

    #[test]
    fn we_take_for_json_what_serde_json_does(parts in prop::collection::vec(r#"[\[\]{}:, ]|"a"|"\\[nq]"|-?0?1|1\.5?|1e\+?2|true|nul"#, 0..8)) {
        let text = format!("[{}]", parts.concat());
        prop_assert_eq!(find(&text, "/x/y", 1) != Err(PointerError::NotJson), serde_json::from_str::<Value>(&text).is_ok(), "{}", text);
    }
}

#[test]
fn an_index_has_no_sign_and_no_leading_zero() {
    assert_eq!(find("[5, 6]", "/0", 1).unwrap(), "5");
    for pointer in ["/00", "/01", "/+1"] {
        assert_eq!(find("[5, 6]", pointer, 1), Err(PointerError::Missing(0)));
    }
}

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
        &["[... Cargo.lock: +400000 -1]\n", "    Fix the error\n", &files, "+error 5 of Cargo.lock\n"],
    );
    (0..12).for_each(|n| assert_holds(&result, &[&format!("[... src/f{n}.rs: +3 -1]\n")]));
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
        &[
            "[... big.rs: 9,000 matches]\n",
            "[... src/m7.rs: 1 match]\n",
            "src/m7.rs:4:fn error() {\nsrc/m7.rs-5-}\n",
        ],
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
            notice.ends_with(&format!("--lines {}:{}]", start.lines().count() + 1, text.lines().count())),
            "{notice}"
        );
    }
}

#[test]
fn a_thousand_small_fields_come_before_an_arrays_second_item() {
    let rows = lines(50_000, |n| format!("\"row {n}\",")).replace('\n', "");
    let fields = |count: usize| lines(count, |n| format!("\"k{n}\":0,")).replace('\n', "");
    let result = shrunk(format!("{{\"rows\":[{rows}0],{}\"last\":0}}", fields(5000)), 6000);
    let (keys, items) = (result.as_object().unwrap().len(), result["rows"].as_array().unwrap().len());
    // Beside them stand the array and the marker.
    assert!(keys == 1002 && items > 10, "{keys} keys, {items} items");
    let result = shrunk(format!("{{\"rows\":[{rows}0],{}\"last\":0}}", fields(5000)), 3000);
    // Items get only the scraps of room that the fields leave.
    assert!(result["rows"].as_array().unwrap().len() < 20 && result.get("k500").is_some());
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
    let source = lines(20_000, |n| match n {
        11_111 => "def fail(): raise KeyError('error: no such key')".to_owned(),
        _ => format!("def step{n}(): return {n}"),
    });
    assert!(!cap(source, 2000).contains("KeyError"));
}
