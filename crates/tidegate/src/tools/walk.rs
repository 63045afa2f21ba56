//! Visits the files under a path as ripgrep does: on all cores, honouring ignore files, following no links.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};

use super::Context;
use super::error::{ToolError, brief, quoted};
use super::roots::Place;
use crate::Grouped;

/// A tree below both of these is done before threads would have started and stopped.
const FEW_ENTRIES: usize = 200;
const FEW_BYTES: u64 = 4 << 20;

/// The paths that a walk could not look at.
#[derive(Default)]
pub(super) struct Skipped(Mutex<(u64, String)>);

impl Skipped {
    pub fn add(&self, reason: String) {
        let (count, first) = &mut *super::lock(&self.0);
        if *count == 0 || reason < *first {
            *first = reason;
        }
        *count += 1;
    }

    /// A line that says so, or nothing.
    pub fn line(&self) -> String {
        match &*super::lock(&self.0) {
            (0, _) => String::new(),
            (1, only) => format!("[tidegate skipped {}]\n", brief(only)),
            (count, first) => {
                format!("[tidegate skipped {} paths, such as {}]\n", Grouped(*count), brief(first))
            }
        }
    }
}

/// Calls a visitor from `visitor`, one for each thread, on all but the folders. It tells whether it kept the entry.
pub(super) fn walk<V: FnMut(&DirEntry) -> bool + Send>(
    context: &Context,
    start: &Place,
    glob: Option<&str>,
    skipped: &Skipped,
    visitor: impl Fn() -> V,
) -> Result<(), ToolError> {
    let globs = [globs(glob, &start.real)?, globs(glob, context.roots.base())?];
    let most = context.gate.limits().max_files as u64;
    let kept = &AtomicU64::new(0);
    let mut builder = WalkBuilder::new(&start.real);
    // Hidden files such as CI settings are part of a project. Its version control's own data is not.
    builder.hidden(false).require_git(false).add_custom_ignore_filename(".rgignore");
    // Unlike ripgrep's globs, ours only narrow: they bring back no ignored file.
    builder.filter_entry(move |entry| {
        let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
        let mut ignored = globs.iter().map(|glob| glob.matched(entry.path(), is_dir).is_ignore());
        let excludes = globs[0].num_ignores() > 0;
        let unwanted = if excludes { ignored.any(|ignored| ignored) } else { ignored.all(|ignored| ignored) };
        !unwanted && ![".git", ".hg", ".svn", ".jj"].iter().any(|name| entry.file_name() == *name)
    });
    let step = |visit: &mut V, entry: Result<DirEntry, ignore::Error>| {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
            Ok(entry) if visit(&entry) && kept.fetch_add(1, Relaxed) >= most => return WalkState::Quit,
            Err(error) if error.is_io() => skipped.add(error.to_string()),
            _ => {}
        }
        if context.cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
    };
    let first: Vec<_> = builder.build().take(FEW_ENTRIES).collect();
    let size = |entry: &DirEntry| entry.metadata().map_or(0, |metadata| metadata.len());
    if first.len() < FEW_ENTRIES && first.iter().flatten().map(size).sum::<u64>() < FEW_BYTES {
        let mut visit = visitor();
        first.into_iter().find_map(|entry| (step(&mut visit, entry) == WalkState::Quit).then_some(()));
    } else {
        builder.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| step(&mut visit, entry))
        });
    }
    if context.cancel.is_cancelled() {
        return Err(ToolError::cancelled());
    }
    if kept.load(Relaxed) > most {
        let most = Grouped(most);
        return Err(ToolError::new(format!("over {most} files were found (max_files); narrow path or glob")));
    }
    Ok(())
}

/// A glob with a slash may be meant from the folder that is walked, or from the base, as results are shown.
fn globs(glob: Option<&str>, from: &std::path::Path) -> Result<Override, ToolError> {
    let Some(glob) = glob else { return Ok(Override::empty()) };
    let invalid = |cause: &str| {
        ToolError::new(format!("glob {} is not valid: {}; try one such as *.rs", quoted(glob), brief(cause)))
    };
    if glob.len() >= libc::PATH_MAX as usize {
        return Err(invalid("it is longer than a path"));
    }
    let mut builder = OverrideBuilder::new(from);
    let built = builder.add(glob.strip_prefix("./").unwrap_or(glob)).and_then(|builder| builder.build());
    built.map_err(|error| match error {
        ignore::Error::Glob { err, .. } => invalid(&err),
        other => invalid(&other.to_string()),
    })
}
