//! `tidegate saved` and `tidegate purge`

use anyhow::Context as _;
use tidegate::{Grouped, Home, SaveState, Store};
use tidegate_hosts::with_sandboxes;

use crate::context::Context;
use crate::output;

/// The user's store and what sandboxed commands saved beside it; but nothing outside a folder that the user named.
fn own_store() -> anyhow::Result<Store> {
    Ok(match Home::named() {
        Some(named) => Home::check(&named).map(|()| Store::at(named)).context("TIDEGATE_HOME")?,
        None => Store::in_home(with_sandboxes(&Home::default())),
    })
}

#[derive(clap::Args)]
pub struct Saved {}

impl Saved {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let gate = context.gate()?;
        let mut table = String::new();
        for entry in own_store()?.list(gate.limits()).context("cannot list the store")? {
            let state = match entry.state {
                SaveState::Whole => "whole",
                SaveState::Partial | SaveState::Interrupted => "partial",
                SaveState::Growing => "running",
            };
            let age = match entry.used.elapsed().unwrap_or_default().as_secs() {
                seconds @ ..120 => format!("{seconds} s"),
                seconds @ ..7200 => format!("{} min", seconds / 60),
                seconds @ ..172_800 => format!("{} h", seconds / 3600),
                seconds => format!("{} d", seconds / 86_400),
            };
            table += &format!(
                "{}  {state:7}  {:>13} bytes  used {age} ago\n",
                entry.id,
                Grouped(entry.total_bytes.0)
            );
        }
        output::print(if table.is_empty() { "nothing is saved\n" } else { &table })?;
        Ok(0)
    }
}

#[derive(clap::Args)]
pub struct Purge {
    /// The outputs to delete; without any, all but those of running commands, and the logs and transcripts of runs
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

impl Purge {
    pub fn execute(mut self, _: &Context) -> anyhow::Result<u8> {
        self.ids.sort();
        self.ids.dedup();
        let chosen =
            |id: &str| self.ids.is_empty() || self.ids.iter().any(|own| own.eq_ignore_ascii_case(id));
        let (count, bytes) = own_store()?.purge(chosen).context("cannot purge the store")?;
        if self.ids.is_empty() {
            let mut logs = tidegate_agent::LogFile::stored(&Home::default());
            logs.extend(tidegate_agent::TranscriptFile::stored(&Home::default()));
            logs.iter().try_for_each(std::fs::remove_file).context("cannot purge the logs of runs")?;
        }
        output::print(&format!("deleted {}, {bytes}\n", Grouped(count as u64).of("saved output")))?;
        anyhow::ensure!(
            count >= self.ids.len(),
            "{} of the ids are unknown or still running",
            self.ids.len() - count
        );
        Ok(0)
    }
}
