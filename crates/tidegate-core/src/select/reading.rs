//! What can be told from one line alone.

use super::marks::Marks;
use super::stamps::stamp_len;
use super::words::{self, SEED, step};

/// A line's marks, and three hashes by which it is likened to others, from the finest to the coarsest.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    pub marks: Marks,
    /// The line with its numbers masked.
    pub template: u32,
    /// Its plain words, without names and paths: failures with one cause share it.
    pub cause: u32,
    /// How it starts: indent, and the kinds of its first terms.
    pub form: u32,
    /// Its longest name or path, or 0.
    pub name: u32,
    /// The first `file:line` that it names, or 0.
    pub location: u32,
    /// If it is a title such as `== x ==` or `## x`, a number for that style; else 0.
    pub title: u8,
    pub indent: u8,
    /// How many plain words it has.
    pub words: u8,
}

const LETTER: u8 = 1;
const DIGIT: u8 = 2;
const JOINER: u8 = 4;
const LOWER: u8 = 8;
const SLASH: u8 = 16;
const SNAKE: u8 = 32;
const UPPER: u8 = 64;

static CLASS: [u8; 256] = {
    let mut class = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        class[byte] = match byte as u8 {
            b'a'..=b'z' | 0x80.. => LETTER | LOWER,
            b'A'..=b'Z' => LETTER | UPPER,
            b'0'..=b'9' => DIGIT,
            b'/' | b'\\' => JOINER | SLASH,
            b'_' => JOINER | SNAKE,
            b'.' | b'-' | b'@' | b'$' => JOINER,
            _ => 0,
        };
        byte += 1;
    }
    class
};

/// A word, number, name or path.
#[derive(Clone, Copy, Default)]
struct Term<'a> {
    text: &'a [u8],
    class: u8,
    hash: u32,
    says: Marks,
}

impl<'a> Term<'a> {
    /// Reads the term that `line` starts with. Its first byte is a letter or a digit.
    fn starting(line: &'a [u8]) -> Self {
        let (mut len, mut class, mut hash, mut part) = (0, 0, SEED, 0);
        let mut says = Marks::empty();
        while let Some(&byte) = line.get(len) {
            let kind = CLASS[byte as usize];
            if kind & (LETTER | DIGIT) == 0 {
                if byte == b' ' {
                    break;
                }
                let colons = byte == b':' && (line.get(len + 1) == Some(&b':') || line[len - 1] == b':');
                let next = line.get(len + 1).map_or(0, |&next| CLASS[next as usize]);
                let ellipsis = byte == b'.' && next & (LETTER | DIGIT) == 0;
                if !colons && (kind == 0 || next == 0 || ellipsis) {
                    break;
                }
                class |= JOINER;
                if kind & SLASH != 0 {
                    if words::lookup(words::hash(&line[part..len])) == Marks::LIBRARY {
                        says = Marks::LIBRARY;
                    }
                    part = len + 1;
                }
            }
            class |= kind;
            hash = step(hash, byte);
            len += 1;
        }
        let text = &line[..len];
        if class & (DIGIT | JOINER) == 0 {
            says = words::lookup(hash);
        }
        if says == Marks::empty() && class & (UPPER | SLASH | SNAKE) == UPPER {
            if text.ends_with(b"Error") || text.ends_with(b"Exception") {
                says = Marks::EXCEPTION;
            } else if text.ends_with(b"Warning") {
                says = Marks::WARNING;
            } else if class == LETTER | UPPER | DIGIT
                && (4..=8).contains(&len)
                && text[0] > b'9'
                && text[len - 3] <= b'9'
            {
                says = Marks::RULE_CODE;
            }
        }
        Self { text, class, hash, says }
    }

    fn is_plain(&self) -> bool {
        self.class & (DIGIT | JOINER) == 0 || self.says.has(Marks::EXCEPTION | Marks::RULE_CODE)
    }

