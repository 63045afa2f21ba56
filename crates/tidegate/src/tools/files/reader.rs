//! A file as a stream of UTF-8, read once.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Charset, secrets};
use crate::Gate;

/// The start of a file that tells text from binary data.
const START: usize = 8 << 10;
/// Text may hold a NUL here and there, such as a separator in source code, but not in one byte of so many.
const BYTES_PER_NUL: usize = 16;
/// The first read, from which a file's kind is told.
const FIRST_READ: usize = 32 << 10;

/// What a file is, by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Text,
    Binary,
    Pdf,
    /// Text with a private key or a token in it.
    Credentials,
}

impl Kind {
    /// `start` is the file's first 32 KiB or more, or all of it.
    pub fn of(start: &[u8]) -> Self {
        let first = &start[..start.len().min(START)];
        let nuls = memchr::memchr_iter(0, first).count();
        let is_plain = || {
            // The last character may be cut.
            Encoding::utf8_valid_up_to(start) >= first.len().min(start.len().saturating_sub(3))
                && !first.iter().any(|byte| matches!(byte, 1..=6 | 0x7f))
        };
        match Charset::of_bom(first) {
            Some(charset) if charset.encoding != UTF_8 => Self::Text,
            _ if first.starts_with(b"%PDF-") => Self::Pdf,
            _ if nuls > 0 && (nuls * BYTES_PER_NUL > first.len() || !is_plain()) => Self::Binary,
            _ if secrets::holds_credentials(start) => Self::Credentials,
            _ => Self::Text,
        }
    }
}

/// The bytes of a file between two offsets.
#[derive(Clone, Copy)]
struct Part<'a> {
    file: &'a File,
    at: u64,
    end: u64,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = (buffer.len() as u64).min(self.end.saturating_sub(self.at)) as usize;
        let length = self.file.read_at(&mut buffer[..most], self.at)?;
        self.at += length as u64;
        Ok(length)
    }
}

enum Progress<'a> {
    Start,
    /// All so far is valid UTF-8.
    Checking,
    Utf8,
    Decoding(Box<dyn Read + 'a>),
}

/// Gives a file's text without its byte-order mark. The encoding is looked into only when a byte is not UTF-8.
pub(crate) struct TextReader<'a, F> {
    rest: Part<'a>,
    progress: Progress<'a>,
    /// Asked once. A file that it does not want reads as empty.
    wanted: F,
    /// What is left of the first read, if the caller had too little room for it.
    first: io::Cursor<Vec<u8>>,
    /// Known after the first read.
    pub kind: Kind,
    /// Known at the end.
    pub charset: Charset,
}

impl<'a, F: Fn(Kind) -> bool> TextReader<'a, F> {
    /// Reads up to the offset `end`.
    pub fn new(file: &'a File, end: u64, wanted: F) -> Self {
        let rest = Part { file, at: 0, end };
        Self {
            rest,
            progress: Progress::Start,
            wanted,
            first: io::Cursor::default(),
            kind: Kind::Text,
            charset: Charset::UTF_8,
        }
    }

    /// Goes back to `at`, and reads on in this encoding.
    fn settle(&mut self, charset: Charset, at: u64) {
        (self.charset, self.rest.at) = (charset, at);
        self.progress = match charset.encoding {
            encoding if encoding == UTF_8 => Progress::Utf8,
            encoding => Progress::Decoding(Box::new(
                DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_sniffing(false).build(self.rest),
            )),
        };
    }
}

impl<F: Fn(Kind) -> bool> Read for TextReader<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if matches!(self.progress, Progress::Start) && buffer.len() < FIRST_READ {
            let mut first = [0; FIRST_READ];
            let length = self.read(&mut first)?;
            self.first = io::Cursor::new(first[..length].to_vec());
        }
        if let length @ 1.. = self.first.read(buffer)? {
            return Ok(length);
        }
        match &mut self.progress {
            Progress::Decoding(decoder) => return decoder.read(buffer),
            Progress::Utf8 => return self.rest.read(buffer),
            Progress::Start | Progress::Checking => {}
        }
        let (at, length) = (self.rest.at, self.rest.read(buffer)?);
        let bytes = &buffer[..length];
        if let Progress::Start = std::mem::replace(&mut self.progress, Progress::Checking) {
            self.kind = Kind::of(bytes);
            if !(self.wanted)(self.kind) {
                self.rest.end = 0;
                return Ok(0);
            }
            if let Some(charset) = Charset::of_bom(bytes) {
                self.settle(charset, charset.bom as u64);
                return self.read(buffer);
            }
            if matches!(self.kind, Kind::Binary | Kind::Pdf) {
                self.progress = Progress::Utf8;
                return Ok(length);
            }
        }
        if Encoding::utf8_valid_up_to(bytes) == length {
            return Ok(length);
        }
        self.settle(Charset::detect(Part { at: 0, ..self.rest })?, at);
        self.read(buffer)
    }
}

/// A reader whose bytes pass through a function, which is given an empty piece at the end.
pub(crate) struct Filtered<R, F> {
    inner: R,
    filter: F,
    ready: io::Cursor<Vec<u8>>,
    ended: bool,
}

impl<R: Read, F: FnMut(&[u8], &mut Vec<u8>)> Filtered<R, F> {
    pub fn new(inner: R, filter: F) -> Self {
        Self { inner, filter, ready: io::Cursor::default(), ended: false }
    }
}

impl<R: Read, F: FnMut(&[u8], &mut Vec<u8>)> Read for Filtered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.ready.read(buffer)?;
            if length > 0 || self.ended || buffer.is_empty() {
                return Ok(length);
            }
            let length = self.inner.read(buffer)?;
            self.ended = length == 0;
            self.ready.set_position(0);
            self.ready.get_mut().clear();
            (self.filter)(&buffer[..length], self.ready.get_mut());
        }
    }
}

/// `text` with the gate's keys struck.
pub(crate) fn without_keys<'a>(text: impl Read + 'a, gate: &Gate) -> Box<dyn Read + 'a> {
    let Some(mut redactor) = gate.keys().redactor() else { return Box::new(text) };
    Box::new(Filtered::new(text, move |piece: &[u8], out: &mut Vec<u8>| match piece {
        [] => out.extend_from_slice(redactor.held()),
        _ => redactor.push(piece, |safe| out.extend_from_slice(safe)),
    }))
}
