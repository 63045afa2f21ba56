//! Reading back what a result left out. An answer is bounded like any result, and is never saved again.

mod grep;
mod matches;
mod page;
mod selector;
mod value;

use std::fmt;
use std::io::{self, Write};
use std::ops::{ControlFlow, Range};

use crate::store::{BLOCK, SaveState, Stored, Window};
use crate::{Draw, Gate, Grouped, Page, Pending, RecallBy, Room, count_newlines, is_id};
pub use selector::Selector;
use selector::Span;
#[cfg(feature = "tools")]
pub(crate) use selector::line_range;
use value::JsonValue;

/// Why a recall has no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecallError {
    /// The text is no id: a path, for example.
    #[error("that is not an id: an id is the 13 letters and digits after `recall` in a notice, never a path")]
    NotAnId,
    /// Nothing is saved under the id.
    #[error(
        "nothing is saved as {0}: the id is wrong or has expired. Retrying is useless; produce the output again"
    )]
    Unknown(String),
    /// Nothing is saved under the id, on this machine or in the shared store.
    #[error(
        "nothing is saved as {0}, here or in the shared store. If its notice said `local`, only the machine that made \
         it has it; otherwise the id is wrong or has expired"
    )]
    NotShared(String),
    /// The selector makes no sense, or points at nothing.
    #[error("{0}")]
    Selector(String),
    /// The saved output cannot be read.
    #[error("cannot read saved output {id}: {error}")]
    Unreadable {
        /// Its id.
        id: String,
        /// The cause.
        error: io::Error,
    },
    /// The raw bytes could not be written.
    #[error("cannot write the output: {0}")]
    Write(io::Error),
    /// The raw bytes were written, but they are not all that was asked for.
    #[error("{0}")]
    Incomplete(String),
}

/// An opened output.
struct Output {
    id: String,
    stored: Stored,
}

impl Output {
    fn open(gate: &Gate, id: &str) -> Result<Self, RecallError> {
        let id = Some(id.trim().to_ascii_lowercase()).filter(|id| is_id(id)).ok_or(RecallError::NotAnId)?;
        let unreadable = |error| RecallError::Unreadable { id: id.clone(), error };
        let saved = gate.store().storage().open(&id, gate.limits()).map_err(unreadable)?;
        let absent =
            if gate.store().address().is_shared() { RecallError::NotShared } else { RecallError::Unknown };
        let stored = Stored::new(saved.ok_or_else(|| absent(id.clone()))?).map_err(unreadable)?;
        Ok(Self { id, stored })
    }

    fn unreadable(&self, error: io::Error) -> RecallError {
        RecallError::Unreadable { id: self.id.clone(), error }
    }

    fn windows(
        &self,
        as_text: bool,
        visit: impl FnMut(Window) -> ControlFlow<()>,
    ) -> Result<(), RecallError> {
        self.windows_in(0..u64::MAX, as_text, visit)
    }

    fn windows_in(
        &self,
        range: Range<u64>,
        as_text: bool,
        visit: impl FnMut(Window) -> ControlFlow<()>,
    ) -> Result<(), RecallError> {
        self.stored.windows(range, as_text, visit).map_err(|error| self.unreadable(error))
    }

    /// Its lines, and the most bytes that it can have as text.
    fn size(&self) -> Result<(u64, u64), RecallError> {
        let Stored { total, .. } = self.stored;
        // UTF-16 can grow by half when it is decoded.
        let bytes = total + if self.stored.is_utf16() { total / 2 } else { 0 };
        Ok((self.stored.lines().map_err(|error| self.unreadable(error))?, bytes))
    }
}

/// A text, which is an output or a JSON value in it, and the range that is asked of it.
struct Request<'a> {
    gate: &'a Gate,
    output: Output,
    value: Option<JsonValue>,
    span: Span,
    /// The lines of the text. Counting those of a value takes a pass, so that is spared where it can be.
    lines: Option<u64>,
    /// More text than this cannot fit one answer.
    most: usize,
}

