//! `tidegate init` and `tidegate doctor`, and the two entries that hosts call.

use std::{env, io, panic};

use tidegate::{Grouped, Home};
use tidegate_agent::Table;
use tidegate_hosts::{Checkup, Host, Places, Scope, Setup, with_sandboxes};

use crate::context::Context;
use crate::output;

/// Runs `tidegate shim` or `tidegate hook`. They bypass the parser, since their words are a shell's and a usage
/// error's exit code would block the host's tool.
pub fn called_by_host() -> Option<u8> {
    let mut words = env::args_os().skip(1);
    match words.next()?.to_str()? {
        "shim" => Some(tidegate_hosts::shim(&words.collect::<Vec<_>>())),
        "hook" => {
            let host = words.next().unwrap_or_default().to_string_lossy().parse::<Host>();
            let host = host.inspect_err(|error| tracing::warn!(%error)).ok();
            match panic::catch_unwind(|| tidegate_hosts::hook(host?, io::stdin())) {
                Ok(answer) => _ = answer.map(|answer| output::print(&answer)),
                Err(_) => tracing::error!("the hook panicked, so the host goes on without it"),
            }
            Some(0)
        }
        _ => None,
    }
}

#[derive(clap::Args)]
pub struct Init {
    /// claude, codex, opencode, gemini or pi
    host: Host,
    /// Change the settings of the project in this folder, not the user's
    #[arg(long)]
    project: bool,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Take tidegate out again
    #[arg(long)]
    undo: bool,
}

impl Init {
    pub fn execute(self) -> anyhow::Result<u8> {
        let places = Places::of_user()?;
        let scope = if self.project { Scope::Project } else { Scope::User };
        let setup = Setup::new(self.host, scope, &places);
        let plan = if self.undo { setup.undo() } else { setup.install() }?;
        output::print(&plan.to_string())?;
        let ending = match (plan.is_empty(), self.undo) {
            (true, true) => format!("Nothing to undo: tidegate is not in these settings of {}.", self.host),
            (true, false) => format!("Nothing to change: tidegate is already in {}.", self.host),
            _ if self.dry_run => "Nothing was changed (--dry-run).".to_owned(),
            (false, true) => {
                plan.apply().map(|()| format!("Undone. Start {} again to be without it.", self.host))?
            }
            (false, false) => plan.apply().map(|()| format!("Done. {}", plan.advice().join("\n")))?,
        };
        output::print(&(ending + "\n"))?;
        Ok(0)
    }
}

#[derive(clap::Args)]
pub struct Doctor {}

impl Doctor {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let settings = context.settings();
        output::print(&match &settings {
            Ok(settings) => super::limits::remarks(settings),
            Err(error) => format!("BROKEN settings, so hosts get the default limits: {error}\n"),
        })?;
        let store_works = context.gate().map_or(Ok(false), |gate| super::store::examine(&gate))?;
        let accounts_work =
            context.gate().map_or(Ok(false), |gate| super::accounts::examine(gate.limits()))?;
        let checkups = tidegate_hosts::examine(&Places::of_user()?);
        output::print(&checkups.iter().map(Checkup::to_string).collect::<String>())?;
        Ok((settings.is_err() || !store_works || !accounts_work || checkups.iter().any(Checkup::is_broken))
            .into())
    }
}

/// The part of `tidegate report` that counts conversations in hosts, if there are any.
pub fn conversations() -> Option<Table> {
    let row = |counts: tidegate_hosts::Counts| {
        let numbers = [
            counts.results,
            counts.cut,
            counts.produced.0,
            counts.shown.0,
            counts.recalls,
            counts.recalled.0,
        ];
        [counts.name].into_iter().chain(numbers.map(|number| Grouped(number).to_string())).collect()
    };
    let rows: Vec<_> =
        tidegate_hosts::conversations(&with_sandboxes(&Home::default())).into_iter().map(row).collect();
    let numbers = ["results", "cut", "bytes produced", "bytes shown", "recalls", "bytes recalled"];
    let columns = [("conversation", false)].into_iter().chain(numbers.map(|name| (name, true))).collect();
    (!rows.is_empty()).then_some(Table {
        title: "Conversations in agent hosts, the latest first",
        columns,
        rows,
    })
}
