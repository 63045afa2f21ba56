//! Taking in a stream of any length in fixed memory.

mod excerpt;
mod whole;

use encoding_rs::{Decoder, Encoding, UTF_8};

use crate::capacity::Capacity;
use crate::shape::{WINDOW, Windows};
use crate::{Bytes, Limits};
pub use excerpt::Excerpt;
use whole::Whole;

/// What is known of the stream's encoding. A byte-order mark selects UTF-16; all else is UTF-8, which is
/// decoded later and only where it is looked at.
enum Input {
    Unknown(Vec<u8>),
    Utf8,
    Utf16(Decoder),
}

/// Takes in one stream and gives an [`Excerpt`] of it.
pub struct Capture {
    input: Input,
    windows: Windows,
    whole: Whole,
    total: Bytes,
}

impl Capture {
    /// A capture whose excerpt can fill any result that `limits` allow.
    pub fn new(limits: &Limits) -> Self {
        Self {
            input: Input::Unknown(Vec::new()),
            windows: Windows::new(Capacity::of(limits)),
            whole: Whole::new(limits.max_output_bytes.as_usize()),
            total: Bytes(0),
        }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, raw: &[u8]) {
        self.total += Bytes(raw.len() as u64);
        self.transcode(raw, false);
    }

    /// The bytes taken so far.
    pub fn total(&self) -> Bytes {
        self.total
    }

    /// The LFs in the decoded stream so far.
    pub fn newlines(&self) -> u64 {
        self.windows.newlines()
    }

    fn transcode(&mut self, raw: &[u8], last: bool) {
        if let Input::Unknown(start) = &mut self.input {
            let mut first = std::mem::take(start);
            let seen = first.len();
            first.extend(raw.iter().take(2 - seen));
            self.input = match Encoding::for_bom(&first).map_or(UTF_8, |(encoding, _)| encoding) {
                _ if first.len() < 2 && !last => return self.input = Input::Unknown(first),
                encoding if encoding == UTF_8 => Input::Utf8,
                encoding => Input::Utf16(encoding.new_decoder_with_bom_removal()),
            };
            self.transcode(&first[..seen], false);
        }
        let Input::Utf16(_) = self.input else { return self.fill(raw) };
        let mut text = String::with_capacity(2 * WINDOW);
        let mut rest = raw;
        while let Input::Utf16(decoder) = &mut self.input {
            let (result, read, _) = decoder.decode_to_string(rest, &mut text, last);
            rest = &rest[read..];
            self.fill(text.as_bytes());
            text.clear();
            if result == encoding_rs::CoderResult::InputEmpty {
                break;
            }
        }
    }

    fn fill(&mut self, bytes: &[u8]) {
        self.windows.push(bytes, |window| self.whole.feed(window));
    }

    /// Ends the stream. `exit_code`, where there is one, is a hint for choosing lines.
    pub fn finish(mut self, exit_code: Option<i32>) -> Excerpt {
        self.transcode(&[], true);
        self.whole.feed(self.windows.rest());
        let Self { windows, whole, total, .. } = self;
        Excerpt::new(total, windows.lines(), whole.finish(), Box::new(move || windows.finish(exit_code)))
    }
}
