//! Lines that belong to files or folders: every group is named first, then the groups take turns.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::capacity::Capacity;
use crate::render::{GAP_MARKER, GapWriter, Place, Room, Selection};
use crate::{Body, Grouped};

/// What a row takes in memory beside its text.
const ROW_OVERHEAD: usize = 48;
/// The most of the room that the last line may take.
const LAST_LINE_SHARE: f64 = 0.25;

/// The most of the room for a table that names every group, and for one that cannot.
const EVERY_NAME_SHARE: f64 = 0.6;
const SUMMARY_SHARE: f64 = 0.3;
const DEEPEST_FOLDER: usize = 8;

/// A line of the stream, or the start of a long one.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    pub clipped: bool,
}

struct Row {
    number: u64,
    text: Box<str>,
    clipped: bool,
    /// It starts a unit, such as a hunk, which is best shown whole.
    starts_unit: bool,
}

impl Row {
    fn new(line: Line, starts_unit: bool) -> Self {
        Self { number: line.number, text: line.text.into(), clipped: line.clipped, starts_unit }
    }
}

#[derive(Default)]
pub(super) struct Group {
    pub name: String,
    /// Two numbers that the shape counts, such as added and removed lines, and then all its lines.
    pub counts: [u64; 3],
    rows: Vec<Row>,
    held: usize,
    full: bool,
}

impl Group {
    fn cut_to(&mut self, quota: usize) {
        while self.held > quota
            && let Some(row) = self.rows.pop()
        {
            self.held -= row.text.len() + ROW_OVERHEAD;
            self.full = true;
        }
        self.rows.shrink_to_fit();
    }

    fn units(&self) -> Vec<&[Row]> {
        self.rows.chunk_by(|_, next| !next.starts_unit).collect()
    }
}

/// Lines that belong to no group, and the sum of the groups that there is no room to name.
pub(super) const OTHER: usize = 0;
const UNNAMED: usize = 1;

/// How much a table tells: of how many groups, and to how many folders of their names.
#[derive(Clone, Copy)]
struct Detail {
    named: usize,
    depth: usize,
}

/// One line of a table, with the name of its first group.
struct Sum<'a> {
    name: &'a str,
    first: &'a str,
    groups: u64,
    counts: [u64; 3],
}

/// The first `depth` folders of a path, or all that it has. At the greatest depth, or without a folder, the path.
fn folder(path: &str, depth: usize) -> &str {
    let last = path.match_indices('/').take(depth).last().filter(|_| depth < usize::MAX);
    last.map_or(path, |(slash, _)| &path[..=slash])
}

pub(super) struct Groups {
    all: Vec<Group>,
    unnamed: u64,
    /// What one group may hold. It halves whenever they hold too much together.
    quota: usize,
    held: usize,
    capacity: Capacity,
}

impl Groups {
    pub(super) fn new(capacity: Capacity) -> Self {
        let all = vec![Group::default(), Group { full: true, ..Group::default() }];
        Self { all, unnamed: 0, quota: 4 * capacity.bytes + 4096, held: 0, capacity }
    }

    /// Starts a group, and returns its index. Past the most that a result could name, they are only summed.
    pub(super) fn open(&mut self, name: &str) -> usize {
        if self.all.len() > self.capacity.lines.min(30_000) / 2 + 64 {
            self.unnamed += 1;
            return UNNAMED;
        }
        self.all.push(Group { name: name[..name.floor_char_boundary(300)].to_owned(), ..Group::default() });
        self.all.len() - 1
    }

    pub(super) fn is_named(group: usize) -> bool {
        group > UNNAMED
    }

    pub(super) fn get(&mut self, group: usize) -> &mut Group {
        &mut self.all[group]
    }

    pub(super) fn add(&mut self, group: usize, line: Line, starts_unit: bool) {
        let (group, size) = (&mut self.all[group], line.text.len() + ROW_OVERHEAD);
        group.counts[2] += 1;
        group.full |= group.held + size > self.quota;
        if group.full {
            return;
        }
        group.rows.push(Row::new(line, starts_unit));
        group.held += size;
        self.held += size;
        while self.held > 4 * self.capacity.bytes + (1 << 20) {
            self.quota /= 2;
            self.all.iter_mut().for_each(|group| group.cut_to(self.quota));
            self.held = self.all.iter().map(|group| group.held).sum();
        }
    }