    /// A hash, an address or an id: its letters mean no more than its digits.
    fn is_random(&self) -> bool {
        self.class & DIGIT != 0
            && self.text.iter().all(|&b| b.is_ascii_hexdigit() || matches!(b, b'-' | b'x'))
    }
}

pub(crate) fn mix(hash: u32, part: u32) -> u32 {
    (hash.rotate_left(5) ^ part).wrapping_mul(0x9e37_79b1)
}

impl Reading {
    pub(crate) fn of(line: &str) -> Self {
        let line = line[stamp_len(line)..].trim_ascii_end();
        let text = without_branches(line.trim_ascii_start());
        let margin = line[..line.len() - text.len()].chars();
        let indent: usize = margin.map(|c| if c == '\t' { 4 } else { 1 }).sum();
        let mut reading = Self { marks: opening(text), indent: indent.min(255) as u8, ..Self::default() };
        reading.form = u32::from(indent > 0);
        let (bytes, mut at, mut terms) = (text.as_bytes(), 0, 0);
        let (mut last, mut longest_name) = (Term::default(), 7);
        while let Some(&byte) = bytes.get(at) {
            if CLASS[byte as usize] & (LETTER | DIGIT) == 0 {
                if byte != b' ' && (at == 0 || bytes[at - 1] != byte) {
                    reading.template = mix(reading.template, byte.into());
                    reading.form = if terms < 3 { mix(reading.form, byte.into()) } else { reading.form };
                    reading.marks |=
                        if matches!(byte, b'\'' | b'`') { Marks::QUOTES } else { Marks::empty() };
                }
                at += 1;
                continue;
            }
            let term = Term::starting(&bytes[at..]);
            reading.take(&term, &last, &bytes[..at], &bytes[at + term.text.len()..]);
            if terms < 3 {
                let kind =
                    if term.is_plain() && reading.words == 1 { term.hash } else { (term.class & 7).into() };
                reading.form = mix(reading.form, kind);
            }
            if term.class & JOINER != 0 && term.class & LETTER != 0 && term.text.len() > longest_name {
                (reading.name, longest_name) = (term.hash, term.text.len());
            }
            at += term.text.len();
            terms += 1;
            last = term;
        }
        if last.says == Marks::PASS && !reading.marks.has(Marks::TALLY | Marks::VERDICT) {
            reading.marks |= Marks::PASS_VERDICT;
        }
        if terms == 1 && last.class & SLASH != 0 && !reading.marks.has(Marks::CHANGE | Marks::RULE) {
            reading.marks |= Marks::LONE_PATH;
        }
        match terms {
            0 => reading.marks |= Marks::WORDLESS,
            _ => reading.title = title_style(text),
        }
        // An error is never counted among the ordinary lines that it resembles.
        let label = u32::from(reading.marks.is_error()) + 2 * u32::from(reading.marks.is_warning());
        reading.form = reading.form.wrapping_add(label);
        reading
    }

