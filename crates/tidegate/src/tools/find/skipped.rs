//! What a walk did not look into, so that "no matches" is never said of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::Grouped;
use crate::locking::lock;
use crate::tools::error::brief;
use crate::tools::files::display::visible;

/// The paths that are named for each reason.
pub(super) const NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Unreadable,
    Secret,
    Link,
    Binary,
    Ignored,
}

/// For each reason, the number of paths and the first few.
#[derive(Default)]
pub(super) struct Skipped(Mutex<BTreeMap<Reason, (u64, BTreeSet<String>)>>);

impl Skipped {
    pub fn add(&self, reason: Reason, path: String) {
        let mut all = lock(&self.0);
        let (count, first) = all.entry(reason).or_default();
        *count += 1;
        first.insert(path);
        if first.len() > NAMED {
            first.pop_last();
        }
    }

    /// A line that says so, or nothing. Binary files are expected to be skipped, and are named only if nothing was found.
    pub fn line(&self, found: bool) -> String {
        let part = |(reason, (count, first)): (&Reason, &(u64, BTreeSet<String>))| {
            let what = match reason {
                Reason::Unreadable => Grouped(*count).of("unreadable path"),
                Reason::Secret => Grouped(*count).of("file") + " of secrets",
                Reason::Link => Grouped(*count).of("link"),
                Reason::Binary if found => return None,
                Reason::Binary => Grouped(*count).of("binary file"),
                Reason::Ignored => "ignored paths".to_owned(),
            };
            let mut names: Vec<_> = first.iter().map(|path| brief(&visible(path.as_bytes()))).collect();
            names.extend((*count > NAMED as u64).then(|| "…".to_owned()));
            Some(format!("{what} ({})", names.join(", ")))
        };
        let all = lock(&self.0);
        let parts: Vec<_> = all.iter().filter_map(part).collect();
        let can_be_named = all.keys().any(|reason| *reason >= Reason::Link) && !found;
        let advice = if can_be_named { "; to look into one, give it as path" } else { "" };
        if parts.is_empty() {
            String::new()
        } else {
            format!("[tidegate skipped {}{advice}]\n", parts.join(", "))
        }
    }
}
