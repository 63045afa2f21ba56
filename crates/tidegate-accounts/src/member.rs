//! An agent in a shared run: each step of its ledger is made good in the accounts first.
//!
//! If the accounts cannot be reached, it tries for some seconds and then goes on within what it holds, which is enough
//! for its last turns and its report. Nobody else is given that, even if its lease ends. It comes back when it can.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tidegate::{Activity, Admit, Amount, Ledger, LedgerError, Limits, Reservation, Spend, Usage};

use crate::journal::{Charge, Heartbeat, Journal};
use crate::{Accounts, AccountsError, Held, Next, Run, Terms};

/// How long accounts that fail are tried again: enough for a restart of their server.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a newcomer waits for others' requests to give back what they hold.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(200);
const LONGEST_NAME: usize = 200;

/// An agent cannot join a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// The accounts cannot be used.
    #[error(transparent)]
    Accounts(#[from] AccountsError),
    /// The budget cannot fund it.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// The name will not do.
    #[error("a run's name must have 1 to {LONGEST_NAME} bytes, and no control character")]
    Name,
    /// The first to join a run gives its budget.
    #[error("the run `{0}` is new, and needs a budget")]
    NoBudget(String),
    /// The run was started with another budget.
    #[error("the run `{run}` has a budget of {has}, not {given}: give that or none, or name a new run")]
    OtherBudget {
        /// Its name.
        run: String,
        /// Its budget.
        has: Amount,
        /// What was given.
        given: Amount,
    },
}

/// A budget with a name, on which agents in any process or on any machine draw.
#[derive(Clone, Debug)]
pub struct SharedRun {
    pub(crate) accounts: Arc<dyn Accounts>,
    pub(crate) name: String,
    pub(crate) lease: Duration,
}

impl SharedRun {
    /// The run of this name in the accounts that `limits` name, with their `lease_time`.
    pub fn open(limits: &Limits, name: &str) -> Result<Self, JoinError> {
        Ok(Self::new(crate::open(limits)?, name)?.lease(limits.lease_time))
    }

    /// The run of this name in any `accounts`. It begins when its first agent joins.
    pub fn new(accounts: Arc<dyn Accounts>, name: &str) -> Result<Self, JoinError> {
        let name = name.trim().to_owned();
        let is_usable = (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
        is_usable
            .then_some(Self { accounts, name, lease: Limits::default().lease_time })
            .ok_or(JoinError::Name)
    }

    /// With another lease than the default `lease_time`. Members renew theirs by themselves.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Takes in the agent with this new ledger, and holds its last turns and its report. `budget` is the whole run's;
    /// only the first to join needs to give it.
    pub fn join(&self, budget: Option<Amount>, ledger: &mut Ledger) -> Result<Member, JoinError> {
        let id =
            getrandom::u64().map_err(|error| AccountsError::unavailable(&self.name, error.to_string()))?;
        let mut terms = Terms::new(format!("{id:016x}"));
        terms.works_offline = true;
        let began = Instant::now();
        let held = loop {
            let joined = Run::update(&*self.accounts, &self.name, &[], |run| {
                match (run.pool.budget(), budget) {
                    (None, None) => return Err(JoinError::NoBudget(self.name.clone())),
                    (Some(has), Some(given)) if has != given => {
                        return Err(JoinError::OtherBudget { run: self.name.clone(), has, given });
                    }
                    (has, given) => run.pool.set_budget(has.or(given)),
                }
                Ok(run.pool.join(&terms, ledger, self.lease)?)
            });
            let patience = match &joined {
                Err(JoinError::Accounts(error)) if error.may_pass() => PATIENCE,
                Err(JoinError::Ledger(LedgerError::RunSpent { for_now: true, .. })) => WAIT_FOR_ROOM,
                _ => Duration::ZERO,
            };
            if began.elapsed() >= patience {
                break joined?;
            }
            sleep(PAUSE);
        };
        let journal = Journal::new(&terms.name);
        let heartbeat = Some(Heartbeat::start(self.clone(), journal.clone()));
        Ok(Member {
            run: self.clone(),
            terms,
            held,
            outage: None,
            journal,
            heartbeat,
            unused: Some(ledger.clone()),
            process: std::process::id(),
        })
    }
}

/// An agent's place in a [`SharedRun`]. Its calls stand in for those of the ledger that joined, and they block.
///
/// One that has taken a step and is dropped without [`leave`](Self::leave) is charged all that it holds when its lease ends.
#[derive(Debug)]
pub struct Member {
    run: SharedRun,
    terms: Terms,
    /// What is surely held for it, whichever of its failed calls took effect.
    held: Held,
    /// When the accounts last failed, and why, unless they have answered since.
    outage: Option<(Instant, AccountsError)>,
    journal: Journal,
    /// Nothing once it has left.
    heartbeat: Option<Heartbeat>,
    /// The ledger as it joined, until its first step.
    unused: Option<Ledger>,
    /// A copy that a fork has made holds nothing.
    process: u32,
}

impl Member {
    /// Its run.
    pub fn run(&self) -> &SharedRun {
        &self.run
    }

    /// Where its events go.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Why it is working within what it holds, if it is.
    pub fn outage(&self) -> Option<&AccountsError> {
        self.outage.as_ref().map(|(_, error)| error)
    }

    /// As [`Ledger::reserve`].
    pub fn reserve(&mut self, ledger: &mut Ledger) -> Option<Reservation> {
        self.step(ledger, Ledger::reserve, request)
    }

