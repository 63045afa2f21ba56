//! A transaction on a run: its pool, its agents and its events, stored together or not at all.

use std::time::{Duration, SystemTime};

use tidegate_accounts::{Accounts, AccountsError, Change, Key, Run, Snapshot};

use super::agents::Agents;
use crate::events::VERSION;
use crate::refusal::Refusal;
use crate::{Event, Gateway, Record};

/// The accounts that one request uses.
#[derive(Clone, Copy)]
pub(super) struct Books<'a> {
    pub gateway: &'a Gateway,
    pub accounts: &'a dyn Accounts,
    /// Otherwise the accounts are down, and the request goes on without them since there is no budget.
    pub are_kept: bool,
}

/// A run while it is locked.
pub(super) struct Page<'a> {
    pub gateway: &'a Gateway,
    pub run: &'a mut Run,
    pub agents: Agents,
    events: Vec<Record>,
}

impl Page<'_> {
    pub fn log(&mut self, agent: Option<&str>, event: Event) {
        self.events.push(Record {
            ms: self.run.now.as_millis() as u64,
            agent: agent.map(str::to_owned),
            event,
        });
    }
}

impl<'a> Books<'a> {
    pub fn open(gateway: &'a Gateway) -> Result<Self, Refusal> {
        Ok(Self { gateway, accounts: gateway.accounts()?, are_kept: true })
    }

    pub fn unkept(gateway: &'a Gateway) -> Self {
        Self { gateway, accounts: &Nowhere, are_kept: false }
    }

    /// The run's agents as they stand.
    pub fn agents(self, run: &str) -> Result<Agents, AccountsError> {
        Run::read(self.accounts, run)?.map_or_else(|| Ok(Agents::default()), |run| Agents::of(&run))
    }

    pub fn update<T>(
        self,
        name: &str,
        keys: &[Key],
        work: impl FnOnce(&mut Page) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let gateway = self.gateway;
        let (value, events) = Run::update(self.accounts, name, keys, |run| {
            let mut page = Page { gateway, agents: Agents::of(run)?, run, events: Vec::new() };
            let (budget, child_budget) = (gateway.budget(), gateway.child_budget());
            if page.run.is_new {
                page.log(None, Event::Gateway { version: VERSION, budget, child_budget });
            }
            page.run.pool.set_budget(budget);
            page.agents.keep_to([budget, child_budget]);
            let value = work(&mut page)?;
            let Page { run, agents, events, .. } = page;
            run.set_own(&agents)?;
            events.iter().try_for_each(|record| run.log(record))?;
            Ok::<_, Refusal>((value, events))
        })?;
        events.iter().for_each(|record| gateway.metrics.record(&record.event));
        Ok(value)
    }
}

/// Accounts that keep nothing.
#[derive(Debug)]
struct Nowhere;

impl Accounts for Nowhere {
    fn update(
        &self,
        _: &str,
        keys: &[Key],
        change: &mut dyn FnMut(Snapshot) -> Option<Change>,
    ) -> Result<(), AccountsError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        change(Snapshot { state: None, remembered: self.recall(keys)?, now });
        Ok(())
    }

    fn recall(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, AccountsError> {
        Ok(vec![None; keys.len()])
    }

    fn events(&self, _: &str, _: u64, _: usize) -> Result<Vec<String>, AccountsError> {
        Ok(Vec::new())
    }

    fn runs(&self, _: usize) -> Result<Vec<(String, Duration)>, AccountsError> {
        Ok(Vec::new())
    }
}
