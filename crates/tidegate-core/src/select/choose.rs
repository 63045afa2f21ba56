//! Choosing the entries that are worth most within a room, where every gap costs a marker.
//!
//! This is a knapsack problem, solved by Lagrangian relaxation: put a price on tokens, and the best choice is the one
//! with the most value less cost, which one pass finds. Then bisect for the lowest price at which that choice fits.
//!
//! Say that three neighbours cost 10 tokens each and are worth 9, 1 and 9, and that a marker costs 8. At 0.2 a token
//! all three give 19 - 6 - 1.6 = 11.4. Without the middle one they need a second marker, and give 18 - 4 - 3.2 = 10.8.
//! So a dull line stays where it joins two good ones.

use std::collections::BinaryHeap;

/// The natural logarithms of the prices between which the search runs.
const PRICES: (f64, f64) = (-16.0, 16.0);
/// Only the entries that would fill this many rooms have their tokens counted. Guesses are off by less than that.
const COUNTED_ROOMS: f64 = 2.2;
/// Steps of the bisection on guessed costs, and on counted ones. The latter finds the price to within 0.4%.
const ROUGH_STEPS: u32 = 9;
const FINE_STEPS: u32 = 13;
/// The room counts as full when this many entries have not fitted.
const MOST_REFUSALS: u32 = 64;

/// What an entry is worth, and what it costs.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub value: f32,
    pub cost: f32,
    /// Entries with consecutive numbers need no marker between them.
    pub piece: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Gaps {
    /// The cost of a marker.
    pub cost: f32,
    /// The number of the stream's last piece, which needs no marker after it.
    pub last_piece: u64,
}

/// The best choice at this price, as indices in order, and its cost.
pub(super) fn at_price(items: &[Item], gaps: Gaps, price: f64) -> (Vec<usize>, f64) {
    let Gaps { cost: gap, last_piece: last } = gaps;
    // For each item: whether its run begins with it, and whether the best choice up to it holds it.
    let mut steps = Vec::with_capacity(items.len());
    let (mut best, mut ending_here, mut last_piece) = (0.0, f64::NEG_INFINITY, u64::MAX);
    for item in items {
        let fresh = best - if item.piece == 0 { 0.0 } else { price * f64::from(gap) };
        let begins = last_piece.wrapping_add(1) != item.piece || fresh > ending_here;
        ending_here =
            if begins { fresh } else { ending_here } + f64::from(item.value) - price * f64::from(item.cost);
        ending_here += if item.piece == last { price * f64::from(gap) } else { 0.0 };
        steps.push((begins, ending_here > best));
        best = best.max(ending_here);
        last_piece = item.piece;
    }
    let (mut chosen, mut cost, mut in_run) = (Vec::new(), 0.0, false);
    for (at, &(begins, held)) in steps.iter().enumerate().rev() {
        if in_run || held {
            chosen.push(at);
            cost += f64::from(items[at].cost + if begins && items[at].piece > 0 { gap } else { 0.0 });
            in_run = !begins;
        }
    }
    cost += if chosen.first().is_some_and(|&at| items[at].piece == last) { 0.0 } else { f64::from(gap) };
    chosen.reverse();
    (chosen, cost)
}

/// The best choice that costs at most `room`.
fn within(items: &[Item], gaps: Gaps, room: f64, steps: u32) -> (Vec<usize>, f64) {
    let (mut low, mut high) = PRICES;
    let mut best = (Vec::new(), f64::from(gaps.cost));
    for _ in 0..steps {
        let middle = (low + high) / 2.0;
        let choice = at_price(items, gaps, middle.exp());
        if choice.1 <= room {
            (best, high) = (choice, middle);
        } else {
            low = middle;
        }
    }
    best
}

/// Chooses among `items`, whose costs are guessed shares of the room, for a total cost of at most 1. `exact` gives an item's
/// true cost, and is asked only about likely ones.
pub(super) fn choose(items: &[Item], gaps: Gaps, exact: impl Fn(usize) -> f32) -> Vec<usize> {
    let likely = within(items, gaps, COUNTED_ROOMS, ROUGH_STEPS).0;
    let priced: Vec<Item> = likely.iter().map(|&at| Item { cost: exact(at), ..items[at] }).collect();
    let Gaps { cost: gap, last_piece: last } = gaps;
    let (first, mut spent) = within(&priced, gaps, 1.0, FINE_STEPS);
    let mut shown = vec![false; items.len()];
    for at in first {
        shown[likely[at]] = true;
    }

    // A price leaves some room unused, which goes to the best of the rest. A run that grows needs no marker.
    let neighbours = |at: usize| {
        let beside =
            move |other: &usize| items.get(*other).is_some_and(|o| o.piece.abs_diff(items[at].piece) == 1);
        [at.wrapping_sub(1), at + 1].into_iter().filter(beside)
    };
    let markers = |at: usize, shown: &[bool]| {
        let joined = neighbours(at).filter(|&other| shown[other]).count()
            + usize::from(items[at].piece == 0)
            + usize::from(items[at].piece == last);
        gap * (1.0 - joined as f32)
    };
    let offer = |at: usize, shown: &[bool]| {
        let wanted = !shown[at] && items[at].value > 0.0;
        wanted.then(|| ((items[at].value / (items[at].cost + markers(at, shown).max(0.0))).to_bits(), at))
    };
    let mut offers: BinaryHeap<_> = (0..items.len()).filter_map(|at| offer(at, &shown)).collect();
    let mut refusals = 0;
    while refusals < MOST_REFUSALS
        && let Some((_, at)) = offers.pop()
    {
        if shown[at] {
            continue;
        }
        let cost = f64::from(exact(at) + markers(at, &shown));
        if spent + cost > 1.0 {
            refusals += 1;
            continue;
        }
        spent += cost;
        shown[at] = true;
        offers.extend(neighbours(at).filter_map(|other| offer(other, &shown)));
    }
    (0..items.len()).filter(|&at| shown[at]).collect()
}
