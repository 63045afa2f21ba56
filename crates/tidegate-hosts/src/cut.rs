//! Cutting a finished result, so that it fits our limits and the host's own cap and can be read in full by the
//! host's own means.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tidegate::{Allowance, Bounded, Bytes, Gate, Limits, Pending, Room, Selector, Tokens, count_newlines};

/// What a host adds to a result before it applies its cap, such as the exit code.
const FRAME_BYTES: Bytes = Bytes(200);
const FRAME_LINES: u64 = 10;
/// However low a host's cap is set, a notice and a few lines must fit.
const LEAST_BYTES: Bytes = Bytes(256);
const LEAST_LINES: u64 = 5;
/// A line that is redrawn this often is a progress bar, whose old frames are of no use to any reader.
const MANY_FRAMES: usize = 100;
/// The most that is copied for a host's read tool. Claude Code keeps as much of its own.
pub(crate) const MOST_COPIED: Bytes = Bytes(64 << 20);

/// The most of a result that a host's own cutter leaves alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cap {
    pub bytes: u64,
    pub lines: Option<u64>,
}

impl Cap {
    pub(crate) fn of_bytes(bytes: u64) -> Self {
        Self { bytes, lines: None }
    }

    pub(crate) fn is_passed_by(self, text: &str) -> bool {
        text.len() as u64 > self.bytes
            || self.lines.is_some_and(|most| count_newlines(text.as_bytes()) >= most)
    }

    /// The room for a result of ours.
    pub(crate) fn room(self, limits: &Limits) -> Room {
        let bytes = (Bytes(self.bytes) - FRAME_BYTES).max(LEAST_BYTES);
        Room { bytes: limits.max_output_bytes.min(bytes), ..Room::of(limits) }
    }

    pub(crate) fn room_for_lines(self) -> Option<u64> {
        self.lines.map(|lines| lines.saturating_sub(FRAME_LINES).max(LEAST_LINES))
    }
}

/// Where all of a tool's output is.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Text(&'a str),
    File(&'a Path),
}

/// A file with the whole output that the host's own read tool may open. Running `recall` may need an approval that
/// nobody is there to give.
#[derive(Clone)]
pub(crate) enum Readable {
    /// The host has written it.
    Existing(PathBuf),
    /// We write it, to this path followed by the output's id.
    Prefix(PathBuf),
    /// There is no place for one.
    Nowhere,
}

/// A finished result on its way to a model.
pub(crate) struct Output<'a> {
    pub source: Source<'a>,
    /// Whether the model would not get all of it from the host.
    pub host_cuts: bool,
    pub exit_code: Option<i32>,
    pub readable: Readable,
}

/// A result that takes the place of an output.
pub(crate) struct Replacement {
    pub text: String,
    /// The size of the output.
    pub produced: Bytes,
    /// Where it was saved.
    pub id: Option<String>,
}

/// Makes results for one tool of one host.
pub(crate) struct Cutter<'a> {
    pub gate: &'a Gate,
    pub cap: Cap,
    /// What the way to the model demands of the text, if anything.
    pub encode: fn(String) -> String,
}

/// An output that has been read.
pub(crate) struct Captured {
    pending: Pending,
    produced: Bytes,
    readable: Readable,
}

impl Output<'_> {
    /// The text, if it is to be left as it is under this cap.
    pub(crate) fn whole(&self, limits: &Limits, tokens: Tokens) -> Option<&str> {
        let Source::Text(text) = self.source else { return None };
        let is_redrawn =
            || text.split('\r').skip(1).filter(|rest| !rest.starts_with('\n')).count() >= MANY_FRAMES;
        (!self.host_cuts && Room { tokens, ..Room::of(limits) }.fits(text) && !is_redrawn()).then_some(text)
    }
}

impl<'a> Cutter<'a> {
    pub(crate) fn new(gate: &'a Gate, cap: Cap) -> Self {
        Self { gate, cap, encode: |text| text }
    }

