//! What a run keeps of its agents between their requests.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate::{Amount, Ledger, Reservation, Spend, Tokens};
use tidegate_accounts::{AccountsError, Run, Terms};

use super::results::Grant;
use crate::Gateway;
use crate::events::VERSION;

/// Every transaction reads all of a run, so of the agents that have answered only the latest keep a ledger.
const RESTING_LEDGERS: usize = 16;
/// How long a sub-agent may run its tools, in leases, before its last turns are no longer held for it. The main agent may
/// be waiting for others, so its turns are held as long as the run is kept.
const IDLE_LEASES: u32 = 120;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Agents {
    version: u32,
    /// The budget and the child budget under which they last worked.
    budgets: [Option<Amount>; 2],
    /// The number of the latest request.
    pub serial: u64,
    pub main: Option<String>,
    pub all: BTreeMap<String, Agent>,
    /// The latest request that was billed and large enough to tell how the provider counts.
    pub billed: Option<Billed>,
    /// A phrase from each of the latest long replies to no agent. One that comes back in an opening was a summary.
    pub summaries: Vec<String>,
    /// How many reports have been kept for their parents.
    #[serde(default)]
    pub handbacks: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Agent {
    pub ledger: Option<Ledger>,
    /// Its latest request, while that is in flight.
    pub flight: Option<Flight>,
    /// The most that earlier requests still in flight may cost, by their numbers. Each has a seat of its own in the pool.
    pub overtaken: BTreeMap<u64, Spend>,
    /// What it has spent that its ledger does not know of.
    pub unbooked: Spend,
    /// Its requests that were answered.
    pub turns: u64,
    /// The number of its latest request.
    pub latest: u64,
    /// It has not answered with text since its latest request.
    pub is_working: bool,
    pub has_reported: bool,
    pub billed: Option<Billed>,
    /// What its latest results were granted, by their keys, in case a request ends between the grant and the cut.
    pub grants: BTreeMap<u64, Grant>,
    /// The digests of its openings, which change when its host compacts it.
    pub tasks: Vec<u64>,
    /// The digest of its instructions.
    pub instructions: u64,
    /// Its latest results.
    pub marks: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Flight {
    pub serial: u64,
    pub turn: Reservation,
    /// The longest that its reply can be.
    pub most: Tokens,
}

/// One request by our count and by the provider's.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Billed {
    pub counted: Tokens,
    pub input: Tokens,
    pub output: Tokens,
    /// The part of the output that we could not see, such as reasoning. It may be billed again as input.
    pub hidden: Tokens,
}

impl Billed {
    /// The most that so many of our tokens are likely to be in the provider's.
    pub fn scaled(self, ours: Tokens) -> Tokens {
        Tokens((ours.0 as f64 * Ledger::ratio_of(self.counted, self.input).max(1.0)).ceil() as u64)
    }

    /// The input of the same agent's next request, which has `counted` tokens by our count.
    pub fn next_input(self, counted: Tokens) -> Tokens {
        match counted > self.counted {
            true => self.input + self.hidden + self.scaled(counted - self.counted),
            false => self.input.min(self.scaled(counted)),
        }
    }
}

impl Agents {
    pub fn of(run: &Run) -> Result<Self, AccountsError> {
        match run.own::<Self>()? {
            Self { version, .. } if version > VERSION => Err(AccountsError::Newer(version)),
            agents => Ok(Self { version: VERSION, ..agents }),
        }
    }

    /// Under other budgets, an agent's warning and its report no longer stand.
    pub fn keep_to(&mut self, budgets: [Option<Amount>; 2]) {
        if std::mem::replace(&mut self.budgets, budgets) != budgets {
            for agent in self.all.values_mut() {
                agent.has_reported = false;
                agent.ledger.iter_mut().for_each(Ledger::start_afresh);
            }
        }
    }

    pub fn is_main(&self, name: &str) -> bool {
        self.main.as_deref() == Some(name)
    }

    /// On what terms `agent` draws on the run's budget.
    pub fn terms(&self, name: &str, agent: &Agent, gateway: &Gateway) -> Terms {
        let mut terms = Terms::new(name);
        if !self.is_main(name) {
            let aside = agent.overtaken.values().fold(agent.unbooked, |sum, spend| sum + *spend);
            terms.cap = gateway.child_budget().map(|cap| match cap {
                Amount::Tokens(tokens) => Amount::Tokens(tokens - aside.tokens),
                Amount::Usd(usd) => Amount::Usd(usd - aside.usd),
                other => other,
            });
            terms.leaves_room = true;
        }
        terms
    }

    /// How long an agent's last turns are held between two of its requests.
    pub fn idle_lease(&self, name: &str, gateway: &Gateway) -> Duration {
        let limits = gateway.limits();
        if self.is_main(name) { limits.store_keep } else { limits.lease_time.saturating_mul(IDLE_LEASES) }
    }

    /// Keeps only the spend of agents that have long answered.
    pub fn shrink(&mut self) {
        let is_resting =
            |agent: &&mut Agent| !agent.is_working && agent.flight.is_none() && agent.ledger.is_some();
        let others = self.all.iter_mut().filter(|(name, _)| self.main.as_ref() != Some(name));
        let mut resting: Vec<_> = others.map(|(_, agent)| agent).filter(is_resting).collect();
        resting.sort_by_key(|agent| std::cmp::Reverse(agent.latest));
        for agent in resting.into_iter().skip(RESTING_LEDGERS) {
            let Some(ledger) = agent.ledger.take() else { continue };
            agent.unbooked =
                agent.unbooked + Spend { tokens: ledger.spent(), usd: ledger.cost().unwrap_or_default() };
            (agent.grants, agent.marks) = Default::default();
        }
    }
}

/// The name in the pool of a request that has a seat of its own. No agent's name has a space.
pub(super) fn seat(serial: u64) -> String {
    format!("request {serial}")
}
