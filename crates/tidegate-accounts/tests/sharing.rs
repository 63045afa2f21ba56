//! Random fleets on one budget, with accounts that fail and a clock that jumps.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tidegate::{Activity, Admit, Amount, Ledger, LedgerError, Limits, Reservation, Tokens, Usage};
use tidegate_accounts::{
    Accounts, AccountsError, Change, JoinError, Key, Member, Run, SharedLedger, SharedRun, Snapshot,
};

const WORKS: u8 = 0;
const FAILS_BEFORE_COMMIT: u8 = 1;
const FAILS_AFTER_COMMIT: u8 = 2;

/// A storage of one's own, with one run.
#[derive(Debug, Default)]
struct Memory {
    state: Mutex<Option<Vec<u8>>>,
    seconds: AtomicU64,
    /// What becomes of the next change.
    fault: AtomicU8,
}

impl Accounts for Memory {
    fn update(
        &self,
        _: &str,
        _: &[Key],
        change: &mut dyn FnMut(Snapshot) -> Option<Change>,
    ) -> Result<(), AccountsError> {
        let (mut state, fault) = (self.state.lock().unwrap(), self.fault.swap(WORKS, Ordering::SeqCst));
        let now = Duration::from_secs(self.seconds.load(Ordering::SeqCst));
        let changed = change(Snapshot { state: state.clone(), remembered: Vec::new(), now });
        if let Some(changed) = changed.filter(|_| fault != FAILS_BEFORE_COMMIT) {
            *state = Some(changed.state);
        }
        if fault == WORKS { Ok(()) } else { Err(AccountsError::refused("memory", "it is gone")) }
    }

    fn recall(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, AccountsError> {
        Ok(vec![None; keys.len()])
    }

    fn events(&self, _: &str, _: u64, _: usize) -> Result<Vec<String>, AccountsError> {
        Ok(Vec::new())
    }

    fn runs(&self, _: usize) -> Result<Vec<(String, Duration)>, AccountsError> {
        Ok(Vec::new())
    }
}

fn shared() -> (Arc<Memory>, SharedRun) {
    let memory = Arc::<Memory>::default();
    (memory.clone(), SharedRun::new(memory, "run").unwrap())
}

fn pool(memory: &Memory) -> tidegate_accounts::Pool {
    Run::read(memory, "run").unwrap().unwrap().pool
}

fn budget(text: &str) -> Limits {
    let mut limits = Limits::default();
    limits.set("budget", text).and(limits.set("price", "3,0.3,15")).unwrap();
    limits
}

/// A result of this size, which says whether it came to carry the warning.
struct Output(Tokens, bool);

impl Admit for Output {
    type Admitted = bool;

    fn wanted(&self) -> Tokens {
        self.0
    }

    fn note(&mut self, note: &str) {
        self.1 |= note.contains("[tidegate budget:");
    }

    fn admit(self, allowance: Tokens) -> (bool, Tokens) {
        (self.1, self.0.min(allowance))
    }
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % end
    }
}

enum Stage {
    Ready,
    Asking(Reservation, Usage),
    Calling,
}

struct Agent {
    ledger: Ledger,
    member: Member,
    stage: Stage,
    /// Its working turns since the warning.
    warned: Option<u64>,
}

impl Agent {
    /// Takes one step, and returns whether there is another. `billed` gets each request as it is sent.
    fn step(&mut self, dice: &mut Dice, billed: &mut Vec<Usage>) -> bool {
        let Self { ledger, member, stage, warned } = self;
        match std::mem::replace(stage, Stage::Ready) {
            Stage::Ready => {
                let turn = member.reserve(ledger).expect("it gets its report");
                let reply = if dice.below(3) == 0 { turn.max_reply().0 } else { 100 };
                let usage = Usage::new(turn.input().0, reply.min(turn.max_reply().0));
                billed.push(usage);
                *stage = Stage::Asking(turn, usage);
            }
            Stage::Asking(turn, usage) => {
                let is_report = turn.report_prompt().is_some();
                member.settle(ledger, turn, Some(usage), "");
                if is_report {
                    assert!(*warned >= Some(Ledger::TURNS_AFTER_WARNING), "{warned:?}: {ledger:?}");
                    member.leave(ledger);
                    return false;
                }
                (*stage, *warned) = (Stage::Calling, warned.map(|turns| turns + 1));
            }
            Stage::Calling => {
                let size = [50, 800, 10_000][dice.below(3) as usize];
                let results = (0..=dice.below(3)).map(|_| (Output(Tokens(size), false), Activity::Other));
                if member.admit(ledger, results.collect()).contains(&true) {
                    warned.get_or_insert(0);
                }
            }
        }
        true
    }
}

