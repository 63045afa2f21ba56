//! Holding the nearest values of a stream of JSON, in bounded memory.

use std::ops::RangeInclusive;

use super::Document;
use super::lexer::{Handler, Kind};
use super::ranking::{self, LAST, Offsets};
use super::signs::{Judge, Signs};
use super::tree::Node;
use crate::Marker;
use crate::capacity::Capacity;
use crate::shape::{Shape, Windows};

/// A longer key is shown by this many bytes of its start.
const LONG_KEY: usize = 512;
const KEY_START: usize = 64;
/// The memory that the tree may take for each byte that a result could show, and at least. Thinning halves it.
const MEMORY_PER_BYTE: usize = 48;
const LEAST_MEMORY: usize = 1 << 20;
/// Strings too long to hold are analysed as they come, up to this many bytes in all, and this many analyses are held.
const MOST_ANALYSED: u64 = 64 << 20;
const MOST_LOGS: usize = 3;
/// Nodes that are kept for reuse, and the most text that one of them may have room for.
const MOST_SPARE: usize = 1024;
const SPARE_TEXT: usize = 256;

/// The analyses of long strings.
pub(super) struct Logs {
    pub capacity: Capacity,
    held: Vec<(u32, Shape)>,
    begun: u32,
    bytes: u64,
}

impl Logs {
    pub(super) fn get(&self, number: u32) -> Option<&Shape> {
        self.held.iter().find(|(own, _)| *own == number).map(|(_, shape)| shape)
    }

    /// A failure takes the place of the latest log that has none.
    fn hold(&mut self, number: u32, shape: Shape) {
        if self.held.len() == MOST_LOGS && shape.is_failure() {
            let passed = self.held.iter().rposition(|(_, shape)| !shape.is_failure());
            passed.into_iter().for_each(|at| drop(self.held.remove(at)));
        }
        if self.held.len() < MOST_LOGS {
            self.held.push((number, shape));
        }
    }
}

/// A value that has begun and not ended.
#[derive(Default)]
struct Open {
    node: Node,
    offsets: Offsets,
    /// How many of its last children are too far to show, unless they turn out to end it or to lead up to a failure.
    far: usize,
}

pub(super) struct Builder {
    /// Outermost first. The first stands for the stream, and its children are the records.
    open: Vec<Open>,
    /// The record whose line has not ended yet.
    record: Option<Node>,
    records: u64,
    key: String,
    in_key: bool,
    long_string: Option<Box<Windows>>,
    logs: Logs,
    judge: Judge,
    spare: Vec<Node>,
    /// No result could show a value further away than this.
    reach: f32,
    /// The bytes of a string that are held.
    most_text: usize,
    memory: usize,
    most_memory: usize,
}

impl Builder {
    pub(super) fn new(capacity: Capacity, inner: Capacity) -> Self {
        Self {
            open: vec![Open::default()],
            record: None,
            records: 0,
            key: String::new(),
            in_key: false,
            long_string: None,
            logs: Logs { capacity: inner, held: Vec::new(), begun: 0, bytes: 0 },
            judge: Judge::default(),
            spare: Vec::new(),
            reach: capacity.bytes as f32,
            most_text: capacity.bytes.max(LONG_KEY),
            memory: 0,
            most_memory: capacity.bytes.saturating_mul(MEMORY_PER_BYTE).max(LEAST_MEMORY),
        }
    }

    pub(super) fn records(&self) -> u64 {
        self.records
    }

    /// What the current line has begun is no JSON, so its record is the line as it stands.
    pub(super) fn take_for_text(&mut self) {
        let begun: Vec<Node> = self.open.drain(1..).map(|open| open.node).collect();
        self.memory += begun.iter().map(Node::own_size).sum::<usize>();
        begun.into_iter().chain(self.record.take()).for_each(|node| self.recycle(node));
        (self.key, self.in_key, self.long_string) = Default::default();
        let mut signs = Signs::default();
        signs.holds_news = true;
        let line = Node { kind: Kind::Scalar, index: self.records, signs, ..Node::default() };
        self.memory += line.own_size();
        self.record = Some(line);
    }

    /// Takes the record that has ended on these lines. `verbatim` is its text, if that is one short line.
    pub(super) fn end_record(&mut self, lines: RangeInclusive<u64>, verbatim: &str) {
        let Some(mut record) = self.record.take() else { return };
        if record.kind != Kind::Text {
            self.memory -= record.own_size();
            record.text.push_str(verbatim);
            self.memory += record.own_size();
            record.bytes = record.bytes.max(verbatim.len() as u64);
        }
        self.records += 1;
        (self.open[0].node.total, self.open[0].node.lines) = (self.records, 1..=*lines.end());
        record.lines = lines;
        self.adopt(record);
    }

    fn adopt(&mut self, mut node: Node) {
        let Some(parent) = self.open.last_mut() else { return };
        node.offset = parent.offsets.next(parent.node.kind, &node);
        parent.node.bytes += node.bytes + 1;
        parent.node.signs.holds_news |= node.signs.holds_news;
        parent.far = if node.offset > self.reach && !node.signs.holds_news { parent.far + 1 } else { 0 };
        parent.node.children.push(node);
        if parent.far > LAST {
            parent.far -= 1;
            let dropped = parent.node.children.remove(parent.node.children.len() - LAST - 1);
            self.recycle(dropped);
        }
        if self.memory > self.most_memory {
            self.thin();
        }
    }

