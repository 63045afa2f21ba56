mod agent;
mod promises;
mod work;

use super::admission::REFUSAL;
use super::*;
use crate::{Limits, Price, Share};

/// What a result costs when nothing of it but its notice is shown.
const STUB: u64 = 20;

/// A result of `size` tokens under the default cap.
#[derive(Debug)]
struct Sized {
    size: u64,
    note: String,
}

fn sized(size: u64) -> Sized {
    Sized { size, note: String::new() }
}

impl Admit for Sized {
    type Admitted = Self;

    fn wanted(&self) -> Tokens {
        Tokens(self.size.min(10_000))
    }

    fn note(&mut self, note: &str) {
        self.size += Tokenizer::O200k.count(note).0;
        self.note += note;
    }

    fn admit(mut self, allowance: Tokens) -> (Self, Tokens) {
        self.size = self.wanted().0.min(allowance.0.max(STUB + Tokenizer::O200k.count(&self.note).0));
        let size = Tokens(self.size);
        (self, size)
    }
}

fn budget(tokens: u64) -> Limits {
    Limits { budget: Some(Tokens(tokens)), ..Limits::default() }
}

fn prompt(tokens: usize) -> String {
    " word".repeat(tokens)
}

/// One working turn with a short reply, billed as counted.
fn turn(ledger: &mut Ledger) {
    let turn = ledger.reserve().unwrap();
    assert_eq!(turn.report_prompt(), None);
    let usage = Usage::new(turn.input().0, 50);
    ledger.settle(turn, Some(usage), "");
}

#[test]
fn an_agent_at_sixty_percent_is_warned_on_the_huge_read_itself() {
    let mut ledger = Ledger::new(&budget(150_000), &prompt(2000)).unwrap();
    while ledger.spent() < Tokens(90_000) {
        assert!(!ledger.admit([sized(5)])[0].note.contains("budget"));
        turn(&mut ledger);
    }
    let read = ledger.admit([sized(140_000)]).remove(0);
    assert!(read.note.contains("tokens left") && read.size < 10_000, "{read:?}");
    for _ in 0..3 {
        turn(&mut ledger);
        ledger.admit([sized(140_000)]);
    }
    assert!(ledger.reserve_report().is_some());
}

#[test]
fn with_a_short_history_the_warning_comes_at_warn_at() {
    let mut ledger = Ledger::new(&Limits { warn_at: Share(0.5), ..budget(1_000_000) }, "task").unwrap();
    while !ledger.warned() {
        turn(&mut ledger);
        ledger.admit([sized(5)]);
    }
    assert!(ledger.spent() < Tokens(500_000) && ledger.spent() + ledger.context() >= Tokens(500_000));
}

#[test]
fn twelve_floods_share_the_turn_and_a_small_result_stays_whole() {
    let mut ledger = Ledger::new(&Limits::default(), "task").unwrap();
    let before = ledger.context();
    let results = ledger.admit((0..12).map(|_| sized(1 << 20)).chain([sized(700)]));
    assert_eq!(results[12].size, 700);
    assert_eq!(ledger.context() - before, Limits::default().max_turn_tokens);
}

#[test]
fn too_little_is_refused_at_the_start_with_the_numbers() {
    let error = Ledger::new(&budget(20_000), &prompt(4000)).unwrap_err();
    insta::assert_snapshot!(error, @"a budget of 20,000 tokens is too small: a first turn, 3 turns after a warning and the report need 39,520");
    let narrow = Limits { context_window: Some(Tokens(4096)), ..Limits::default() };
    insta::assert_snapshot!(Ledger::new(&narrow, &prompt(4000)).unwrap_err(), @"a context window of 4,096 tokens is too small: the prompt, one turn and the report need 6,576");

    let mut parent = Ledger::new(&budget(100_000), &prompt(4000)).unwrap();
    let error = parent.spawn(&budget(90_000), "task", 1).unwrap_err();
    insta::assert_snapshot!(error, @"a child needs 90,000 tokens, and only 65,408 can be spared from the 100,000 that are left");
}

#[test]
fn what_a_child_does_not_spend_returns() {
    let mut parent = Ledger::new(&budget(500_000), "task").unwrap();
    let mut child = parent.spawn(&budget(200_000), "task", 1).unwrap();
    assert_eq!(parent.left(), Some(Tokens(300_000)));
    turn(&mut child);
    let spent = child.spent();
    parent.join(child);
    assert_eq!((parent.spent(), parent.left()), (spent, Some(Tokens(500_000) - spent)));
}

#[test]
fn cached_input_counts_by_its_weight_and_missing_usage_by_our_count() {
    let usage = Usage { cached: Tokens(800), ..Usage::new(1000, 10) };
    for (weight, usage, charge) in [(1.0, Some(usage), 1010), (0.1, Some(usage), 290), (1.0, None, 513)] {
        let limits = Limits { cached_weight: Share(weight), ..Limits::default() };
        let mut ledger = Ledger::new(&limits, &prompt(500)).unwrap();
        let turn = ledger.reserve().unwrap();
        assert_eq!(ledger.settle(turn, usage, &prompt(5)), Tokens(charge));
    }
}

#[test]
fn the_estimate_learns_from_a_provider_that_counts_double() {
    let mut ledger = Ledger::new(&Limits::default(), &prompt(992)).unwrap();
    let turn = ledger.reserve().unwrap();
    ledger.settle(turn, Some(Usage::new(2000, 0)), "");
    ledger.admit([sized(492)]);
    assert_eq!(ledger.context(), Tokens(3000));
}

