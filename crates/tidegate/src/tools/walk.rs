//! Visits the files under a path as ripgrep does: on all cores, honouring ignore files, following no links.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ignore::{DirEntry, Walk, WalkState};

use super::error::{ToolError, brief};
use super::filter::{self, is_folder};
use super::roots::Place;
use super::{Context, lock};
use crate::Grouped;

/// A tree below both of these is done before threads would have started and stopped.
const FEW_ENTRIES: usize = 200;
const FEW_BYTES: u64 = 4 << 20;
/// The parallel walker holds all entries of a folder at once. One that takes this many bytes, for some ten
/// thousand names, is left to the streaming walker.
const WIDE_FOLDER: u64 = 512 << 10;
const BATCH: usize = 64;
const MOST_THREADS: usize = 12;

type Entry = Result<DirEntry, ignore::Error>;

/// The paths that a walk could not look at.
#[derive(Default)]
pub(super) struct Skipped(Mutex<(u64, String)>);

impl Skipped {
    pub fn add(&self, reason: String) {
        let (count, first) = &mut *lock(&self.0);
        if *count == 0 || reason < *first {
            *first = reason;
        }
        *count += 1;
    }

    /// A line that says so, or nothing.
    pub fn line(&self) -> String {
        match &*lock(&self.0) {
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
    visitor: impl Fn() -> V + Sync,
) -> Result<(), ToolError> {
    let most = context.gate.limits().max_files as u64;
    let kept = &AtomicU64::new(0);
    let (mut builder, wanted) = filter::builder(context, start, glob)?;
    let step = |visit: &mut V, entry: Entry| {
        match entry {
            Ok(entry) if is_folder(&entry) => {}
            Ok(entry) if visit(&entry) && kept.fetch_add(1, Relaxed) >= most => return WalkState::Quit,
            Err(error) if error.is_io() => skipped.add(unreadable(context, &error)),
            _ => {}
        }
        if context.cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
    };
    let first: Vec<_> = builder.filter_entry(wanted.clone()).build().take(FEW_ENTRIES).collect();
    let size = |entry: &DirEntry| entry.metadata().map_or(0, |metadata| metadata.len());
    if first.len() < FEW_ENTRIES && first.iter().flatten().map(size).sum::<u64>() < FEW_BYTES {
        let mut visit = visitor();
        first.into_iter().find_map(|entry| (step(&mut visit, entry) == WalkState::Quit).then_some(()));
    } else {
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
            builder.build_parallel().run(|| {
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

/// Shares the entries of one walker among threads.
fn stream<V>(
    walker: Walk,
    visitor: &(impl Fn() -> V + Sync),
    step: impl Fn(&mut V, Entry) -> WalkState + Sync,
) {
    let walker = Mutex::new(walker.fuse());
    let batch =
        || Some(lock(&walker).by_ref().take(BATCH).collect::<Vec<_>>()).filter(|batch| !batch.is_empty());
    let work = || {
        let mut visit = visitor();
        std::iter::from_fn(batch).flatten().any(|entry| step(&mut visit, entry) == WalkState::Quit)
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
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
