//! What the scorer is told about each entry: named features, each a small number.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::FixedState;

use super::diagnostics::Diagnostic;
use super::lines::{Entry, Lines};
use super::marks::Marks;

/// A count or a distance on a scale of three steps to a doubling.
fn scale(amount: u64) -> u8 {
    let bits = ((amount.min(1 << 40) + 1) as f32).to_bits();
    (((bits - 1f32.to_bits()) >> 20) * 3 / 8) as u8
}

/// One column for each feature, with one value for each entry.
pub(crate) type Columns = Vec<(String, Vec<u8>)>;

type Key = fn(&Entry) -> u32;

struct Table<'a> {
    entries: &'a [Entry],
    columns: Columns,
}

impl Table<'_> {
    fn add(&mut self, name: impl Into<String>, values: impl Iterator<Item = u8>) {
        self.columns.push((name.into(), values.collect()));
    }

    fn each(&mut self, name: &str, value: impl Fn(&Entry) -> u8) {
        self.add(name, self.entries.iter().map(value));
    }

    fn backwards(&mut self, name: impl Into<String>, value: impl FnMut(usize) -> u8) {
        let mut column: Vec<u8> = (0..self.entries.len()).rev().map(value).collect();
        column.reverse();
        self.columns.push((name.into(), column));
    }

    /// How many pieces away the nearest other entry of a kind is, on each side.
    fn distances(&mut self, kind: &str, is: &[bool]) {
        let entries = self.entries;
        let follow = |mut nearest: Option<u64>| {
            move |at: usize| {
                let piece = entries[at].place.piece;
                let distance = nearest.map_or(u8::MAX, |other| scale(piece.abs_diff(other)));
                nearest = if is[at] { Some(piece) } else { nearest };
                distance
            }
        };
        self.add(format!("since_{kind}"), (0..entries.len()).map(follow(None)));
        self.backwards(format!("until_{kind}"), follow(None));
    }

    /// How many entries of a kind come before, and after.
    fn ranks(&mut self, kind: &str, is: &[bool]) {
        let running = |mut seen: u64| {
            move |at: usize| {
                seen += u64::from(is[at]);
                scale(seen - u64::from(is[at]))
            }
        };
        self.add(format!("{kind}s_before"), (0..is.len()).map(running(0)));
        self.backwards(format!("{kind}s_after"), running(0));
    }

    /// How many entries of a kind lie within `reach` entries on either side.
    fn density(&mut self, kind: &str, is: &[bool], reach: usize) {
        let mut inside = is.iter().take(reach).filter(|&&is| is).count() as u8;
        let slide = |at: usize| {
            inside += u8::from(is.get(at + reach) == Some(&true));
            inside -= u8::from(at > reach && is[at - reach - 1]);
            inside
        };
        self.add(format!("{kind}s_within_{reach}"), (0..is.len()).map(slide));
    }
}

/// Which occurrence of its key each entry is among those that are held, from 0.
fn occurrences(entries: &[Entry], key: Key) -> Vec<u32> {
    let mut seen: HashMap<u32, u32, FixedState> =
        HashMap::with_capacity_and_hasher(entries.len() / 4, FixedState::default());
    let nth = |entry: &Entry| {
        let count = seen.entry(key(entry)).or_default();
        std::mem::replace(count, *count + 1)
    };
    entries.iter().map(nth).collect()
}

/// What a line announces, from nothing at 0 to a failure of a new kind at 5.
fn heading(entry: &Entry, nth_of_cause: u32) -> u8 {
    match entry.marks() {
        marks if marks.reports_failure() && !marks.has(Marks::WARNING) => {
            3 + u8::from(nth_of_cause < 4) + u8::from(nth_of_cause == 0)
        }
        marks if marks.has(Marks::WARNING) => 2,
        marks => u8::from(marks.has(Marks::PASS_VERDICT | Marks::COMMAND | Marks::ROUTINE)),
    }
}

