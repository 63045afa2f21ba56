//! What `doctor`, `report` and `purge` do with the accounts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tidegate::{AccountsAddress, Home, Limits, Setting};
use tidegate_accounts::{Accounts, AccountsError, Embedded, Run};
use tidegate_agent::Summary;

use crate::output;

/// The run that `doctor` writes to.
const PROBE: &str = "doctor/probe";
/// How many runs are looked through for the newest of a kind.
pub const RECENT: usize = 1000;

/// The accounts in force, unless they are embedded and have never been used.
pub fn existing(limits: &Limits) -> Result<Option<Arc<dyn Accounts>>, AccountsError> {
    let is_unused =
        matches!(limits.accounts, AccountsAddress::Embedded) && !Embedded::exists(&Home::default());
    (!is_unused).then(|| tidegate_accounts::open(limits)).transpose()
}

/// The shared run of this name, if there is one.
pub fn summary(limits: &Limits, name: &str) -> Result<Option<Summary>, AccountsError> {
    existing(limits)?.map_or(Ok(None), |accounts| Summary::of_shared_run(&*accounts, name))
}

/// The shared run that changed last, and when that was since 1970.
pub fn newest_run(limits: &Limits) -> Result<Option<(String, Duration)>, AccountsError> {
    let runs = tidegate_accounts::open(limits)?.runs(RECENT)?;
    let is_ours = |name: &String| [PROBE, "gateway/", "opening/"].iter().any(|start| name.starts_with(start));
    Ok(runs.into_iter().find(|(name, _)| !is_ours(name)))
}

/// Tries the accounts for `doctor`, and says whether they work.
pub fn examine(limits: &Limits) -> anyhow::Result<bool> {
    let time_one = |accounts: Arc<dyn Accounts>| {
        let write = || Run::update(&*accounts, PROBE, &[[0; 32]], |_| Ok::<_, AccountsError>(()));
        // The first has to connect.
        write()?;
        let began = Instant::now();
        write().map(|()| began.elapsed())
    };
    let tried = existing(limits).and_then(|accounts| accounts.map(time_one).transpose());
    let verdict = match &tried {
        Ok(None) => return Ok(true),
        Ok(Some(time)) => format!("reading and writing work, in {:.1} ms", time.as_secs_f64() * 1e3),
        Err(error) => format!("BROKEN: {error}"),
    };
    output::print(&format!("accounts {}: {verdict}\n", limits.accounts.write()))?;
    Ok(tried.is_ok())
}

/// Empties this machine's accounts, except for the runs that are at work. A database is shared, and is left to expire.
pub fn purge() -> Result<(), AccountsError> {
    let home = Home::default();
    if !Embedded::exists(&home) {
        return Ok(());
    }
    let accounts = Embedded::open(&home, Limits::default().store_keep)?;
    let mut at_work = Vec::new();
    for (name, _) in accounts.runs(u32::MAX as usize)? {
        let run = Run::read(&accounts, &name).ok().flatten();
        at_work.extend(run.is_some_and(|run| run.pool.members().next().is_some()).then_some(name));
    }
    accounts.purge(&at_work)
}
