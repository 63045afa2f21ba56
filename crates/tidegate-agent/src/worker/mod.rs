//! One worker's loop: reserve, ask, settle, call, admit.

mod calls;
mod config;
mod requests;
mod results;
mod spawn;

use futures_util::future::BoxFuture;
use tidegate::{Ledger, Setting};
use tidegate_protocols::{Finish, Reply};

pub(crate) use config::{Rights, WorkerConfig};
use results::Unadmitted;

use crate::history::{Fold, History};
use crate::outcome::{ActivityLog, Stop};
use crate::tree::Tree;
use crate::{Event, Outcome, Status};

/// How many replies in a row may bring neither a call nor a whole answer.
const FRUITLESS_REPLIES: usize = 3;

pub(crate) struct Worker<'a> {
    tree: &'a Tree<'a>,
    config: WorkerConfig,
    ledger: Ledger,
    history: History,
    activity: ActivityLog,
    /// Working turns taken.
    steps: usize,
    /// Requests that failed, and replies that were fruitless, since the last that was not.
    failures: usize,
    fruitless: usize,
    spawned: usize,
}

/// What a worker leaves to its parent.
pub(crate) struct Ended {
    pub outcome: Outcome,
    ledger: Ledger,
    activity: ActivityLog,
}

impl<'a> Worker<'a> {
    pub fn new(tree: &'a Tree<'a>, config: WorkerConfig, ledger: Ledger, task: &str) -> Self {
        tree.tell(&config.name, Event::Started { task: tree.brief(task, 200), budget: ledger.budget() });
        let history = History::new(tree.agent.model.api(), task);
        Self {
            tree,
            config,
            ledger,
            history,
            activity: ActivityLog::default(),
            steps: 0,
            failures: 0,
            fruitless: 0,
            spawned: 0,
        }
    }

