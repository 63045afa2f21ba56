//! The result of `search` or `list`, at any size.

use std::sync::OnceLock;

use super::spread::Spread;
use crate::gate::READ_SIZE;
use crate::tools::Context;
use crate::{Bytes, Cut, Draw, Gate, Grouped, NOTICE_START, Page, Room, Saved, Stream};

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
        let (mut save, total_lines) = (self.gate.begin_save(&[]).ok(), self.spread.total());
        let (mut batch, mut total_bytes) = (String::new(), Bytes(0));
        let mut write = |batch: &mut String| {
            total_bytes += Bytes(batch.len() as u64);
            save.iter_mut().for_each(|save| save.write(batch.as_bytes()));
            batch.clear();
        };
        self.spread.each_row(|row| {
            batch.extend(row);
            if batch.len() >= READ_SIZE {
                write(&mut batch);
            }
        });
        write(&mut batch);
        let saved = save.map_or(Saved::Nothing, |save| save.finish(total_lines).keep());
        Cut { stream: Stream::Stdout, total_bytes, total_lines, saved }
    }

    /// What the notice says of recall.
    fn recall(&self, cut: Option<&Cut>) -> String {
        const NARROW: &str = "narrow the call to see more";
        let offer = |id: &str| self.gate.recalls_by().call(id, &[("grep", "RE")]);
        match cut.map(|cut| &cut.saved) {
            Some(Saved::Whole(id)) => offer(id),
            Some(Saved::Partial(id)) => format!("only partly saved | {}", offer(id)),
            Some(Saved::Nothing) => format!("nothing was saved: {NARROW}"),
            None => format!("too many to save: {NARROW}"),
        }
    }
}

impl Draw for Listing {
    fn draw(&self, room: &Room) -> Page {
        let total = self.spread.total();
        // A row takes two bytes and a token at the least.
        let most = total.min(room.bytes.0 / 2).min(room.tokens.0);
        let all = (most == total).then(|| self.spread.draw(total)).filter(|all| all.shown == total);
        if let Some(all) = all {
            let totals = self.spread.totals();
            let notice =
                format!("{NOTICE_START} | all {totals}, long lines in part | read takes lines and column]\n");
            let text = [if self.clipped { &notice } else { "" }, &all.text, &self.skipped].concat();
            if room.fits(&text) {
                return Page { truncated: self.clipped, ..text.into() };
            }
        }
        let cut = self.saved.get_or_init(|| self.spread.holds_every_row().then(|| self.save())).clone();
        let (totals, recall) = (self.spread.totals(), self.recall(cut.as_ref()));
        let draw = |rows: usize| {
            let part = if rows == 0 { Default::default() } else { self.spread.draw(rows as u64) };
            let shown = Grouped(part.shown);
            format!("{NOTICE_START} | {shown} of {totals} | {recall}]\n{}{}", part.text, self.skipped)
        };
        Page { cut, ..Page::part(draw(room.most(most as usize, draw))) }
    }
}