    /// What a term says in its place, between `before` and `after`.
    fn meaning(&mut self, term: &Term, last: &Term, before: &[u8], after: &[u8]) -> Marks {
        let number = |term: &Term| term.class == DIGIT;
        let mut says = term.says;
        let loud = term.class & LOWER == 0;
        if says.has(Marks::FAILURE | Marks::PASS | Marks::WARNING | Marks::TEST)
            || term.text.starts_with(b"problem")
        {
            // In `4:22 error` the number is a column.
            let counted = before.strip_suffix(b" ").and_then(|before| before.strip_suffix(last.text));
            let is_count = number(last) && !loud && counted.is_some_and(|before| !before.ends_with(b":"));
            says.set(Marks::TALLY, is_count);
        }
        let counts_none = || {
            starts_with_zero(after)
                || (says.has(Marks::TALLY) && last.text == b"0")
                || last.text.eq_ignore_ascii_case(b"no")
        };
        let is_label = || {
            let quoted = before.ends_with(b"\"") && after.starts_with(b"\"");
            self.words == 0 || loud || quoted || matches!(after, [b':' | b'[' | b']' | b'!', ..])
        };
        if term.says == Marks::FAILURE {
            if counts_none() {
                says = Marks::NO_FAILURES;
            } else if is_label() {
                says |= Marks::VERDICT;
            }
        } else if term.says == Marks::EXCEPTION && after.starts_with(b":") {
            says |= Marks::VERDICT;
        } else if term.says == Marks::WARNING
            && !counts_none()
            && is_label()
            && !self.marks.has(Marks::VERDICT)
        {
            says |= Marks::WARNING_LABEL;
        } else if term.says == Marks::ROUTINE && self.words == 0 {
            says |= Marks::PROGRESS;
        } else if term.text == b"ok" && last.text == b"not" {
            says = Marks::FAILURE | Marks::VERDICT;
        } else if term.says == Marks::PASS && !says.has(Marks::TALLY) && (self.words == 0 || loud) {
            says |= Marks::PASS_VERDICT;
        } else if number(term) {
            let in_file =
                last.class & (LETTER | JOINER) == LETTER | JOINER && matches!(before, [.., b':' | b'(']);
            says |= if term.text == b"0" { Marks::ZERO } else { Marks::empty() };
            if (in_file || last.text == b"line") && !self.marks.has(Marks::LOCATION) {
                says |= Marks::LOCATION;
                self.location = mix(mix(last.hash, self.name), term.hash);
            }
        }
        says
    }

    fn take(&mut self, term: &Term, last: &Term, before: &[u8], after: &[u8]) {
        if !term.says.is_empty() || term.class == DIGIT || term.text.starts_with(b"problem") {
            let says = self.meaning(term, last, before, after);
            self.marks |= says;
        }
        let loud = term.class & LOWER == 0;
        if term.is_plain() {
            // A quoted word, or one with a capital inside, names a thing in the program.
            let is_name = before.ends_with(b"'")
                || before.ends_with(b"`")
                || !loud && term.class & UPPER != 0 && term.text[1..].iter().any(u8::is_ascii_uppercase);
            if !is_name || term.says.has(Marks::EXCEPTION | Marks::WARNING) {
                self.cause = mix(self.cause, term.hash);
            }
            self.words = self.words.saturating_add(1);
        }
        let part = match term {
            _ if term.is_plain() || term.class & DIGIT == 0 => term.hash,
            _ if term.class == DIGIT || term.is_random() => 0,
            _ => words::hash(term.text.iter().filter(|byte| !byte.is_ascii_digit())),
        };
        self.template = mix(self.template, part);
    }
}

/// Whether a count of 0 follows, as in `failures: 0`, `errors="0"` or `fail 0`.
fn starts_with_zero(text: &[u8]) -> bool {
    let start = text.iter().take_while(|byte| b":= \"".contains(byte)).count();
    matches!(&text[start..], [b'0', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_alphanumeric))
}

/// The branches of a drawn tree count as indentation.
fn without_branches(text: &str) -> &str {
    let drawn = text.starts_with(['│', '├', '└'])
        || ["|-- ", "`-- ", "|   |", "|   `", "+- ", "\\- "].iter().any(|start| text.starts_with(start));
    if !drawn {
        return text;
    }
    let rest = text.trim_start_matches(['│', '├', '└', '─', '┬', '|', '`', '-', '+', '\\', ' ', '\u{a0}']);
    // The rows of a table have such characters too, but no branch that leads to their text.
    if text[..text.len() - rest.len()].contains(['─', '-']) && !rest.is_empty() { rest } else { text }
}

