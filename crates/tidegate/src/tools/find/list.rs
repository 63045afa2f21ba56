//! `list`: the files under a folder, folded into counts where they do not fit.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;

use super::filter::Filter;
use super::listing::Listing;
use super::skipped::{Reason, Skipped};
use super::spread::Spread;
use super::tree::Files;
use super::walk::walk;
use crate::Limits;
use crate::locking::lock;
use crate::tools::builtin::{Builtin, given};
use crate::tools::error::ToolError;
use crate::tools::files::display;
use crate::tools::{Context, Reply};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct List {
    /// A folder; the root by default.
    path: Option<String>,
    /// Only files that match, such as *.rs or src/**/test_*.
    #[serde(alias = "pattern")]
    glob: Option<String>,
}

impl Builtin for List {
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
        let filter = Arc::new(Filter::new(context, &start, given(&self.glob), Arc::default())?);
        walk(context, &filter, &skipped, &AtomicU64::new(0), || {
            |found: &ignore::DirEntry| {
                let path = start.show(found.path());
                if found.path_is_symlink() && found.path().is_dir() {
                    skipped.add(Reason::Link, path.clone());
                }
                lock(&files).add(&display::visible(path.as_bytes()), 1);
                true
            }
        })?;
        let spread = Spread::of_paths(std::mem::take(&mut *lock(&files)));
        if spread.total() == 0 {
            filter.name_ignored(&skipped);
            let filter = if given(&self.glob).is_some() { " that match the glob" } else { "" };
            let (folder, skipped) =
                (if start.shown == "." { "the root" } else { &start.shown }, skipped.line(false));
            return Ok(context.say(format!("No files{filter} in {folder}.\n{skipped}")));
        }
        Ok(context.draw(Listing::new(context, spread, skipped.line(true), false)))
    }
}
