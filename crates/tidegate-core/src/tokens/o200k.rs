//! The exact o200k count, from a 2 MB table.
//!
//! The library splits the text and holds the vocabulary. Its own merge tables take 17 MB, and counting one
//! result brings nearly all of them into memory, which would be over half of what we allow ourselves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::slots::{RANK_BITS, SLOTS, locate};

static TABLE: &[u8; 4 * SLOTS] = include_bytes!(concat!(env!("OUT_DIR"), "/o200k_ranks"));

/// Merging here takes 20 bytes of memory for each byte of a piece. A longer piece that could still fit a
/// result is all repeats, for which the library reads little of its tables.
const LONGEST_PIECE: usize = 128 << 10;
/// The counts of pieces this long are remembered within a text. They are slow to merge, and mostly padding or rules
/// that come again in every line.
const REMEMBERED_PIECE: usize = 24;
const NO_RANK: u32 = u32::MAX;

fn rank(bytes: &[u8]) -> u32 {
    let (mut slot, tag) = locate(bytes);
    loop {
        let entry = u32::from_le_bytes(TABLE.as_chunks().0[slot]);
        let Some(rank) = (entry % (1 << RANK_BITS)).checked_sub(1) else { return NO_RANK };
        if entry >> RANK_BITS == tag && magi_tokenizer::token_bytes(rank) == Some(bytes) {
            return rank;
        }
        slot = (slot + 1) % SLOTS;
    }
}

/// The part of a piece that starts at some byte.
#[derive(Clone, Copy)]
struct Part {
    previous: u32,
    end: u32,
    /// The rank of this part joined with the next.
    joined: u32,
}

#[derive(Default)]
struct Merger {
    parts: Vec<Part>,
    pairs: BinaryHeap<Reverse<(u32, u32)>>,
}

impl Merger {
    /// Byte-pair encoding: joins the neighbours of lowest rank, leftmost first, until none can be joined.
    fn count(&mut self, piece: &[u8]) -> usize {
        self.parts.clear();
        self.parts.extend((0..piece.len() as u32).map(|at| Part {
            previous: at.wrapping_sub(1),
            end: at + 1,
            joined: NO_RANK,
        }));
        (0..piece.len() as u32).for_each(|at| self.offer(piece, at));
        let mut count = piece.len();
        while let Some(Reverse((rank, at))) = self.pairs.pop() {
            let Part { previous, end: next, joined } = self.parts[at as usize];
            if joined != rank {
                continue;
            }
            let end = self.parts[next as usize].end;
            (self.parts[at as usize].end, self.parts[next as usize].joined) = (end, NO_RANK);
            if let Some(after) = self.parts.get_mut(end as usize) {
                after.previous = at;
            }
            self.offer(piece, at);
            self.offer(piece, previous);
            count -= 1;
        }
        count
    }

    fn offer(&mut self, piece: &[u8], at: u32) {
        let Some(part) = self.parts.get(at as usize) else { return };
        let joined = self
            .parts
            .get(part.end as usize)
            .map_or(NO_RANK, |next| rank(&piece[at as usize..next.end as usize]));
        self.parts[at as usize].joined = joined;
        if joined != NO_RANK {
            self.pairs.push(Reverse((joined, at)));
        }
    }
}

pub(super) fn count(text: &str) -> u64 {
    let (mut merger, mut known) = (Merger::default(), foldhash::HashMap::default());
    let tokens = |piece| match str::len(piece) {
        LONGEST_PIECE.. => magi_tokenizer::count_ordinary(piece),
        REMEMBERED_PIECE.. => *known.entry(piece).or_insert_with(|| match rank(piece.as_bytes()) {
            NO_RANK => merger.count(piece.as_bytes()),
            _ => 1,
        }),
        len if len == 1 || rank(piece.as_bytes()) != NO_RANK => 1,
        _ => merger.count(piece.as_bytes()),
    };
    magi_tokenizer::pieces(text).map(tokens).sum::<usize>() as u64
}
