//! Completions and man pages.

use std::fs;
use std::process::Command;

const TIDEGATE: &str = env!("CARGO_BIN_EXE_tidegate");

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn bash_completes_subcommands_flags_and_limits() {
    let script = r#"eval "$("$0" completions bash)"
        COMP_WORDS=(tidegate "$@") COMP_CWORD=$#
        _tidegate tidegate "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    let complete = |words: &[&str]| stdout(Command::new("bash").args(["-c", script, TIDEGATE]).args(words));
    assert_eq!(complete(&["rec"]), "recall\n");
    assert_eq!(complete(&["recall", "--gr"]), "--grep\n");
    assert_eq!(complete(&["run", "--max-output-t"]), "--max-output-tokens\n");
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_an_error() {
    for shell in ["zsh", "Fish"] {
        assert!(stdout(Command::new(TIDEGATE).args(["completions", shell])).contains("max-output-tokens"));
    }
    let refused = Command::new(TIDEGATE).args(["completions", "csh"]).output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("bash"));
}

#[test]
fn each_subcommand_that_the_man_page_names_has_a_page() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("man1");
    stdout(Command::new(TIDEGATE).arg("man").arg(&folder));
    let page = stdout(Command::new(TIDEGATE).arg("man"));
    assert_eq!(page, fs::read_to_string(folder.join("tidegate.1")).unwrap());

    let page = page.replace(r"\-", "-");
    assert!(fs::read_to_string(folder.join("tidegate-cap.1")).unwrap().contains(r"max\-output\-tokens"));
    let named: Vec<_> = page.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(named.contains(&"tidegate-recall"), "{page}");
    assert!(named.iter().all(|name| folder.join(format!("{name}.1")).is_file()), "{named:?}");
}

#[test]
fn short_help_fits_a_screen_and_shows_examples() {
    let help = |words: &[&str]| stdout(Command::new(TIDEGATE).args(words));
    let all = help(&["-h"]);
    let subcommands = all
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    let pages: Vec<_> = subcommands.filter(|name| *name != "help").map(|name| help(&[name, "-h"])).collect();
    assert!(
        pages.len() > 10 && pages.iter().chain([&all]).all(|page| page.lines().count() <= 40),
        "{pages:#?}"
    );
    assert!(help(&["cap", "-h"]).contains("Examples:\n  tidegate cap"));
}
