//! One budget that several agents draw on, each with a ledger of its own.
//!
//! Each agent *holds* what its next step, its last turns and its report may take, and nobody else can have that. What
//! is spent and what is held never add up to more than the budget. An agent paces itself on what it must keep, plus an
//! equal share of what nobody must keep. So an agent that is alone sees the whole budget, as a plain ledger does.
//!
//! An example, in tokens. Of 500,000, 100,000 are spent. A must keep 40,000 and B 60,000, so 300,000 are spare. A paces
//! on 190,000. It sends a request whose reply may be long, and holds 115,000 until that is settled. B paces on 210,000.
//!
//! A hold has a lease. When that ends, the agent is charged what it may have spent and the rest is free again. If it
//! comes back after all, its true spend replaces that charge.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::budget::{Amount, Spend};
use super::policy::Policy;
use super::sharing::{Held, Next};
use super::{Ledger, LedgerError, SHORTEST_REPLY, Usage};
use crate::{Limits, Tokens};

/// How long an agent whose lease has ended may come back to correct its charge.
const GRACE: Duration = Duration::from_secs(86_400);
/// An agent whose cap is under this part of its share may hold all of it, and others still find room.
const CROWDING_PARTS: f64 = 4.0;

/// On what terms an agent draws on a [`Pool`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Terms {
    /// The agent's name, unique in the pool.
    pub name: String,
    /// The most that it may spend.
    pub cap: Option<Amount>,
    /// It goes on within its hold when the pool cannot be reached, so all of that is charged if its lease ends.
    /// Otherwise only a request in flight is.
    pub works_offline: bool,
    /// Others may join at any time, so one of its replies is not to hold all that is spare.
    pub leaves_room: bool,
}

impl Terms {
    /// With no cap, for an agent that sends nothing without the pool's word.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), cap: None, works_offline: false, leaves_room: false }
    }
}

/// An agent, or a single request, in a pool. Amounts are in the unit of the budget.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Seat {
    /// Its ledger's spend when it last came. Only the difference is charged, so a repeated call charges nothing.
    seen: Spend,
    /// What its last turns and its report need.
    keeps: u64,
    /// That, and what its next step may take.
    holds: u64,
    /// What is charged if its lease ends.
    at_risk: u64,
    /// When its lease ends, in milliseconds since 1970.
    until: u64,
    /// What it was charged when that happened.
    presumed: Option<Spend>,
}

/// A budget that several agents share. It is plain data, and each call is meant to be made under a lock on it.
///
/// An agent [`join`](Self::join)s. Each of its steps is then [`draw`](Self::draw), the calls on its ledger, and
/// [`hold`](Self::hold). In the end it [`leave`](Self::leave)s.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pool {
    budget: Option<Amount>,
    spent: Spend,
    seats: BTreeMap<String, Seat>,
    /// The latest time that it was told, in milliseconds since 1970.
    now: u64,
}

impl Pool {
    /// The budget. Without one, spend is only added up.
    pub fn budget(&self) -> Option<Amount> {
        self.budget
    }

    /// Changes the budget. What is spent stays spent.
    pub fn set_budget(&mut self, budget: Option<Amount>) {
        let unit = |budget: Option<Amount>| budget.map(|budget| budget.with_units(0.0));
        if unit(budget) != unit(self.budget) {
            self.seats.values_mut().for_each(|seat| (seat.keeps, seat.holds, seat.at_risk) = (0, 0, 0));
        }
        self.budget = budget;
    }

    /// What all have spent, with the charges for leases that have ended.
    pub fn spent(&self) -> Spend {
        self.spent
    }

    /// What is neither spent nor held.
    pub fn free(&self) -> Option<Amount> {
        self.budget.map(|budget| budget.with_units(self.left_beside("", |seat| seat.holds)))
    }

    /// What is not spent.
    pub fn remaining(&self) -> Option<Amount> {
        self.budget.map(|budget| budget.with_units(self.left_beside("", |_| 0)))
    }

    /// The agents and requests whose leases stand.
    pub fn members(&self) -> impl Iterator<Item = &str> {
        self.seats.iter().filter(|(_, seat)| seat.presumed.is_none()).map(|(name, _)| name.as_str())
    }

    /// Those whose leases ended within the last day and who have not come back, with what each was charged.
    pub fn lapsed(&self) -> impl Iterator<Item = (&str, Spend)> {
        self.seats.iter().filter_map(|(name, seat)| Some((name.as_str(), seat.presumed?)))
    }

