//! Takes in the symbols of a file of any size, and holds a bounded number of them.

use std::ops::RangeInclusive;

use super::fold::fold;
use super::{Symbol, lookup};

/// The symbols that are held: several times the rows of the largest outline, in some 3 MB.
const HELD: usize = 16_000;

/// Which symbols a call asks for.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub lines: RangeInclusive<u64>,
    /// Only those that this may name or resemble, and those that hold them.
    pub name: Option<String>,
}

impl Wanted {
    pub const ALL: Self = Self { lines: 1..=u64::MAX, name: None };
}

/// When it holds too many, short neighbours are folded together, as an outline would fold them anyway.
pub(super) struct Collector<'a> {
    wanted: &'a Wanted,
    sought: Option<lookup::Sought<'a>>,
    pub symbols: Vec<Symbol>,
    /// Those of `symbols` that have not ended, the outermost first.
    open: Vec<usize>,
    /// The symbols are folded to this many lines.
    span: u64,
    /// More symbols have the name than are held.
    pub overflowed: bool,
    /// No later symbol can be wanted.
    pub is_done: bool,
}

impl<'a> Collector<'a> {
    pub fn new(wanted: &'a Wanted) -> Self {
        let sought = wanted.name.as_deref().map(lookup::Sought::new);
        let (symbols, open, overflowed, is_done) = Default::default();
        Self { wanted, sought, symbols, open, span: 1, overflowed, is_done }
    }

    /// Starts a symbol inside those that are open.
    pub fn open(&mut self, symbol: Symbol) {
        self.open.push(self.symbols.len());
        self.symbols.push(symbol);
    }

    /// Ends the innermost open symbol.
    pub fn close(&mut self, last: u64, declares: bool) {
        let Some(at) = self.open.pop() else { return };
        let inside = self.symbols.len() - at - 1;
        let symbol = &mut self.symbols[at];
        (symbol.last, symbol.inside, symbol.declares) = (last.max(symbol.first), inside, declares);
        self.is_done |= self.open.is_empty() && symbol.first > *self.wanted.lines.end();
        let symbol = &self.symbols[at];
        let is_sought = match self.sought.as_ref().filter(|_| inside == 0) {
            Some(sought) if !sought.resembles(symbol) => false,
            // The second half of the room is for those that have the very name.
            Some(sought) if at >= HELD / 2 => {
                let within: Vec<_> = self.open.iter().map(|&outer| &*self.symbols[outer].name).collect();
                let is_named = sought.may_name(symbol, &within);
                self.overflowed |= is_named && at >= HELD;
                is_named && at < HELD
            }
            _ => true,
        };
        if !is_sought || !symbol.touches(&self.wanted.lines) {
            return self.symbols.truncate(at);
        }
        let count = symbol.count;
        self.open.last().inspect(|&&outer| self.symbols[outer].count += count);
        if self.sought.is_none() && self.symbols.len() > HELD {
            self.fold_closed();
            while self.symbols.len() > HELD / 2 {
                self.span *= 2;
                self.fold_closed();
            }
        }
    }

    /// Adds symbols that have ended, in the order in which they start.
    pub fn extend(&mut self, symbols: Vec<Symbol>) {
        let mut ends = Vec::new();
        for (at, symbol) in symbols.into_iter().enumerate() {
            ends.push((at + symbol.inside, symbol.last, symbol.declares));
            self.open(symbol);
            while let Some((_, last, declares)) = ends.pop_if(|(end, ..)| *end == at) {
                self.close(last, declares);
            }
        }
    }

    /// Folds the runs between the open symbols.
    fn fold_closed(&mut self) {
        let (mut folded, mut from) = (Vec::new(), 0);
        for at in &mut self.open {
            fold(&self.symbols[from..*at], self.span, &mut folded);
            from = *at + 1;
            folded.push(self.symbols[*at].clone());
            *at = folded.len() - 1;
        }
        fold(&self.symbols[from..], self.span, &mut folded);
        self.symbols = folded;
    }
}
