//! The folders on this machine in which tidegate keeps records: saved outputs, run logs and hosts' journals.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;

/// Where records are kept on this machine. The first folder that can be written takes new ones, and all are read.
#[derive(Clone, Debug)]
pub struct Home {
    roots: Arc<[Root]>,
}

#[derive(Clone, Debug)]
struct Root {
    path: PathBuf,
    /// Others can write beside it, so it is used only if it is ours alone.
    in_shared_place: bool,
}

/// A URL was given where a folder belongs.
#[derive(Debug, thiserror::Error)]
#[error("it must be a folder on this machine, and cannot be a URL such as {0}://")]
pub struct NotAFolder(String);

impl Default for Home {
    /// `$TIDEGATE_HOME` if that is set. Otherwise the user's cache folder and, where that cannot be written,
    /// a private folder under the temporary folder.
    fn default() -> Self {
        if let Some(named) = Self::named() {
            return Self::at(named);
        }
        let cache = etcetera::choose_base_strategy().ok().map(|base| base.cache_dir().join("tidegate"));
        let roots = cache.into_iter().map(|path| Root { path, in_shared_place: false }).collect();
        Self { roots }.or_under(&std::env::temp_dir())
    }
}

impl Home {
    /// `$TIDEGATE_HOME`, if it is set.
    pub fn named() -> Option<PathBuf> {
        std::env::var_os("TIDEGATE_HOME").filter(|home| !home.is_empty()).map(PathBuf::from)
    }

    /// This folder alone. Nothing is created until something is kept. Given a URL, it keeps nothing.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let path = folder.into();
        let root = Self::check(&path)
            .map(|()| Root { path: std::path::absolute(&path).unwrap_or(path), in_shared_place: false });
        Self { roots: root.into_iter().collect() }
    }

    /// Refuses a URL, which would otherwise become a local folder named `s3:`.
    pub fn check(folder: &Path) -> Result<(), NotAFolder> {
        let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c));
        match folder.to_string_lossy().trim_start().split_once(":/") {
            Some((scheme, _)) if is_scheme(scheme) => Err(NotAFolder(scheme.to_owned())),
            _ => Ok(()),
        }
    }

    /// These folders and, as a last resort, a private one under `temporary`, where others may write too.
    #[must_use]
    pub fn or_under(&self, temporary: &Path) -> Self {
        let path = temporary.join(format!("tidegate-{}", rustix::process::geteuid().as_raw()));
        let is_new = self.roots.iter().all(|root| root.path != path);
        let last = is_new.then_some(Root { path, in_shared_place: true });
        Self { roots: self.roots.iter().cloned().chain(last).collect() }
    }

    /// The folders that exist and can be trusted.
    pub fn roots(&self) -> impl Iterator<Item = PathBuf> {
        self.roots
            .iter()
            .filter(|root| root.path.is_dir() && root.check_owner().is_ok())
            .map(|root| root.path.clone())
    }

    /// Creates a private subfolder, in the first folder that can be written.
    pub fn subfolder(&self, name: &str) -> io::Result<PathBuf> {
        self.in_first_working(name, |root| Ok(root.join(name)))
    }

    /// Tries `attempt` on each folder in which the subfolder `name` can be written, until it succeeds.
    pub(crate) fn in_first_working<T>(
        &self,
        name: &str,
        attempt: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut result = Err(ErrorKind::NotFound.into());
        for root in self.roots.iter() {
            result = root.prepare(name).and_then(|()| attempt(&root.path));
            // A second folder is no way round the quota.
            if result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::QuotaExceeded) {
                break;
            }
        }
        result
    }
}

impl Root {
    fn check_owner(&self) -> io::Result<()> {
        let is_ours = |root: fs::Metadata| {
            root.is_dir() && root.uid() == rustix::process::geteuid().as_raw() && root.mode() & 0o077 == 0
        };
        match !self.in_shared_place || is_ours(fs::symlink_metadata(&self.path)?) {
            true => Ok(()),
            false => Err(io::Error::new(ErrorKind::PermissionDenied, "it is not a private folder of ours")),
        }
    }

    fn prepare(&self, name: &str) -> io::Result<()> {
        let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        create(&self.path)?;
        self.check_owner()?;
        let folder = self.path.join(name);
        create(&folder)?;
        Ok(rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK)?)
    }
}
