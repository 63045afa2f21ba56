//! How much work a budget buys.

use super::agent::Agent;
use super::*;

/// Those of a worker that only reads, of one with all tools, and of that under the estimate for Claude.
const OPENINGS: [usize; 3] = [1200, 2100, 3400];

#[test]
fn four_pages_a_turn_on_100k_bring_no_warning_before_40k_and_leave_room_to_write() {
    for (opening, reply) in
        OPENINGS.into_iter().flat_map(|opening| [40, 200, 600].map(|reply| (opening, reply)))
    {
        let mut agent = Agent::folding(&budget(100_000), opening);
        let shown = agent.repeat(reply, &[10_000; 4], &Activity::Other);
        let case = format!("{opening}, {reply}: {shown:?} {:?} {:?}", agent.bounds, agent.spent_at_warning);
        assert!(agent.spent_at_warning >= Some(Tokens(40_000)) && shown[0] <= 10_000, "{case}");
        assert!(agent.bounds[1] >= Tokens(8000) && agent.bounds[2] >= Tokens(4000), "{case}");
    }
}

#[test]
fn a_failing_suite_can_be_run_25_times_on_150k() {
    let shown = Agent::folding(&budget(150_000), 2100).repeat(80, &[15, 9500], &Activity::Failed);
    assert!(shown.len() >= 25 && shown[..25].iter().all(|&tokens| tokens >= 320), "{shown:?}");
    // A large budget leaves it as it is.
    let mut rich = Agent::folding(&budget(1_000_000), 2100);
    assert!(rich.request(80) && rich.admit(&[3000], Activity::Failed) == 3000);
}

#[test]
fn nothing_is_folded_until_the_budget_needs_it_and_then_in_batches() {
    for limits in [Limits::default(), budget(20_000_000)] {
        let mut agent = Agent::folding(&limits, 2100);
        (0..50).for_each(|_| assert!(agent.request(200) && agent.admit(&[2000], Activity::Other) == 2000));
        assert_eq!(agent.folds, 0);
    }
    let (mut folding, limits) = (Agent::folding(&budget(1_000_000), 2100), budget(1_000_000));
    let mut keeping = Agent::new(Ledger::new(&limits, &prompt(2100)).unwrap(), None);
    let [with, without] =
        [&mut folding, &mut keeping].map(|agent| agent.repeat(200, &[1000], &Activity::Other).len());
    assert!(
        with * 2 > without * 3 && folding.folds * 5 < with,
        "{with} and {without}, {} folds",
        folding.folds
    );
}

#[test]
fn a_fold_that_a_cheap_cache_makes_a_loss_waits_for_the_plan_to_need_it() {
    let spent_at_first_fold = |has_cache| {
        let mut agent = Agent::folding(&Limits { cached_weight: Share(0.02), ..budget(400_000) }, 2100);
        agent.has_cache = has_cache;
        while agent.folds == 0 {
            assert!(agent.request(200));
            agent.admit(&[1000], Activity::Other);
        }
        agent.ledger.spent().0
    };
    assert!(spent_at_first_fold(false) < 80_000 && spent_at_first_fold(true) > 150_000);
}

#[test]
fn a_resumed_conversation_is_funded_on_its_folded_history() {
    let turn = PastTurn { messages: Tokens(100), results: vec![(Tokens(5000), Tokens(0))] };
    let resumed =
        |stub: Option<&str>| Ledger::resumed(&budget(100_000), "task", stub, &vec![turn.clone(); 20]);
    assert!(matches!(resumed(None), Err(LedgerError::BudgetTooSmall { .. })));
    assert_eq!(resumed(Some(&Agent::stub())).unwrap().fold_due(), Some(Fold { spared: 3 }));
}

#[test]
fn the_worked_run_of_the_docs_is_true() {
    let mut agent = Agent::folding(&budget(200_000), 2000);
    let mut table = String::new();
    for turn in 1.. {
        let (spent, folds, was_warned) = (agent.ledger.spent(), agent.folds, agent.ledger.warned());
        let works = agent.request(150);
        let shown =
            if works { Tokens(agent.admit(&[4000], Activity::Other)).to_string() } else { String::new() };
        let news = [
            (agent.folds > folds, "a fold"),
            (!was_warned && agent.ledger.warned(), "the warning"),
            (!works, "the report"),
        ];
        let news: Vec<_> = news.into_iter().filter_map(|(happened, what)| happened.then_some(what)).collect();
        let (input, bound) = (agent.billed[turn - 1].input, agent.bounds[turn - 1]);
        table += &format!("| {turn} | {spent} | {input} | {bound} | {shown} | {} |\n", news.join(", "))
            .replace("  ", " ");
        if !works {
            break;
        }
    }
    let docs =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/budgets.md")).unwrap();
    assert!(docs.contains(&table), "docs/budgets.md should have:\n{table}");
}
