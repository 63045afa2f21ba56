//! Replaces a file in one step, keeping what a model cannot see: its encoding, line endings, mode and owner.

use std::fs::Metadata;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::sync::{Mutex, MutexGuard};

use cap_std::fs::{OpenOptions, OpenOptionsExt};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::roots::Place;

/// How a file stores its text, as its byte-order mark says.
#[derive(Clone, Copy)]
pub(super) struct Form {
    encoding: &'static Encoding,
    /// The length of the mark.
    pub bom: usize,
}

impl Form {
    pub fn of(start: &[u8]) -> Self {
        let (encoding, bom) = Encoding::for_bom(start).unwrap_or((UTF_8, 0));
        Self { encoding, bom }
    }

    pub fn name(self) -> &'static str {
        self.encoding.name()
    }

    /// The bytes of one code unit.
    pub fn unit(self) -> usize {
        if self.encoding == UTF_8 { 1 } else { 2 }
    }

    /// encoding_rs has no encoder for UTF-16.
    pub fn encode(self, text: &str) -> Vec<u8> {
        match self.encoding {
            utf16 if utf16 == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            utf16 if utf16 == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.as_bytes().to_vec(),
        }
    }

    /// Where `text` stands in `bytes`. Matches do not overlap.
    pub fn find<'a>(self, bytes: &'a [u8], text: &str) -> impl Iterator<Item = usize> + use<'a> {
        let finder = memchr::memmem::Finder::new(&self.encode(text)).into_owned();
        let mut from = 0;
        std::iter::from_fn(move || {
            loop {
                let at = from + finder.find(bytes.get(from..)?)?;
                let aligned = at.is_multiple_of(self.unit());
                from = at + if aligned { finder.needle().len().max(1) } else { 1 };
                if aligned {
                    return Some(at);
                }
            }
        })
    }
}

/// Held from reading a file to replacing it, so that calls that run side by side lose no change.
pub(super) fn exclusive(place: &Place) -> MutexGuard<'static, ()> {
    static LOCKS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&place.real);
    super::lock(&LOCKS[hash as usize % LOCKS.len()])
}

/// Writes `parts` beside the file and renames them over it. `old` describes the file, if there is one.
pub(super) fn replace(place: &Place, old: Option<&Metadata>, parts: &[&[u8]]) -> io::Result<()> {
    let (dir, target) = (&place.root.dir, place.root.inner(&place.real));
    let mut options = OpenOptions::new();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    if old.is_none() {
        dir.create_dir_all(target.parent().unwrap_or(target))?;
    } else if let Err(error) = dir.open_with(target, &options)
        && error.kind() == ErrorKind::PermissionDenied
    {
        // A rename would get round the file's own permissions.
        return Err(error);
    }
    let temporary = target.with_file_name(format!(".tidegate-{:016x}", RandomState::new().hash_one(())));
    options.create_new(true).mode(if old.is_some() { 0o600 } else { 0o666 });
    let mut file = dir.open_with(&temporary, &options)?.into_std();
    let mut finish = || {
        parts.iter().try_for_each(|part| file.write_all(part))?;
        if let Some(old) = old {
            // Only root may give a file away, but anyone may keep a group of their own.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&file, None, Some(old.gid())));
            file.set_permissions(old.permissions())?;
        }
        file.sync_data()?;
        dir.rename(&temporary, dir, target)
    };
    finish().inspect_err(|_| _ = dir.remove_file(&temporary))
}
