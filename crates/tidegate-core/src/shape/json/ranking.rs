//! How far each value is from the reader's attention, in about the bytes that would be read before it.
//!
//! A value is as far as its parent, plus the siblings before it. A large sibling counts only so much, so that every
//! part of a document gets its turn. A value that fails or is rare is near wherever it stands, and so are the values
//! around it: in `{"rows": [3,000 rows]}` row 1,700 is about 80,000 away, but if it has failed it is at 0.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::lexer::Kind;
use super::signs::Judge;
use super::tree::{Node, SMALL};
use crate::select::mix;

/// The most that one sibling counts for.
const LARGEST_STEP: u64 = 400;
/// A scalar of at most this many bytes is a plain field. Those are cheap and telling, so they count only a part.
const PLAIN_FIELD: u64 = 100;
const PLAIN_FIELD_WEIGHT: f32 = 0.125;
/// Other keys count in full only in a map of this many. Fewer are the outline of the document.
const OUTLINE_KEYS: f32 = 64.0;
/// How many of the last keys or records are also counted from the end, where a status or a cursor stands.
pub(super) const LAST: usize = 4;
const STEP_FROM_END: f32 = 100.0;
/// The distance of each further kind of failure in a field, and of each repeat of a kind.
const NEXT_FAILURE: f32 = 50.0;
const NEXT_REPEAT: f32 = 150.0;
/// The same for rare values, of which only so many are brought near.
const NEXT_RARE: f32 = 60.0;
const MOST_RARE: usize = 32;
/// The records of a log that lead up to a failing one are this much further for each step.
const STEP_BEFORE_FAILURE: f32 = 400.0;

const NEXT_TEXT_LINE: f32 = 10.0;
/// Once something fails, ordinary records are this many times as far.
const ITEMS_BESIDE_FAILURES: f32 = 4.0;

/// The siblings that have ended, as a distance.
#[derive(Default)]
pub(super) struct Offsets {
    plain: f32,
    other: f32,
    other_count: f32,
}

impl Offsets {
    /// The offset of the next child of a container of this kind.
    pub(super) fn next(&mut self, parent: Kind, child: &Node) -> f32 {
        let step = child.bytes.min(LARGEST_STEP) as f32;
        if parent == Kind::Object && !child.is_container() && child.bytes <= PLAIN_FIELD {
            self.plain += step * PLAIN_FIELD_WEIGHT;
            return self.plain - step * PLAIN_FIELD_WEIGHT;
        }
        (self.other, self.other_count) = (self.other + step, self.other_count + 1.0);
        (self.other - step)
            * if parent == Kind::Object { (self.other_count / OUTLINE_KEYS).min(1.0) } else { 1.0 }
    }
}

/// Sets every distance under `records`, and says whether any value fails.
pub(super) fn rank(records: &mut Node, judge: &Judge) -> bool {
    let mut rare = Vec::new();
    records.visit(&mut |node| rare.extend(judge.rare(&node.signs).filter(|_| !node.signs.fails)));
    rare.sort_unstable();
    rare.dedup();
    rare.truncate(MOST_RARE);

    // How often each kind was seen, and how many kinds of failure each field has had.
    let mut seen: HashMap<u32, f32, FixedState> = HashMap::default();
    let mut before = |key: u32| {
        let count = seen.entry(key).or_default();
        std::mem::replace(count, *count + 1.0)
    };
    let mut has_failures = false;
    records.visit(&mut |node| {
        let signs = node.signs;
        has_failures |= signs.fails;
        node.distance = if signs.fails {
            match before(mix(signs.field, signs.value)) {
                0.0 => NEXT_FAILURE * before(signs.field),
                repeats => NEXT_REPEAT * repeats,
            }
        } else if let Some((own, nth)) =
            judge.rare(&signs).and_then(|own| Some((own, rare.binary_search(&own).ok()?)))
        {
            NEXT_RARE * (nth + 1) as f32 + 2.0 * NEXT_REPEAT * before(own.kind)
        } else {
            f32::INFINITY
        };
    });
    bring_near(records);
    // Plain text around the JSON is few lines, and may say what went wrong. The last of them are the nearest.
    let text = records.children.iter_mut().rev().filter(|record| record.kind == Kind::Scalar);
    text.zip(0..).for_each(|(line, nth): (_, u8)| line.distance = NEXT_TEXT_LINE * f32::from(nth));
    for at in (1..records.children.len()).rev() {
        let [earlier, later] = &mut records.children[at - 1..=at] else { continue };
        if earlier.index + 1 == later.index && earlier.bytes <= 2 * SMALL && has_failures {
            earlier.distance = earlier.distance.min(later.distance + STEP_BEFORE_FAILURE);
        }
    }
    records.distance = 0.0;
    spread(records, true, if has_failures { ITEMS_BESIDE_FAILURES } else { 1.0 });
    has_failures
}

/// A container is as near as the nearest value in it.
fn bring_near(node: &mut Node) -> f32 {
    node.distance = node.children.iter_mut().map(bring_near).fold(node.distance, f32::min);
    node.distance
}

fn spread(node: &mut Node, is_stream: bool, item_weight: f32) {
    let is_whole = !is_stream && (node.bytes <= SMALL || !node.text.is_empty());
    for child in &mut node.children {
        let from_end = node.total.saturating_sub(child.index + 1);
        let closes =
            from_end < LAST as u64 && (is_stream || node.kind == Kind::Object && !child.is_container());
        let offset = if closes { child.offset.min(STEP_FROM_END * from_end as f32) } else { child.offset };
        let offset =
            if node.kind == Kind::Array && child.is_container() { offset * item_weight } else { offset };
        let offset = if is_stream && child.bytes * 2 > node.bytes { 0.0 } else { offset };
        child.distance = child.distance.min(node.distance + if is_whole { 0.0 } else { offset });
        spread(child, false, item_weight);
    }
}
