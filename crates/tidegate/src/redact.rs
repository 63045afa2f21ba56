//! Striking keys from a stream before it is captured or saved, so that no cut and no recall can show part of one.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use memchr::memmem;

use crate::clean;

/// What stands in a key's place.
pub(crate) const STRUCK: &str = "[tidegate hid a key]";
/// Room for the colour codes that a program such as `grep` puts inside a key.
const ESCAPES: usize = 256;

/// The variables in which model providers' keys are usually kept, and ours that may hold a database's password.
pub const KEY_VARIABLES: [&str; 8] = [
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "TIDEGATE_ACCOUNTS",
];

/// Whether `text` can be a key. Striking a local server's `placeholder`, or a path, would garble ordinary text.
pub fn is_key(text: &str) -> bool {
    let distinct = text.len() >= 16 || (text.len() >= 8 && text.contains(|c: char| !c.is_ascii_alphabetic()));
    distinct && !text.starts_with('/') && !text.contains(char::is_whitespace)
}

/// The keys that no result may hold, longest first.
#[derive(Clone, Default)]
pub(crate) struct Keys(Arc<Vec<String>>);

impl Keys {
    pub fn add(&mut self, key: &str) {
        if is_key(key) && !self.0.iter().any(|known| known == key) {
            let keys = Arc::make_mut(&mut self.0);
            keys.push(key.to_owned());
            keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        }
    }

    /// Nothing if there are no keys to strike.
    pub fn redactor(&self) -> Option<Redactor> {
        (!self.0.is_empty()).then(|| Redactor { keys: self.clone(), held: Vec::new() })
    }

    pub fn strike<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        for key in self.0.iter() {
            if let Some(struck) = replaced(&bytes, key) {
                bytes = struck.into();
            }
            // Cleaning would join the parts of a key that colour codes divide.
            if memchr::memchr(0x1b, &bytes).is_some()
                && let Some(struck) = replaced(clean(&bytes).as_bytes(), key)
            {
                bytes = struck.into();
            }
        }
        bytes
    }
}

fn replaced(bytes: &[u8], key: &str) -> Option<Vec<u8>> {
    let (mut struck, mut copied) = (Vec::new(), 0);
    for at in memmem::find_iter(bytes, key) {
        struck.extend_from_slice(&bytes[copied..at]);
        struck.extend_from_slice(STRUCK.as_bytes());
        copied = at + key.len();
    }
    (copied > 0).then(|| [&struck, &bytes[copied..]].concat())
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} keys", self.0.len())
    }
}

/// Strikes keys from a stream that comes in pieces.
pub(crate) struct Redactor {
    keys: Keys,
    /// The last word so far, which may be the start of a key.
    held: Vec<u8>,
}

impl Redactor {
    pub fn push(&mut self, bytes: &[u8], pass: impl FnOnce(&[u8])) {
        self.held.extend_from_slice(bytes);
        if let Cow::Owned(struck) = self.keys.strike(&self.held) {
            self.held = struck;
        }
        let last_word = self.held.iter().rev().take(self.keys.0[0].len() + ESCAPES);
        let safe = self.held.len() - last_word.take_while(|byte| !byte.is_ascii_whitespace()).count();
        pass(&self.held[..safe]);
        self.held.drain(..safe);
    }

    /// What has not been passed on yet. At the end of the stream it is safe to show.
    pub fn held(&self) -> &[u8] {
        &self.held
    }
}
