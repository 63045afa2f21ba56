//! Server-sent events, read as the HTML standard says.
//!
//! An event's data is handed on in pieces and never gathered here, so the caller decides how much of it to hold.
//!
//! ```
//! use tidegate_protocols::sse::{Piece, Reader};
//!
//! let (mut reader, mut data, mut events) = (Reader::default(), Vec::new(), Vec::new());
//! for bytes in ["event: ping\nda", "ta: 1\ndata: 2\n\n"] {
//!     reader.push(bytes.as_bytes(), &mut |piece| match piece {
//!         Piece::Data(more) => data.extend_from_slice(more),
//!         Piece::End { name, .. } => events.push((name.to_vec(), std::mem::take(&mut data))),
//!     });
//! }
//! assert_eq!(events, [(b"ping".to_vec(), b"1\n2".to_vec())]);
//! ```

use std::time::Duration;

/// The content type of a stream of events.
pub const MEDIA_TYPE: &str = "text/event-stream";

/// What is kept of a line that is not data. Names and ids are far shorter.
const LONGEST_FIELD: usize = 1024;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// A part of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// More of the current event's data.
    Data(&'a [u8]),
    /// The event is over. It may have had no data.
    End {
        /// Its type, which is `message` unless it named one.
        name: &'a [u8],
        /// How many of the bytes just pushed lie up to here. The LF of a last CRLF is not among them.
        offset: usize,
    },
}

/// Reads one stream, which may arrive in any pieces.
#[derive(Debug, Default)]
pub struct Reader {
    /// The line so far. In a line of data, it is emptied once the space after the colon is past.
    line: Vec<u8>,
    /// The rest of this line is data.
    in_data: bool,
    /// This event has had a line of data.
    has_data: bool,
    /// The last byte was a CR, so an LF now ends no line.
    after_cr: bool,
    name: Vec<u8>,
    id: Option<Vec<u8>>,
    last_id: Option<Vec<u8>>,
    retry: Option<Duration>,
}

impl Reader {
    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8], on: &mut impl FnMut(Piece)) {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let mut end = at + 1;
            match byte {
                b'\n' if self.after_cr => (),
                b'\n' | b'\r' => self.end_line(end, on),
                _ if self.in_data => {
                    end =
                        memchr::memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |length| at + length);
                    // The one space that may follow the colon is no part of the data.
                    let space = usize::from(!self.line.is_empty() && byte == b' ');
                    self.line.clear();
                    on(Piece::Data(&bytes[at + space..end]));
                }
                _ => self.extend_field(byte, on),
            }
            self.after_cr = byte == b'\r';
            at = end;
        }
    }

    fn extend_field(&mut self, byte: u8, on: &mut impl FnMut(Piece)) {
        self.line.extend((self.line.len() < LONGEST_FIELD).then_some(byte));
        if self.line == BOM {
            self.line.clear();
        }
        self.in_data = self.line == b"data:";
        if self.in_data && std::mem::replace(&mut self.has_data, true) {
            on(Piece::Data(b"\n"));
        }
    }

    fn end_line(&mut self, offset: usize, on: &mut impl FnMut(Piece)) {
        let value =
            |name: &[u8]| self.line.strip_prefix(name).map(|value| value.strip_prefix(b" ").unwrap_or(value));
        if self.in_data {
            self.in_data = false;
        } else if self.line.is_empty() {
            self.last_id.clone_from(&self.id);
            on(Piece::End { name: if self.name.is_empty() { b"message" } else { &self.name }, offset });
            self.name.clear();
            self.has_data = false;
        } else if let Some(id) = value(b"id:") {
            self.id = Some(id.to_vec()).filter(|id| !id.is_empty());
        } else if let Some(name) = value(b"event:") {
            self.name = name.to_vec();
        } else if let Some(wait) = value(b"retry:").and_then(|wait| str::from_utf8(wait).ok()?.parse().ok()) {
            self.retry = Some(Duration::from_millis(wait));
        }
        self.line.clear();
    }

    /// Forgets the event that a broken stream left unfinished, to read on from a new connection.
    pub fn restart(&mut self) {
        let last_id = self.last_id.take();
        *self = Self { id: last_id.clone(), last_id, retry: self.retry, ..Self::default() };
    }

    /// The id of the last whole event.
    pub fn last_id(&self) -> Option<&[u8]> {
        self.last_id.as_deref()
    }

    /// The wait that the server asks for before a client connects again.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_with_any_line_ending_and_in_any_pieces() {
        let stream = "\u{feff}id: 1\nretry: 70\n: hi\ndata:\n\nevent: ping\ndata:  no\n\nid:2\ndata: a\ndata:b\n\nid: 3\ndata: {";
        for (ending, size) in ["\n", "\r\n", "\r"].into_iter().flat_map(|ending| [(ending, 1), (ending, 999)])
        {
            let (mut reader, mut seen) = (Reader::default(), Vec::new());
            for piece in stream.replace('\n', ending).as_bytes().chunks(size) {
                reader.push(piece, &mut |piece| match piece {
                    Piece::Data(data) => seen.extend(data),
                    Piece::End { name, .. } => seen.extend([b"<", name, b">"].concat()),
                });
            }
            assert_eq!(String::from_utf8(seen).unwrap(), "<message> no<ping>a\nb<message>{");
            assert_eq!(
                (reader.last_id(), reader.retry()),
                (Some(&b"2"[..]), Some(Duration::from_millis(70)))
            );
        }
    }
}
