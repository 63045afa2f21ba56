//! Finding the run to go on with, and what carries over from it.

use anyhow::{Context as _, ensure};
use tidegate::tools::Roots;
use tidegate::{Amount, Home, Limits, Settings};
use tidegate_agent::{RunStart, SavedRun};

use super::flags::{Agent, LAST_RUN};

impl Agent {
    /// The run that `--resume` names. What could do harm, such as a server's address or a command, is never taken from a
    /// file; so where leaving it out would change the run unnoticed, it must be given again.
    pub(super) fn saved_run(&self, roots: &Roots) -> anyhow::Result<Option<SavedRun>> {
        let (home, base) = (Home::default(), roots.base());
        let path = match self.resume.as_deref().or(self.resume_last.then_some(LAST_RUN)) {
            None => return Ok(None),
            Some(LAST_RUN) => SavedRun::latest(&home, base)
                .with_context(|| format!("no run in {} has left a transcript to resume", base.display()))?,
            Some(name) => SavedRun::find(name, &home).with_context(|| {
                format!(
                    "`{name}` is no run with a transcript; to say more to the last run, use --continue TASK"
                )
            })?,
        };
        let saved = SavedRun::open(&path)?;
        let RunStart { other_server, root, check, shared_run, .. } = saved.start();
        ensure!(!other_server || self.model.base_url.is_some(), "that run had a --base-url; give one again");
        ensure!(
            !self.tools.root.is_empty() || base.to_string_lossy() == *root,
            "that run worked in {root}; give a --root"
        );
        if let Some(name) = shared_run.as_ref().filter(|_| self.run.is_none()) {
            anyhow::bail!("that run drew on the shared budget `{name}`; give a --run again");
        }
        if let Some(check) = check.as_ref().filter(|_| self.check.is_none()) {
            anyhow::bail!(
                "that run had the check `{check}`; give --check again, or --check true to do without"
            );
        }
        Ok(Some(saved))
    }
}

/// A resumed run gets as much again as it had, unless the user has set a budget, if only to `none`. A shared
/// run has its budget in the accounts.
pub fn inherited(limits: Limits, start: &RunStart, settings: &Settings, is_same_model: bool) -> Limits {
    let budget =
        start.budget.filter(|_| start.shared_run.is_none() && settings.origin("budget", None).is_none());
    let price = start.price.filter(|_| is_same_model);
    Limits {
        budget: budget.and_then(Amount::tokens),
        budget_usd: budget.and_then(Amount::usd),
        price,
        ..limits
    }
}
