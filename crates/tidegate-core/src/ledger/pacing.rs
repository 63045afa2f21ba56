//! What one limit allows a turn: the size of its results, the bound on its reply, and when to warn.

use super::Warning;
use super::budget::{Rates, Trend};
use super::folding::{Outlook, SPARED_TURNS};
use super::plan::{LAST_TURNS, Limit, Meter, TURN_RESULTS};
use crate::{Share, Tokens};

/// One turn's results may take so much that sending them this many times would spend all that is left. A folded result
/// is sent about five times, so it costs about a third. One that is never folded is sent until the end.
const SENDS_IF_FOLDED: f64 = 14.0;
const SENDS_IF_KEPT: f64 = 20.0;
/// One turn's results take at most a third of a window.
const WINDOW_PARTS: u64 = 3;
/// Results are not shrunk below a quarter of their share without a warning, unless a fold will soon make room again.
const QUIET_PARTS: u64 = 4;
/// Where others may join at any time, a reply in flight holds a quarter of the agent's slack, unless that is too short.
const REPLY_PARTS: u64 = 4;

/// A failed command is likely to be run again and again, and its few telling lines survive a cut. So its output is
/// sized for a run of this many turns, and later for a few more, in which each output is sent about five times.
const DEBUGGING_TURNS: u64 = 34;
const FURTHER_TURNS: u64 = 8;
const SENDS_OF_A_FAILURE: f64 = 5.0;
/// It always has room for a notice, an error and the lines around that; and a sixteenth of the history, which hardly
/// changes what a turn costs.
const LEAST_FAILURE: Tokens = Tokens(320);
const HISTORY_PARTS: u64 = 16;

/// A turn whose results are about to be sized. Sizes are in the provider's tokens.
#[derive(Clone, Copy)]
pub(super) struct Incoming {
    /// With this turn counted, but none of its results.
    pub outlook: Outlook,
    pub trend: Trend,
    pub folds: bool,
    /// What the results would take with no limit in the way, and what their notices alone would.
    pub wanted: Tokens,
    pub least: Tokens,
    pub warn_at: Share,
}

impl Meter {
    /// The bound on the reply of a working turn, if one is to be taken.
    pub fn longest_reply(&self, outlook: Outlook) -> Option<Tokens> {
        // By the time of the reply the model has seen every result, so all could then be folded.
        let start = outlook.folding_later(0);
        let is_worth_taking = self.owed != Some(0) || self.usable_plan(outlook.folding_later(1), 1).fits();
        let longest = self.plan(start, self.promised().max(1)).longest_reply();
        let modest = Tokens(longest.0 / REPLY_PARTS).max(self.long_reply).min(longest);
        (is_worth_taking && self.bare_plan(start, 1).fits())
            .then(|| if self.leaves_room { modest } else { longest }.max(super::Ledger::MIN_REPLY))
    }

    /// The most that one failed command's output should take.
    pub fn room_for_failure(&self, outlook: Outlook, trend: Trend) -> Tokens {
        let Limit::Budget(_, rates) = self.limit else { return Tokens(u64::MAX) };
        let turns = DEBUGGING_TURNS.saturating_sub(trend.requests).max(FURTHER_TURNS);
        let (resending, lasting) = (trend.resending(rates), outlook.folded(0).history);
        let spare_each_turn = self.available(outlook.used) / turns as f64 - lasting.0 as f64 * resending;
        let room = Tokens((spare_each_turn / cost_of_sends(rates, trend, SENDS_OF_A_FAILURE)) as u64);
        room.max(LEAST_FAILURE).max(Tokens(lasting.0 / HISTORY_PARTS))
    }

    /// The room for a turn's results, and the warning that they are to carry.
    pub fn pace(&mut self, turn: &Incoming) -> (Tokens, Option<Warning>) {
        let is_first = self.owed.is_none();
        if is_first && let Some(room) = self.room_without_warning(turn) {
            return (room, None);
        }
        let owed = self.owed.unwrap_or(LAST_TURNS);
        // A warned agent may have all but its newest results folded.
        let start = turn.outlook.folded(1).folding_later(1);
        let fitting = self.turns_that_fit(start.grown(TURN_RESULTS));
        let free = self.roomy_plan(start.grown(TURN_RESULTS), owed.max(1)).room_for_results();
        let before_report = self.plan(start, 0).room_for_results();
        // Half of what is free, so that later turns are not left with the least.
        let room = (TURN_RESULTS + Tokens(free.0 / 2)).min(self.share(turn)).min(before_report);

        let growth = turn.wanted.min(room);
        let turns = self.countdown(turn, growth, owed).map(|turns| turns.min(fitting));
        self.owed = Some(turns.unwrap_or(0).max(owed));
        // A turn that cost less than was planned leaves another. "Last" is said once, or it would not be believed.
        let was_told = std::mem::replace(&mut self.told_of_last_turn, turns.is_some_and(|turns| turns <= 1));
        let is_news = |turns| (1..LAST_TURNS).contains(&turns) && !(was_told && turns == 1);
        let is_due = is_first || turns.is_some_and(is_news);
        let history = turn.outlook.history + growth;
        let warning = match self.limit {
            Limit::Budget(budget, _) => {
                Warning::of_budget(budget.with_units(self.available(start.used)), budget)
            }
            Limit::Window(window) => Warning::window(window - history, window).folding(turn.folds),
        };
        (room, is_due.then_some(warning.with_turns(turns.filter(|&turns| turns > 0))))
    }

