//! Giving the lines that a change leaves alone their own bytes back.
//!
//! A model sees neither line endings nor control bytes. So its text is compared with the old by a line diff, and
//! a line that is in both is copied from the old.

use std::borrow::Cow;

use imara_diff::{Algorithm, Diff, InternedInput};

use crate::tools::files::display::{self, without_ending};

pub(super) fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

pub(super) fn ending(line: &[u8]) -> &[u8] {
    &line[without_ending(line).len()..]
}

/// `new`, with each line that `old` has too as it is there. A changed line ends as the one that it replaces, or
/// else in `usual`; but a CRLF in `new` stays. With `as_shown`, `old` is compared as `read` shows it.
pub(super) fn merge(old: &[u8], new: &[u8], usual: &[u8], as_shown: bool) -> Vec<u8> {
    if !as_shown && usual == b"\n" && memchr::memchr(b'\r', old).is_none() {
        return new.to_vec();
    }
    let (old, new): (Vec<_>, Vec<_>) = (split(old).collect(), split(new).collect());
    let mut input: InternedInput<Cow<[u8]>> = InternedInput::default();
    input.update_before(old.iter().map(|line| without_ending(line)).map(|line| {
        match as_shown.then(|| display::visible(line)) {
            Some(Cow::Owned(shown)) => shown.into_bytes().into(),
            _ => line.into(),
        }
    }));
    input.update_after(new.iter().map(|line| without_ending(line).into()));
    let diff = Diff::compute(Algorithm::Myers, &input);

    let spells_endings = new.iter().any(|line| ending(line) == b"\r\n");
    let removed = |at: usize| at < old.len() && diff.is_removed(at as u32);
    let (mut merged, mut next, mut neighbour) = (Vec::new(), 0, old.first().copied());
    for (at, line) in new.iter().enumerate() {
        let kept = !diff.is_added(at as u32);
        while kept && removed(next) {
            next += 1;
        }
        if kept || removed(next) {
            (neighbour, next) = (Some(old[next]), next + 1);
        }
        merged.extend_from_slice(without_ending(neighbour.filter(|_| kept).unwrap_or(line)));
        merged.extend_from_slice(match ending(line) {
            own if own.is_empty() || spells_endings => own,
            _ => neighbour.map(ending).filter(|ending| !ending.is_empty()).unwrap_or(usual),
        });
    }
    merged
}

/// The ending of the last line of `text` that has one.
pub(super) fn last_ending(text: &[u8]) -> &[u8] {
    memchr::memrchr(b'\n', text).map_or(b"\n", |lf| ending(&text[..=lf]))
}
