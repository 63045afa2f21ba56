//! Telling the log of a run from data. A log is cut to the lines that explain it; data is read from the top, and a word
//! such as "error" means nothing in it.
//!
//! Text counts as data unless it shows the signs of a log, because that mistake costs tokens and the other one hides text.

use std::cell::LazyCell;

use super::diff::starts_commit;
use crate::select::{Data, Entry, Headings, Lines, Marks, Run, Syntax, ends_in_duration, starts_as_error};

/// The lines by which a stream is judged.
const SAMPLE: usize = 300;
/// The last lines, in which a run says how it went.
const CLOSING_LINES: usize = 12;
/// A count of failures may be followed by this many lines that list them.
const LAST_REPORTS: usize = 1000;
/// Nobody reads one huge line from its start.
const LONGEST_MEAN_LINE: u64 = 4000;
/// With this share of lines that tell of work, a text is a log whatever else it holds. With the lower one, it is
/// unless someone wrote it.
const SURELY_WORK: f32 = 0.5;
const LIKELY_WORK: f32 = 0.2;
/// With this share of code, settings or prose, someone wrote it.
const WRITTEN: f32 = 0.5;
/// With this share of lines that come again and again to the letter, a program is stuck in a loop.
const LOOP: f32 = 0.9;
/// With this share of findings, all under headings, it is a linter's report.
const FINDINGS: f32 = 0.6;
/// A line that starts with one of these and a number is a step of a loop.
const COUNTED_STEPS: [&str; 7] = ["epoch", "iteration", "iter", "step", "batch", "round", "get:"];
const LEVELS: [&str; 8] = ["INFO", "DEBUG", "TRACE", "WARN", "ERROR", "FATAL", "CRITICAL", "NOTICE"];
const DONE: [&str; 9] =
    ["success", "succeeded", "finished", "complete", "done", "built", "passed", "elapsed", "bytes/sec"];

#[derive(Debug, PartialEq)]
pub(super) enum Genre {
    Log(Run),
    Data(Data),
}

fn is_code(line: &str) -> bool {
    const STARTS: &[&str] = &[
        "//", "/*", "* ", "# ", "#include", "#define", "#[", "\"\"\"", "def ", "class ", "import ", "from ",
        "return", "raise ", "let ", "const ", "var ", "fn ", "func ", "pub ", "use ", "if ", "else", "elif ",
        "for ", "while ", "try", "except", "self.", "assert ", "end", "</",
    ];
    // Without the line's number, or its sign in a patch.
    let line = line.trim_start_matches(|c: char| c.is_ascii_digit() || " \t:+-<>".contains(c)).trim_end();
    let json_line = line.starts_with("{\"") && line.ends_with('}');
    let ends =
        line.ends_with([';', '{', '}', '(', ',']) || line.ends_with("):") || line.starts_with([')', ']']);
    let assigns =
        (line.contains(" = ") || line.contains(" := ")) && !line.ends_with(|c: char| c.is_ascii_digit());
    !json_line && (ends || assigns || STARTS.iter().any(|start| line.starts_with(start)))
}

/// `key:` or an indented `key: value`, as in YAML. A program that labels its lines starts them in the margin.
fn is_setting(line: &str) -> bool {
    let (key, value) = line.trim_start_matches([' ', '-']).split_once(':').unwrap_or_default();
    !key.is_empty()
        && !key.contains(' ')
        && !key.starts_with(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit())
        && (value.is_empty() || value.starts_with(' ') && line.starts_with(' '))
}

fn is_prose(line: &str) -> bool {
    let wordy =
        line.chars().filter(|&c| c.is_alphabetic() || c.is_whitespace() || ",.'，。、".contains(c)).count();
    let words = line.split_whitespace().count().max(line.chars().filter(|c| !c.is_ascii()).count() / 2);
    words >= 7 && !line.trim().contains("   ") && wordy * 10 >= line.chars().count() * 9
}

/// `[12/300]`, `[ 45%]`, `12/300` or `#12 `.
fn starts_with_progress(line: &str) -> bool {
    let count = line.trim_start_matches(['[', '(', ' ']);
    let rest = count.trim_start_matches(|c: char| c.is_ascii_digit());
    let of_total =
        |total: &str| total.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with([' ', ']', ')']);
    let is_step = line
        .strip_prefix('#')
        .is_some_and(|step| step.starts_with(|c: char| c.is_ascii_digit()) && of_total(step));
    is_step
        || (rest.len() < count.len()
            && (rest.starts_with("%]") || rest.strip_prefix('/').is_some_and(of_total)))
}