#[test]
fn a_pager_is_told_the_cost_until_it_changes_something() {
    let mut ledger = Ledger::new(&Limits::default(), "task").unwrap();
    let mut step = |activity: Activity| {
        turn(&mut ledger);
        ledger.admit_with([(sized(10_000), activity)]).remove(0).note
    };
    let page = || Activity::Read("big.rs".into());
    let notes: Vec<String> = (0..6).map(|_| step(page())).collect();
    assert_eq!(notes.iter().map(|note| !note.is_empty()).collect::<Vec<_>>(), [false, false, true].repeat(2));
    assert!(notes[2].contains("cost 30,000 tokens, and cost 20,000 more"), "{}", notes[2]);
    for _ in 0..6 {
        step(Activity::Changed);
        assert_eq!(step(page()) + &step(page()), "");
    }
}

#[test]
fn a_window_warns_again_after_it_is_emptied() {
    let limits = Limits { context_window: Some(Tokens(100_000)), ..Limits::default() };
    let mut ledger = Ledger::new(&limits, "task").unwrap();
    for _ in 0..2 {
        let mut warnings = 0;
        while !ledger.crowded() {
            turn(&mut ledger);
            warnings += usize::from(ledger.admit([sized(9000)])[0].note.contains("context tokens left"));
        }
        assert_eq!(warnings, 1);
        ledger.remove(Tokens(80_000));
    }
}

#[test]
fn any_number_of_floods_up_to_a_full_turn_leaves_three_turns() {
    let steady = [40_000, 50_000, 70_000].map(|tokens| (tokens, false));
    let sudden = [90_000, 200_000, 638_000].into_iter().flat_map(|tokens| [(tokens, false), (tokens, true)]);
    for (tokens, only_once_warned) in steady.into_iter().chain(sudden) {
        for calls in 1..=64 {
            let mut ledger = Ledger::new(&budget(tokens), &prompt(1600)).unwrap();
            let mut after_warning = 0;
            while let Some(turn) = ledger.reserve().filter(|turn| turn.report_prompt().is_none()) {
                after_warning += u64::from(ledger.warned());
                let usage = Usage::new(turn.input().0, turn.max_reply().0.min(2000));
                ledger.settle(turn, Some(usage), "");
                let asked = if only_once_warned && !ledger.warned() { 1 } else { calls };
                let run = ledger.affordable_calls(asked);
                ledger.admit((0..asked).map(|at| sized(if at < run { 1 << 20 } else { REFUSAL.0 })));
            }
            let case = format!("{calls} calls on {tokens}, only once warned: {only_once_warned}");
            assert!(after_warning >= 3, "{after_warning} turns with {case}");
            assert!(
                ledger.reserve_report().is_some_and(|turn| turn.max_reply() >= Ledger::MIN_REPLY),
                "{case}"
            );
        }
    }
}

#[test]
fn a_ledger_that_is_saved_and_restored_at_every_step_acts_as_one_that_is_not() {
    fn again<T: serde::Serialize + serde::de::DeserializeOwned>(value: T) -> T {
        serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
    }
    let limits = Limits { budget: Some(Tokens(90_000)), tokenizer: Tokenizer::Claude, ..Limits::default() };
    let play = |saves: bool| {
        let (mut ledger, mut turns) = (Ledger::new(&limits, "the task").unwrap(), Vec::new());
        while let Some(mut turn) = ledger.reserve() {
            if saves {
                (ledger, turn) = again((ledger, turn));
            }
            turns.push((turn.input(), turn.max_reply(), turn.report_prompt()));
            let usage = Usage::new(turn.input().0 * 21 / 20, 500);
            ledger.settle(turn, Some(usage), "a reply");
            ledger.add(&"a message ".repeat(200));
        }
        (turns, ledger.spent())
    };
    assert_eq!(play(true), play(false));
    let newer = serde_json::to_string(&Ledger::new(&limits, "").unwrap())
        .unwrap()
        .replace("\"version\":1", "\"version\":9");
    assert!(serde_json::from_str::<Ledger>(&newer).unwrap_err().to_string().contains("version 9"));
}

#[test]
fn a_budget_in_money_needs_a_price_and_lends_in_money() {
    let mut limits = budget(500_000);
    limits.set("budget", "$2").unwrap();
    assert_eq!(Ledger::new(&limits, "task").unwrap_err(), LedgerError::NoPrice);
    limits.price = Some(Price { input: 4.0, cached: 0.4, output: 20.0 });
    let mut parent = Ledger::new(&limits, "task").unwrap();
    let mut child = parent.spawn(&budget(100_000), "task", 1).unwrap();
    let dollars = |dollars: f64| Some(Amount::Usd(dollars.into()));
    assert_eq!((child.allowed(), parent.remaining()), (dollars(0.4), dollars(1.6)));
    let turn = child.reserve().unwrap();
    child.settle(turn, Some(Usage { cached: Tokens(5000), ..Usage::new(10_000, 1000) }), "");
    parent.join(child);
    assert_eq!((parent.cost(), parent.remaining()), (Some(0.042.into()), dollars(1.958)));
    assert_eq!((parent.spent(), parent.left()), (Tokens(11_000), None));

    let mut in_tokens = Ledger::new(&budget(500_000), "task").unwrap();
    assert_eq!(in_tokens.spawn(&limits, "task", 1).unwrap_err(), LedgerError::MixedUnits);
    limits.set("budget", "$0.01").unwrap();
    insta::assert_snapshot!(Ledger::new(&limits, "task").unwrap_err(), @"a budget of $0.01 is too small: a first turn, 3 turns after a warning and the report need $0.1600");
    limits.set("budget", "none").unwrap();
    assert_eq!(Ledger::new(&limits, "task").unwrap().allowed(), None);
}
