//! `tidegate report`

mod gateway;

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Context as _;
use tidegate::{AccountsAddress, Home, Limits};
use tidegate_agent::{LogFile, Summary, Table};
use tidegate_gateway::RUN_PREFIX;

use crate::context::Context;
use crate::output;
use gateway::GatewayRun;

#[derive(clap::Args)]
pub struct Report {
    /// Print one self-contained page, with the spend curve and every cut
    #[arg(long)]
    html: bool,
    /// A shared run or a gateway's, which is read from the accounts and so from any machine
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
        let (run, changed) = self.chosen(&limits)?.unzip();
        let gateways = match self.run.as_deref().map(str::trim) {
            Some(name) if run.is_none() => {
                let found = GatewayRun::named(&limits, name)?;
                vec![found.with_context(|| format!("the accounts have no run named `{name}`"))?]
            }
            _ if is_general => GatewayRun::recent(&limits).unwrap_or_else(|error| {
                output::complain(&format!("the gateway's runs are left out: {error}"));
                Vec::new()
            }),
            _ => Vec::new(),
        };
        if self.html {
            let newer = gateways.first().filter(|gateway| Some(gateway.changed) >= changed);
            let page = newer.map(GatewayRun::html).or_else(|| Some(run?.html()));
            output::print(
                &page.context("no run of `tidegate agent` or `tidegate gateway` has been logged")?,
            )?;
            return Ok(0);
        }
        let mut sections = Vec::new();
        if let Some(run) = run {
            sections.push(run.headline() + "\n");
            sections.extend(run.tables().iter().map(aligned));
        }
        if let Some((latest, earlier)) = gateways.split_first() {
            sections.push(latest.headline() + "\n");
            sections.extend(latest.tables().iter().map(aligned));
            sections.extend((!earlier.is_empty()).then(|| aligned(&gateway::overview(earlier))));
        }
        sections.extend(conversations.as_ref().map(aligned));
        output::print(&if sections.is_empty() {
            "nothing has been recorded\n".to_owned()
        } else {
            sections.join("\n")
        })?;
        Ok(0)
    }

    /// The run of workers, and when it last changed if it was not named. Where the accounts are in a database, the newest
    /// run is the newest there.
    fn chosen(&self, limits: &Limits) -> anyhow::Result<Option<(Summary, Duration)>> {
        let named = |name: &str| Some((name.trim().to_owned(), Duration::ZERO));
        let name = match (&self.run, &self.log) {
            (Some(name), _) if name.trim().starts_with(RUN_PREFIX) => None,
            (Some(name), _) => named(name),
            (None, Some(log)) => log.to_str().filter(|_| !log.exists()).and_then(named),
            (None, None) if matches!(limits.accounts, AccountsAddress::Embedded) => None,
            (None, None) => super::accounts::newest_run(limits)?,
        };
        if let Some((name, changed)) = name
            && let Some(run) = super::accounts::summary(limits, &name)?
        {
            return Ok(Some((run, changed)));
        }
        let newest = || LogFile::stored(&Home::default()).pop().filter(|_| self.run.is_none());
        let Some(log) = self.log.clone().or_else(newest) else { return Ok(None) };
        let changed = log.metadata().and_then(|file| file.modified()).unwrap_or(UNIX_EPOCH);
        Ok(Some((Summary::read(&log)?, changed.duration_since(UNIX_EPOCH).unwrap_or_default())))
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
