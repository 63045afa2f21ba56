//! A full context window: old results fold into recall ids.

use serde_json::json;
use tidegate::{Limits, Tokens};
use tidegate_agent::scripted::{Request, Step};
use tidegate_agent::{Api, Event, Status};

use crate::rig::{Rig, answer};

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
        assert!((1..=3).contains(&folds(&rig)), "{api}: {} folds", folds(&rig));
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

#[test]
fn a_server_with_a_small_window_gets_a_lower_bound_whether_or_not_it_names_the_window() {
    for words in
        ["This model's maximum context length is 16384 tokens. You requested more.", "Prompt too long"]
    {
        let rig = Rig::new(Api::OpenAiChat, Limits { max_retries: 0, ..Limits::default() }, move |request| {
            if request.input + request.max_reply > Tokens(16_384) {
                Step::error(400, words)
            } else {
                filler(request)
            }
        });
        let outcome = rig.run("Fill.");
        assert!(outcome.report.contains("marker 0"), "{words}: {outcome:?}");
        let second = rig.server.requests().remove(1);
        assert!(second.system.contains(&format!("now cut at {} tokens", second.max_reply)), "{words}");
    }
}

#[test]
fn a_model_that_writes_less_at_a_time_is_asked_for_no_more() {
    let rig = Rig::new(Api::Anthropic, Limits::default(), |request| match request.max_reply > Tokens(4096) {
        true => {
            Step::error(400, &format!("max_tokens: {} > 4096, which is the maximum", request.max_reply.0))
        }
        false => Step::say(request.max_reply.to_string()),
    });
    assert_eq!(rig.run("Speak.").report, "4,096");
}

#[test]
fn a_reply_that_runs_into_the_window_is_asked_for_again_after_a_fold() {
    let full = json!({"content": [{"type": "text", "text": "So the"}], "stop_reason": "model_context_window_exceeded"});
    let script = move |request: &Request| {
        if request.input > Tokens(30_000) { answer(full.clone()) } else { filler(request) }
    };
    let rig = Rig::new(Api::Anthropic, Limits::default(), script);
    assert!(rig.run("Fill.").report.contains("marker 0"));
    assert!(!rig.server.requests().pop().unwrap().written.contains("So the"));
}
