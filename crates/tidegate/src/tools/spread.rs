//! Shares rows fairly among folders and files, so that each is shown or counted.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use crate::Grouped;

/// A file with the rows that it would like to show.
pub(super) struct Entry {
    pub path: Box<str>,
    /// How many rows it has in truth.
    pub total: u64,
    /// The first of them, each without the path that starts it, and with its newline.
    pub rows: Cow<'static, str>,
}

/// Files in the order of their paths.
pub(super) struct Spread {
    entries: Vec<Entry>,
    /// The rows of all entries before each one, and last of all entries.
    before: Vec<u64>,
    /// What a row is called, where it is not just a file.
    noun: Option<&'static str>,
}

/// What [`Spread::draw`] made.
#[derive(Default)]
pub(super) struct Drawing {
    pub text: String,
    /// The rows shown, markers aside.
    pub shown: u64,
}

/// A file, or a folder whose path is the first `folder` bytes of each of its entries' paths.
struct Child {
    entries: Range<usize>,
    folder: Option<usize>,
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Grouped(count), if count == 1 { "" } else { "s" })
}

impl Spread {
    pub fn new(mut entries: Vec<Entry>, noun: Option<&'static str>) -> Self {
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let mut before = vec![0];
        for entry in &entries {
            before.push(before[before.len() - 1] + entry.total);
        }
        Self { entries, before, noun }
    }

    pub fn noun(&self) -> Option<&'static str> {
        self.noun
    }

    pub fn files(&self) -> u64 {
        self.entries.len() as u64
    }

    pub fn total(&self) -> u64 {
        self.weight(&(0..self.entries.len()))
    }

    /// Every row that is held, each as its path and the rest.
    pub fn rows(&self) -> impl Iterator<Item = [&str; 2]> {
        self.entries.iter().flat_map(|entry| entry.rows.split_inclusive('\n').map(|row| [&*entry.path, row]))
    }

    /// At most `room` rows, besides the markers that count the rest of a file.
    pub fn draw(&self, room: u64) -> Drawing {
        let mut drawing = Drawing::default();
        self.folder(0..self.entries.len(), 0, room.max(1), &mut drawing);
        drawing
    }

    fn weight(&self, entries: &Range<usize>) -> u64 {
        self.before[entries.end] - self.before[entries.start]
    }

    fn children(&self, mut entries: Range<usize>, prefix: usize) -> Vec<Child> {
        let mut children = Vec::new();
        while !entries.is_empty() {
            let path = &self.entries[entries.start].path;
            let folder = path[prefix..].find('/').map(|slash| prefix + slash + 1);
            let folder = folder.filter(|end| *end < path.len());
            let count = folder.map_or(1, |end| {
                self.entries[entries.clone()].partition_point(|entry| entry.path.starts_with(&path[..end]))
            });
            children.push(Child { entries: entries.start..entries.start + count, folder });
            entries.start += count;
        }
        children
    }

    fn folder(&self, entries: Range<usize>, prefix: usize, room: u64, drawing: &mut Drawing) {
        let mut children = self.children(entries.clone(), prefix);
        let mut left_out = Vec::new();
        if children.len() as u64 > room {
            // A folder's row tells of many files, so folders are the last to go.
            children.sort_by_key(|child| child.entries.len() == 1);
            left_out = children.split_off(room as usize - 1);
            children.sort_by_key(|child| child.entries.start);
        }
        let wants: Vec<_> = children.iter().map(|child| self.weight(&child.entries)).collect();
        for (child, room) in children.into_iter().zip(shares(&wants, room - u64::from(!left_out.is_empty())))
        {
            match child.folder {
                Some(prefix) if child.entries.len() > 1 => self.folder(child.entries, prefix, room, drawing),
                _ => self.file(&self.entries[child.entries.start], room, drawing),
            }
        }
        if !left_out.is_empty() {
            let files = counted(left_out.iter().map(|child| child.entries.len() as u64).sum(), "file");
            let rows = left_out.iter().map(|child| self.weight(&child.entries)).sum();
            let rows = self.noun.map(|noun| format!("{} in ", counted(rows, noun))).unwrap_or_default();
            let folder = if prefix == 0 { "./" } else { &self.entries[entries.start].path[..prefix] };
            let _ = writeln!(drawing.text, "[... {rows}{files} of {folder} omitted]");
        }
    }

    fn file(&self, entry: &Entry, room: u64, drawing: &mut Drawing) {
        let mut shown = 0;
        for row in entry.rows.split_inclusive('\n').take(room as usize) {
            drawing.text.extend([&*entry.path, row]);
            shown += 1;
        }
        drawing.shown += shown;
        let _ = match (shown, entry.total - shown) {
            (_, 0) => Ok(()),
            (0, all) => writeln!(
                drawing.text,
                "[... {} of {} omitted]",
                counted(all, self.noun.unwrap_or("file")),
                entry.path
            ),
            (_, rest) => writeln!(drawing.text, "[... {} more omitted]", Grouped(rest)),
        };
    }
}

/// Divides `room`: those who want little get it all, and the others equal parts of the rest.
fn shares(wants: &[u64], mut room: u64) -> Vec<u64> {
    let mut order: Vec<_> = (0..wants.len()).rev().collect();
    order.sort_by_key(|index| wants[*index]);
    let mut shares = vec![0; wants.len()];
    for (served, index) in order.into_iter().enumerate() {
        shares[index] = wants[index].min(room / (wants.len() - served) as u64);
        room -= shares[index];
    }
    shares
}
