//! A turn's results on their way into the history.

use super::folding::Outlook;
use super::pacing::Incoming;
use super::plan::{LAST_TURNS, Limit, TURN_RESULTS};
use super::{Activity, FRAMING, Ledger, Warning, notice};
use crate::{Limits, Tokens, fair_shares};

/// A result of which only the notice and an exit code are left, and the answer to a call that is not run.
const NOTICE: Tokens = Tokens(42);
pub(super) const REFUSAL: Tokens = Tokens(5);
/// The most that the ledger's own lines add to a turn.
const NOTES: Tokens = Tokens(150);
/// The calls of a working turn that are run however little is left.
const ALWAYS_RUN: usize = 4;

/// A result that can still be rendered at any size, so that the ledger can choose one.
pub trait Admit {
    /// The result as it enters the history.
    type Admitted;

    /// What it would take with no budget in the way, notes included.
    fn wanted(&self) -> Tokens;
    /// Adds a line that rides on the result, inside its cap.
    fn note(&mut self, note: &str);
    /// Renders it within `allowance`, and says what it took. A tiny allowance may be passed by as much as
    /// the notes and the shortest truthful notice need.
    fn admit(self, allowance: Tokens) -> (Self::Admitted, Tokens);
    /// What the call behind it did, if that is known.
    fn activity(&self) -> Activity {
        Activity::Other
    }
    /// Adds a warning, as a note.
    fn warn(&mut self, warning: &Warning) {
        self.note(&warning.to_string());
    }
    /// Called before all else. From now on, if the tool's own text imitates a note of the ledger's, it is to say so.
    fn expose_imitations(&mut self) {}
}

impl Ledger {
    /// How many of the `asked` calls of a settled reply to run. That is all of them, unless their notices alone
    /// would pass `max_turn_tokens` or take a turn that is owed. Answer the others with a word or two, and admit
    /// those like any result.
    pub fn affordable_calls(&self, asked: usize) -> usize {
        let refusals = Tokens((REFUSAL + FRAMING).0 * asked as u64);
        let (start, each) =
            (self.outlook().folded(0).never_folding(), self.scaled(refusals).max(TURN_RESULTS));
        let plans =
            self.meters.iter().map(|meter| meter.plan_with(start, meter.owed.unwrap_or(LAST_TURNS), each));
        let room = plans
            .map(|plan| self.unscaled(plan.room_for_results()))
            .fold(self.limits.max_turn_tokens, Tokens::min);
        // The warning, and the reason for the refusals, have to fit too.
        let spare = room - refusals - NOTES;
        let fitting = usize::try_from(spare.0 / (NOTICE - REFUSAL).0).unwrap_or(usize::MAX);
        asked.min(fitting.max(ALWAYS_RUN))
    }

    /// Renders one turn's results, in order, at sizes that the turn, the budget and the window allow. A warning that
    /// is due rides on the largest, and so does word of a lower bound on the next reply.
    pub fn admit<R: Admit>(&mut self, results: impl IntoIterator<Item = R>) -> Vec<R::Admitted> {
        self.admit_with(results.into_iter().map(|result| {
            let activity = result.activity();
            (result, activity)
        }))
    }

