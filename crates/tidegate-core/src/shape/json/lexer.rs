//! A JSON reader that is pushed text in pieces, checks it against RFC 8259, and holds almost none of it.

use crate::json::escaped_char;

/// Deeper nesting is not taken for JSON.
pub(super) const MOST_DEPTH: usize = 128;
const LONGEST_NUMBER: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Object,
    Array,
    Text,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

/// Positions count bytes from the start of the document.
pub(super) trait Handler {
    fn begin_key(&mut self);
    fn begin(&mut self, kind: Kind, at: u64);
    /// More of the open key, string or scalar, with escapes decoded.
    fn text(&mut self, text: &str);
    /// The value that was begun last ends before `at`.
    fn end(&mut self, at: u64);
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    AfterValue,
    InText,
    InEscape,
    InHex,
    InScalar,
    Broken,
}

#[derive(Default)]
pub(super) struct Lexer {
    state: State,
    /// The closing bracket of each open container.
    open: Vec<u8>,
    in_key: bool,
    /// The start of a scalar, where a piece ended inside it, or `\u` escapes that are not passed on yet.
    partial: String,
    read: u64,
}

fn is_scalar(text: &[u8]) -> bool {
    fn digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    let number = || {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let rest = unsigned.strip_prefix(b"0").or_else(|| digits(unsigned))?;
        match rest.strip_prefix(b".").map_or(Some(rest), digits)? {
            [b'e' | b'E', b'+' | b'-', rest @ ..] | [b'e' | b'E', rest @ ..] => digits(rest),
            rest => Some(rest),
        }
    };
    number().is_some_and(<[u8]>::is_empty) || matches!(text, b"true" | b"false" | b"null")
}

impl Lexer {
    pub(super) fn broken(&self) -> bool {
        self.state == State::Broken
    }

    pub(super) fn begun(&self) -> bool {
        self.state != State::Start
    }

    /// Whether exactly one document has been read.
    pub(super) fn complete(&self) -> bool {
        self.state == State::AfterValue && self.open.is_empty()
    }

    pub(super) fn feed(&mut self, text: &str, handler: &mut impl Handler) {
        let bytes = text.as_bytes();
        let mut at = if self.read == 0 && text.starts_with('\u{feff}') { 3 } else { 0 };
        let mut state = self.state;
        while at < bytes.len() {
            let (byte, place) = (bytes[at], self.read + at as u64);
            at += 1;
            state = match (state, byte) {
                (State::Broken, _) => break,
                (State::InText, b'"') => {
                    self.pass_escapes(0, handler);
                    if self.in_key {
                        State::Colon
                    } else {
                        handler.end(place + 1);
                        State::AfterValue
                    }
                }
                (State::InText, b'\\') => State::InEscape,
                (State::InText, ..0x20) => State::Broken,
                (State::InText, _) => {
                    let plain = bytes[at..].iter().position(|&b| b < 0x20 || b == b'"' || b == b'\\');
                    let (from, to) = (at - 1, plain.map_or(bytes.len(), |len| at + len));
                    self.pass_escapes(0, handler);
                    handler.text(&text[from..to]);
                    at = to;
                    State::InText
                }
                (State::InEscape | State::InHex, _) => self.escape(state, byte, handler),
                (State::InScalar, _) => {
                    at -= 1;
                    self.scalar(text, &mut at, handler)
                }
                (_, b' ' | b'\n' | b'\t' | b'\r') => state,
                (State::AfterValue, b',') => match self.open.last() {
                    Some(b'}') => State::Key,
                    Some(_) => State::Value,
                    None => State::Broken,
                },
                (State::AfterValue | State::ValueOrClose | State::KeyOrClose, b']' | b'}')
                    if self.open.last() == Some(&byte) =>
                {
                    self.open.pop();
                    handler.end(place + 1);
                    State::AfterValue
                }
                (State::Colon, b':') => State::Value,
                (State::Key | State::KeyOrClose, b'"') => {
                    handler.begin_key();
                    self.in_key = true;
                    State::InText
                }
                (State::Start | State::Value | State::ValueOrClose, b'"') => {
                    handler.begin(Kind::Text, place);
                    self.in_key = false;
                    State::InText
                }
                (State::Start | State::Value | State::ValueOrClose, b'[' | b'{')
                    if self.open.len() < MOST_DEPTH =>
                {
                    handler.begin(if byte == b'[' { Kind::Array } else { Kind::Object }, place);
                    self.open.push(if byte == b'[' { b']' } else { b'}' });
                    if byte == b'[' { State::ValueOrClose } else { State::KeyOrClose }
                }
                (State::Value | State::ValueOrClose, _) => {
                    handler.begin(Kind::Scalar, place);
                    at -= 1;
                    self.scalar(text, &mut at, handler)
                }
                _ => State::Broken,
            };
        }
        self.state = state;
        self.read += bytes.len() as u64;
    }

    fn scalar(&mut self, text: &str, at: &mut usize, handler: &mut impl Handler) -> State {
        let rest = &text.as_bytes()[*at..];
        let len = rest.iter().position(|&b| !b.is_ascii_alphanumeric() && !matches!(b, b'+' | b'-' | b'.'));
        let mut scalar = &text[*at..*at + len.unwrap_or(rest.len())];
        *at += scalar.len();
        if self.partial.len() + scalar.len() > LONGEST_NUMBER {
            return State::Broken;
        }
        if len.is_none() || !self.partial.is_empty() {
            self.partial.push_str(scalar);
            scalar = &self.partial;
        }
        if len.is_none() {
            return State::InScalar;
        }
        if !is_scalar(scalar.as_bytes()) {
            return State::Broken;
        }
        handler.text(scalar);
        handler.end(self.read + *at as u64);
        self.partial.clear();
        State::AfterValue
    }

    fn escape(&mut self, state: State, byte: u8, handler: &mut impl Handler) -> State {
        const ESCAPE: usize = r"\u0000".len();
        let plain = match (state, byte) {
            (State::InEscape, b'u') => {
                self.partial.push_str(r"\u");
                return State::InHex;
            }
            (State::InEscape, b'"' | b'\\' | b'/') => byte,
            (State::InEscape, b'n') => b'\n',
            (State::InEscape, b't') => b'\t',
            (State::InEscape, b'r') => b'\r',
            (State::InEscape, b'b') => 0x08,
            (State::InEscape, b'f') => 0x0c,
            (State::InHex, _) if byte.is_ascii_hexdigit() => {
                self.partial.push(byte.into());
                if !self.partial.len().is_multiple_of(ESCAPE) {
                    return State::InHex;
                }
                // The last escape waits, since the next may be its other half.
                self.pass_escapes(ESCAPE, handler);
                return State::InText;
            }
            _ => return State::Broken,
        };
        self.pass_escapes(0, handler);
        handler.text(char::from(plain).encode_utf8(&mut [0; 4]));
        State::InText
    }

    /// Passes on the characters of the `\u` escapes that are held, until at most `keep` bytes are.
    #[inline]
    fn pass_escapes(&mut self, keep: usize, handler: &mut impl Handler) {
        while self.partial.len() > keep {
            let c = escaped_char(&self.partial).and_then(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER);
            handler.text(c.encode_utf8(&mut [0; 4]));
            self.partial.drain(..6 * c.len_utf16());
        }
    }
}
