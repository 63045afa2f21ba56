//! Which worker of a tree may write which file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// A file is another worker's. It displays as the model sees it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{} is claimed by worker {holder} until that worker ends. You can read it. Write a different file, or \
     put the change in your report for your parent to make.",
    path.display()
)]
pub struct Claimed {
    /// The file.
    pub path: PathBuf,
    /// The worker that holds it.
    pub holder: String,
}

/// Write claims, by file. A folder is never claimed, and nothing here concerns reading.
///
/// Workers are named by their place in the tree: `1.2` is a child of `1`. A worker may write what its
/// ancestors hold, since they are waiting for it. Paths are compared as given, so resolve them first.
///
/// ```
/// let mut claims = tidegate_core::Claims::default();
/// claims.claim("1.1", "out/a.rs")?;
/// claims.claim("1.2", "out/b.rs")?;
/// assert_eq!(claims.claim("1.2", "out/a.rs").unwrap_err().holder, "1.1");
/// claims.release("1.1");
/// claims.claim("1.2", "out/a.rs")?;
/// # Ok::<(), tidegate_core::Claimed>(())
/// ```
#[derive(Debug, Default)]
pub struct Claims {
    /// Each file's holders, every one a descendant of the one before.
    files: HashMap<PathBuf, Vec<String>>,
}

impl Claims {
    /// Claims `path` for `worker`, and says whether the claim is new.
    pub fn claim(&mut self, worker: &str, path: impl AsRef<Path>) -> Result<bool, Claimed> {
        let path = path.as_ref();
        let holders = self.files.entry(path.to_owned()).or_default();
        match holders.last() {
            Some(holder) if holder == worker => Ok(false),
            Some(holder) if !descends(worker, holder) => {
                Err(Claimed { path: path.to_owned(), holder: holder.clone() })
            }
            _ => {
                holders.push(worker.to_owned());
                Ok(true)
            }
        }
    }

    /// Ends one claim, as when the write that it was taken for has failed.
    pub fn withdraw(&mut self, worker: &str, path: impl AsRef<Path>) {
        if let Some(holders) = self.files.get_mut(path.as_ref()) {
            holders.retain(|holder| holder != worker);
        }
    }

    /// Ends every claim of `worker` and of its descendants.
    pub fn release(&mut self, worker: &str) {
        self.files.retain(|_, holders| {
            holders.retain(|holder| holder != worker && !descends(holder, worker));
            !holders.is_empty()
        });
    }
}

fn descends(worker: &str, ancestor: &str) -> bool {
    worker.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_borrows_its_parents_file_and_gives_it_back() {
        let mut claims = Claims::default();
        claims.claim("1.1", "a").unwrap();
        assert!(claims.claim("1.10", "a").is_err());
        claims.claim("1.1.1", "a").unwrap();
        assert_eq!(claims.claim("1.1.2", "a").unwrap_err().holder, "1.1.1");
        claims.release("1.1.1");
        insta::assert_snapshot!(claims.claim("1.2", "a").unwrap_err(), @"a is claimed by worker 1.1 until that worker ends. You can read it. Write a different file, or put the change in your report for your parent to make.");
    }

    #[test]
    fn a_withdrawn_claim_leaves_the_others() {
        let mut claims = Claims::default();
        assert_eq!(claims.claim("1.1", "a"), Ok(true));
        assert_eq!(claims.claim("1.1", "a"), Ok(false));
        claims.claim("1.1", "b").unwrap();
        claims.withdraw("1.1", "a");
        assert!(claims.claim("1.2", "a").is_ok() && claims.claim("1.2", "b").is_err());
    }
}
