//! A full context window: old results fold into recall ids.

use serde_json::json;
use tidegate::{Limits, Tokens};
use tidegate_agent::scripted::{Request, Step};
use tidegate_agent::{Api, Event, Status};

use crate::rig::Rig;

/// Makes twelve results of about 4,000 tokens, then recalls the first.
fn filler(request: &Request) -> Step {
    match request.turn {
        turn @ 0..12 => Step::call("exec", json!({"cmd": format!("echo marker {turn}; seq 1000 2000")})),
        12 => {
            let (_, rest) = request.results[0].split_once("recall ").unwrap();
            let id: String = rest.chars().take_while(char::is_ascii_alphanumeric).collect();
            Step::call("recall", json!({"id": id, "grep": "marker"}))
        }
        _ => Step::say(request.last()),
    }
}

fn folds(rig: &Rig) -> usize {
    rig.records().iter().filter(|record| matches!(record.event, Event::Folded { .. })).count()
}

#[test]
fn near_a_full_window_old_results_fold_in_batches_and_can_be_recalled() {
    for api in Api::ALL {
        let rig = Rig::new(api, Limits { context_window: Some(Tokens(40_000)), ..Limits::default() }, filler);
        let outcome = rig.run("Fill.");
        assert!(outcome.report.contains("marker 0"), "{api}: {}", outcome.report);
        let requests = rig.server.requests();
        assert!(requests.iter().all(|request| request.input + request.max_reply <= Tokens(40_000)), "{api}");
        assert!(requests.iter().any(|request| request.last().contains("context tokens left")), "{api}");
        assert!((1..=2).contains(&folds(&rig)), "{api}: {} folds", folds(&rig));
    }
}

#[test]
fn a_providers_too_long_folds_and_retries() {
    for api in Api::ALL {
        let script =
            |request: &Request| if request.input > Tokens(30_000) { Step::TooLong } else { filler(request) };
        let rig = Rig::new(api, Limits::default(), script);
        let outcome = rig.run("Fill.");
        assert!(outcome.report.contains("marker 0"), "{api}: {}", outcome.report);
        assert_eq!(outcome.tokens_spent, rig.server.billed());
        let folded = rig.results().remove(0);
        insta::allow_duplicates!(insta::with_settings!({filters => vec![(r"recall \w+", "recall ID")]}, {
            insta::assert_snapshot!(folded, @"[tidegate truncated: true | folded | recall ID]");
        }));
    }
}

#[test]
fn too_long_with_nothing_left_to_fold_ends_in_a_report() {
    let script = |request: &Request| if request.turn == 2 { Step::TooLong } else { filler(request) };
    let rig = Rig::new(Api::Anthropic, Limits::default(), script);
    let outcome = rig.run("Fill.");
    assert_eq!((outcome.status, folds(&rig)), (Status::Failed, 2));
    assert!(outcome.report.contains("prompt is too long"), "{}", outcome.report);
}
