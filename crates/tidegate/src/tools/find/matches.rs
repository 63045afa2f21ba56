//! The rows of a search, in fixed memory: when they grow too many, every file keeps fewer.
//!
//! A row is one matching line with its context, so the two are kept, counted and cut together. Each of its lines lacks
//! the path, as in `-7-text` or `:8:text`, and ends in [`JOINT`] but for the last.

use super::tree::{Files, Id};

/// Stands between the lines of one row. No line holds one, as a NUL is shown as a picture.
pub(super) const JOINT: char = '\0';
/// The bytes of rows that are held. The rest are only counted.
const HELD: usize = 8 << 20;
/// A file's first row is held whatever its length, until each file has only 1 KiB. From then on, each halving also
/// takes the first row from half of the files, so that some rows are left however many files match.
const HALVINGS_THAT_SPARE_FIRST_ROWS: u32 = HELD.ilog2() - 10;

/// Some whole rows of one file.
struct Run {
    file: Id,
    /// Where it starts among the rows of its file, and in the text of all.
    offset: u32,
    start: u32,
    len: u32,
    /// The halvings after which its first row is still held, if that is the first of its file.
    spared: u8,
}

#[derive(Default)]
pub(crate) struct MatchBuffer {
    text: Vec<u8>,
    runs: Vec<Run>,
    halvings: u32,
}

/// The length of the whole rows within `most` bytes.
fn whole_rows(rows: &[u8], most: usize) -> usize {
    memchr::memrchr(b'\n', &rows[..most.min(rows.len())]).map_or(0, |end| end + 1)
}

impl Run {
    /// The bytes of its `rows` that are held after so many halvings.
    fn held(&self, rows: &[u8], halvings: u32) -> usize {
        match whole_rows(rows, each(halvings).saturating_sub(self.offset as usize)) {
            0 if self.offset == 0 && halvings <= self.spared.into() => {
                memchr::memchr(b'\n', rows).map_or(0, |end| end + 1)
            }
            len => len,
        }
    }
}

fn each(halvings: u32) -> usize {
    HELD.unbounded_shr(halvings)
}

impl MatchBuffer {
    /// The most bytes of rows for one file, its first row aside. It ends up the same in whatever order rows arrive.
    pub fn each(&self) -> usize {
        each(self.halvings)
    }

    /// Takes rows that follow `offset` bytes of earlier ones of this file. `hash` is that of its path.
    pub fn add(&mut self, file: Id, hash: u64, offset: usize, rows: &str) {
        let spared = (HALVINGS_THAT_SPARE_FIRST_ROWS + hash.trailing_zeros()) as u8;
        let run = Run { file, offset: offset as u32, start: self.text.len() as u32, len: 0, spared };
        if let len @ 1.. = run.held(rows.as_bytes(), self.halvings) {
            self.runs.push(Run { len: len as u32, ..run });
            self.text.extend_from_slice(&rows.as_bytes()[..len]);
        }
        while self.text.len() > HELD {
            self.halve();
        }
    }

    fn halve(&mut self) {
        self.halvings += 1;
        let mut end = 0;
        self.runs.retain_mut(|run| {
            let start = run.start as usize;
            let len = run.held(&self.text[start..][..run.len as usize], self.halvings);
            self.text.copy_within(start..start + len, end);
            (run.start, run.len) = (end as u32, len as u32);
            end += len;
            len > 0
        });
        self.text.truncate(end);
    }

    /// Ends the search, and tells `files` how many rows of each are held.
    pub fn sort(mut self, files: &mut Files) -> Rows {
        self.runs.sort_unstable_by_key(|run| (run.file, run.offset));
        self.text.shrink_to_fit();
        for run in &self.runs {
            let rows = crate::count_newlines(&self.text[run.start as usize..][..run.len as usize]);
            files.add_held(run.file, rows as u32);
        }
        Rows { text: String::from_utf8(self.text).expect("rows are whole lines of text"), runs: self.runs }
    }
}

/// The first rows of each file.
pub(crate) struct Rows {
    text: String,
    runs: Vec<Run>,
}

impl Rows {
    pub fn of(&self, file: Id) -> impl Iterator<Item = &str> {
        let runs = self.runs[self.runs.partition_point(|run| run.file < file)..].iter();
        runs.take_while(move |run| run.file == file)
            .flat_map(|run| self.text[run.start as usize..][..run.len as usize].split_terminator('\n'))
    }
}