/// The features of these entries. `diagnostics` are those of the whole log.
pub(crate) fn columns(lines: &Lines, range: Range<usize>, diagnostics: &[Diagnostic]) -> Columns {
    let entries = &lines.entries[range.clone()];
    let mut table = Table { entries, columns: Vec::new() };
    let indices = || 0..entries.len();
    let tallies = &lines.tallies;
    let count = |tally: &super::tally::Tally, key: Key| -> Vec<u32> {
        entries.iter().map(|e| tally.count(key(e)).max(1)).collect()
    };

    // The line itself.
    for (name, mark) in Marks::all().difference(Marks::SCRIPT).iter_names() {
        table.each(&name.to_ascii_lowercase(), |entry| entry.marks().has(mark).into());
    }
    table.each("length", |entry| scale(entry.len() as u64));
    table.each("indent", |entry| entry.reading.indent.min(32));
    table.each("words", |entry| entry.reading.words.min(32));
    table.each("is_part_of_line", |entry| {
        u8::from(!entry.place.starts_line) + u8::from(!entry.place.ends_line)
    });

    // How common it is.
    let keys: [(&str, _, Key); 4] = [
        ("text", &tallies.exact, |entry| entry.exact),
        ("template", &tallies.template, |entry| entry.reading.template),
        ("cause", &tallies.cause, |entry| entry.reading.cause),
        ("form", &tallies.form, |entry| entry.reading.form),
    ];
    let [_, (of_template, nth_template), (of_cause, nth_cause), (of_form, _)] =
        keys.map(|(name, tally, key)| {
            let (counts, nths) = (count(tally, key), occurrences(entries, key));
            table.add(format!("same_{name}"), counts.iter().map(|&count| scale(count.into())));
            table.add(format!("same_{name}_before"), nths.iter().map(|&nth| scale(nth.into())));
            table.add(
                format!("same_{name}_after"),
                indices().map(|at| scale(counts[at].saturating_sub(nths[at] + 1).into())),
            );
            (counts, nths)
        });

    // Where it stands.
    table.each("bytes_from_start", |entry| scale(entry.offset / 16));
    table.each("bytes_to_end", |entry| scale((lines.bytes - entry.offset) / 16));
    table.each("pieces_to_end", |entry| scale(lines.end.piece - entry.place.piece));

    // What is around it.
    let marked = |marks: Marks| entries.iter().map(|entry| entry.marks().has(marks)).collect::<Vec<_>>();
    let those = |test: &dyn Fn(usize, Marks) -> bool| {
        indices().map(|at| test(at, entries[at].marks())).collect::<Vec<_>>()
    };
    let headings: Vec<u8> = indices().map(|at| heading(&entries[at], nth_cause[at])).collect();
    let new_failure = those(&|at, _| headings[at] == 5);
    let new_verdict = those(&|at, marks| {
        headings[at] >= 4 && marks.has(Marks::VERDICT | Marks::EXCEPTION) && nth_template[at] == 0
    });
    let failure = those(&|at, _| headings[at] >= 3);
    let rare_trouble = those(&|at, marks| marks.reports_trouble() && of_cause[at] <= 3);
    let bad_exit = those(&|_, marks| marks.has(Marks::EXIT) && !marks.has(Marks::ZERO));
    let rare = those(&|at, marks| of_template[at] <= 2 && of_cause[at] <= 3 && !marks.has(Marks::BLANK));
    let rare_form = those(&|at, _| of_form[at] <= 5);
    let (passing, warning, command) =
        (marked(Marks::PASS_VERDICT), marked(Marks::WARNING), marked(Marks::COMMAND));
    let (routine, location, comparison) =
        (marked(Marks::ROUTINE), marked(Marks::LOCATION), marked(Marks::COMPARISON));
    let (blank, rule) = (marked(Marks::BLANK), marked(Marks::RULE));
    for (kind, is) in [
        ("new_failure", &new_failure),
        ("new_verdict", &new_verdict),
        ("failure", &failure),
        ("rare_trouble", &rare_trouble),
        ("bad_exit", &bad_exit),
        ("pass", &passing),
        ("warning", &warning),
        ("command", &command),
        ("routine", &routine),
        ("location", &location),
        ("comparison", &comparison),
        ("blank", &blank),
        ("rule", &rule),
    ] {
        table.distances(kind, is);
    }
    for (kind, is) in [
        ("new_failure", &new_failure),
        ("new_verdict", &new_verdict),
        ("bad_exit", &bad_exit),
        ("command", &command),
        ("rare_line", &rare),
    ] {
        table.ranks(kind, is);
    }
    for (kind, is) in [
        ("new_failure", &new_failure),
        ("failure", &failure),
        ("rare_line", &rare),
        ("rare_form", &rare_form),
        ("pass", &passing),
        ("routine", &routine),
    ] {
        table.density(kind, is, 3);
        table.density(kind, is, 15);
    }
    blocks(&mut table, &headings);
    in_diagnostics(&mut table, range, diagnostics);
    table.columns
}