    fn recycle(&mut self, mut node: Node) {
        self.memory -= node.own_size();
        node.children.drain(..).for_each(|child| self.recycle(child));
        if self.spare.len() < MOST_SPARE && node.text.capacity() <= SPARE_TEXT {
            self.spare.push(node);
        }
    }

    /// Lets go of the further half of the tree.
    fn thin(&mut self) {
        // The open values are put into their parents for the ranking, and then taken out again.
        for depth in (1..self.open.len()).rev() {
            let node = std::mem::take(&mut self.open[depth].node);
            self.open[depth - 1].node.children.push(node);
        }
        ranking::rank(&mut self.open[0].node, &self.judge);
        for depth in 1..self.open.len() {
            self.open[depth].node = self.open[depth - 1].node.children.pop().unwrap_or_default();
        }
        let mut sizes = Vec::new();
        for held in self.open.iter_mut().flat_map(|open| &mut open.node.children) {
            held.visit(&mut |node| sizes.push((node.distance, node.own_size())));
        }
        sizes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut kept = 0;
        let over_half = sizes.into_iter().find(|(_, size)| {
            kept += size;
            kept > self.most_memory / 2
        });
        let too_far = over_half.map_or(f32::INFINITY, |(distance, _)| distance);
        self.reach = self.reach.min(too_far);
        self.memory = 0;
        for open in &mut self.open {
            open.far = 0;
            open.node.visit(&mut |node| {
                node.children.retain(|child| child.distance < too_far);
                node.children.shrink_to_fit();
            });
            open.node
                .children
                .iter_mut()
                .for_each(|held| held.visit(&mut |node| self.memory += node.own_size()));
        }
    }

    pub(super) fn finish(mut self, text_lines: u64) -> Document {
        let mut records = self.open.swap_remove(0).node;
        if records.total - text_lines == 1 {
            // A lone document is shrunk however short it is.
            records
                .children
                .iter_mut()
                .filter(|record| record.is_container())
                .for_each(|document| document.text.clear());
        }
        Document {
            has_failures: ranking::rank(&mut records, &self.judge),
            records,
            text_lines,
            logs: self.logs,
        }
    }
}

impl Handler for Builder {
    #[inline]
    fn begin_key(&mut self) {
        self.in_key = true;
    }

    #[inline]
    fn begin(&mut self, kind: Kind, _: u64) {
        let Some(Open { node: parent, .. }) = self.open.last_mut() else { return };
        let Node { mut key, mut text, children, .. } = self.spare.pop().unwrap_or_default();
        key.clear();
        text.clear();
        self.in_key = false;
        if self.key.len() > LONG_KEY {
            self.key = format!(
                "{} {}",
                Marker("a long key, starting:"),
                &self.key[..self.key.floor_char_boundary(KEY_START)]
            );
        }
        std::mem::swap(&mut key, &mut self.key);
        parent.total += 1;
        let (index, signs, bytes) = (parent.total - 1, Signs::under(parent, &key), key.len() as u64 + 2);
        let node = Node { kind, key, text, children, index, signs, bytes, ..Node::default() };
        self.open.push(Open { node, ..Open::default() });
    }

    #[inline]
    fn text(&mut self, text: &str) {
        let start = |room: usize| &text[..text.ceil_char_boundary(room)];
        if self.in_key {
            return self.key.push_str(start((LONG_KEY + 1).saturating_sub(self.key.len())));
        }
        let Some(Open { node, .. }) = self.open.last_mut() else { return };
        let passes_most = node.text.len() < self.most_text && node.text.len() + text.len() >= self.most_text;
        if passes_most && self.logs.bytes < MOST_ANALYSED && super::writer::is_worth_analysis(&node.text) {
            self.long_string
                .insert(Box::new(Windows::new(self.logs.capacity)))
                .push(node.text.as_bytes(), |_| ());
        }
        if let Some(windows) = &mut self.long_string {
            windows.push(text.as_bytes(), |_| ());
        }
        node.total += if text.is_ascii() { text.len() } else { text.chars().count() } as u64;
        node.bytes += text.len() as u64;
        node.text.push_str(start(self.most_text.saturating_sub(node.text.len())));
    }

    #[inline]
    fn end(&mut self, _: u64) {
        let Some(Open { mut node, .. }) = self.open.pop() else { return };
        if let Some(windows) = self.long_string.take() {
            let (shape, logs) = (windows.finish(None), &mut self.logs);
            (node.log, node.signs.fails) = (Some(logs.begun), shape.is_failure());
            logs.hold(logs.begun, shape);
            (logs.begun, logs.bytes) = (logs.begun + 1, logs.bytes + node.bytes);
        }
        self.judge.take(&mut node);
        self.memory += node.own_size();
        if self.open.len() == 1 { self.record = Some(node) } else { self.adopt(node) }
    }
}
