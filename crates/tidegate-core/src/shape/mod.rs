//! What kind of text a stream is, and how each kind is drawn.
//!
//! Every stream is held as a log. Beside that, a follower for each other shape reads along until the stream
//! proves it wrong, which may be at the last byte.

mod analysis;
mod diff;
mod genre;
mod groups;
mod json;
mod listing;
mod skim;
mod windows;

use crate::capacity::Capacity;
use crate::clean::{Cleaner, Loss, Sink};
use crate::render::{Room, Selection, Want};
use crate::select::{FITTED, Headings, Lines, Log, Model, Ordered, Run};
use crate::{Grouped, NOTICE_START};
use diff::Diff;
use genre::Genre;
use groups::{Groups, Line, Words};
use json::Json;
pub use json::{Pointer, PointerError};
use listing::{Matches, Paths};
pub(crate) use windows::{WINDOW, Windows};

/// Of a longer line, a diff or a listing holds this much.
const LINE_START: usize = 500;
/// A stream with more replaced bytes than this is not followed.
const MOST_REPLACED: u64 = 1 << 16;

/// Follows the stream for the shapes that it may yet turn out to have.
pub(crate) struct Shapes {
    cleaner: Cleaner,
    followers: Followers,
}

struct Followers {
    json: Option<Json>,
    diff: Option<Diff>,
    paths: Option<Paths>,
    matches: Option<Matches>,
    /// The start of the line that is being read, or else of the last one.
    line: String,
    clipped: bool,
    line_open: bool,
    lines: u64,
    replaced: u64,
}

impl Followers {
    fn by_lines(&self) -> bool {
        self.diff.is_some() || self.paths.is_some() || self.matches.is_some()
    }

    fn extend_line(&mut self, text: &str) {
        if !std::mem::replace(&mut self.line_open, true) {
            self.line.clear();
            self.clipped = false;
        }
        let start =
            &text[..text.floor_char_boundary(if self.clipped { 0 } else { LINE_START - self.line.len() })];
        self.line.push_str(start);
        self.clipped |= start.len() < text.len();
    }

    fn end_line(&mut self) {
        self.lines += 1;
        self.line_open = false;
        let text = if self.lines == 1 { self.line.trim_start_matches('\u{feff}') } else { &self.line };
        let line = Line { number: self.lines, text, clipped: self.clipped };
        if text.starts_with(NOTICE_START) {
            // The markers of an earlier cut need the care that the pool gives them.
            (self.diff, self.paths, self.matches) = (None, None, None);
        }
        self.diff.take_if(|diff| !diff.line(line));
        self.paths.take_if(|paths| !paths.line(line));
        self.matches.take_if(|matches| !matches.line(line));
    }
}

impl Sink for Followers {
    fn text(&mut self, text: &str) {
        self.json.take_if(|json| !json.feed(text));
        let mut from = 0;
        for lf in memchr::memchr_iter(b'\n', text.as_bytes()) {
            if !self.by_lines() {
                return;
            }
            let line = &text[from..lf];
            self.extend_line(line.strip_suffix('\r').unwrap_or(line));
            self.end_line();
            from = lf + 1;
        }
        if from < text.len() {
            self.extend_line(&text[from..]);
        }
    }

    fn end_piece(&mut self) {
        self.json.take_if(|json| !json.feed("\r"));
        self.extend_line("");
        self.clipped = true;
    }

    fn loss(&mut self, loss: Loss) {
        match loss {
            Loss::Replaced(count) if self.replaced + count <= MOST_REPLACED => self.replaced += count,
            _ => (self.json, self.diff, self.paths, self.matches) = (None, None, None, None),
        }
    }
}

impl Shapes {
    pub(crate) fn new(capacity: Capacity) -> Self {
        let followers = Followers {
            json: capacity.inside_string().map(|inner| Json::new(capacity, inner)),
            diff: Some(Diff::new(capacity)),
            paths: Some(Paths::new(capacity)),
            matches: Some(Matches::new(capacity)),
            line: String::new(),
            clipped: false,
            line_open: false,
            lines: 0,
            replaced: 0,
        };
        Self { cleaner: Cleaner::default(), followers }
    }

