//! JSON strings, and the spelling of a value. This is the only place that deals with halves of surrogate pairs.

use std::borrow::Cow;
use std::char::DecodeUtf16Error;

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any string is JSON")
}

/// The text of a JSON string whose syntax has been checked.
///
/// serde_json would copy it twice, and refuse the half of a surrogate pair that a server leaves when it slices
/// a string. That becomes U+FFFD here.
pub fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Some(inner.into());
    }
    let (bytes, mut at, mut text) = (inner.as_bytes(), 0, Vec::with_capacity(inner.len()));
    while at < bytes.len() {
        // Escapes can be a few bytes apart, so a word at a time beats a call to search and one to copy.
        let plain = match bytes[at..].first_chunk::<8>() {
            Some(word) => {
                let plain = before_backslash(word);
                text.extend_from_slice(word);
                text.truncate(text.len() - 8 + plain);
                plain
            }
            None if bytes[at] == b'\\' => 0,
            None => {
                text.push(bytes[at]);
                1
            }
        };
        at += plain;
        if bytes.get(at) != Some(&b'\\') {
            continue;
        }
        match *bytes.get(at + 1)? {
            b'u' => {
                let c = escaped_char(&inner[at..])?.unwrap_or(char::REPLACEMENT_CHARACTER);
                text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
                at += 6 * c.len_utf16() - 2;
            }
            b'n' => text.push(b'\n'),
            b't' => text.push(b'\t'),
            b'r' => text.push(b'\r'),
            b'b' => text.push(0x08),
            b'f' => text.push(0x0c),
            itself => text.push(itself),
        }
        at += 2;
    }
    String::from_utf8(text).ok().map(Cow::Owned)
}

/// The number of bytes before the first backslash, or 8.
fn before_backslash(word: &[u8; 8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let zeroed = u64::from_le_bytes(*word) ^ (ONES * b'\\' as u64);
    (zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)).trailing_zeros() as usize / 8
}

/// The character of the `\u` escape, or the pair of them, that `json` starts with.
pub(crate) fn escaped_char(json: &str) -> Option<Result<char, DecodeUtf16Error>> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    char::decode_utf16([0, 6].into_iter().map_while(unit)).next()
}

/// `json` with `�` for each half of a surrogate pair and `␀` for each NUL. Providers refuse a request that holds either.
pub fn scrub(json: &str) -> Cow<'_, str> {
    let (mut clean, mut copied, mut paired) = (String::new(), 0, 0);
    for at in memchr::memmem::find_iter(json.as_bytes(), "\\u") {
        let is_escape =
            json.as_bytes()[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
        let picture = match escaped_char(&json[at..]).filter(|_| is_escape && at >= paired) {
            Some(Ok('\0')) => '␀',
            Some(Err(_)) => char::REPLACEMENT_CHARACTER,
            Some(Ok(c)) => {
                paired = at + 6 * c.len_utf16();
                continue;
            }
            None => continue,
        };
        clean.push_str(&json[copied..at]);
        clean.push(picture);
        copied = at + 6;
    }
    if copied == 0 { json.into() } else { (clean + &json[copied..]).into() }
}

/// A value as a host writes it for its model: without padding, and with `é` for `\u00e9`.
pub fn compact(json: &str) -> String {
    let (mut compact, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.bytes().position(|byte| byte == b'"' || byte <= b' ') {
        compact.push_str(&rest[..at]);
        rest = &rest[at..];
        let (mut end, mut coded) = (1, false);
        if rest.starts_with('"') {
            while let Some(next) = memchr::memchr2(b'"', b'\\', &rest.as_bytes()[end..]) {
                end += next + 1;
                if rest.as_bytes()[end - 1] == b'"' {
                    break;
                }
                coded |= rest.as_bytes()[end] == b'u';
                end += 1;
            }
            if coded {
                recode(&rest[..end], &mut compact);
            } else {
                compact.push_str(&rest[..end]);
            }
        }
        rest = &rest[end..];
    }
    compact + rest
}

/// Adds a JSON string with its `\u` escapes written out, but for those that JSON or UTF-8 needs.
fn recode(mut json: &str, to: &mut String) {
    while let Some(at) = memchr::memchr(b'\\', json.as_bytes()) {
        to.push_str(&json[..at]);
        json = &json[at..];
        match escaped_char(json) {
            Some(Ok(c)) if c >= ' ' && c != '"' && c != '\\' => {
                to.push(c);
                json = &json[6 * c.len_utf16()..];
            }
            _ => {
                to.push_str(&json[..2]);
                json = &json[2..];
            }
        }
    }
    to.push_str(json);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// As Python writes a string.
    fn ascii(text: &str) -> String {
        let coded =
            |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
        quote(text).encode_utf16().map(coded).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn strings_are_read_as_serde_json_writes_them(text in r#"[\\"u0 \n\t\x00-\x1fé語😀/]{0,30}"#) {
            for json in [quote(&text), ascii(&text)] {
                prop_assert_eq!(&unquote(&json).unwrap(), &text);
                prop_assert_eq!(compact(&format!("{{ {json}: [1.50, {json}]\n}}")), format!("{{{0}:[1.50,{0}]}}", quote(&text)));
            }
        }
    }

    #[test]
    fn only_nuls_and_halves_of_pairs_are_scrubbed() {
        let scrubbed = scrub(r#""\ud83d\ude00 \ude00\ud83d \u0000 \\u0000 \u00e9""#);
        assert_eq!(scrubbed, r#""\ud83d\ude00 �� ␀ \\u0000 \u00e9""#);
    }

    #[test]
    fn half_a_surrogate_pair_is_no_error() {
        assert_eq!(unquote(r#""a\ud83d\u0062\ud83d""#).unwrap(), "a\u{fffd}b\u{fffd}");
        assert_eq!(compact(r#""\ud83d\u0062""#), r#""\ud83db""#);
    }
}
