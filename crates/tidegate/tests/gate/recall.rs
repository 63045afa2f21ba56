use std::sync::Arc;

use insta::assert_snapshot;
use proptest::prelude::*;
use tidegate::{Gate, Limits, NOTICE_START, RecallBy, RecallError, Selector, Tokenizer, Tokens};

use crate::{Scratch, numbered, scratch};

/// A small cap under which every random id costs the same.
fn by_length() -> Scratch {
    let mut scratch = scratch(&[]);
    let tokenizer = Tokenizer::Custom(Arc::new(|text: &str| Tokens(text.len() as u64)));
    scratch.gate =
        scratch.gate.with_limits(Limits { max_output_tokens: Tokens(250), tokenizer, ..Limits::default() });
    scratch
}

pub fn save(gate: &Gate, raw: impl AsRef<[u8]>) -> String {
    gate.save(raw).id().unwrap().to_owned()
}

pub fn recall(gate: &Gate, id: &str, selector: Selector) -> String {
    gate.recall(id, &selector).unwrap().bounded().text().replace(id, "ID")
}

/// Follows each notice's `next`, and joins the pages.
pub fn all_pages(gate: &Gate, id: &str, mut selector: Selector) -> String {
    let mut joined = String::new();
    loop {
        let page = gate.recall(id, &selector).unwrap().bounded();
        assert!(bpe_openai::o200k_base().count(page.text()) <= gate.limits().max_output_tokens.as_usize());
        assert!(page.cuts().is_empty());
        if !page.truncated() {
            return joined + page.text();
        }
        let (notice, text) = page.text().split_once("]\n").unwrap();
        assert!(notice.starts_with(NOTICE_START) && !text.is_empty(), "{page}");
        joined += text;
        let next = match notice.rsplit_once(" --").unwrap().1.split_once(' ').unwrap() {
            ("lines", range) => Selector::lines(range),
            (_, range) => Selector::bytes(range),
        };
        selector = Selector { lines: next.lines, bytes: next.bytes, head: None, ..selector };
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: proptest::test_runner::RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 50, ..ProptestConfig::default() })]

    #[test]
    fn pages_join_to_the_original(
        runs in prop::collection::vec(("[a-z 0-9é漢🚀]{1,20}(\n|\r\n|\x1b\\[1;31m||)", 1..300usize), 1..8),
        tokens in 100..2000u32,
        utf16 in any::<bool>(),
    ) {
        let gate = scratch(&[("max_output_tokens", &tokens.to_string())]);
        let text: String = runs.iter().map(|(unit, times)| unit.repeat(*times)).collect();
        let raw = if utf16 { format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.clone().into_bytes() };
        let id = save(&gate.gate, &raw);
        prop_assert_eq!(all_pages(&gate.gate, &id, Selector::default()), text.replace("\x1b[1;31m", ""));
        let mut back = Vec::new();
        gate.gate.recall_raw(&id, &Selector::default(), &mut back).unwrap();
        prop_assert_eq!(back, raw);
    }
}

#[test]
fn a_huge_line_pages_by_bytes_to_its_end_and_no_further() {
    let gate = scratch(&[]);
    let huge = numbered(40_000).replace('\n', " é ") + "\n";
    let id = save(&gate.gate, format!("first\n{huge}third\n"));
    assert_eq!(all_pages(&gate.gate, &id, Selector::lines("2")), huge);
    let halves = ["6:13", "13:17"].map(|range| recall(&gate.gate, &id, Selector::bytes(range)));
    assert_eq!(halves, ["row 1 é", " ro"]);
}

#[test]
fn each_selector_answers() {
    let gate = by_length();
    let (gate, id) =
        (&gate.gate, save(&gate.gate, numbered(100_000).replace("row 777\n", "\x1b[31mrow\x1b[0m 777\r\n")));
    assert_eq!(recall(gate, &id, Selector::lines("99999:")), "row 99999\nrow 100000\n");
    assert_eq!(recall(gate, &id.to_uppercase(), Selector::tail(1)), "row 100000\n");
    assert_snapshot!(recall(gate, &id, Selector { context: 1, ..Selector::grep("^row (777|60000)$") }));
    assert_snapshot!(recall(gate, &id, Selector::tail(5000)));
    assert_snapshot!(recall(&gate.recall_by(RecallBy::Tool("recall".into())), &id, Selector::grep("row")));
    assert_eq!(recall(gate, &id, Selector::grep("absent")), "[tidegate: no line matches]\n");
    let thousands: String = (1..=100).map(|n| format!("{n}000:row {n}000\n")).collect();
    assert_eq!(all_pages(gate, &id, Selector::grep("000$")), thousands);
}

