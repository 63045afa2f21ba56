//! Which heading each line stands under.
//!
//! There are three kinds, from the outermost: a title such as `==> a.txt <==`; the line that opens each record, such
//! as `commit 1f3a`; and a line that others are indented under, which includes an open XML tag.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::lines::Entry;
use super::marks::Marks;

/// Lines of one form open records if there are at least this many, and nine in ten open a paragraph.
const FEWEST_RECORDS: u32 = 3;
const NO_HEADING: u32 = u32::MAX;

/// For each entry, the entry that it stands under.
pub(crate) struct Headings {
    above: Vec<u32>,
    /// For each entry that is a title or opens a record, a number that others of its kind share; else 0.
    kinds: Vec<u32>,
}

/// What tells the lines that open records from the rest. All paths are one kind, whatever they hold.
fn record_form(entry: &Entry) -> u32 {
    if entry.marks().has(Marks::LONE_PATH) { 1 } else { entry.reading.form }
}

fn is_outermost(entry: &Entry) -> bool {
    entry.reading.indent == 0 && entry.place.starts_line && !entry.marks().has(Marks::WORDLESS)
}

impl Headings {
    pub(crate) fn of(entries: &[Entry]) -> Self {
        let mut forms: HashMap<u32, [u32; 2], FixedState> = HashMap::default();
        for entry in entries.iter().filter(|entry| is_outermost(entry)) {
            let [all, opening] = forms.entry(record_form(entry)).or_default();
            *all += 1;
            *opening += u32::from(entry.marks().has(Marks::OPENS_PARAGRAPH));
        }
        let opens_record = |entry: &Entry| {
            let [all, opening] = forms[&record_form(entry)];
            // Some tools set no blank line before the name of each file.
            let names_file = entry.marks().has(Marks::LONE_PATH) && all as usize * 3 < entries.len();
            all >= FEWEST_RECORDS && (opening * 10 >= all * 9 || names_file)
        };

        let mut headings = Self { above: Vec::with_capacity(entries.len()), kinds: vec![0; entries.len()] };
        let (mut titles, mut record, mut indented): (Vec<usize>, _, Vec<usize>) =
            (Vec::new(), None, Vec::new());
        for (at, entry) in entries.iter().enumerate() {
            if at > 0 && entries[at - 1].skips != entry.skips {
                (titles, record, indented) = (Vec::new(), None, Vec::new());
            }
            let is_text = !entry.marks().has(Marks::BLANK) && (entry.place.starts_line || entry.has_depth);
            while is_text
                && indented.pop_if(|outer| entries[*outer].reading.indent >= entry.reading.indent).is_some()
            {
            }
            let kind = match entry.reading.title {
                _ if !is_outermost(entry) => 0,
                0 if opens_record(entry) => record_form(entry) | 1,
                0 => 0,
                title => 1 + u32::from(title),
            };
            headings.kinds[at] = kind;
            // The records that a text starts with hold its titles, as commits hold their diffs.
            let is_title = kind != 0 && (entry.reading.title != 0 || kind == headings.kinds[0]);
            let is_record = kind != 0 && !is_title;
            if is_title {
                let same_level = titles.iter().position(|&title| headings.kinds[title] == kind);
                titles.truncate(same_level.unwrap_or(titles.len()));
            }
            if kind != 0 {
                record = None;
            }
            let above = indented.last().or(record.as_ref()).or(titles.last());
            headings.above.push(above.map_or(NO_HEADING, |&above| above as u32));
            if is_title {
                titles.push(at);
            } else if is_record {
                record = Some(at);
            }
            if is_text && !entry.marks().has(Marks::WORDLESS) {
                indented.push(at);
            }
        }
        headings
    }

    /// The headings of an entry, from the nearest outwards.
    pub(crate) fn above(&self, at: usize) -> impl Iterator<Item = usize> {
        let next =
            |at: usize| Some(self.above[at]).filter(|&above| above != NO_HEADING).map(|above| above as usize);
        std::iter::successors(next(at), move |&at| next(at))
    }

    /// If the entry is a title or opens a record, a number that others of its kind share.
    pub(crate) fn kind(&self, at: usize) -> Option<u32> {
        Some(self.kinds[at]).filter(|&kind| kind != 0)
    }
}
