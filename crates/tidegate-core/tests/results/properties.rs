//! What holds for any bytes, any chunking and any limits.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidegate_core::{Bytes, Capture, Draft, Limits, NOTICE_START, Tokenizer, Tokens, clean};

use crate::{capture, count, render};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    }
}

const FRAGMENTS: &[&[u8]] = &[
    b"\n",
    b"\n",
    b"\r\n",
    b"\r",
    b"\0",
    b"\0\0\0\0\0\0\0\0\0",
    b"\xff",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\xe2\x82",
    b"\x1b",
    b"\x1b[31m",
    b"\x1b]0;title\x07",
    b"\x1b]8;;",
    b"error: bad thing\n",
    b"warning: odd ",
    b"src/a.rs:12:",
    b"src/lib/",
    b"{\"a\":",
    b"[",
    b"]",
    b"}",
    b"\"",
    b"1,",
    b"\\ud83d",
    b"diff --git a/x b/x\n",
    b"--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n",
    b"+new\n",
    b"    ",
    b"let x = 1;\n",
    b"2026-01-01T00:00:00.1Z ",
    b"^[[0m",
    "🚀".as_bytes(),
    "漢字".as_bytes(),
    b"<|endoftext|>",
];

/// Runs of fragments, each repeated up to `most` times with a counter in it.
fn stream(most: usize) -> impl Strategy<Value = Vec<u8>> {
    let fragment = prop_oneof![
        4 => prop::sample::select(FRAGMENTS).prop_map(<[u8]>::to_vec),
        2 => "[ -~]{0,30}".prop_map(String::into_bytes),
        1 => prop::collection::vec(any::<u8>(), 0..20),
    ];
    let run = (prop::collection::vec(fragment, 1..5), prop_oneof![1..3usize, 1..most], any::<bool>());
    let expand = |(unit, times, numbered): (Vec<Vec<u8>>, usize, bool)| {
        let unit = unit.concat();
        (0..times).flat_map(move |n| {
            [unit.clone(), if numbered { n.to_string().into() } else { Vec::new() }].concat()
        })
    };
    prop::collection::vec(run, 0..6).prop_map(move |runs| runs.into_iter().flat_map(expand).collect())
}

fn limits() -> impl Strategy<Value = Limits> {
    let bytes = || prop_oneof![256..2000u64, 2000..2_000_000u64];
    let tokenizer =
        prop::sample::select(vec![Tokenizer::O200k, Tokenizer::O200k, Tokenizer::Claude, Tokenizer::Gemini]);
    (prop_oneof![100..300u64, 300..12_000u64], bytes(), bytes(), tokenizer).prop_map(
        |(tokens, bytes, stream, tokenizer)| Limits {
            max_output_tokens: Tokens(tokens),
            max_output_bytes: Bytes(bytes),
            max_stream_bytes: Bytes(stream),
            tokenizer,
            ..Limits::default()
        },
    )
}

fn number(text: &str) -> u64 {
    text.replace(',', "").parse().unwrap()
}

/// The lines that the notice says are shown, those that the markers say are omitted, and the total.
fn account(result: &str) -> Option<(u64, u64, u64)> {
    let (shown, rest) = result.lines().next()?.split(" | ").nth(1)?.split_once(" of ")?;
    let omitted = result
        .lines()
        .filter_map(|line| line.strip_prefix("[... lines ")?.split_once(" omitted")?.0.split_once('-'));
    Some((
        number(shown),
        omitted.map(|(a, b)| number(b) - number(a) + 1).sum(),
        number(rest.split(' ').next()?),
    ))
}

