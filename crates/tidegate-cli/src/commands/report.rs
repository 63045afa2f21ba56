//! `tidegate report`

use std::path::PathBuf;

use anyhow::Context as _;
use tidegate_agent::{LogFile, Summary, Table};

use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Report {
    /// Print one self-contained page, with the spend curve and every cut
    #[arg(long)]
    html: bool,
    /// The event log of a run of `tidegate agent`; the newest in the store if left out
    log: Option<PathBuf>,
}

impl Report {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        context.settings()?;
        let conversations = self.log.is_none().then(super::hosts::conversations).flatten();
        let log = self.log.or_else(|| LogFile::stored(&tidegate::Home::default()).pop());
        let run = log.map(|log| Summary::read(&log)).transpose()?;
        if self.html {
            output::print(&run.context("no run of `tidegate agent` has been logged")?.html())?;
            return Ok(0);
        }
        let mut sections = Vec::new();
        if let Some(run) = run {
            sections.push(run.headline() + "\n");
            sections.extend(run.tables().iter().map(aligned));
        }
        sections.extend(conversations.as_ref().map(aligned));
        output::print(&if sections.is_empty() {
            "nothing has been recorded\n".to_owned()
        } else {
            sections.join("\n")
        })?;
        Ok(0)
    }
}

fn aligned(table: &Table) -> String {
    let header: Vec<String> = table.columns.iter().map(|(name, _)| (*name).to_owned()).collect();
    let rows = || std::iter::once(&header).chain(&table.rows);
    let widths: Vec<usize> =
        (0..header.len()).map(|at| rows().map(|row| row[at].chars().count()).max().unwrap_or(0)).collect();
    rows().fold(format!("{}\n", table.title), |text, row| {
        let cells = row.iter().zip(&widths).zip(&table.columns).map(|((cell, width), (_, number))| {
            if *number { format!("  {cell:>width$}") } else { format!("  {cell:width$}") }
        });
        text + cells.collect::<String>().trim_end() + "\n"
    })
}
