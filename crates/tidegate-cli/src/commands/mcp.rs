//! `tidegate mcp`

use std::path::PathBuf;

use tidegate::tools::{Permissions, Roots, Toolbox};
use tidegate::{Gate, Limits};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Mcp {
    /// A folder that file tools may touch; may be repeated, and relative paths start at the first
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: Vec<PathBuf>,
    /// What the model may do besides reading: run commands (which no root confines), change files, read files such as .env
    #[arg(long, value_name = "exec,write,secrets")]
    allow: Vec<String>,
}

impl Mcp {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let allow: Permissions = self.allow.join(",").parse()?;
        let roots = self.root[1..].iter().try_fold(Roots::new(&self.root[0])?, Roots::and)?;
        let settings = context.settings()?;
        tidegate_mcp::serve(move |tokenizer| {
            let gate = Gate::new(settings.limits(Limits { tokenizer, ..Limits::default() }, None));
            Toolbox::new(gate, roots.clone())
                .allow(allow.tools)
                .allow_secrets(allow.secrets)
                .settings(&settings)
        })?;
        Ok(0)
    }
}
