//! The layout of the table from a token's bytes to its rank. The build script includes this file too.

/// Each slot is a little-endian `u32`: some bits of the hash above the rank plus one. 0 is an empty slot.
pub const SLOTS: usize = 1 << 19;
pub const RANK_BITS: u32 = 18;

/// The first slot to try for `bytes`, and the bits that its entry starts with.
pub fn locate(bytes: &[u8]) -> (usize, u32) {
    let mix = |hash: u64, chunk: &[u8]| {
        let word = chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let hash = bytes.chunks(8).fold(bytes.len() as u64, mix);
    ((hash >> (64 - SLOTS.ilog2())) as usize, (hash >> 28) as u32 & (u32::MAX >> RANK_BITS))
}