    /// The most that one turn may commit.
    fn share(&self, turn: &Incoming) -> Tokens {
        let share = match self.limit {
            Limit::Budget(_, rates) => {
                let sends = if turn.folds { SENDS_IF_FOLDED } else { SENDS_IF_KEPT };
                Tokens((self.available(turn.outlook.used) / cost_of_sends(rates, turn.trend, sends)) as u64)
            }
            Limit::Window(window) => Tokens(window.0 / WINDOW_PARTS),
        };
        share.max(TURN_RESULTS).max(turn.least)
    }

    /// Nothing if it is time to warn.
    ///
    /// In the first half of a budget, results shrink to put the warning off. In the second half, and in a window, the
    /// warning comes with the first results that would not have fitted beside the last turns and their recent results.
    fn room_without_warning(&self, turn: &Incoming) -> Option<Tokens> {
        let (share, spared) = (self.share(turn), turn.outlook.folded(SPARED_TURNS));
        let start = spared.folding_later(1);
        let most = Some(self.plan(start, self.promised())).filter(|plan| plan.fits())?.room_for_results();
        let room =
            self.roomy_plan(start, self.promised()).room_for_results().max(Tokens(most.0 / 2)).min(share);
        let (is_early, taken, limit) = match self.limit {
            Limit::Budget(budget, rates) => {
                let used = start.used.like(budget).units();
                let is_early = used < budget.units() / 2.0;
                let growth = if is_early { turn.wanted.min(room) } else { turn.wanted };
                (is_early, used + turn.trend.turn_cost(rates, turn.outlook.history + growth), budget.units())
            }
            Limit::Window(window) => (false, (turn.outlook.history + turn.wanted).0 as f64, window.0 as f64),
        };
        let is_enough = match is_early {
            true => {
                room >= Tokens(if turn.folds { 0 } else { share.0 / QUIET_PARTS })
                    .max(TURN_RESULTS)
                    .max(turn.least)
                    .min(turn.wanted)
            }
            false => {
                let unhurried = spared.folding_later(SPARED_TURNS).grown(turn.wanted);
                self.usable_plan(unhurried, self.promised()).fits()
            }
        };
        (is_enough && taken < limit * turn.warn_at.0).then_some(room)
    }

    /// The working turns that are likely to remain, once they are few. With a long history, a large remainder is only
    /// a few turns, and the model must be told so.
    fn countdown(&self, turn: &Incoming, growth: Tokens, owed: u64) -> Option<u64> {
        let start = turn.outlook.folded(1).folding_later(1).grown(growth);
        let sure =
            (1..=LAST_TURNS + 1).take_while(|&turns| self.usable_plan(start, turns).fits()).count() as u64;
        let likely = match self.limit {
            // The end does not come without a word, while a turn can be had at all.
            _ if sure == 0 => return Some(owed.max(u64::from(!self.told_of_last_turn))),
            Limit::Budget(_, rates) => {
                1 + (self.usable_plan(start, 1).slack() / turn.trend.turn_cost(rates, start.next).max(1.0))
                    as u64
            }
            Limit::Window(_) => sure,
        };
        // What is named is promised.
        (likely <= LAST_TURNS).then_some(likely.min(sure).max(owed))
    }

    /// Whether less than a tenth of a window is free beyond the last turns.
    pub fn is_crowded(&self, outlook: Outlook) -> bool {
        let Limit::Window(window) = self.limit else { return false };
        self.bare_plan(outlook.never_folding(), LAST_TURNS).slack() < window.0 as f64 / 10.0
    }

    /// A window that has been emptied warns again when it fills again.
    pub fn relieve(&mut self, outlook: Outlook, warn_at: Share) {
        if let Limit::Window(window) = self.limit
            && !warn_at.is_reached(outlook.history, window)
            && self.plan(outlook.never_folding(), LAST_TURNS + 1).fits()
        {
            self.owed = None;
        }
    }
}

/// What a token is likely to cost if it is sent so many times.
fn cost_of_sends(rates: Rates, trend: Trend, sends: f64) -> f64 {
    rates.input + trend.resending(rates) * (sends - 1.0)
}
