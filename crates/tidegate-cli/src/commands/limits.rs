//! `tidegate limits`

use tidegate::{Limits, Settings};

use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Show {
    /// Show the limits of this tool, with its own table in the settings file
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
}

impl Show {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let (settings, tool) = (context.settings()?, self.tool.as_deref());
        let limits = settings.limits(Limits::default(), tool);
        let mut table = String::new();
        for limit in Limits::ALL {
            let origin = settings
                .origin(limit.name, tool)
                .map(|origin| format!(" (from {origin})"))
                .unwrap_or_default();
            table += &format!("{:25} {:>8}  {}{origin}\n", limit.name, limit.value(&limits), limit.meaning);
        }
        if let Some(path) = Settings::path() {
            table += &format!(
                "\nsettings file: {}{}\n",
                path.display(),
                if path.exists() { "" } else { " (not there)" }
            );
        }
        output::print(&table)?;
        Ok(0)
    }
}
