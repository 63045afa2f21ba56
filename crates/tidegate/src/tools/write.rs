//! `write`: creates or replaces a whole file.

use std::io::{ErrorKind, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use super::definition::{Access, Tool};
use super::error::{ToolError, quoted};
use super::rewrite::{self, Form};
use super::{Context, Fact, Reply, markers};
use crate::{Grouped, Limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    path: String,
    /// The whole text of the file.
    content: String,
}

impl Tool for Write {
    const NAME: &str = "write";
    const ACCESS: Access = Access::Write;
    const IDEMPOTENT: bool = true;

    fn describe(_: &Limits) -> String {
        "Create a file and its folders, or replace a file, which keeps its line endings and encoding. To change a \
         part, use edit."
            .to_owned()
    }

    fn run(self, context: &Context) -> Result<Reply, ToolError> {
        let place = context.roots.place(&self.path)?;
        if self.path.ends_with('/') {
            return Err(ToolError::new(format!("{} names a folder; give a file's path", quoted(&self.path))));
        }
        markers::refuse("content", &self.content, "")?;

        let _alone = rewrite::exclusive(&place);
        let mut start = Vec::new();
        let old = match place.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            _ => {
                let (file, metadata) = place.open()?;
                file.take(64 * 1024).read_to_end(&mut start).map_err(|error| place.error(error))?;
                Some(metadata)
            }
        };
        let form = Form::of(&start);
        let (mut content, mut kept) = (self.content, String::new());
        if form.bom > 0 {
            content = content.strip_prefix('\u{feff}').unwrap_or(&content).to_owned();
            kept += &format!(", still {} with a byte-order mark", form.name());
        }
        let mostly_crlf = 2 * form.find(&start, "\r\n").count() > form.find(&start, "\n").count();
        if mostly_crlf && !content.contains("\r\n") {
            content = content.replace('\n', "\r\n");
            kept += ", still with CRLF";
        }
        let parts = [&start[..form.bom], &form.encode(&content)];
        rewrite::replace(&place, old.as_ref(), &parts).map_err(|error| place.error(error))?;

        let did = if old.is_some() { "Replaced" } else { "Created" };
        let lines = Grouped(content.lines().count() as u64).of("line");
        let reply = context.say(format!("{did} {}: {lines}{kept}.\n", place.shown));
        Ok(reply.with(Fact::Changed { path: place.real }))
    }
}