    /// Makes all groups so far into one, and returns its index.
    pub(super) fn merge(&mut self, name: &str) -> usize {
        let counts = std::mem::take(&mut self.all[UNNAMED].counts);
        let mut merged = Group { name: name.to_owned(), counts, ..Group::default() };
        for group in self.all.drain(UNNAMED + 1..) {
            merged.counts = [0, 1, 2].map(|at| merged.counts[at] + group.counts[at]);
            merged.held += group.held;
            merged.rows.extend(group.rows);
        }
        merged.rows.sort_by_key(|row| row.number);
        self.unnamed = 0;
        self.all.push(merged);
        self.all.len() - 1
    }

    /// The totals of the groups, each on a line, as far as `detail` goes, and of the rest together. A group that `rows`
    /// hold whole speaks for itself.
    fn table(&self, detail: Detail, words: &Words, rows: &[&Row]) -> Body {
        let is_shown =
            |row: &Row| !row.clipped && rows.binary_search_by_key(&row.number, |row| row.number).is_ok();
        let cut = self.all[UNNAMED + 1..].iter().enumerate();
        let cut = cut.filter(|(_, group)| group.full || !group.rows.iter().all(is_shown));
        let (mut listed, mut places) = (Vec::<Sum>::new(), HashMap::<_, _, FixedState>::default());
        let mut rest = Sum { name: "", first: "", groups: self.unnamed, counts: self.all[UNNAMED].counts };
        for (nth, group) in cut {
            let sum = if nth < detail.named {
                let name = folder(&group.name, detail.depth);
                let place = *places.entry(name).or_insert(listed.len());
                if place == listed.len() {
                    listed.push(Sum { name, first: &group.name, groups: 0, counts: [0; 3] });
                }
                &mut listed[place]
            } else {
                &mut rest
            };
            sum.groups += 1;
            sum.counts = [0, 1, 2].map(|at| sum.counts[at] + group.counts[at]);
        }
        let mut table = Body::default();
        for Sum { name, first, groups, counts } in listed {
            let name = match groups {
                2.. if name != first => format!("{} in {name}", Grouped(groups).of(words.noun)),
                _ => first.to_owned(),
            };
            table.push_marker(format_args!("{name}: {} in all", (words.counts)(counts)));
        }
        if rest.groups > 0 {
            let (name, counts) = ((words.rest)(rest.groups), (words.counts)(rest.counts));
            table.push_marker(format_args!("{name}: {counts} in all"));
        }
        table
    }

    /// Every group is named if that leaves enough room for lines. Else they are summed by their folders, or else only
    /// the first are named.
    fn detail(&self, room: &Room, words: &Words) -> Detail {
        let text = |detail: Detail| self.table(detail, words, &[]).text().to_owned();
        let every = Detail { named: self.all.len() - UNNAMED - 1, depth: usize::MAX };
        if room.scaled(EVERY_NAME_SHARE).fits(&text(every)) {
            return every;
        }
        let room = room.scaled(SUMMARY_SHARE);
        let deepest = self.all.iter().map(|group| group.name.matches('/').count()).max().unwrap_or(0);
        let mut by_folder = (1..=deepest.min(DEEPEST_FOLDER)).rev().map(|depth| Detail { depth, ..every });
        by_folder.find(|&detail| room.fits(&text(detail))).unwrap_or_else(|| Detail {
            named: room.most(every.named, |named| text(Detail { named, ..every })),
            ..every
        })
    }

