//! Which lines of a log are kept.

use insta::assert_snapshot;

use crate::{assert_holds, cap, cap_with, count, lines, word};

fn passing(count: usize) -> String {
    lines(count, |n| format!("test {}::reports_error_for_{n} ... ok", word(n % 300)))
}

#[test]
fn a_buried_error_comes_with_its_block_the_first_line_and_the_tally() {
    let error = "error[E0308]: mismatched types\n  --> src/lib.rs:42:18\n   |\n42 |     let n: u32 = \"x\";\n   |            ---   ^^^ expected `u32`\n";
    let log = format!(
        "running 50000 tests\n{0}{error}{0}test result: FAILED. 49999 passed; 1 failed\n",
        passing(25_000)
    );
    for exit_code in [None, Some(0), Some(101)] {
        assert_holds(&cap_with(&log, 500, exit_code), &["]\nrunning 50000 tests\n", error, "1 failed\n"]);
    }
}

#[test]
fn one_error_in_a_firehose_is_found_whatever_the_tests_are_called() {
    let noise: [fn(usize) -> String; 4] = [
        |n| format!("test {}::error_case_{n} ... ok", word(n)),
        |n| format!("  ✓ handles an error in {} ({n} ms)", word(n)),
        |n| format!("\x1b[31mERROR\x1b[0m retrying request {n}"),
        |n| n.to_string(),
    ];
    for noise in noise {
        let half = lines(250_000, noise);
        let result =
            cap(format!("{half}src/a.rs:9:4: error: mismatched types\n    note: see here\n{half}"), 2000);
        assert_holds(&result, &["\nsrc/a.rs:9:4: error: mismatched types\n    note: see here\n"]);
    }
}

#[test]
fn warnings_and_expected_errors_do_not_crowd_out_the_failure() {
    let noise = lines(600, |n| {
        format!(
            "src/{0}.c:{n}:1: warning: unused variable '{0}'\nERROR pool: connection {n} refused, retrying",
            word(n)
        )
    });
    let trace = "Traceback (most recent call last):\n  File \"app.py\", line 7, in load\n    return table[key]\nKeyError: 'region'\n";
    assert_holds(&cap_with(format!("{noise}{trace}{noise}"), 1000, Some(1)), &[trace]);
}

#[test]
fn both_causes_are_shown_and_the_repeats_counted() {
    let log = lines(201, |n| match n {
        120 => "src/tax.ts(11,16): error TS2345: Argument of type 'string' is not assignable".to_owned(),
        _ => format!("src/{}.ts({n},3): error TS2339: Property 'id' does not exist on type 'Order'", word(n)),
    });
    let result = cap_with(log, 400, Some(2));
    let more = 200 - result.matches("TS2339").count();
    assert_holds(
        &result,
        &["TS2345", &format!("type 'Order'\n[... {more} more like the line above are left out]\n")],
    );
}

#[test]
fn a_linters_row_keeps_its_file_header() {
    let log = lines(300, |n| {
        let row = if n == 170 { "  9:9  error    'rate' is not defined  no-undef\n" } else { "" };
        format!(
            "/app/src/{}.js\n  1:7  warning  Unexpected var  no-var\n  4:1  warning  Missing semicolon  semi\n{row}",
            word(n)
        )
    });
    assert_holds(
        &cap_with(log, 1000, Some(1)),
        &[&format!("/app/src/{}.js\n", word(170)), "'rate' is not defined"],
    );
}

#[test]
fn identical_lines_are_shown_once() {
    assert_snapshot!(cap("x\n".repeat(5_000_000), 10_000));
    let result = cap("please answer\ny or n\n".repeat(20_000), 10_000);
    assert_holds(
        &result,
        &["]\nplease answer\ny or n\n[... lines 3-", "left out: 39,993 lines like those shown |"],
    );
    assert!(count(&result) < 200, "{result}");
}

#[test]
fn a_series_is_read_from_the_top_and_shows_how_far_it_goes() {
    let result = cap(lines(3_000_000, |n| n.to_string()), 10_000);
    assert!(count(&result) > 9500, "{}", count(&result));
    assert_holds(&result, &["of 3,000,000 lines, 22,888,896 bytes", "]\n1\n2\n3\n", "\n100\n", "\n2000\n"]);
    assert!(result.ends_with("\n2999999\n3000000\n"));
}

#[test]
fn a_huge_line_is_clipped_around_what_matters() {
    let words = lines(100_000, word).replace('\n', " ");
    let result = cap(format!("START {words}fatal error: out of handles {words}END"), 1000);
    assert_holds(
        &result,
        &["]\nSTART ", "fatal error: out of handles", "[... part of line 1 omitted]", "END\n"],
    );
}

#[test]
fn timestamps_are_dropped_and_the_notice_says_so() {
    let log = lines(4000, |n| format!("2026-05-07T12:00:{:02}.1234567Z ^[[36mstep {}^[[0m", n % 60, word(n)));
    let result = cap(log, 500);
    assert_holds(
        &result,
        &["leading timestamps dropped", "colour codes dropped", &format!("]\nstep {}\n", word(1))],
    );
}

#[test]
fn a_firehose_of_new_failures_uses_up_its_allowance_and_regains_it() {
    let quiet = |count: usize| lines(count, |n| format!("step {n:07} is ok and needs no attention at all"));
    let storm = lines(3000, |n| format!("error: {} broke\n{}", word(n), quiet(40).trim_end()));
    let shown = |pause: usize| {
        let log = [quiet(110_000), storm.clone(), quiet(pause), "fatal: the needle\n".into(), quiet(30_000)];
        cap_with(log.concat(), 25_000, Some(1))
    };
    // 256 KiB pay for about 150 failures with their 1.7 kB of lines, and 6 MB more for one in each window.
    let result = shown(3000);
    let failures = result.matches(" broke\n").count();
    assert!((140..300).contains(&failures), "{failures} failures");
    assert_holds(&result, &["fatal: the needle"]);
}
