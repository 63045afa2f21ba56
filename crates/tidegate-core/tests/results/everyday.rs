//! Everyday outputs at the default cap, each held to the headline figures of docs/selection.md.

use crate::{assert_holds, cap_with, count, lines, word};

/// The result with this exit code, which must also be the result when the code is not known.
#[track_caller]
fn check(output: &str, exit_code: i32, needed: &[&str], tokens: std::ops::Range<u64>) -> String {
    assert!(count(output) > 10_000, "the output fits anyway");
    for exit_code in [None, Some(exit_code)] {
        let result = cap_with(output, 10_000, exit_code);
        assert_holds(&result, needed);
        assert!(tokens.contains(&count(&result)), "{} tokens with {exit_code:?}:\n{result}", count(&result));
    }
    cap_with(output, 10_000, Some(exit_code))
}

const PASSING: std::ops::Range<u64> = 0..1000;
const FAILING: std::ops::Range<u64> = 0..3000;
const DATA: std::ops::Range<u64> = 5000..10_001;

fn sentence(n: usize) -> String {
    let verbs = ["keeps", "does not fail on", "reports no error for", "rounds", "retries after a failed"];
    format!("{} the {} of {}", verbs[n % verbs.len()], word(n), word(n / 7))
}

#[test]
fn a_passing_test_run_is_its_warning_and_its_summary() {
    let warning = "warning: unused `Result` that must be used\n --> src/cart.rs:8:5\n  |\n8 |     flush();\n  |     ^^^^^^^\n";
    let tests = lines(3000, |n| format!("test cart::{} ... ok", sentence(n).replace(' ', "_")));
    let output = format!(
        "   Compiling shop v0.1.0\n{warning}\nrunning 3000 tests\n{tests}\ntest result: ok. 3000 passed; 0 failed\n"
    );
    let result = check(&output, 0, &[warning, "3000 passed"], PASSING);
    let left_out = 3000 - result.matches(" ... ok\n").count();
    assert_holds(&result, &[&format!("left out: 2,{} lines like those shown |", left_out - 2000)]);
    assert!(count(&cap_with(&output, 12_000, Some(0))) > 11_000, "a raised cap asks for more");
}

#[test]
fn a_passing_run_of_bare_sentences_is_known_by_its_summary() {
    let output = lines(2000, |n| if n % 20 == 1 { word(n) } else { format!("  {}", sentence(n)) })
        + "\n1900 examples, 0 failures\n";
    check(&output, 0, &["1900 examples, 0 failures"], PASSING);
}

#[test]
fn a_build_that_echoes_its_commands_keeps_its_warning() {
    let warning = "tax.c: In function 'rate':\ntax.c:7:1: warning: control reaches end of non-void function\n    7 | }\n      | ^\n";
    let commands = lines(400, |n| format!("cc -O2 -Wall -c src/{0}.c -o build/{0}.o", word(n)));
    check(
        &format!("{commands}{warning}{commands}cc -o shop build/all.a\n"),
        0,
        &[warning, "cc -o shop"],
        PASSING,
    );
}

#[test]
fn an_install_keeps_the_summary_that_other_lines_follow() {
    let fetches = lines(900, |n| format!("Downloading {}-1.{n}.tar.gz (12 kB)", word(n)));
    let output = format!(
        "{fetches}Installed 900 packages in 17s\n{}",
        lines(30, |n| format!(" + {}==1.{n}", word(n)))
    );
    check(&output, 0, &["Installed 900 packages in 17s"], PASSING);
}

fn report(test: &str, function: &str, error: &str) -> String {
    let doc = lines(12, |n| format!("        Explains {} of {function}.", word(n)));
    format!(
        "______ test_{test} ______\n\n    def {function}(order):\n{doc}>       return order.{function}\nE       {error}\n\nshop/{function}.py:31: in {function}\n"
    )
}

#[test]
fn hundreds_of_failures_show_one_whole_traceback_of_each_cause() {
    let typo = |n: usize| report(&word(n), "total", "AttributeError: 'Order' object has no attribute 'totl'");
    let (key, zero) = (
        report("tax", "rate", "KeyError: 'region'"),
        report("split", "share", "ZeroDivisionError: division by zero"),
    );
    let reports: String = (1..=700)
        .map(|n| {
            typo(n)
                + if n == 300 {
                    &key
                } else if n == 650 {
                    &zero
                } else {
                    ""
                }
        })
        .collect();
    let rows = lines(700, |n| {
        format!("FAILED tests/test_shop.py::test_{} - AttributeError: 'Order' obj...", word(n))
    });
    let output = format!(
        "====== FAILURES ======\n{reports}====== short summary ======\n{rows}====== 702 failed, 9 passed in 2.1s ======\n"
    );
    check(
        &output,
        1,
        &[&typo(1), &key, &zero, "702 failed", " more like the message above are left out]"],
        FAILING,
    );
}

