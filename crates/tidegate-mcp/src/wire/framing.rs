//! Gathering a message from pieces, without holding more than `max_message_bytes` of it.

use std::borrow::Cow;
use std::mem;
use std::string::FromUtf8Error;

use tidegate::Bytes;

use super::Id;
use super::json::Object;

/// A buffer that has grown past this is given back after its message.
const KEPT_BUFFER: usize = 1 << 20;
/// No id is longer.
const LONGEST_MEMBER: usize = 1024;

/// What a peer sent.
pub enum Frame<'a> {
    /// One line, which may or may not be a message.
    Whole(Cow<'a, str>),
    /// A message past the limit, reported as soon as it is known whose it is.
    TooLarge(Option<Subject>),
}

/// The call that a message belongs to.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// The request with this id.
    Request(Id),
    /// The answer to it.
    Response(Id),
}

pub struct Framer {
    most: usize,
    state: State,
}

enum State {
    Holding(Vec<u8>),
    Skimming(Skimmer),
    Skipping,
}

impl Framer {
    pub fn new(most: Bytes) -> Self {
        Self { most: most.as_usize(), state: State::Holding(Vec::new()) }
    }

    /// Takes the next bytes of a stream that has one message a line.
    pub fn push_lines(&mut self, mut bytes: &[u8], on: &mut impl FnMut(Frame)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.push(&bytes[..end], on);
            self.end(on);
            bytes = &bytes[end + 1..];
        }
        self.push(bytes, on);
    }

    /// Takes the next bytes of one message.
    pub fn push(&mut self, bytes: &[u8], on: &mut impl FnMut(Frame)) {
        if let State::Holding(held) = &mut self.state {
            if held.len() + bytes.len() <= self.most {
                return held.extend_from_slice(bytes);
            }
            let mut skimmer = Skimmer::default();
            skimmer.push(held);
            self.state = State::Skimming(skimmer);
        }
        if let State::Skimming(skimmer) = &mut self.state
            && let Some(subject) = skimmer.push(bytes)
        {
            self.state = State::Skipping;
            on(Frame::TooLarge(Some(subject)));
        }
    }

    pub fn is_over_limit(&self) -> bool {
        !matches!(self.state, State::Holding(_))
    }

    /// Ends the message.
    pub fn end(&mut self, on: &mut impl FnMut(Frame)) {
        match mem::replace(&mut self.state, State::Holding(Vec::new())) {
            State::Holding(mut held) => {
                // Over HTTP a message may span lines. In JSON a line break can only be padding.
                if memchr::memchr(b'\n', &held).is_some() {
                    held.retain(|byte| !matches!(byte, b'\n' | b'\r'));
                }
                held.pop_if(|last| *last == b'\r');
                if held.capacity() > KEPT_BUFFER && held.starts_with(b"{") {
                    // Handed over, so that another thread can work on it without a copy.
                    let lossy = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
                    return on(Frame::Whole(String::from_utf8(held).unwrap_or_else(lossy).into()));
                }
                let line = encoding_rs::UTF_8.decode_with_bom_removal(&held).0;
                if !line.trim_start().is_empty() {
                    on(Frame::Whole(line));
                }
                if held.capacity() <= KEPT_BUFFER {
                    held.clear();
                    self.state = State::Holding(held);
                }
            }
            State::Skimming(_) => on(Frame::TooLarge(None)),
            State::Skipping => (),
        }
    }
}

/// Finds the [`Subject`] of a message that is too large or too broken to parse. The id may come last, as the
/// TypeScript SDK writes it, and values may hold ids of their own.
#[derive(Default)]
pub struct Skimmer {
    depth: u64,
    in_string: bool,
    escaped: bool,
    /// The text is no object, or the object has ended.
    done: bool,
    /// The start of the current top-level member.
    member: Vec<u8>,
    id: Option<Id>,
    kind: Option<fn(Id) -> Subject>,
}

impl Skimmer {
    /// Takes the next bytes, and gives the subject once it is known.
    pub fn push(&mut self, mut bytes: &[u8]) -> Option<Subject> {
        while !self.done && (self.id.is_none() || self.kind.is_none()) {
            let wanted = self.depth == 1 && self.member.len() < LONGEST_MEMBER;
            if self.in_string && !self.escaped && !wanted {
                bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes)?..];
            }
            let byte = *bytes.split_off_first()?;
            self.take(byte);
            if wanted && !(byte == b',' && self.member.is_empty()) {
                self.member.push(byte);
            }
        }
        Some(self.kind?(self.id.clone()?))
    }

    fn take(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return;
        }
        match (self.depth, byte) {
            (0, b'{') => self.depth = 1,
            (0, _) => self.done = byte.is_ascii_graphic(),
            (_, b'"') => self.in_string = true,
            (_, b'{' | b'[') => self.depth += 1,
            (1, b':') => match self.member.trim_ascii() {
                br#""method""# => self.kind = Some(Subject::Request),
                br#""result""# | br#""error""# => self.kind = Some(Subject::Response),
                _ => (),
            },
            (1, b',' | b'}') => {
                if self.member.trim_ascii_start().starts_with(br#""id""#) {
                    let member = format!("{{{}}}", String::from_utf8_lossy(&self.member));
                    self.id = Object::parse(&member).and_then(|member| Id::parse(member.get("id")?));
                }
                self.member.clear();
                self.done = byte == b'}';
            }
            (_, b'}' | b']') => self.depth -= 1,
            _ => (),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_is_found_wherever_the_id_stands_and_however_the_bytes_arrive() {
        let id = |json| Id::parse(json).unwrap();
        let decoys = format!(r#"{{"id":9,"method":"\\","x":["\",\"id\":8}}{}"]}}"#, "é".repeat(900));
        for (message, subject) in [
            (format!(r#"{{"result":{decoys},"jsonrpc":"2.0","id":7}}"#), Some(Subject::Response(id("7")))),
            (
                format!(r#" {{ "id" : "a,\"}}", "error": {decoys}}}"#),
                Some(Subject::Response(id(r#""a,\"}""#))),
            ),
            (format!(r#"{{"params":{decoys},"id":0,"method":"m"}}"#), Some(Subject::Request(id("0")))),
            (format!(r#"{{"method":"m","params":{decoys}}}"#), None),
            (format!(r#"sent {{"id":1,"result":{decoys}}}"#), None),
        ] {
            for size in [1, 7, 4096] {
                let (mut framer, mut seen) = (Framer::new(Bytes(1024)), Vec::new());
                for piece in format!("{message}\n\r\nnext\r\n").as_bytes().chunks(size) {
                    framer.push_lines(piece, &mut |frame| match frame {
                        Frame::Whole(line) => seen.push(Ok(line.into_owned())),
                        Frame::TooLarge(subject) => seen.push(Err(subject)),
                    });
                }
                assert_eq!(seen, [Err(subject.clone()), Ok("next".to_owned())], "{message:.40}");
            }
        }
    }
}
