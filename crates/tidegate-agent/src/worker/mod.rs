//! One worker's loop: fold, reserve, ask, settle, call, admit.

mod calls;
mod check;
mod config;
mod repeats;
mod replies;
mod requests;
mod results;
mod shared;
mod spawn;

use futures_util::future::BoxFuture;
use tidegate::{Amount, Fold, Ledger, Reservation, Setting, Spend};
use tidegate_accounts::Next;

pub(crate) use config::{Rights, WorkerConfig};
use repeats::Repeats;
use results::Unadmitted;
pub(crate) use shared::Seat;

use crate::history::History;
use crate::outcome::{ActivityLog, Stop};
use crate::transcript::{Entry, Progress};
use crate::tree::Tree;
use crate::{Event, Outcome, Status};

/// The name of the worker that is given the task. Its children are `1.1`, `1.2` and so on.
pub(crate) const FIRST_WORKER: &str = "1";
/// How many replies in a row may bring neither a call nor a whole answer.
const FRUITLESS_REPLIES: usize = 3;

pub(crate) struct Worker<'a> {
    tree: &'a Tree<'a>,
    config: WorkerConfig,
    ledger: Ledger,
    /// Its place in a shared run, unless its budget is its own or a loan.
    seat: Option<Seat>,
    /// What descendants with seats of their own have spent, which is not in its ledger.
    spent_apart: Spend,
    history: History,
    activity: ActivityLog,
    repeats: Repeats,
    /// Working turns taken.
    steps: usize,
    /// Requests that have failed since the last that did not.
    failures: usize,
    /// Replies in a row that were fruitless.
    fruitless: usize,
    /// The text of the latest replies, if each was cut before it ended. The next one goes on with it.
    unfinished_text: String,
    /// Children started.
    spawned: usize,
    /// Results in the event log.
    logged_results: usize,
    /// Whether the check passed when it last ran.
    check_passed: Option<bool>,
}

/// Why a worker stopped, and the model's report if there is one.
type Ending = (Stop, Option<String>);

/// What a worker leaves to its parent.
pub(crate) struct Ended {
    pub outcome: Outcome,
    /// Nothing if it had a seat, and so no loan.
    loan: Option<Ledger>,
    spend: Spend,
    activity: ActivityLog,
}

impl<'a> Worker<'a> {
    /// `first_entries` give it its task, or take up its `progress`.
    pub fn new(
        tree: &'a Tree<'a>,
        config: WorkerConfig,
        (ledger, seat): (Ledger, Option<Seat>),
        progress: Progress,
        first_entries: Vec<Entry>,
    ) -> Self {
        let briefing = Entry::Briefing(config.briefing(tree.agent));
        let mut worker = Self {
            tree,
            config,
            ledger,
            seat,
            spent_apart: Spend::default(),
            history: progress.history,
            activity: ActivityLog { files: progress.files, ..ActivityLog::default() },
            repeats: Repeats::default(),
            steps: 0,
            failures: 0,
            fruitless: 0,
            unfinished_text: String::new(),
            spawned: progress.spawned,
            logged_results: 0,
            check_passed: None,
        };
        [briefing].into_iter().chain(first_entries).for_each(|entry| worker.enter(entry));
        let (task, budget) =
            (tree.brief(worker.history.task().unwrap_or_default(), 200), worker.ledger.allowed());
        worker.tell(Event::Started {
            task,
            budget: worker.ledger.budget(),
            budget_usd: budget.and_then(Amount::usd),
        });
        worker
    }

