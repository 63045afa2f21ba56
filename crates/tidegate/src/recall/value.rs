//! One value of a saved JSON document: as JSON, or as lines that the other selectors apply to.

use std::borrow::Cow;
use std::ops::ControlFlow;

use super::{Output, RecallError};
use crate::store::{SaveState, WINDOW, Window};
use crate::{Capture, Draw, Gate, Pointer, PointerError, Room, Saved, clean, count_newlines, safe_cut};

/// JSON is turned into lines this many bytes at a time, as a row with its position can be far longer than its JSON.
const PIECE: usize = 8 << 10;
/// A notice repeats a pointer of up to this length.
const LONGEST_CITED: usize = 60;

pub(super) struct JsonValue {
    pointer: String,
    pub is_container: bool,
}

fn refused(output: &Output, error: PointerError) -> RecallError {
    RecallError::Selector(match output.stored.state {
        SaveState::Whole => error.to_string(),
        _ if error == PointerError::Malformed => error.to_string(),
        _ => {
            "that part is not in the saved start of the output, which is only partly saved; use grep or tail"
                .to_owned()
        }
    })
}

/// Gives the document's text to `feed` until that breaks or the value has ended.
fn follow(
    output: &Output,
    pointer: &str,
    mut feed: impl FnMut(&mut Pointer, Cow<str>) -> ControlFlow<()>,
) -> Result<Pointer, RecallError> {
    let (mut finder, mut next) = (Pointer::new(pointer).map_err(|error| refused(output, error))?, 0);
    output.windows(true, |window| {
        // What follows a gap in the save cannot be placed in the document.
        if window.offset != next || finder.is_done() {
            return ControlFlow::Break(());
        }
        next += window.bytes.len() as u64;
        feed(&mut finder, clean(window.bytes))
    })?;
    Ok(finder)
}

impl JsonValue {
    /// Reads as far as the start of the value.
    pub fn find(output: &Output, pointer: &str) -> Result<Self, RecallError> {
        let finder = follow(output, pointer, |finder, text| {
            finder.feed(&text);
            if finder.is_container().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        match (finder.is_container(), finder.finish()) {
            (Some(is_container), _) => Ok(Self { pointer: pointer.to_owned(), is_container }),
            // It names the key "", but whoever writes it for a document without one means the whole.
            _ if pointer == "/" => Self::find(output, ""),
            (None, place) => Err(refused(output, place.err().unwrap_or(PointerError::NotJson))),
        }
    }

    /// The pointer as a notice gives it. That holds no text that a shell would act on.
    pub fn cited(&self) -> &str {
        let is_plain = self.pointer.bytes().all(|b| b.is_ascii_alphanumeric() || b"/_-.".contains(&b));
        match self.pointer.len() {
            0 => "/",
            ..=LONGEST_CITED if is_plain => &self.pointer,
            _ => "/PATH",
        }
    }

    /// The value's JSON and a line break, if that has at most `most` bytes.
    pub fn literal(&self, output: &Output, most: usize) -> Result<Option<String>, RecallError> {
        let mut json = String::new();
        let finder = follow(output, &self.pointer, |finder, text| {
            json.push_str(finder.feed(&text));
            if json.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok((json.len() < most && finder.finish().is_ok()).then(|| json + "\n"))
    }

    /// The value as JSON, shrunk by its structure where it does not fit.
    pub fn shrunk(&self, gate: &Gate, output: &Output) -> Result<impl Draw + 'static, RecallError> {
        let mut capture = Capture::new(gate.limits());
        let mut unchanged = true;
        let finder = follow(output, &self.pointer, |finder, text| {
            unchanged &= matches!(text, Cow::Borrowed(_));
            capture.push(finder.feed(&text).as_bytes());
            ControlFlow::Continue(())
        })?;
        let place = finder.finish().map_err(|error| refused(output, error))?;
        // Offsets in the text are offsets in the output only if cleaning changed nothing.
        let bytes = if unchanged { format!("{}:{}", place.start, place.end) } else { "A:B".to_owned() };
        let deeper = format!("{}/KEY", self.cited().trim_end_matches('/'));
        let part = capture.finish(None).offering(vec![("pointer", deeper), ("bytes", bytes)]);
        let (saved, by) = (Saved::Whole(output.id.clone()), gate.recalls_by().clone());
        Ok(move |room: &Room| {
            let mut page = part.draw(room, &by, || saved.clone());
            if page.notice.is_none() && room.fits(&format!("{page}\n")) {
                page.body.end_line();
            }
            page
        })
    }

    /// Goes through the value's lines.
    pub fn windows(
        &self,
        output: &Output,
        mut visit: impl FnMut(Window) -> ControlFlow<()>,
    ) -> Result<(), RecallError> {
        let (mut lines, mut at, mut flow) = (String::new(), Window::START, ControlFlow::Continue(()));
        let finder = follow(output, &self.pointer, |finder, text| {
            let mut rest = &*text;
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.ceil_char_boundary(PIECE));
                finder.feed_lines(piece, &mut lines);
                while lines.len() >= WINDOW {
                    let bytes = &lines.as_bytes()[..lines.floor_char_boundary(safe_cut(lines.as_bytes()))];
                    flow = visit(Window { bytes, ..at });
                    flow?;
                    at = at.after(bytes);
                    lines.drain(..bytes.len());
                }
            }
            ControlFlow::Continue(())
        })?;
        if flow.is_continue() {
            finder.finish().map_err(|error| refused(output, error))?;
            let _ = visit(Window { bytes: lines.as_bytes(), ..at });
        }
        Ok(())
    }

    /// The number of its lines, and their bytes.
    pub fn size(&self, output: &Output) -> Result<(u64, u64), RecallError> {
        let (mut lines, mut bytes) = (0, 0);
        self.windows(output, |window| {
            (lines, bytes) = (lines + count_newlines(window.bytes), bytes + window.bytes.len() as u64);
            ControlFlow::Continue(())
        })?;
        Ok((lines, bytes))
    }
}
