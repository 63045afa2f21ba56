//! The exact o200k count, from a 2 MB table.
//!
//! The library splits the text and holds the vocabulary. Its own merge tables take 17 MB, in the binary and in memory,
//! so nothing here calls its encoder.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::slots::{RANK_BITS, SLOTS, locate};

static TABLE: &[u8; 4 * SLOTS] = include_bytes!(concat!(env!("OUT_DIR"), "/o200k_ranks"));

/// A longer piece is merged a stretch at a time, since merging takes 20 bytes of memory for each byte.
const STRETCH: usize = 4096;
/// Tokens this near the end of a stretch are merged again with what follows. The longest token has 128 bytes.
const UNSETTLED: usize = 1024;
/// The counts of longer pieces are remembered within a text. They are mostly padding or rules that come again in every
/// line. Those of shorter ones are remembered from text to text, since a result is counted in parts and then whole.
const SHORT_PIECE: usize = 30;
const RECENT_PIECES: usize = 1024;
/// With more bytes than this for each token of a limit, a text is likely to pass it.
const LIKELY_OVER: usize = 5;
const NO_RANK: u32 = u32::MAX;

fn rank(bytes: &[u8]) -> u32 {
    let (mut slot, tag) = locate(bytes);
    loop {
        let entry = u32::from_le_bytes(TABLE.as_chunks().0[slot]);
        let Some(rank) = (entry % (1 << RANK_BITS)).checked_sub(1) else { return NO_RANK };
        if entry >> RANK_BITS == tag
            && magi_tokenizer::token_bytes(rank).is_some_and(|own| own.iter().eq(bytes))
        {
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

    /// Merges `stretch`. Returns the bytes and the number of its first tokens, which no later text can change.
    fn settled(&mut self, stretch: &[u8]) -> (usize, usize) {
        self.count(stretch);
        let (mut end, mut count) = (0, 0);
        while end < STRETCH - UNSETTLED {
            (end, count) = (self.parts[end].end as usize, count + 1);
        }
        (end, count)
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

/// A piece that is no token, padded with zeros, and then its length and its count.
type Recent = [u8; SHORT_PIECE + 2];

thread_local! {
    static RECENT: RefCell<(Vec<Recent>, Merger)> = RefCell::default();
}

struct Counter<'a> {
    merger: &'a mut Merger,
    recent: &'a mut Vec<Recent>,
    pieces: foldhash::HashMap<&'a [u8], usize>,
    stretches: foldhash::HashMap<&'a [u8], (usize, usize)>,
}

impl<'a> Counter<'a> {
    /// The tokens of `piece`, or any number over `most` if it has more.
    fn piece(&mut self, piece: &'a [u8], most: usize) -> usize {
        match piece.len() {
            ..=1 => 1,
            STRETCH.. => self.long_piece(piece, most),
            _ if rank(piece) != NO_RANK => 1,
            len if len <= SHORT_PIECE => self.short_piece(piece),
            _ => *self.pieces.entry(piece).or_insert_with(|| self.merger.count(piece)),
        }
    }

    fn short_piece(&mut self, piece: &[u8]) -> usize {
        self.recent.resize(RECENT_PIECES, Recent::default());
        let [known @ .., count] = &mut self.recent[locate(piece).0 % RECENT_PIECES];
        let mut key = [0; SHORT_PIECE + 1];
        key[..piece.len()].copy_from_slice(piece);
        key[SHORT_PIECE] = piece.len() as u8;
        if *known != key {
            (*known, *count) = (key, self.merger.count(piece) as u8);
        }
        usize::from(*count)
    }

    #[cold]
    fn long_piece(&mut self, mut rest: &'a [u8], most: usize) -> usize {
        let mut total = 0;
        while let Some(stretch) = rest.get(..STRETCH) {
            let (len, count) = *self.stretches.entry(stretch).or_insert_with(|| self.merger.settled(stretch));
            (rest, total) = (&rest[len..], total + count);
            if total > most {
                return total;
            }
        }
        total + self.merger.count(rest)
    }
}

/// Counts `text` until it is known to have more than `most` tokens, or at most `enough`. Returns the count, with a
/// token for each byte that was not reached.
fn count_until(text: &str, most: usize, enough: usize) -> usize {
    RECENT.with_borrow_mut(|(recent, merger)| {
        let (pieces, stretches) = Default::default();
        let mut counter = Counter { merger, recent, pieces, stretches };
        let (mut total, mut unread) = (0, text.len());
        for piece in magi_tokenizer::pieces(text) {
            total += counter.piece(piece.as_bytes(), most - total);
            unread -= piece.len();
            if total > most || total + unread <= enough {
                break;
            }
        }
        total + unread
    })
}

pub(super) fn count(text: &str) -> u64 {
    count_until(text, usize::MAX, 0) as u64
}

pub(super) fn fits(text: &str, limit: usize) -> bool {
    // Each piece is a token or more, and finding the pieces needs no table.
    let is_far_over =
        || text.len() / LIKELY_OVER > limit && magi_tokenizer::pieces(text).nth(limit).is_some();
    text.len() <= limit || !is_far_over() && count_until(text, limit, limit) <= limit
}
