//! Reading back what a result left out. An answer is bounded like any result, and is never saved again.

mod grep;
mod page;
mod part;
mod selector;

use std::io::{self, Write};
use std::ops::ControlFlow;

use crate::store::{SaveState, Stored, Window};
use crate::{Gate, Grouped, Pending, count_newlines, is_id};
pub use selector::Selector;
use selector::Span;
#[cfg(feature = "tools")]
pub(crate) use selector::line_range;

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

/// An opened output and the range that is asked of it.
struct Request<'a> {
    gate: &'a Gate,
    id: String,
    stored: Stored,
    span: Span,
    lines: u64,
    /// More text than this cannot fit one answer.
    most: usize,
}

impl<'a> Request<'a> {
    fn open(gate: &'a Gate, id: &str, selector: &Selector) -> Result<Self, RecallError> {
        let id = Some(id.trim().to_ascii_lowercase()).filter(|id| is_id(id)).ok_or(RecallError::NotAnId)?;
        let unreadable = |error| RecallError::Unreadable { id: id.clone(), error };
        let limits = gate.limits();
        let stored = gate.store().storage().open(&id, limits).map_err(unreadable)?;
        let stored =
            Stored::new(stored.ok_or_else(|| RecallError::Unknown(id.clone()))?).map_err(unreadable)?;
        let lines = stored.lines().map_err(unreadable)?;
        // UTF-16 can grow by half when it is decoded.
        let span = selector
            .span(lines, stored.total + if stored.is_utf16() { stored.total / 2 } else { 0 })
            .map_err(|error| {
                let growing = if stored.state == SaveState::Growing {
                    " so far; its command is still running"
                } else {
                    ""
                };
                RecallError::Selector(format!("{error}{growing}"))
            })?;
        let most =
            limits.max_output_bytes.as_usize().min(limits.max_output_tokens.as_usize().saturating_mul(32));
        Ok(Self { gate, id, stored, span, lines, most })
    }

    fn unreadable(&self, error: io::Error) -> RecallError {
        RecallError::Unreadable { id: self.id.clone(), error }
    }

    /// Goes through the saved parts of the span.
    fn scan(&self, as_text: bool, mut visit: impl FnMut(Window)) -> io::Result<()> {
        self.stored.windows(as_text, |window| {
            let part = self.span.part(window, as_text)?;
            if !part.bytes.is_empty() {
                visit(part);
            }
            ControlFlow::Continue(())
        })
    }

    /// What the reader must know if the span reaches something that is not saved.
    fn caveat(&self) -> Result<Option<String>, RecallError> {
        if self.stored.state == SaveState::Whole {
            return Ok(None);
        }
        let gap = self.stored.gap();
        let (mut end, mut line, mut gap_lines) = (0, 1, None);
        let find_gap = self.stored.windows(true, |window| {
            if window.offset != end {
                gap_lines = Some((line, window.line));
            }
            (end, line) =
                (window.offset + window.bytes.len() as u64, window.line + count_newlines(window.bytes));
            ControlFlow::Continue(())
        });
        find_gap.map_err(|error| self.unreadable(error))?;
        let (first, last) = gap_lines.unwrap_or((line, self.lines.max(line)));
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
        let lines = Grouped(self.lines).of("line");
        match self.stored.state {
            SaveState::Growing if meets_end => caveats.push(format!("still running; {lines} so far")),
            SaveState::Interrupted if meets_end => {
                caveats.push(format!("only partly saved: saving was interrupted after {lines}"))
            }
            _ => (),
        }
        Ok((!caveats.is_empty()).then(|| caveats.join("; ")))
    }
}

impl Gate {
    /// A part of a saved output. If it does not fit, its notice names the next page.
    pub fn recall(&self, id: &str, selector: &Selector) -> Result<Pending, RecallError> {
        let request = Request::open(self, id, selector)?;
        if let Some(pointer) = &selector.pointer {
            if *selector != Selector::pointer(pointer) {
                return Err(RecallError::Selector("pointer goes with no other selector".to_owned()));
            }
            return Ok(Pending::drawn(self, part::gather(&request, pointer)?));
        }
        let mut answer = match &selector.grep {
            Some(pattern) => {
                Pending::drawn(self, grep::Matches::gather(&request, pattern, selector.context)?)
            }
            None => {
                let pager = page::Pager::gather(&request, selector.tail.is_some());
                Pending::drawn(self, pager.map_err(|error| request.unreadable(error))?)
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
        if selector.grep.is_some() || selector.pointer.is_some() {
            return Err(RecallError::Selector("raw goes only with lines, bytes or tail".to_owned()));
        }
        let request = Request::open(self, id, selector)?;
        let mut written = Ok(());
        let by_lines = selector.lines.is_some() || selector.tail.is_some();
        let read = request.scan(by_lines, |window| {
            if written.is_ok() {
                written = to.write_all(window.bytes);
            }
        });
        read.map_err(|error| request.unreadable(error))?;
        written.and_then(|()| to.flush()).map_err(RecallError::Write)?;
        request.caveat()?.map_or(Ok(()), |caveat| Err(RecallError::Incomplete(caveat)))
    }
}
