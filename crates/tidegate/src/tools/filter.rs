//! What a walk takes in: the ignore files that count, the call's glob, and never the store.

use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder};

use super::Context;
use super::error::{ToolError, brief, quoted};
use super::roots::Place;
use crate::store::OUTPUTS;

pub(super) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// A walker from `start`, and the test that its entries must pass beside its own.
pub(super) fn builder(
    context: &Context,
    start: &Place,
    glob: Option<&str>,
) -> Result<(WalkBuilder, impl Fn(&DirEntry) -> bool + Clone + Send + Sync + use<>), ToolError> {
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

    let wanted = move |entry: &DirEntry| {
        let (path, is_dir) = (entry.path(), is_folder(entry));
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
    };
    Ok((builder, wanted))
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
