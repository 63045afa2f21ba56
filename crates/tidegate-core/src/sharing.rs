//! Dividing too little room.

/// Shares `room` among those who each want `wanted`: small wants are met, and large ones get equal parts of the rest.
///
/// ```
/// assert_eq!(tidegate_core::fair_shares(&[9_000, 200, 50_000], 5_000), [2_400, 200, 2_400]);
/// ```
pub fn fair_shares(wanted: &[u64], mut room: u64) -> Vec<u64> {
    // What does not divide goes to the last served, which among equals is the first.
    let mut smallest_first: Vec<usize> = (0..wanted.len()).rev().collect();
    smallest_first.sort_by_key(|&at| wanted[at]);
    let mut shares = wanted.to_vec();
    for (served, at) in smallest_first.into_iter().enumerate() {
        shares[at] = wanted[at].min(room / (wanted.len() - served) as u64);
        room -= shares[at];
    }
    shares
}
