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
    /// Files and folders [default: .]
    paths: Vec<String>,
    /// Only files that match, such as '*.rs'; '!*.md' excludes
    #[arg(short, long)]
    glob: Option<String>,
    /// Lines to show around each match
    #[arg(short = 'C', long, value_name = "N")]
    context: Option<usize>,
    /// Lines to show before each match
    #[arg(short = 'B', long, alias = "before-context", value_name = "N")]
    before: Option<usize>,
    /// Lines to show after each match
    #[arg(short = 'A', long, alias = "after-context", value_name = "N")]
    after: Option<usize>,
    /// Only the paths of the files that match
    #[arg(short = 'l', long, alias = "files-with-matches")]
    files_only: bool,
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
    pub fn execute(mut self, context: &Context) -> anyhow::Result<u8> {
        // The tool takes 0 for "not given", but `-C 3 -A 0` means what it does in grep.
        let around = self.context.take();
        (self.before, self.after) = (self.before.or(around), self.after.or(around));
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
