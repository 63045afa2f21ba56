//! The result of `search` or `list`, at any size.

use std::io::{BufWriter, Write};
use std::sync::OnceLock;

use super::Context;
use super::spread::{Spread, counted};
use crate::{Draw, Gate, Grouped, NOTICE_START, Page, Room, Saved, Stream};

pub(super) struct Listing {
    gate: Gate,
    spread: Spread,
    /// Its last line, on paths that could not be looked at.
    skipped: String,
    /// Some row shows only part of its line.
    clipped: bool,
    /// What the notice says of recall. All rows are saved, once, when a result first leaves some out.
    recall: OnceLock<String>,
}

impl Listing {
    pub fn new(context: &Context, spread: Spread, skipped: String, clipped: bool) -> Self {
        Self { gate: context.gate.clone(), spread, skipped, clipped, recall: OnceLock::new() }
    }

    fn save(&self) -> String {
        const NARROW: &str = "narrow the call to see more";
        if self.spread.rows().count() as u64 != self.spread.total() {
            return format!("too many to save: {NARROW}");
        }
        let offer = |id: &str| self.gate.recalls_by().call(id, &[("grep", "RE")]);
        let mut recorder = BufWriter::with_capacity(256 << 10, self.gate.record());
        // A recorder takes every write.
        let _ = self.spread.rows().flatten().try_for_each(|part| recorder.write_all(part.as_bytes()));
        match recorder.into_inner().map_or(Saved::Nothing, |recorder| recorder.finish().save(Stream::Stdout))
        {
            Saved::Whole(id) => offer(&id),
            Saved::Partial(id) => format!("only partly saved | {}", offer(&id)),
            Saved::Nothing => format!("nothing was saved: {NARROW}"),
        }
    }

    fn totals(&self) -> String {
        let files = counted(self.spread.files(), "file");
        self.spread
            .noun()
            .map_or(files.clone(), |noun| format!("{} in {files}", counted(self.spread.total(), noun)))
    }
}

impl Draw for Listing {
    fn draw(&self, room: &Room) -> Page {
        let total = self.spread.total();
        // A row takes two bytes and a token at the least.
        let most = total.min(room.bytes.0 / 2).min(room.tokens.0);
        let all = (most == total).then(|| self.spread.draw(total)).filter(|all| all.shown == total);
        if let Some(all) = all {
            let totals = self.totals();
            let notice =
                format!("{NOTICE_START} | all {totals}, long lines in part | read takes lines and column]\n");
            let text = [if self.clipped { &notice } else { "" }, &all.text, &self.skipped].concat();
            if room.fits(&text) {
                return Page { text, truncated: self.clipped };
            }
        }
        let (totals, recall) = (self.totals(), self.recall.get_or_init(|| self.save()));
        let draw = |rows: usize| {
            let part = if rows == 0 { Default::default() } else { self.spread.draw(rows as u64) };
            let shown = Grouped(part.shown);
            format!("{NOTICE_START} | {shown} of {totals} | {recall}]\n{}{}", part.text, self.skipped)
        };
        Page { text: draw(room.most(most as usize, draw)), truncated: true }
    }
}
