//! Shares rows fairly among folders and files, so that each is shown or counted.

use super::matches::{MatchBuffer, Rows};
use super::tree::{Files, Id, Sorted, TOP};
use crate::{Body, Grouped, fair_shares};

const MATCH: &str = "matching line";
/// The most bytes of markers for each byte of rows. Below 1, since counts and brackets cost more tokens than code.
const MARKERS_TO_ROWS: f64 = 0.7;

/// Files, each with the rows that it would like to show.
pub(crate) struct Spread {
    tree: Sorted,
    /// The lines that a search found. Without them, a file's one row is its path.
    matches: Option<Rows>,
}

/// What [`Spread::draw`] made.
#[derive(Default)]
pub(crate) struct Drawing {
    pub body: Body,
    /// The rows shown, markers aside.
    pub shown: u64,
    row_bytes: usize,
}

impl Spread {
    pub fn new(files: Files, matches: Option<MatchBuffer>) -> Self {
        Self { tree: files.sort(), matches: matches.map(MatchBuffer::sort) }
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

    /// At most `room` rows, and markers that count the rest. Runs of rows grow longer, and so markers fewer,
    /// until the rows have most of the text.
    pub fn draw(&self, room: u64) -> Drawing {
        let mut run = 1;
        loop {
            let mut drawing = Drawing::default();
            self.folder(TOP, &mut String::new(), room.max(1), run, &mut drawing);
            let marker_bytes = drawing.body.text().len() - drawing.row_bytes;
            if marker_bytes as f64 <= drawing.row_bytes as f64 * MARKERS_TO_ROWS || run >= room {
                return drawing;
            }
            run += run.div_ceil(2);
        }
    }

    /// Each file or folder that is drawn gets `run` rows or more, if it has them.
    fn folder(&self, folder: Id, path: &mut String, room: u64, run: u64, drawing: &mut Drawing) {
        let (tree, all) = (&self.tree, self.tree.children(folder));
        let (mut rows, mut files) = (tree.rows(folder), tree.files(folder));
        if room < 2 * run && rows > room && files > 1 {
            // Too little room to divide: one marker stands for all that is left below here.
            let before = drawing.shown;
            files -= self.first_rows(folder, path, before + room, drawing);
            rows -= drawing.shown - before;
        } else {
            // A folder's row tells of many files, so folders are the last to go.
            let those = |many| all.iter().copied().filter(move |&child| (tree.files(child) > 1) == many);
            let mut taken = 0;
            let has_room = |child: &Id| {
                let first = taken == 0;
                taken += tree.rows(*child).min(run);
                first || taken <= room
            };
            let mut children: Vec<_> = those(true).chain(those(false)).take_while(has_room).collect();
            children.sort_by_key(|&child| tree.name(child));
            let wants: Vec<_> = children.iter().map(|&child| tree.rows(child)).collect();
            for (&child, room) in children.iter().zip(fair_shares(&wants, room)) {
                path.push_str(tree.name(child));
                if tree.is_file(child) {
                    self.file(child, path, room, drawing);
                } else {
                    self.folder(child, path, room, run, drawing);
                }
                path.truncate(path.len() - tree.name(child).len());
                (rows, files) = (rows - tree.rows(child), files - tree.files(child));
            }
        }
        if rows > 0 {
            let (rest, folder) = (self.words(rows, files), if path.is_empty() { "./" } else { path });
            drawing.body.push_marker(format_args!("{rest} of {folder} omitted"));
        }
    }

    /// Adds rows in order until the drawing has `most`. Returns how many files it has shown whole.
    fn first_rows(&self, node: Id, path: &mut String, most: u64, drawing: &mut Drawing) -> u64 {
        if self.tree.is_file(node) {
            return u64::from(
                self.add_rows(node, path, most - drawing.shown, drawing) == self.tree.rows(node),
            );
        }
        let mut whole = 0;
        for &child in self.tree.children(node) {
            if drawing.shown == most {
                break;
            }
            path.push_str(self.tree.name(child));
            whole += self.first_rows(child, path, most, drawing);
            path.truncate(path.len() - self.tree.name(child).len());
        }
        whole
    }

    fn add_rows(&self, file: Id, path: &str, most: u64, drawing: &mut Drawing) -> u64 {
        let mut shown = 0;
        for row in self.rows(file).take(most as usize) {
            drawing.body.push_text(path);
            drawing.body.push_text(row);
            drawing.row_bytes += path.len() + row.len();
            shown += 1;
        }
        drawing.shown += shown;
        shown
    }

    fn file(&self, file: Id, path: &str, room: u64, drawing: &mut Drawing) {
        let shown = self.add_rows(file, path, room, drawing);
        match (shown, self.tree.rows(file) - shown) {
            (_, 0) => {}
            (0, all) => {
                drawing.body.push_marker(format_args!("{} of {path} omitted", Grouped(all).of(MATCH)))
            }
            (_, rest) => drawing.body.push_marker(format_args!("{} more omitted", Grouped(rest))),
        }
    }
}
