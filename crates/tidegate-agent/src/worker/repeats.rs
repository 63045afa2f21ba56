//! Noticing a worker that makes the same call and gets the same failure, with no change in between.
//!
//! A change is a write that succeeded. What a command changes cannot be seen, so one counts as a change unless it is a
//! repeat itself: `sed -i` between two runs of the tests makes them work, and the same `ls` again does not.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::Regex;
use tidegate::{Activity, Bounded};

use super::Unadmitted;
use super::results::Origin;

/// Once more may be a check for flakiness. From this time on, the model is told.
const HINT_AT: u32 = 3;
/// It has then had five hints, and a wait for a server to come up has had its tries.
const STOP_AT: u32 = 8;

#[derive(Default)]
pub(super) struct Repeats {
    hasher: RandomState,
    /// For each call and its failure, the turns in which it has come since the last change.
    failures: HashMap<u64, u32>,
    /// The calls that may have changed something, each with its output.
    seen: HashSet<u64>,
    /// The call that has failed too often.
    stuck_on: Option<String>,
}

impl Repeats {
    /// Takes in the answers of one turn. Adds a hint to those that are repeats, and returns the hints.
    pub fn review(&mut self, answers: &mut [Unadmitted]) -> Vec<String> {
        let (mut hints, mut counted) = (Vec::new(), HashSet::new());
        for answer in answers {
            if answer.activity == Activity::Changed {
                self.failures.clear();
                continue;
            }
            let matters =
                |origin: &&Origin| answer.is_error || (origin.may_change && !self.failures.is_empty());
            let Some(origin) = answer.origin.as_ref().filter(|origin| origin.was_tried).filter(matters)
            else {
                continue;
            };
            let output = answer.pending.bounded();
            let key = self.hasher.hash_one((&origin.identity, without_noise(&output)));
            let is_silent_success = !answer.is_error && output.stdout().is_empty();
            if origin.may_change && (self.seen.insert(key) || is_silent_success) {
                self.failures.clear();
            }
            if answer.is_error && counted.insert(key) {
                let times = self.failures.entry(key).and_modify(|times| *times += 1).or_insert(1);
                if *times >= STOP_AT {
                    self.stuck_on = Some(origin.shown.clone());
                }
                if *times >= HINT_AT {
                    hints.push(hint(*times));
                    answer.pending.note(hint(*times));
                }
            }
        }
        hints
    }

    /// Why the worker must stop, if it must.
    pub fn stuck(&self) -> Option<String> {
        let reason =
            |call| format!("`{call}` failed the same way {STOP_AT} times, with no change in between");
        self.stuck_on.as_ref().map(reason)
    }
}

fn hint(times: u32) -> String {
    format!(
        "[tidegate hint: this has failed the same way {times} times, with no change in between. Try something else: at \
         {STOP_AT} your work ends.]"
    )
}

/// A result without what differs between any two runs: recall ids, times, durations and addresses.
fn without_noise(result: &Bounded) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[0-9]+([.:][0-9]+)+|[0-9]+ ?(ms|s|seconds)(?-u:\b)|0x[0-9a-f]+").expect("it is a regex")
    });
    let ids = result.cuts().iter().filter_map(|cut| cut.saved.id());
    NOISE.replace_all(&ids.fold(result.text().to_owned(), |text, id| text.replace(id, "")), "").into_owned()
}
