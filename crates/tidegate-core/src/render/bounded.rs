//! The one type that may enter a model's history.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::page::Layout;
use super::{Notice, Page, Part, Saved};
use crate::{Bytes, Tokenizer, Tokens};

/// One of a command's two outputs. Any other text counts as `Stdout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// A stream that lost something on its way into a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    /// Which stream.
    pub stream: Stream,
    /// Its raw size.
    pub total_bytes: Bytes,
    /// Its lines.
    pub total_lines: u64,
    /// What can be recalled of it.
    pub saved: Saved,
}

impl Serialize for Cut {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut cut = serializer.serialize_struct("Cut", 5 + usize::from(self.saved.is_local()))?;
        cut.serialize_field("stream", &self.stream)?;
        cut.serialize_field("id", &self.saved.id())?;
        cut.serialize_field("total_bytes", &self.total_bytes)?;
        cut.serialize_field("total_lines", &self.total_lines)?;
        cut.serialize_field("saved", self.saved.extent())?;
        if self.saved.is_local() {
            cut.serialize_field("local", &true)?;
        }
        cut.end()
    }
}

/// A result that is within its caps, notices included. Only [`Draft::render`](super::Draft::render) makes one.
#[derive(Clone, Debug)]
pub struct Bounded {
    text: String,
    streams: [Shown; 2],
    notes_start: usize,
    pub(super) truncated: bool,
    pub(super) cuts: Vec<Cut>,
    tokenizer: Tokenizer,
    tokens: OnceLock<Tokens>,
}

/// One stream within the text of a result.
#[derive(Clone, Debug)]
struct Shown {
    notice: Option<Box<Notice>>,
    /// Where it starts, where the text under its notice does, and where it ends.
    start: usize,
    body: Range<usize>,
    layout: Layout,
}

/// Adds `more` on a line of its own, and returns where it starts.
fn append(text: &mut String, more: String) -> usize {
    let length = more.len();
    if text.is_empty() {
        *text = more;
    } else if length > 0 {
        text.extend([if text.ends_with('\n') { "" } else { "\n" }, &more]);
    }
    text.len() - length
}

impl Bounded {
    /// The one place where a result becomes text.
    pub(super) fn new(pages: [Page; 2], notes: &str, tokenizer: &Tokenizer) -> Self {
        let mut text = String::new();
        let streams = pages.map(|Page { notice, body, .. }| {
            let (body, layout) = body.into_parts();
            let notice_start = notice.as_ref().map(|notice| append(&mut text, notice.line()));
            let body = append(&mut text, body)..text.len();
            Shown { notice: notice.map(Box::new), start: notice_start.unwrap_or(body.start), body, layout }
        });
        Self {
            notes_start: append(&mut text, notes.to_owned()),
            truncated: streams.iter().any(|stream| stream.notice.is_some()),
            text,
            streams,
            cuts: Vec::new(),
            tokenizer: tokenizer.clone(),
            tokens: OnceLock::new(),
        }
    }

    /// The notices, the tool's own lines, the gaps and the notes, in the order of the text.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let streams = self.streams.iter().flat_map(|stream| {
            stream
                .notice
                .as_deref()
                .into_iter()
                .map(Part::Notice)
                .chain(stream.layout.parts(&self.text[stream.body.clone()]))
        });
        streams.chain(Some(&self.text[self.notes_start..]).filter(|notes| !notes.is_empty()).map(Part::Note))
    }

    /// The notice of the first stream that was cut.
    pub fn notice(&self) -> Option<&Notice> {
        self.streams.iter().find_map(|stream| stream.notice.as_deref())
    }

    /// [`Bounded::stdout`] without its notice.
    pub fn body(&self) -> &str {
        &self.text[self.streams[0].body.clone()]
    }

    /// All that the model is to see: stdout, then stderr, then any notes.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The same, without a copy.
    pub fn into_text(self) -> String {
        self.text
    }

    pub(super) fn without_notes(&self) -> &str {
        &self.text[..self.notes_start]
    }

    /// The part of the text that came from standard output, or from a source that is no command.
    pub fn stdout(&self) -> &str {
        &self.text[..self.streams[0].body.end]
    }

    /// The part of the text that came from standard error, and any notes.
    pub fn stderr(&self) -> &str {
        let stderr = &self.streams[1];
        &self.text[if stderr.start < stderr.body.end { stderr.start } else { self.notes_start }..]
    }

    /// Whether anything but escape sequences was left out or replaced.
    pub fn truncated(&self) -> bool {
        self.truncated
    }

    /// What the text costs.
    pub fn tokens(&self) -> Tokens {
        *self.tokens.get_or_init(|| self.tokenizer.count(&self.text))
    }

    /// The streams that lost something.
    pub fn cuts(&self) -> &[Cut] {
        &self.cuts
    }

    /// The id under which the first cut stream can be recalled.
    pub fn id(&self) -> Option<&str> {
        self.cuts.iter().find_map(|cut| cut.saved.id())
    }
}

impl fmt::Display for Bounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for Bounded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut result = serializer.serialize_struct("Bounded", 5)?;
        result.serialize_field("truncated", &self.truncated)?;
        result.serialize_field("tokens", &self.tokens())?;
        result.serialize_field("stdout", self.stdout())?;
        result.serialize_field("stderr", self.stderr())?;
        result.serialize_field("cuts", &self.cuts)?;
        result.end()
    }
}
