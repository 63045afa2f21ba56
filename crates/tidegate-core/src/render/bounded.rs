//! The one type that may enter a model's history.

use std::fmt;
use std::sync::OnceLock;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::Saved;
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
        let mut cut = serializer.serialize_struct("Cut", 5)?;
        cut.serialize_field("stream", &self.stream)?;
        cut.serialize_field("id", &self.saved.id())?;
        cut.serialize_field("total_bytes", &self.total_bytes)?;
        cut.serialize_field("total_lines", &self.total_lines)?;
        cut.serialize_field("saved", self.saved.extent())?;
        cut.end()
    }
}

/// A result that is within its caps, notices included. Only [`Draft::render`](super::Draft::render) makes one.
#[derive(Clone, Debug)]
pub struct Bounded {
    text: String,
    stdout_end: usize,
    stderr_start: usize,
    pub(super) truncated: bool,
    pub(super) cuts: Vec<Cut>,
    tokenizer: Tokenizer,
    tokens: OnceLock<Tokens>,
}

/// Adds `more` on a line of its own, and returns where it starts.
fn append(text: &mut String, more: &str) -> usize {
    if !text.is_empty() && !more.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(more);
    text.len() - more.len()
}

impl Bounded {
    pub(super) fn new(stdout: &str, stderr: &str, notes: &str, tokenizer: &Tokenizer) -> Self {
        let mut text = stdout.to_owned();
        let (after_stdout, after_stderr) = (append(&mut text, stderr), append(&mut text, notes));
        Self {
            stdout_end: stdout.len(),
            stderr_start: if stderr.is_empty() { after_stderr } else { after_stdout },
            text,
            truncated: false,
            cuts: Vec::new(),
            tokenizer: tokenizer.clone(),
            tokens: OnceLock::new(),
        }
    }

    /// All that the model is to see: stdout, then stderr, then any notes.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The same, without a copy.
    pub fn into_text(self) -> String {
        self.text
    }

    /// The part of the text that came from standard output, or from a source that is no command.
    pub fn stdout(&self) -> &str {
        &self.text[..self.stdout_end]
    }

    /// The part of the text that came from standard error, and any notes.
    pub fn stderr(&self) -> &str {
        &self.text[self.stderr_start..]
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
