//! The steps of a ledger, which go through the accounts if it is in a shared run.

use pyo3::PyResult;
use tidegate::{Admit, Amount, Ledger, LedgerError, Limits, Reservation, Tokens, Usage};
use tidegate_accounts::{Member, Next, SharedRun};

use crate::errors;

/// A ledger's place in a shared run, if it has one. Every call may block, so none is made with the GIL.
#[derive(Default)]
pub struct Seat(Option<Member>);

impl Seat {
    pub fn take(run: Option<&str>, limits: &Limits, ledger: &mut Ledger) -> PyResult<Self> {
        let join = |name| SharedRun::open(limits, name)?.join(Amount::budget_of(limits), ledger);
        run.map(join).transpose().map(Self).map_err(errors::join)
    }

    pub fn run(&self) -> Option<&str> {
        self.0.as_ref().map(|member| member.run().name())
    }

    pub fn outage(&self) -> Option<String> {
        self.0.as_ref()?.outage().map(ToString::to_string)
    }

    pub fn reserve(&mut self, ledger: &mut Ledger, report: bool) -> Option<Reservation> {
        match (&mut self.0, report) {
            (Some(member), true) => member.reserve_report(ledger),
            (Some(member), false) => member.reserve(ledger),
            (None, true) => ledger.reserve_report(),
            (None, false) => ledger.reserve(),
        }
    }

    pub fn settle(
        &mut self,
        ledger: &mut Ledger,
        turn: Reservation,
        usage: Option<Usage>,
        reply: &str,
    ) -> Tokens {
        match &mut self.0 {
            Some(member) => member.settle(ledger, turn, usage, reply).tokens,
            None => ledger.settle(turn, usage, reply),
        }
    }

    pub fn release(&mut self, ledger: &mut Ledger, turn: Reservation) {
        ledger.release(turn);
        self.prepare(ledger, Next::Idle);
    }

    pub fn forfeit(&mut self, ledger: &mut Ledger, turn: Reservation) -> Tokens {
        match &mut self.0 {
            Some(member) => member.forfeit(ledger, turn).tokens,
            None => ledger.forfeit(turn),
        }
    }

    pub fn admit<R: Admit>(&mut self, ledger: &mut Ledger, results: Vec<R>) -> Vec<R::Admitted> {
        if self.0.is_some() {
            self.prepare(ledger, Next::Results(results.iter().map(Admit::wanted).sum()));
        }
        ledger.admit(results)
    }

    pub fn spawn(
        &mut self,
        ledger: &mut Ledger,
        limits: &Limits,
        opening: &str,
        among: usize,
    ) -> Result<Ledger, LedgerError> {
        let spawn = |ledger: &mut Ledger| ledger.spawn(limits, opening, among);
        match &mut self.0 {
            Some(member) => member.step(ledger, spawn, |_| Next::Idle),
            None => spawn(ledger),
        }
    }

    pub fn join(&mut self, ledger: &mut Ledger, child: Ledger) {
        ledger.join(child);
        self.prepare(ledger, Next::Idle);
    }

    /// `open` is a request that may have been sent.
    pub fn leave(&mut self, ledger: &mut Ledger, open: &mut Option<Reservation>) {
        if let Some(member) = &mut self.0 {
            member.leave_with(ledger, open.take());
        }
    }

    fn prepare(&mut self, ledger: &mut Ledger, next: Next<'static>) {
        self.0.iter_mut().for_each(|member| member.prepare(ledger, next));
    }
}