#[test]
fn grep_finds_every_match_inside_a_line_that_spans_windows() {
    let gate = scratch(&[("max_output_tokens", "500")]);
    // One needle lies across the edge of the first window.
    let line: String = (0..20)
        .map(|n| format!("{}needle{n:02};", "-".repeat(if n == 0 { 262_140 } else { 30_000 })))
        .collect();
    let found = all_pages(&gate.gate, &save(&gate.gate, line), Selector::grep(r"needle\d\d|-$"));
    assert_eq!(found.lines().count(), 20, "{found}");
    assert!(
        found
            .lines()
            .zip(0..)
            .all(|(row, n)| row.starts_with("1:[... from byte ") && row.contains(&format!("needle{n:02}")))
    );
}

#[test]
fn recall_drops_no_frames() {
    let gate = scratch(&[]);
    let result = gate.gate.cap((1..=20).map(|n| format!("{n}%\r")).collect::<String>());
    assert_eq!(recall(&gate.gate, result.id().unwrap(), Selector::default()).lines().count(), 20);
}

#[test]
fn a_pointer_gives_any_part_of_a_document() {
    let gate = by_length();
    let rows: Vec<_> = (0..90_000).map(|n| format!("{{\"id\": {n}}}")).collect();
    let (gate, id) =
        (&gate.gate, save(&gate.gate, format!("{{\"rows\": [{}], \"a/b\": \"x\"}}", rows.join(","))));
    assert_eq!(recall(gate, &id, Selector::pointer("/rows/89999")), "{\"id\": 89999}\n");
    assert_eq!(recall(gate, &id, Selector::pointer("/a~1b")), "\"x\"\n");
    assert_snapshot!(recall(gate, &id, Selector::pointer("/rows")));
}

#[test]
fn bad_requests_say_what_is_wrong() {
    let gate = scratch(&[]);
    let id = save(&gate.gate, numbered(10));
    let error = |id: &str, selector| gate.gate.recall(id, &selector).unwrap_err().to_string();
    let errors = [
        error("../../etc/passwd", Selector::default()),
        error("k3f9x2m7qa4dz", Selector::default()),
        error(&id, Selector::lines("9:3")),
        error(&id, Selector::lines("0:3")),
        error(&id, Selector::lines("11:")),
        error(&id, Selector::bytes("x")),
        error(&id, Selector::tail(0)),
        error(&id, Selector { tail: Some(1), ..Selector::lines("1") }),
        error(&id, Selector::grep("(")),
        error(&id, Selector::grep(r"(\w{900}){900}")),
        error(&id, Selector::grep("a".repeat(65_537))),
        error(&id, Selector { context: 1001, ..Selector::grep("a") }),
        error(&id, Selector::pointer("rows")),
        error(&id, Selector::pointer("/rows")),
    ];
    assert_snapshot!(errors.join("\n"));
}

#[test]
fn past_max_saved_bytes_the_start_and_end_are_kept_and_the_gap_is_stated() {
    let gate = scratch(&[("max_saved_bytes", "64KiB")]);
    let (gate, result) = (&gate.gate, gate.gate.cap(numbered(200_000)));
    assert!(result.text().lines().next().unwrap().contains("only partly saved"));
    let id = result.id().unwrap();
    assert_eq!(recall(gate, id, Selector::lines("2")), "row 2\n");
    assert_eq!(recall(gate, id, Selector::lines("199999:")), "row 199999\nrow 200000\n");
    assert_snapshot!(recall(gate, id, Selector::grep("row (5|99999|199999)$")));
    assert!(recall(gate, id, Selector::lines("99999")).starts_with("[tidegate: only partly saved"));
    assert!(matches!(gate.recall_raw(id, &Selector::default(), Vec::new()), Err(RecallError::Incomplete(_))));
    let exactly = numbered(200_000)[..65_536].to_owned();
    assert_eq!(all_pages(gate, &save(gate, &exactly), Selector::default()), exactly);
}

#[test]
fn an_answer_can_be_granted_less_and_carry_a_note() {
    let gate = scratch(&[]);
    let mut answer = gate.gate.recall(&save(&gate.gate, numbered(50_000)), &Selector::default()).unwrap();
    answer.note("[tidegate budget: little is left]");
    let result = answer.render(Tokens(150));
    assert!(
        result.tokens() <= Tokens(150) && result.text().ends_with("\n[tidegate budget: little is left]\n")
    );
}

#[test]
fn patterns_as_people_write_them_match_or_say_why_not() {
    let gate = scratch(&[]);
    let id = save(&gate.gate, "\u{feff}first\r\n123e4567-e89b-12d3-a456-426614174000\r\n");
    let grep = |pattern| recall(&gate.gate, &id, Selector::grep(pattern));
    assert_eq!(grep("^first$"), "1:first\n");
    assert!(grep(r"[\w-]{36}").starts_with("2:123e"));
    assert_snapshot!(grep(r"first\|last"), @r"[tidegate: no line matches; \| is a literal bar here, and a|b a choice]");
}

