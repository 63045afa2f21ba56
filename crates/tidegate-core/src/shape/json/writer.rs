//! Writing the values within a reach as compact JSON, with a marker for each gap.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::RangeInclusive;

use foldhash::fast::FixedState;

use super::builder::Logs;
use super::lexer::Kind;
use super::tree::{Node, SMALL};
use crate::render::{Room, Want};
use crate::shape::Windows;
use crate::{Body, Bytes, Marker};

/// Values of at most this many bytes together cost no more than a marker.
const MARKER_BYTES: u64 = 48;
/// The bytes that a long string gets for each unit of reach beyond it, and that one gets which tells of a failure.
const TEXT_PER_REACH: f32 = 0.25;
const FAILURE_PER_REACH: f32 = 12.0;
/// Every string that is shown gets this many bytes.
const LEAST_TEXT: usize = 120;
/// A string is cut as a text of its own if it has this many lines and gets this many bytes.
const FEWEST_LINES: usize = 6;
const LEAST_FOR_LINES: usize = 400;
/// Such a string is drawn in a few sizes only, each this much larger than the last, since drawing is dear.
const SIZE_STEP: f32 = 1.2;
/// Wrapped base64 has lines of at least this length.
const BASE64_LINE: usize = 60;

pub(super) struct Writer<'a> {
    logs: &'a Logs,
    room: &'a Room,
    want: Want,
    /// Writing is given up past this many bytes.
    most: usize,
    reach: f32,
    out: String,
    /// Long strings as they were drawn, by the address of their node and their size.
    drawn: HashMap<(usize, usize), String, FixedState>,
}

fn is_blob(text: &str) -> bool {
    let data = text
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"))
        .map_or(text, |(_, data)| data);
    let encoded = |line: &str| line.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=-_".contains(&b));
    let mut lines = data[..data.floor_char_boundary(16 * BASE64_LINE)].lines();
    lines.clone().next().is_some_and(|first| first.len() >= BASE64_LINE) && lines.all(encoded)
}

/// Whether a string that starts so holds lines or a document, among which there is something to choose.
pub(super) fn is_worth_analysis(text: &str) -> bool {
    let has_lines = memchr::memchr_iter(b'\n', text.as_bytes()).nth(FEWEST_LINES - 1).is_some();
    (has_lines || text.starts_with("{\"") || text.starts_with("[{")) && !is_blob(text)
}

fn mark_gap(body: &mut Body, lines: RangeInclusive<u64>) {
    body.push_gap(Some(lines.clone()), format_args!("lines {}-{} omitted", lines.start(), lines.end()));
}

fn quote(out: &mut String, text: &str) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&serde_json::to_string(text).expect("a string is always valid JSON"));
    } else {
        out.extend(["\"", text, "\""]);
    }
}

impl<'a> Writer<'a> {
    pub(super) fn new(logs: &'a Logs, room: &'a Room, want: Want, most: usize) -> Self {
        Self { logs, room, want, most, reach: 0.0, out: String::new(), drawn: HashMap::default() }
    }