/// The block that a line belongs to: by the last heading, by paragraph, by indent, and by a shared name.
fn blocks(table: &mut Table, headings: &[u8]) {
    let entries = table.entries;
    let follow = |mut last: u8| {
        move |at: usize| {
            let before = last;
            last = if headings[at] > 0 { headings[at] } else { last };
            before
        }
    };
    table.add("heading", headings.iter().copied());
    table.add("heading_before", (0..entries.len()).map(follow(0)));
    table.backwards("heading_after", follow(0));

    let (mut first, mut strongest, mut length, mut position) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for paragraph in
        entries.chunk_by(|a, b| !a.marks().has(Marks::BLANK) && a.place.piece + 1 == b.place.piece)
    {
        let own = &headings[first.len()..][..paragraph.len()];
        first.resize(first.len() + own.len(), own[0]);
        strongest.resize(first.len(), own.iter().copied().max().unwrap_or(0));
        length.resize(first.len(), scale(own.len() as u64));
        position.extend((0..own.len() as u64).map(scale));
    }
    let names = ["paragraph_heading", "paragraph_strongest", "paragraph_length", "place_in_paragraph"];
    table.columns.extend(names.map(str::to_owned).into_iter().zip([first, strongest, length, position]));

    let (mut outer, mut above, mut below): (Vec<usize>, _, _) =
        (Vec::new(), vec![0; entries.len()], vec![0; entries.len()]);
    for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| !entry.marks().has(Marks::BLANK)) {
        while outer.pop_if(|other| entries[*other].reading.indent >= entry.reading.indent).is_some() {}
        if let Some(&parent) = outer.last() {
            above[at] = headings[parent].max(above[parent]);
            below[parent] = headings[at].max(below[parent]);
        }
        outer.push(at);
    }
    table.columns.extend([("indented_under".to_owned(), above), ("indented_below".to_owned(), below)]);

    let mut by_name: HashMap<u32, (u8, u32), FixedState> = HashMap::default();
    for (entry, &heading) in
        entries.iter().zip(headings).filter(|(entry, heading)| entry.reading.name != 0 && **heading >= 3)
    {
        let (strongest, count) = by_name.entry(entry.reading.name).or_default();
        (*strongest, *count) = (heading.max(*strongest), *count + 1);
    }
    table.each("name_in_failure", |entry| by_name.get(&entry.reading.name).map_or(0, |found| found.0));
    table.each("failures_with_name", |entry| {
        by_name.get(&entry.reading.name).map_or(0, |found| scale(found.1.into()))
    });
}

/// The diagnostic that a line is a part of: whether it is an error, how new it is, and the line's place in it.
fn in_diagnostics(table: &mut Table, range: Range<usize>, diagnostics: &[Diagnostic]) {
    let names = ["kind", "length", "place", "to_message", "same_cause_before", "same_site_before"];
    let mut columns = names.map(|_| vec![0; range.len()]);
    for diagnostic in diagnostics {
        for at in diagnostic.entries.clone().filter(|at| range.contains(at)) {
            let amounts = [
                1 + usize::from(diagnostic.is_error),
                diagnostic.entries.len(),
                1 + at - diagnostic.entries.start,
                1 + at.abs_diff(diagnostic.message),
                1 + diagnostic.same_cause_before as usize,
                1 + diagnostic.same_site_before as usize,
            ];
            columns
                .iter_mut()
                .zip(amounts)
                .for_each(|(column, amount)| column[at - range.start] = scale(amount as u64));
        }
    }
    table.columns.extend(names.map(|name| format!("diagnostic_{name}")).into_iter().zip(columns));
}