    pub(crate) fn capture(&self, output: &Output) -> Option<Captured> {
        let mut recorder = self.gate.record();
        match output.source {
            Source::Text(text) => recorder.push(text.as_bytes()),
            Source::File(path) => read_as_it_stands(path)
                .and_then(|file| recorder.read_from(file))
                .inspect_err(|error| tracing::warn!(%error, "cannot read the host's file of an output"))
                .ok()?,
        }
        let (produced, readable) = (recorder.total(), output.readable.clone());
        Some(Captured { pending: recorder.finish_with(output.exit_code), produced, readable })
    }

    /// Nothing if the cut would lose what the host alone would have kept.
    pub(crate) fn cut(&self, captured: Captured, allowance: Allowance) -> Option<Replacement> {
        let Captured { mut pending, produced, readable } = captured;
        // Without its colours it may fit after all.
        let (mut result, mut text) = self.render(&pending, allowance.whole)?;
        if result.truncated() {
            let file = match readable {
                Readable::Existing(path) => Some(place_of(&path, produced)),
                Readable::Prefix(prefix) => result.id().and_then(|id| self.copy_out(id, &prefix, produced)),
                Readable::Nowhere => None,
            };
            if file.is_none() && result.id().is_none() && self.gate.limits().max_saved_bytes > Bytes(0) {
                tracing::warn!("an output is left to the host, since it could not be saved");
                return None;
            }
            file.into_iter().for_each(|place| pending.fact(place));
            (result, text) = self.render(&pending, allowance.cut)?;
        }
        Some(Replacement { text, produced, id: result.id().map(str::to_owned) })
    }

    /// The result within `tokens` and the host's cap, and its text as the host must get it.
    pub(crate) fn render(&self, pending: &Pending, tokens: Tokens) -> Option<(Bounded, String)> {
        let room = Room { tokens, ..self.cap.room(self.gate.limits()) };
        let fitted = room.shrink_to_fit(|inner| {
            let result = pending.render_within(inner);
            let text = (self.encode)(result.text().to_owned());
            let (size, lines) = (text.len() as u64, count_newlines(text.as_bytes()));
            // Too many lines are shed by asking for as many fewer bytes.
            let too_long = self.cap.room_for_lines().filter(|&most| lines > most);
            let excess = too_long.map(|most| (Tokens(0), inner.bytes - Bytes(size * most / lines)));
            let excess = excess.or_else(|| room.excess([&*text]));
            ((result, text), excess)
        });
        fitted.filter(|(result, text)| !(result.truncated() && text.is_empty()))
    }

    /// Copies a saved output to where the host can read it, and says where that is.
    pub(crate) fn copy_out(&self, id: &str, prefix: &Path, produced: Bytes) -> Option<String> {
        let path = PathBuf::from(format!("{}{id}.txt", prefix.to_str()?));
        let file = create_private(&path)
            .inspect_err(|error| tracing::warn!(%error, "cannot write in the host's folder"))
            .ok()?;
        let start =
            Selector { bytes: Some(format!("0:{}", produced.min(MOST_COPIED).0)), ..Selector::default() };
        if let Err(error) = self.gate.recall_raw(id, &start, file) {
            tracing::warn!(%error, "cannot copy an output for the host");
            let _ = fs::remove_file(&path);
            return None;
        }
        Some(place_of(&path, produced))
    }
}

fn place_of(path: &Path, produced: Bytes) -> String {
    match fs::metadata(path).map(|file| Bytes(file.len())) {
        Ok(size) if size < produced => format!("the first {size} are in {}", path.display()),
        _ => format!("all of it is in {}", path.display()),
    }
}

/// A job that the command left behind may go on writing, so the file is read only to its present end.
fn read_as_it_stands(path: &Path) -> io::Result<impl io::Read> {
    let size = fs::metadata(path)?.len();
    Ok(io::Read::take(File::open(path)?, size))
}

/// A new file for a tool's text, which only this user can read.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}
