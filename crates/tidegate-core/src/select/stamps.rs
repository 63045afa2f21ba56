//! What CI services add to each line, which costs many tokens and explains nothing.

use std::borrow::Cow;

/// The length of the RFC 3339 time, bare or in brackets, and the space that a line starts with; or 0.
pub(super) fn stamp_len(line: &str) -> usize {
    if !matches!(line.as_bytes().first(), Some(b'0'..=b'9' | b'[' | 0xef)) {
        return 0;
    }
    // A job's log is joined from files that each start with a byte-order mark.
    let time = line.trim_start_matches('\u{feff}');
    let (bracket, time) = time.strip_prefix('[').map_or((false, time), |time| (true, time));
    let masked = |byte: u8| if byte.is_ascii_digit() { b'0' } else { byte };
    if time.as_bytes().first_chunk().map(|start| start.map(masked)) != Some(*b"0000-00-00T00:00:00") {
        return 0;
    }
    let fraction = time[19..].bytes().take_while(|&byte| byte == b'.' || byte.is_ascii_digit()).count();
    let zone = &time[19 + fraction..];
    let rest = zone.strip_prefix(if bracket { "Z]" } else { "Z" });
    let rest = rest.and_then(|rest| if rest.is_empty() { Some(rest) } else { rest.strip_prefix(' ') });
    rest.map_or(0, |rest| line.len() - rest.len())
}

/// `line` without colour codes whose ESC was spelled out, as in `^[[31m`.
pub(super) fn without_spelled_colours(line: &str) -> Cow<'_, str> {
    if !line.contains("^[[") {
        return Cow::Borrowed(line);
    }
    let mut parts = line.split("^[[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.trim_start_matches(|c: char| c == ';' || c.is_ascii_digit()).strip_prefix(['m', 'K']) {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["^[[", part]),
        }
    }
    Cow::Owned(plain)
}
