//! `tidegate recall`

use std::io;

use tidegate::Selector;

use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Recall {
    /// The id in a result's notice
    id: String,
    /// Lines that match a regular expression, with their numbers
    #[arg(long, value_name = "RE", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Lines to show around each match
    #[arg(short = 'C', long, value_name = "N", requires = "grep")]
    context: Option<usize>,
    /// Lines to show before each match
    #[arg(short = 'B', long, alias = "before-context", value_name = "N", requires = "grep")]
    before: Option<usize>,
    /// Lines to show after each match
    #[arg(short = 'A', long, alias = "after-context", value_name = "N", requires = "grep")]
    after: Option<usize>,
    /// Lines A to B, counted from 1; either end may be left out
    #[arg(long, value_name = "A:B")]
    lines: Option<String>,
    /// Bytes from offset A up to, but without, B; counted from 0
    #[arg(long, value_name = "A:B")]
    bytes: Option<String>,
    /// The first N lines
    #[arg(long, value_name = "N")]
    head: Option<u64>,
    /// The last N lines
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
    /// A part of a JSON document, such as /rows/0; the other selectors then apply to its lines
    #[arg(long, value_name = "POINTER")]
    pointer: Option<String>,
    /// Put each line's number before it
    #[arg(short = 'n', long, alias = "line-number")]
    line_numbers: bool,
    /// The original bytes without any bound, for pipes and files; fails if they are not all there
    #[arg(long)]
    raw: bool,
}

impl Recall {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let gate = tidegate_hosts::for_recall(&context.gate_for_recall()?);
        let Self { id, grep, context, before, after, lines, bytes, head, tail, pointer, line_numbers, raw } =
            self;
        let context = context.unwrap_or(0);
        let selector =
            Selector { grep, context, before, after, lines, bytes, head, tail, pointer, line_numbers };
        if raw {
            gate.recall_raw(&id, &selector, io::stdout().lock())?;
        } else {
            output::print(gate.recall(&id, &selector)?.bounded().text())?;
        }
        Ok(0)
    }
}
