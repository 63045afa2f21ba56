//! The cost of a reservation, embedded and on the PostgreSQL server that `TEST_POSTGRES` names.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tidegate::{Home, Limits, Tokens, Usage};
use tidegate_accounts::{Accounts, Embedded, SharedLedger, SharedRun};

use crate::bench::{Bench, figure, goal, ms};

const ROUNDS: usize = 1000;
const AGENTS: usize = 32;
const SPAN: Duration = Duration::from_secs(3);

pub fn reservations(bench: &Bench) {
    let mut limits = Limits { budget: Some(Tokens(1 << 40)), ..Limits::default() };
    measure(
        "embedded",
        Arc::new(Embedded::open(&Home::at(bench.folder()), limits.store_keep).unwrap()),
        &limits,
    );
    let Ok(url) = std::env::var("TEST_POSTGRES") else {
        return println!("PostgreSQL is left out: run this under .ci/servers");
    };
    // The second is no setting to use, since a crash would forget reservations. It shows what is not the disk's time.
    for (kind, query) in [("PostgreSQL", ""), ("PostgreSQL, no flush", "?options=-csynchronous_commit%3Doff")]
    {
        limits.set("accounts", &format!("{url}{query}")).unwrap();
        measure(kind, tidegate_accounts::open(&limits).unwrap(), &limits);
    }
}

fn measure(kind: &str, accounts: Arc<dyn Accounts>, limits: &Limits) {
    let stamp = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos();
    let join = |name: String| {
        let run = SharedRun::new(accounts.clone(), &format!("bench {stamp} {name}")).unwrap();
        SharedLedger::join(&run, limits, "the task").unwrap()
    };
    for agents in [1, AGENTS] {
        let mut ledgers = Vec::from_iter((0..agents).map(|_| join(format!("of {agents}"))));
        let mut times = Vec::from_iter((0..ROUNDS).map(|_| request(&mut ledgers[0])));
        times.sort();
        goal(&format!("{kind}: a reservation in a run of {agents}"), ms(times[ROUNDS / 2]), 2.0, "ms");
        figure("  its 99th percentile", ms(times[ROUNDS * 99 / 100]), "ms");
    }
    for (runs, what) in [(AGENTS, "32 runs"), (1, "one run of 32")] {
        let ledgers = Vec::from_iter((0..AGENTS).map(|at| join(format!("{} of {runs} runs", at % runs))));
        let began = Instant::now();
        let work =
            |mut ledger| (0..).take_while(|_| began.elapsed() < SPAN).map(|_| request(&mut ledger)).count();
        let done: usize = std::thread::scope(|threads| {
            let running =
                Vec::from_iter(ledgers.into_iter().map(|ledger| threads.spawn(move || work(ledger))));
            running.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        figure(
            &format!("{kind}: reserved and settled, {what}"),
            done as f64 / SPAN.as_secs_f64(),
            "a second",
        );
    }
}

/// Reserves and settles, and gives the time of the first.
fn request(ledger: &mut SharedLedger) -> Duration {
    let began = Instant::now();
    let turn = ledger.reserve().unwrap();
    let took = began.elapsed();
    ledger.settle(turn, Some(Usage::new(2000, 100)), "");
    assert!(ledger.outage().is_none());
    took
}