/// More text than this cannot fit one answer.
fn most_bytes(gate: &Gate) -> usize {
    let limits = gate.limits();
    limits.max_output_bytes.as_usize().min(limits.max_output_tokens.as_usize().saturating_mul(32))
}

impl<'a> Request<'a> {
    fn new(
        gate: &'a Gate,
        output: Output,
        value: Option<JsonValue>,
        selector: &Selector,
    ) -> Result<Self, RecallError> {
        let size = match &value {
            Some(_) if selector.head.is_some() || (selector.grep.is_some() && !selector.has_range()) => None,
            Some(value) => Some(value.size(&output)?),
            None => Some(output.size()?),
        };
        let (lines, bytes) = size.unwrap_or_default();
        let span = selector.span(lines, bytes).map_err(|error| match output.stored.state {
            SaveState::Growing if value.is_none() => {
                RecallError::Selector(format!("{error} so far; its command is still running"))
            }
            _ => error,
        })?;
        Ok(Self { gate, output, value, span, lines: size.map(|_| lines), most: most_bytes(gate) })
    }

    /// The bytes of the output that must be read to see the span.
    fn around_span(&self) -> Range<u64> {
        match &self.span {
            Span::Lines(lines) => self.output.stored.around_lines(lines),
            Span::Bytes(bytes) => self.output.stored.around_bytes(bytes),
        }
    }

    /// Goes through the saved parts of the span.
    fn scan(&self, as_text: bool, visit: impl FnMut(Window)) -> Result<(), RecallError> {
        self.scan_in(self.around_span(), as_text, visit)
    }

    /// The same as text, but it may skip all except the first `lead` bytes and the last `trail`.
    fn scan_ends(&self, lead: u64, trail: u64, mut visit: impl FnMut(Window)) -> Result<(), RecallError> {
        let (around, stored) = (self.around_span(), &self.output.stored);
        // The span begins and ends within a block of what is around it.
        let skip_from = around.start + BLOCK + lead;
        let trail_start = around.end.min(stored.gap().start).saturating_sub(BLOCK + trail);
        let skip_to = stored.around_bytes(&(trail_start..u64::MAX)).start;
        if self.value.is_some() || skip_to <= skip_from {
            return self.scan(true, visit);
        }
        self.scan_in(around.start..skip_from, true, &mut visit)?;
        self.scan_in(skip_to..around.end, true, visit)
    }

    fn scan_in(
        &self,
        range: Range<u64>,
        as_text: bool,
        mut visit: impl FnMut(Window),
    ) -> Result<(), RecallError> {
        let in_span = |window: Window| {
            let part = self.span.part(window, as_text)?;
            if !part.bytes.is_empty() {
                visit(part);
            }
            ControlFlow::Continue(())
        };
        match &self.value {
            Some(value) => value.windows(&self.output, in_span),
            None => self.output.windows_in(range, as_text, in_span),
        }
    }

    /// The start of a call that asks for another range of the same text.
    fn call(&self) -> Call {
        let by = self.gate.recalls_by().clone();
        let call = Call { start: by.call(&self.output.id, &[]), by };
        self.value.iter().fold(call, |call, value| call.with("pointer", value.cited()))
    }

