//! One turn's allowance, shared among its results.

use crate::Tokens;

/// Shares `room` among results that each want `wanted`: small ones stay whole, and large ones get equal
/// parts of the rest.
///
/// ```
/// use tidegate_core::{Tokens, share_turn};
///
/// let shares = share_turn(&[Tokens(9_000), Tokens(200), Tokens(50_000)], Tokens(5_000));
/// assert_eq!(shares, [Tokens(2_400), Tokens(200), Tokens(2_400)]);
/// ```
pub fn share_turn(wanted: &[Tokens], mut room: Tokens) -> Vec<Tokens> {
    let mut smallest_first: Vec<usize> = (0..wanted.len()).collect();
    smallest_first.sort_by_key(|&at| wanted[at]);
    let mut shares = wanted.to_vec();
    for (served, at) in smallest_first.into_iter().enumerate() {
        shares[at] = wanted[at].min(Tokens(room.0 / (wanted.len() - served) as u64));
        room -= shares[at];
    }
    shares
}