    /// As [`Ledger::admit`], given what each call did. An agent that keeps reading one thing is told the cost.
    pub fn admit_with<R: Admit>(
        &mut self,
        results: impl IntoIterator<Item = (R, Activity)>,
    ) -> Vec<R::Admitted> {
        let (mut results, activities): (Vec<R>, Vec<Activity>) = results.into_iter().unzip();
        results.iter_mut().for_each(Admit::expose_imitations);
        let mut wanted = self.sizes_to_ask_for(&results, &activities);
        let Some(largest) = (0..wanted.len()).max_by_key(|&at| wanted[at]) else { return Vec::new() };
        let framing = Tokens(FRAMING.0 * wanted.len() as u64);
        let growth = (wanted.iter().copied().sum::<Tokens>() + framing).min(self.limits.max_turn_tokens);
        let (room, warning) = self.pace(growth, wanted.len());

        let hint = if self.warned() { None } else { self.reads.hint(&activities) };
        let next = self.next_request((growth + NOTES).min(room), &wanted);
        let warning = warning.map(|warning| self.with_turn_cost(warning, next.history));
        self.planned_reply = self.longest_reply(next);
        let bound = self.planned_reply.and_then(|bound| self.tell_bound(bound));
        let carrier = hint.as_ref().map_or(largest, |(at, _)| *at);
        // The warning comes first, since under a very low cap the last note is clipped.
        warning.inspect(|warning| results[carrier].warn(warning));
        let mut notes = Tokens(0);
        for note in hint.map(|(_, hint)| hint).into_iter().chain(bound.map(notice::reply_bound)) {
            results[carrier].note(&note);
            notes += self.limits.tokenizer.count(&note);
        }
        let warned = warning.map_or(Tokens(0), |warning| self.limits.tokenizer.count(&warning.to_string()));
        // However many share the turn, the carrier has room for its notes.
        let mut kept = Tokens(0);
        if notes + warned > Tokens(0) {
            let whole = results[carrier].wanted().min(wanted[carrier] + notes + warned + FRAMING);
            kept = whole.min((notes + warned + NOTICE).max(Limits::MIN_OUTPUT_TOKENS));
            wanted[carrier] = whole - kept;
        }
        let wanted: Vec<u64> = wanted.iter().map(|tokens| tokens.0).collect();
        let mut allowances = fair_shares(&wanted, (room - framing - kept).0);
        allowances[carrier] += kept.0;

        let (mut total, mut foldable) = (framing, Tokens(0));
        let sized = results.into_iter().zip(allowances).zip(activities).enumerate();
        let admitted = sized.map(|(at, ((result, allowance), activity))| {
            let (admitted, tokens) = result.admit(Tokens(allowance));
            total += tokens;
            foldable += self.freed_by_folding(tokens, if at == carrier { warned } else { Tokens(0) });
            self.reads.record(activity, tokens);
            admitted
        });
        let admitted = admitted.collect();
        self.grow(total);
        self.foldable = self.foldable.with_turn(foldable);
        admitted
    }

    /// What each result wants, but no more than a budget should give to a failed command.
    fn sizes_to_ask_for(&self, results: &[impl Admit], activities: &[Activity]) -> Vec<Tokens> {
        let rooms = self.meters.iter().map(|meter| meter.room_for_failure(self.outlook(), self.trend));
        let for_failure = rooms.min().map_or(Tokens(u64::MAX), |room| self.unscaled(room));
        let size = |(result, activity): (&_, &Activity)| match activity {
            Activity::Failed => for_failure.min(Admit::wanted(result)),
            _ => Admit::wanted(result),
        };
        results.iter().zip(activities).map(size).collect()
    }

    /// The room for so many `results`, which would add `growth` to the history, and the warning that is due.
    fn pace(&mut self, growth: Tokens, results: usize) -> (Tokens, Option<Warning>) {
        let turn = Incoming {
            outlook: self.outlook().with_turn(Tokens(0), Tokens(0)),
            trend: self.trend,
            folds: self.stub.is_some(),
            wanted: self.scaled(growth),
            least: self.scaled(Tokens((NOTICE + FRAMING).0 * results as u64)),
            warn_at: self.limits.warn_at,
        };
        let (mut room, mut warning) = (Tokens(u64::MAX), None);
        for meter in &mut self.meters {
            // A model that makes many calls in one turn will do so in the next.
            meter.expect_results(turn.least);
            let (allowed, due) = meter.pace(&turn);
            room = room.min(allowed);
            warning = warning.into_iter().chain(due).reduce(Warning::more_pressing);
        }
        (self.unscaled(room).min(self.limits.max_turn_tokens), warning)
    }

    /// How things will stand at the next request, after any fold, if results that want so much add at most `growth`.
    fn next_request(&self, growth: Tokens, wanted: &[Tokens]) -> Outlook {
        let lasting: Tokens =
            wanted.iter().map(|&size| size - self.freed_by_folding(size, Tokens(0)) + FRAMING).sum();
        let foldable = if self.stub.is_some() { self.surely(growth - lasting - NOTES) } else { Tokens(0) };
        let after = self.outlook().with_turn(self.scaled(growth), foldable);
        self.choose_fold(after, Tokens(0)).map_or(after, |fold| after.folded(fold.spared))
    }

    fn with_turn_cost(&self, warning: Warning, history: Tokens) -> Warning {
        match self.meters[0].limit {
            Limit::Budget(budget, rates) if warning.is_of_budget() => {
                warning.costing(budget.with_units(self.trend.turn_cost(rates, history)))
            }
            _ => warning,
        }
    }
}
