//! Output that comes faster than a host can take it.
//!
//! The first [`PASSED_WHOLE`] bytes go to the host as they come, and so does any amount after them at a reader's pace.
//! Of a faster stream the host gets the latest lines a few times a second, with a marker for the rest. The hook could
//! make no true result from that, so the shim makes it and leaves it in a [`Handover`].

use std::fs;
use std::io;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use tidegate::{Bytes, Gate, Grouped, Marker, Outcome, Recorder, Stream, Tokens};

use super::relay::send;
use crate::Host;
use crate::cut::{Cutter, create_private};
use crate::setup::HostSettings;

/// About a second's work for opencode or Gemini, and half of what Gemini keeps.
const PASSED_WHOLE: Bytes = Bytes(8 << 20);
/// After that, the host gets at most so many bytes so often.
const PORTION: usize = 64 << 10;
const PORTION_EVERY: Duration = Duration::from_millis(250);
/// The shim does not know the turn, so a flood's result takes a part that a dozen calls can all have.
const TURN_PARTS: u64 = 12;

const FOLDER: &str = "handover";
const VERSION: u32 = 1;
/// The hook runs as the command ends. What it has not taken by then belongs to a command in the background.
const TAKEN_WITHIN: Duration = Duration::from_secs(60);
/// A host may put words of its own after the closing line.
const AFTER_CLOSING: usize = 500;

/// Saves a stream once it is large enough to need it. Most never are, and cost nothing.
pub(super) struct Saver {
    gate: Gate,
    above: Bytes,
    held: Vec<u8>,
    recorder: Option<Box<Recorder>>,
}

impl Saver {
    pub(super) fn new(gate: &Gate, above: Bytes) -> Self {
        Self { gate: gate.clone(), above, held: Vec::new(), recorder: None }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        if self.recorder.is_none() && self.held.len() + bytes.len() > self.above.as_usize() {
            self.recorder.insert(Box::new(self.gate.record())).push(&std::mem::take(&mut self.held));
        }
        match &mut self.recorder {
            Some(recorder) => recorder.push(bytes),
            None => self.held.extend_from_slice(bytes),
        }
    }

    /// The size and the id, if the stream was large enough and could be saved.
    pub(super) fn keep(self) -> Option<(Bytes, String)> {
        let recorder = self.recorder?;
        let (total, saved) = (recorder.total(), recorder.finish().save(Stream::Stdout));
        if saved.id().is_none() {
            tracing::warn!("an output could not be saved");
        }
        Some((total, saved.id()?.to_owned()))
    }
}

pub(super) struct Flood {
    saver: Saver,
    /// What has come since the last portion, or the end of it.
    waiting: Vec<u8>,
    /// The bytes before `waiting` that have been dropped since the last portion.
    dropped: u64,
    last_portion: Instant,
    /// Whether the host has missed anything.
    thinned: bool,
    /// Whether the last byte sent left a line open.
    in_line: bool,
    sent: Bytes,
    started: SystemTime,
}

impl Flood {
    pub(super) fn new(gate: &Gate) -> Self {
        let saver = Saver::new(gate, PASSED_WHOLE);
        Self {
            saver,
            waiting: Vec::new(),
            dropped: 0,
            last_portion: Instant::now(),
            thinned: false,
            in_line: false,
            sent: Bytes(0),
            started: SystemTime::now(),
        }
    }

    pub(super) fn total(&self) -> Bytes {
        self.saver.recorder.as_ref().map_or(Bytes(self.saver.held.len() as u64), |recorder| recorder.total())
    }

    fn id(&self) -> Option<&str> {
        self.saver.recorder.as_ref()?.id()
    }