    /// Moves the clock to `now`, since 1970. Returns those whose leases have ended, with what each is charged.
    pub fn advance(&mut self, now: Duration) -> Vec<(String, Spend)> {
        self.now = self.now.max(millis(now));
        let mut lapsed = Vec::new();
        for (name, seat) in &mut self.seats {
            if seat.until <= self.now && seat.presumed.is_none() {
                let charge = Spend::of(self.budget.map(|budget| budget.with_units(seat.at_risk as f64)));
                *seat =
                    Seat { seen: seat.seen, until: seat.until, presumed: Some(charge), ..Seat::default() };
                self.spent = self.spent + charge;
                lapsed.push((name.clone(), charge));
            }
        }
        self.seats.retain(|_, seat| seat.until.saturating_add(millis(GRACE)) > self.now);
        lapsed
    }

    /// Takes an agent in, and holds its first turn, the turns after a warning and its report. Its ledger needs no budget
    /// of its own. If it is refused, the pool is as it was.
    pub fn join(&mut self, terms: &Terms, ledger: &mut Ledger, lease: Duration) -> Result<Held, LedgerError> {
        let cap = self.cap(terms, ledger)?;
        for limit in cap.into_iter().chain(self.budget) {
            let needed = ledger.least_budget(limit)?;
            if limit.units() < needed.units() {
                return Err(LedgerError::BudgetTooSmall { budget: limit, needed });
            }
        }
        if let Some(budget) = self.budget {
            let needed = ledger.least_budget(budget)?;
            let [free, unpromised, left] = [|seat: &Seat| seat.holds, |seat: &Seat| seat.keeps, |_: &Seat| 0]
                .map(|taken: fn(&Seat) -> u64| self.left_beside(&terms.name, taken));
            if free < needed.units() {
                let (free, left) = (budget.with_units(free), budget.with_units(left));
                return Err(LedgerError::RunSpent {
                    needed,
                    free,
                    left,
                    for_now: unpromised >= needed.units(),
                });
            }
        }
        self.draw(terms, ledger)?;
        Ok(self.hold(terms, ledger, Next::Idle, lease))
    }

    /// Charges what the ledger has spent since it last came, and tells it what it may plan on. An agent that has left, or
    /// whose lease has ended, comes back with whatever is free.
    pub fn draw(&mut self, terms: &Terms, ledger: &mut Ledger) -> Result<(), LedgerError> {
        let cap = self.cap(terms, ledger)?;
        ledger.rebudget(self.budget.or(cap))?;
        self.catch_up(&terms.name, ledger);
        let Some(budget) = self.budget else { return Ok(()) };

        let sharers =
            self.seats.iter().filter(|(name, seat)| seat.keeps > 0 && **name != terms.name).count() + 1;
        let keeps = ledger.need(Next::Idle);
        let spare = (self.left_beside(&terms.name, |seat| seat.keeps) - keeps).max(0.0);
        let share = (keeps + spare / sharers as f64).min(self.left_beside(&terms.name, |seat| seat.holds));
        let own = ledger.spent.like(budget).units();
        if cap.is_some_and(|cap| cap.units() - own <= share) {
            let is_crowding = cap.is_some_and(|cap| cap.units() - own > share / CROWDING_PARTS);
            ledger.rebudget(cap)?;
            ledger.meters[0].leaves_room = terms.leaves_room && is_crowding;
            return Ok(());
        }
        ledger.elsewhere = self.spent - ledger.spent;
        ledger.keep_to(Held(own + share));
        let most = ledger.limits.max_reply_tokens;
        ledger.meters[0].share_among(sharers, most, terms.works_offline || terms.leaves_room);
        Ok(())
    }

    /// Holds what the agent's `next` step, its last turns and its report may take, for the time of `lease`. It follows a
    /// [`draw`](Self::draw) under the same lock.
    pub fn hold(&mut self, terms: &Terms, ledger: &Ledger, next: Next, lease: Duration) -> Held {
        self.catch_up(&terms.name, ledger);
        let own = self.budget.map_or(0.0, |budget| ledger.spent.like(budget).units());
        let under_cap = self.cap(terms, ledger).ok().flatten().map_or(f64::MAX, |cap| cap.units() - own);
        let most = self.left_beside(&terms.name, |seat| seat.holds).min(under_cap);
        let holds = ledger.need(next).ceil().min(most) as u64;
        let at_risk = match next {
            _ if terms.works_offline => holds,
            Next::Request(turn) => ledger.worst_case(turn) as u64,
            _ => 0,
        };
        let keeps = holds.min(ledger.need(Next::Idle).ceil() as u64);
        let seat =
            Seat { seen: ledger.spent, keeps, holds, at_risk, until: self.after(lease), presumed: None };
        self.seats.insert(terms.name.clone(), seat);
        Held(own + holds as f64)
    }

