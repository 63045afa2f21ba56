//! The shared store while it is down, silent or refusing.

use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use crate::bucket::{Bucket, given, id_in, succeeded};
use crate::relay::Relay;

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "never: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_store_that_fails_loses_nothing_names_the_cause_and_shows_no_key() {
    let (bucket, relay) = (Bucket::new(), Relay::start());
    let shared = bucket.machine().share("seq 50000");
    relay.silence(true);
    let machine = || bucket.machine().with("TIDEGATE_LOG", "trace").with("AWS_REGION", "us-east-1");
    for (here, cause) in [
        (machine().with("AWS_ENDPOINT_URL", "http://127.0.0.1:9"), "unreachable"),
        (machine().with("AWS_ENDPOINT_URL", &relay.url), "silent for 5 s"),
        (
            machine().with("AWS_ENDPOINT_URL", "http://id:made-up-secret@127.0.0.1:9"),
            "AWS_ENDPOINT_URL is not valid",
        ),
        (machine().with("AWS_SECRET_ACCESS_KEY", "made-up-secret-wrong"), "403 SignatureDoesNotMatch"),
        (machine().with("AWS_ACCESS_KEY_ID", "MADEUPUNKNOWN1"), "403 InvalidAccessKeyId"),
        (machine().with("AWS_SESSION_TOKEN", "made-up-secret\ntoken"), "AWS_SESSION_TOKEN is not valid"),
        (machine().with("AWS_ACCESS_KEY_ID", "").with("AWS_SECRET_ACCESS_KEY", ""), "no credentials"),
    ] {
        let result = here.run("tidegate run -- seq 900000 2>log");
        assert!(result.lines().next().unwrap().contains("| local: "), "{cause}: {result:.300}");
        here.recalls(id_in(&result), "seq 900000");
        let said = [
            here.failure(&format!("tidegate recall {shared}")),
            here.failure("tidegate doctor"),
            here.run("cat log"),
        ];
        for said in said {
            assert!(said.contains(cause), "{cause}: {said}");
            assert!(
                ["expired", "made-up-secret", "MADEUP"].iter().all(|word| !said.contains(word)),
                "{said}"
            );
        }
    }
    let reader = bucket.machine().with("AWS_ACCESS_KEY_ID", given("TEST_S3_READER"));
    reader.recalls(&shared, "seq 50000");
    assert!(reader.cut("seq 50000").1 && reader.failure("tidegate doctor").contains("403 AccessDenied"));
    let astray = bucket.machine().with("TIDEGATE_STORE", "s3://no-such-bucket");
    assert!(astray.failure(&format!("tidegate recall {shared}")).contains("404 NoSuchBucket"));
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_command_never_waits_for_the_store_and_what_failed_meanwhile_is_sent_at_its_end() {
    let (bucket, relay) = (Bucket::new(), Relay::start());
    let here = bucket.machine().with("AWS_ENDPOINT_URL", &relay.url);
    relay.silence(true);
    let mut run =
        here.shell("tidegate run -c 'seq 5000000; touch printed; until [ -e go ]; do sleep 0.1; done'");
    let run = run.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("all is printed", || here.path("printed").exists() && relay.connections() > 0);
    // The first parts are given up, and the pause after that ends.
    thread::sleep(Duration::from_secs(11));
    relay.silence(false);
    here.run("touch go");
    let result = succeeded(run.wait_with_output().unwrap());
    assert!(!result.contains("local"), "{result:.300}");
    bucket.machine().recalls(id_in(&result), "seq 5000000");
}

#[test]
#[ignore = "needs .ci/servers"]
fn the_parts_of_a_killed_command_are_never_recalled_and_can_be_purged() {
    let bucket = Bucket::new();
    let here = bucket.machine();
    let mut cap = here.shell("exec tidegate cap").stdin(Stdio::piped()).spawn().unwrap();
    Command::new("seq").arg("1000000").stdout(duplicate(cap.stdin.as_ref().unwrap())).status().unwrap();
    wait_until("three parts are sent", || bucket.keys().len() == 3);
    cap.kill().and_then(|()| cap.wait()).unwrap();
    let id = &here.run("tidegate saved")[..13];
    assert!(bucket.machine().failure(&format!("tidegate recall {id}")).contains("nothing is saved"));
    here.run("tidegate purge");
    assert_eq!(bucket.keys(), [""; 0]);
}

fn duplicate(pipe: &impl std::os::fd::AsFd) -> std::os::fd::OwnedFd {
    pipe.as_fd().try_clone_to_owned().unwrap()
}

#[test]
#[ignore = "needs .ci/servers"]
fn with_the_server_killed_and_restarted_under_load_every_notice_is_true() {
    let (bucket, done, cuts) = (Bucket::new(), AtomicBool::new(false), Mutex::new(Vec::new()));
    let machines = [(); 6].map(|()| bucket.machine());
    let control =
        |action| assert!(Command::new(given("TEST_S3_CTL")).arg(action).status().unwrap().success());
    let more = |local: bool| {
        let count = || cuts.lock().unwrap().iter().filter(|(_, _, _, is_local)| *is_local == local).count();
        let before = count();
        wait_until("twelve more cuts", || count() >= before + 12);
    };
    thread::scope(|threads| {
        for (number, machine) in machines.iter().enumerate() {
            let (done, cuts) = (&done, &cuts);
            threads.spawn(move || {
                for round in (0..).take_while(|_| !done.load(SeqCst)) {
                    let text = format!("seq {round} {}", if number == 0 { 700_000 } else { 20_000 + number });
                    let (id, is_local) = machine.cut(&text);
                    cuts.lock().unwrap().push((machine, text, id, is_local));
                    thread::sleep(Duration::from_millis(if is_local { 1500 } else { 100 }));
                }
            });
        }
        let outage = threads.spawn(|| {
            more(false);
            control("stop");
            more(true);
            control("start");
            more(false);
        });
        let outcome = outage.join();
        done.store(true, SeqCst);
        outcome.unwrap();
    });
    let there = bucket.machine();
    for (maker, text, id, is_local) in cuts.into_inner().unwrap() {
        if is_local { maker } else { &there }.recalls(&id, &text);
    }
}
