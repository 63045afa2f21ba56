//! The scorer: a sum of small decision tables over the named features. `model.txt` holds them, and
//! `examples/fit` writes that file.
//!
//! A line of the file is one table: `length>12 rule>0 ...: 130 0 -80 ...`. It asks whether each of five features is
//! over a threshold, and the answers, as bits with the first one highest, pick one of 32 scores in thousandths.

use std::collections::HashMap;

use super::features::Columns;
use super::words::{SEED, step};

/// Read by the compiler, so that it costs nothing at start-up.
pub(crate) static FITTED: Model = Model::read(include_str!("model.txt"));

/// How many tables a model has.
pub const TABLES: usize = 240;
/// How many questions a table asks.
pub const TESTS: usize = 5;
/// The sum before any table, in thousandths.
pub const START: i32 = -7000;
/// So many tables are looked up in one pass over the entries.
const AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
struct Table {
    /// The hash of a feature's name, and its threshold.
    tests: [(u32, u8); TESTS],
    scores: [i16; 1 << TESTS],
}

/// The sum of its tables' scores is the logarithm of the share of a failure's evidence that a line holds.
pub struct Model([Table; TABLES]);

/// The hash of the name that `text` starts with, and what follows its `>`.
const fn name(mut text: &[u8]) -> (u32, &[u8]) {
    let mut hash = SEED;
    while let [byte, rest @ ..] = text {
        text = rest;
        match *byte {
            b'>' => break,
            b' ' | b'\r' | b'\n' => {}
            byte => hash = step(hash, byte),
        }
    }
    (hash, text)
}

/// The next number, and what follows it.
const fn number(text: &[u8]) -> (i16, &[u8]) {
    let (sign, mut text) = match text {
        [b':' | b' ', rest @ ..] => return number(rest),
        [b'-', rest @ ..] => (-1, rest),
        [b'0'..=b'9', ..] => (1, text),
        _ => panic!("a table of the model lacks a number"),
    };
    let mut value = 0;
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        (value, text) = (value * 10 + (*digit - b'0') as i16, rest);
    }
    (sign * value, text)
}

impl Model {
    /// Reads a line of comment, and then the tables. Panics if `text` is anything else.
    pub const fn read(text: &str) -> Self {
        let mut tables = [Table { tests: [(0, 0); TESTS], scores: [0; 1 << TESTS] }; TABLES];
        let (mut text, mut nth) = (text.as_bytes(), 0);
        while text[0] != b'\n' {
            text = text.split_at(1).1;
        }
        while nth < TABLES * (TESTS + (1 << TESTS)) {
            let (table, field) = (&mut tables[nth / (TESTS + (1 << TESTS))], nth % (TESTS + (1 << TESTS)));
            if field < TESTS {
                let (hash, rest) = name(text);
                let (most, rest) = number(rest);
                (table.tests[field], text) = ((hash, most as u8), rest);
            } else {
                (table.scores[field - TESTS], text) = number(text);
            }
            nth += 1;
        }
        Self(tables)
    }

    /// The worth of each entry.
    pub fn values(&self, columns: &Columns) -> Vec<f32> {
        let len = columns[0].1.len();
        let by_name: HashMap<u32, &[u8], foldhash::fast::FixedState> =
            columns.iter().map(|(own, values)| (name(own.as_bytes()).0, &**values)).collect();
        let (mut sums, mut picks) = (vec![START; len], [(); AT_ONCE].map(|()| vec![0u8; len]));
        for tables in self.0.as_chunks::<AT_ONCE>().0 {
            for (table, picks) in tables.iter().zip(&mut picks) {
                let tests = table.tests.map(|(name, most)| (&by_name[&name][..len], most));
                // The compiler vectorises this loop.
                for (at, pick) in picks[..len].iter_mut().enumerate() {
                    *pick = tests
                        .iter()
                        .fold(0, |pick, (values, most)| pick + pick + u8::from(values[at] > *most));
                }
            }
            let picks = picks.each_ref().map(|picks| &picks[..len]);
            for (at, sum) in sums[..len].iter_mut().enumerate() {
                for (table, picks) in tables.iter().zip(&picks) {
                    *sum += i32::from(table.scores[usize::from(picks[at]) % (1 << TESTS)]);
                }
            }
        }
        sums.into_iter().map(|sum| (sum as f32 / 1000.0).min(0.0).exp()).collect()
    }
}

const _: () = assert!(TABLES.is_multiple_of(AT_ONCE));
