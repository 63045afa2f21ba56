//! How often each kind of line has occurred, in fixed memory.

const BUCKETS: usize = 1 << 13;

/// A key has a place in one bucket of four. If that is full, its rarest key is forgotten.
pub(crate) struct Tally {
    /// Four keys, then their counts.
    buckets: Vec<[[u32; 4]; 2]>,
    /// Rare keys were forgotten, so counts are lower bounds.
    pub forgot: bool,
}

impl Default for Tally {
    fn default() -> Self {
        Self { buckets: vec![[[0; 4]; 2]; BUCKETS], forgot: false }
    }
}

fn bucket(key: u32) -> usize {
    (key.wrapping_mul(0x85eb_ca6b) >> (32 - BUCKETS.ilog2())) as usize
}

impl Tally {
    /// Returns the key's new count.
    pub(super) fn add(&mut self, key: u32, times: u64) -> u32 {
        let [keys, counts] = &mut self.buckets[bucket(key)];
        let at = keys.iter().position(|&own| own == key).unwrap_or_else(|| {
            let rarest = (1..4).fold(0, |rarest, at| if counts[at] < counts[rarest] { at } else { rarest });
            self.forgot |= counts[rarest] > 0;
            (keys[rarest], counts[rarest]) = (key, 0);
            rarest
        });
        counts[at] = counts[at].saturating_add(times.try_into().unwrap_or(u32::MAX));
        counts[at]
    }

    pub(crate) fn count(&self, key: u32) -> u32 {
        let [keys, counts] = &self.buckets[bucket(key)];
        keys.iter().position(|&own| own == key).map_or(0, |at| counts[at])
    }
}
