//! What can be told from one line alone.

use std::ops::{BitOr, BitOrAssign};

use super::stamps::stamp_len;
use super::words::{self, SEED, step};

/// A set of the signs below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks(u32);

macro_rules! marks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($name,)* }

        impl Marks {
            $($(#[$doc])* pub(crate) const $name: Self = Self(1 << Bit::$name as u32);)*
            pub(super) const NAMED: &[(&str, Self)] = &[$((stringify!($name), Self::$name),)*];
        }
    };
}

marks! {
    /// A word such as "error", outside names and paths.
    FAILURE,
    /// That word, first in the line, in capitals or before a colon; or a cross.
    VERDICT,
    /// A name such as `KeyError`.
    EXCEPTION,
    /// A weaker word, such as "cannot" or "missing".
    TROUBLE,
    COMPARISON,
    ADVICE,
    PASS,
    /// A word of success, first or last in the line; or a tick.
    PASS_VERDICT,
    WARNING,
    NOTE,
    ROUTINE,
    EXIT,
    TEST,
    LIBRARY,
    /// A count of failures, passes, problems or tests.
    TALLY,
    /// A count of no failures.
    NO_FAILURES,
    /// Holds the number 0, as a good exit status does.
    ZERO,
    /// `file:line`, or "line N".
    LOCATION,
    /// Starts as the frame of a stack trace does.
    FRAME,
    /// Starts with a shell's prompt or trace.
    COMMAND,
    /// Starts with `+` or `-`, as in a diff.
    CHANGE,
    /// The gutter or the carets of a code frame.
    CODE_FRAME,
    /// Starts with a rule such as `====`.
    RULE,
    /// Starts with a number and a bracket or dot.
    NUMBERED,
    /// Is one path and nothing else.
    LONE_PATH,
    /// Holds a code such as `E0308`.
    RULE_CODE,
    ENDS_IN_COLON,
    QUOTES,
    BLANK,
}

impl Marks {
    pub(crate) const NONE: Self = Self(0);

    /// Whether any of `other` is set.
    pub(crate) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether the line says that something failed, rather than naming a test that passed.
    pub(crate) fn reports_failure(self) -> bool {
        self.has(Self::FAILURE | Self::EXCEPTION | Self::VERDICT) && !self.has(Self::PASS_VERDICT)
    }

    /// The same, on weaker words too.
    pub(crate) fn reports_trouble(self) -> bool {
        self.reports_failure() || (self.has(Self::TROUBLE) && !self.has(Self::PASS_VERDICT | Self::WARNING))
    }
}

