//! How often each kind of line has occurred, in fixed memory.

use std::collections::HashMap;

use foldhash::fast::FixedState;

/// Just under a size at which the table would double.
const MOST_KEYS: usize = 28_000;

#[derive(Default)]
pub(crate) struct Tally {
    counts: HashMap<u32, u32, FixedState>,
    /// Rare keys were forgotten, so counts are lower bounds.
    pub forgot: bool,
}

impl Tally {
    pub(super) fn add(&mut self, key: u32, times: u64) {
        let count = self.counts.entry(key).or_default();
        *count = count.saturating_add(times.try_into().unwrap_or(u32::MAX));
        if self.counts.len() >= MOST_KEYS {
            let mut all: Vec<_> = self.counts.drain().collect();
            let floor = all.select_nth_unstable_by_key(MOST_KEYS / 2, |&(_, count)| count).1.1;
            self.counts.extend(all.into_iter().filter(|&(_, count)| count > floor));
            self.forgot = true;
        }
    }

    pub(crate) fn count(&self, key: u32) -> u32 {
        self.counts.get(&key).copied().unwrap_or(0)
    }
}
