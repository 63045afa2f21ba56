//! Keeps a cut result from being written back as if it were whole.

use std::sync::LazyLock;

use regex::Regex;

use super::error::{ToolError, quoted};
use crate::{MARKER_START, NOTICE_START};

/// Code such as `[... items]` starts as our markers do, so their words are matched too.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let (marker, notice) = (regex::escape(MARKER_START), regex::escape(NOTICE_START));
    let gap = r"(?:[a-z]+ )*[0-9][0-9,-]* (?:[^\]\n]* )?(?:omitted|in all|bytes|characters|lines)";
    let counts = r"[^\]\n]*: (?:\+[0-9]+ -[0-9]+|[0-9,]+ (?:paths?|match|matches))\]";
    let others = r"(?:from|after) byte [0-9]+\]|rest omitted\]|a long key, starting:\]";
    let pattern = format!(r"{marker}(?:{gap}|{counts}|{others})\]?|{notice}[^\]\n]*");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Refuses the argument `name` if its `text` holds a marker that `replaced` did not.
pub(super) fn refuse(name: &str, text: &str, replaced: &str) -> Result<(), ToolError> {
    if !text.contains(MARKER_START) && !text.contains(NOTICE_START) {
        return Ok(());
    }
    let known: std::collections::HashSet<_> =
        MARKER.find_iter(replaced).map(|marker| marker.as_str()).collect();
    match MARKER.find_iter(text).find(|marker| !known.contains(marker.as_str())) {
        None => Ok(()),
        Some(marker) => Err(ToolError::new(format!(
            "nothing was written: {name} holds {}, which marks a gap in a cut result, so text would be lost. Get \
             the missing part first, or change only a part with edit",
            quoted(marker.as_str())
        ))),
    }
}
