//! What a model is told when a call cannot be done.

use std::io;

/// A call cannot be done. The model reads it, so give the cause and what to do instead.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(String);

impl ToolError {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(crate) fn cancelled() -> Self {
        Self::new("the call was cancelled")
    }

    /// The argument `name` is no pattern that can be used.
    pub(crate) fn pattern(name: &str, text: &str, cause: &str) -> Self {
        Self(format!("{name} {} {cause}", quoted(text)))
    }

    pub(crate) fn io(path: &str, error: &io::Error) -> Self {
        let path = quoted(path);
        Self(match error.kind() {
            io::ErrorKind::NotFound => format!("{path} does not exist; find the right path with list"),
            _ => format!("{path}: {error}"),
        })
    }
}

impl From<io::Error> for ToolError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<crate::RunError> for ToolError {
    fn from(error: crate::RunError) -> Self {
        Self(error.to_string())
    }
}

/// `text` without its middle, if it is long: an error must not echo a huge argument.
pub(crate) fn brief(text: &str) -> String {
    const END: usize = 120;
    if text.len() <= 2 * END {
        return text.to_owned();
    }
    let (start, end) = (text.floor_char_boundary(END), text.ceil_char_boundary(text.len() - END));
    format!("{}…{}", &text[..start], &text[end..])
}

/// A caller's text as an error cites it.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", brief(text).replace(char::is_control, "\u{fffd}"))
}
