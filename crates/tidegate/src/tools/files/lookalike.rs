//! Near misses: text that differs from what was asked for only in ways that are hard to see.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// `text` with one spelling for quotes, dashes, accents and letter case, and without spaces.
pub(crate) fn skeleton(text: &str) -> String {
    let plain = |c: char| match c {
        '"' | '‘' | '’' | '‚' | '“' | '”' | '„' | '«' | '»' | 'ʼ' | '′' => Some('\''),
        '‐'..='―' | '−' => Some('-'),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => None,
        _ if c.is_whitespace() || is_combining_mark(c) => None,
        _ => Some(c.to_ascii_lowercase()),
    };
    if text.is_ascii() {
        text.chars().filter_map(plain).collect()
    } else {
        text.nfkd().filter_map(plain).collect()
    }
}

/// The first difference, as in "`“` (U+201C) where you gave `"`". `real` starts where `given` does.
pub(crate) fn difference(real: &str, given: &str) -> Option<String> {
    let (real, given) = real.chars().zip(given.chars()).find(|(real, given)| real != given)?;
    Some(format!("{} where you gave {}", name(real), name(given)))
}

pub(crate) fn name(c: char) -> String {
    match c {
        ' ' => "a space".to_owned(),
        '\t' => "a tab".to_owned(),
        '\n' => "a line end".to_owned(),
        '\u{a0}' | '\u{202f}' => format!("a no-break space (U+{:04X})", u32::from(c)),
        _ if c.is_ascii_graphic() => format!("`{c}`"),
        _ if c.is_control() => format!("U+{:04X}", u32::from(c)),
        _ => format!("`{c}` (U+{:04X})", u32::from(c)),
    }
}
