//! `tidegate saved` and `tidegate purge`

use anyhow::Context as _;
use tidegate::{Gate, Grouped, Home, SaveState, Store};
use tidegate_hosts::with_sandboxes;

use crate::context::Context;
use crate::output;

/// The user's store and what sandboxed commands saved beside it; but nothing outside a folder that the user named.
fn with_own_store(gate: &Gate) -> anyhow::Result<Gate> {
    Ok(gate.with_store(Store::in_home(match Home::named() {
        Some(named) => Home::check(&named).map(|()| Home::at(named)).context("TIDEGATE_HOME")?,
        None => with_sandboxes(&Home::default()),
    })))
}

/// Tries the store for `doctor`, and says whether it works.
pub fn examine(gate: &Gate) -> anyhow::Result<bool> {
    let (address, outcome) = (gate.store().address(), gate.store().check());
    output::print(&match &outcome {
        Ok(()) if address.is_shared() => {
            format!("store {address}: writing, reading, listing and deleting work\n")
        }
        Ok(()) => format!("store {address}: works\n"),
        Err(error) => format!("store {address}: BROKEN: {error}\n"),
    })?;
    Ok(outcome.is_ok())
}

#[derive(clap::Args)]
pub struct Saved {}

impl Saved {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let gate = with_own_store(&context.gate()?)?;
        let mut table = String::new();
        for entry in gate.store().list(gate.limits()).context("cannot list the store")? {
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
    /// The outputs to delete; without any, all but those of running commands, and the logs, transcripts and local accounts of runs
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

impl Purge {
    pub fn execute(mut self, context: &Context) -> anyhow::Result<u8> {
        self.ids.sort();
        self.ids.dedup();
        let chosen =
            |id: &str| self.ids.is_empty() || self.ids.iter().any(|own| own.eq_ignore_ascii_case(id));
        let purged = with_own_store(&context.gate_for_recall()?)?.store().purge(chosen);
        if self.ids.is_empty() {
            let mut logs = tidegate_agent::LogFile::stored(&Home::default());
            logs.extend(tidegate_agent::TranscriptFile::stored(&Home::default()));
            logs.iter().try_for_each(std::fs::remove_file).context("cannot purge the logs of runs")?;
            super::accounts::purge().context("cannot purge the accounts")?;
        }
        let (count, bytes) = purged.context("cannot purge the store")?;
        output::print(&format!("deleted {}, {bytes}\n", Grouped(count as u64).of("saved output")))?;
        anyhow::ensure!(
            count >= self.ids.len(),
            "{} of the ids are unknown or still running",
            self.ids.len() - count
        );
        Ok(0)
    }
}
