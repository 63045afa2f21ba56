//! Visits the files under a path as ripgrep does: on all cores, honouring ignore files, following no links.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ignore::{DirEntry, Walk, WalkState};

use super::filter::{Filter, is_folder};
use super::skipped::{Reason, Skipped};
use crate::Grouped;
use crate::locking::lock;
use crate::tools::error::ToolError;
use crate::tools::{Context, threads};

/// A tree below both of these is done before threads would have started and stopped.
const FEW_ENTRIES: usize = 200;
const FEW_BYTES: u64 = 4 << 20;
/// The parallel walker holds all entries of a folder at once. One that takes this many bytes, for some ten
/// thousand names, is left to the streaming walker.
const WIDE_FOLDER: u64 = 512 << 10;
const BATCH: usize = 64;
pub(super) const MOST_THREADS: usize = 12;

type Entry = Result<DirEntry, ignore::Error>;

/// Calls a visitor from `visitor`, one for each thread, on all but the folders. It tells whether it kept the entry.
/// `kept` counts those, for all the walks of one call.
pub(crate) fn walk<V: FnMut(&DirEntry) -> bool + Send>(
    context: &Context,
    filter: &Arc<Filter>,
    skipped: &Skipped,
    kept: &AtomicU64,
    visitor: impl Fn() -> V + Sync,
) -> Result<(), ToolError> {
    let most = context.gate.limits().max_files as u64;
    let (mut builder, start, shared) = (filter.walker(), &filter.start, filter.clone());
    let wanted = move |entry: &DirEntry| shared.admits(entry);
    let step = |visit: &mut V, entry: Entry| {
        match entry {
            Ok(entry) if is_folder(&entry) => {}
            Ok(entry) if entry.path_is_symlink() && !filter.matches_glob(entry.path(), false) => {
                entry.path().is_dir().then(|| skipped.add(Reason::Link, start.show(entry.path())));
            }
            Ok(entry) if visit(&entry) && kept.fetch_add(1, Relaxed) >= most => return WalkState::Quit,
            Err(error) if error.is_io() => skipped.add(Reason::Unreadable, unreadable(filter, &error)),
            _ => {}
        }
        if context.cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
    };
    let first: Vec<_> = builder.filter_entry(wanted.clone()).build().take(FEW_ENTRIES).collect();
    let size = |entry: &DirEntry| entry.metadata().map_or(0, |metadata| metadata.len());
    if first.len() < FEW_ENTRIES && first.iter().flatten().map(size).sum::<u64>() < FEW_BYTES {
        let mut visit = visitor();
        first.into_iter().find_map(|entry| (step(&mut visit, entry) == WalkState::Quit).then_some(()));
    } else if let threads @ 2.. = threads::granted(MOST_THREADS) {
        let wide = Arc::new(Mutex::new(Vec::new()));
        let found = wide.clone();
        let set_aside = move |folder: &Path| {
            let is_wide = folder.metadata().is_ok_and(|folder| folder.len() >= WIDE_FOLDER);
            is_wide.then(|| lock(&found).push(folder.to_owned())).is_some()
        };
        if !set_aside(&start.real) {
            let wanted = wanted.clone();
            builder
                .filter_entry(move |entry| wanted(entry) && !(is_folder(entry) && set_aside(entry.path())));
            builder.threads(threads).build_parallel().run(|| {
                let mut visit = visitor();
                Box::new(move |entry| step(&mut visit, entry))
            });
        }
        let wide = std::mem::take(&mut *lock(&wide));
        if !wide.is_empty() {
            // From the start again, for the ignore files on the way.
            let leads =
                move |path: &Path| wide.iter().any(|wide| path.starts_with(wide) || wide.starts_with(path));
            builder.filter_entry(move |entry| leads(entry.path()) && wanted(entry));
            stream(builder.build(), &visitor, step);
        }
    } else {
        stream(builder.build(), &visitor, step);
    }
    check(context, kept)
}

/// Whether a call that has kept so many files may go on.
pub(super) fn check(context: &Context, kept: &AtomicU64) -> Result<(), ToolError> {
    if context.cancel.is_cancelled() {
        return Err(ToolError::cancelled());
    }
    let most = context.gate.limits().max_files as u64;
    if kept.load(Relaxed) > most {
        let most = Grouped(most);
        return Err(ToolError::new(format!("over {most} files were found (max_files); narrow path or glob")));
    }
    Ok(())
}

/// Shares the entries of one walker among threads.
fn stream<V>(
    walker: Walk,
    visitor: &(impl Fn() -> V + Sync),
    step: impl Fn(&mut V, Entry) -> WalkState + Sync,
) {
    let walker = Mutex::new(walker.fuse());
    let batch =
        || Some(lock(&walker).by_ref().take(BATCH).collect::<Vec<_>>()).filter(|batch| !batch.is_empty());
    threads::on_all_cores(MOST_THREADS, || {
        let mut visit = visitor();
        std::iter::from_fn(batch).flatten().any(|entry| step(&mut visit, entry) == WalkState::Quit);
    });
}

/// The path as results show it, and the cause.
fn unreadable(filter: &Filter, error: &ignore::Error) -> String {
    match (error, error.io_error()) {
        (ignore::Error::WithDepth { err, .. }, _) => unreadable(filter, err),
        (ignore::Error::WithPath { path, .. }, Some(cause)) => {
            format!("{}: {}", filter.start.show(path), cause.kind())
        }
        _ => error.to_string(),
    }
}
