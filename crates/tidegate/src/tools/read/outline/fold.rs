//! An outline as text, folded as far as need be.

use std::fmt::Write;

use super::Symbol;
use crate::Grouped;

/// One row for each symbol of `span` lines or more. Shorter neighbours share a row until they reach that
/// span together, so the rows cover the whole file evenly, and every symbol is either named or counted.
pub(crate) fn rows(symbols: &[Symbol], span: u64) -> String {
    let mut text = String::new();
    level(symbols, span, 0, &mut text);
    text
}

fn level(mut symbols: &[Symbol], span: u64, depth: usize, text: &mut String) {
    let is_long = |symbol: &Symbol| symbol.last - symbol.first + 1 >= span;
    while let Some(head) = symbols.first() {
        let (mut tail, mut count) = (head, head.inside + 1);
        while let Some(next) = symbols.get(count)
            && !is_long(next)
            && tail.last.saturating_sub(head.first) + 1 < span
        {
            (tail, count) = (next, count + next.inside + 1);
        }
        let _ = write!(text, "{:depth$}{}-{} {}", "", head.first, tail.last, head.title);
        if !std::ptr::eq(head, tail) {
            let _ = writeln!(text, " … {} ({} in all)", tail.name, Grouped(count as u64));
        } else if is_long(head) || head.inside == 0 {
            text.push('\n');
            level(&symbols[1..count], span, depth + 1, text);
        } else {
            let _ = writeln!(text, " ({} inside)", Grouped(head.inside as u64));
        }
        symbols = &symbols[count..];
    }
}
