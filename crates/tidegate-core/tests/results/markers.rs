//! What markers and counts say is true, and worth saying.

use proptest::prelude::*;

use crate::{assert_holds, cap, cap_with, count, lines, word};

fn range(marker: &str) -> Option<(usize, usize)> {
    let (first, last) = marker.strip_prefix("[... lines ")?.split_once(" omitted")?.0.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: proptest::test_runner::RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_marker_costs_more_than_it_hides(
        pool in prop::collection::vec("(error: |  at |ok |  |== |)[a-z ]{0,40}|", 2..40),
        picks in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![5 => 1..2usize, 1 => 2..30usize]), 300..1500),
        tokens in 300..3000u64,
        exit_code in 0..2,
    ) {
        let own: Vec<&str> = picks.iter().flat_map(|(pick, times)| vec![pick.get(&pool).as_str(); *times]).collect();
        for marker in cap_with(own.join("\n") + "\n", tokens, Some(exit_code)).lines() {
            if let Some((first, last)) = range(marker) {
                prop_assert!(count(&(own[first - 1..last].join("\n") + "\n")) >= count(&format!("{marker}\n")), "{}", marker);
            }
        }
    }
}

#[test]
fn the_notice_counts_each_line_that_is_left_out_once() {
    let log = lines(9000, |n| match n % 10 {
        0 => format!("ERROR: [STORE{}] request {n} refused", 1000 + n / 10 % 2),
        1 => format!("warning: part {n} is slow"),
        _ => format!("INFO: served request {n}"),
    });
    let result = cap_with(&log, 2000, Some(1));
    let hidden = |start: &str| {
        let of = |text: &str| text.lines().filter(|line| line.starts_with(start)).count();
        of(&log) - of(&result)
    };
    let words = format!(
        "left out: 7,{:03} lines like those shown, {} error lines, {} warning lines |",
        hidden("INFO") - 7000,
        hidden("ERROR"),
        hidden("warning")
    );
    assert_holds(&result, &[&words]);
    let counts = result
        .lines()
        .filter_map(|line| line.strip_prefix("[... ")?.split_once(" more like")?.0.parse::<usize>().ok());
    let counted: usize = counts.sum();
    assert!(counted >= hidden("ERROR") && counted <= hidden("ERROR") + hidden("warning"), "{result}");
}

#[test]
fn a_result_that_is_cut_twice_has_one_numbering_and_keeps_the_first_id() {
    let first = cap(lines(80_000, |n| format!("row {n} {}", word(n))), 10_000);
    let second = cap(&first, 2000);
    let (source, shown): (Vec<_>, Vec<_>) = (first.lines().collect(), second.lines().collect());
    assert_eq!(shown[1], source[0]);
    for (at, (from, _)) in shown.iter().enumerate().filter_map(|(at, line)| Some((at, range(line)?))) {
        assert_eq!(shown[at - 1], source[from - 2]);
    }
    let (from, to) = source.iter().find_map(|line| range(line)).unwrap();
    let hidden = to - from + 1;
    assert_holds(
        &second,
        &[&format!("[... {},{:03} lines left out by the earlier cut]", hidden / 1000, hidden % 1000)],
    );
}
