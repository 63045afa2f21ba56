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
        ensure!(context.flag(SETTING).is_none() || self.run.is_some(), "{FLAG} has no effect without --run");
        let gate = context.gate()?;
        hide(context, self.run.is_some(), |variables| {
            let secrets = Vec::from_iter(gate.limits().accounts.secrets().map(str::to_owned));
            self.model
                .secret_variables(variables, secrets)
                .into_iter()
                .chain(gate.store().key_variables())
                .collect()
        })
    }

    pub(super) fn shared_run(&self, limits: &Limits) -> anyhow::Result<Option<SharedRun>> {
        let Some(name) = &self.run else { return Ok(None) };
        Ok(Some(SharedRun::open(limits, name)?))
    }
}

/// Takes the flag, the password of accounts that `are_used`, and `others` out of this process's environment and arguments.
fn hide(
    context: &Context,
    are_used: bool,
    others: impl FnOnce(&Variables) -> Vec<OsString>,
) -> anyhow::Result<Variables> {
    let flag = context.flag(SETTING).map(|value| SecretFlag { flag: FLAG, value, variable: VARIABLE });
    // Otherwise that variable is the user's own, for the commands.
    let needs_password = matches!(&context.gate()?.limits().accounts, AccountsAddress::Postgres(url) if url.parameter("password").is_none());
    let password = (needs_password && are_used).then(|| OsString::from(DatabaseUrl::PASSWORD_VARIABLE));
    Variables::hiding(flag, |variables| others(variables).into_iter().chain(password).collect())
}

/// The settings and their limits, with the way into the accounts out of reach of any command that this process starts.
pub fn hidden_from_commands(context: &Context) -> anyhow::Result<(Settings, Limits)> {
    let (variables, mut settings) = (hide(context, true, |_| vec![VARIABLE.into()])?, context.settings()?);
    restore(&mut settings, &variables)?;
    let limits = with_password(settings.limits(Limits::default(), None), &variables);
    Ok((settings, limits))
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
