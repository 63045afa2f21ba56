//! A turn's results on their way through the ledger.

use tidegate::tools::Effect;
use tidegate::{Activity, Admit, Bounded, Pending, Tokens, Warning};
use tidegate_accounts::Next;
use tidegate_protocols::Call;

use super::Worker;
use crate::history::Shown;
use crate::transcript::Entry;
use crate::{Cut, Event};

/// A result that has not been admitted yet.
pub(super) struct Unadmitted {
    pub pending: Pending,
    pub activity: Activity,
    pub is_error: bool,
    /// Nothing for a remark of the runtime's.
    pub origin: Option<Origin>,
}

/// The call that a result answers.
pub(super) struct Origin {
    pub tool: String,
    /// The tool and what it was called on, for people.
    pub shown: String,
    /// The same for calls that are the same.
    pub identity: String,
    /// Its tool cannot say what it changes.
    pub may_change: bool,
    /// It was not turned away for lack of room.
    pub was_tried: bool,
}

impl Unadmitted {
    pub fn new(pending: Pending) -> Self {
        Self { pending, activity: Activity::Other, is_error: false, origin: None }
    }

    pub fn of_check(self, command: &str) -> Self {
        let (tool, shown) = ("check".to_owned(), format!("check {command}"));
        Self {
            origin: Some(Origin { tool, shown, identity: String::new(), may_change: false, was_tried: true }),
            ..self
        }
    }
}

/// Keeps the ledger's notes for the log and for a fold. They are not looked for in the text, where a tool could put one.
struct Noted {
    answer: Unadmitted,
    notes: Vec<String>,
    budget_warning: Option<String>,
}

struct Admitted {
    result: Bounded,
    is_error: bool,
    origin: Option<Origin>,
    notes: Vec<String>,
    budget_warning: Option<String>,
}

impl Admit for Noted {
    type Admitted = Admitted;

    fn wanted(&self) -> Tokens {
        self.answer.pending.wanted()
    }

    fn note(&mut self, note: &str) {
        self.answer.pending.note(note);
        self.notes.push(note.to_owned());
    }

    fn warn(&mut self, warning: &Warning) {
        self.note(&warning.to_string());
        self.budget_warning = warning.is_of_budget().then(|| warning.to_string());
    }

    fn expose_imitations(&mut self) {
        self.answer.pending.expose_imitations();
    }

    fn activity(&self) -> Activity {
        self.answer.activity.clone()
    }

    fn admit(self, allowance: Tokens) -> (Admitted, Tokens) {
        let Self { answer: Unadmitted { pending, is_error, origin, .. }, notes, budget_warning } = self;
        let (result, tokens) = pending.admit(allowance);
        (Admitted { result, is_error, origin, notes, budget_warning }, tokens)
    }
}

impl Worker<'_> {
    /// Admits the answers to the last reply, and adds them to the history.
    pub(super) async fn admit(&mut self, mut answers: Vec<Unadmitted>) {
        let mut all_notes = self.repeats.review(&mut answers);
        if self.seat.is_some() {
            self.prepare(Next::Results(answers.iter().map(|answer| answer.pending.wanted()).sum())).await;
        }
        let answers =
            answers.into_iter().map(|answer| Noted { answer, notes: Vec::new(), budget_warning: None });
        let mut results = Vec::new();
        for Admitted { result, is_error, origin, notes, budget_warning } in self.ledger.admit(answers) {
            let logged_as = origin.map(|origin| self.log_result(origin, &result));
            results.push(Shown::new(result, is_error, budget_warning, logged_as));
            all_notes.extend(notes);
        }
        let (warned, context) = (self.ledger.warned(), self.ledger.context().0);
        tracing::debug!(
            worker = self.config.name,
            results = results.len(),
            context,
            warned,
            "results are admitted"
        );
        self.enter(Entry::Results { results });
        all_notes.into_iter().for_each(|text| self.tell(Event::Notice { text, warned }));
    }

    /// Returns its number in the log.
    fn log_result(&mut self, Origin { tool, shown: call, .. }: Origin, result: &Bounded) -> usize {
        let ids: Vec<String> =
            result.cuts().iter().filter_map(|cut| cut.saved.id()).map(Into::into).collect();
        ids.iter().for_each(|id| self.activity.saved.push(format!("recall {id}: {call}")));
        let total_bytes = result.cuts().iter().map(|cut| cut.total_bytes).reduce(|one, other| one + other);
        let cut = result.truncated().then_some(Cut { total_bytes, ids });
        self.tell(Event::Result { tool, call, tokens: result.tokens(), cut });
        self.logged_results += 1;
        self.logged_results - 1
    }

    pub(super) fn origin(&self, call: &Call, was_tried: bool) -> Origin {
        let mut arguments = call.arguments.clone().unwrap_or_default();
        let effect = self.config.tools.effect(&call.tool, &arguments);
        arguments.sort_all_objects();
        Origin {
            tool: self.tree.brief(&call.tool, 40),
            shown: self.describe(call),
            identity: format!("{} {arguments}", call.tool),
            may_change: !matches!(effect, Effect::Reads(_) | Effect::Writes(_)),
            was_tried,
        }
    }

    /// The tool and what it was called on.
    pub(super) fn describe(&self, call: &Call) -> String {
        let subject =
            call.arguments.as_ref().map(|arguments| self.config.tools.subject(&call.tool, arguments));
        self.tree.brief(&format!("{} {}", call.tool, subject.unwrap_or_default()), 160)
    }

    /// The runtime's own answer to a call that it does not run.
    pub(super) fn refuse(&self, text: &str) -> Unadmitted {
        Unadmitted { is_error: true, ..Unadmitted::new(self.config.gate.capture(text)) }
    }
}
