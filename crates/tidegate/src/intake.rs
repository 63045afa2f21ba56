//! A capture that moves to a thread of its own once its stream is a flood, so that reading and saving go on
//! beside the analysis. The result is the same either way.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{Builder, JoinHandle};

use crate::gate::READ_SIZE;
use crate::locking::lock;
use crate::{Bytes, Capture, Excerpt, Limits};

/// A shorter stream would not repay the thread and the copying.
const FLOOD: Bytes = Bytes(512 << 10);
const BUFFERS: usize = 4;

struct Helper {
    filling: Vec<u8>,
    full: SyncSender<Vec<u8>>,
    empty: Mutex<Receiver<Vec<u8>>>,
    thread: JoinHandle<()>,
}

pub(crate) struct Intake {
    capture: Arc<Mutex<Capture>>,
    helper: Option<Helper>,
    total: Bytes,
}

impl Helper {
    fn start(capture: Arc<Mutex<Capture>>) -> Option<Self> {
        let ((full, to_take), (taken, empty)) = (sync_channel::<Vec<u8>>(BUFFERS), sync_channel(BUFFERS));
        (1..BUFFERS).for_each(|_| _ = taken.send(Vec::with_capacity(READ_SIZE)));
        let work = move || {
            for mut buffer in to_take {
                lock(&capture).push(&buffer);
                buffer.clear();
                _ = taken.send(buffer);
            }
        };
        let thread = Builder::new().name("tidegate-capture".into()).spawn(work).ok()?;
        Some(Self { filling: Vec::with_capacity(READ_SIZE), full, empty: Mutex::new(empty), thread })
    }

    fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(READ_SIZE - self.filling.len()));
            self.filling.extend_from_slice(now);
            bytes = later;
            if self.filling.len() == READ_SIZE {
                _ = self.full.send(std::mem::take(&mut self.filling));
                self.filling = lock(&self.empty).recv().unwrap_or_default();
            }
        }
    }
}

impl Intake {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { capture: Arc::new(Mutex::new(Capture::new(limits))), helper: None, total: Bytes(0) }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        if self.helper.is_none() && self.total >= FLOOD {
            self.helper = Helper::start(self.capture.clone());
        }
        self.total += Bytes(bytes.len() as u64);
        match &mut self.helper {
            Some(helper) => helper.push(bytes),
            None => lock(&self.capture).push(bytes),
        }
    }

    pub(crate) fn total(&self) -> Bytes {
        self.total
    }

    /// Waits until the capture has all that was pushed.
    fn catch_up(&mut self) {
        if let Some(Helper { filling, full, thread, .. }) = self.helper.take() {
            _ = full.send(filling);
            drop(full);
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    }

    pub(crate) fn newlines(&mut self) -> u64 {
        self.catch_up();
        lock(&self.capture).newlines()
    }

    pub(crate) fn finish(mut self, exit_code: Option<i32>) -> Excerpt {
        self.catch_up();
        let capture = Arc::into_inner(self.capture).expect("the thread has ended");
        capture.into_inner().unwrap_or_else(PoisonError::into_inner).finish(exit_code)
    }
}
