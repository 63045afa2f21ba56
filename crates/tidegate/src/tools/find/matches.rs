//! The rows of a search, in fixed memory: when they grow too many, every file keeps fewer.

use super::tree::Id;

/// The bytes of rows that are held. The rest are only counted.
const HELD: usize = 8 << 20;

/// Some whole rows of one file.
struct Run {
    file: Id,
    /// Where it starts among the rows of its file, and in the text of all.
    offset: u32,
    start: u32,
    len: u32,
}

pub(crate) struct MatchBuffer {
    text: Vec<u8>,
    runs: Vec<Run>,
    each: usize,
}

impl Default for MatchBuffer {
    fn default() -> Self {
        Self { text: Vec::new(), runs: Vec::new(), each: HELD }
    }
}

/// The length of the whole rows within `most` bytes.
fn whole_rows(rows: &[u8], most: usize) -> usize {
    memchr::memrchr(b'\n', &rows[..most.min(rows.len())]).map_or(0, |end| end + 1)
}

impl MatchBuffer {
    /// The most bytes of rows for one file. It ends up the same in whatever order rows arrive.
    pub fn each(&self) -> usize {
        self.each
    }

    /// Takes rows that follow `offset` bytes of earlier ones of this file.
    pub fn add(&mut self, file: Id, offset: usize, rows: &str) {
        let len = whole_rows(rows.as_bytes(), self.each.saturating_sub(offset));
        if len > 0 {
            self.runs.push(Run {
                file,
                offset: offset as u32,
                start: self.text.len() as u32,
                len: len as u32,
            });
            self.text.extend_from_slice(&rows.as_bytes()[..len]);
        }
        while self.text.len() > HELD {
            self.halve();
        }
    }

    fn halve(&mut self) {
        self.each /= 2;
        let mut end = 0;
        self.runs.retain_mut(|run| {
            let (start, room) = (run.start as usize, self.each.saturating_sub(run.offset as usize));
            let len = whole_rows(&self.text[start..][..run.len as usize], room);
            self.text.copy_within(start..start + len, end);
            (run.start, run.len) = (end as u32, len as u32);
            end += len;
            len > 0
        });
        self.text.truncate(end);
    }

    pub fn sort(mut self) -> Rows {
        self.runs.sort_unstable_by_key(|run| (run.file, run.offset));
        self.text.shrink_to_fit();
        Rows { text: String::from_utf8(self.text).expect("rows are whole lines of text"), runs: self.runs }
    }
}

/// The first rows of each file, each without the path that starts it, and with its newline.
pub(crate) struct Rows {
    text: String,
    runs: Vec<Run>,
}

impl Rows {
    pub fn count(&self) -> u64 {
        crate::count_newlines(self.text.as_bytes())
    }

    pub fn of(&self, file: Id) -> impl Iterator<Item = &str> {
        let runs = self.runs[self.runs.partition_point(|run| run.file < file)..].iter();
        runs.take_while(move |run| run.file == file)
            .flat_map(|run| self.text[run.start as usize..][..run.len as usize].split_inclusive('\n'))
    }
}
