//! A turn's results on their way through the ledger.

use tidegate::{Activity, Admit, Bounded, Pending, Tokens};
use tidegate_protocols::Call;

use super::Worker;
use crate::{Cut, Event};

/// A result that has not been admitted yet.
pub(super) struct Unadmitted {
    pub pending: Pending,
    pub activity: Activity,
    pub is_error: bool,
}

impl Unadmitted {
    pub fn new(pending: Pending) -> Self {
        Self { pending, activity: Activity::Other, is_error: false }
    }
}

/// Keeps the ledger's note for the log. It is not looked for in the text, where a tool could have put one.
struct Noted(Pending, Option<String>);

impl Admit for Noted {
    type Admitted = (Bounded, Option<String>);

    fn wanted(&self) -> Tokens {
        Admit::wanted(&self.0)
    }

    fn note(&mut self, note: &str) {
        Admit::note(&mut self.0, note);
        self.1 = Some(note.to_owned());
    }

    fn admit(self, allowance: Tokens) -> (Self::Admitted, Tokens) {
        let (result, tokens) = self.0.admit(allowance);
        ((result, self.1), tokens)
    }
}

impl Worker<'_> {
    /// Admits `answers`, which are to `calls` as far as those go.
    pub(super) fn admit(&mut self, calls: &[Call], answers: Vec<Unadmitted>) -> Vec<(Bounded, bool)> {
        let errors: Vec<bool> = answers.iter().map(|answer| answer.is_error).collect();
        let answers = answers.into_iter().map(|answer| (Noted(answer.pending, None), answer.activity));
        let (results, notes): (Vec<_>, Vec<_>) = self.ledger.admit_with(answers).into_iter().unzip();
        for (call, result) in calls.iter().zip(&results) {
            let (tool, call) = (self.tree.brief(&call.tool, 40), self.describe(call));
            let ids: Vec<String> =
                result.cuts().iter().filter_map(|cut| cut.saved.id()).map(Into::into).collect();
            ids.iter().for_each(|id| self.activity.saved.push(format!("recall {id}: {call}")));
            let total_bytes =
                result.cuts().iter().map(|cut| cut.total_bytes).reduce(|one, other| one + other);
            let cut = result.truncated().then_some(Cut { total_bytes, ids });
            self.tell(Event::Result { tool, call, tokens: result.tokens(), cut });
        }
        notes
            .into_iter()
            .flatten()
            .for_each(|text| self.tell(Event::Notice { text, warned: self.ledger.warned() }));
        results.into_iter().zip(errors).collect()
    }

    /// The tool and the arguments that say what it was called on.
    pub(super) fn describe(&self, call: &Call) -> String {
        let subject =
            call.arguments.as_ref().map(|arguments| self.config.tools.subject(&call.tool, arguments));
        self.tree.brief(&format!("{} {}", call.tool, subject.unwrap_or_default()), 160)
    }
}