    /// Boxed, since a worker runs its children.
    pub fn run(mut self) -> BoxFuture<'a, Ended> {
        Box::pin(async move {
            let (Stop { status, reason }, report) = self.work().await;
            let Self { tree, config, ledger, activity, .. } = self;
            config.close().await;
            let name = config.name;
            tracing::debug!(worker = name, %status, spent = ledger.spent().0, "a worker ended");
            tree.claims().release(&name);
            let report = tree.agent.model.redact(&report.unwrap_or_else(|| activity.report(&reason)));
            tree.tell(&name, Event::Ended { status, reason: reason.clone(), report: report.clone() });
            let files_changed = activity.files.iter().cloned().collect();
            let outcome = Outcome { status, reason, report, tokens_spent: ledger.spent(), files_changed };
            Ended { outcome, ledger, activity }
        })
    }

    /// Returns why it stopped, and the model's report if there is one.
    async fn work(&mut self) -> (Stop, Option<String>) {
        let mut stop = None;
        loop {
            if self.tree.cancelled.is_cancelled() {
                return (Stop::new(Status::Cancelled, "the run was cancelled"), None);
            }
            // A fold breaks the provider's cache, so it must be worth it.
            if self.ledger.crowded() && self.history.foldable(Fold::Old).0 >= self.ledger.context().0 / 10 {
                self.fold(Fold::Old);
            }
            stop = stop.or_else(|| self.limit_reached());
            let turn = if stop.is_some() { self.ledger.reserve_report() } else { self.ledger.reserve() };
            let Some(turn) = turn else { return (stop.unwrap_or_else(|| self.run_out()), None) };
            if turn.report_prompt().is_some() && stop.is_none() {
                stop = Some(self.run_out());
            }

            let cut = format!(
                "Your reply was cut at {} tokens, and this part was lost. {SHORTER}",
                turn.max_reply()
            );
            let reply = match (self.request(turn).await, &stop) {
                (Ok(Some(reply)), _) => reply,
                (Ok(None), _) => continue,
                (Err(cause), None) => return (Stop::new(Status::Failed, cause), None),
                (Err(cause), Some(Stop { status, reason })) => {
                    return (Stop::new(*status, format!("{reason}; then {cause}")), None);
                }
            };
            if !reply.text.is_empty() {
                self.activity.last_words = self.tree.agent.model.redact(&reply.text);
            }
            if let Some(stop) = stop {
                return (stop, report_in(reply));
            }
            self.steps += 1;
            match reply.finish {
                Finish::Refused(reason) => {
                    let reason = format!("the provider refused to answer ({})", self.tree.brief(&reason, 60));
                    return (Stop::new(Status::Failed, reason), None);
                }
                _ if !reply.calls.is_empty() => {
                    self.fruitless = 0;
                    let unreadable = if matches!(reply.finish, Finish::Cut | Finish::WindowFull) {
                        &cut
                    } else {
                        NOT_AN_OBJECT
                    };
                    let answers = self.answer(&reply.calls, unreadable).await;
                    let results = self.admit(&reply.calls, answers);
                    self.history.push(reply.echo, reply.calls, results);
                }
                Finish::Whole if !reply.text.is_empty() => {
                    return (Stop::new(Status::Completed, "the model finished"), Some(reply.text));
                }
                _ => {
                    self.fruitless += 1;
                    // It is admitted like a result, so that a warning can ride on it.
                    let remark = self.say(match reply.finish {
                        Finish::Cut | Finish::WindowFull => &cut,
                        Finish::Paused => PAUSED,
                        Finish::Broken => BROKEN,
                        _ => EMPTY,
                    });
                    let remark = self.admit(&[], vec![remark]).remove(0).0;
                    self.history.push_remark(&reply.text, remark);
                }
            }
        }
    }

    fn limit_reached(&self) -> Option<Stop> {
        let limits = self.config.gate.limits();
        if self.tree.over.is_cancelled() {
            Some(Stop::new(Status::Timeout, format!("max_time of {} has passed", limits.max_time.write())))
        } else if limits.max_steps.is_some_and(|most| self.steps >= most) {
            Some(Stop::new(Status::StepLimit, format!("max_steps of {} was reached", self.steps)))
        } else {
            let reason = || format!("{} replies in a row were empty or cut off", self.fruitless);
            (self.fruitless >= FRUITLESS_REPLIES).then(|| Stop::new(Status::Failed, reason()))
        }
    }

    fn run_out(&self) -> Stop {
        match self.ledger.budget().filter(|_| self.ledger.exhausted()) {
            Some(budget) => Stop::new(
                Status::BudgetExhausted,
                format!("the budget of {budget} tokens affords no more work"),
            ),
            None => {
                Stop::new(Status::Failed, "the context window is full, and too little of it can be folded")
            }
        }
    }

    /// Returns whether there was anything to fold.
    fn fold(&mut self, fold: Fold) -> bool {
        let (results, freed) = self.history.fold(fold, &self.config.gate);
        if results.is_empty() {
            return false;
        }
        self.ledger.remove(freed);
        self.tell(Event::Folded { results, freed });
        true
    }

    /// The runtime's own answer, in place of a tool's.
    fn say(&self, text: &str) -> Unadmitted {
        Unadmitted { is_error: true, ..Unadmitted::new(self.config.gate.capture(text)) }
    }

    fn tell(&self, event: Event) {
        self.tree.tell(&self.config.name, event);
    }
}

const SHORTER: &str = "Say less, or do it in smaller steps.";
const EMPTY: &str = "Your reply was empty. Call a tool, or give your report.";
const PAUSED: &str = "Go on: call a tool, or give your report.";
const BROKEN: &str = "Your reply broke off, and any tool call in it was lost. Try again.";
const NOT_AN_OBJECT: &str = "Not run: the arguments were not a JSON object.";

/// A model that still calls tools on its last turn has not reported, whatever it says beside them.
fn report_in(reply: Reply) -> Option<String> {
    match reply.finish {
        _ if reply.text.is_empty() || !reply.calls.is_empty() => None,
        Finish::Whole => Some(reply.text),
        Finish::Cut | Finish::WindowFull => {
            Some(reply.text + "\n[tidegate: the report ends here, at the bound on its length]")
        }
        _ => None,
    }
}
