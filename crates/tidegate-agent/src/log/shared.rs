//! The summary of a shared run, from the events that its members left in the accounts.

use std::collections::HashMap;

use tidegate::{Amount, Spend, Tokens, Usage};
use tidegate_accounts::{Accounts, AccountsError, Charge, Journal, Run};

use super::{Event, Record, Summary, one_line};
use crate::Status;

/// How a shared run stands in the accounts.
#[derive(Debug)]
pub(super) struct Standing {
    name: String,
    pub budget: Option<Amount>,
    spent: Spend,
    /// The agents that hold a part of it.
    working: usize,
    /// The leases that have ended.
    lapses: usize,
}

impl Standing {
    pub fn headline(&self, agents: usize, requests: usize) -> String {
        let Self { name, budget, spent, working, lapses } = self;
        let of = budget.map_or_else(
            || Amount::Tokens(spent.tokens).to_string(),
            |budget| format!("{} of {budget}", spent.like(budget).figure()),
        );
        let lapses = match lapses {
            0 => String::new(),
            lapses => format!(", lost and charged what they held: {lapses}"),
        };
        format!(
            "run {}: {of} in {requests} requests; agents: {agents}, at work: {working}{lapses}",
            one_line(name, 200)
        )
    }
}

impl Summary {
    /// Reads the shared run of this name, if there is one. Its first workers are numbered in the order of their start.
    pub fn of_shared_run(accounts: &dyn Accounts, name: &str) -> Result<Option<Self>, AccountsError> {
        let Some(Run { pool, .. }) = Run::read(accounts, name)? else { return Ok(None) };
        let (mut summary, mut numbers) = (Self { warn_at: 1.0, ..Self::default() }, HashMap::new());
        Journal::read(accounts, name, |member, event| {
            let next = numbers.len() + 1;
            let number = *numbers.entry(member.to_owned()).or_insert(next);
            record(number, event).into_iter().for_each(|record| summary.add(record));
        })?;
        let (budget, spent, working) = (pool.budget(), pool.spent(), pool.members().count());
        for (member, charged) in pool.lapsed() {
            let Some(worker) = numbers.get(member).map(usize::to_string) else { continue };
            let charged = charged.like(budget.unwrap_or(Amount::Tokens(Tokens(0))));
            let reason = format!("its lease ended, and it was charged the {charged} that it held");
            let event = Event::Ended { status: Status::Failed, reason, report: String::new() };
            summary.add(Record { ms: summary.ms, worker, event });
        }
        let lapses = pool.lapsed().count();
        summary.standing = Some(Standing { name: name.to_owned(), budget, spent, working, lapses });
        Ok(Some(summary))
    }
}

/// A worker logs records, and a ledger in someone's own loop only its charges.
fn record(number: usize, event: &str) -> Option<Record> {
    if let Ok(record) = serde_json::from_str::<Record>(event) {
        let below = record.worker.find('.').map_or("", |at| &record.worker[at..]);
        return Some(Record { worker: format!("{number}{below}"), ..record });
    }
    let Charge { usage: Usage { input, cached, output }, estimated, charged, .. } =
        serde_json::from_str(event).ok()?;
    let cost_usd = Some(charged.usd).filter(|usd| *usd != Default::default());
    let event = Event::Request {
        input,
        cached,
        output,
        charged: charged.tokens,
        estimated,
        cost_usd,
        calls: Vec::new(),
    };
    Some(Record { ms: 0, worker: number.to_string(), event })
}
