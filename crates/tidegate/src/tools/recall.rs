//! `recall`: what an earlier result left out.

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::{ToolError, brief};
use super::{Context, Reply};
use crate::tools::builtin::{Builtin, given, given_count};
use crate::{Limits, Selector, Setting};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Recall {
    /// The id in the result's notice.
    id: String,
    /// Lines that match this regex.
    grep: Option<String>,
    /// Lines around each match.
    context: Option<usize>,
    /// Lines before each match.
    before: Option<usize>,
    /// Lines after each match.
    after: Option<usize>,
    /// A range such as 10:80.
    lines: Option<String>,
    /// A range such as 0:4096.
    bytes: Option<String>,
    /// The first so many lines.
    head: Option<u64>,
    /// The last so many lines.
    tail: Option<u64>,
    /// A JSON value, such as /rows/0. Combines with the others.
    pointer: Option<String>,
    /// Number the lines.
    line_numbers: Option<bool>,
}

impl Builtin for Recall {
    const NAME: &str = "recall";

    fn describe(limits: &Limits) -> String {
        format!(
            "Search or read what a truncated result left out, instead of running the call again. Output is kept \
             for up to {} after its last use.",
            limits.store_keep.write()
        )
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let [grep, lines, bytes, pointer] =
            [&self.grep, &self.lines, &self.bytes, &self.pointer].map(|text| given(text).map(str::to_owned));
        let selector = Selector {
            grep,
            context: self.context.unwrap_or(0),
            before: given_count(self.before),
            after: given_count(self.after),
            lines,
            bytes,
            head: given_count(self.head),
            tail: given_count(self.tail),
            pointer,
            line_numbers: self.line_numbers == Some(true),
        };
        let recalled = context.gate.recall(&self.id, &selector);
        Ok(recalled.map_err(|error| ToolError::new(brief(&error.to_string())))?.into())
    }
}
