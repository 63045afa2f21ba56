//! JSON documents and JSON Lines.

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
fn what_only_looks_like_json_is_a_log() {
    let array = serde_json::to_string_pretty(&(0..20_000).collect::<Vec<_>>()).unwrap();
    let nested = |depth: usize| format!("{}{array}{}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_holds(&cap(nested(128), 500), &["JSON, shrunk"]);
    for text in [
        nested(129),
        array[..array.len() - 1].to_owned(),
        format!("{array}x"),
        lines(9000, |n| format!("[{n}] started")),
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

#[test]
fn a_failed_or_rare_row_is_shown_with_its_position() {
    for (rows, odd) in [(3000, 1700), (300_000, 170_000)] {
        for change in [
            json!({"state": "failed"}),
            json!({"state": "verzögert"}),
            json!({"lock": 7}),
            json!({"code": 503}),
        ] {
            let mut all: Vec<_> =
                (0..rows).map(|id| json!({"id": id, "name": word(id), "state": "ok", "code": 200})).collect();
            all[odd].as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            let result = shrunk(json!({"rows": all}).to_string(), 2000);
            let shown = result["rows"].as_array().unwrap();
            let at =
                shown.iter().position(|row| *row == all[odd]).unwrap_or_else(|| panic!("{change}: {result}"));
            assert!(shown[at - 1].as_str().unwrap().ends_with(&format!("-{} omitted]", odd - 1)), "{result}");
        }
    }
}

#[test]
fn a_log_in_a_string_is_cut_as_a_log_at_any_size_and_depth() {
    for tests in [1500, 5000, 200_000] {
        let passes = lines(tests / 2, |n| format!("tests/test_{n}.py::test_case PASSED"));
        let log = format!(
            "{passes}FAILED tests/test_cart.py::test_total - KeyError: 'rate'\n{passes}=== 1 failed, {tests} passed ===\n"
        );
        let document = json!({"returncode": 1, "output": log});
        let result = shrunk(document.to_string(), 10_000);
        assert_holds(
            result["output"].as_str().unwrap(),
            &["\nFAILED tests/test_cart.py::test_total - KeyError", "1 failed", "[... lines "],
        );
        assert!(count(&result.to_string()) < 1500, "{result}");
        assert_holds(
            &cap(json!({"content": [{"text": document.to_string()}]}).to_string(), 10_000),
            &["test_total - KeyError"],
        );
    }
}

#[test]
fn of_many_long_logs_the_one_that_failed_is_cut_as_a_log() {
    let log = |job: usize| {
        lines(4000, |n| {
            if (job, n) == (7, 2000) {
                "error: no space left".into()
            } else {
                format!("Compiling part {}", word(n))
            }
        })
    };
    let jobs: Vec<_> = (0..10).map(|job| json!({"job": job, "log": log(job)})).collect();
    assert_holds(&cap(json!(jobs).to_string(), 10_000), &["\\nerror: no space left\\n"]);
}

#[test]
fn a_small_object_is_never_replaced_by_a_marker() {
    let package = |n: usize| {
        (format!("modules/{}", word(n)), json!({"hash": word(n).repeat(60), "engines": {"node": ">=8"}}))
    };
    let packages: serde_json::Map<_, _> = (0..900).map(package).collect();
    let result = shrunk(json!({"packages": packages}).to_string(), 3000);
    let engines: Vec<_> = result["packages"]
        .as_object()
        .unwrap()
        .values()
        .filter_map(|package| package.get("engines"))
        .collect();
    assert!(
        engines.len() > 5 && engines.iter().all(|engines| **engines == json!({"node": ">=8"})),
        "{result}"
    );
}

#[test]
fn json_lines_stay_as_they_were_written_and_keep_their_numbers() {
    let failed = r#"{"n": 6000, "level": "error", "text": "no route to  db"}"#;
    let log = lines(9000, |n| {
        if n == 6000 { failed.into() } else { format!(r#"{{"n": {n}, "level": "info", "text": "served"}}"#) }
    });
    let result = cap_with(&log, 10_000, Some(0));
    assert_holds(&result, &[failed, "of 9,000 JSON records", "{\"n\": 9000,"]);
    let mut next = 1;
    for line in result.lines().skip(1) {
        match line.strip_prefix(&format!("[... lines {next}-")) {
            Some(rest) => next = rest.strip_suffix(" omitted]").unwrap().parse().unwrap(),
            None => assert_eq!(Some(line), log.lines().nth(next - 1)),
        }
        next += 1;
    }
    assert!(next == 9001 && count(&result) < 3000, "{result}");
}

#[test]
fn text_around_a_document_is_kept() {
    let rows: Vec<_> =
        (0..3000).map(|id| json!({"id": id, "error": (id == 900).then_some("late")})).collect();
    let result = cap(
        format!("HTTP/1.1 200 OK\r\n[proxy] via b\r\n\r\n{:#}\ncurl: (18) transfer closed\n", json!(rows)),
        1000,
    );
    assert_holds(
        &result,
        &[
            "JSON, shrunk",
            "]\nHTTP/1.1 200 OK\n[proxy] via b\n[{",
            "\"late\"",
            "]\ncurl: (18) transfer closed\n",
        ],
    );
}