#[test]
fn failures_among_passes_come_whole() {
    let failure = |nth: usize, got: u32| {
        format!(
            "  {nth}) cart {}\n\n      AssertionError: values differ\n+ actual - expected\n\n- {got}\n+ 12\n      at test/cart.js:{nth}0:14\n",
            sentence(nth)
        )
    };
    let passes = lines(2000, |n| format!("    ✔ {}", sentence(n)));
    let output = format!(
        "{passes}\n  2000 passing (1s)\n  3 failing\n\n{}\n{}\n{}",
        failure(1, 7),
        failure(2, 9),
        failure(3, 4)
    );
    let result = check(&output, 3, &[&failure(1, 7), &failure(2, 9), &failure(3, 4), "3 failing"], FAILING);
    assert!(result.matches('✔').count() < 30, "{result}");
}

#[test]
fn one_compiler_error_at_many_places_does_not_hide_another() {
    let error = |file: &str, what: &str| {
        format!("src/{file}.java:4: error: {what}\n    return leg.km * 54;\n              ^\n")
    };
    let other = error("Tax", "incompatible types: String cannot be converted to int");
    let errors: String = (1..=900)
        .map(|n| if n == 555 { other.clone() } else { error(&word(n), "cannot find symbol") })
        .collect();
    check(
        &(errors + "900 errors\n"),
        1,
        &[&error(&word(1), "cannot find symbol"), &other, "900 errors"],
        FAILING,
    );
}

#[test]
fn numbered_source_history_and_configuration_are_one_run_from_the_top() {
    let source = lines(3000, |n| {
        format!(
            "{n:6}\t{}",
            ["fn check() -> Result<(), Error> {", "    fail(\"error: no rate\");", "}"][n % 3]
                .replace("check", &word(n))
        )
    });
    let history = lines(3000, |n| format!("{:07x} Fix the error when it {}", n * 40_503, sentence(n)));
    let configuration =
        lines(1500, |n| format!("/{}:\n  get:\n    summary: Fails if done\n    errors: {n}", word(n)));
    for output in [source, history, configuration] {
        let result = check(&output, 0, &[], DATA);
        let (notice, body) = result.split_once('\n').unwrap();
        let start = body.split_once("[... lines ").unwrap().0;
        assert!(
            output.starts_with(start)
                && count(start) * 10 > count(&result) * 8
                && body.matches("[... ").count() <= 3,
            "{result}"
        );
        assert_holds(notice, &[&format!("--lines {}:", start.lines().count() + 1)]);
    }
}

/// Each line that ends in `of NAME` follows a heading or a marker with that name, and no other name between.
#[track_caller]
fn assert_under_own_headings(result: &str) {
    let mut heading = "";
    for line in result.lines().skip(1) {
        match (line.rsplit_once("part/"), line.rsplit_once(" of ")) {
            (Some((_, name)), _) => heading = name.split(|c: char| !c.is_alphabetic()).next().unwrap(),
            (_, Some((_, name))) if !line.starts_with("[... ") => {
                assert_eq!(name, heading, "{line:?} in:\n{result}")
            }
            _ => {}
        }
    }
}

#[test]
fn sections_keep_their_headings_and_the_rest_are_named() {
    let headings: [fn(&str) -> String; 3] = [
        |name| format!("==> part/{name}.txt <=="),
        |name| format!("\npart/{name}.rs"),
        |name| format!("\npart/{name}:"),
    ];
    for heading in headings {
        let section = |n: usize| {
            heading(&word(n)) + "\n" + lines(100, |row| format!("{row}:some text of {}", word(n))).trim_end()
        };
        let output = lines(30, section) + &format!("Stopped here of {}\n", word(30));
        let result =
            check(&output, 0, &["Stopped here", " more sections, at ", &format!("part/{}", word(29))], DATA);
        assert_under_own_headings(&result);
    }
}

#[test]
fn a_linters_findings_stay_under_their_files() {
    for files in [200, 6000] {
        let finding = |n: usize, row: usize| match (n % 90, row) {
            (0, 7) => format!("  {row}:9  error    'rate' is not defined of {}", word(n)),
            _ => format!("  {row}:1  warning  Unexpected var of {}", word(n)),
        };
        let output = lines(files, |n| {
            format!("\npart/{}.js\n{}", word(n), lines(9, |row| finding(n, row)).trim_end())
        });
        assert_under_own_headings(&check(&output, 1, &["'rate' is not defined"], 4000..10_001));
    }
}

