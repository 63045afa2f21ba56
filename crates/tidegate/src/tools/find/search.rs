//! `search`: the lines that match a pattern, on ripgrep's libraries.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::filter::Filter;
use super::listing::Listing;
use super::scanner::{Hits, Query, Scanner};
use super::skipped::{Reason, Skipped};
use super::spread::Spread;
use super::walk::{MOST_THREADS, check, walk};
use crate::locking::lock;
use crate::pattern::{self, Around};
use crate::tools::builtin::{Builtin, given, given_count};
use crate::tools::error::ToolError;
use crate::tools::files::{Kind, Place, secrets};
use crate::tools::{Context, Reply, threads};
use crate::{Grouped, Limits};

/// Named files get a further thread for each so many, which is worth its start.
const FILES_PER_THREAD: usize = 32;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Search {
    /// A ripgrep regex, matched within lines. (?i) ignores case.
    pattern: String,
    /// A file or folder; the root by default.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "Option<String>")]
    path: Vec<String>,
    /// Several of them.
    #[serde(default, deserialize_with = "one_or_many")]
    paths: Vec<String>,
    /// Only files that match, such as *.rs; !*.md excludes.
    glob: Option<String>,
    /// Lines around each match.
    context: Option<usize>,
    /// Lines before each match.
    before: Option<usize>,
    /// Lines after each match.
    after: Option<usize>,
    /// Give only the paths.
    files_only: Option<bool>,
}

/// Not every provider takes a schema with a choice of types, so there are two arguments. Either takes both forms.
fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let paths = match Value::deserialize(from)? {
        many @ Value::Array(_) => Vec::deserialize(many),
        one => String::deserialize(one).map(|path| vec![path]),
    };
    Ok(paths.map_err(serde::de::Error::custom)?.into_iter().filter(|path| !path.is_empty()).collect())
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
        let files_only = self.files_only == Some(true);
        let around =
            Around::new(self.context.unwrap_or(0), given_count(self.before), given_count(self.after))
                .map_err(|error| ToolError::new(error.to_string()))?;
        let around = if files_only { Around::default() } else { around };
        let query = Query { matcher: matcher(&self.pattern)?, around, files_only };
        let (hits, kept) = (Hits::default(), AtomicU64::new(0));
        let Starts { files, folders } =
            Starts::of(context, &[self.path, self.paths].concat(), &hits.skipped)?;
        let named: HashSet<_> = files.iter().chain(&folders).map(|start| start.real.clone()).collect();
        let named = Arc::new(if named.len() > 1 { named } else { HashSet::new() });
        let filter = |folder| Filter::new(context, folder, given(&self.glob), named.clone());
        search_files(context, &files, &query, &hits, &kept)?;
        for folder in &folders {
            search_folder(context, &Arc::new(filter(folder)?), &query, &hits, &kept)?;
        }

        let (files, held) = std::mem::take(&mut *lock(&hits.found));
        let spread =
            if files_only { Spread::of_paths(files) } else { Spread::of_matches(files, held, around) };
        if spread.total() > 0 {
            let listing = Listing::new(context, spread, hits.skipped.line(true), hits.clipped.into_inner());
            return Ok(context.draw(listing));
        }
        for folder in &folders {
            filter(folder)?.name_ignored(&hits.skipped);
        }
        let (searched, skipped) = (hits.searched.into_inner(), hits.skipped.line(false));
        let advice = match given(&self.glob) {
            Some(_) if searched == 0 => "; the glob matches no file that is searched",
            _ => pattern::advice(&self.pattern),
        };
        Ok(context.say(format!("No matches in {}{advice}.\n{skipped}", Grouped(searched).of("file"))))
    }
}

/// The paths of a call, each once.
#[derive(Default)]
struct Starts {
    files: Vec<Place>,
    folders: Vec<Place>,
}

impl Starts {
    /// A path that cannot be searched is skipped and named, as long as another can be.
    fn of(context: &Context, paths: &[String], skipped: &Skipped) -> Result<Self, ToolError> {
        let (mut starts, mut seen, mut first_error) = (Self::default(), HashSet::new(), None);
        for path in paths.iter().map(String::as_str).chain(paths.is_empty().then_some(".")) {
            let mut add = || {
                let unreadable = |error: ToolError| (Reason::Unreadable, error.to_string(), error);
                let start = context.roots.place(path).map_err(unreadable)?;
                if !seen.insert(start.real.clone()) {
                    return Ok(());
                }
                let metadata = start.metadata().map_err(|error| unreadable(start.error(error)))?;
                if metadata.is_dir() {
                    starts.folders.push(start);
                    return Ok(());
                }
                secrets::check(context, &start, Kind::Text)
                    .map_err(|error| (Reason::Secret, start.shown.clone(), error))?;
                start.open().map_err(unreadable)?;
                starts.files.push(start);
                Ok(())
            };
            if let Err((reason, name, error)) = add() {
                skipped.add(reason, name);
                first_error.get_or_insert(error);
            }
        }
        first_error.filter(|_| starts.files.is_empty() && starts.folders.is_empty()).map_or(Ok(starts), Err)
    }
}

fn search_files(
    context: &Context,
    files: &[Place],
    query: &Query,
    hits: &Hits,
    kept: &AtomicU64,
) -> Result<(), ToolError> {
    let next = AtomicUsize::new(0);
    if !files.is_empty() {
        threads::on_all_cores(files.len().div_ceil(FILES_PER_THREAD).min(MOST_THREADS), || {
            let mut scanner = Scanner::new(context, query, true, hits);
            while let Some(file) = files.get(next.fetch_add(1, Relaxed)) {
                let matched = scanner.scan(file.root.open(&file.real), &file.real, &|| file.shown.clone());
                kept.fetch_add(matched.into(), Relaxed);
            }
        });
    }
    check(context, kept)
}

fn search_folder(
    context: &Context,
    filter: &Arc<Filter>,
    query: &Query,
    hits: &Hits,
    kept: &AtomicU64,
) -> Result<(), ToolError> {
    let start = &filter.start;
    walk(context, filter, &hits.skipped, kept, || {
        let mut scanner = Scanner::new(context, query, false, hits);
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
    })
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
