//! Random trees of agents that work at once through two replicas, while the provider fails and replicas are killed.
//!
//! The seed fixes each tree and what its model does. How the agents interleave is left to the threads.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;
use tidegate_protocols::Api;
use tidegate_protocols::scripted::{Request, Scripted, Step};

use crate::agent::{Agent, Went, history};
use crate::rig::{Gateway, scratch};

/// `TIDEGATE_TEST_TREES` plays more.
const TREES: u64 = 8;

fn roll(sides: u64, dice: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(dice) % sides
}

struct Tree<'a> {
    seed: u64,
    home: &'a Path,
    upstream: String,
    flags: String,
    replicas: [Mutex<Gateway>; 2],
    /// The agents that were funded and did not get to answer.
    silenced: Mutex<Vec<String>>,
}

impl Tree<'_> {
    fn play(&self, task: &str) {
        let dice = |sides, what: &str, turn: u64| roll(sides, (self.seed, task, what, turn));
        let mut agent = Agent::new(Api::ALL[dice(4, "api", 0) as usize], task).with("x-tidegate-run: tree");
        agent.streams = dice(2, "streams", 0) == 0;
        agent.max_reply = [agent.max_reply, Some(1500), Some(32_000)][dice(3, "bound", 0) as usize];
        std::thread::scope(|threads| {
            for step in 0.. {
                let replica = &self.replicas[step as usize % 2];
                let address = replica.lock().unwrap().address.clone();
                if self.seed % 2 == 1 && dice(12, "kill", step) == 0 {
                    threads.spawn(|| {
                        *replica.lock().unwrap() = Gateway::start(self.home, &self.upstream, &self.flags)
                    });
                }
                match agent.step(&address) {
                    Went::Called if task.len() < 5 && step < 3 && dice(2, "spawn", step) == 0 => {
                        for child in 0..=dice(2, "children", step) {
                            threads.spawn(move || self.play(&format!("{task}.{step}{child}")));
                        }
                    }
                    Went::Said(_) => break,
                    Went::Refused(answer) if answer.status() == 402 => {
                        self.silenced
                            .lock()
                            .unwrap()
                            .extend((agent.history.len() > 1).then(|| format!("{task}: {}", answer.text())));
                        break;
                    }
                    Went::Refused(answer) => assert_eq!(answer.status(), 529, "{}", answer.text()),
                    Went::Called | Went::Broke => (),
                }
            }
        });
    }
}

fn model(seed: u64) -> Scripted {
    let requests = AtomicU64::new(0);
    let script = move |request: &Request| {
        let dice = |sides, what: &str| roll(sides, (seed, &request.task, what, request.turn));
        let words = |most: u64| "word ".repeat(dice(most, "words").min(request.max_reply.0 / 4) as usize);
        let call = |at| json!({"lines": ([1, 30, 300, 1500][roll(4, (dice(99, "size"), at)) as usize]), "notes": words(300)});
        match roll(8, (seed, requests.fetch_add(1, Ordering::Relaxed))) {
            0 => Step::error(529, "Overloaded."),
            _ if !request.may_call => Step::say("word ".repeat(dice(6000, "report") as usize + 1)),
            _ if dice(15, "done") == 0 => Step::say("Done."),
            _ => Step::calls("read_log", (0..=dice(3, "calls")).map(call)),
        }
    };
    Scripted::serve(script).unwrap()
}

#[test]
fn no_budget_is_passed_and_every_request_extends_the_one_before() {
    let trees = std::env::var("TIDEGATE_TEST_TREES").map_or(TREES, |trees| trees.parse().unwrap());
    let (mut agents, mut reports) = (0, 0);
    for seed in 0..trees {
        let (home, model) = (scratch(), model(seed));
        let (budget, child_budget) = (80_000 + roll(250_000, seed), 30_000 + roll(60_000, (seed, 1)));
        let flags = format!("--budget {budget} --child-budget {child_budget} --lease-time 5s");
        let replicas = [(); 2].map(|()| Mutex::new(Gateway::start(home.path(), &model.url(), &flags)));
        let tree = Tree {
            seed,
            home: home.path(),
            upstream: model.url(),
            flags,
            replicas,
            silenced: Mutex::default(),
        };
        tree.play("1");

        assert!(model.billed().0 <= budget, "seed {seed}: {} of {budget}", model.billed());
        let mut by_agent = BTreeMap::<_, Vec<_>>::new();
        model
            .requests()
            .into_iter()
            .for_each(|request| by_agent.entry(request.task.clone()).or_default().push(request));
        for (task, requests) in &by_agent {
            // A request for the report that failed is part of no history.
            let kept = |request: &Request| {
                history(request)[..history(request).len() - usize::from(!request.may_call)].to_vec()
            };
            assert!(
                requests.windows(2).all(|pair| kept(&pair[1]).starts_with(&kept(&pair[0]))),
                "seed {seed}: {task} changed"
            );
            let answered: BTreeMap<_, _> = requests.iter().map(|request| (request.turn, request)).collect();
            let input: u64 = answered.values().map(|request| request.input.0).sum();
            assert!(
                task == "1" || input <= child_budget,
                "seed {seed}: {task} sent {input} of {child_budget}"
            );
            let has_reported = !requests.last().unwrap().may_call;
            // What a kill breaks off is charged in full, and may take the last turns with it.
            let warned = answered.values().filter(|request| request.may_call && request.warned()).count();
            assert!(
                seed % 2 == 1 || !has_reported || warned >= 3,
                "seed {seed}: {task} had {warned} turns after its warning"
            );
            (agents, reports) = (agents + 1, reports + u64::from(has_reported));
        }
        let silenced = tree.silenced.lock().unwrap();
        assert!(seed % 2 == 1 || silenced.is_empty(), "seed {seed}: {silenced:?}");
    }
    assert!(agents > trees && reports > trees / 2, "{agents} agents, {reports} reports");
}
