//! Sharing work among cores, with as many threads as the system grants.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, Builder};

use crate::locking::lock;

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` on this thread and on others, up to one a core and `most` in all.
pub(crate) fn on_all_cores(most: usize, work: impl Fn() + Sync) {
    thread::scope(|scope| {
        // Asking for the cores reads several files.
        (1..if most > 1 { cores().min(most) } else { 1 })
            .for_each(|_| drop(Builder::new().spawn_scoped(scope, &work)));
        work();
    });
}

/// How many further threads can run now, up to one a core and `most`. For a library that panics if it is refused one.
pub(crate) fn granted(most: usize) -> usize {
    let gate = Mutex::new(());
    thread::scope(|scope| {
        let closed = lock(&gate);
        let start = |_| Builder::new().spawn_scoped(scope, || drop(lock(&gate))).ok();
        let threads: Vec<_> = (0..cores().min(most)).map_while(start).collect();
        drop(closed);
        threads.into_iter().filter_map(|thread| thread.join().ok()).count()
    })
}

/// A semaphore: it lets only so many threads do a kind of work at once.
pub(crate) struct Turns {
    free: Mutex<usize>,
    freed: Condvar,
}

/// The right to work, until it is dropped.
pub(crate) struct Turn(&'static Turns);

impl Turns {
    pub const fn new(at_once: usize) -> Self {
        Self { free: Mutex::new(at_once), freed: Condvar::new() }
    }

    pub fn take(&'static self) -> Turn {
        *self
            .freed
            .wait_while(lock(&self.free), |free| *free == 0)
            .unwrap_or_else(PoisonError::into_inner) -= 1;
        Turn(self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *lock(&self.0.free) += 1;
        self.0.freed.notify_one();
    }
}
