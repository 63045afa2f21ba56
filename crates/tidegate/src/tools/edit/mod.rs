//! `edit` and `write`. Both lock the file, change only what was asked, and replace it in one step.

mod guard;
mod lines;
mod original;
mod replace;
mod write;

pub(crate) use replace::Edit;
pub(crate) use write::Write;
