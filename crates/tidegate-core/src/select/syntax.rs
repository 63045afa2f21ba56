//! The fields and the nesting of a line: as a row of a table, as markup, or else as plain words.

use super::rarity::kind_of;
use super::reading::mix;

/// Markup may follow this many other lines, such as a response's headers.
const LATEST_MARKUP: u64 = 40;
/// A table is given up when, after this many rows, more than a tenth have another number of cells.
const TRIAL_ROWS: u64 = 20;
/// A quoted cell that runs on for more lines than this was a stray quote.
const LONGEST_CELL: u32 = 200;
/// The plain words that tell what kind of line it is, where they are looked for, and the bytes of each that count.
const OPENING_WORDS: usize = 3;
const OPENING_BYTES: usize = 160;
const WORD_BYTES: usize = 6;
/// Elements of a page that hold no text for its reader.
const SCRIPTS: [&str; 3] = ["style", "script", "svg"];
/// Tags with which a part of a page or a README starts.
const PAGE_PARTS: [&str; 9] = ["<div", "<p>", "<p ", "<a ", "<img", "<h1", "<head>", "<body", "<picture"];
/// The field of a line's first word.
pub(super) const FIRST_WORD: u32 = 0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Syntax {
    #[default]
    Words,
    Table(Table),
    Xml {
        open_tags: u32,
        /// The last tag has not reached its `>` yet.
        in_tag: bool,
    },
    Html {
        script: Option<&'static str>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Table {
    delimiter: u8,
    delimiters: usize,
    /// The first row has no digits, as names of columns have none.
    pub has_header: bool,
    rows: u64,
    odd_rows: u64,
    /// The lines of a quoted cell that is still open.
    open_lines: u32,
}

/// Where a piece stands in the structure around it.
#[derive(Clone, Copy, Default)]
pub(super) struct Nesting {
    /// Takes the place of its indentation.
    pub depth: Option<u8>,
    pub in_script: bool,
}

fn starts_with_any_case(text: &str, start: &str) -> bool {
    text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
}

/// The cells of a row. A delimiter between double quotes is text.
fn cells(row: &[u8], delimiter: u8) -> impl Iterator<Item = &[u8]> {
    let mut quoted = false;
    row.split(move |&byte| {
        quoted ^= byte == b'"';
        byte == delimiter && !quoted
    })
}

impl Table {
    fn starting(first: &str) -> Option<Self> {
        let count = |delimiter: u8| (cells(first.as_bytes(), delimiter).count() - 1, delimiter);
        let (delimiters, delimiter) = b",;\t|".map(count).into_iter().max()?;
        let has_header = !first.contains(|c: char| c.is_ascii_digit());
        let table = Self { delimiter, delimiters, has_header, rows: 0, odd_rows: 0, open_lines: 0 };
        (delimiters >= 2 - usize::from(has_header)).then_some(table)
    }

    /// Takes a line, and says whether it continues a cell.
    fn line(&mut self, text: &str) -> bool {
        let continues = self.open_lines > 0;
        let toggles = memchr::memchr_iter(b'"', text.as_bytes()).count() % 2 == 1;
        self.open_lines = if continues != toggles { (self.open_lines + 1) % LONGEST_CELL } else { 0 };
        if !continues && !toggles && !text.is_empty() {
            self.rows += 1;
            self.odd_rows += u64::from(cells(text.as_bytes(), self.delimiter).count() != self.delimiters + 1);
        }
        continues
    }
}

impl Syntax {
    /// Looks at the start of line `number`, before any of it is taken.
    pub(super) fn detect(&mut self, number: u64, start: &str) {
        if number > LATEST_MARKUP || self.is_markup() {
            return;
        }
        let start = start.trim_start_matches(['\u{feff}', ' ']);
        let is_tag = matches!(start.as_bytes(), [b'<', next, ..] if next.is_ascii_alphabetic());
        let opens = |tags: &[&str]| tags.iter().any(|tag| starts_with_any_case(start, tag));
        if opens(&["<!doctype html", "<html"]) || number == 1 && opens(&PAGE_PARTS) {
            *self = Self::Html { script: None };
        } else if start.starts_with("<?xml") || (number == 1 && is_tag) {
            *self = Self::Xml { open_tags: 0, in_tag: false };
        } else if number == 1 {
            *self = Table::starting(start).map_or(Self::Words, Self::Table);
        }
    }

    pub(crate) fn is_markup(&self) -> bool {
        matches!(self, Self::Xml { .. } | Self::Html { .. })
    }

    /// Takes the next piece of the stream.
    pub(super) fn take(&mut self, text: &str, is_whole_line: bool) -> Nesting {
        match self {
            Self::Table(table) if is_whole_line => {
                let continues = table.line(text);
                if table.rows >= TRIAL_ROWS && table.odd_rows * 10 > table.rows {
                    *self = Self::Words;
                }
                Nesting {
                    depth: Some(continues.into()).filter(|_| !matches!(self, Self::Words)),
                    in_script: false,
                }
            }
            Self::Xml { open_tags, in_tag } => {
                let depth = *open_tags;
                follow_tags(text.as_bytes(), open_tags, in_tag);
                Nesting { depth: (depth > 0).then(|| depth.min(255) as u8), in_script: false }
            }
            Self::Html { script } => Nesting { depth: None, in_script: follow_scripts(text, script) },
            _ => Nesting::default(),
        }
    }

    /// Gives each field of a piece with its value, both as hashes.
    pub(super) fn fields(&self, text: &[u8], each: impl FnMut(u32, u32)) {
        match self {
            Self::Words => opening_words(text, each),
            Self::Table(table) => {
                let mut each = each;
                cells(text, table.delimiter)
                    .zip(1..)
                    .for_each(|(cell, column)| each(column, kind_of(cell.trim_ascii())));
            }
            Self::Xml { .. } => markup_fields(text, each),
            Self::Html { .. } => {}
        }
    }
}

/// Each of the first plain words is the value of the word before it.
fn opening_words(line: &[u8], mut each: impl FnMut(u32, u32)) {
    /// For each byte: 0 between terms, 1 in a plain word, 3 in any other term.
    static KINDS: [u8; 256] = {
        let (mut kinds, mut byte) = ([0; 256], 0);
        while byte < 256 {
            kinds[byte] = match byte as u8 {
                b'a'..=b'z' | b'A'..=b'Z' | 0x80.. => 1,
                b'0'..=b'9' | b'/' | b'_' | b'.' | b'-' => 3,
                _ => 0,
            };
            byte += 1;
        }
        kinds
    };
    let line = &line[..line.len().min(OPENING_BYTES)];
    let (mut field, mut words, mut start) = (FIRST_WORD, 0, 0);
    while start < line.len() && words < OPENING_WORDS {
        let (mut end, mut kinds) = (start, 0);
        while let Some(kind @ 1..) = line.get(end).map(|&byte| KINDS[usize::from(byte)]) {
            (end, kinds) = (end + 1, kinds | kind);
        }
        if kinds == 1 && end - start > 1 {
            let value =
                line[start..end.min(start + WORD_BYTES)].iter().fold(1, |hash, &byte| mix(hash, byte.into()));
            each(field, value);
            (field, words) = (mix(field, value), words + 1);
        }
        start = end + 1;
    }
}

/// The name of each element, its attributes, and the text that follows its tag.
fn markup_fields(text: &[u8], mut each: impl FnMut(u32, u32)) {
    for element in text.split(|&byte| byte == b'<').skip(1).filter(|element| !element.starts_with(b"/")) {
        let (tag, content) = element.split_at(memchr::memchr(b'>', element).unwrap_or(element.len()));
        let name = kind_of(tag.split(|byte| b" /".contains(byte)).next().unwrap_or_default());
        each(FIRST_WORD, name);
        if content.len() > 1 {
            each(name, kind_of(content));
        }
        let mut parts = tag.split(|&byte| byte == b'"');
        while let (Some(before), Some(value)) = (parts.next(), parts.next()) {
            let attribute = before.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
            each(mix(name, kind_of(attribute)), kind_of(value));
        }
    }
}

fn follow_tags(text: &[u8], open_tags: &mut u32, in_tag: &mut bool) {
    for at in memchr::memchr2_iter(b'<', b'>', text) {
        match &text[at..] {
            [b'<', b'/', ..] => *open_tags = open_tags.saturating_sub(1),
            [b'<', next, ..] if next.is_ascii_alphabetic() => (*open_tags, *in_tag) = (*open_tags + 1, true),
            [b'>', ..] if std::mem::take(in_tag) && text[..at].ends_with(b"/") => {
                *open_tags = open_tags.saturating_sub(1);
            }
            _ => {}
        }
    }
}

/// Whether nearly all of `text` stands in one of [`SCRIPTS`].
fn follow_scripts(text: &str, script: &mut Option<&'static str>) -> bool {
    let (mut outside, mut from) = (0, 0);
    for (at, _) in text.match_indices('<') {
        let tag = &text[at + 1..];
        match *script {
            Some(name) if tag.strip_prefix('/').is_some_and(|tag| starts_with_any_case(tag, name)) => {
                (*script, from) = (None, text.len().min(at + name.len() + "</>".len()));
            }
            Some(_) => {}
            None => {
                *script = SCRIPTS.into_iter().find(|name| starts_with_any_case(tag, name));
                outside += if script.is_some() { at.saturating_sub(from) } else { 0 };
            }
        }
    }
    outside += if script.is_none() { text.len() - from } else { 0 };
    outside < text.len().max(usize::from(script.is_some()))
        && outside <= text.len() - text.trim_ascii_start().len()
}