/// A logger's line has a level or a time of day near its start.
fn is_logged(line: &str) -> bool {
    let start = &line[..line.floor_char_boundary(48)];
    let is_time =
        |at: usize| matches!(start.as_bytes()[at..], [b':', b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'5', ..]);
    let timed = start.find(':').is_some_and(|at| at < 16 && is_time(at));
    timed
        || start
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .any(|word| LEVELS.contains(&word.trim_end_matches("ING")))
}

/// Whether the line tells of work being done: a test's result, a step, a logger's line or an echoed command.
fn tells_of_work(entry: &Entry, line: &str) -> bool {
    let line = line.trim();
    let mut words = line.split_ascii_whitespace();
    let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let counted = COUNTED_STEPS
        .iter()
        .any(|step| first.trim_end_matches(|c: char| c.is_ascii_digit()).eq_ignore_ascii_case(step))
        && (second.starts_with(|c: char| c.is_ascii_digit()) || first.contains(':') && !first.ends_with(':'));
    let ongoing =
        first.len() > 5 && first.ends_with("ing") && first.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_command =
        !first.starts_with('-') && words.filter(|word| word.starts_with('-') && word.len() > 1).count() >= 2;
    let is_dots = line.bytes().take(8).all(|byte| b".sxFE".contains(&byte))
        && line.starts_with("..")
        && line.len() > 20;
    entry.marks().has(Marks::PASS_VERDICT | Marks::PROGRESS)
        || entry.marks().is_error() && !line.contains([':', '(', '='])
        || counted
        || ongoing
        || is_command
        || is_dots
        || starts_with_progress(line)
        || ends_in_duration(line)
        || is_logged(line)
}

/// Whether a line is a finding of a compiler or a linter: it starts with its place.
fn is_finding(entry: &Entry, line: &str) -> bool {
    let first = line.split_ascii_whitespace().next().unwrap_or_default().trim_end_matches(':');
    let is_place = first
        .rsplit_once(':')
        .is_some_and(|(before, number)| number.parse::<u32>().is_ok() && !before.is_empty());
    is_place || entry.marks().is_warning() || entry.marks().has(Marks::LOCATION) && entry.marks().is_error()
}

fn closing(lines: &Lines) -> impl Iterator<Item = &Entry> {
    lines.entries.iter().rev().filter(|entry| !entry.marks().has(Marks::WORDLESS)).take(CLOSING_LINES)
}

/// Whether one of the last lines sums up a run, with a count of tests, a word of success or a duration.
pub(super) fn closes_as_run(lines: &Lines) -> bool {
    closing(lines).any(|entry| {
        let text = lines.shown(entry);
        let lower = text.to_ascii_lowercase();
        let says_done =
            lower.split([' ', ':', ',', '!']).map(|word| word.trim_end_matches('.')).any(|word| {
                DONE.iter().any(|done| {
                    word.strip_prefix(done).is_some_and(|rest| ["", "d", "ful", "fully"].contains(&rest))
                })
            });
        let sums_up =
            entry.marks().has(Marks::TALLY | Marks::NO_FAILURES) || says_done || ends_in_duration(text);
        let is_terse = entry.reading.words <= 5
            || entry.marks().has(Marks::TALLY) && text.matches(char::is_numeric).count() > 1;
        let starts_with_number = text
            .trim_start()
            .split([' ', '\t', ':'])
            .next()
            .is_some_and(|first| first.contains(char::is_numeric));
        sums_up
            && is_terse
            && !is_code(text)
            && !lines.is_common(entry)
            && (!starts_with_number || entry.marks().has(Marks::TALLY))
    })
}

/// Whether a program reports an error or a warning here, outside the fences in which a manual may quote one.
fn has_diagnostic(lines: &Lines) -> bool {
    let mut fenced = false;
    lines.entries.iter().any(|entry| {
        let (text, marks) = (lines.shown(entry), entry.marks());
        fenced ^= text.starts_with("```");
        let placed =
            marks.has(Marks::LOCATION) && text.split(' ').next().is_some_and(|place| place.ends_with(':'));
        let labelled = || {
            starts_as_error(text)
                || placed
                || marks.is_error() && is_logged(text) && !is_code(text)
                || text.starts_with("warning")
        };
        !fenced
            && entry.reading.indent == 0
            && (marks.reports_failure() || marks.is_warning())
            && labelled()
            && (marks.is_error() || marks.is_warning() || starts_as_error(text))
    })
}

