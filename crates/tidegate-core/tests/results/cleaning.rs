//! Escapes, carriage returns, encodings and binary data.

use insta::assert_snapshot;

use crate::{assert_holds, cap, lines, word};

#[test]
fn escapes_go_without_a_notice() {
    let raw = "\x1b[1;32mok\x1b[0m\t\x1b]8;;http://x/\x1b\\link\x1b]8;;\x07 \x1b(B\x1b[?25lend\r\n";
    assert_eq!(cap(raw, 100), "ok\tlink end\r\n");
    assert_eq!(cap("\x1b[0m".repeat(1_000_000) + "done", 100), "done");
}

#[test]
fn an_unfinished_escape_swallows_no_text() {
    assert_eq!(cap("a\x1b]0;title\nerror: kept\x1b[", 100), "a]0;title\nerror: kept[");
}

#[test]
fn a_redrawn_progress_bar_is_its_last_frame() {
    let frames: String = (1..=20_000)
        .map(|n| format!("\r[{:10}] {} fetching {n}\r   ", "#".repeat(n / 2000), ['|', '/', '⠋'][n % 3]))
        .collect();
    assert_snapshot!(cap(frames + "\rerror: bad checksum\r\n", 1000));
}

#[test]
fn pieces_that_are_no_redraw_are_all_kept() {
    assert_eq!(cap("10%\r50%\r100%\nnext\r\r\n", 100), "10%\n50%\n100%\nnext\r\n");
    let pieces =
        lines(9000, |n| if n == 4000 { "FAIL: disk full".into() } else { format!("PASS {}", word(n)) });
    assert_holds(
        &cap(pieces.replace('\n', "\r"), 500),
        &["1 of 1 line", "\nFAIL: disk full\n", "[... part of line 1 omitted]"],
    );
}

#[test]
fn binary_is_described_and_the_text_around_it_stays() {
    assert_snapshot!(cap([b"before".as_slice(), &[0; 200_000], b"after\n"].concat(), 1000));
    let noise =
        (0..3_000_000u64).map(|n| (n.wrapping_mul(n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8);
    let result = cap(noise.chain(*b"\nthe upload ended with error: 413\n").collect::<Vec<_>>(), 10_000);
    assert_holds(&result, &["binary data not shown", "error: 413\n"]);
    assert!(result.len() < 400, "{result}");
}

#[test]
fn replaced_bytes_are_mentioned() {
    assert_snapshot!(cap(b"caf\xe9 ./a\0./b\0\n", 1000));
}

#[test]
fn a_byte_order_mark_selects_utf16() {
    let text = "\u{feff}error: disk 💾 not ready\r\n";
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(cap(text.encode_utf16().flat_map(bytes).collect::<Vec<_>>(), 100), text[3..]);
    }
}

#[test]
fn a_cut_file_reads_the_same_with_a_bom_and_crlf() {
    let text = lines(5000, |n| format!("step {}", word(n)));
    let body = |result: String| result.split_once('\n').unwrap().1.to_owned();
    assert_eq!(body(cap(format!("\u{feff}{}", text.replace('\n', "\r\n")), 500)), body(cap(text, 500)));
}
