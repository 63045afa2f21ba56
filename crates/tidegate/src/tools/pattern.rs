//! A model's regular expression, which must not cost more than the search.

use std::fmt::Display;

use super::error::{ToolError, brief, quoted};
use crate::Bytes;

const LONGEST: Bytes = Bytes(64 << 10);
const LARGEST_COMPILED: usize = 10 << 20;

/// Runs `build`, given the most bytes that the compiled pattern may take. `name` is the argument's.
pub(super) fn compile<T, E: Display>(
    name: &str,
    text: &str,
    build: impl FnOnce(usize) -> Result<T, E>,
) -> Result<T, ToolError> {
    let refuse = |cause: &str| ToolError::new(format!("{name} {} {cause}", quoted(text)));
    if text.len() > LONGEST.as_usize() {
        return Err(refuse(&format!("is over {LONGEST}; use a part of it")));
    }
    build(LARGEST_COMPILED).map_err(|error| {
        // A syntax error first draws the whole pattern.
        let message = error.to_string();
        match message.lines().last().unwrap_or_default().trim_start_matches("error: ") {
            cause if cause.contains("size limit") => refuse("is too complex; use fewer or smaller repeats"),
            cause if cause.contains("not allowed in a regex") => {
                refuse("holds a line ending; match one line")
            }
            cause => {
                refuse(&format!("is not valid: {}; put \\ before a literal ( [ {{ or the like", brief(cause)))
            }
        }
    })
}
