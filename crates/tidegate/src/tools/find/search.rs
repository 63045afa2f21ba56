//! `search`: the lines that match a pattern, on ripgrep's libraries.

use std::sync::Arc;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::filter::Filter;
use super::listing::Listing;
use super::scanner::{Hits, Scanner};
use super::skipped::Reason;
use super::spread::Spread;
use super::walk::walk;
use crate::locking::lock;
use crate::tools::builtin::{Builtin, given};
use crate::tools::error::ToolError;
use crate::tools::files::{Kind, secrets};
use crate::tools::{Context, Reply};
use crate::{Grouped, Limits, pattern};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Search {
    /// A ripgrep regex, matched within lines. (?i) ignores case.
    pattern: String,
    /// A file or folder; the root by default.
    path: Option<String>,
    /// Only files that match, such as *.rs; !*.md excludes.
    glob: Option<String>,
}

impl Builtin for Search {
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
            let filter = Arc::new(Filter::new(context, &start, given(&self.glob))?);
            walk(context, &filter, &hits.skipped, || {
                let (mut scanner, start, hits) =
                    (Scanner::new(context, &matcher, false, &hits), &start, &hits);
                move |found: &ignore::DirEntry| {
                    let (path, shown) = (found.path(), || start.show(found.path()));
                    let reason = match found.file_type() {
                        Some(kind) if kind.is_symlink() => Reason::Link,
                        Some(kind) if !kind.is_file() => return false,
                        _ if !context.allow_secrets && secrets::by_name(path) => Reason::Secret,
                        _ => return scanner.scan(start.root.open(path), path, &shown),
                    };
                    hits.skipped.add(reason, shown());
                    false
                }
            })?;
        } else {
            secrets::check(context, &start, Kind::Text)?;
            let mut scanner = Scanner::new(context, &matcher, true, &hits);
            scanner.scan(Ok(start.open()?.0), &start.real, &|| start.shown.clone());
        }
        if context.cancel.is_cancelled() {
            return Err(ToolError::cancelled());
        }
        let (files, held) = std::mem::take(&mut *lock(&hits.found));
        let (spread, skipped) = (Spread::new(files, Some(held)), &hits.skipped);
        let skipped = skipped.line(spread.total() > 0);
        if spread.total() == 0 {
            let searched = hits.searched.into_inner();
            let advice = match given(&self.glob) {
                Some(_) if searched == 0 => "; the glob matches no file that is searched",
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
