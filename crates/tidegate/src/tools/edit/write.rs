//! `write`: creates or replaces a whole file.

use std::io::ErrorKind;

use schemars::JsonSchema;
use serde::Deserialize;

use super::guard::Change;
use super::lines;
use super::original::{self, Original};
use crate::tools::builtin::{Access, Builtin};
use crate::tools::error::{ToolError, quoted};
use crate::tools::files::display::PICTURES;
use crate::tools::{Context, Fact, Reply};
use crate::{Grouped, Limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Write {
    path: String,
    /// The whole text of the file.
    content: String,
}

impl Builtin for Write {
    const NAME: &str = "write";
    const ACCESS: Access = Access::Write;
    const IDEMPOTENT: bool = true;

    fn describe(_: &Limits) -> String {
        "Create a file and its folders, or replace a file, which keeps its line endings and encoding. To change a \
         part, use edit."
            .to_owned()
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let place = original::writable(context, &self.path)?;
        if self.path.ends_with('/') {
            return Err(ToolError::new(format!("{} names a folder; give a file's path", quoted(&self.path))));
        }
        let (mut content, count) = (&*self.content, Grouped(self.content.lines().count() as u64).of("line"));
        let check = |old: &[u8], new: &[u8]| {
            Change { argument: "content", place: &place, file: old, old, new }.check(context)
        };

        let (file, said) = if place.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            check(b"", content.as_bytes())?;
            let file = original::put(&place, None, &[content.as_bytes().into()])?;
            (file, format!("Created {}: {count}.\n", place.shown))
        } else {
            let original = Original::open(context, &place)?;
            if original.is_known(context, &place) == Some(false) {
                return Err(ToolError::new(format!(
                    "nothing was written: {} has changed since you read or wrote it. Read it again, or use edit",
                    quoted(&place.shown)
                )));
            }
            let (charset, mut kept) = (original.charset, String::new());
            if charset.bom > 0 {
                content = content.strip_prefix('\u{feff}').unwrap_or(content);
                kept += &format!(", still {} with a byte-order mark", charset.name());
            } else if charset.is_legacy() {
                kept += &format!(", still {}", charset.name());
            }
            let old = original.text(&place)?;
            let as_shown = PICTURES.iter().any(|picture| content.contains(picture));
            let new = lines::merge(&old, content.as_bytes(), lines::last_ending(&old), as_shown);
            if !content.contains("\r\n") && memchr::memmem::find(&new, b"\r\n").is_some() {
                kept += ", still with CRLF";
            }
            check(&old, &new)?;
            let file = original.replace(&place, &[&new])?;
            (file, format!("Replaced {}: {count}{kept}.{}\n", place.shown, original.links()))
        };
        original::remember(context, &place, &file);
        Ok(context.say(said).with(Fact::Changed { path: place.real }))
    }
}
