//! The file that is about to change: locked against other writers, and replaced in one step.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use cap_std::fs::{OpenOptions, OpenOptionsExt};

use crate::locking::FileLock;
use crate::tools::Context;
use crate::tools::error::{ToolError, quoted};
use crate::tools::files::{Charset, Fingerprint, Kind, Place, lookalike, secrets};

/// The settings and hooks in these folders name commands, which the tool then runs unasked.
const REPOSITORIES: [&str; 4] = [".git", ".hg", ".svn", ".jj"];
/// What is read of a file that is too large to hold, to learn its encoding and line endings.
const START: u64 = 64 << 10;

/// A place that may be written.
pub(super) fn writable(context: &Context, path: &str) -> Result<Place, ToolError> {
    let place = context.roots.place(path)?;
    let is_named =
        |path: &Path| path.iter().any(|part| REPOSITORIES.iter().any(|name| part.eq_ignore_ascii_case(name)));
    // Git takes any such folder for a repository, as with `--bare` or `--separate-git-dir`.
    let is_repository =
        |folder: &Path| ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists());
    if is_named(&place.real) || is_named(Path::new(&place.shown)) || place.real.ancestors().any(is_repository)
    {
        return Err(ToolError::new(format!(
            "{} is inside a repository's own folder, such as .git, where a change can make git run commands. \
             Nothing there is written",
            quoted(&place.shown)
        )));
    }
    Ok(place)
}

/// An existing file, whose lock is held until this is dropped.
pub(super) struct Original {
    lock: FileLock,
    metadata: Metadata,
    /// All of it, or only its start if it is over `max_edit_bytes`.
    bytes: Vec<u8>,
    pub charset: Charset,
}

impl Original {
    pub fn open(context: &Context, place: &Place) -> Result<Self, ToolError> {
        let failed = |error| place.error(error);
        let (lock, metadata) = lock(place)?;
        let whole = metadata.len() <= context.gate.limits().max_edit_bytes.0;
        let length = if whole { metadata.len() } else { START };
        let mut bytes = Vec::with_capacity(length as usize);
        (&lock.0).take(length).read_to_end(&mut bytes).map_err(failed)?;
        let kind = Kind::of(&bytes);
        secrets::check(context, place, kind)?;
        let charset = match Charset::of_bom(&bytes) {
            Some(charset) => charset,
            None if matches!(kind, Kind::Binary | Kind::Pdf) || str::from_utf8(&bytes).is_ok() => {
                Charset::UTF_8
            }
            None => Charset::detect(&bytes[..]).map_err(failed)?,
        };
        Ok(Self { lock, metadata, bytes, charset })
    }

    pub fn size(&self) -> u64 {
        self.metadata.len()
    }

    /// Its text as UTF-8, unless that could not be turned back into the very same bytes.
    pub fn text(&self, place: &Place) -> Result<Cow<'_, [u8]>, ToolError> {
        let body = &self.bytes[self.charset.bom..];
        let text = self.charset.decode(body);
        let whole = self.bytes.len() as u64 == self.size();
        if whole
            && matches!(text, Cow::Owned(_))
            && !self.charset.encode(&text).is_ok_and(|again| again == body)
        {
            return Err(ToolError::new(format!(
                "{} is unchanged: some of its bytes would not survive decoding as {}; use a command",
                quoted(&place.shown),
                self.charset.name()
            )));
        }
        Ok(text)
    }

    /// Whether the file is as this client last knew it. `None` if it never read the file.
    pub fn is_known(&self, context: &Context, place: &Place) -> Option<bool> {
        let known = context.history.known(&place.real)?;
        Some(Fingerprint::of(&self.lock.0, &self.metadata).is_ok_and(|now| now == known))
    }

    /// Replaces the file with `text`, in its own encoding. Gives the new file.
    pub fn replace(&self, place: &Place, text: &[&[u8]]) -> Result<File, ToolError> {
        let mut parts = vec![Cow::Borrowed(&self.bytes[..self.charset.bom])];
        for part in text {
            parts.push(self.charset.encode(part).map_err(|lacking| {
                ToolError::new(format!(
                    "{} is unchanged: its encoding, {}, has no {}; use another character or an escape",
                    quoted(&place.shown),
                    self.charset.name(),
                    lookalike::name(lacking)
                ))
            })?);
        }
        put(place, Some(&self.metadata), &parts)
    }

    /// What the result must add about hard links. They are not followed: one may lead out of the root, or into a
    /// package manager's store.
    pub fn links(&self) -> &'static str {
        if self.metadata.nlink() > 1 {
            " It had other names (hard links), which keep the old text."
        } else {
            ""
        }
    }
}

fn is_current(place: &Place, opened: &Metadata) -> bool {
    let stamp = |file: &Metadata| (file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    place.real.metadata().is_ok_and(|now| stamp(&now) == stamp(opened))
}

/// Opens the file for writing, which a rename alone would not need, so that its own permissions count.
fn lock(place: &Place) -> Result<(FileLock, Metadata), ToolError> {
    loop {
        let lock = FileLock::take(place.open_to_write()?).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => ToolError::new(format!(
                "{} is locked by another program; try again later",
                quoted(&place.shown)
            )),
            _ => place.error(error),
        })?;
        let metadata = lock.0.metadata().map_err(|error| place.error(error))?;
        // The writer whose lock we waited for has put another file in this one's place.
        if is_current(place, &metadata) {
            return Ok((lock, metadata));
        }
    }
}

/// Writes `parts` beside the file and renames them over it. `old` describes the file, if there is one.
pub(super) fn put(place: &Place, old: Option<&Metadata>, parts: &[Cow<[u8]>]) -> Result<File, ToolError> {
    let (dir, target) = (&place.root.dir, place.root.inner(&place.real));
    let temporary = target.with_file_name(format!(".tidegate-{:016x}", RandomState::new().hash_one(())));
    let mut options = OpenOptions::new();
    options.read(true).write(true).create_new(true).mode(if old.is_some() { 0o600 } else { 0o666 });
    let created = dir
        .create_dir_all(target.parent().unwrap_or(target))
        .and_then(|()| dir.open_with(&temporary, &options));
    let mut file = created.map(cap_std::fs::File::into_std).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => ToolError::new(format!(
            "the folder of {} is not writable, and a change needs a new file there",
            quoted(&place.shown)
        )),
        _ => place.error(error),
    })?;
    let mut finish = || {
        parts.iter().try_for_each(|part| file.write_all(part))?;
        if let Some(old) = old {
            // Only root may give a file away, but anyone may keep a group of their own.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&file, None, Some(old.gid())));
            file.set_permissions(old.permissions())?;
        }
        file.sync_data()?;
        // An editor takes no lock.
        if !old.map_or_else(|| !place.real.exists(), |old| is_current(place, old)) {
            return Err(io::Error::other(
                "another program wrote it meanwhile, so nothing was written; read it again",
            ));
        }
        dir.rename(&temporary, dir, target)
    };
    finish().inspect_err(|_| _ = dir.remove_file(&temporary)).map_err(|error| place.error(error))?;
    Ok(file)
}

/// Records that this client knows what `file`, which it has just written, holds.
pub(super) fn remember(context: &Context, place: &Place, file: &File) {
    if let Ok(fingerprint) = file.metadata().and_then(|metadata| Fingerprint::of(file, &metadata)) {
        context.history.knows(&place.real, fingerprint);
    }
}