    /// What the reader must know if the span reaches something that is not saved.
    fn caveat(&self) -> Result<Option<String>, RecallError> {
        let stored = &self.output.stored;
        // A value is saved whole, or is an error.
        if stored.state == SaveState::Whole || self.value.is_some() {
            return Ok(None);
        }
        let (gap, lines) = (stored.gap(), self.lines.unwrap_or_default());
        let around = stored.around_gap();
        let (mut end, mut line, mut gap_lines) = (around.start, 1, None);
        self.output.windows_in(around, true, |window| {
            if window.offset != end {
                gap_lines = Some((line, window.line));
            }
            (end, line) =
                (window.offset + window.bytes.len() as u64, window.line + count_newlines(window.bytes));
            ControlFlow::Continue(())
        })?;
        let (first, last) = gap_lines.unwrap_or((line, lines.max(line)));
        let (meets_gap, meets_end) = match &self.span {
            Span::Lines(lines) => (*lines.start() <= last && *lines.end() >= first, *lines.end() >= line),
            Span::Bytes(bytes) => (bytes.start < gap.end && bytes.end > gap.start, bytes.end > end),
        };
        let mut caveats = Vec::new();
        if meets_gap && !gap.is_empty() {
            caveats.push(format!(
                "only partly saved: lines {first}-{last} (bytes {}:{}) are missing",
                gap.start, gap.end
            ));
        }
        let lines = Grouped(lines).of("line");
        match stored.state {
            SaveState::Growing if meets_end => caveats.push(format!("still running; {lines} so far")),
            SaveState::Interrupted if meets_end => {
                caveats.push(format!("only partly saved: saving was interrupted after {lines}"))
            }
            _ => (),
        }
        Ok((!caveats.is_empty()).then(|| caveats.join("; ")))
    }
}

/// A call of recall, as its reader writes one.
#[derive(Clone)]
struct Call {
    start: String,
    by: RecallBy,
}

impl Call {
    fn with(&self, name: &str, value: impl fmt::Display) -> Self {
        Self { start: format!("{} {}", self.start, self.by.argument(name, value)), by: self.by.clone() }
    }

    fn numbered(&self) -> Self {
        match self.by {
            RecallBy::Command(_) => Self { start: format!("{} -n", self.start), by: self.by.clone() },
            _ => self.with("line_numbers", true),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.start)
    }
}

impl Gate {
    /// A part of a saved output. If it does not fit, its notice names the next page.
    pub fn recall(&self, id: &str, selector: &Selector) -> Result<Pending, RecallError> {
        let (output, around) = (Output::open(self, id)?, selector.around()?);
        let value = selector.pointer.as_ref().map(|pointer| JsonValue::find(&output, pointer)).transpose()?;
        let only_pointer = selector.grep.is_none() && !selector.has_range() && !selector.line_numbers;
        let as_json = match value.as_ref().filter(|_| only_pointer) {
            Some(value) if value.is_container => {
                return Ok(Pending::drawn(self, value.shrunk(self, &output)?));
            }
            Some(value) => value.literal(&output, most_bytes(self))?,
            None => None,
        };
        let request = Request::new(self, output, value, selector)?;
        let mut answer = match &selector.grep {
            Some(pattern) => {
                Pending::drawn(self, grep::search(&request, pattern, around, selector.has_range())?)
            }
            None => {
                let pager = page::Pager::gather(&request, selector)?;
                Pending::drawn(self, move |room: &Room| match &as_json {
                    Some(json) if room.fits(json) => Page::whole(json.clone()),
                    _ => pager.draw(room),
                })
            }
        };
        if let Some(caveat) = request.caveat()? {
            answer.note(format!("[tidegate: {caveat}]"));
        }
        Ok(answer)
    }

    /// Writes the original bytes, or a range of them, without any bound. Not for a model's eyes.
    ///
    /// If the save is partial or still growing, what there is gets written and the error says so.
    pub fn recall_raw(&self, id: &str, selector: &Selector, mut to: impl Write) -> Result<(), RecallError> {
        if selector.grep.is_some() || selector.pointer.is_some() || selector.line_numbers {
            return Err(RecallError::Selector("raw goes only with lines, bytes, head or tail".to_owned()));
        }
        let request = Request::new(self, Output::open(self, id)?, None, selector)?;
        let mut written = Ok(());
        let by_lines = selector.has_range() && selector.bytes.is_none();
        request.scan(by_lines, |window| {
            if written.is_ok() {
                written = to.write_all(window.bytes);
            }
        })?;
        written.and_then(|()| to.flush()).map_err(RecallError::Write)?;
        request.caveat()?.map_or(Ok(()), |caveat| Err(RecallError::Incomplete(caveat)))
    }
}
