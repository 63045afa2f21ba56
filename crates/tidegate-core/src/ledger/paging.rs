//! Noticing an agent that reads one thing over and over and changes nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::notice;
use crate::Tokens;

/// The read of one source that gets the first hint. Later hints come each time the count has doubled.
const FIRST_HINT: u64 = 3;
/// Reading that takes less of the history than this is not worth a hint.
const WORTH_A_HINT: Tokens = Tokens(2000);

/// What the call behind a result did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// It read from the source so named, such as a file. Pages of one source share its name.
    Read(String),
    /// It changed something.
    Changed,
    /// It failed, as a test suite does. Under a budget such output is kept short, since more of it is likely to follow.
    Failed,
    /// None of these, or it is not known.
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Source {
    reads: u64,
    hinted_at: u64,
    /// What its results take in the history, and what sending them has cost so far.
    held: Tokens,
    cost: Tokens,
}

/// The reads since the last change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Reads(BTreeMap<String, Source>);

impl Reads {
    pub(super) fn record(&mut self, activity: Activity, tokens: Tokens) {
        match activity {
            Activity::Read(name) => {
                let source = self.0.entry(name).or_default();
                source.reads += 1;
                source.held += tokens;
            }
            Activity::Changed => self.0.clear(),
            Activity::Failed | Activity::Other => {}
        }
    }

    pub(super) fn sent_again(&mut self) {
        self.0.values_mut().for_each(|source| source.cost += source.held);
    }

    /// The hint that one of a turn's results is to carry, and which.
    pub(super) fn hint(&mut self, turn: &[Activity]) -> Option<(usize, String)> {
        if turn.contains(&Activity::Changed) {
            return None;
        }
        turn.iter().enumerate().find_map(|(at, activity)| {
            let Activity::Read(name) = activity else { return None };
            let source = self.0.get_mut(name)?;
            let reads = source.reads + 1;
            (reads >= FIRST_HINT.max(2 * source.hinted_at) && source.held >= WORTH_A_HINT).then(|| {
                source.hinted_at = reads;
                (at, notice::paging(reads, source.cost, source.held))
            })
        })
    }
}
