//! Taking in a request's body, in bounded time and memory.

use std::borrow::Cow;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Body, Incoming};
use tidegate::{Bytes, Limits};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::refusal::Refusal;

/// Large bodies that are in memory at once. In a burst the others wait in their sockets, for a millisecond or so each.
const SLOTS: usize = 16;
const SMALL_BODY: u64 = 32 << 10;
/// A slot is given up by a client that pauses for this long, and by any request after the longer time, so that neither a
/// slow client nor a slow upstream holds the others up.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// Each so many bytes give a client one more second than `client_timeout`.
const SLOWEST_RATE: f64 = 16_384.0;
/// A declared length is believed up to this.
const PREALLOCATED: u64 = 4 << 20;
/// How long a refused body is still read. A client that is cut off while it sends never sees the answer.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Intake(Arc<Semaphore>);

impl Default for Intake {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(SLOTS)))
    }
}

#[derive(Default)]
struct Slot(Mutex<Option<OwnedSemaphorePermit>>);

impl Slot {
    fn free(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

/// A body. Its slot is free again once it is dropped.
pub(super) struct Received {
    pub bytes: Vec<u8>,
    slot: Arc<Slot>,
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Intake {
    pub async fn read(
        &self,
        headers: &HeaderMap,
        mut body: Incoming,
        limits: &Limits,
    ) -> Result<Received, Refusal> {
        let (most, declared) = (limits.max_request_bytes, body.size_hint());
        if declared.lower() > most.0 {
            discard(headers, body);
            return Err(Refusal::TooLarge(most));
        }
        let slot = if declared.upper().is_some_and(|size| size <= SMALL_BODY) {
            Arc::default()
        } else {
            self.slot().await
        };
        let mut received =
            Received { bytes: Vec::with_capacity(declared.lower().min(PREALLOCATED) as usize), slot };
        let start = Instant::now();
        loop {
            let frame = match timeout(LONGEST_PAUSE, body.frame()).await {
                Ok(frame) => frame,
                Err(_) => {
                    received.slot.free();
                    let earned = start + Duration::from_secs_f64(received.bytes.len() as f64 / SLOWEST_RATE);
                    let deadline = earned.min(Instant::now()) + limits.client_timeout;
                    timeout_at(deadline, body.frame()).await.map_err(|_| Refusal::SlowClient)?
                }
            };
            let Some(frame) = frame else { return Ok(received) };
            let data = frame.map_err(|_| Refusal::BrokenBody)?.into_data().unwrap_or_default();
            if received.bytes.len() + data.len() > most.as_usize() {
                discard(&HeaderMap::new(), body);
                return Err(Refusal::TooLarge(most));
            }
            received.bytes.extend_from_slice(&data);
            if start.elapsed().as_secs_f64()
                > limits.client_timeout.as_secs_f64() + received.bytes.len() as f64 / SLOWEST_RATE
            {
                return Err(Refusal::SlowClient);
            }
        }
    }

    async fn slot(&self) -> Arc<Slot> {
        let slot = Arc::new(Slot(Mutex::new(self.0.clone().acquire_owned().await.ok())));
        let held = Arc::downgrade(&slot);
        tokio::spawn(async move {
            sleep(LONGEST_TURN).await;
            held.upgrade().inspect(|slot| slot.free());
        });
        slot
    }
}

/// Reads and drops a body that is refused, unless its client waits for permission to send it.
pub(super) fn discard(headers: &HeaderMap, mut body: Incoming) {
    if !headers.contains_key("expect") {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

/// `body` without its `encoding`. One that cannot be decoded is given as it is, and so will not be understood.
pub(super) fn decoded<'b>(
    encoding: Option<&str>,
    body: &'b [u8],
    most: Bytes,
) -> Result<Cow<'b, [u8]>, Refusal> {
    let mut plain = Vec::new();
    let mut take = |decoder: &mut dyn Read| {
        let room = (most.0 - plain.len() as u64).saturating_add(1);
        decoder.take(room).read_to_end(&mut plain).is_ok() && plain.len() <= most.as_usize()
    };
    let is_decoded = match encoding {
        Some("gzip" | "x-gzip") => take(&mut flate2::read::MultiGzDecoder::new(body)),
        Some("deflate") => take(&mut flate2::read::ZlibDecoder::new(body)),
        Some("zstd") => {
            let (mut frames, mut is_sound) = (body, true);
            while is_sound && !frames.is_empty() {
                is_sound = ruzstd::decoding::StreamingDecoder::new(&mut frames)
                    .is_ok_and(|mut frame| take(&mut frame));
            }
            is_sound
        }
        _ => false,
    };
    match is_decoded {
        true => Ok(plain.into()),
        false if plain.len() > most.as_usize() => Err(Refusal::TooLarge(most)),
        false => Ok(body.into()),
    }
}
