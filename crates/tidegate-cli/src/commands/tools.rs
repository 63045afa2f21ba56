//! `tidegate read`, `search` and `list`: the tools of the same names.

use serde::Serialize;
use tidegate::tools::{Roots, Toolbox};
use tidegate::{Cancel, RecallBy};

use crate::context::Context;
use crate::output;

#[derive(clap::Args, Serialize)]
pub struct Read {
    /// The file
    path: String,
    /// Lines A to B, counted from 1; either end may be left out
    #[arg(long, value_name = "A:B")]
    lines: Option<String>,
    /// One definition or heading, such as parse or Server.close
    #[arg(long, value_name = "NAME")]
    symbol: Option<String>,
    /// The definitions with their ranges, within --lines if given
    #[arg(long)]
    outline: bool,
    /// Start at this byte of the first line, to page through a huge line
    #[arg(long, value_name = "N")]
    column: Option<u64>,
}

#[derive(clap::Args, Serialize)]
pub struct Search {
    /// A regular expression, as ripgrep takes it; (?i) ignores case
    pattern: String,
    /// A file or folder [default: .]
    path: Option<String>,
    /// Only files that match, such as '*.rs'; '!*.md' excludes
    #[arg(short, long)]
    glob: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub struct List {
    /// A folder [default: .]
    path: Option<String>,
    /// Only files that match, such as '*.rs'; '!*.md' excludes
    #[arg(short, long)]
    glob: Option<String>,
}

impl Read {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        call("read", self, context)
    }
}

impl Search {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        call("search", self, context)
    }
}

impl List {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        call("list", self, context)
    }
}

fn call(tool: &str, arguments: impl Serialize, context: &Context) -> anyhow::Result<u8> {
    // Whoever has a shell can read any file already.
    let tools = Toolbox::new(context.gate()?, Roots::new(".")?.and("/")?).recall_by(RecallBy::default());
    let tools = tools.allow_secrets(true);
    let answer = tools.call(tool, serde_json::to_value(arguments)?, &Cancel::new());
    let result = answer.render();
    if answer.is_error {
        anyhow::bail!("{}", result.text().trim_start_matches("error: "));
    }
    output::print(result.text())?;
    Ok(0)
}