/// Titles of one style are on one level: each rule character is a style, and so is each depth of `#`.
fn title_style(text: &str) -> u8 {
    match text.as_bytes() {
        [b'#', ..] => {
            let depth = text.bytes().take_while(|&byte| byte == b'#').count();
            if text[depth..].starts_with(' ') && depth > 1 { depth.min(7) as u8 } else { 0 }
        }
        [b'=', b'=', b'>', b' ', ..] => b'>',
        _ if text.starts_with("diff -") => b'd',
        [b'_', b' ', .., b' ', b'_'] => b'_',
        [b'-' | b'+', _, _, b' ', b'a' | b'b', b'/', ..] => 0,
        _ if text == "--- /dev/null" => 0,
        [a @ (b'=' | b'-' | b'_' | b'*' | b'~' | b':'), b, c, ..]
            if a == b && b == c && !text.contains('|') =>
        {
            *a
        }
        [b'[', name @ .., b']']
            if name.first().is_some_and(|&b| b == b'[' || b.is_ascii_alphabetic())
                && !text.contains([',', ':']) =>
        {
            b'['
        }
        _ if text.starts_with("⎯⎯") || text.starts_with("──") || text.starts_with("━━") => b'~',
        _ => 0,
    }
}

/// The marks that a line's first and last characters give.
fn opening(text: &str) -> Marks {
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let numbered = after_number.len() < text.len();
    let start = match text.as_bytes() {
        [] => Marks::BLANK,
        [b'$' | b'>' | b'+', b' ', next, ..] if next.is_ascii_lowercase() || *next == b'.' => Marks::COMMAND,
        [b'-', b'-', b'>', ..] | [b'|' | b'^' | b'~', ..] => Marks::CODE_FRAME,
        [a @ (b'=' | b'-' | b'_' | b'*' | b'#' | b'.' | b':'), b, c, ..] if a == b && b == c => Marks::RULE,
        [b'+' | b'-', ..] | [b'@', b'@', ..] => Marks::CHANGE,
        [b'#', b'0'..=b'9', ..] => Marks::FRAME,
        [b'E', b' ', b' ', ..] => Marks::VERDICT,
        _ if ["at ", "File \"", "from "].iter().any(|start| text.starts_with(start)) => Marks::FRAME,
        _ if numbered && after_number.trim_ascii_start().starts_with('|') => Marks::CODE_FRAME,
        _ if numbered && (after_number.starts_with(") ") || after_number.starts_with(". ")) => {
            Marks::NUMBERED
        }
        _ if text.starts_with(['✖', '✗', '✘', '✕', '×', '❌', '●', '⨯']) => Marks::VERDICT,
        _ if text.starts_with(['✓', '✔', '√', '✅']) => Marks::PASS_VERDICT,
        _ => Marks::empty(),
    };
    start | if text.ends_with(':') { Marks::ENDS_IN_COLON } else { Marks::empty() }
}

/// Whether a line starts as a program's report of a failure does.
pub(crate) fn starts_as_error(line: &str) -> bool {
    let Some(end) = line.bytes().take(160).position(|byte| byte == b' ') else { return false };
    let labelled =
        |word: &str| word.ends_with([':', ']']) || word.bytes().all(|byte| byte.is_ascii_uppercase());
    let (first, second) = (&line[..end], line[end + 1..].split(' ').next().unwrap_or_default());
    let label = match first {
        "" => return false,
        _ if first.ends_with(':') && labelled(second) => &line[..=end + second.len()],
        _ if labelled(first) => first,
        "fatal" | "Fatal" | "error" | "thread" if labelled(second) || line.contains("' panicked") => line,
        _ => {
            return line.starts_with("Traceback (")
                || line.starts_with("not ok ")
                || line.starts_with("--- FAIL");
        }
    };
    Reading::of(label).marks.reports_failure()
}

/// Whether the line ends in `12ms`, `0.3s` or `17 s`, perhaps in brackets.
pub(crate) fn ends_in_duration(line: &str) -> bool {
    let line = line.trim_end_matches([')', ']', '.', ' ', '=']);
    let number = ["ms", "µs", "seconds", "secs", "sec", "s"].iter().find_map(|unit| line.strip_suffix(unit));
    let number = number.map(str::trim_end).filter(|number| number.ends_with(|c: char| c.is_ascii_digit()));
    number.is_some_and(|number| {
        number
            .trim_end_matches(|c: char| c.is_ascii_digit() || ".m".contains(c))
            .ends_with([' ', '(', '[', '='])
    })
}