    /// `last` is the stream's last line.
    pub(super) fn draw(&self, room: &Room, words: &Words, last: Line) -> Selection {
        let last = Row::new(last, true);
        let ending = format!("{GAP_MARKER}\n{}\n", last.text);
        let stands_alone =
            words.names_each_line || self.all[OTHER].rows.last().is_some_and(|row| row.number == last.number);
        let with_last = stands_alone && room.scaled(LAST_LINE_SHARE).fits(&ending);
        let room = room.less(if with_last { &ending } else { GAP_MARKER });
        let detail = self.detail(&room, words);

        let mut rows = self.take_turns(&room.less(self.table(detail, words, &[]).text()));
        rows.extend(with_last.then_some(&last));
        rows.sort_by_key(|row| row.number);
        rows.dedup_by_key(|row| row.number);
        let mut held: Vec<&Row> = self.all.iter().flat_map(|group| &group.rows).collect();
        held.sort_unstable_by_key(|row| row.number);

        let (mut writer, mut shown) = (GapWriter::new(&[], &room.tokenizer), Vec::<&Row>::new());
        for next in rows.into_iter().map(Some).chain([None]) {
            let (from, to) =
                (shown.last().map_or(0, |row| row.number), next.map_or(last.number + 1, |row| row.number));
            let hidden = &held
                [held.partition_point(|row| row.number <= from)..held.partition_point(|row| row.number < to)];
            let texts = hidden.iter().map(|row| (Place::line(row.number), &*row.text));
            let closes_gap = !hidden.is_empty() && writer.is_cheaper_shown(texts, Place::line(to), "");
            for row in hidden.iter().copied().filter(|_| closes_gap).chain(next) {
                let place = Place::line(row.number);
                if row.clipped {
                    writer.push_start(place, &row.text)
                } else {
                    writer.push(place, &row.text)
                }
                shown.push(row);
            }
        }
        let mut selection = writer.finish(Place::line(last.number + 1));
        let rows = std::mem::replace(&mut selection.body, self.table(detail, words, &shown));
        selection.body.append(rows);
        selection
    }

    fn take_turns(&self, room: &Room) -> Vec<&Row> {
        let gap = room.share(GAP_MARKER);
        let row_cost = |row: &Row| room.share(&row.text) + if row.clipped { gap } else { 0.0 };
        let guess = |unit: &[Row]| unit.iter().map(|row| room.guess(row.text.len())).sum::<f32>();
        let mut waiting: Vec<(Vec<&[Row]>, usize)> = self.all.iter().map(|g| (g.units(), 0)).collect();
        let (mut left, mut rows, mut too_large) = (1.0, Vec::new(), Vec::new());
        while !waiting.is_empty() {
            waiting.retain(|(units, taken)| *taken < units.len());
            // Small units first, so that one huge hunk cannot take the turn of many files.
            waiting.sort_by_cached_key(|(units, taken)| guess(units[*taken]).to_bits());
            waiting.retain_mut(|(units, taken)| {
                let unit = units[*taken];
                let follows = *taken > 0
                    && units[*taken - 1].last().is_some_and(|row| row.number + 1 == unit[0].number);
                let marker = if follows { 0.0 } else { gap };
                let cost = if guess(unit) > 3.0 * left {
                    f32::INFINITY
                } else {
                    unit.iter().map(row_cost).sum::<f32>() + marker
                };
                let fits = cost <= left;
                if fits {
                    left -= cost;
                    rows.extend(unit);
                    *taken += 1;
                } else if unit.len() > 1 {
                    too_large.push(unit);
                }
                fits
            });
        }
        // What is left shows how the units start that did not fit.
        for (nth, unit) in too_large.iter().enumerate() {
            let share = (left / (too_large.len() - nth) as f32).max(left.min(0.1));
            let mut spent = gap;
            let start = unit
                .iter()
                .take_while(|row| (spent + row_cost(row) <= share).then(|| spent += row_cost(row)).is_some())
                .count();
            if start > 6 {
                left -= spent;
                rows.extend(&unit[..start]);
            }
        }
        rows
    }
}

/// How a shape words its table.
pub(super) struct Words {
    pub counts: fn([u64; 3]) -> String,
    /// What a group is.
    pub noun: &'static str,
    /// Names this many groups that have no row of their own.
    pub rest: fn(u64) -> String,
    /// Each line names its own group, so it can stand without the group's first lines.
    pub names_each_line: bool,
}
