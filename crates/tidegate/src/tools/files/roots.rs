//! The folders that file tools may touch.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use unicode_normalization::UnicodeNormalization;

use super::lookalike::{difference, skeleton};
use crate::tools::error::{ToolError, quoted};

/// The entries of a folder that are compared with a name that is not there.
const COMPARED_NAMES: usize = 50_000;

/// The folders that file tools may touch, and the one from which relative paths start.
///
/// A path is resolved, links included, and must then lie in a root. It is opened through a handle on that
/// root, so a link that is swapped in meanwhile cannot lead out either. Commands are not confined.
#[derive(Clone, Debug)]
pub struct Roots {
    base: Arc<Path>,
    roots: Vec<Arc<Root>>,
    /// Those of the roots in which no tool may write.
    read_only: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Root {
    path: PathBuf,
    pub dir: Dir,
}

/// A folder cannot serve as a root.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as a root folder: {cause}", path.display())]
pub struct RootError {
    path: PathBuf,
    cause: io::Error,
}

impl Root {
    fn new(path: &Path) -> Result<Arc<Self>, RootError> {
        let open = || {
            let path = path.canonicalize()?;
            Ok(Arc::new(Self { dir: Dir::open_ambient_dir(&path, cap_std::ambient_authority())?, path }))
        };
        open().map_err(|cause| RootError { path: path.to_owned(), cause })
    }

    /// `real`, which lies in this root, as its handle takes it.
    pub fn inner<'a>(&self, real: &'a Path) -> &'a Path {
        Some(real.strip_prefix(&self.path).unwrap_or(real))
            .filter(|inner| !inner.as_os_str().is_empty())
            .unwrap_or(Path::new("."))
    }

    /// Opens `real` for reading, without waiting even if it has become a FIFO.
    pub fn open(&self, real: &Path) -> io::Result<File> {
        self.open_with(real, false)
    }

    fn open_with(&self, real: &Path, write: bool) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(write).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        Ok(self.dir.open_with(self.inner(real), &options)?.into_std())
    }
}

impl Roots {
    /// Confines tools to `folder`, from which relative paths start.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self, RootError> {
        let root = Root::new(folder.as_ref())?;
        Ok(Self { base: root.path.as_path().into(), roots: vec![root], read_only: Vec::new() })
    }

    /// Admits `folder` too. With `/`, nothing is out of reach.
    pub fn and(mut self, folder: impl AsRef<Path>) -> Result<Self, RootError> {
        self.roots.push(Root::new(folder.as_ref())?);
        Ok(self)
    }

    /// Admits `folder` for reading only. It may lie inside another root, or hold one: the nearest root decides.
    pub fn and_read_only(mut self, folder: impl AsRef<Path>) -> Result<Self, RootError> {
        let root = Root::new(folder.as_ref())?;
        self.read_only.push(root.path.clone());
        self.roots.push(root);
        Ok(self)
    }

    /// The canonical paths of the roots.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(|root| root.path.as_path())
    }

    /// Whether the canonical path `real` lies in a root that is not read-only.
    pub fn may_write(&self, real: &Path) -> bool {
        let nearest = self
            .folders()
            .filter(|folder| real.starts_with(folder))
            .max_by_key(|folder| folder.as_os_str().len());
        nearest.is_some_and(|nearest| self.read_only.iter().all(|folder| folder != nearest))
    }

    /// The canonical folder from which relative paths start.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The canonical form of `path`, which need not exist yet; `None` if it leads outside the roots.
    pub fn resolve(&self, path: &str) -> Option<PathBuf> {
        self.place(path).ok().map(|place| place.real)
    }

    pub(crate) fn place(&self, path: &str) -> Result<Place, ToolError> {
        if path.len() >= libc::PATH_MAX as usize || path.contains('\0') {
            return Err(ToolError::new(format!("{} is not a valid path", quoted(path))));
        }
        // Otherwise `write` would make a folder of that name, which is a danger to whoever removes it.
        if path.starts_with("~/") && !self.base.join("~").exists() {
            return Err(ToolError::new(format!(
                "~ is not expanded in {}; give the path in full",
                quoted(path)
            )));
        }
        let (real, fault) = follow(&self.base.join(path));
        let Some(root) = self.roots.iter().find(|root| real.starts_with(&root.path)) else {
            let roots: Vec<_> = self.roots.iter().map(|root| root.path.to_string_lossy()).collect();
            let (path, roots) = (quoted(path), roots.join(" or "));
            return Err(ToolError::new(format!("{path} leads outside the root; use a path in {roots}")));
        };
        match fault {
            Some(error) => Err(ToolError::io(path, &error)),
            None => {
                // Without `..`, the path as it was asked for names the same file, also through a link.
                let asked: PathBuf = self.base.join(path).components().collect();
                let climbs = asked.components().any(|part| part == Component::ParentDir);
                Ok(Place { shown: self.show(if climbs { &real } else { &asked }), root: root.clone(), real })
            }
        }
    }

    /// The canonical path `real` as a model should pass it back: from the base, if it lies under that.
    pub fn show(&self, real: &Path) -> String {
        match real.strip_prefix(&self.base).unwrap_or(real).to_string_lossy() {
            shown if shown.is_empty() => ".".to_owned(),
            shown => shown.into_owned(),
        }
    }
}

