//! `tidegate limits`

use tidegate::{Limits, Scope, Settings};

use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Show {
    /// Show only the limits of this subcommand or tool, with its own table in the settings file
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
}

impl Show {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let (settings, tool) = (context.settings()?, self.tool.as_deref());
        let limits = settings.limits(Limits::default(), tool);
        let mut table = String::new();
        let scope =
            tool.map_or(Scope::all(), |tool| Scope::of_table(tool).unwrap_or(Scope::CAP | Scope::MEDIA));
        for limit in Limits::ALL.iter().filter(|limit| limit.scope.intersects(scope)) {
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
        table += &remarks(&settings);
        output::print(&table)?;
        Ok(0)
    }
}

/// A line for each entry of the settings file that does nothing, or may be misspelt.
pub fn remarks(settings: &Settings) -> String {
    let foreign = settings.foreign_tables().into_iter().map(|table| {
        format!(
            "[tools.{table}] is no subcommand or tool of tidegate's, so it applies only to a proxied tool, a host's \
             tool or a Python function of that name"
        )
    });
    settings.idle().into_iter().chain(foreign).map(|remark| format!("note: {remark}\n")).collect()
}