    /// The children of `node` that are within reach, or that cost less than saying that they are left out.
    fn shown<'n>(&self, node: &'n Node) -> Vec<&'n Node> {
        let mut shown: Vec<&Node> = Vec::new();
        let mut runs = node
            .children
            .chunk_by(|a, b| (a.distance <= self.reach) == (b.distance <= self.reach))
            .peekable();
        while let Some(run) = runs.next() {
            let (from, to) = (
                shown.last().map_or(0, |last| last.index + 1),
                runs.peek().map_or(node.total, |next| next[0].index),
            );
            let is_cheap = || {
                to - from == run.len() as u64
                    && run.iter().map(|child| child.bytes).sum::<u64>() <= MARKER_BYTES
            };
            if run[0].distance <= self.reach || is_cheap() {
                shown.extend(run);
            }
        }
        shown
    }

    /// Each record within `reach` on a line, and their number. None if that is far too long.
    pub(super) fn records(&mut self, stream: &Node, reach: usize) -> Option<(Body, u64)> {
        self.reach = reach as f32;
        let (mut body, mut count, mut next) = (Body::default(), 0, (0, 1));
        for record in self.shown(stream) {
            if record.index > next.0 {
                mark_gap(&mut body, next.1..=record.lines.start() - 1);
            }
            self.out.clear();
            if record.is_container() && !record.text.is_empty() {
                self.out.push_str(&record.text)
            } else {
                self.value(record)
            }
            self.out.push('\n');
            body.push_text(&self.out);
            if body.text().len() > self.most {
                return None;
            }
            (count, next) =
                (count + u64::from(record.kind != Kind::Scalar), (record.index + 1, record.lines.end() + 1));
        }
        if next.0 < stream.total {
            mark_gap(&mut body, next.1..=*stream.lines.end());
        }
        Some((body, count))
    }

    /// The least that can be said, for a room in which not even the nearest values fit.
    pub(super) fn outline(&mut self, stream: &Node) -> (Body, u64) {
        let mut body = Body::default();
        if let ([document], 1) = (&stream.children[..], stream.total) {
            // Plain fields are worth more than a sliver of everything.
            for depth in (0..4).rev() {
                self.out.clear();
                self.shallow(document, depth);
                if self.room.fits(&self.out) || depth == 0 {
                    body.push_text(&format!("{}\n", self.out));
                    break;
                }
            }
        }
        (body, 0)
    }

    fn shallow(&mut self, node: &Node, depth: u32) {
        self.reach = 0.0;
        match (node.is_container(), depth) {
            (false, _) => self.value(node),
            (true, 0) => self.container(node, &[], Self::value),
            (true, _) => {
                self.container(node, &self.shown(node), |writer, child| writer.shallow(child, depth - 1))
            }
        }
    }

    fn value(&mut self, node: &Node) {
        match node.kind {
            Kind::Scalar => self.out.push_str(&node.text),
            Kind::Text => self.string(node),
            Kind::Array | Kind::Object => self.container(node, &self.shown(node), Self::value),
        }
    }

    fn container(&mut self, node: &Node, shown: &[&Node], mut write: impl FnMut(&mut Self, &Node)) {
        let is_array = node.kind == Kind::Array;
        self.out.push(if is_array { '[' } else { '{' });
        let mut next = 0;
        for child in shown.iter().map(Some).chain([None]) {
            let index = child.map_or(node.total, |child| child.index);
            if is_array && index > next {
                let _ =
                    write!(self.out, "\"{}\",", Marker(format_args!("items {next}-{} omitted", index - 1)));
            }
            let Some(child) = child.filter(|_| self.out.len() <= self.most) else { break };
            if !is_array {
                quote(&mut self.out, &child.key);
                self.out.push(':');
            }
            write(self, child);
            self.out.push(',');
            next = index + 1;
        }
        let hidden = node.total - shown.len() as u64;
        if !is_array && hidden > 0 {
            let _ = write!(
                self.out,
                "\"[...]\":\"{}\",",
                Marker(format_args!("{hidden} of {} keys omitted", node.total))
            );
        }
        self.out.truncate(self.out.len() - usize::from(node.total > 0));
        self.out.push(if is_array { ']' } else { '}' });
    }

    fn string(&mut self, node: &Node) {
        let rate = if node.signs.fails { FAILURE_PER_REACH } else { TEXT_PER_REACH };
        let size = (LEAST_TEXT + ((self.reach - node.distance) * rate) as usize).min(self.most);
        let is_held = node.log.is_none() && node.text.len() as u64 + node.key.len() as u64 + 2 >= node.bytes;
        if node.text.len() as u64 > SMALL && is_blob(&node.text) {
            let words = format_args!("{} characters of base64 or the like omitted", node.total);
            return quote(&mut self.out, &Marker(words).to_string());
        }
        let is_long = node.text.len() > size + MARKER_BYTES as usize || !is_held;
        let has_shape = node
            .log
            .map_or_else(|| is_held && is_worth_analysis(&node.text), |log| self.logs.get(log).is_some());
        if !is_long {
            quote(&mut self.out, &node.text);
        } else if has_shape && size >= LEAST_FOR_LINES {
            let size = SIZE_STEP.powi((size as f32).log(SIZE_STEP) as i32) as usize;
            let (logs, want, room) =
                (self.logs, self.want, Room { bytes: Bytes(size as u64), ..self.room.clone() });
            let text = self.drawn.entry((std::ptr::from_ref(node).addr(), size)).or_insert_with(|| {
                let analyse = || {
                    let mut windows = Windows::new(logs.capacity);
                    windows.push(node.text.as_bytes(), |_| ());
                    Box::new(windows.finish(None))
                };
                let shape =
                    node.log.and_then(|log| logs.get(log)).unwrap_or_else(|| node.shape.get_or_init(analyse));
                shape.draw(&room, want).body.text().to_owned()
            });
            quote(&mut self.out, text);
        } else {
            let start = &node.text[..node.text.floor_char_boundary(size)];
            quote(
                &mut self.out,
                &format!("{} {start}", Marker(format_args!("{} characters, starting:", node.total))),
            );
        }
    }
}
