//! The result of `search` or `list`, at any size.

use std::sync::OnceLock;

use super::spread::{Drawing, Spread};
use crate::gate::READ_SIZE;
use crate::tools::Context;
use crate::{
    Body, Bytes, Cut, Draw, Gate, Grouped, Notice, Page, Room, Saved, Stream, count_newlines, sizing,
};

const ALL_CONTEXT: usize = usize::MAX;

pub(crate) struct Listing {
    gate: Gate,
    spread: Spread,
    /// Its last line, on paths that could not be looked at.
    skipped: String,
    /// Some row shows only part of its line.
    clipped: bool,
    /// All rows are saved, once, when a result first leaves some out. Nothing if they are not all held.
    saved: OnceLock<Option<Cut>>,
}

impl Listing {
    pub fn new(context: &Context, spread: Spread, skipped: String, clipped: bool) -> Self {
        Self { gate: context.gate.clone(), spread, skipped, clipped, saved: OnceLock::new() }
    }

    /// The rows go straight to the store, as nothing is chosen from them.
    fn save(&self) -> Cut {
        let (mut save, mut total_lines) = (self.gate.begin_save(&[]).ok(), 0);
        let (mut batch, mut total_bytes) = (String::new(), Bytes(0));
        let mut write = |batch: &mut String| {
            total_bytes += Bytes(batch.len() as u64);
            total_lines += count_newlines(batch.as_bytes());
            save.iter_mut().for_each(|save| save.write(batch.as_bytes()));
            batch.clear();
        };
        self.spread.write_all(|piece| {
            batch.push_str(piece);
            if batch.len() >= READ_SIZE {
                write(&mut batch);
            }
        });
        write(&mut batch);
        let saved = save.map_or(Saved::Nothing, |save| save.finish(total_lines).keep());
        Cut { stream: Stream::Stdout, total_bytes, total_lines, saved }
    }

    /// Adds what can be recalled.
    fn with_recall(&self, notice: Notice, cut: Option<&Cut>) -> Notice {
        const NARROW: &str = "narrow the call to see more";
        match cut.map(|cut| &cut.saved) {
            Some(Saved::Nothing) => notice.saved(&Saved::Nothing).way_on(NARROW),
            Some(saved) => notice.recall(saved, self.gate.recalls_by(), &[("grep", "RE")]),
            None => notice.way_on(format!("too many to save: {NARROW}")),
        }
    }

    fn body(&self, drawing: Drawing) -> Body {
        let mut body = drawing.body;
        body.push_note(&self.skipped);
        body
    }
}

impl Draw for Listing {
    fn draw(&self, room: &Room) -> Page {
        let (total, totals) = (self.spread.total(), self.spread.totals());
        // A row takes two bytes and a token at the least.
        let most = total.min(room.bytes.0 / 2).min(room.tokens.0);
        if let Some(all) =
            (most == total).then(|| self.spread.draw(total, ALL_CONTEXT)).filter(|all| all.shown == total)
        {
            let mut page = Page::whole(self.body(all));
            let in_part = || {
                Notice::new()
                    .fact(format!("all {totals}, long lines in part"))
                    .way_on("read takes lines and column")
            };
            page.notice = self.clipped.then(in_part);
            if room.fits(&page.to_string()) {
                return page;
            }
        }
        let cut = self.saved.get_or_init(|| self.spread.holds_every_row().then(|| self.save())).clone();
        let draw = |rows: usize, reach: usize| {
            let part = if rows == 0 { Drawing::default() } else { self.spread.draw(rows as u64, reach) };
            let less = if reach == ALL_CONTEXT { "" } else { ", with less context than asked" };
            let notice = Notice::new().fact(format!("{} of {totals}{less}", Grouped(part.shown)));
            Page::part(self.with_recall(notice, cut.as_ref()), self.body(part))
        };
        let around = self.spread.around;
        let page = match sizing::most(room, most as usize, |rows| draw(rows, ALL_CONTEXT).to_string()) {
            // Not even one match fits with all of its context.
            0 if !around.is_none() => {
                match sizing::most(room, around.before.max(around.after), |lines| {
                    draw(1, lines - 1).to_string()
                }) {
                    0 => draw(0, ALL_CONTEXT),
                    lines => draw(1, lines - 1),
                }
            }
            rows => draw(rows, ALL_CONTEXT),
        };
        page.with_cut(cut)
    }
}
