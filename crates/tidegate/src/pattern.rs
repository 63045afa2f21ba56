//! A model's regular expression, which must not cost more than the search.

use std::fmt::Display;

use regex::{Regex, RegexBuilder};

use crate::Bytes;

const LONGEST: Bytes = Bytes(64 << 10);
/// Each `\w` takes about 50 kB, as it stands for the letters of every script.
const LARGEST_COMPILED: usize = 4 << 20;
const MOST_CONTEXT: usize = 1000;

/// Runs `build`, given the most bytes that the compiled pattern may take. An error goes on from "the pattern".
pub(crate) fn compile<T, E: Display>(
    text: &str,
    build: impl FnOnce(usize) -> Result<T, E>,
) -> Result<T, String> {
    if text.len() > LONGEST.as_usize() {
        return Err(format!("is over {LONGEST}; use a part of it"));
    }
    build(LARGEST_COMPILED).map_err(|error| {
        // A syntax error first draws the whole pattern.
        let message = error.to_string();
        match message.lines().last().unwrap_or_default().trim_start_matches("error: ") {
            cause if cause.contains("size limit") => {
                "is too complex; use fewer or smaller repeats".to_owned()
            }
            cause if cause.contains("not allowed in a regex") => {
                "holds a line ending; match one line".to_owned()
            }
            cause if cause.contains("not supported") => format!("is not valid: {cause:.200}"),
            cause => format!("is not valid: {cause:.200}; put \\ before a literal ( [ {{ or the like"),
        }
    })
}

/// A pattern whose `^` and `$` match at each line.
pub(crate) fn by_lines(text: &str) -> Result<Regex, String> {
    compile(text, |most| RegexBuilder::new(text).multi_line(true).crlf(true).size_limit(most).build())
}

/// Whether a pattern may match at the very start or end of its text only: by `\A` or `\z`, or by turning a flag off.
pub(crate) fn may_anchor(text: &str) -> bool {
    let turns_off = |group: &str| group.trim_start_matches(char::is_alphabetic).starts_with('-');
    text.contains(r"\A") || text.contains(r"\z") || text.split("(?").skip(1).any(turns_off)
}

/// The lines that are shown before and after each match.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Around {
    pub before: usize,
    pub after: usize,
}

/// More lines around a match were asked for than are held.
#[derive(Debug, thiserror::Error)]
#[error("context may be at most {MOST_CONTEXT} lines; ask for a range of lines")]
pub(crate) struct TooMuchContext;

impl Around {
    /// As in `grep`, `before` and `after` win over `context`.
    pub fn new(context: usize, before: Option<usize>, after: Option<usize>) -> Result<Self, TooMuchContext> {
        let (before, after) = (before.unwrap_or(context), after.unwrap_or(context));
        if before.max(after) > MOST_CONTEXT { Err(TooMuchContext) } else { Ok(Self { before, after }) }
    }

    pub fn is_none(self) -> bool {
        self == Self::default()
    }
}

/// What to add when nothing matched. `grep` takes `a\|b` for a choice, so a reader would believe the miss.
pub(crate) fn advice(text: &str) -> &'static str {
    if text.contains(r"\|") { r"; \| is a literal bar here, and a|b a choice" } else { "" }
}
