//! Source code and prose, which are read from the start. A word such as "error" means nothing in them.

use std::collections::HashMap;

use super::is_diagnostic;
use crate::render::{GAP_MARKER, GapWriter, Room, Selection};
use crate::select::{Entry, Lines, Marks};

/// The lines by which a stream is judged.
const SAMPLE: usize = 600;
/// Nobody reads one huge line from its start.
const LONGEST_MEAN_LINE: u64 = 4000;
/// After a time, these make a line a logger's.
const LEVELS: [&str; 3] = ["ERROR", "FATAL", "CRITICAL"];
const LAST_LINES: usize = 5;
/// The most of the room that the last lines get.
const LAST_SHARE: f32 = 0.15;

fn is_code(line: &str) -> bool {
    const STARTS: &[&str] = &[
        "//", "/*", "* ", "# ", "#include", "#define", "#[", "\"\"\"", "def ", "class ", "import ", "from ",
        "return", "raise ", "let ", "const ", "var ", "fn ", "func ", "pub ", "use ", "if ", "else", "elif ",
        "for ", "while ", "try", "except", "self.", "assert ", "end", "</",
    ];
    let line = line.trim();
    let json_line = line.starts_with("{\"") && line.ends_with('}');
    let ends =
        line.ends_with([';', '{', '}', '(', ',']) || line.ends_with("):") || line.starts_with([')', ']']);
    !json_line
        && (ends
            || line.contains(" = ")
            || line.contains(" := ")
            || STARTS.iter().any(|start| line.starts_with(start)))
}

fn is_prose(line: &str) -> bool {
    let wordy =
        line.chars().filter(|&c| c.is_alphabetic() || c.is_whitespace() || ",.'，。、".contains(c)).count();
    let words = line.split_whitespace().count().max(line.chars().filter(|c| !c.is_ascii()).count() / 2);
    let in_columns = line.trim().contains("   ");
    let is_test = line.trim_start().starts_with(['✓', '✔']);
    words >= 7 && !is_test && !in_columns && wordy * 10 >= line.chars().count() * 9
}

/// Whether three words, digits aside, start nine lines in ten. A program writes so, and a person does not.
fn is_monotonous<'a>(sample: impl Iterator<Item = &'a str>) -> bool {
    let mut openings: HashMap<String, usize> = HashMap::new();
    for word in sample.filter_map(|line| line.split_whitespace().next()) {
        *openings.entry(word.replace(char::is_numeric, "")).or_default() += 1;
    }
    let mut counts: Vec<_> = openings.into_values().collect();
    counts.sort_unstable();
    counts.iter().rev().take(3).sum::<usize>() * 10 >= counts.iter().sum::<usize>() * 9
}

/// Whether a line is a rare report of trouble, and no code, comment or item of a list.
fn is_outcry(lines: &Lines, entry: &Entry) -> bool {
    let (text, marks) = (lines.text(entry), entry.marks());
    (lines.is_complaint(entry) || marks.reports_failure() && marks.has(Marks::VERDICT | Marks::EXCEPTION))
        && u64::from(lines.tallies.cause.count(entry.reading.cause)) * 50 <= lines.end.line
        && !is_code(text)
        && !text.trim_start().starts_with(['-', '*', '#'])
}

/// Whether the stream reads as a file that someone wrote, with no sign of a program's failure.
pub(super) fn is_document(lines: &Lines) -> bool {
    let texts =
        || lines.entries.iter().map(|entry| lines.text(entry)).filter(|text| !text.trim_ascii().is_empty());
    let step = (lines.entries.len() / SAMPLE).max(1);
    let (mut all, mut written) = (0, 0);
    for text in texts().step_by(step) {
        let weight = text.len().min(100);
        all += weight;
        written += if is_code(text) || is_prose(text) { weight } else { 0 };
    }
    // A manual may quote an error in a fence.
    let mut fenced = false;
    let failure = |text: &str| {
        fenced ^= text.starts_with("```");
        let logged = text.starts_with(|c: char| c == '[' || c.is_ascii_digit())
            && LEVELS.iter().any(|level| text.contains(level));
        !fenced && (logged || is_diagnostic(text))
    };
    let in_lines = lines.bytes / lines.end.line < LONGEST_MEAN_LINE;
    let opens_with = |starts: &[&str]| {
        texts().next().is_some_and(|first| starts.iter().any(|start| first.starts_with(start)))
    };
    let markdown =
        opens_with(&["# ", "<", "---", "[!"]) && texts().filter(|text| text.starts_with("## ")).count() >= 2;
    let declared = markdown || opens_with(&["#!/", "<!DOCTYPE", "<!doctype", "<html"]);
    // Passing tests can read as prose, and echoed statements as code.
    let is_log =
        || is_monotonous(texts().step_by(step)) && lines.entries.iter().any(|entry| is_outcry(lines, entry));
    (declared || (written * 2 > all && !is_log()))
        && in_lines
        && lines.losses.binary_bytes == 0
        && !texts().any(failure)
}

pub(super) fn draw(lines: &Lines, room: &Room) -> Option<Selection> {
    let gap = room.share(GAP_MARKER);
    let cost = |entry: &Entry| {
        room.share(lines.shown(entry)) + if entry.place.repeats > 2 { 2.0 * gap } else { 0.0 }
    };
    let mut spent = gap;
    let mut within = |entry: &Entry, most: f32| {
        let total = spent + cost(entry);
        (total <= most).then(|| spent = total).is_some()
    };
    let last = lines
        .entries
        .iter()
        .rev()
        .take(LAST_LINES)
        .take_while(|entry| within(entry, gap + LAST_SHARE))
        .count();
    let (start, end) = lines.entries.split_at(lines.entries.len() - last);
    let first = start
        .iter()
        .zip(0..)
        .take_while(|(entry, piece)| entry.place.piece == *piece && within(entry, 1.0))
        .count();
    let reached = start[..first].last()?.place;

    let mut writer = GapWriter::new(&lines.losses.placed);
    start[..first].iter().chain(end).for_each(|entry| writer.push(entry.place, lines.shown(entry)));
    let mut body = writer.finish(lines.end);
    let next = reached.line + reached.repeats - u64::from(!reached.ends_line);
    if first < start.len() {
        body.selectors = vec![("lines", format!("{next}:{}", lines.end.line - 1))];
    }
    Some(body)
}
