//! Server-sent events, read as the HTML standard says. An event's data is never gathered here, so that one
//! past the limit is not held.

use std::time::Duration;

use tidegate::Bytes;

use crate::proxy::framing::{Frame, Framer};

/// What is kept of a line that is not data.
const LONGEST_FIELD: usize = 1024;

pub(super) struct Events {
    framer: Framer,
    /// The line so far, unless it is data.
    line: Vec<u8>,
    in_data: bool,
    after_cr: bool,
    /// The event has another type than `message`.
    foreign: bool,
    id: Option<Vec<u8>>,
    /// The id of the last whole event.
    pub last_id: Option<Vec<u8>>,
    /// The wait that the server asks for before we connect again.
    pub retry: Option<Duration>,
}

impl Events {
    pub fn new(most: Bytes) -> Self {
        let (framer, line) = (Framer::new(most), Vec::new());
        Self {
            framer,
            line,
            in_data: false,
            after_cr: false,
            foreign: false,
            id: None,
            last_id: None,
            retry: None,
        }
    }

    /// Drops the event that a broken stream left unfinished.
    pub fn restart(&mut self) {
        self.framer.end(&mut |_| ());
        self.line.clear();
        (self.in_data, self.after_cr, self.foreign, self.id) = (false, false, false, self.last_id.clone());
    }

    pub fn push(&mut self, mut bytes: &[u8], on: &mut impl FnMut(Frame)) {
        while let Some(&byte) = bytes.first() {
            let mut taken = 1;
            match byte {
                b'\n' if self.after_cr => (),
                b'\n' | b'\r' => self.end_line(on),
                _ if self.in_data => {
                    taken = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
                    // The one space that may follow the colon is no part of the data.
                    let skip = usize::from(!self.line.is_empty() && byte == b' ');
                    self.line.clear();
                    self.framer.push(&bytes[skip..taken], on);
                }
                _ => {
                    self.line.extend((self.line.len() < LONGEST_FIELD).then_some(byte));
                    self.in_data = matches!(&self.line[..], b"data:" | b"\xef\xbb\xbfdata:");
                }
            }
            self.after_cr = byte == b'\r';
            bytes = &bytes[taken..];
        }
    }

    fn end_line(&mut self, on: &mut impl FnMut(Frame)) {
        let value =
            |name: &[u8]| self.line.strip_prefix(name).map(|value| value.strip_prefix(b" ").unwrap_or(value));
        if self.in_data {
            // In JSON a line break can only be padding, so the lines are joined without one.
            self.in_data = false;
        } else if self.line.is_empty() {
            self.last_id.clone_from(&self.id);
            if std::mem::take(&mut self.foreign) {
                self.framer.end(&mut |_| ());
            }
            self.framer.end(on);
        } else if let Some(id) = value(b"id:") {
            self.id = Some(id.to_vec()).filter(|id| !id.is_empty());
        } else if let Some(kind) = value(b"event:") {
            self.foreign = !kind.is_empty() && kind != b"message";
        } else if let Some(wait) = value(b"retry:").and_then(|wait| str::from_utf8(wait).ok()?.parse().ok()) {
            self.retry = Some(Duration::from_millis(wait));
        }
        self.line.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_with_any_line_ending_and_in_any_pieces() {
        let stream = ": hi\n\nid: 1\nretry: 70\ndata:\n\nevent: ping\ndata: no\n\nevent: message\nid:2\ndata: {\"a\":\ndata:1}\n\nid: 3\ndata: {";
        for (ending, size) in ["\n", "\r\n", "\r"].into_iter().flat_map(|ending| [(ending, 1), (ending, 999)])
        {
            let (mut events, mut seen) = (Events::new(Bytes(1024)), Vec::new());
            for piece in stream.replace('\n', ending).as_bytes().chunks(size) {
                events.push(piece, &mut |frame| {
                    let Frame::Whole(message) = frame else { panic!("the events are small") };
                    seen.push(message.into_owned());
                });
            }
            assert_eq!(seen, [r#"{"a":1}"#]);
            assert_eq!(
                (events.last_id, events.retry),
                (Some(b"2".to_vec()), Some(Duration::from_millis(70)))
            );
        }
    }
}