/// Resolves `path` as far as it exists and appends the rest. With a fault, gives how far it got: whether a
/// path outside the roots exists is then not told either.
fn follow(path: &Path) -> (PathBuf, Option<io::Error>) {
    let mut path = path.to_owned();
    // As many dangling links in a row as Linux follows.
    for _ in 0..40 {
        let fault = match path.canonicalize() {
            Ok(real) => return (real, None),
            Err(fault) => fault,
        };
        let existing = path.ancestors().skip(1).find_map(|start| Some((start.canonicalize().ok()?, start)));
        let Some((real, start)) = existing else { return (path, Some(fault)) };
        let mut rest = path.strip_prefix(start).unwrap_or(&path).components();
        let next = real.join(rest.next().unwrap_or(Component::CurDir));
        match next.read_link() {
            Ok(target) => path = real.join(target).components().chain(rest).collect(),
            Err(_) if fault.kind() != ErrorKind::NotFound => return (real, Some(fault)),
            Err(_) if rest.clone().any(|part| part == Component::ParentDir) => return (real, Some(fault)),
            Err(_) => return (next.components().chain(rest).collect(), None),
        }
    }
    let real = path.ancestors().find_map(|start| start.canonicalize().ok()).unwrap_or_default();
    (real, Some(rustix::io::Errno::LOOP.into()))
}

/// A path that lies in a root.
#[derive(Clone)]
pub(crate) struct Place {
    pub root: Arc<Root>,
    pub real: PathBuf,
    /// As results name it.
    pub shown: String,
}

impl Place {
    pub fn error(&self, error: io::Error) -> ToolError {
        match (error.kind() == ErrorKind::NotFound).then(|| self.near_miss()).flatten() {
            Some(near_miss) => {
                ToolError::new(format!("{} does not exist, but {near_miss}", quoted(&self.shown)))
            }
            None => ToolError::io(&self.shown, &error),
        }
    }

    /// A name that looks like the first missing part of this path, and how it differs.
    fn near_miss(&self) -> Option<String> {
        let missing = self.real.ancestors().take_while(|path| !path.exists()).last()?;
        let asked = missing.file_name()?.to_str()?;
        let (wanted, entries) =
            (skeleton(asked), self.root.dir.read_dir(self.root.inner(missing.parent()?)).ok()?);
        let names =
            entries.take(COMPARED_NAMES).filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let real = names.filter(|name| name != asked && skeleton(name) == wanted).min()?;
        // Accents that are only composed differently look the same in a message.
        let how = difference(&real, asked)
            .filter(|_| !real.nfc().eq(asked.nfc()))
            .map(|how| format!(": it has {how}"))
            .unwrap_or_default();
        Some(format!("{} does{how}", quoted(&self.shown.replacen(asked, &real, 1))))
    }

    /// How results name `real`, which lies in or under this place.
    pub fn show(&self, real: &Path) -> String {
        match real.strip_prefix(&self.real).unwrap_or(real).to_string_lossy() {
            rest if rest.is_empty() => self.shown.clone(),
            rest if self.shown == "." => rest.into_owned(),
            rest => format!("{}/{rest}", self.shown.trim_end_matches('/')),
        }
    }

    pub fn metadata(&self) -> io::Result<cap_std::fs::Metadata> {
        self.root.dir.metadata(self.root.inner(&self.real))
    }

    /// Opens a regular file. Anything else is refused unopened, since opening a device can have effects.
    pub fn open(&self) -> Result<(File, std::fs::Metadata), ToolError> {
        self.open_with(false)
    }

    pub fn open_to_write(&self) -> Result<File, ToolError> {
        Ok(self.open_with(true)?.0)
    }

    fn open_with(&self, write: bool) -> Result<(File, std::fs::Metadata), ToolError> {
        let kind = self.metadata().map_err(|error| self.error(error))?.file_type();
        if kind.is_dir() {
            return Err(ToolError::new(format!("{} is a folder; use list", quoted(&self.shown))));
        }
        if kind.is_file() {
            let file = self.root.open_with(&self.real, write).map_err(|error| self.error(error))?;
            let metadata = file.metadata().map_err(|error| self.error(error))?;
            if metadata.is_file() {
                return Ok((file, metadata));
            }
        }
        let path = quoted(&self.shown);
        Err(ToolError::new(format!("{path} is a FIFO, socket or device; use a regular file")))
    }
}
