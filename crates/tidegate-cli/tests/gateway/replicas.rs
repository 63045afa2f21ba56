//! Two replicas with the same accounts act as one.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use tidegate::{NOTICE_START, Tokens};
use tidegate_protocols::Api;
use tidegate_protocols::scripted::{Request, Scripted, Step};

use crate::agent::{Agent, Went, assert_paced, reader};
use crate::rig::{Gateway, eventually, scratch, tidegate};

const BUDGET: Tokens = Tokens(250_000);
/// The turn in which a replica is killed, while the provider has its request.
const FATAL_TURN: usize = 3;

fn replica(home: &Path, model: &Scripted, accounts: Option<&str>) -> Gateway {
    let mut command = tidegate(home);
    command.args([
        "gateway",
        "--listen=0",
        "--lease-time=5s",
        "--upstream",
        &model.url(),
        &format!("--budget={}", BUDGET.0),
    ]);
    Gateway::of(command.envs(accounts.map(|url| ("TIDEGATE_ACCOUNTS", url))))
}

/// With a task of its own, since a database outlasts a test.
fn agent(api: Api, home: &Path) -> Agent {
    Agent { streams: true, max_reply: Some(4000), ..Agent::new(api, &format!("Read {}.", home.display())) }
}

fn alternate_and_kill(homes: [&Path; 2], accounts: Option<&str>) {
    for api in Api::ALL {
        let has_stalled = AtomicBool::new(false);
        let script = move |request: &Request| match request.turn == FATAL_TURN
            && !has_stalled.swap(true, Ordering::SeqCst)
        {
            true => Step::Stall,
            false => reader(1500)(request),
        };
        let model = Scripted::serve(script).unwrap();
        let mut replicas = homes.map(|home| replica(home, &model, accounts));
        let mut agent = agent(api, &homes[0].join(api.name()));
        (0..FATAL_TURN).for_each(|turn| agent.work(&replicas[turn % 2].address, 1));

        let doomed = replicas[1].address.clone();
        std::thread::scope(|threads| {
            let broken = threads.spawn(|| agent.step(&doomed));
            eventually(|| model.requests().get(FATAL_TURN).map(drop));
            replicas[1] = replica(homes[1], &model, accounts);
            assert!(matches!(broken.join().unwrap(), Went::Broke));
        });
        let last = replicas
            .iter()
            .cycle()
            .map(|replica| agent.step(&replica.address))
            .find(|went| !matches!(went, Went::Called));
        assert!(matches!(last, Some(Went::Said(_))), "{last:?}");

        let requests = model.requests();
        assert_paced(&requests);
        let lost = &requests[FATAL_TURN];
        assert!(lost.last().starts_with(NOTICE_START) && lost.results == requests[FATAL_TURN + 1].results);
        assert!(
            (BUDGET.0 / 2..=BUDGET.0).contains(&(model.billed() + lost.input).0),
            "{api}: {}",
            model.billed()
        );
        agent.say("Go on.");
        replicas.iter().for_each(|replica| drop(agent.refusal(&replica.address)));
    }
}

#[test]
fn on_one_machine_a_conversation_that_alternates_keeps_its_history_and_budget_when_one_is_killed() {
    alternate_and_kill([scratch().path(); 2], None);
}

#[test]
#[ignore = "needs .ci/servers"]
fn on_postgres_a_conversation_that_alternates_keeps_its_history_and_budget_when_one_is_killed() {
    alternate_and_kill([scratch().path(), scratch().path()], Some(&std::env::var("TEST_POSTGRES").unwrap()));
}

#[test]
#[ignore = "needs .ci/servers"]
fn while_postgres_is_down_nothing_is_sent_and_afterwards_the_run_goes_on() {
    let control = |verb| {
        assert!(
            Command::new(std::env::var("TEST_POSTGRES_CTL").unwrap()).arg(verb).status().unwrap().success()
        )
    };
    let (home, model) = (scratch(), Scripted::serve(reader(1500)).unwrap());
    let gateway = replica(home.path(), &model, Some(&std::env::var("TEST_POSTGRES").unwrap()));
    let mut agent = agent(Api::Anthropic, home.path());
    agent.work(&gateway.address, 2);
    control("stop");
    let (went, health) = (agent.step(&gateway.address), gateway.get("/healthz", ""));
    control("start");
    assert!(
        matches!(&went, Went::Refused(answer) if answer.status() == 503 && !answer.text().contains("made-up-password")),
        "{went:?}"
    );
    assert_eq!((health.status(), model.requests().len()), (503, 2));
    eventually(|| (gateway.get("/healthz", "").status() == 200).then_some(()));
    agent.finish(&gateway.address);
    assert_paced(&model.requests());
    assert!(model.billed() <= BUDGET);
}
