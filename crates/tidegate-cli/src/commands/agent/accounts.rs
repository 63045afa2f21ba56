//! The shared run that `--run` names, and keeping the password of its accounts from the worker's commands.

use std::ffi::OsString;

use anyhow::ensure;
use tidegate::{AccountsAddress, DatabaseUrl, Limits, Settings};
use tidegate_accounts::SharedRun;

use super::flags::Agent;
use super::key::{SecretFlag, Variables};
use crate::context::Context;

const SETTING: &str = "accounts";
const FLAG: &str = "--accounts";
const VARIABLE: &str = "TIDEGATE_ACCOUNTS";

impl Agent {
    /// Takes keys and passwords out of this process's environment and arguments.
    pub(super) fn hide_secrets(&self, context: &Context) -> anyhow::Result<Variables> {
        let gate = context.gate()?;
        let accounts = &gate.limits().accounts;
        let given = context.flag(SETTING);
        ensure!(given.is_none() || self.run.is_some(), "{FLAG} has no effect without --run");
        let flag = given.map(|value| SecretFlag { flag: FLAG, value, variable: VARIABLE });
        // Otherwise that variable is the user's own, for the commands.
        let needs_password =
            matches!(accounts, AccountsAddress::Postgres(url) if url.parameter("password").is_none());
        let password =
            (needs_password && self.run.is_some()).then(|| OsString::from(DatabaseUrl::PASSWORD_VARIABLE));
        Variables::hiding(flag, |variables| {
            let secrets = Vec::from_iter(accounts.secrets().map(str::to_owned));
            let others = gate.store().key_variables().into_iter().chain(password);
            self.model.secret_variables(variables, secrets).into_iter().chain(others).collect()
        })
    }

    pub(super) fn shared_run(&self, limits: &Limits) -> anyhow::Result<Option<SharedRun>> {
        let Some(name) = &self.run else { return Ok(None) };
        Ok(Some(SharedRun::open(limits, name)?))
    }
}

/// Puts back the setting that was taken out of reach.
pub fn restore(settings: &mut Settings, variables: &Variables) -> anyhow::Result<()> {
    let hidden = variables.get(VARIABLE).filter(|value| !value.is_empty());
    Ok(hidden.iter().try_for_each(|value| settings.set(SETTING, value, VARIABLE))?)
}

pub fn with_password(mut limits: Limits, variables: &Variables) -> Limits {
    if let AccountsAddress::Postgres(url) = &mut limits.accounts {
        url.default_password(variables.get(DatabaseUrl::PASSWORD_VARIABLE));
    }
    limits
}
