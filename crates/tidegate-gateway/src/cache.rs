//! What one process keeps in memory so as not to work it out again.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// A map of bounded weight and age. It is emptied when it passes either, which costs only time.
pub(crate) struct Cache<K, V> {
    most: usize,
    lasts: Duration,
    held: Mutex<Held<K, V>>,
}

struct Held<K, V> {
    entries: HashMap<K, V>,
    weight: usize,
    since: Instant,
}

impl<K, V> Default for Held<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), weight: 0, since: Instant::now() }
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    /// `most` is in bytes.
    pub fn new(most: usize, lasts: Duration) -> Self {
        Self { most, lasts, held: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Held<K, V>> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        if held.weight > self.most || held.since.elapsed() > self.lasts {
            *held = Held::default();
        }
        held
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.lock().entries.get(key).cloned()
    }

    /// `owned` is the bytes that `value` holds on the heap, beyond those of any that it replaces.
    pub fn put(&self, key: K, value: V, owned: usize) {
        let mut held = self.lock();
        let is_new = held.entries.insert(key, value).is_none();
        held.weight += owned + if is_new { size_of::<(K, V)>() } else { 0 };
    }
}
