//! One stream on its way in: the capture, and the raw bytes beside it.

use std::io;
use std::time::{Duration, Instant};

use crate::gate::READ_SIZE;
use crate::intake::Intake;
use crate::redact::Redactor;
use crate::store::{Finished, Save};
use crate::{Bytes, Draft, Excerpt, Gate, Pending, Room, Saved, clean};

/// How often the end of an output that is past `max_saved_bytes` is written while it grows.
const PUBLISH_EVERY: Duration = Duration::from_secs(1);

/// The raw bytes of a finished stream.
pub(crate) enum Raw {
    Held { bytes: Vec<u8>, newlines: u64 },
    Stored(Finished),
    Lost,
}

impl Raw {
    /// Saves the bytes if they are not saved yet, for good.
    pub(crate) fn keep(&mut self, gate: &Gate) -> Saved {
        if let Self::Held { bytes, newlines } = self {
            *self = gate.begin_save(bytes).map_or(Self::Lost, |save| Self::Stored(save.finish(*newlines)));
        }
        match self {
            Self::Stored(finished) => finished.keep(),
            _ => Saved::Nothing,
        }
    }
}

enum Keeping {
    /// The output may yet fit, and then nothing is written.
    Held(Vec<u8>),
    Saving(Box<Save>),
    Lost,
}

/// Takes in a stream of any length in fixed memory. Writing to it never fails: if the store does, the result
/// says so.
pub struct Recorder {
    gate: Gate,
    redactor: Option<Redactor>,
    capture: Intake,
    keeping: Keeping,
    most_held: usize,
    /// The size at which the held bytes were last found to fit.
    fitted: usize,
    published: Option<Instant>,
    /// Someone was told the id, so the save must stay.
    announced: bool,
}

impl Recorder {
    /// `most_shown` is the most bytes of this stream that a result can hold.
    pub(crate) fn new(gate: &Gate, most_shown: Bytes) -> Self {
        Self {
            gate: gate.clone(),
            redactor: gate.keys().redactor(),
            capture: Intake::new(gate.limits()),
            keeping: Keeping::Held(Vec::new()),
            most_held: most_shown.as_usize(),
            fitted: 0,
            published: None,
            announced: false,
        }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        // In pieces that stay in the cache between the capture and the store.
        let mut redactor = self.redactor.take();
        bytes.chunks(READ_SIZE).for_each(|piece| match &mut redactor {
            Some(redactor) => redactor.push(piece, |safe| self.push_piece(safe)),
            None => self.push_piece(piece),
        });
        self.redactor = redactor;
    }

    fn push_piece(&mut self, bytes: &[u8]) {
        self.capture.push(bytes);
        if matches!(&self.keeping, Keeping::Held(held) if held.len() + bytes.len() > self.most_held) {
            self.begin_saving();
        }
        match &mut self.keeping {
            Keeping::Held(held) => held.extend_from_slice(bytes),
            Keeping::Saving(save) => save.write(bytes),
            Keeping::Lost => (),
        }
    }

    /// The bytes taken so far.
    pub fn total(&self) -> Bytes {
        self.capture.total()
            + Bytes(self.redactor.as_ref().map_or(0, |redactor| redactor.held().len() as u64))
    }

    /// The id under which the stream is being saved, once it is too large to be shown whole.
    pub fn id(&self) -> Option<&str> {
        match &self.keeping {
            Keeping::Saving(save) => Some(save.id()),
            _ => None,
        }
    }

    /// Saves the stream from its start, even if it turns out to fit. Returns its id, unless the store failed.
    pub fn save_now(&mut self) -> Option<&str> {
        self.begin_saving();
        self.announced = true;
        self.id()
    }

    /// Call this now and then while a slow stream is open, so that other processes can recall it meanwhile.
    pub fn tick(&mut self) {
        match &mut self.keeping {
            Keeping::Held(held) if held.len() > self.fitted + self.fitted / 16 => {
                self.fitted = held.len();
                if !Room::of(self.gate.limits()).fits(&clean(held)) {
                    self.begin_saving();
                }
            }
            Keeping::Saving(save) if self.published.is_none_or(|last| last.elapsed() >= PUBLISH_EVERY) => {
                save.publish(self.capture.newlines());
                self.published = Some(Instant::now());
            }
            _ => (),
        }
    }

    fn begin_saving(&mut self) {
        if let Keeping::Held(held) = &self.keeping {
            self.keeping =
                self.gate.begin_save(held).map_or(Keeping::Lost, |save| Keeping::Saving(Box::new(save)));
        }
    }

    /// Ends the stream.
    pub fn finish(self) -> Pending {
        self.finish_with(None)
    }

    /// Ends the output of a program that exited with this code, which is a hint for choosing lines.
    pub fn finish_with(self, exit_code: Option<i32>) -> Pending {
        let gate = self.gate.clone();
        let (excerpt, raw) = self.into_parts(exit_code);
        Pending::new(gate, Draft::text(excerpt), [raw, Raw::Lost])
    }

    pub(crate) fn into_parts(mut self, exit_code: Option<i32>) -> (Excerpt, Raw) {
        if let Some(redactor) = self.redactor.take() {
            self.push_piece(redactor.held());
        }
        let newlines = self.capture.newlines();
        let mut raw = match self.keeping {
            Keeping::Held(bytes) => Raw::Held { bytes, newlines },
            Keeping::Saving(save) => Raw::Stored(save.finish(newlines)),
            Keeping::Lost => Raw::Lost,
        };
        if self.announced {
            raw.keep(&self.gate);
        }
        (self.capture.finish(exit_code), raw)
    }
}

impl io::Write for Recorder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.tick();
        Ok(())
    }
}
