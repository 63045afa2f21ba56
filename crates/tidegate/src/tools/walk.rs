//! Visits the files under a path as ripgrep does: on all cores, honouring ignore files, following no links.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ignore::gitignore::Gitignore;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};

use super::Context;
use super::error::{ToolError, brief, quoted};
use super::roots::Place;
use crate::Grouped;
use crate::store::OUTPUTS;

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
    let most = context.gate.limits().max_files as u64;
    let kept = &AtomicU64::new(0);
    let builder = builder(context, start, glob)?;
    let step = |visit: &mut V, entry: Result<DirEntry, ignore::Error>| {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
            Ok(entry) if visit(&entry) && kept.fetch_add(1, Relaxed) >= most => return WalkState::Quit,
            Err(error) if error.is_io() => skipped.add(unreadable(context, &error)),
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

/// The path as results show it, and the cause.
fn unreadable(context: &Context, error: &ignore::Error) -> String {
    match (error, error.io_error()) {
        (ignore::Error::WithDepth { err, .. }, _) => unreadable(context, err),
        (ignore::Error::WithPath { path, .. }, Some(cause)) => {
            format!("{}: {}", context.roots.show(path), cause.kind())
        }
        _ => error.to_string(),
    }
}

fn builder(context: &Context, start: &Place, glob: Option<&str>) -> Result<WalkBuilder, ToolError> {
    let base = context.roots.base();
    let mut builder = WalkBuilder::new(&start.real);
    // Hidden files such as CI settings are part of a project.
    builder.hidden(false).add_custom_ignore_filename(".rgignore");

    // In a repository, its top bounds the ignore files that count. Elsewhere the base does: one further up,
    // such as a `*` in the home folder, is not about this project.
    let in_repository = start.real.ancestors().any(|folder| folder.join(".git").exists());
    builder.require_git(in_repository).parents(in_repository);
    let above =
        start.real.ancestors().skip(1).take_while(|folder| !in_repository && folder.starts_with(base));
    let above: Vec<_> = above
        .flat_map(|folder| {
            [".rgignore", ".ignore", ".gitignore"].map(|name| Gitignore::new(folder.join(name)).0)
        })
        .collect();

    // A glob with a slash may be meant from the folder that is walked, or from the base, as results are shown.
    let globs = [globs(glob, &start.real)?, globs(glob, base)?];
    // An agent may recall only what it was shown, so no walk gives away the ids of saved outputs.
    let stores: Vec<_> = context.gate.store().roots().filter_map(|root| root.canonicalize().ok()).collect();
    let outputs: Vec<_> = stores.iter().map(|store| store.join(OUTPUTS)).collect();

    builder.filter_entry(move |entry| {
        let (path, is_dir) = (entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()));
        let is = |folders: &[PathBuf], path: &Path| folders.iter().any(|folder| folder.as_os_str() == path);
        // Unlike ripgrep's globs, ours only narrow: they bring back no ignored file.
        let [from_start, from_base] = globs.each_ref().map(|glob| glob.matched(path, is_dir).is_ignore());
        let unwanted =
            if globs[0].num_ignores() > 0 { from_start || from_base } else { from_start && from_base };
        let mut rulings = above.iter().map(|file| file.matched(path, is_dir));
        !(unwanted
            || rulings.find(|ruling| !ruling.is_none()).is_some_and(|ruling| ruling.is_ignore())
            || [".git", ".hg", ".svn", ".jj"].iter().any(|name| entry.file_name() == *name)
            || is(&stores, path)
            || path.parent().is_some_and(|folder| is(&outputs, folder)))
    });
    Ok(builder)
}

fn globs(glob: Option<&str>, from: &Path) -> Result<Override, ToolError> {
    let Some(glob) = glob else { return Ok(Override::empty()) };
    let invalid = |cause: &str| {
        ToolError::new(format!("glob {} is not valid: {}; try one such as *.rs", quoted(glob), brief(cause)))
    };
    if glob.len() >= libc::PATH_MAX as usize {
        return Err(invalid("it is longer than a path"));
    }
    // In an ignore file's syntax a leading slash is `from`, and a folder's name does not take in its files.
    let (not, rest) = glob.split_at(usize::from(glob.starts_with('!')));
    let inner = from.to_str().and_then(|from| rest.strip_prefix(from)).filter(|inner| inner.starts_with('/'));
    let rest = inner.or(rest.strip_prefix("./")).unwrap_or(rest);
    let files = if not.is_empty() && rest.ends_with('/') { "**" } else { "" };
    let mut builder = OverrideBuilder::new(from);
    let built = builder.add(&[not, rest, files].concat()).and_then(|builder| builder.build());
    built.map_err(|error| match error {
        ignore::Error::Glob { err, .. } => invalid(&err),
        other => invalid(&other.to_string()),
    })
}
