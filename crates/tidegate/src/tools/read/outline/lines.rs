//! A text line by line, in fixed memory.

use std::io::{self, BufRead};
use std::ops::ControlFlow;

use crate::Cancel;
use crate::tools::files::display::without_ending;

/// Of a line that spans reads, so many bytes are kept of its start, and as many of its end.
const KEPT: usize = 32 << 10;

/// Calls `visit` with the number of each line and its text, until that breaks. Returns the last number.
pub(super) fn each_line(
    mut text: impl BufRead,
    cancel: &Cancel,
    mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
) -> io::Result<u64> {
    let (mut number, mut begun) = (0, Vec::new());
    while !cancel.is_cancelled() {
        let chunk = text.fill_buf()?;
        let (len, mut from) = (chunk.len(), 0);
        if len == 0 {
            break;
        }
        for newline in memchr::memchr_iter(b'\n', chunk) {
            let mut line = &chunk[from..=newline];
            if !begun.is_empty() {
                begun.extend_from_slice(line);
                line = &begun;
            }
            (number, from) = (number + 1, newline + 1);
            if visit(number, without_ending(line)).is_break() {
                return Ok(number);
            }
            begun.clear();
        }
        begun.extend_from_slice(&chunk[from..]);
        if begun.len() > 2 * KEPT {
            begun.drain(KEPT..begun.len() - KEPT);
        }
        text.consume(len);
    }
    if !begun.is_empty() {
        number += 1;
        let _ = visit(number, &begun);
    }
    Ok(number)
}
