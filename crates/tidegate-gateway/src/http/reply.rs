//! A reply on its way to the client: its body, and the meter that reads along.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use flate2::write::{GzDecoder, ZlibDecoder};
use hyper::body::{Body, Bytes, Frame, SizeHint};
use tidegate_protocols::{Tallied, Tally};
use tokio::sync::mpsc;

/// An error in it breaks the client's connection, as the upstream's broke.
pub(super) type Feed = mpsc::Sender<io::Result<Bytes>>;

pub(super) enum ReplyBody {
    Whole(Option<Bytes>),
    Relayed(mpsc::Receiver<io::Result<Bytes>>),
}

impl ReplyBody {
    pub fn whole(text: String) -> Self {
        Self::Whole(Some(text.into()))
    }

    /// It holds one chunk, so a slow client slows the upstream and fills no memory.
    pub fn relayed() -> (Feed, Self) {
        let (feed, chunks) = mpsc::channel(1);
        (feed, Self::Relayed(chunks))
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready(bytes.take().map(Ok)),
            Self::Relayed(chunks) => chunks.poll_recv(context),
        }
        .map_ok(Frame::data)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Relayed(_) => SizeHint::default(),
        }
    }
}

/// Reads a copy of a reply, through its encoding.
pub(super) struct Meter {
    tally: Tally,
    decoder: Decoder,
}

enum Decoder {
    None,
    Gzip(Box<GzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

/// Compressed bytes that are decoded at a time. They can grow a thousandfold.
const STEP: usize = 1024;

impl Meter {
    pub fn new(tally: Tally, encoding: Option<&str>) -> Self {
        let decoder = match encoding {
            Some("gzip" | "x-gzip") => Decoder::Gzip(Box::new(GzDecoder::new(Vec::new()))),
            Some("deflate") => Decoder::Deflate(Box::new(ZlibDecoder::new(Vec::new()))),
            _ => Decoder::None,
        };
        Self { tally, decoder }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        // What cannot be decoded has no usage, and is charged our own count.
        let write =
            |decoder: &mut dyn Write, step| drop(decoder.write_all(step).and_then(|()| decoder.flush()));
        for step in bytes.chunks(STEP) {
            let decoded = match &mut self.decoder {
                Decoder::None => return self.tally.push(bytes),
                Decoder::Gzip(decoder) => (write(decoder, step), decoder.get_mut()).1,
                Decoder::Deflate(decoder) => (write(decoder, step), decoder.get_mut()).1,
            };
            self.tally.push(decoded);
            decoded.clear();
        }
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn finish(self, arrived: bool) -> Tallied {
        self.tally.finish(arrived)
    }
}
