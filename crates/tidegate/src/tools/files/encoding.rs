//! How a file stores its text.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// The bytes of lines with non-ASCII text by which an encoding is chosen. The detector reads some 10 MB a second.
const SAMPLE: usize = 32 << 10;
/// Python, Ruby, XML and HTML declare an encoding within this many lines.
const DECLARING_LINES: u64 = 8;

/// The legacy encoding that a line names, as in `# coding: latin-1` or `<?xml encoding="ISO-8859-1"?>`.
fn declaration(line: &[u8]) -> Option<&'static Encoding> {
    let line = line[..line.len().min(1024)].trim_ascii_start().to_ascii_lowercase();
    let word: &[u8] = match line.first()? {
        b'<' if !line.starts_with(b"<?xml") => b"charset",
        b'#' | b'<' => b"coding",
        _ => return None,
    };
    let [b':' | b'=', rest @ ..] = &line[memchr::memmem::find(&line, word)? + word.len()..] else {
        return None;
    };
    let label = rest.split(|byte| b" \"'>;?\r\n".contains(byte)).find(|label| !label.is_empty())?;
    let label = String::from_utf8_lossy(label).replace("latin-", "latin");
    Encoding::for_label(label.as_bytes())
        .filter(|&encoding| encoding != UTF_8 && encoding.is_ascii_compatible())
}

/// Whether `guess` reads `sample` as windows-1252 does, except for signs such as the `£` of `£5`. The detector weighs only
/// letters, so it takes those for letters of another alphabet, though no word leads up to them.
fn differs_only_in_signs(guess: &'static Encoding, sample: &[u8]) -> bool {
    let agree = |byte: u8| {
        guess.decode_without_bom_handling(&[byte]).0 == WINDOWS_1252.decode_without_bom_handling(&[byte]).0
    };
    let is_sign = |at: usize| {
        sample[at] < 0xc0
            && sample[..at].last().is_none_or(|before| before.is_ascii() && !before.is_ascii_alphabetic())
            && !sample[at + 1..].iter().take(3).all(|after| after.is_ascii_alphabetic() || !after.is_ascii())
    };
    guess.is_single_byte()
        && (0..sample.len()).all(|at| sample[at].is_ascii() || is_sign(at) || agree(sample[at]))
}

/// A file's encoding, and the length of its byte-order mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Charset {
    pub encoding: &'static Encoding,
    pub bom: usize,
}

impl Charset {
    pub const UTF_8: Self = Self { encoding: UTF_8, bom: 0 };

    pub fn of_bom(start: &[u8]) -> Option<Self> {
        Encoding::for_bom(start).map(|(encoding, bom)| Self { encoding, bom })
    }

    /// The encoding of text without a byte-order mark. UTF-8 may have as many stray bytes as whole characters:
    /// text in any other encoding has far more.
    pub fn detect(text: impl Read) -> io::Result<Self> {
        let (mut text, mut sample) = (BufReader::new(text), Vec::new());
        let mut declared = None;
        for line in 0.. {
            let start = sample.len();
            if start >= SAMPLE || text.by_ref().take(SAMPLE as u64).read_until(b'\n', &mut sample)? == 0 {
                break;
            }
            if line < DECLARING_LINES {
                declared = declared.or_else(|| declaration(&sample[start..]));
            }
            if sample[start..].is_ascii() {
                sample.truncate(start);
            }
        }
        let (mut whole, mut stray) = (0, 0);
        for chunk in sample.utf8_chunks() {
            whole += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
            stray += usize::from(!chunk.invalid().is_empty());
        }
        if whole >= stray {
            return Ok(Self::UTF_8);
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, sample.len() < SAMPLE);
        let guess = detector.guess(None, Utf8Detection::Deny);
        let guess = if differs_only_in_signs(guess, &sample) { WINDOWS_1252 } else { guess };
        Ok(Self { encoding: declared.unwrap_or(guess), bom: 0 })
    }

    pub fn name(self) -> &'static str {
        self.encoding.name()
    }

    /// Whether it is a guess, which a reader should know of.
    pub fn is_legacy(self) -> bool {
        self.bom == 0 && self.encoding != UTF_8
    }

    fn is_utf16(self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    /// Swaps a UTF-16 unit between the file's byte order and big-endian.
    fn ordered(self, unit: u16) -> u16 {
        if self.encoding == UTF_16LE { unit.swap_bytes() } else { unit }
    }

    /// `body` as UTF-8, for a change. Stray bytes of UTF-8 stay, and half a surrogate pair of UTF-16 becomes three
    /// such bytes, as in WTF-8.
    pub fn decode(self, body: &[u8]) -> Cow<'_, [u8]> {
        if self.encoding == UTF_8 {
            return body.into();
        }
        if !self.is_utf16() {
            return self.encoding.decode_without_bom_handling(body).0.into_owned().into_bytes().into();
        }
        let mut text = Vec::with_capacity(body.len());
        let units = body.as_chunks().0.iter().map(|pair| self.ordered(u16::from_be_bytes(*pair)));
        for decoded in char::decode_utf16(units) {
            match decoded.map_err(|error| error.unpaired_surrogate()) {
                Ok(c) => text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
                Err(half) => text.extend([0xed, 0x80 | (half >> 6) as u8 & 0x3f, 0x80 | half as u8 & 0x3f]),
            }
        }
        text.into()
    }

    /// The reverse of [`Charset::decode`]. The error is the first character that this encoding lacks.
    pub fn encode(self, text: &[u8]) -> Result<Cow<'_, [u8]>, char> {
        if self.encoding == UTF_8 {
            return Ok(text.into());
        }
        if self.is_utf16() {
            // encoding_rs has no encoder for UTF-16.
            let (mut units, mut half) = (Vec::new(), Vec::new());
            for chunk in text.utf8_chunks() {
                units.extend(chunk.valid().encode_utf16());
                half.extend_from_slice(chunk.invalid());
                if let [_, high, low] = half[..] {
                    units.push(0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f));
                    half.clear();
                }
            }
            return Ok(units.into_iter().flat_map(|unit| self.ordered(unit).to_be_bytes()).collect());
        }
        // The library writes what it lacks as `&#8364;`, and Shift-JIS turns `¥` into a backslash.
        let exact = |text: &str| {
            let bytes = self.encoding.encode(text).0.into_owned();
            (self.encoding.decode_without_bom_handling(&bytes).0 == text).then_some(bytes)
        };
        let text = String::from_utf8_lossy(text);
        let lacking = || text.chars().find(|c| !c.is_ascii() && exact(&c.to_string()).is_none());
        exact(&text).map(Cow::Owned).ok_or_else(|| lacking().unwrap_or(char::REPLACEMENT_CHARACTER))
    }
}
