//! An outline as text, folded as far as need be.

use std::fmt::Write;

use super::Symbol;
use crate::Grouped;

/// Keeps each symbol of `span` lines or more. Shorter neighbours become one until they reach that span together, so
/// what is left covers the whole file evenly, and every symbol is either named or counted.
pub(super) fn fold(mut symbols: &[Symbol], span: u64, folded: &mut Vec<Symbol>) {
    let is_long = |symbol: &Symbol| symbol.last - symbol.first + 1 >= span;
    while let Some(head) = symbols.first() {
        let (mut tail, mut len, mut count) = (head, head.inside + 1, head.count);
        while let Some(next) = symbols.get(len)
            && !is_long(next)
            && tail.last.saturating_sub(head.first) + 1 < span
        {
            (tail, len, count) = (next, len + next.inside + 1, count + next.count);
        }
        let at = folded.len();
        folded.push(Symbol { last: tail.last.max(head.last), count, ..head.clone() });
        if !std::ptr::eq(head, tail) {
            folded[at].until = Some(tail.until.as_ref().unwrap_or(&tail.name).clone());
        } else if is_long(head) {
            fold(&symbols[1..len], span, folded);
        }
        folded[at].inside = folded.len() - at - 1;
        symbols = &symbols[len..];
    }
}

/// A row for each symbol that is left when they are folded to `span`.
pub(crate) fn rows(symbols: &[Symbol], span: u64) -> String {
    let (mut folded, mut text, mut ends) = (Vec::new(), String::new(), Vec::new());
    fold(symbols, span, &mut folded);
    for (at, symbol) in folded.iter().enumerate() {
        ends.retain(|end| *end >= at);
        let _ = write!(text, "{:2$}{}-", "", symbol.first, ends.len());
        let _ = write!(text, "{} {}", symbol.last, symbol.title);
        let _ = match &symbol.until {
            Some(until) => writeln!(text, " … {until} ({} in all)", Grouped(symbol.count)),
            None if symbol.inside == 0 && symbol.count > 1 => {
                writeln!(text, " ({} inside)", Grouped(symbol.count - 1))
            }
            None => writeln!(text),
        };
        ends.push(at + symbol.inside);
    }
    text
}
