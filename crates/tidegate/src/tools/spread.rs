//! Shares rows fairly among folders and files, so that each is shown or counted.

use std::fmt::Write;

use super::files::{Files, Id, Sorted, TOP};
use super::held::{Held, Rows};
use crate::{Grouped, fair_shares};

const MATCH: &str = "matching line";

/// Files, each with the rows that it would like to show.
pub(super) struct Spread {
    tree: Sorted,
    /// The lines that a search found. Without them, a file's one row is its path.
    matches: Option<Rows>,
}

/// What [`Spread::draw`] made.
#[derive(Default)]
pub(super) struct Drawing {
    pub text: String,
    /// The rows shown, markers aside.
    pub shown: u64,
}

impl Spread {
    pub fn new(files: Files, matches: Option<Held>) -> Self {
        Self { tree: files.sort(), matches: matches.map(Held::sort) }
    }

    pub fn total(&self) -> u64 {
        self.tree.rows(TOP)
    }

    /// The totals in words.
    pub fn totals(&self) -> String {
        self.words(self.total(), self.tree.files(TOP))
    }

    fn words(&self, rows: u64, files: u64) -> String {
        let files = Grouped(files).of("file");
        if self.matches.is_some() { format!("{} in {files}", Grouped(rows).of(MATCH)) } else { files }
    }

    pub fn holds_every_row(&self) -> bool {
        self.matches.as_ref().is_none_or(|matches| matches.count() == self.total())
    }

    /// Calls `visit` with every row that is held, as its path and the rest.
    pub fn each_row(&self, mut visit: impl FnMut([&str; 2])) {
        self.tree.each(|file, path| self.rows(file).for_each(|row| visit([path, row])));
    }

    fn rows(&self, file: Id) -> impl Iterator<Item = &str> {
        let matches = self.matches.iter().flat_map(move |matches| matches.of(file));
        matches.chain(self.matches.is_none().then_some("\n"))
    }

    /// At most `room` rows, besides the markers that count the rest of a file.
    pub fn draw(&self, room: u64) -> Drawing {
        let mut drawing = Drawing::default();
        self.folder(TOP, &mut String::new(), room.max(1), &mut drawing);
        drawing
    }

    fn folder(&self, folder: Id, path: &mut String, room: u64, drawing: &mut Drawing) {
        let (tree, all) = (&self.tree, self.tree.children(folder));
        let crowded = all.len() as u64 > room;
        let room = room - u64::from(crowded);
        // A folder's row tells of many files, so folders are the last to go.
        let those = |many| all.iter().copied().filter(move |&child| (tree.files(child) > 1) == many);
        let mut children: Vec<_> = those(true).chain(those(false)).take(room as usize).collect();
        children.sort_by_key(|&child| tree.name(child));

        let (wants, own): (Vec<_>, _) =
            (children.iter().map(|&child| tree.rows(child)).collect(), path.len());
        for (&child, room) in children.iter().zip(fair_shares(&wants, room)) {
            path.push_str(tree.name(child));
            if tree.is_file(child) {
                self.file(child, path, room, drawing);
            } else {
                self.folder(child, path, room, drawing);
            }
            path.truncate(own);
        }
        if crowded {
            let files = tree.files(folder) - children.iter().map(|&child| tree.files(child)).sum::<u64>();
            let rest = self.words(tree.rows(folder) - wants.iter().sum::<u64>(), files);
            let _ = writeln!(drawing.text, "[... {rest} of {} omitted]", if own == 0 { "./" } else { path });
        }
    }

    fn file(&self, file: Id, path: &str, room: u64, drawing: &mut Drawing) {
        let mut shown = 0;
        for row in self.rows(file).take(room as usize) {
            drawing.text.extend([path, row]);
            shown += 1;
        }
        drawing.shown += shown;
        let _ = match (shown, self.tree.rows(file) - shown) {
            (_, 0) => Ok(()),
            (0, all) => writeln!(drawing.text, "[... {} of {path} omitted]", Grouped(all).of(MATCH)),
            (_, rest) => writeln!(drawing.text, "[... {} more omitted]", Grouped(rest)),
        };
    }
}
