//! Where saved outputs go.

use std::fmt;

use crate::Setting;

/// The value of the setting `store`.
///
/// ```
/// use tidegate_core::{Limits, StoreAddress};
///
/// let mut limits = Limits::default();
/// limits.set("store", "s3://agents/team/")?;
/// assert_eq!(limits.store.to_string(), "s3://agents/team");
/// # Ok::<(), tidegate_core::LimitError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreAddress {
    /// A folder on this machine.
    #[default]
    Local,
    /// A bucket of an S3-compatible service, with a copy on this machine.
    #[non_exhaustive]
    S3 {
        /// Its name.
        bucket: String,
        /// The folder in it, with no slash at either end. It may be empty.
        prefix: String,
    },
}

impl StoreAddress {
    /// Whether other machines can recall what is saved there.
    pub fn is_shared(&self) -> bool {
        *self != Self::Local
    }
}

/// S3 allows a key 1,024 bytes, and our own names need some of them.
const LONGEST_PREFIX: usize = 900;

impl Setting for StoreAddress {
    const FORM: &'static str = "local or s3://bucket/prefix, with keys in the AWS_ variables \
        (TIDEGATE_HOME names the local folder)";

    fn read(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("local") {
            return Some(Self::Local);
        }
        let (_, place) = text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let folders: Vec<_> = prefix.split('/').filter(|folder| !folder.is_empty()).collect();
        // An `@` or a `?` would be someone's attempt to give keys or options, which must not become a name.
        let is_name = |folder: &&str| {
            !matches!(*folder, "." | "..") && !folder.contains(|c: char| c.is_control() || "@?#".contains(c))
        };
        let is_bucket = bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bucket.len() <= 255
            && bucket.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        (is_bucket && prefix.len() <= LONGEST_PREFIX && folders.iter().all(is_name))
            .then(|| Self::S3 { bucket: bucket.to_owned(), prefix: folders.join("/") })
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("local"),
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(f, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Limits;

    #[test]
    fn an_address_is_tidied_or_refused_without_its_keys() {
        let mut limits = Limits::default();
        for (given, tidy) in
            [(" S3://b//Team/x/ ", "s3://b/Team/x"), ("s3://b/", "s3://b"), ("LOCAL", "local")]
        {
            limits.set("store", given).unwrap();
            assert_eq!(limits.store.to_string(), tidy);
        }
        let bad =
            ["s3://", "s3:/b", "gs://b", "/tmp", "s3://b/../c", "s3://id:se/cret@b/p", "s3://b/p?key=secret"];
        for given in bad {
            let error = limits.set("store", given).unwrap_err().to_string();
            assert!(error.contains("s3://bucket/prefix") && !error.contains("cret"), "{error}");
        }
    }
}
