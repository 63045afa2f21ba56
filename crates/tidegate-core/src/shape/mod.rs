//! What kind of text a stream is, and how each kind is drawn.

use crate::Grouped;
use crate::capture::Reach;
use crate::render::{Body, Room};
use crate::select::{Lines, Log};

/// Follows the stream for the shapes that it may yet turn out to have.
pub(crate) struct Shapes;

impl Shapes {
    pub(crate) fn new(_: Reach) -> Self {
        Self
    }

    pub(crate) fn feed(&mut self, _: &[u8], _: bool) {}

    pub(crate) fn finish(self, lines: Lines, exit_code: Option<i32>) -> Shape {
        Shape { log: Log::new(&lines, exit_code), lines }
    }
}

/// A stream, analysed and ready to be drawn at any size.
pub(crate) struct Shape {
    lines: Lines,
    log: Log,
}

impl Shape {
    pub(crate) fn draw(&self, room: &Room) -> Body {
        let mut body = self.log.draw(&self.lines, room);
        let losses = &self.lines.losses;
        let remarks = [
            (losses.binary_bytes > 0, "binary data not shown".to_owned()),
            (losses.frames > 0, "progress frames dropped".to_owned()),
            (losses.replaced > 0, format!("{} invalid or NUL bytes replaced", Grouped(losses.replaced))),
            (self.lines.stamped(), "leading timestamps dropped".to_owned()),
        ];
        body.remarks.extend(remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)));
        body
    }
}
