//! `tidegate report`

use std::path::PathBuf;

use anyhow::Context as _;
use tidegate::{AccountsAddress, Home, Limits};
use tidegate_agent::{LogFile, Summary, Table};

use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Report {
    /// Print one self-contained page, with the spend curve and every cut
    #[arg(long)]
    html: bool,
    /// A shared run, which is read from the accounts and so from any machine
    #[arg(long, value_name = "NAME", conflicts_with = "log")]
    run: Option<String>,
    /// The event log of a run of `tidegate agent`, or a shared run's name; by default the newest run
    log: Option<PathBuf>,
}

impl Report {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let limits = context.settings()?.limits(Limits::default(), None);
        let is_general = self.log.is_none() && self.run.is_none();
        let conversations = is_general.then(super::hosts::conversations).flatten();
        let run = self.chosen(&limits)?;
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

    /// Where the accounts are in a database, the newest run is the newest there.
    fn chosen(&self, limits: &Limits) -> anyhow::Result<Option<Summary>> {
        let shared = |name: &str| super::accounts::summary(limits, name.trim());
        if let Some(name) = &self.run {
            return shared(name)?
                .with_context(|| format!("the accounts have no run named `{name}`"))
                .map(Some);
        }
        let name = match &self.log {
            Some(log) => log.to_str().filter(|_| !log.exists()).map(str::to_owned),
            None if matches!(limits.accounts, AccountsAddress::Embedded) => None,
            None => super::accounts::newest_run(limits)?,
        };
        if let Some(run) = name.map(|name| shared(&name)).transpose()?.flatten() {
            return Ok(Some(run));
        }
        let log = self.log.clone().or_else(|| LogFile::stored(&Home::default()).pop());
        Ok(log.map(|log| Summary::read(&log)).transpose()?)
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