    /// In a firehose, only a shape that is already likely is worth its time.
    pub(crate) fn feed(&mut self, window: &[u8], firehose: bool) {
        let followers = &mut self.followers;
        if firehose {
            followers.json.take_if(|json| !json.likely());
            followers.diff.take_if(|diff| !diff.likely(followers.lines));
            followers.paths.take_if(|paths| !paths.likely());
            followers.matches.take_if(|matches| !matches.likely(Some(0)));
        }
        if followers.json.is_some() || followers.by_lines() {
            self.cleaner.feed(window, followers);
        }
    }

    /// Whether the stream so far is the start of one JSON document.
    pub(crate) fn follows_json(&self) -> bool {
        self.followers.json.as_ref().is_some_and(Json::likely)
    }

    pub(crate) fn finish(mut self, lines: Lines, exit_code: Option<i32>) -> Shape {
        self.cleaner.flush(&mut self.followers);
        if self.followers.line_open {
            self.followers.end_line();
        }
        let Followers { json, diff, paths, matches, line, clipped, lines: count, .. } = self.followers;
        let grouped = (diff.filter(|diff| diff.likely(count)).map(Diff::into_groups))
            .or_else(|| matches.filter(|matches| matches.likely(exit_code)).map(Matches::into_groups))
            .or_else(|| {
                paths.filter(|paths| paths.likely() && !genre::closes_as_run(&lines)).map(Paths::into_groups)
            });
        let kind = match (json.and_then(Json::finish), grouped) {
            (Some(document), _) => Kind::Json(document),
            (_, Some((groups, words))) => Kind::Grouped { groups, words, last: (line, clipped) },
            _ => return Shape::of_lines(lines, exit_code),
        };
        Shape { lines, kind }
    }
}

enum Kind {
    Log(Log),
    Ordered(Ordered),
    Json(json::Document),
    Grouped { groups: Groups, words: Words, last: (String, bool) },
}

/// A stream, analysed and ready to be drawn at any size.
pub(crate) struct Shape {
    pub lines: Lines,
    kind: Kind,
}

impl Shape {
    fn of_lines(lines: Lines, exit_code: Option<i32>) -> Self {
        let headings = Headings::of(&lines.entries);
        let kind = match Genre::of(&lines, &headings, exit_code) {
            Genre::Log(run) => Kind::Log(Log::new(&lines, headings, run, &FITTED)),
            Genre::Data(data) => Kind::Ordered(Ordered::new(&lines, headings, data)),
        };
        Self { lines, kind }
    }

    /// Whether it is the log of a run that failed.
    fn is_failure(&self) -> bool {
        match &self.kind {
            Kind::Log(log) => log.run != Run::Passed,
            Kind::Json(document) => document.has_failures,
            _ => false,
        }
    }

    pub(crate) fn score_with(&mut self, model: &Model) {
        if let Kind::Log(log) = &mut self.kind {
            *log = Log::new(&self.lines, Headings::of(&self.lines.entries), log.run, model);
        }
    }

    pub(crate) fn draw(&self, room: &Room, want: Want) -> Selection {
        let lines = &self.lines;
        let mut body = match &self.kind {
            Kind::Log(log) => log.draw(lines, room, want),
            Kind::Ordered(ordered) => ordered.draw(lines, room, want).unwrap_or_else(|| {
                Log::new(lines, Headings::of(&lines.entries), Run::Passed, &FITTED).draw(lines, room, want)
            }),
            Kind::Json(document) => document.draw(room, want),
            Kind::Grouped { groups, words, last: (text, clipped) } => {
                groups.draw(room, words, Line { number: lines.end.line - 1, text, clipped: *clipped })
            }
        };
        let losses = &lines.losses;
        let remarks = [
            (losses.binary_bytes > 0, "binary data not shown".to_owned()),
            (losses.spelled_colours, "spelled-out colour codes dropped".to_owned()),
            (losses.frames > 0, "progress frames dropped".to_owned()),
            (
                losses.replaced > 0,
                format!(
                    "{}{} invalid or NUL bytes replaced",
                    Grouped(losses.replaced),
                    if lines.skimmed { " or more" } else { "" }
                ),
            ),
            (
                lines.stamped() && matches!(self.kind, Kind::Log(_) | Kind::Ordered(_)),
                "leading timestamps dropped".to_owned(),
            ),
        ];
        body.remarks.extend(remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)));
        body
    }
}
