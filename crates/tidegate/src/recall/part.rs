//! One part of a saved JSON document.

use std::borrow::Cow;

use super::{RecallError, Source};
use crate::store::State;
use crate::{Capture, Draw, Pointer, PointerError, Room, Saved, clean};

pub(super) fn gather(source: &Source, pointer: &str) -> Result<impl Draw + 'static, RecallError> {
    let refused = |error: PointerError| RecallError::Selector(error.to_string());
    let (mut finder, mut capture) =
        (Pointer::new(pointer).map_err(refused)?, Capture::new(source.gate.limits()));
    let (mut next, mut unchanged) = (0, true);
    // What follows a gap in the save cannot be placed in the document.
    let read = source.scan(true, |window| {
        if window.offset == next {
            let text = clean(window.bytes);
            unchanged &= matches!(text, Cow::Borrowed(_));
            capture.push(finder.feed(&text).as_bytes());
            next += window.bytes.len() as u64;
        }
    });
    read.map_err(|error| source.unreadable(error))?;
    let place = finder.finish().map_err(|error| match source.stored.state {
        State::Whole => refused(error),
        _ => RecallError::Selector(
            "that part is not in the saved start of the output, which is only partly saved; use grep or tail"
                .to_owned(),
        ),
    })?;
    let deeper = if pointer.len() <= 60
        && pointer.bytes().all(|b| b.is_ascii_alphanumeric() || b"/_-.".contains(&b))
    {
        pointer
    } else {
        "/PATH"
    };
    let bytes = if unchanged { format!("{}:{}", place.start, place.end) } else { "A:B".to_owned() };
    let part = capture.finish(None).offering(vec![("pointer", format!("{deeper}/KEY")), ("bytes", bytes)]);
    let (saved, by) = (Saved::Whole(source.id.clone()), source.gate.recalls_by().clone());
    Ok(move |room: &Room| {
        let mut page = part.draw(room, &by, || saved.clone());
        if !page.truncated && room.fits(&format!("{}\n", page.text)) {
            page.text.push('\n');
        }
        page
    })
}
