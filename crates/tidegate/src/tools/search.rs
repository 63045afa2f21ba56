//! `search`: the lines that match a pattern, on ripgrep's libraries.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::BinaryDetection;
use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Tool, given};
use super::error::ToolError;
use super::listing::Listing;
use super::scanner::{Hits, Scanner};
use super::spread::Spread;
use super::walk::walk;
use super::{Context, Reply, lock};
use crate::{Grouped, Limits, pattern};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// A ripgrep regex, matched within lines. (?i) ignores case.
    pattern: String,
    /// A file or folder; the root by default.
    path: Option<String>,
    /// Only files that match, such as *.rs; !*.md excludes.
    glob: Option<String>,
}

impl Tool for Search {
    const NAME: &str = "search";

    fn describe(limits: &Limits) -> String {
        format!(
            "Find lines in files, as path:line:text, skipping ignored and binary files. Matches that do not fit \
             are counted by file. Of a long line, {} around the match are shown.",
            limits.match_window
        )
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let matcher = matcher(&self.pattern)?;
        let start = context.roots.place(given(&self.path).unwrap_or("."))?;
        let hits = Hits::default();
        if start.metadata().map_err(|error| start.error(error))?.is_dir() {
            walk(context, &start, given(&self.glob), &hits.skipped, || {
                let mut scanner = Scanner::new(context, &matcher, BinaryDetection::quit(0), &hits);
                let root = &start.root;
                move |found: &ignore::DirEntry| {
                    found.file_type().is_some_and(|kind| kind.is_file())
                        && scanner.scan(root.open(found.path()), &|| context.roots.show(found.path()))
                }
            })?;
        } else {
            let mut scanner = Scanner::new(context, &matcher, BinaryDetection::none(), &hits);
            scanner.scan(Ok(start.open()?.0), &|| start.shown.clone());
        }
        if context.cancel.is_cancelled() {
            return Err(ToolError::cancelled());
        }
        let (files, held) = std::mem::take(&mut *lock(&hits.found));
        let (spread, skipped) = (Spread::new(files, Some(held)), hits.skipped.line());
        if spread.total() == 0 {
            let searched = hits.searched.into_inner();
            let advice = match given(&self.glob) {
                Some(_) if searched == 0 => "; the glob matches none but ignored ones",
                _ => pattern::advice(&self.pattern),
            };
            return Ok(
                context.say(format!("No matches in {}{advice}.\n{skipped}", Grouped(searched).of("file")))
            );
        }
        Ok(context.draw(Listing::new(context, spread, skipped, hits.clipped.into_inner())))
    }
}

fn matcher(text: &str) -> Result<RegexMatcher, ToolError> {
    pattern::compile(text, |most| {
        RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .size_limit(most)
            .dfa_size_limit(most)
            .build(text)
    })
    .map_err(|cause| ToolError::pattern("pattern", text, &cause))
}
