//! The promises of docs/budgets.md, for random trees of agents.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::agent::Agent;
use super::*;

/// One turn of a model that never stops by itself.
#[derive(Clone, Debug)]
struct Step {
    reply: u64,
    /// Its calls fail.
    fails: bool,
    /// The provider's cache misses.
    misses: bool,
    results: Vec<u64>,
    children: Vec<(Option<u64>, Vec<Step>)>,
}

fn script() -> impl Strategy<Value = Vec<Step>> {
    let size = || prop_oneof![0..60u64, 0..3000u64, 0..2_000_000u64];
    let steps = move |children: BoxedStrategy<Vec<(Option<u64>, Vec<Step>)>>| {
        let step =
            (size(), any::<bool>(), prop::bool::weighted(0.2), prop::collection::vec(size(), 1..8), children);
        prop::collection::vec(
            step.prop_map(|(reply, fails, misses, results, children)| Step {
                reply,
                fails,
                misses,
                results,
                children,
            }),
            1..5,
        )
    };
    steps(Just(Vec::new()).boxed()).prop_recursive(3, 40, 3, move |child| {
        steps(prop::collection::vec((prop::option::of(0..400_000u64), child), 0..4).boxed())
    })
}

/// Plays a script over and over, and returns the usage that the provider billed the tree for.
fn play(ledger: Ledger, limits: &Limits, script: &[Step]) -> (Ledger, Vec<Usage>) {
    let (mut agent, mut of_children) = (Agent::new(ledger, limits.context_window), Vec::new());
    // With a free cache, small turns would go on for a very long time.
    for step in script.iter().cycle().take(300) {
        agent.has_cache = !step.misses;
        if !agent.request(step.reply) {
            assert!(
                agent.turns_after_warning >= Some(3),
                "{:?} working turns after the warning",
                agent.turns_after_warning
            );
            assert!(agent.ledger.reserve().is_none());
            break;
        }
        let mut children = Vec::new();
        for (at, (asked, script)) in step.children.iter().enumerate() {
            let limits = Limits { budget: asked.map(Tokens), budget_usd: None, ..limits.clone() };
            let child = agent.ledger.spawn(&limits, &prompt(300), step.children.len() - at);
            children.extend(child.map(|child| (child, script)));
        }
        for (child, script) in children.into_iter().rev() {
            let (child, billed) = play(child, limits, script);
            agent.ledger.join(child);
            of_children.extend(billed);
        }
        let results: Vec<u64> =
            step.results.iter().copied().chain(step.children.iter().map(|_| 5000)).collect();
        agent.admit(&results, if step.fails { Activity::Failed } else { Activity::Other });
    }
    assert!(!agent.lost_recent_results_unwarned);

    let billed = [agent.billed, of_children].concat();
    let weighted = |usage: &Usage| Tokens((usage.cached.0 as f64 * limits.cached_weight.0).ceil() as u64);
    let tokens = billed.iter().map(|usage| usage.input - usage.cached + weighted(usage) + usage.output).sum();
    let cost = limits.price.map(|price| billed.iter().map(|usage| price.of(*usage)).sum());
    assert_eq!((agent.ledger.spent(), agent.ledger.cost()), (tokens, cost));
    match agent.ledger.allowed().unwrap() {
        Amount::Tokens(budget) => assert!(tokens <= budget),
        Amount::Usd(budget) => assert!(cost <= Some(budget)),
    }
    (agent.ledger, billed)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 500, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_agent_of_any_tree_is_warned_then_works_then_reports_within_its_budget(
        script in script(),
        tokens in prop_oneof![40_000..60_000u64, 40_000..2_000_000u64],
        window in prop::option::of(12_000..200_000u64),
        opening in 1..4000usize,
        warn_at in 0.05..=1.0,
        folds in any::<bool>(),
        cached in prop_oneof![Just(1.0), 0.0..1.0],
        output_price in prop::option::of(1.0..8.0),
    ) {
        let mut limits = Limits { context_window: window.map(Tokens), warn_at: Share(warn_at), cached_weight: Share(cached), ..budget(tokens) };
        if let Some(output) = output_price {
            limits.price = Some(Price { input: 1.0, cached, output });
            limits.set("budget", &format!("${}", (tokens as f64 + 5200.0 * output) / 1e6)).unwrap();
        }
        let stub = folds.then(Agent::stub);
        play(Ledger::resumed(&limits, &prompt(opening), stub.as_deref(), &[]).unwrap(), &limits, &script);
    }

    #[test]
    fn a_provider_that_bills_more_passes_the_budget_by_no_more_than_its_last_surprise(
        steps in prop::collection::vec((0..30_000u64, 1.0..3.0), 1..20),
        tokens in 40_000..700_000u64,
    ) {
        let mut ledger = Ledger::new(&budget(tokens), &prompt(2000)).unwrap();
        let (mut history, mut surprise) = (ledger.context().0, 0);
        for (size, rate) in steps.into_iter().cycle() {
            let Some(turn) = ledger.reserve() else { break };
            surprise = history.saturating_sub(turn.input().0);
            let usage = Usage::new(history, turn.max_reply().0);
            ledger.settle(turn, Some(usage), "");
            history += usage.output.0 + (ledger.admit([sized(size)])[0].size as f64 * rate) as u64;
        }
        prop_assert!(ledger.spent().0 <= tokens + surprise);
    }
}
