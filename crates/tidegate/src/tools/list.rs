//! `list`: the files under a folder, folded into counts where they do not fit.

use std::sync::Mutex;

use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Tool, given};
use super::error::ToolError;
use super::files::Files;
use super::listing::Listing;
use super::spread::Spread;
use super::walk::{Skipped, walk};
use super::{Context, Reply, lock, text};
use crate::Limits;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    /// A folder; the root by default.
    path: Option<String>,
    /// Only files that match, such as *.rs or src/**/test_*.
    #[serde(alias = "pattern")]
    glob: Option<String>,
}

impl Tool for List {
    const NAME: &str = "list";

    fn describe(_: &Limits) -> String {
        "List the files under a folder, sorted, without those that ignore files name. Those that do not fit are \
         counted by folder."
            .to_owned()
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let start = context.roots.place(given(&self.path).unwrap_or("."))?;
        start.metadata().map_err(|error| start.error(error))?;
        let (files, skipped) = (Mutex::new(Files::default()), Skipped::default());
        walk(context, &start, given(&self.glob), &skipped, || {
            |found: &ignore::DirEntry| {
                let path = context.roots.show(found.path());
                lock(&files).add(&text::visible(path.as_bytes()), 1);
                true
            }
        })?;
        let spread = Spread::new(std::mem::take(&mut *lock(&files)), None);
        if spread.total() == 0 {
            let filter = if given(&self.glob).is_some() { " that match the glob" } else { "" };
            let (folder, skipped) = (start.shown, skipped.line());
            return Ok(context.say(format!("No files{filter} in {folder}, ignored ones aside.\n{skipped}")));
        }
        Ok(context.draw(Listing::new(context, spread, skipped.line(), false)))
    }
}
