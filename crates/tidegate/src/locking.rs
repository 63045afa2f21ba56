//! Locking a mutex, also after a thread has panicked with it.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// One call's panic must not fail all later ones.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
