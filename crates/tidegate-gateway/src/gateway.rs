//! Setting a gateway up.

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};

use tidegate::{Amount, Gate, LedgerError, Limits, Settings};
use tidegate_accounts::{Accounts, AccountsError};

use crate::admission::Caches;
use crate::metrics::Metrics;
use crate::{RUN_PREFIX, Serving, Upstream};

/// A gateway cannot be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GatewayError {
    /// The upstream is no base URL. The message does not quote it, since it may hold a key.
    #[error("the upstream must be an http:// or https:// URL with no query, user or password")]
    Upstream,
    /// The budgets make no sense.
    #[error(transparent)]
    Budget(#[from] LedgerError),
    /// Its thread or its socket failed.
    #[error("the gateway cannot start: {0}")]
    Start(#[from] io::Error),
}

type Opener = dyn Fn() -> Result<Arc<dyn Accounts>, AccountsError> + Send + Sync;

/// The one command that a gateway serves. All that it does is one run, whatever credentials it uses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Wrapped {
    /// The name of that run in the accounts.
    pub run: String,
    /// How the command's shell calls tidegate, for a notice to name.
    pub program: String,
    /// The name of the agent host that the command is, if it is one.
    pub host: Option<String>,
}

impl Wrapped {
    /// For a new run.
    pub fn new(program: impl Into<String>, host: Option<&str>) -> Self {
        Self { run: new_run_name(), program: program.into(), host: host.map(str::to_owned) }
    }
}

pub(crate) fn new_run_name() -> String {
    format!("{RUN_PREFIX}{:016x}", getrandom::u64().expect("the system has random numbers"))
}

/// A gateway that is not serving yet.
pub struct Gateway {
    pub(crate) gate: Gate,
    pub(crate) settings: Settings,
    pub(crate) upstream: Upstream,
    pub(crate) wrapped: Option<Wrapped>,
    pub(crate) caches: Caches,
    pub(crate) metrics: Metrics,
    open: Box<Opener>,
    accounts: OnceLock<Arc<dyn Accounts>>,
}

impl Gateway {
    /// `gate` has the limits and the store. `open` is called until it gives the accounts, so a database may come up later.
    pub fn new(
        gate: Gate,
        upstream: Upstream,
        open: impl Fn() -> Result<Arc<dyn Accounts>, AccountsError> + Send + Sync + 'static,
    ) -> Result<Self, GatewayError> {
        let limits = gate.limits();
        if limits.child_budget_usd.is_some() && limits.budget.is_some() {
            return Err(LedgerError::MixedUnits.into());
        }
        if limits.budget_usd.or(limits.child_budget_usd).is_some() && limits.price.is_none() {
            return Err(LedgerError::NoPrice.into());
        }
        let (settings, wrapped, metrics, accounts) = Default::default();
        let caches = Caches::new(limits);
        Ok(Self { gate, settings, upstream, wrapped, caches, metrics, open: Box::new(open), accounts })
    }

    /// Takes the caps of single tools from the tables of `settings`.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Serves this command alone.
    #[must_use]
    pub fn wrapping(self, wrapped: Wrapped) -> Self {
        Self { wrapped: Some(wrapped), ..self }
    }

    /// Tries the accounts. This may block for seconds.
    pub fn check(&self) -> Result<(), AccountsError> {
        self.accounts()?.recall(&[[0; 32]]).map(drop)
    }

    /// The accounts, which are opened now if they have not been.
    pub(crate) fn accounts(&self) -> Result<&dyn Accounts, AccountsError> {
        if let Some(accounts) = self.accounts.get() {
            return Ok(&**accounts);
        }
        let opened = (self.open)()?;
        Ok(&**self.accounts.get_or_init(|| opened))
    }

    /// Starts to serve, on threads of its own.
    pub fn serve(self, listener: TcpListener) -> Result<Serving, GatewayError> {
        Ok(Serving::start(self, listener)?)
    }

    pub(crate) fn limits(&self) -> &Limits {
        self.gate.limits()
    }

    pub(crate) fn budget(&self) -> Option<Amount> {
        Amount::budget_of(self.limits())
    }

    pub(crate) fn child_budget(&self) -> Option<Amount> {
        self.limits().child_budget_usd.map(Amount::Usd).or(self.limits().child_budget.map(Amount::Tokens))
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.budget().or(self.child_budget()).is_some()
    }
}
