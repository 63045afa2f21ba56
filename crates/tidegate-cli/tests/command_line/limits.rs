//! Where limits come from, and that the caps fire.

use tidegate::Limits;

use crate::Home;

const VARIED: &str = "seq -f 'line %g of a long and varied output' 90000";

#[test]
fn with_the_token_limit_raised_the_byte_caps_fire() {
    let home = Home::new();
    let done = home.run("--max-output-tokens 5m", &format!("{VARIED}; {VARIED} >&2"));
    for stream in [&done.stdout, &done.stderr] {
        assert!((250_000..=262_144).contains(&stream.len()), "{}", stream.len());
    }
    let done = home.sh(&format!("{VARIED} | tidegate cap --max-output-tokens 5m"));
    assert!((1_000_000..=1_048_576).contains(&done.stdout.len()), "{}", done.stdout.len());
    let done = home.run("--max-output-bytes 2KiB", &format!("{VARIED}; {VARIED} >&2"));
    assert!((1500..=2048).contains(&(done.stdout.len() + done.stderr.len())));
}

#[test]
fn another_tokenizer_lowers_what_fits() {
    let home = Home::new();
    let [o200k, claude, gemini] = ["o200k", "Claude", "gemini"]
        .map(|name| home.run(&format!("--tokenizer {name}"), "seq 99999").tokens());
    assert!(o200k > 9500 && (5000..=6061).contains(&claude) && gemini < claude, "{o200k} {claude} {gemini}");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_tools_table_which_beats_the_file() {
    let home = Home::new();
    home.write(
        ".config/tidegate/tidegate.toml",
        "max_output_tokens = 2000\n[tools.cap]\nmax_output_tokens = \"1k\"\n",
    );
    for (text, cap) in [
        ("tidegate run seq 99999", 2000),
        ("seq 99999 | tidegate cap", 1000),
        ("seq 99999 | TIDEGATE_MAX_OUTPUT_TOKENS=500 tidegate cap", 500),
        ("seq 99999 | TIDEGATE_MAX_OUTPUT_TOKENS=500 tidegate cap --max-output-tokens 250", 250),
    ] {
        assert!((cap * 3 / 4..=cap).contains(&home.sh(text).tokens()), "{text}");
    }
}

#[test]
fn the_settings_file_is_read_as_people_save_it() {
    let (home, text) = (Home::new(), "\u{feff}\r\n# café\r\nMax-Output-Tokens = \"2K\"\r\n\r\ntimeout = 1.5");
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        home.write(".config/tidegate/tidegate.toml", bytes);
        let shown = home.sh("tidegate limits | tr -s ' '").stdout;
        assert!(shown.contains("max_output_tokens 2,000 ") && shown.contains("timeout 1,500 ms "), "{shown}");
    }
}

#[test]
fn a_bad_setting_is_named_and_nothing_runs() {
    let home = Home::new();
    for (file, prefix, flag, cause) in [
        ("max_tokens = 5", "", "", "tidegate.toml: unknown limit `max_tokens`"),
        ("[tools.other]\ndrain = true", "", "", "drain cannot be `a boolean`"),
        ("timeout = 90s", "", "", "line 1"),
        ("tools = 1", "", "", "[tools.exec]"),
        ("", "TIDEGATE_TIMEOUT=soon", "", "TIDEGATE_TIMEOUT: timeout cannot be `soon`"),
        ("", "", "--max-output-tokens 99", "--max-output-tokens: max_output_tokens cannot be `99`"),
        ("", "", "--timeout -1", "timeout cannot be `-1`"),
        ("", "", "--no-such-flag", "--no-such-flag"),
    ] {
        home.write(".config/tidegate/tidegate.toml", file);
        let done = home.sh(&format!("{prefix} tidegate run {flag} -- echo ran"));
        assert!(done.code == 125 && done.stdout.is_empty() && done.stderr.contains(cause), "{}", done.stderr);
    }
}

#[test]
fn help_and_the_manual_state_the_limits_as_they_are_defined() {
    let (help, defaults) = (Home::new().sh("tidegate run --help").stdout, Limits::default());
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/limits.md")).unwrap();
    let table: String = Limits::ALL
        .iter()
        .map(|limit| format!("| `{}` | {} | {} |\n", limit.name, limit.value(&defaults), limit.meaning))
        .collect();
    assert!(manual.contains(&table), "the table in docs/limits.md must be:\n{table}");
    for limit in Limits::ALL {
        let applies = limit.scope.intersects(tidegate::Scope::of_subcommand("run"));
        assert_eq!(help.contains(&format!("--{} ", limit.flag())), applies, "{}", limit.name);
    }
}