impl BitOr for Marks {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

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

static CLASS: [u8; 256] = {
    let mut class = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        class[byte] = match byte as u8 {
            b'a'..=b'z' | 0x80.. => LETTER | LOWER,
            b'A'..=b'Z' => LETTER,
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
    /// The hash without digits.
    masked: u32,
    says: Marks,
}

impl<'a> Term<'a> {
    /// Reads the term that `line` starts with. Its first byte is a letter or a digit.
    fn starting(line: &'a [u8]) -> Self {
        let (mut len, mut class, mut hash, mut masked, mut part) = (0, 0, SEED, SEED, SEED);
        let mut says = Marks::NONE;
        while let Some(&byte) = line.get(len) {
            let kind = CLASS[byte as usize];
            if kind & (LETTER | DIGIT) == 0 {
                let colons = byte == b':' && (line.get(len + 1) == Some(&b':') || line[len - 1] == b':');
                let next = line.get(len + 1).map_or(0, |&next| CLASS[next as usize]);
                let ellipsis = byte == b'.' && next & (LETTER | DIGIT) == 0;
                if !colons && (kind == 0 || next == 0 || ellipsis) {
                    break;
                }
                class |= JOINER;
                if kind & SLASH != 0 && words::lookup(part) == Marks::LIBRARY {
                    says = Marks::LIBRARY;
                }
            }
            class |= kind;
            hash = step(hash, byte);
            part = if kind & SLASH != 0 { SEED } else { step(part, byte) };
            masked = if kind == DIGIT { masked } else { step(masked, byte) };
            len += 1;
        }
        let text = &line[..len];
        if class & (DIGIT | JOINER) == 0 {
            says = words::lookup(hash);
        }
        if says == Marks::NONE && class & (SLASH | SNAKE) == 0 {
            if text.ends_with(b"Error") || text.ends_with(b"Exception") {
                says = Marks::EXCEPTION;
            } else if class == LETTER | DIGIT
                && (4..=8).contains(&len)
                && text[0] > b'9'
                && text[len - 3] <= b'9'
            {
                says = Marks::RULE_CODE;
            }
        }
        Self { text, class, hash, masked, says }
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

fn mix(hash: u32, part: u32) -> u32 {
    (hash.rotate_left(5) ^ part).wrapping_mul(0x9e37_79b1)
}

impl Reading {
    pub(crate) fn of(line: &str) -> Self {
        let line = line[stamp_len(line)..].trim_ascii_end();
        let text = line.trim_ascii_start();
        let indent =
            line.bytes().take(line.len() - text.len()).map(|b| if b == b'\t' { 4 } else { 1 }).sum::<usize>();
        let mut reading = Self { marks: opening(text), indent: indent.min(255) as u8, ..Self::default() };
        reading.form = u32::from(indent > 0);
        let (bytes, mut at, mut terms) = (text.as_bytes(), 0, 0);
        let (mut last, mut longest_name) = (Term::default(), 7);
        while let Some(&byte) = bytes.get(at) {
            if CLASS[byte as usize] & (LETTER | DIGIT) == 0 {
                if byte != b' ' && (at == 0 || bytes[at - 1] != byte) {
                    reading.template = mix(reading.template, byte.into());
                    reading.form = if terms < 3 { mix(reading.form, byte.into()) } else { reading.form };
                    reading.marks |= if matches!(byte, b'\'' | b'`') { Marks::QUOTES } else { Marks::NONE };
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
        if terms == 1 && last.class & SLASH != 0 {
            reading.marks |= Marks::LONE_PATH;
        }
        reading
    }

    fn take(&mut self, term: &Term, last: &Term, before: &[u8], after: &[u8]) {
        let number = |term: &Term| term.class == DIGIT;
        let mut says = term.says;
        let loud = term.class & LOWER == 0;
        if says.has(Marks::FAILURE | Marks::PASS | Marks::WARNING | Marks::TEST)
            || term.text.starts_with(b"problem")
        {
            says |= if number(last) && before.ends_with(b" ") && !loud { Marks::TALLY } else { Marks::NONE };
        }
        if term.says == Marks::FAILURE {
            let zero_after = matches!(after, [b':', b' ', b'0', rest @ ..] | [b'=', b'0', rest @ ..]
                if !rest.first().is_some_and(u8::is_ascii_alphanumeric));
            if zero_after
                || (says.has(Marks::TALLY) && last.text == b"0")
                || last.text.eq_ignore_ascii_case(b"no")
            {
                says = Marks::NO_FAILURES;
            } else if self.words == 0 || loud || matches!(after, [b':' | b'[' | b']' | b'!' | b'"', ..]) {
                says |= Marks::VERDICT;
            }
        } else if term.text == b"ok" && last.text == b"not" {
            says = Marks::FAILURE | Marks::VERDICT;
        } else if term.says == Marks::PASS && !says.has(Marks::TALLY) && (self.words == 0 || loud) {
            says |= Marks::PASS_VERDICT;
        } else if number(term) {
            let in_file =
                last.class & (LETTER | JOINER) == LETTER | JOINER && matches!(before, [.., b':' | b'(']);
            says |= if term.text == b"0" { Marks::ZERO } else { Marks::NONE };
            says |= if in_file || last.text == b"line" { Marks::LOCATION } else { Marks::NONE };
        }
        self.marks |= says;
        if term.is_plain() {
            self.cause = mix(self.cause, term.hash);
            self.words = self.words.saturating_add(1);
        }
        let part = match term {
            _ if term.is_plain() => term.hash,
            _ if term.is_random() => 0,
            _ => term.masked,
        };
        self.template = mix(self.template, part);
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
        [a @ (b'=' | b'-' | b'_' | b'*' | b'#'), b, c, ..] if a == b && b == c => Marks::RULE,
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
        _ => Marks::NONE,
    };
    start | if text.ends_with(':') { Marks::ENDS_IN_COLON } else { Marks::NONE }
}