    /// As [`Ledger::reserve_report`].
    pub fn reserve_report(&mut self, ledger: &mut Ledger) -> Option<Reservation> {
        self.step(ledger, Ledger::reserve_report, request)
    }

    /// As [`Ledger::settle`].
    pub fn settle(
        &mut self,
        ledger: &mut Ledger,
        turn: Reservation,
        usage: Option<Usage>,
        reply: &str,
    ) -> Spend {
        let (input, usage) = (turn.input(), usage.filter(|usage| usage.input.0 > 0));
        self.charge(ledger, input.0, usage, |ledger| _ = ledger.settle(turn, usage, reply))
    }

    /// As [`Ledger::forfeit`].
    pub fn forfeit(&mut self, ledger: &mut Ledger, turn: Reservation) -> Spend {
        self.charge(ledger, turn.input().0, None, |ledger| _ = ledger.forfeit(turn))
    }

    /// As [`Ledger::release`].
    pub fn release(&mut self, ledger: &mut Ledger, turn: Reservation) {
        ledger.release(turn);
        self.prepare(ledger, Next::Idle);
    }

    /// As [`Ledger::admit_with`]. The results are cut and saved outside the run's lock.
    pub fn admit<R: Admit>(&mut self, ledger: &mut Ledger, results: Vec<(R, Activity)>) -> Vec<R::Admitted> {
        self.prepare(ledger, Next::Results(results.iter().map(|(result, _)| result.wanted()).sum()));
        ledger.admit_with(results)
    }

    /// Charges what the ledger has spent, brings its share up to date, and holds what `next` may take.
    pub fn prepare(&mut self, ledger: &mut Ledger, next: Next<'static>) {
        self.step(ledger, |_| (), move |()| next);
    }

    /// Runs `act` on the ledger with its share up to date, and holds what follows, in one transaction. It may be tried on
    /// copies first. This is the way to [`Ledger::spawn`].
    pub fn step<T>(
        &mut self,
        ledger: &mut Ledger,
        mut act: impl FnMut(&mut Ledger) -> T,
        next: impl Fn(&T) -> Next<'_>,
    ) -> T {
        self.unused = None;
        if self.process != std::process::id() {
            self.held = Held::NOTHING;
        }
        let (terms, lease, mut held) = (self.terms.clone(), self.run.lease, self.held);
        let stepped = self.with_run(|run| {
            let mut copy = ledger.clone();
            run.pool.draw(&terms, &mut copy).map_err(|error| AccountsError::refused("this run", error))?;
            let value = act(&mut copy);
            let new = run.pool.hold(&terms, &copy, next(&value), lease);
            held = if new < held { new } else { held };
            Ok((copy, value, new))
        });
        if let Some((copy, value, new)) = stepped {
            (*ledger, self.held) = (copy, new);
            return value;
        }
        self.held = held;
        ledger.keep_to(held);
        act(ledger)
    }

    /// Charges what the ledger has spent, and gives back the rest of its hold. Returns whether the accounts know of it.
    /// The ledger then allows no further request.
    pub fn leave(&mut self, ledger: &mut Ledger) -> bool {
        self.leave_with(ledger, None)
    }

    /// The same, while a request is `open`. It is charged all that it may have cost.
    pub fn leave_with(&mut self, ledger: &mut Ledger, open: Option<Reservation>) -> bool {
        if self.heartbeat.is_none() {
            return self.outage.is_none();
        }
        open.map(|turn| ledger.write_off(turn));
        // The last word is worth a full wait, whatever failed before.
        self.outage = None;
        let name = self.terms.name.clone();
        let left = self.with_run(|run| {
            run.pool.leave(&name, ledger);
            Ok(())
        });
        (self.heartbeat, self.held) = (None, Held::NOTHING);
        ledger.keep_to(self.held);
        left.is_some()
    }

    fn charge(
        &mut self,
        ledger: &mut Ledger,
        input: u64,
        usage: Option<Usage>,
        act: impl FnOnce(&mut Ledger),
    ) -> Spend {
        let spent =
            |ledger: &Ledger| Spend { tokens: ledger.spent(), usd: ledger.cost().unwrap_or_default() };
        let before = spent(ledger);
        act(ledger);
        let charged = spent(ledger) - before;
        let ours = Usage::new(input, charged.tokens.0.saturating_sub(input));
        self.journal.log(&Charge { usage: usage.unwrap_or(ours), estimated: usage.is_none(), charged });
        self.prepare(ledger, Next::Idle);
        charged
    }

    /// Gives nothing if the accounts cannot be used.
    fn with_run<T>(&mut self, mut work: impl FnMut(&mut Run) -> Result<T, AccountsError>) -> Option<T> {
        let has_just_failed = self.outage.as_ref().is_some_and(|(at, _)| at.elapsed() < PATIENCE / 2);
        if self.heartbeat.is_none() || has_just_failed || self.process != std::process::id() {
            return None;
        }
        let began = Instant::now();
        loop {
            match self.journal.update(&self.run, &mut work) {
                Ok(value) => {
                    self.outage = None;
                    return Some(value);
                }
                Err(error) if error.may_pass() && self.outage.is_none() && began.elapsed() < PATIENCE => {
                    sleep(PAUSE)
                }
                Err(error) => {
                    tracing::warn!(%error, "an agent goes on within what it holds");
                    self.outage = Some((Instant::now(), error));
                    return None;
                }
            }
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(mut ledger) = self.unused.take() {
            self.leave(&mut ledger);
        }
    }
}

fn request(turn: &Option<Reservation>) -> Next<'_> {
    turn.as_ref().map_or(Next::Idle, Next::Request)
}
