//! Locks between threads and between processes.

use std::fs::{File, TryLockError};
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// One call's panic must not fail all later ones.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A process that is stopped while it holds a lock must not hang the others.
const PATIENCE: Duration = Duration::from_secs(10);

/// A file on which this process holds the exclusive `flock`.
pub(crate) struct FileLock(pub File);

impl FileLock {
    /// Waits for the lock. The error is `WouldBlock` if its holder keeps it for too long.
    pub fn take(file: File) -> io::Result<Self> {
        let (start, mut pause) = (Instant::now(), Duration::from_micros(50));
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => std::thread::sleep(pause),
                Err(error) => return Err(error.into()),
            }
            pause = (pause * 2).min(Duration::from_millis(10));
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread just forked shares the descriptor.
        let _ = self.0.unlock();
    }
}
