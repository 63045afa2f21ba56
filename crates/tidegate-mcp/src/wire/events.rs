//! The messages in a stream of server-sent events. One past the limit is never held.

use tidegate::Bytes;
use tidegate_protocols::sse::{Piece, Reader};

use super::framing::{Frame, Framer};

pub struct Events {
    pub reader: Reader,
    framer: Framer,
}

impl Events {
    pub fn new(most: Bytes) -> Self {
        Self { reader: Reader::default(), framer: Framer::new(most) }
    }

    /// Drops the event that a broken stream left unfinished.
    pub fn restart(&mut self) {
        self.framer.end(&mut |_| ());
        self.reader.restart();
    }

    pub fn push(&mut self, bytes: &[u8], on: &mut impl FnMut(Frame)) {
        self.reader.push(bytes, &mut |piece| match piece {
            Piece::Data(data) => self.framer.push(data, on),
            Piece::End { name: b"message", .. } => self.framer.end(on),
            Piece::End { .. } => self.framer.end(&mut |_| ()),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_events_of_the_type_message_count_and_their_lines_are_joined() {
        let stream = "data:\n\nevent: ping\ndata: no\n\nevent: message\ndata: {\"a\":\ndata:1}\n\ndata: {";
        let mut seen = Vec::new();
        Events::new(Bytes(1024)).push(stream.as_bytes(), &mut |frame| {
            let Frame::Whole(message) = frame else { panic!("the events are small") };
            seen.push(message.into_owned());
        });
        assert_eq!(seen, [r#"{"a":1}"#]);
    }
}
