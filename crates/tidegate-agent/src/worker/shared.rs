//! A worker's dealings with its ledger, which go through the accounts if its run is shared.

use std::sync::{Arc, Mutex, PoisonError};

use tidegate::{Amount, Ledger, Limits, Reservation, Spend};
use tidegate_accounts::{JoinError, Member, Next};

use super::Worker;
use crate::Event;

/// A worker's place in a shared run.
pub(crate) struct Seat {
    member: Arc<Mutex<Member>>,
    /// Why the accounts cannot be used, while that is so.
    pub(super) outage: Option<String>,
}

impl Seat {
    pub fn new(member: Member) -> Self {
        Self { member: Arc::new(Mutex::new(member)), outage: None }
    }
}

impl Worker<'_> {
    /// Runs `act` off the runtime's thread, where it may wait for the accounts. Gives nothing if the run is not shared.
    async fn with_member<T: Send + 'static>(
        &mut self,
        act: impl FnOnce(&mut Member, &mut Ledger) -> T + Send + 'static,
    ) -> Option<T> {
        let seat = self.seat.as_mut()?;
        let (member, mut ledger) = (seat.member.clone(), self.ledger.clone());
        let acted = tokio::task::spawn_blocking(move || {
            let mut member = member.lock().unwrap_or_else(PoisonError::into_inner);
            (act(&mut member, &mut ledger), ledger, member.outage().map(ToString::to_string))
        });
        let (value, ledger, problem) = acted.await.expect("a step in the accounts does not panic");
        self.ledger = ledger;
        if std::mem::replace(&mut seat.outage, problem.clone()).is_some() != problem.is_some() {
            self.tell(Event::Accounts { problem });
        }
        Some(value)
    }

    /// Reports the spend so far, and holds what `next` may take.
    pub(super) async fn prepare(&mut self, next: Next<'static>) {
        self.with_member(move |member, ledger| member.prepare(ledger, next)).await;
    }

    pub(super) async fn reserve_turn(&mut self, for_report: bool) -> Option<Reservation> {
        let shared = self.with_member(move |member, ledger| match for_report {
            true => member.reserve_report(ledger),
            false => member.reserve(ledger),
        });
        match shared.await {
            Some(turn) => turn,
            None if for_report => self.ledger.reserve_report(),
            None => self.ledger.reserve(),
        }
    }

    /// The ledger of a child, one of `among`. In a shared run, a child with no budget of its own gets a seat: a loan
    /// would keep from all other machines what it may never use.
    pub(super) async fn fund_child(
        &mut self,
        limits: Limits,
        opening: String,
        among: usize,
    ) -> Result<(Ledger, Option<Seat>), JoinError> {
        if self.seat.is_none() {
            return Ok((self.ledger.spawn(&limits, &opening, among)?, None));
        }
        let fund = move |member: &mut Member, ledger: &mut Ledger| {
            if Amount::budget_of(&limits).is_some() || member.outage().is_some() {
                let lent =
                    member.step(ledger, |ledger| ledger.spawn(&limits, &opening, among), |_| Next::Idle);
                return Ok((lent?, None));
            }
            let mut child = ledger.clone().spawn(&limits, &opening, 1)?;
            let seat = Seat::new(member.run().join(None, &mut child)?);
            Ok((child, Some(seat)))
        };
        self.with_member(fund).await.expect("it has a seat")
    }

    pub(super) async fn leave(&mut self) {
        self.with_member(Member::leave).await;
    }

    /// What it and all its descendants have spent.
    pub(super) fn spend(&self) -> Spend {
        Spend { tokens: self.ledger.spent(), usd: self.ledger.cost().unwrap_or_default() } + self.spent_apart
    }
}