#[test]
fn what_a_reader_gave_is_bounded_and_can_be_recalled() {
    let gate = scratch(&[]);
    let result = gate.gate.cap_reader(numbered(99_999).as_bytes()).unwrap();
    assert!(result.truncated() && result.text().ends_with("row 99999\n"));
    assert_eq!(recall(&gate.gate, result.id().unwrap(), Selector::lines("50000")), "row 50000\n");
}

#[test]
fn a_pointer_past_the_saved_start_blames_the_save_and_not_the_document() {
    let gate = &scratch(&[("max_saved_bytes", "1KiB")]).gate;
    let id = save(gate, format!("[{}7]", "5, ".repeat(1000)));
    assert_eq!(recall(gate, &id, Selector::pointer("/9")), "5\n");
    let error = gate.recall(&id, &Selector::pointer("/1000")).unwrap_err().to_string();
    assert!(error.contains("only partly saved"), "{error}");
}

#[test]
fn a_flood_that_is_captured_on_a_second_thread_keeps_its_order_and_its_line_numbers() {
    let gate = scratch(&[("max_saved_bytes", "1MiB")]);
    let (mut recorder, text) =
        (gate.gate.record(), numbered(2_000_000).replace("row 1500000\n", "error: here\n"));
    for (nth, chunk) in text.as_bytes().chunks(70_001).enumerate() {
        recorder.push(chunk);
        if nth == 200 {
            recorder.tick();
        }
    }
    let result = recorder.finish().bounded();
    assert!(result.text().contains("row 1499999\nerror: here\nrow 1500001\n"), "{result}");
    assert_eq!(
        (result.cuts()[0].total_lines, result.cuts()[0].total_bytes.as_usize()),
        (2_000_000, text.len())
    );
    assert_eq!(recall(&gate.gate, result.id().unwrap(), Selector::lines("1999999")), "row 1999999\n");
}

#[test]
fn every_anchor_means_the_end_of_a_line() {
    let gate = scratch(&[]);
    let id = save(&gate.gate, numbered(100_000));
    for pattern in [r"\Arow 777\b", r"w 777\z", "(?i-m)^ROW 777$"] {
        assert_eq!(recall(&gate.gate, &id, Selector::grep(pattern)), "777:row 777\n", "{pattern}");
    }
}

#[test]
fn context_goes_to_either_side_and_head_and_numbers_to_any_range() {
    let gate = by_length();
    let (gate, id) = (&gate.gate, save(&gate.gate, numbered(100_000)));
    let around = |context, before, after| {
        recall(gate, &id, Selector { context, before, after, ..Selector::grep("^row 50$") })
    };
    assert_eq!(around(0, None, Some(2)), "50:row 50\n51-row 51\n52-row 52\n");
    assert_eq!(around(0, Some(1), None), "49-row 49\n50:row 50\n");
    assert_eq!(around(1, Some(0), None), "50:row 50\n51-row 51\n");
    assert_snapshot!(around(1000, None, None));
    assert_eq!(recall(gate, &id, Selector::head(2)), "row 1\nrow 2\n");
    assert_eq!(
        recall(gate, &id, Selector { line_numbers: true, ..Selector::tail(1) }),
        "100000:row 100000\n"
    );
    let in_head = Selector { head: Some(9), ..Selector::grep("row 50") };
    assert_eq!(recall(gate, &id, in_head), "[tidegate: no line matches in lines 1:9]\n");

    let selector = Selector { line_numbers: true, ..Selector::head(300) };
    assert!(recall(gate, &id, selector.clone()).contains("next: tidegate recall ID -n --lines "));
    assert_eq!(
        all_pages(gate, &id, selector),
        (1..=300).map(|n| format!("{n}:row {n}\n")).collect::<String>()
    );
    let mut raw = Vec::new();
    gate.recall_raw(&id, &Selector::head(2), &mut raw).unwrap();
    assert_eq!(raw, b"row 1\nrow 2\n");
}

#[test]
fn pages_of_matches_keep_all_context_and_nothing_is_selected_as_in_a_log() {
    let gate = scratch(&[("max_output_tokens", "400")]);
    let line = |n: usize| if n % 97 < 2 { format!("error: case {n}") } else { format!("test {n} ok") };
    let log: String = (1..=30_000).map(|n| line(n) + "\n").collect();
    let (gate, id) = (&gate.gate, save(&gate.gate, &log));
    let selector = Selector { before: Some(3), after: Some(1), ..Selector::grep("error") };
    assert!(recall(gate, &id, selector.clone()).contains("ID --grep RE --before 3 --after 1 --lines "));
    let row = |n: usize| format!("{n}{}{}\n", if n % 97 < 2 { ':' } else { '-' }, line(n));
    let expected: String = (1..=30_000).filter(|n| (n + 3) % 97 < 6).map(row).collect();
    assert_eq!(all_pages(gate, &id, selector).replace("--\n", ""), expected);
    assert!(log.starts_with(&(all_pages(gate, &id, Selector::head(999)) + "test 1000 ok\n")));
    assert!(recall(gate, &id, Selector::grep("ok$")).contains("| 29,381 lines match |"));
}
