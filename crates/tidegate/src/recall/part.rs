//! One part of a saved JSON document.

use std::borrow::Cow;

use super::{RecallError, Request};
use crate::store::SaveState;
use crate::{Capture, Draw, Pointer, PointerError, Room, Saved, clean};

pub(super) fn gather(request: &Request, pointer: &str) -> Result<impl Draw + 'static, RecallError> {
    let refused = |error: PointerError| RecallError::Selector(error.to_string());
    let (mut finder, mut capture) =
        (Pointer::new(pointer).map_err(refused)?, Capture::new(request.gate.limits()));
    let (mut next, mut unchanged) = (0, true);
    // What follows a gap in the save cannot be placed in the document.
    let read = request.scan(true, |window| {
        if window.offset == next {
            let text = clean(window.bytes);
            unchanged &= matches!(text, Cow::Borrowed(_));
            capture.push(finder.feed(&text).as_bytes());
            next += window.bytes.len() as u64;
        }
    });
    read.map_err(|error| request.unreadable(error))?;
    let place = finder.finish().map_err(|error| match request.stored.state {
        SaveState::Whole => refused(error),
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
    let (saved, by) = (Saved::Whole(request.id.clone()), request.gate.recalls_by().clone());
    Ok(move |room: &Room| {
        let mut page = part.draw(room, &by, || saved.clone());
        if page.notice.is_none() && room.fits(&format!("{page}\n")) {
            page.body.end_line();
        }
        page
    })
}