    pub(super) fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.saver.push(bytes);
        // What is not being saved must not be held back.
        if self.id().is_none() {
            return self.send(bytes);
        }
        let latest = &bytes[bytes.len().saturating_sub(PORTION)..];
        let stale = (self.waiting.len() + latest.len()).saturating_sub(PORTION);
        self.dropped += (stale + bytes.len() - latest.len()) as u64;
        self.waiting.drain(..stale);
        self.waiting.extend_from_slice(latest);
        Ok(())
    }

    pub(super) fn tick(&mut self) -> io::Result<()> {
        if self.last_portion.elapsed() >= PORTION_EVERY { self.send_portion() } else { Ok(()) }
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.in_line = bytes.last().map_or(self.in_line, |&last| last != b'\n');
        self.sent += Bytes(bytes.len() as u64);
        send(Stream::Stdout, bytes)
    }

    fn send_line(&mut self, line: &str) -> io::Result<()> {
        self.send(format!("{}{line}\n", if self.in_line { "\n" } else { "" }).as_bytes())
    }

    fn way_to_recall(&self) -> String {
        let call = self.saver.gate.recalls_by().call(self.id().unwrap_or_default(), &[]);
        // An output is shared once it is complete.
        if self.saver.gate.store().address().is_shared() { call + " (local so far)" } else { call }
    }

    fn send_portion(&mut self) -> io::Result<()> {
        self.last_portion = Instant::now();
        let mut portion = std::mem::take(&mut self.waiting);
        if let Some(recorder) = self.saver.recorder.as_mut().filter(|_| self.dropped > 0) {
            recorder.save_now();
            let torn = memchr::memchr(b'\n', &portion).map_or(0, |end| end + 1);
            portion.drain(..torn);
            let omitted = Grouped(std::mem::take(&mut self.dropped) + torn as u64).of("byte");
            self.thinned = true;
            self.send_line(&Marker(format!("{omitted} omitted: {}", self.way_to_recall())).to_string())?;
        }
        self.saver.recorder.iter_mut().for_each(|recorder| recorder.tick());
        self.send(&portion)
    }

    /// Sends the rest, and what the reader must be told of the command's end.
    pub(super) fn finish(mut self, host: Host, outcome: &Outcome) {
        let notes = outcome.notes(self.saver.gate.limits());
        let _ = self.send_portion().and_then(|()| notes.iter().try_for_each(|note| self.send_line(note)));
        if let Some(id) = self.id().filter(|_| self.thinned).map(str::to_owned) {
            self.hand_over(host, id, outcome.exit_code, &notes);
        }
        host.adapter().await_reader(self.sent, self.started);
    }

    fn hand_over(&mut self, host: Host, id: String, exit_code: i32, notes: &[String]) {
        let (gate, produced) = (self.saver.gate.clone(), self.total());
        let closing =
            format!("[tidegate: {} in all: {}]", Grouped(produced.0).of("byte"), self.way_to_recall());
        let _ = self.send_line(&closing);

        let Some(recorder) = self.saver.recorder.take() else { return };
        let mut pending = recorder.finish_with(Some(exit_code));
        notes.iter().for_each(|note| pending.note(note));
        let limits = gate.limits();
        let share = Tokens(limits.max_turn_tokens.0 / TURN_PARTS).max(tidegate::Allowance::LEAST);
        let cutter = Cutter::new(&gate, host.adapter().cap(&HostSettings::of_user(host)));
        let Some((_, result)) = cutter.render(&pending, share.min(limits.max_output_tokens)) else { return };
        if let Err(error) = (Handover { version: VERSION, closing, id, produced, result }).leave(host) {
            tracing::warn!(%error, "cannot leave a flood's result for the hook");
        }
    }
}

/// The result of a flood, on its way from the shim to the hook.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    version: u32,
    /// The last line that the host got, by which the hook knows the output again.
    closing: String,
    pub id: String,
    pub produced: Bytes,
    pub result: String,
}

impl Handover {
    fn leave(&self, host: Host) -> io::Result<()> {
        let file = create_private(&host.adapter().home().subfolder(FOLDER)?.join(&self.id))?;
        Ok(serde_json::to_writer(io::BufWriter::new(file), self)?)
    }

    /// Takes the result of the output that ends as `shown` does, and clears away those that nobody came for.
    pub(crate) fn take(host: Host, shown: &str) -> Option<Self> {
        let home = host.adapter().home();
        let mut files = home.roots().flat_map(|root| fs::read_dir(root.join(FOLDER))).flatten().flatten();
        files.find_map(|file| {
            let age = file.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?.elapsed();
            let left: Self = serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
            let is_fresh = !age.is_ok_and(|age| age > TAKEN_WITHIN) && left.version == VERSION;
            let end =
                shown.floor_char_boundary(shown.len().saturating_sub(left.closing.len() + AFTER_CLOSING));
            let is_wanted = is_fresh && shown[end..].contains(&left.closing);
            if is_wanted || !is_fresh {
                let _ = fs::remove_file(file.path());
            }
            is_wanted.then_some(left)
        })
    }
}
