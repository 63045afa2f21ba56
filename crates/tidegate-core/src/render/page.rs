//! A result's text with its structure: which parts are the tool's own, and which are ours.

use std::fmt;
use std::ops::RangeInclusive;

use super::{Cut, Notice};

/// How every marker of ours starts. It is for recognising one that comes back from outside.
pub const MARKER_START: &str = "[... ";

/// Words of ours amid a tool's text, mostly on what was left out there. This is the only place that writes one.
///
/// ```
/// assert_eq!(tidegate_core::Marker("40 rows omitted").to_string(), "[... 40 rows omitted]");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Marker<T>(pub T);

impl<T: fmt::Display> fmt::Display for Marker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARKER_START}{}]", self.0)
    }
}

/// One part of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part<'a> {
    /// The line that starts a cut stream.
    Notice(&'a Notice),
    /// The tool's own text.
    Text {
        /// Any number of lines.
        text: &'a str,
        /// The number of the first of them in the whole output, if they are lines of it.
        first_line: Option<u64>,
    },
    /// A marker on a line of its own.
    Gap {
        /// The marker and its line break.
        text: &'a str,
        /// The whole lines that it stands for, if it stands for any.
        lines: Option<RangeInclusive<u64>>,
    },
    /// Lines of ours after the output, such as an exit code or a warning.
    Note(&'a str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Text(Option<u64>),
    Gap(Option<RangeInclusive<u64>>),
    Note,
}

/// What stands under a notice: the tool's text, and markers between.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    text: String,
    parts: Layout,
}

/// What each stretch of a text is, and where it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Layout(Vec<(Kind, usize)>);

impl Layout {
    pub fn parts<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Part<'a>> {
        let mut start = 0;
        self.0.iter().map(move |(kind, end)| {
            let text = &text[std::mem::replace(&mut start, *end)..*end];
            match kind {
                Kind::Text(first_line) => Part::Text { text, first_line: *first_line },
                Kind::Gap(lines) => Part::Gap { text, lines: lines.clone() },
                Kind::Note => Part::Note(text),
            }
        })
    }
}

impl Body {
    fn push(&mut self, kind: Kind, text: impl fmt::Display) {
        let _ = fmt::Write::write_fmt(&mut self.text, format_args!("{text}"));
        self.parts.0.push((kind, self.text.len()));
    }

    /// Adds a tool's text. It continues the text before it, unless a marker stands between.
    pub fn push_text(&mut self, text: &str) {
        self.push_lines(None, text);
    }

    /// The same, for text that starts at a known line of the output.
    pub fn push_lines(&mut self, first_line: Option<u64>, text: &str) {
        self.text.push_str(text);
        match self.parts.0.last_mut() {
            Some((Kind::Text(_), end)) => *end = self.text.len(),
            _ if text.is_empty() => {}
            _ => self.parts.0.push((Kind::Text(first_line), self.text.len())),
        }
    }

    /// Adds a [`Marker`] with these words, on a line of its own.
    pub fn push_marker(&mut self, words: impl fmt::Display) {
        self.push_gap(None, words);
    }

    /// The same, in place of these whole lines.
    pub fn push_gap(&mut self, lines: Option<RangeInclusive<u64>>, words: impl fmt::Display) {
        self.end_line();
        self.push(Kind::Gap(lines), format_args!("{}\n", Marker(words)));
    }

    /// Adds lines of ours that stand for no gap.
    pub fn push_note(&mut self, lines: &str) {
        if !lines.is_empty() {
            self.end_line();
            self.push(Kind::Note, lines);
        }
    }

    /// Adds all of `other`.
    pub fn append(&mut self, other: Self) {
        let start = self.text.len();
        self.text.push_str(&other.text);
        self.parts.0.extend(other.parts.0.into_iter().map(|(kind, end)| (kind, start + end)));
    }

    /// Ends the last line, if it is open.
    pub fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.push_text("\n");
        }
    }

    /// As it is shown.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn into_parts(self) -> (String, Layout) {
        (self.text, self.parts)
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        let parts = (!text.is_empty()).then_some((Kind::Text(None), text.len()));
        Self { parts: Layout(parts.into_iter().collect()), text }
    }
}

/// One stream at one size. It displays as the model sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// There is one if the page leaves out part of what was asked for.
    pub notice: Option<Notice>,
    /// What it shows.
    pub body: Body,
    /// What the source itself has saved for recall.
    pub cut: Option<Cut>,
}

impl Page {
    /// A page that leaves nothing out.
    pub fn whole(body: impl Into<Body>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// A page that leaves something out.
    pub fn part(notice: Notice, body: impl Into<Body>) -> Self {
        Self { notice: Some(notice), ..Self::whole(body) }
    }

    /// This page, of a source that has saved for itself.
    #[must_use]
    pub fn with_cut(self, cut: Option<Cut>) -> Self {
        Self { cut, ..self }
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notice.iter().try_for_each(|notice| writeln!(f, "{notice}"))?;
        f.write_str(self.body.text())
    }
}