#[test]
fn the_rare_rows_of_a_table_are_shown_at_any_size() {
    for (rows, delimiter) in [(6000, ","), (6000, "\t"), (60_000, ";"), (400_000, ",")] {
        let row = |n: usize| {
            let state = if n == rows / 2 {
                "GESPERRT_seit_gestern"
            } else if n == rows / 3 {
                "\"Error: locked\nby job 7\""
            } else {
                ["done", "queued"][n % 2]
            };
            [&n.to_string(), &word(n), "0.25", state].join(delimiter)
        };
        let output = ["id", "name", "score", "state\n"].join(delimiter) + &lines(rows, row);
        check(&output, 0, &["]\nid", &row(rows / 2), &row(rows / 3)], DATA);
    }
}

#[test]
fn a_failure_in_xml_stands_under_its_own_tags_on_one_line_or_many() {
    for break_ in ["\n", ""] {
        let case = |n: usize| {
            let inside = if n == 3000 { "<failure>Error: empty range\n at a.js:9</failure>" } else { "" };
            let suite = if n % 100 == 50 {
                format!("</suite>{break_}<suite name=\"s{n}\">{break_}")
            } else {
                String::new()
            };
            format!(
                "{suite}<case name=\"fails for {}\" time=\"0.{n}\">{break_}{inside}</case>{break_}",
                word(n % 10)
            )
        };
        let output = format!(
            "<?xml version=\"1.0\"?><all>{break_}<suite>{break_}{}</suite></all>\n",
            (1..4200).map(case).collect::<String>()
        );
        let result = check(&output, 0, &["Error: empty range\n at a.js:9"], DATA);
        let before = result.split_once("<failure>").unwrap().0;
        assert_holds(before.rsplit_once("<case").unwrap().1, &["time=\"0.3000\""]);
        assert_holds(before.rsplit_once("<suite").unwrap().1, &["s2950"]);
    }
}

#[test]
fn a_pages_text_comes_before_its_styles_and_scripts() {
    for rules in [2500, 60_000] {
        let style = lines(rules, |n| format!(".{} {{ margin: {n}px; }}", word(n)));
        let script = lines(rules, |n| format!("if (a<b) {{ {}(); }}", word(n)));
        let page = format!(
            "<!DOCTYPE html>\n<html><head><STYLE>\n{style}</STYLE></head><body>\n<p>It costs 42 euros.</p>\n<script>\n{script}</script><p>Cancel any time.</p></body></html>\n"
        );
        for page in [page.replace('\n', ""), page] {
            check(&page, 0, &["It costs 42 euros.", "Cancel any time."], 0..10_001);
        }
    }
}

#[test]
fn a_rare_line_in_a_very_large_log_is_found_in_any_language() {
    let languages = [
        ("Käännetään", "varoitus: muuttujaa ”{}” ei käytetä", "virhe: ”rate” on esittelemättä"),
        ("กำลังแปล", "คำเตือน: ไม่ได้ใช้ {}", "ผิดพลาด: ไม่รู้จัก rate"),
        ("正在编译", "警告：未使用的变量‘{}’", "致命：‘rate’未声明"),
    ];
    for (progress, warning, error) in languages {
        let line = |n: usize| match n {
            120_000 => format!("src/tax.c:9:4: {error}"),
            _ if n.is_multiple_of(7) => {
                format!("src/{}.c:{}:4: {}", word(n), n % 900, warning.replace("{}", &word(n)))
            }
            _ => format!("{progress} src/{}.c", word(n)),
        };
        check(&lines(240_000, line), 1, &[error], 0..10_001);
    }
}

#[test]
fn of_one_error_at_hundreds_of_places_a_few_are_shown_and_each_whole() {
    let error = |n: usize| {
        let name = word(n);
        format!(
            "a.c: In function ‘f{n}’:\na.c:{n}:9: error: ‘x{n}’ undeclared\n {n} | return {name} + x{n};\n     | ^~~\n"
        )
    };
    let result = check(&(1..=600).map(error).collect::<String>(), 1, &[&error(1), &error(600)], 0..1500);
    let shown = (1..=600).filter(|&n| result.contains(&error(n))).count();
    assert_eq!([result.matches("undeclared").count(), result.matches("^~~").count()], [shown; 2], "{result}");
}