fn check(raw: &[u8], chunk: usize, limits: &Limits) {
    let mut chunked = Capture::new(limits);
    raw.chunks(chunk).for_each(|chunk| chunked.push(chunk));
    let result = render(&Draft::text(chunked.finish(None)), limits);
    let text = result.text();
    assert_eq!(text, render(&Draft::text(capture(raw, limits, None)), limits).text());
    assert!(count(text) <= limits.max_output_tokens.0 && result.tokens() <= limits.max_output_tokens);
    assert!(text.len() <= limits.max_output_bytes.as_usize());
    assert!(!text.replace("\r\n", "").contains(['\0', '\x1b', '\r']));
    assert_eq!(result.truncated(), text.starts_with(NOTICE_START));
    if let Some(cut) = result.cuts().first() {
        assert!(text.contains("recall k3f9x2m7qa4dz"), "{text}");
        assert_eq!(cut.total_bytes.0, raw.len() as u64);
        if !raw.starts_with(b"\xff\xfe") && !raw.starts_with(b"\xfe\xff") {
            assert_eq!(cut.total_lines, raw.split_inclusive(|&byte| byte == b'\n').count() as u64);
        }
    }
    if let Some((shown, omitted, total)) = account(text).filter(|_| result.truncated()) {
        assert_eq!(shown + omitted, total, "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn any_stream_is_bounded_and_accounted_for(raw in stream(3000), chunk in prop_oneof![1..9usize, 9..100_000usize], limits in limits()) {
        check(&raw, chunk, &limits);
    }

    #[test]
    fn two_streams_and_a_note_share_one_cap(out in stream(1000), err in stream(1000), note in "[a-z ]{0,300}", limits in limits()) {
        let mut draft = Draft::command(capture(&out, &limits, Some(1)), capture(&err, &limits, Some(1)));
        draft.note(&note);
        let result = render(&draft, &limits);
        let (stdout, stderr) = (result.stdout(), result.stderr());
        prop_assert!(count(result.text()).max(count(stdout) + count(stderr)) <= limits.max_output_tokens.0);
        prop_assert!(stdout.len() + stderr.len() <= limits.max_output_bytes.as_usize());
        prop_assert!(stdout.len().max(stderr.len()) <= limits.max_stream_bytes.as_usize());
        prop_assert_ne!(result.text(), "[tidegate truncated: true]\n");
    }

    #[test]
    fn clean_text_that_fits_is_unchanged(parts in prop::collection::vec("[^\0\x1b\r]{0,40}(\r\n|\n|)", 0..60), slack in 0..3u64) {
        let text = parts.concat();
        let limits = Limits { max_output_tokens: Tokens(count(&text) + slack), ..Limits::default() };
        let result = render(&Draft::text(capture(text.as_bytes(), &limits, None)), &limits);
        prop_assert_eq!((result.text(), result.truncated()), (&*text, false));
    }

    #[test]
    fn our_count_is_the_reference_count(raw in stream(50), any in "\\PC{0,200}") {
        let text = any + &clean(&raw);
        prop_assert_eq!(Tokenizer::O200k.count(&text).0, count(&text));
    }

    #[test]
    fn shown_lines_are_the_tools_own_and_stand_where_the_markers_say(
        pool in prop::collection::vec("(error: |  at |ok |)[a-z ]{0,50}", 1..40),
        picks in prop::collection::vec((any::<prop::sample::Index>(), 1..4usize), 200..2000),
        tokens in 200..3000u64,
    ) {
        let own: Vec<&str> = picks.iter().flat_map(|(pick, times)| vec![pick.get(&pool).as_str(); *times]).collect();
        let result = crate::cap_with(own.join("\n") + "\n", tokens, Some(1));
        let mut next = 0;
        for line in result.lines().skip(usize::from(result.starts_with(NOTICE_START))) {
            if let Some((from, to)) = line.strip_prefix("[... lines ").and_then(|rest| rest.split_once(" omitted")?.0.split_once('-')) {
                prop_assert_eq!(number(from), next as u64 + 1);
                next = number(to) as usize;
            } else if !line.starts_with("[... ") {
                prop_assert_eq!(line, own[next]);
                next += 1;
            }
        }
        prop_assert_eq!(next, own.len());
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    /// Long enough to pass the marks at which a stream is thinned and then only skimmed.
    #[test]
    fn a_firehose_is_bounded_and_accounted_for(unit in stream(3000), chunk in 1000..300_000usize, limits in limits()) {
        let unit = [&unit[..], b"\nstep 1 ok\n"].concat();
        check(&unit.repeat(5_500_000 / unit.len() + 1), chunk, &limits);
    }
}

#[test]
fn the_cap_holds_under_a_tokenizer_that_is_not_additive() {
    let quadratic = |text: &str| Tokens((text.len() * text.len() / 2000) as u64);
    let limits = Limits { tokenizer: Tokenizer::Custom(std::sync::Arc::new(quadratic)), ..Limits::default() };
    let result =
        render(&Draft::text(capture(crate::lines(9000, crate::word).as_bytes(), &limits, None)), &limits);
    assert!(result.truncated() && quadratic(result.text()) <= limits.max_output_tokens);
}

#[test]
fn a_source_that_draws_too_much_is_cut_anyway() {
    let draft = Draft::drawn(|_: &tidegate_core::Room| {
        tidegate_core::Page::whole(crate::lines(50_000, |n| format!("\x1b[1mrow {n}")))
    });
    let result = render(&draft, &Limits::default());
    assert!(result.truncated() && count(result.text()) <= 10_000 && result.text().ends_with("\nrow 50000\n"));
}

#[test]
fn long_pieces_are_counted_as_the_reference_counts_them() {
    let han: String = (0..20_000).filter_map(|n| char::from_u32(0x4e00 + n * 7919 % 20_000)).collect();
    for text in
        [han, " ".repeat(100_000), " ".repeat(300_000), crate::lines(9000, crate::word).replace('\n', "")]
    {
        assert_eq!(Tokenizer::O200k.count(&text).0, count(&text));
    }
}

#[test]
fn very_long_pieces_are_counted_exactly() {
    let letters: String = (0..9000).map(crate::word).collect();
    let han: String = (0..9000u32).filter_map(|n| char::from_u32(0x4e00 + n * n % 700)).collect();
    for piece in
        [" ".repeat(300_001), "=".repeat(70_003), "ab".repeat(9001), "\n".repeat(20_000), letters, han]
    {
        let tokens = Tokens(count(&piece));
        assert_eq!(Tokenizer::O200k.count(&piece), tokens, "{:?}", piece.chars().next());
        assert!(Tokenizer::O200k.fits(&piece, tokens) && !Tokenizer::O200k.fits(&piece, tokens - Tokens(1)));
    }
}
