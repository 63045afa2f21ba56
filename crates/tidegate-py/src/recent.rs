//! The sources of the latest cut results, so that a ledger renders them again instead of cutting their text twice.
//!
//! A tool hands its result on as a plain `str`, so the text itself is the key. Nothing is kept in a program that has no ledger.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use tidegate::{Activity, Bounded};

use crate::results::{Held, lock};

/// Enough for the parallel calls of several runs. Each holds an excerpt, of a few megabytes at most.
const KEPT: usize = 64;

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static RECENT: Mutex<VecDeque<(String, Held, Activity)>> = Mutex::new(VecDeque::new());

pub fn start_keeping() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// `shown` is `source` at its full cap.
pub fn keep(py: Python<'_>, shown: &Bounded, source: impl FnOnce() -> (Held, Activity)) {
    if shown.truncated() && IS_WANTED.load(Ordering::Relaxed) {
        let (held, activity) = source();
        let mut recent = lock(py, &RECENT);
        recent.retain(|(_, other, _)| !Arc::ptr_eq(other, &held));
        recent.push_front((shown.text().to_owned(), held, activity));
        recent.truncate(KEPT);
    }
}

/// The source of `text`, unless Python still holds it and may use it again.
pub fn take(py: Python<'_>, text: &str) -> Option<(tidegate::Pending, Activity)> {
    let mut recent = lock(py, &RECENT);
    let at = recent.iter().position(|(shown, ..)| shown == text)?;
    let (_, held, activity) = recent.remove(at)?;
    let pending = Arc::into_inner(held)?.into_inner().unwrap_or_else(PoisonError::into_inner)?;
    Some((pending, activity))
}
