//! A Jupyter notebook without its images and other embedded data. The rest keeps its lines and its spelling, so
//! that `edit` finds what `read` showed.

use std::ops::RangeInclusive;

use crate::{Grouped, Marker};

/// A key that starts so names a MIME type, whose value is for a browser to show.
const MEDIA: [&str; 7] = ["image/", "video/", "audio/", "application/", "text/html", "text/css", "model/"];
const READABLE: [&str; 2] = ["application/json", "application/x-latex"];
const DATA_URL: &[u8] = b";base64,";
/// The start of a string that is kept, to be looked at if it turns out to be a key.
const KEY_START: usize = 32;

/// What is being left out.
#[derive(Default)]
enum Hiding {
    #[default]
    Nothing,
    /// The next value, once it starts.
    NextValue,
    /// A value, with the number of its brackets that are open.
    Value(u32),
    Base64,
}

/// Follows the JSON as it streams by.
#[derive(Default)]
pub(super) struct Notebook {
    /// The lines of each value that was left out.
    pub omitted: Vec<RangeInclusive<u64>>,
    hiding: Hiding,
    hidden_bytes: u64,
    hidden_newlines: u64,
    newlines: u64,
    in_string: bool,
    escaped: bool,
    last_string: Vec<u8>,
    /// How much of `DATA_URL` the last bytes match.
    matched: usize,
}

impl Notebook {
    pub fn filter(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        piece.iter().for_each(|&byte| self.take(byte, out));
        if piece.is_empty() && matches!(self.hiding, Hiding::Value(_) | Hiding::Base64) {
            self.mark("", out);
        }
    }

    fn take(&mut self, byte: u8, out: &mut Vec<u8>) {
        let was_in_string = self.in_string;
        self.in_string ^= byte == b'"' && !self.escaped;
        self.escaped = was_in_string && byte == b'\\' && !self.escaped;
        match self.hiding {
            Hiding::NextValue if matches!(byte, b'"' | b'[' | b'{') => self.hiding = Hiding::Value(0),
            Hiding::NextValue if !byte.is_ascii_whitespace() => self.hiding = Hiding::Nothing,
            Hiding::Base64 if byte.is_ascii_alphanumeric() || b"+/=".contains(&byte) => {
                return self.hidden_bytes += 1;
            }
            Hiding::Base64 => self.mark("", out),
            _ => {}
        }
        if let Hiding::Value(open) = &mut self.hiding {
            self.hidden_bytes += 1;
            self.hidden_newlines += u64::from(byte == b'\n');
            match byte {
                _ if self.in_string => return,
                b'[' | b'{' => *open += 1,
                b']' | b'}' => *open -= 1,
                _ => {}
            }
            if *open == 0 {
                self.mark("\"", out);
            }
            return;
        }
        out.push(byte);
        self.newlines += u64::from(byte == b'\n');
        match (was_in_string, self.in_string) {
            (false, true) => self.last_string.clear(),
            (true, true) => self.string_byte(byte),
            (false, false) if byte == b':' && self.names_media() => self.hiding = Hiding::NextValue,
            _ => {}
        }
    }

    fn string_byte(&mut self, byte: u8) {
        if self.last_string.len() < KEY_START {
            self.last_string.push(byte);
        }
        self.matched = if byte == DATA_URL[self.matched] { self.matched + 1 } else { 0 };
        if self.matched == DATA_URL.len() {
            (self.hiding, self.matched) = (Hiding::Base64, 0);
        }
    }

    fn names_media(&self) -> bool {
        MEDIA.iter().any(|start| self.last_string.starts_with(start.as_bytes()))
            && !READABLE.iter().any(|name| self.last_string == name.as_bytes())
    }

    /// Writes the marker, and an empty line for each that went, so that later lines keep their numbers.
    fn mark(&mut self, quote: &str, out: &mut Vec<u8>) {
        let (bytes, lines) =
            (std::mem::take(&mut self.hidden_bytes), std::mem::take(&mut self.hidden_newlines));
        self.hiding = Hiding::Nothing;
        if bytes > 0 {
            out.extend(
                format!("{quote}{}{quote}", Marker(format_args!("{} bytes omitted", Grouped(bytes)))).bytes(),
            );
            out.resize(out.len() + lines as usize, b'\n');
            self.omitted.push(self.newlines + 1..=self.newlines + 1 + lines);
            self.newlines += lines;
        }
    }
}