    /// Extends a lease. Returns false if it has ended.
    pub fn renew(&mut self, name: &str, lease: Duration) -> bool {
        let until = self.after(lease);
        self.seats
            .get_mut(name)
            .filter(|seat| seat.presumed.is_none())
            .map(|seat| seat.until = until)
            .is_some()
    }

    /// Charges what the ledger has spent since it last came, and frees what the agent held. A loan to a child that was never
    /// joined is charged too.
    pub fn leave(&mut self, name: &str, ledger: &Ledger) {
        if self.seats.contains_key(name) {
            self.spent = self.spent + ledger.lent;
        }
        self.catch_up(name, ledger);
        self.seats.remove(name);
    }

    /// Holds one request that belongs to no agent, such as for a title. Returns the bound on its reply, which is `reply`
    /// if that can be afforded. It ends in [`close_request`](Self::close_request).
    pub fn open_request(
        &mut self,
        name: &str,
        limits: &Limits,
        input: Tokens,
        reply: Tokens,
        lease: Duration,
    ) -> Result<Tokens, LedgerError> {
        let (mut bound, mut holds) = (reply, 0);
        if let Some(budget) = self.budget {
            let (rates, free) =
                (Policy::of(limits).rates(budget)?, self.left_beside(name, |seat| seat.holds));
            let needed = rates.of(input, reply.min(SHORTEST_REPLY));
            if free < needed {
                let amounts = [needed, free, self.left_beside(name, |_| 0)];
                let for_now = self.left_beside(name, |seat| seat.keeps) >= needed;
                let [needed, free, left] = amounts.map(|units| budget.with_units(units));
                return Err(LedgerError::RunSpent { needed, free, left, for_now });
            }
            bound = reply.min(SHORTEST_REPLY + Tokens(((free - needed) / rates.output) as u64));
            holds = rates.of(input, bound).min(free) as u64;
        }
        let seat = Seat { holds, at_risk: holds, until: self.after(lease), ..Seat::default() };
        self.seats.insert(name.to_owned(), seat);
        Ok(bound)
    }

    /// Charges such a request by its `usage`, which is zero if it was not billed. Returns the charge.
    pub fn close_request(&mut self, name: &str, limits: &Limits, usage: Usage) -> Spend {
        let charge = Policy::of(limits).charge(usage);
        if let Some(seat) = self.seats.remove(name) {
            self.spent = self.spent + charge - seat.presumed.unwrap_or_default();
        }
        charge
    }

    /// Brings the pool's spend up to date with an agent's. What a ledger spent before it had a seat is not the pool's.
    fn catch_up(&mut self, name: &str, ledger: &Ledger) {
        let new = Seat { seen: ledger.spent, until: self.now, ..Seat::default() };
        let seat = self.seats.entry(name.to_owned()).or_insert(new);
        self.spent = self.spent + (ledger.spent - seat.seen) - seat.presumed.take().unwrap_or_default();
        seat.seen = ledger.spent;
    }

    /// What is left of the budget beside what is spent, and what is `taken` by all but `name`.
    fn left_beside(&self, name: &str, taken: fn(&Seat) -> u64) -> f64 {
        let Some(budget) = self.budget else { return 0.0 };
        let others = self.seats.iter().filter(|(other, _)| *other != name);
        let taken: f64 = others.map(|(_, seat)| taken(seat) as f64).sum();
        (budget.units() - self.spent.like(budget).units() - taken).max(0.0)
    }

    /// The cap in the unit of the budget. Out of money, a cap in tokens is what as many tokens of input cost.
    fn cap(&self, terms: &Terms, ledger: &Ledger) -> Result<Option<Amount>, LedgerError> {
        match (terms.cap, self.budget) {
            (Some(Amount::Usd(_)), Some(Amount::Tokens(_))) => Err(LedgerError::MixedUnits),
            (Some(Amount::Tokens(tokens)), Some(money @ Amount::Usd(_))) => {
                Ok(Some(money.with_units(tokens.0 as f64 * ledger.limits.rates(money)?.input)))
            }
            (cap, _) => Ok(cap),
        }
    }

    fn after(&self, lease: Duration) -> u64 {
        self.now.saturating_add(millis(lease))
    }
}

fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
