//! What Gemini CLI puts around a tool's output, which a cut must keep.
//!
//! Its tag tells the model not to obey what is inside. So the tag must be closed, and our own lines must stand outside it.
//! The exit code is among the last lines, which a cut of a document may leave out.

const OPENING: &str = "<untrusted_context";
const CLOSING: &str = "</untrusted_context>";
const BEFORE_A_COMMANDS_OUTPUT: &str = "Output: ";
/// The lines that may follow a command's output, the last first.
const STATUSES: [&str; 4] = ["Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "];
/// A frame is never cut, so anything longer is taken for text.
const MOST_BYTES: usize = 1000;

/// The text before and after an output.
pub(super) struct Frame {
    before: String,
    after: String,
}

impl Frame {
    /// The frame of a result, and the output inside it.
    pub fn of(text: &str) -> Option<(Self, &str)> {
        let (_, rest) = text.strip_prefix(OPENING)?.split_once('\n')?;
        let rest = rest.strip_prefix(BEFORE_A_COMMANDS_OUTPUT).unwrap_or(rest);
        let mut output = rest[..rest.rfind(CLOSING)?].strip_suffix('\n')?;
        for status in STATUSES {
            let last = output.rsplit_once('\n').filter(|(_, last)| last.starts_with(status));
            output = last.map_or(output, |(rest, _)| rest);
        }
        let (before, after) = (text[..text.len() - rest.len()].to_owned(), rest[output.len()..].to_owned());
        (before.len() + after.len() <= MOST_BYTES).then_some((Self { before, after }, output))
    }

    /// A result of `cut`, which starts with a notice, and then our `notes`.
    pub fn around(&self, cut: &str, notes: &[String]) -> String {
        let (notice, shown) = cut.split_at(if cut.starts_with(tidegate::NOTICE_START) {
            cut.find('\n').map_or(cut.len(), |end| end + 1)
        } else {
            0
        });
        // Cleaning may have joined the letters of a tag. This is no longer than the tag.
        let shown = shown.trim_end_matches('\n').replace(CLOSING, "</untrusted context>");
        let framed = format!("{notice}{}{shown}{}", self.before, self.after);
        notes.iter().fold(framed, |text, note| text + "\n" + note)
    }
}
