//! One text of a result, which may have to be cut more than once.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use tidegate::{Gate, Pending, Room};

use super::{Losses, Shown};

pub(super) struct Source<'a> {
    pub text: Cow<'a, str>,
    gate: &'a Gate,
    within_cap: OnceCell<bool>,
    captured: OnceCell<Pending>,
}

impl<'a> Source<'a> {
    pub fn new(gate: &'a Gate, text: impl Into<Cow<'a, str>>) -> Rc<Self> {
        Rc::new(Self { text: text.into(), gate, within_cap: OnceCell::new(), captured: OnceCell::new() })
    }

    /// The text, unless it is long and is known to pass the cap by itself. Each count of it would take time.
    pub fn whole(&self) -> Option<&str> {
        let cap = Room::of(self.gate.limits());
        let short = self.text.len() / 8 <= cap.tokens.as_usize();
        (short || *self.within_cap.get_or_init(|| cap.fits(&self.text))).then_some(&self.text)
    }

    /// The text if it fits, else the cutter's rendering of it. It is captured and saved only once.
    pub fn draw(&self, room: &Room, losses: &mut Losses) -> Shown<'_> {
        self.whole().filter(|text| room.fits(text)).map(Shown::whole).unwrap_or_else(|| {
            let captured = self.captured.get_or_init(|| self.gate.capture(&*self.text));
            losses.record(captured.render_within(room))
        })
    }
}
