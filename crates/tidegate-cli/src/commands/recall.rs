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
    /// Lines A to B, counted from 1; either end may be left out
    #[arg(long, value_name = "A:B")]
    lines: Option<String>,
    /// Bytes from offset A up to, but without, B; counted from 0
    #[arg(long, value_name = "A:B")]
    bytes: Option<String>,
    /// The last N lines
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
    /// A part of a JSON document, such as /rows/0
    #[arg(long, value_name = "POINTER")]
    pointer: Option<String>,
    /// The original bytes without any bound, for pipes and files; fails if they are not all there
    #[arg(long)]
    raw: bool,
}

impl Recall {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let gate = tidegate_hosts::for_recall(&context.gate()?);
        let Self { id, grep, context, lines, bytes, tail, pointer, raw } = self;
        let selector = Selector { grep, context: context.unwrap_or(0), lines, bytes, tail, pointer };
        if raw {
            gate.recall_raw(&id, &selector, io::stdout().lock())?;
        } else {
            output::print(gate.recall(&id, &selector)?.bounded().text())?;
        }
        Ok(0)
    }
}
