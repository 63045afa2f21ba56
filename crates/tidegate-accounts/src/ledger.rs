//! A ledger for a hand-written loop that shares its budget.

use std::ops::Deref;

use tidegate::{Admit, Amount, Ledger, Limits, Reservation, Tokens, Usage};

use crate::{AccountsError, JoinError, Member, SharedRun};

/// A [`Ledger`] that draws on a [`SharedRun`]. Its calls block while they reach the accounts.
///
/// Dropping it gives back what it holds. If a request is still open then, all of that is charged when its lease ends.
#[derive(Debug)]
pub struct SharedLedger {
    ledger: Ledger,
    member: Member,
    /// Reservations that have not been ended.
    open: usize,
}

impl SharedLedger {
    /// As [`Ledger::new`]. The budget of `limits` is the whole run's, and only the first to join needs to give it.
    pub fn join(run: &SharedRun, limits: &Limits, opening: &str) -> Result<Self, JoinError> {
        let mut ledger = Ledger::new(limits, opening)?;
        let member = run.join(Amount::budget_of(limits), &mut ledger)?;
        Ok(Self { ledger, member, open: 0 })
    }

    /// As [`Ledger::reserve`].
    pub fn reserve(&mut self) -> Option<Reservation> {
        self.member.reserve(&mut self.ledger).inspect(|_| self.open += 1)
    }

    /// As [`Ledger::reserve_report`].
    pub fn reserve_report(&mut self) -> Option<Reservation> {
        self.member.reserve_report(&mut self.ledger).inspect(|_| self.open += 1)
    }

    /// As [`Ledger::settle`].
    pub fn settle(&mut self, turn: Reservation, usage: Option<Usage>, reply: &str) -> Tokens {
        self.open = self.open.saturating_sub(1);
        self.member.settle(&mut self.ledger, turn, usage, reply).tokens
    }

    /// As [`Ledger::release`].
    pub fn release(&mut self, turn: Reservation) {
        self.open = self.open.saturating_sub(1);
        self.member.release(&mut self.ledger, turn);
    }

    /// As [`Ledger::forfeit`].
    pub fn forfeit(&mut self, turn: Reservation) -> Tokens {
        self.open = self.open.saturating_sub(1);
        self.member.forfeit(&mut self.ledger, turn).tokens
    }

    /// As [`Ledger::admit`].
    pub fn admit<R: Admit>(&mut self, results: impl IntoIterator<Item = R>) -> Vec<R::Admitted> {
        let results = results.into_iter().map(|result| {
            let activity = result.activity();
            (result, activity)
        });
        self.member.admit(&mut self.ledger, results.collect())
    }

    /// As [`Ledger::add`].
    pub fn add(&mut self, message: &str) {
        self.ledger.add(message);
    }

    /// As [`Ledger::remove`].
    pub fn remove(&mut self, tokens: Tokens) {
        self.ledger.remove(tokens);
    }

    /// Why it is working within what it holds, if it is.
    pub fn outage(&self) -> Option<&AccountsError> {
        self.member.outage()
    }
}

/// For its figures: `spent` is this agent's own, and `left` is its share of the run's.
impl Deref for SharedLedger {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl Drop for SharedLedger {
    fn drop(&mut self) {
        if self.open == 0 {
            self.member.leave(&mut self.ledger);
        }
    }
}
