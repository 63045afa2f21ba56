//! Finding how much of a source fits a result, with few token counts.
//!
//! A page's cost is nearly linear in its rows, so each trial is placed by interpolation (the secant method). That takes
//! some four counts of a full page, where bisection takes a dozen.

use crate::Room;

/// A trial is at most this many times the last that fitted, so that none is far too large.
const MOST_GROWTH: usize = 16;
/// After so many trials the cost is not linear, and every other trial doubles or bisects, which bounds their number.
const TRUSTED_TRIALS: usize = 8;

#[derive(Clone, Copy)]
struct Trial {
    size: usize,
    /// The share of the room that it takes.
    load: f64,
}

/// The largest `n` up to `most` for which `draw(n)` fits `room`, given that a larger `n` draws more; else 0.
pub(crate) fn most(room: &Room, most: usize, mut draw: impl FnMut(usize) -> String) -> usize {
    let nothing = Trial { size: 0, load: 0.0 };
    let (mut earlier, mut fitting, mut too_large) = (nothing, nothing, None::<Trial>);
    for trials in 0.. {
        let end = too_large.map_or(most, |trial| trial.size - 1);
        if fitting.size >= end {
            break;
        }
        let other = too_large.unwrap_or(earlier);
        let slope = (other.load - fitting.load) / (other.size as f64 - fitting.size as f64);
        let guess = match too_large {
            None if trials > TRUSTED_TRIALS && trials % 2 == 0 => fitting.size.saturating_mul(2),
            Some(trial) if trials > TRUSTED_TRIALS && trials % 2 == 0 => fitting.size.midpoint(trial.size),
            _ if slope > 0.0 => fitting.size.saturating_add(((1.0 - fitting.load) / slope) as usize),
            _ => usize::MAX,
        };
        let size = guess.min(fitting.size.saturating_mul(MOST_GROWTH)).clamp(fitting.size + 1, end);
        let text = draw(size);
        let by_bytes = text.len() as f64 / room.bytes.0.max(1) as f64;
        let tokens = (text.len() <= room.bytes.as_usize()).then(|| room.tokenizer.count(&text));
        let load = by_bytes.max(tokens.map_or(0.0, |tokens| tokens.0 as f64 / room.tokens.0.max(1) as f64));
        if tokens.is_some_and(|tokens| tokens <= room.tokens) {
            (earlier, fitting) = (fitting, Trial { size, load });
        } else {
            too_large = Some(Trial { size, load });
        }
    }
    fitting.size
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Bytes, Tokenizer, Tokens};

    #[test]
    fn it_finds_the_largest_that_fits_in_few_trials_whatever_the_cost() {
        type Cost = fn(usize) -> usize;
        let costs: [(Cost, usize); 5] = [
            (|n| 30 + 7 * n, 7),
            (|n| n * n, 40),
            (|n| n.isqrt() * 20, 70),
            (|n| if n < 700 { 9_990 } else { 50_000 }, 70),
            (|_| 50_000, 1),
        ];
        let tokenizer = Tokenizer::Custom(Arc::new(|text: &str| Tokens(text.parse().unwrap())));
        let room = Room { tokens: Tokens(10_000), bytes: Bytes(1000), tokenizer };
        for (cost, most_trials) in costs {
            for limit in [0, 1, 99, 1_000_000] {
                let mut trials = 0;
                let found = most(&room, limit, |n| (cost(n).to_string(), trials += 1).0);
                assert_eq!(found, (1..=limit).take_while(|&n| cost(n) <= 10_000).count());
                assert!(trials <= most_trials, "{trials} for {found}");
            }
        }
    }
}
