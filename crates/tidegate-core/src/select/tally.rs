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
        let at = match keys.iter().position(|&own| own == key) {
            Some(at) => at,
            None => {
                let rarest =
                    (1..4).fold(0, |rarest, at| if counts[at] < counts[rarest] { at } else { rarest });
                if counts[rarest] > 0 && can_grow {
                    self.grow();
                    return self.add(key, times);
                }
                self.forgot |= counts[rarest] > 0;
                (keys[rarest], counts[rarest]) = (key, 0);
                rarest
            }
        };
        counts[at] = counts[at].saturating_add(times.try_into().unwrap_or(u32::MAX));
        counts[at]
    }

    #[cold]
    fn grow(&mut self) {
        for [keys, counts] in std::mem::replace(self, Self::with_buckets(self.buckets.len() * 4)).buckets {
            for (key, count) in keys.into_iter().zip(counts).filter(|(_, count)| *count > 0) {
                self.add(key, count.into());
            }
        }
    }

    pub(crate) fn count(&self, key: u32) -> u32 {
        let [keys, counts] = &self.buckets[self.bucket(key)];
        keys.iter().position(|&own| own == key).map_or(0, |at| counts[at])
    }
}
