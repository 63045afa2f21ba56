//! How often each kind of line has occurred, in bounded memory.

/// A tally starts small, so that a short text touches little memory, and grows fourfold up to the most.
const FEWEST_BUCKETS: usize = 1 << 7;
const MOST_BUCKETS: usize = 1 << 13;

/// A key has a place in one bucket of four. If that is full and the tally cannot grow, its rarest key is forgotten.
pub(crate) struct Tally {
    /// Four keys, then their counts.
    buckets: Vec<[[u32; 4]; 2]>,
    /// Rare keys were forgotten, so counts are lower bounds.
    pub forgot: bool,
}

impl Default for Tally {
    fn default() -> Self {
        Self::with_buckets(FEWEST_BUCKETS)
    }
}

impl Tally {
    fn with_buckets(count: usize) -> Self {
        Self { buckets: vec![[[0; 4]; 2]; count], forgot: false }
    }

    fn bucket(&self, key: u32) -> usize {
        ((u64::from(key.wrapping_mul(0x85eb_ca6b)) * self.buckets.len() as u64) >> 32) as usize
    }

    /// Returns the key's new count.
    pub(crate) fn add(&mut self, key: u32, times: u64) -> u32 {
        let (bucket, can_grow) = (self.bucket(key), self.buckets.len() < MOST_BUCKETS);
        let [keys, counts] = &mut self.buckets[bucket];
        // The key's own place, or else that of the rarest. Found without a branch, since none could be predicted.
        let order = |at: usize| (u64::from(keys[at] != key) * (u64::from(counts[at]) + 1)) << 2 | at as u64;
        let at = (order(0).min(order(1)).min(order(2).min(order(3))) & 3) as usize;
        let is_own = keys[at] == key;
        if !is_own & (counts[at] > 0) {
            if can_grow {
                self.grow();
                return self.add(key, times);
            }
            self.forgot = true;
        }
        let count = (counts[at] * u32::from(is_own)).saturating_add(times.try_into().unwrap_or(u32::MAX));
        (keys[at], counts[at]) = (key, count);
        count
    }

    #[cold]
    fn grow(&mut self) {
        // The keys of one bucket go to four that get no others, so each finds a free place.
        for [keys, counts] in std::mem::replace(self, Self::with_buckets(self.buckets.len() * 4)).buckets {
            for at in (0..4).take_while(|&at| counts[at] > 0) {
                let bucket = self.bucket(keys[at]);
                let [new_keys, new_counts] = &mut self.buckets[bucket];
                let free = new_counts.iter().filter(|&&count| count > 0).count();
                (new_keys[free], new_counts[free]) = (keys[at], counts[at]);
            }
        }
    }

    pub(crate) fn count(&self, key: u32) -> u32 {
        let [keys, counts] = &self.buckets[self.bucket(key)];
        (0..4).map(|at| counts[at] * u32::from(keys[at] == key)).sum()
    }
}
