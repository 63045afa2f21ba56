//! A JSON pointer together with the other selectors.

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::{Value, json};
use tidegate::Selector;

use crate::recall::{all_pages, recall, save};
use crate::{numbered, scratch};

fn at(pointer: &str, selector: Selector) -> Selector {
    Selector { pointer: Some(pointer.to_owned()), ..selector }
}

#[test]
fn a_string_is_decoded_and_read_as_lines() {
    let gate = &scratch(&[]);
    let log = numbered(60_000).replace("row 50000\n", "\x1b[31merror\x1b[0m: \"é\"\r\n") + "the end";
    let document = json!({"code": 1, "output": log}).to_string().replace('é', "\\u00e9");
    let (gate, id) = (&gate.gate, save(&gate.gate, document));
    let get = |selector| recall(gate, &id, at("/output", selector));
    let error = Selector { after: Some(1), ..Selector::grep("^error: \"é\"$") };
    assert_eq!(get(error), "50000:error: \"é\"\n50001-row 50001\n");
    assert_eq!(get(Selector::tail(2)), "row 60000\nthe end\n");
    assert_eq!(get(Selector::head(1)), "row 1\n");
    assert_eq!(get(Selector { line_numbers: true, ..Selector::lines("7:8") }), "7:row 7\n8:row 8\n");
    assert_eq!(get(Selector { tail: Some(3), ..Selector::grep("end$") }), "60001:the end\n");
    assert_eq!(recall(gate, &id, at("/code", Selector::grep("1"))), "1:1\n");

    // Too long to be given as JSON, it is paged from its start.
    let page = get(Selector::default());
    assert!(page.contains(" of 60,001 | next: tidegate recall ID --pointer /output --lines "), "{page:.200}");
    assert!(log.starts_with(page.split_once('\n').unwrap().1));
}

#[test]
fn a_huge_line_in_a_string_is_paged_and_searched_by_its_own_bytes() {
    let gate = &scratch(&[("max_output_tokens", "25000")]);
    let line = format!("{0}needle{0}", "é\"word ".repeat(35_000));
    let (gate, id) = (&gate.gate, save(&gate.gate, json!({"a": [line]}).to_string()));
    assert_eq!(all_pages(gate, &id, Selector::pointer("/a/0")), format!("{line}\n"));
    for (pointer, start) in [("/a/0", "1:[... from byte "), ("/a", "1:/a/0:1\t[... from byte ")] {
        let found = recall(gate, &id, at(pointer, Selector::grep("needle")));
        let (from, text) =
            found.strip_prefix(start).unwrap().trim_end_matches('\n').split_once("] ").unwrap();
        assert!(text.contains("needle"));
        assert!(recall(gate, &id, at(pointer, Selector::bytes(format!("{from}:280400")))).starts_with(text));
    }
}

#[test]
fn a_container_has_a_row_for_each_member_with_its_position() {
    let gate = &scratch(&[]);
    let mut jobs: Vec<_> = (0..20_000).map(|id| json!({"id": id, "status": "passed"})).collect();
    jobs[12_345]["status"] = "failed".into();
    jobs[19_998] = json!({"id": "big", "log/all": numbered(500) + "failed here\n", "tags": ["a"]});
    let document = serde_json::to_string_pretty(&json!({"jobs": jobs, "total": 2})).unwrap();
    let (gate, id) = (&gate.gate, save(&gate.gate, document));
    let answers = [
        at("/jobs", Selector::grep("failed")),
        at("/", Selector::grep("jobs|total|log/all")),
        at("/jobs", Selector { context: 1, ..Selector::grep(r#"^\{"id":7,"#) }),
        at("/jobs", Selector::head(1)),
        at("/jobs", Selector::tail(3)),
        at("/jobs/0", Selector::lines("2")),
        at("/jobs", Selector::grep(r#""status": "failed""#)),
    ];
    assert_snapshot!(answers.map(|selector| recall(gate, &id, selector)).join("\n"));
    let missing = gate.recall(&id, &at("/jobs/20000", Selector::tail(1))).unwrap_err();
    assert!(missing.to_string().contains("nothing at step 2"));
    let broken = save(gate, r#"{"a": ["hit", oops]}"#);
    assert!(
        gate.recall(&broken, &at("/a", Selector::grep("hit")))
            .unwrap_err()
            .to_string()
            .contains("not one JSON")
    );
}

fn documents() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        "[a\"\\\\é🚀\t\n]{0,30}".prop_map(Value::from),
        "[a\"é\t]{700,900}\n[ab]{1,9}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 80, 12, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..12).prop_map(Value::from),
            prop::collection::btree_map("[a-c~/]{1,3}", inner, 0..12).prop_map(|members| json!(members)),
        ]
    })
}

fn leaves(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(leaves).sum(),
        Value::Object(members) => members.values().map(leaves).sum(),
        _ => 1,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: proptest::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_row_holds_what_stands_at_its_position_and_nothing_is_left_out(value in documents()) {
        let (gate, document) = (scratch(&[]), json!([value]));
        let id = save(&gate.gate, serde_json::to_string_pretty(&document).unwrap());
        let mut seen = 0;
        for row in all_pages(&gate.gate, &id, at("", Selector::lines("1:"))).lines() {
            let (position, text) = row.split_once('\t').unwrap();
            if let Some((pointer, line)) = position.split_once(':') {
                let string = document.pointer(pointer).unwrap().as_str().unwrap();
                prop_assert_eq!(string.lines().nth(line.parse::<usize>().unwrap() - 1), Some(text));
                seen += usize::from(line == "1");
            } else if !text.ends_with([':', '[', '{']) {
                let there = document.pointer(position).unwrap();
                let json = there.to_string();
                prop_assert!(text == json || text.ends_with(&format!("\":{json}")), "{row}");
                seen += leaves(there);
            }
        }
        prop_assert_eq!(seen, leaves(&document));
    }
}