impl Genre {
    pub(super) fn of(lines: &Lines, headings: &Headings, exit_code: Option<i32>) -> Self {
        let failed = exit_code.is_some_and(|code| code != 0);
        let nested = lines.nested * 2 > lines.end.piece || lines.skimmed && lines.nested > 0;
        match lines.syntax {
            Syntax::Html { .. } if !failed || lines.entries.len() > 100 => return Self::Data(Data::Text),
            Syntax::Xml { .. } if nested => return Self::Data(Data::Records),
            Syntax::Table(table) if table.has_header => return Self::Data(Data::Records),
            _ => {}
        }
        let said =
            || lines.entries.iter().enumerate().filter(|(_, entry)| !entry.marks().has(Marks::WORDLESS));
        let sample: Vec<_> = said().step_by((lines.entries.len() / SAMPLE) | 1).collect();
        let share = |test: &dyn Fn(usize, &Entry, &str) -> bool| {
            sample.iter().filter(|(at, entry)| test(*at, entry, lines.shown(entry))).count() as f32
                / sample.len().max(1) as f32
        };
        let work = if lines.stamped() { 1.0 } else { share(&|_, entry, text| tells_of_work(entry, text)) };
        let is_written = |_, entry: &Entry, text: &str| {
            (is_code(text) || is_setting(text) || is_prose(text)) && !tells_of_work(entry, text)
        };
        // Most logs are known without this, which takes longest.
        let written = LazyCell::new(|| share(&is_written) > WRITTEN);
        let is_failure_count = |(_, entry): (usize, &Entry)| {
            let text = lines.shown(entry);
            entry.marks().contains(Marks::TALLY | Marks::FAILURE)
                && !is_code(text)
                && !is_prose(text)
                && !lines.is_common(entry)
        };
        let counts_failures = said().any(is_failure_count);
        let (closes, diagnosed) = (closes_as_run(lines), has_diagnostic(lines));
        let has_reports = || {
            counts_failures
                && said().filter(|(_, entry)| entry.marks().is_error()).nth(1).is_some()
                && share(&|_, _, text| is_code(text)) < LIKELY_WORK
        };
        let is_loop = share(&|_, entry, _| lines.is_repeated_throughout(entry)) >= LOOP;
        let unreadable =
            is_loop || lines.bytes / lines.end.line >= LONGEST_MEAN_LINE || lines.losses.binary_bytes > 0;

        let first = said().next().map_or("", |(_, entry)| lines.text(entry));
        let has_chapters =
            || said().filter(|(_, entry)| lines.text(entry).starts_with("## ")).nth(1).is_some();
        let declared = first.starts_with("#!/")
            || first.starts_with(['#', '<', '[']) && has_chapters() && work < LIKELY_WORK;
        let is_log = match failed {
            // `diff` exits with 1 when it finds a difference.
            _ if first.starts_with("diff ") && !diagnosed => false,
            false if starts_commit(first) => false,
            true => {
                diagnosed
                    || counts_failures
                    || closes
                    || work >= LIKELY_WORK
                    || !(declared || *written)
                    || closing(lines).any(|entry| entry.marks().is_error())
            }
            false => {
                !declared
                    && (work >= SURELY_WORK
                        || closes
                        || has_reports() && said().rev().take(LAST_REPORTS).any(is_failure_count)
                        || (work >= LIKELY_WORK || diagnosed) && !*written
                        || diagnosed && lines.is_monotonous())
            }
        };
        let is_listed = |at: usize| headings.above(at).any(|above| headings.kind(above).is_some());
        // Matches under the names of files look the same, so without other signs a finding needs its label.
        let is_listed_finding = |at: usize, entry: &Entry, text: &str| {
            (is_log || unreadable || entry.marks().is_warning() || entry.marks().is_error())
                && is_finding(entry, text)
                && is_listed(at)
        };
        if work < LIKELY_WORK && share(&is_listed_finding) >= FINDINGS {
            return Self::Log(Run::Findings);
        }
        if !is_log && !unreadable {
            return Self::Data(if matches!(lines.syntax, Syntax::Table(_)) {
                Data::Records
            } else {
                Data::Text
            });
        }
        let ends_badly = || closing(lines).any(|entry| entry.marks().is_error());
        let has_errors = lines.tallies.errors > 0
            || unreadable && said().any(|(_, entry)| entry.marks().reports_failure());
        let failed = failed || counts_failures || (has_errors && (!closes || ends_badly()));
        Self::Log(if failed { Run::Failed } else { Run::Passed })
    }
}