#[test]
fn no_fleet_passes_its_budget_and_all_that_live_are_warned_and_report() {
    let mut used = Vec::new();
    for seed in 0..150 {
        let (mut dice, (memory, run), is_calm) = (Dice(seed), shared(), seed % 3 == 0);
        let limits = budget(["150k", "600k", "2M", "$1", "$6"][dice.below(5) as usize]);
        let (given, mut to_start) = (Amount::budget_of(&limits), 1 + dice.below(24));
        let (mut agents, mut billed) = (Vec::<Agent>::new(), Vec::new());
        while to_start > 0 || !agents.is_empty() {
            if to_start > 0 && (agents.is_empty() || dice.below(4) == 0) {
                to_start -= 1;
                let mut ledger = Ledger::new(&limits, &"word ".repeat(dice.below(3000) as usize)).unwrap();
                // A newcomer would wait for room that only this thread can make.
                let fits = || {
                    let mut trial = pool(&memory);
                    trial
                        .join(&tidegate_accounts::Terms::new("trial"), &mut ledger.clone(), Duration::MAX)
                        .is_ok()
                };
                if memory.state.lock().unwrap().is_none() || fits() {
                    let member = run.join(given, &mut ledger).unwrap();
                    agents.push(Agent { ledger, member, stage: Stage::Ready, warned: None });
                }
                continue;
            }
            let (at, mishap) =
                (dice.below(agents.len() as u64) as usize, if is_calm { 9 } else { dice.below(200) });
            match mishap {
                0 => drop(agents.swap_remove(at)),
                3 | 4 => _ = memory.seconds.fetch_add(100, Ordering::SeqCst),
                _ => {
                    memory.fault.store(
                        match mishap {
                            1 => FAILS_BEFORE_COMMIT,
                            2 => FAILS_AFTER_COMMIT,
                            _ => WORKS,
                        },
                        Ordering::SeqCst,
                    );
                    if !agents[at].step(&mut dice, &mut billed) {
                        agents.swap_remove(at);
                    }
                    memory.fault.store(WORKS, Ordering::SeqCst);
                }
            }
        }
        memory.seconds.fetch_add(100, Ordering::SeqCst);
        let number = |amount: Amount| {
            amount.tokens().map_or_else(|| amount.usd().unwrap().into(), |tokens| tokens.0 as f64)
        };
        let tokens = billed.iter().map(|usage| usage.input + usage.output).sum();
        let usd = billed.iter().map(|usage| limits.price.unwrap().of(*usage)).sum();
        let given = given.unwrap();
        let [billed, charged] =
            [tidegate::Spend { tokens, usd }, pool(&memory).spent()].map(|spend| number(spend.like(given)));
        assert!(billed <= charged && charged <= number(given), "seed {seed}: {billed} {charged} {given}");
        if is_calm {
            assert_eq!(billed, charged, "seed {seed}");
            used.push(billed / number(given));
        }
    }
    let mean = used.iter().sum::<f64>() / used.len() as f64;
    assert!(mean > 0.85, "only {mean} of a budget is put to use");
}

#[test]
fn one_that_dies_is_charged_what_it_held_and_one_that_was_only_silent_what_it_spent() {
    let ((memory, run), limits) = (shared(), budget("500k"));
    let mut ledger = SharedLedger::join(&run, &limits, "task").unwrap();
    let turn = ledger.reserve().unwrap();
    let held = Tokens(500_000) - pool(&memory).free().unwrap().tokens().unwrap();
    assert!(held > turn.input() + turn.max_reply() && pool(&memory).spent().tokens == Tokens(0));

    memory.seconds.store(61, Ordering::SeqCst);
    Run::update(&*memory, "run", &[], |_| Ok::<_, AccountsError>(())).unwrap();
    assert_eq!((pool(&memory).spent().tokens, pool(&memory).members().count()), (held, 0));
    ledger.settle(turn, Some(Usage::new(100, 20)), "");
    drop(ledger);
    assert_eq!(pool(&memory).free(), Some(Amount::Tokens(Tokens(499_880))));
}

#[test]
fn a_newcomer_is_refused_with_the_cause() {
    let (memory, run) = shared();
    let join = |text| SharedLedger::join(&run, &budget(text), "task");
    assert!(matches!(join("none"), Err(JoinError::NoBudget(_))));
    let first = [join("50k").unwrap(), join("none").unwrap()];
    assert!(matches!(join("60k"), Err(JoinError::OtherBudget { .. })));
    assert!(matches!(join("50k"), Err(JoinError::Ledger(LedgerError::RunSpent { for_now: false, .. }))));
    drop(first);
    let mut last = join("50k").unwrap();
    assert!(matches!(SharedRun::new(memory.clone(), "a\0b"), Err(JoinError::Name)));

    // A run that is deleted does not begin again.
    *memory.state.lock().unwrap() = None;
    let turn = last.reserve().unwrap();
    last.release(turn);
    assert!(matches!(last.outage(), Some(AccountsError::Gone(_))) && last.left() < Some(Tokens(25_000)));
}
