//! What follows from a reply: its calls are run, or the work is done, or the model is asked to go on.

use tidegate::Tokens;
use tidegate_protocols::{Finish, Reply};

use super::{Ending, Unadmitted, Worker};
use crate::Status;
use crate::outcome::Stop;
use crate::transcript::Entry;

const EMPTY: &str = "Your reply was empty. Call a tool, or give your report.";
const PAUSED: &str = "Go on: call a tool, or give your report.";
const BROKEN: &str = "Your reply broke off, and any tool call in it was lost. Try again.";
const NOT_AN_OBJECT: &str = "Not run: the arguments were not a JSON object.";
const REPORT_CUT: &str = "\n[tidegate: the report is cut here, at the bound on its length]";

/// A reply that has been charged.
pub(super) struct Answer {
    pub reply: Reply,
    /// The bound that it was held to.
    pub bound: Tokens,
    /// What it adds to the history.
    pub tokens: Tokens,
}

fn is_cut(finish: &Finish) -> bool {
    matches!(finish, Finish::Cut | Finish::WindowFull)
}

impl Worker<'_> {
    /// Acts on the reply of a working turn.
    pub(super) async fn take_turn(&mut self, answer: Answer) -> Option<Ending> {
        let Answer { reply: Reply { text, calls, echo, finish, .. }, bound, tokens } = answer;
        self.steps += 1;
        let whole_text = std::mem::take(&mut self.unfinished_text) + &text;
        let (is_empty, echo) = (text.is_empty(), if calls.is_empty() { Vec::new() } else { echo });
        self.enter(Entry::Reply { text, calls: calls.clone(), echo, tokens });

        let cut = |what| format!("Your reply was cut at {bound} tokens, and {what}");
        let lost = || cut("this part was lost. Say less, or do it in smaller steps.");
        if !calls.is_empty() {
            self.fruitless = 0;
            let unreadable = if is_cut(&finish) { lost() } else { NOT_AN_OBJECT.to_owned() };
            let answers = self.answer(&calls, &unreadable).await;
            self.admit(answers).await;
            return None;
        }
        let remark = match finish {
            Finish::Refused(reason) => {
                let reason = format!("the provider refused to answer ({})", self.tree.brief(&reason, 60));
                return Some((Stop::new(Status::Failed, reason), None));
            }
            // After a cut, an empty reply says that there was no more.
            Finish::Whole if !whole_text.is_empty() => {
                self.fruitless = 0;
                return self.check().await.map(|stop| (stop, Some(whole_text)));
            }
            Finish::Whole => EMPTY.to_owned(),
            Finish::Paused => PAUSED.to_owned(),
            _ if is_cut(&finish) => {
                self.unfinished_text = whole_text;
                let go_on = "any tool call in it was lost. Go on from where it stopped, in smaller steps.";
                if is_empty { lost() } else { cut(go_on) }
            }
            _ => BROKEN.to_owned(),
        };
        self.fruitless += 1;
        // It is admitted like a result, so that a warning can ride on it.
        self.admit(vec![Unadmitted::new(self.config.gate.capture(remark))]).await;
        None
    }

    /// The report in the reply of the last turn. A model that still calls tools has not reported, whatever it says.
    pub(super) fn take_report(&mut self, Answer { reply, tokens, .. }: Answer) -> Option<String> {
        let begun = std::mem::take(&mut self.unfinished_text);
        // The model was asked anew, and may have gone on or begun again.
        let pieces = [begun.as_str(), if begun.is_empty() { "" } else { "\n" }, &reply.text].concat();
        let report = match reply.finish {
            _ if reply.text.is_empty() || !reply.calls.is_empty() => None,
            Finish::Whole => Some(pieces),
            Finish::Cut | Finish::WindowFull => Some(pieces + REPORT_CUT),
            _ => None,
        };
        self.enter(Entry::Reply { text: reply.text, calls: Vec::new(), echo: Vec::new(), tokens });
        report
    }
}
