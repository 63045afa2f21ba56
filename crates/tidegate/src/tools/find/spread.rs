//! Shares rows fairly among folders and files, so that each is shown or counted.

use std::fmt;

use super::matches::{JOINT, MatchBuffer, Rows};
use super::tree::{Files, Id, Sorted, TOP};
use crate::pattern::Around;
use crate::{Body, Grouped, fair_shares};

const MATCH: &str = "matching line";
/// The most bytes of markers for each byte of rows. Below 1, since counts and brackets cost more tokens than code.
const MARKERS_TO_ROWS: f64 = 0.7;

/// Files, each with the rows that it would like to show.
pub(crate) struct Spread {
    tree: Sorted,
    /// The lines that a search found. Without them, a file's one row is its path.
    matches: Option<Rows>,
    pub around: Around,
}

/// What [`Spread::draw`] made.
#[derive(Default)]
pub(crate) struct Drawing {
    pub body: Body,
    /// The rows shown, markers aside.
    pub shown: u64,
    row_bytes: usize,
    /// The most lines of context on each side of a match.
    reach: usize,
    /// Whether a row was the last thing to be added.
    after_row: bool,
}

impl Drawing {
    fn marker(&mut self, words: fmt::Arguments) {
        self.body.push_marker(words);
        self.after_row = false;
    }
}

/// Writes the rows of files as `grep` does: each line after its path, and `--` between lines that are no neighbours.
struct RowWriter {
    has_context: bool,
    /// Whether a row was the last thing to be written.
    after_row: bool,
    /// The last line of this file that was written.
    last_line: Option<u64>,
}

impl RowWriter {
    fn write(&mut self, path: &str, row: &str, reach: usize, mut out: impl FnMut(&str)) {
        if !self.has_context {
            return [path, row, "\n"].into_iter().for_each(out);
        }
        let found = row.split(JOINT).position(|line| line.starts_with(':')).unwrap_or(0);
        for (_, line) in row.split(JOINT).enumerate().filter(|(at, _)| at.abs_diff(found) <= reach) {
            let number = line[1..].split([':', '-']).next().and_then(|digits| digits.parse().ok());
            let apart = self.after_row && self.last_line.map(|last| last + 1) != number;
            [if apart { "--\n" } else { "" }, path, line, "\n"].into_iter().for_each(&mut out);
            (self.after_row, self.last_line) = (true, number);
        }
    }
}

impl Spread {
    pub fn of_paths(files: Files) -> Self {
        Self { tree: files.sort(), matches: None, around: Around::default() }
    }

    pub fn of_matches(mut files: Files, matches: MatchBuffer, around: Around) -> Self {
        let matches = Some(matches.sort(&mut files));
        Self { tree: files.sort(), matches, around }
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
        self.tree.held(TOP) == self.total()
    }

    /// Gives `out` the text of every row that is held, in pieces.
    pub fn write_all(&self, mut out: impl FnMut(&str)) {
        let mut after_row = false;
        self.tree.each(|file, path| {
            let mut writer = self.writer(std::mem::replace(&mut after_row, true));
            self.rows(file).for_each(|row| writer.write(path, row, usize::MAX, &mut out));
        });
    }

    fn writer(&self, after_row: bool) -> RowWriter {
        RowWriter { has_context: !self.around.is_none(), after_row, last_line: None }
    }

    fn rows(&self, file: Id) -> impl Iterator<Item = &str> {
        let matches = self.matches.iter().flat_map(move |matches| matches.of(file));
        matches.chain(self.matches.is_none().then_some(""))
    }

    /// At most `room` rows, and markers that count the rest. Runs of rows grow longer, and so markers fewer,
    /// until the rows have most of the text. A row has at most `reach` lines of context on each side.
    pub fn draw(&self, room: u64, reach: usize) -> Drawing {
        let mut run = 1;
        loop {
            let mut drawing = Drawing { reach, ..Drawing::default() };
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
        if room < 2 * run && tree.held(folder) > room && files > 1 {
            // Too little room to divide: one marker stands for all that is left below here.
            let before = drawing.shown;
            files -= self.first_rows(folder, path, before + room, drawing);
            rows -= drawing.shown - before;
        } else {
            // A folder's row tells of many files, so folders are the last to go.
            let with_rows = || all.iter().copied().filter(|&child| tree.held(child) > 0);
            let those = |many| with_rows().filter(move |&child| (tree.files(child) > 1) == many);
            let mut taken = 0;
            let has_room = |child: &Id| {
                let first = taken == 0;
                taken += tree.held(*child).min(run);
                first || taken <= room
            };
            let mut children: Vec<_> = those(true).chain(those(false)).take_while(has_room).collect();
            children.sort_by_key(|&child| tree.name(child));
            let wants: Vec<_> = children.iter().map(|&child| tree.held(child)).collect();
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
            drawing.marker(format_args!("{rest} of {folder} omitted"));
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
        let (mut shown, mut writer) = (0, self.writer(drawing.after_row));
        for row in self.rows(file).take(most as usize) {
            writer.write(path, row, drawing.reach, |piece| {
                drawing.body.push_text(piece);
                drawing.row_bytes += piece.len();
            });
            drawing.after_row = true;
            shown += 1;
        }
        drawing.shown += shown;
        shown
    }

    fn file(&self, file: Id, path: &str, room: u64, drawing: &mut Drawing) {
        let shown = self.add_rows(file, path, room, drawing);
        match (shown, self.tree.rows(file) - shown) {
            (_, 0) => {}
            (0, all) => drawing.marker(format_args!("{} of {path} omitted", Grouped(all).of(MATCH))),
            (_, rest) => drawing.marker(format_args!("{} more omitted", Grouped(rest))),
        }
    }
}
