//! What a walk takes in: the ignore files that count, the call's glob, and never the store.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder};

use super::skipped::{NAMED, Reason, Skipped};
use crate::tools::Context;
use crate::tools::error::{ToolError, brief, quoted};
use crate::tools::files::Place;

/// The entries, from the top down, among which ignored ones are looked for. That must not double a search's time.
const SAMPLED_ENTRIES: usize = 2000;

pub(super) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

pub(super) struct Filter {
    pub start: Place,
    in_repository: bool,
    /// Outside a repository, the ignore files between the start and the base, the nearest first.
    above: Vec<Gitignore>,
    /// A glob with a slash may be meant from the folder that is walked, or from the base, as results are shown.
    globs: Option<[Override; 2]>,
    /// The start as it was asked for, if that is a link.
    asked: Option<PathBuf>,
    /// An agent may recall only what it was shown, so no walk gives away the ids of saved outputs.
    stores: Vec<PathBuf>,
    /// The paths that the call names, if there are several. Each has its own turn, so no other walk enters it.
    named: Arc<HashSet<PathBuf>>,
}

impl Filter {
    pub fn new(
        context: &Context,
        start: &Place,
        glob: Option<&str>,
        named: Arc<HashSet<PathBuf>>,
    ) -> Result<Self, ToolError> {
        let base = context.roots.base();
        // In a repository, its top bounds the ignore files that count. Elsewhere the base does: one further up,
        // such as a `*` in the home folder, is not about this project.
        let in_repository = start.real.ancestors().any(|folder| folder.join(".git").exists());
        let above =
            start.real.ancestors().skip(1).take_while(|folder| !in_repository && folder.starts_with(base));
        let rules = |folder: &Path| {
            [".rgignore", ".ignore", ".gitignore"].map(|name| Gitignore::new(folder.join(name)).0)
        };
        let stores: Vec<_> = context
            .gate
            .store()
            .storage()
            .folders()
            .into_iter()
            .filter_map(|root| root.canonicalize().ok())
            .collect();
        Ok(Self {
            start: start.clone(),
            in_repository,
            above: above.flat_map(rules).collect(),
            globs: glob
                .map(|glob| Ok::<_, ToolError>([globs(glob, &start.real)?, globs(glob, base)?]))
                .transpose()?,
            asked: Some(base.join(&start.shown)).filter(|asked| *asked != start.real),
            stores,
            named,
        })
    }

    /// A walker that honours the ignore files. Its entries must pass [`Filter::admits`] too.
    pub fn walker(&self) -> WalkBuilder {
        let mut builder = WalkBuilder::new(&self.start.real);
        // Hidden files such as CI settings are part of a project.
        builder.hidden(false).add_custom_ignore_filename(".rgignore");
        builder.require_git(self.in_repository).parents(self.in_repository);
        builder
    }

    /// A link passes whatever the glob says, since it may lead to files that match.
    pub fn admits(&self, entry: &DirEntry) -> bool {
        let (path, is_dir) = (entry.path(), is_folder(entry));
        self.matches_glob(path, is_dir || entry.path_is_symlink())
            && !self.is_ignored_above(path, is_dir)
            && !self.is_internal(path)
            && !self.named.contains(path)
    }

    /// Unlike ripgrep's globs, ours only narrow: they bring back no ignored file.
    pub fn matches_glob(&self, path: &Path, is_dir: bool) -> bool {
        let Some([from_start, from_base]) = &self.globs else { return true };
        let shown =
            self.asked.as_ref().and_then(|asked| Some(asked.join(path.strip_prefix(&self.start.real).ok()?)));
        let by_start = !from_start.matched(path, is_dir).is_ignore();
        let by_base = !from_base.matched(shown.as_deref().unwrap_or(path), is_dir).is_ignore();
        if from_start.num_ignores() > 0 { by_start && by_base } else { by_start || by_base }
    }

    fn is_ignored_above(&self, path: &Path, is_dir: bool) -> bool {
        let mut rulings = self.above.iter().map(|file| file.matched(path, is_dir));
        rulings.find(|ruling| !ruling.is_none()).is_some_and(|ruling| ruling.is_ignore())
    }

    fn is_internal(&self, path: &Path) -> bool {
        let is_id = |path: &Path| path.file_stem().and_then(|name| name.to_str()).is_some_and(crate::is_id);
        let is = |folders: &[PathBuf], path: &Path| folders.iter().any(|folder| folder.as_os_str() == path);
        path.file_name().is_some_and(|own| [".git", ".hg", ".svn", ".jj"].iter().any(|name| own == *name))
            || is(&self.stores, path)
            || path.parent().is_some_and(|folder| is(&self.stores, folder) && is_id(path))
    }

    /// Names the topmost ignored paths, of which the walker tells nothing.
    pub fn name_ignored(&self, skipped: &Skipped) {
        let Some(mut rules) = self.walker().build_matchers().pop() else { return };
        let (mut folders, mut seen, mut found) = (VecDeque::from([PathBuf::new()]), 0, 0);
        while found <= NAMED
            && let Some(folder) = folders.pop_front()
        {
            let entries = self.start.real.join(&folder).read_dir().into_iter().flatten().flatten();
            for entry in entries {
                let (path, is_dir) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                seen += 1;
                if seen > SAMPLED_ENTRIES {
                    let any = if found == 0 { "if there are any" } else { "maybe more" };
                    return skipped.add(Reason::Ignored, format!("…{any}"));
                }
                if self.is_internal(&path) || self.named.contains(&path) || !self.matches_glob(&path, is_dir)
                {
                    continue;
                }
                let inner = folder.join(entry.file_name());
                if rules.matched(&inner, is_dir).is_ignore() || self.is_ignored_above(&path, is_dir) {
                    skipped.add(Reason::Ignored, self.start.show(&path) + if is_dir { "/" } else { "" });
                    found += 1;
                } else if is_dir {
                    folders.push_back(inner);
                }
            }
        }
    }
}

fn globs(glob: &str, from: &Path) -> Result<Override, ToolError> {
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
    // Brackets are a class of characters, and also part of names such as `app/[locale]`. Both readings count.
    let as_typed = [not, rest, files].concat();
    let literal = as_typed.replace('[', "\\[").replace(']', "\\]");
    let has_pair = rest.contains('[') && rest.contains(']') && !rest.contains('\\');
    let as_name = has_pair && builder.add(&literal).is_ok();
    let built = builder.add(&as_typed).map(drop).or_else(|error| if as_name { Ok(()) } else { Err(error) });
    let built = built.and_then(|()| builder.build());
    built.map_err(|error| match error {
        ignore::Error::Glob { err, .. } => invalid(&err),
        other => invalid(&other.to_string()),
    })
}