    /// Boxed, since a worker runs its children.
    pub fn run(mut self) -> BoxFuture<'a, Ended> {
        Box::pin(async move {
            let ending = self.work().await;
            self.config.close().await;
            self.tree.claims().release(&self.config.name);
            let outcome = self.outcome(ending);
            let Outcome { status, reason, report, .. } = outcome.clone();
            tracing::debug!(worker = self.config.name, %status, spent = outcome.tokens_spent.0, "a worker ended");
            self.enter(Entry::Ended { status, reason: reason.clone(), report: report.clone() });
            self.tell(Event::Ended { status, reason, report });
            self.leave().await;
            let (spend, loan) = (self.spend(), self.seat.is_none().then_some(self.ledger));
            Ended { outcome, loan, spend, activity: self.activity }
        })
    }

    async fn work(&mut self) -> Ending {
        let mut stop = None;
        loop {
            if self.tree.cancelled.is_cancelled() {
                return (Stop::new(Status::Cancelled, "the run was cancelled"), None);
            }
            stop = stop.or_else(|| self.limit_reached());
            let Some(turn) = self.reserve(stop.is_some()).await else {
                return (stop.unwrap_or_else(|| self.run_out()), None);
            };
            if turn.report_prompt().is_some() && stop.is_none() {
                stop = Some(self.run_out());
            }
            let answered = self.request(turn).await;
            self.prepare(Next::Idle).await;
            match (answered, stop.clone()) {
                (Ok(None), _) => (),
                (Ok(Some(answer)), Some(stop)) => return (stop, self.take_report(answer)),
                (Ok(Some(answer)), None) => {
                    if let Some(ending) = self.take_turn(answer).await {
                        return ending;
                    }
                }
                (Err(cause), None) => return (Stop::new(Status::Failed, cause), None),
                (Err(cause), Some(Stop { status, reason })) => {
                    return (Stop::new(status, format!("{reason}; then {cause}")), None);
                }
            }
        }
    }

    async fn reserve(&mut self, for_report: bool) -> Option<Reservation> {
        let due = if for_report { self.ledger.fold_due_for_report() } else { self.ledger.fold_due() };
        due.map(|fold| self.fold(fold));
        let turn = self.reserve_turn(for_report).await?;
        match turn.notice().filter(|_| turn.report_prompt().is_none()) {
            Some(text) if self.history.has_turns() => self.enter(Entry::User { text }),
            Some(text) => self.enter(Entry::SystemNote { text }),
            None => (),
        }
        Some(turn)
    }

    fn limit_reached(&self) -> Option<Stop> {
        let limits = self.config.gate.limits();
        if self.tree.over.is_cancelled() {
            Some(Stop::new(Status::Timeout, format!("max_time of {} has passed", limits.max_time.write())))
        } else if limits.max_steps.is_some_and(|most| self.steps >= most) {
            Some(Stop::new(Status::StepLimit, format!("max_steps of {} was reached", self.steps)))
        } else if self.fruitless >= FRUITLESS_REPLIES {
            Some(Stop::new(
                Status::Failed,
                format!("{} replies in a row were empty or cut off", self.fruitless),
            ))
        } else {
            self.repeats.stuck().map(|reason| Stop::new(Status::Failed, reason))
        }
    }

    fn run_out(&self) -> Stop {
        match self.ledger.allowed().filter(|_| self.ledger.exhausted() || !self.ledger.crowded()) {
            Some(budget) => {
                let reason = match self.seat.as_ref().map(|seat| &seat.outage) {
                    None => format!("the budget of {budget} affords no more work"),
                    Some(None) => format!("its share of the run's budget of {budget} affords no more work"),
                    Some(Some(outage)) => format!("what it held of the run's budget is spent, and {outage}"),
                };
                Stop::new(Status::BudgetExhausted, reason)
            }
            None => {
                Stop::new(Status::Failed, "the context window is full, and too little of it can be folded")
            }
        }
    }

    fn outcome(&self, (Stop { status, mut reason }, report): Ending) -> Outcome {
        let model = &self.tree.agent.model;
        if self.check_passed == Some(false) {
            reason += "; the check failed when it last ran";
        }
        let last_words = self.history.words().next_back().unwrap_or_default();
        let report = report.unwrap_or_else(|| self.activity.report(&reason, &model.redact(last_words)));
        // A report may only point at what was said before it.
        let has_more = self.history.words().any(|words| !report.contains(words));
        let saved =
            has_more.then(|| self.config.gate.save(Vec::from_iter(self.history.words()).join("\n\n")));
        Outcome {
            status,
            reason,
            report: model.redact(&report),
            tokens_spent: self.spend().tokens,
            cost_usd: self.ledger.cost().map(|_| self.spend().usd),
            files_changed: self.activity.files.iter().cloned().collect(),
            check_passed: self.check_passed,
            earlier_words: saved.and_then(|saved| saved.id().map(str::to_owned)),
        }
    }

    /// Returns whether there was anything to fold.
    fn fold(&mut self, fold: Fold) -> bool {
        let batch = self.history.batch(fold, &self.config.gate);
        if batch.stubs.is_empty() {
            return false;
        }
        tracing::debug!(
            worker = self.config.name,
            spared = fold.spared,
            freed = batch.freed.0,
            "old results are folded"
        );
        self.ledger.folded(fold, batch.freed);
        self.enter(Entry::Folded { stubs: batch.stubs });
        self.tell(Event::Folded { results: batch.logged, freed: batch.freed });
        true
    }

    /// Adds to the transcript, and then to the history.
    fn enter(&mut self, entry: Entry) {
        self.tree.write(&self.config.name, &entry);
        assert!(self.history.apply(entry), "every call gets exactly one result");
    }

    fn tell(&self, event: Event) {
        self.tree.tell(&self.config.name, event);
    }
}
