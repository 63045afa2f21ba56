//! Pacing: no worker runs out without a warning, turns to act on it and a report.

use serde_json::json;
use tidegate::{Limits, Tokens};
use tidegate_agent::scripted::{Request, Step};
use tidegate_agent::{Api, Status};

use crate::incident::{self, BUDGET, TASK};
use crate::rig::{Rig, budget, turns_after_warning};

fn incident(api: Api, budget: Limits, script: fn(&Request) -> Step) -> Rig {
    let rig = Rig::new(api, budget, script);
    incident::write_source(rig.folder()).unwrap();
    rig
}

#[test]
fn a_stubborn_pager_is_hinted_then_warned_and_still_reports() {
    for api in Api::ALL {
        let rig = incident(api, budget(BUDGET.0), incident::stubborn);
        let outcome = rig.run(TASK);
        assert_eq!(outcome.status, Status::BudgetExhausted, "{api}");
        assert!(outcome.report.ends_with("changed nothing."), "{api}: {}", outcome.report);
        assert!(outcome.tokens_spent <= BUDGET && outcome.tokens_spent == rig.server.billed());
        let requests = rig.server.requests();
        assert!(requests[3].last().contains("[tidegate hint:"), "{api}");
        assert!(turns_after_warning(&requests) >= 3, "{api}");
    }
}

#[test]
fn a_pager_that_heeds_the_warning_lands_its_edit() {
    for api in Api::ALL {
        let rig = incident(api, budget(BUDGET.0), incident::heedful);
        let outcome = rig.run(TASK);
        assert_eq!((outcome.status, outcome.files_changed), (Status::Completed, vec!["engine.rs".into()]));
        assert!(incident::changed(rig.folder()), "{api}");
    }
}

#[test]
fn outline_and_symbol_do_the_job_on_a_budget_of_40k() {
    for api in Api::ALL {
        let rig = incident(api, budget(40_000), incident::frugal);
        assert_eq!(rig.run(TASK).status, Status::Completed);
        assert!(incident::changed(rig.folder()), "{api}");
    }
}

#[test]
fn forty_thousand_is_enough_for_a_model_that_takes_all_it_may() {
    for api in Api::ALL {
        let rig = Rig::new(api, budget(40_000), |request| match request.may_call {
            true => {
                let padding = " x".repeat(request.max_reply.as_usize() / 2);
                Step::call("exec", json!({"cmd": format!("seq 100000 #{padding}")}))
            }
            false => Step::say(" word".repeat(50_000)),
        });
        let outcome = rig.run("Count.");
        assert!(outcome.report.contains("word word"), "{api}: {}", outcome.report);
        assert!(rig.server.billed() <= Tokens(40_000), "{api}");
        assert!(turns_after_warning(&rig.server.requests()) >= 3, "{api}");
    }
}

#[test]
fn twelve_floods_add_at_most_max_turn_tokens() {
    for api in Api::ALL {
        let rig =
            Rig::once(api, Limits::default(), Step::calls("exec", vec![json!({"cmd": "seq 30000"}); 12]));
        rig.run("Flood.");
        let results = rig.results();
        assert_eq!(results.iter().filter(|result| result.contains("truncated: true")).count(), 12);
        let added: Tokens = results.iter().map(|result| api.tokenizer().count(result)).sum();
        assert!((Tokens(24_000)..=Limits::default().max_turn_tokens).contains(&added), "{api}: {added}");
    }
}

#[test]
fn twelve_floods_a_turn_do_not_take_the_last_turns() {
    for api in Api::ALL {
        let rig = Rig::new(api, budget(60_000), |request| match request.may_call {
            true => Step::calls("exec", vec![json!({"cmd": "seq 9000"}); 12]),
            false => Step::say("Flooded."),
        });
        assert_eq!(rig.run("Flood.").report, "Flooded.", "{api}");
        assert!(rig.server.billed() <= Tokens(60_000), "{api}");
        assert!(turns_after_warning(&rig.server.requests()) >= 3, "{api}");
        assert!(
            rig.results()
                .iter()
                .all(|result| result.contains("truncated: true") && result.contains("recall "))
        );
    }
}

#[test]
fn full_turns_of_floods_do_not_take_the_last_turns() {
    for (api, tokens) in Api::ALL.into_iter().zip([40_000, 150_000, 60_000, 45_000]) {
        let rig = Rig::new(api, budget(tokens), |request| match request.may_call {
            true => Step::calls("read", vec![json!({"path": "a"}); 64]),
            false => Step::say("Flooded."),
        });
        std::fs::write(rig.folder().join("a"), "a line\n".repeat(1000)).unwrap();
        assert_eq!(rig.run("Flood.").report, "Flooded.", "{api}");
        assert!(rig.server.billed() <= Tokens(tokens), "{api}");
        assert!(turns_after_warning(&rig.server.requests()) >= 3, "{api}");
    }
}

#[test]
fn calls_whose_results_are_not_affordable_are_refused_but_a_write_lands() {
    let mut calls = vec![("exec".to_owned(), json!({"cmd": "seq 999"})); 63];
    calls.push(("write".to_owned(), json!({"path": "a", "content": "x"})));
    let rig = Rig::once(Api::OpenAiChat, budget(30_000), Step::Calls(calls));
    assert_eq!(rig.run("Flood.").files_changed, ["a"]);
    let results = rig.results();
    let first = results.iter().position(|result| result.starts_with("Not run")).unwrap();
    assert_eq!(results[first], format!("Not run: there is room for the results of {first} calls a turn."));
    assert_eq!(results[62], "Not run.");
}

#[test]
fn the_notices_of_many_floods_do_not_pass_a_small_max_turn_tokens() {
    let limits = Limits { max_turn_tokens: Tokens(1000), ..Limits::default() };
    let rig = Rig::once(Api::OpenAiChat, limits, Step::calls("exec", vec![json!({"cmd": "seq 999"}); 64]));
    rig.run("Flood.");
    let added: Tokens = rig.results().iter().map(|result| Api::OpenAiChat.tokenizer().count(result)).sum();
    assert!(added <= Tokens(1000), "{added}");
}

#[test]
fn a_budget_that_is_too_small_is_refused_before_any_request() {
    let rig = Rig::once(Api::OpenAiChat, budget(9000), Step::say("Never."));
    let error = rig.try_run("Anything.").unwrap_err().to_string();
    assert!(error.starts_with("a budget of 9,000 tokens is too small"), "{error}");
    assert!(rig.server.requests().is_empty());
}

#[test]
fn without_usage_our_own_count_paces_the_worker() {
    for api in Api::ALL {
        let rig =
            incident(api, budget(150_000), |request| Step::Unmetered(incident::stubborn(request).into()));
        let outcome = rig.run(TASK);
        let billed = rig.server.billed().0;
        assert_eq!(outcome.status, Status::BudgetExhausted);
        assert!(
            billed <= 150_000 && outcome.tokens_spent.0.abs_diff(billed) < billed / 20,
            "{api}: {billed}"
        );
    }
}

#[test]
fn cached_weight_discounts_what_the_provider_had_cached() {
    let mut limits = Limits::default();
    limits.set("cached_weight", "0").unwrap();
    let rig = Rig::once(Api::Anthropic, limits, Step::say("Done."));
    let spent = rig.run("Nothing.").tokens_spent;
    assert_eq!(spent, rig.server.billed() - Tokens(rig.server.requests()[0].input.0 / 2));
}

#[test]
fn calls_past_max_turn_calls_are_answered_but_not_run() {
    let writes = (0..70).map(|n| json!({"path": format!("{n}.txt"), "content": "x"}));
    let rig = Rig::once(Api::Anthropic, Limits::default(), Step::calls("write", writes));
    assert_eq!(rig.run("Write.").files_changed.len(), 64);
    insta::assert_snapshot!(rig.results()[69], @"Not run: a turn runs at most 64 calls.");
}

#[test]
fn paging_by_shell_gets_the_hint_and_asking_different_questions_does_not() {
    let hinted = |script: fn(&Request) -> Step| {
        let rig = incident(Api::OpenAiChat, Limits { max_steps: Some(4), ..Limits::default() }, script);
        rig.run(TASK);
        rig.results().iter().position(|result| result.contains("[tidegate hint: 3 reads"))
    };
    let by_shell = |request: &Request| {
        Step::call("exec", json!({"cmd": format!("sed -n '{0}001,{0}400p' engine.rs", request.turn + 1)}))
    };
    assert_eq!(hinted(by_shell), Some(2));
    let by_search =
        |request: &Request| Step::call("search", json!({"pattern": format!("stage_{}", request.turn + 1)}));
    assert_eq!(hinted(by_search), None);
}

#[test]
fn a_turn_keeps_to_the_max_turn_calls_and_max_turn_tokens_that_were_set() {
    let limits = Limits { max_turn_calls: 2, max_turn_tokens: Tokens(900), ..Limits::default() };
    let rig = Rig::once(Api::OpenAiChat, limits, Step::calls("exec", vec![json!({"cmd": "seq 9000"}); 3]));
    rig.run("Flood.");
    let results = rig.results();
    assert_eq!(results[2], "Not run: a turn runs at most 2 calls.");
    let added: Tokens = results.iter().map(|result| Api::OpenAiChat.tokenizer().count(result)).sum();
    assert!((Tokens(600)..=Tokens(900)).contains(&added), "{added}");
}

#[test]
fn a_failing_suite_is_run_25_times_on_150k_and_shows_its_error_each_time() {
    let rig = Rig::new(Api::OpenAiChat, budget(150_000), |request| match request.may_call {
        true => Step::Calls(vec![
            ("write".into(), json!({"path": "sum", "content": request.turn.to_string()})),
            ("exec".into(), json!({"cmd": "sh test"})),
        ]),
        false => Step::say("It still fails."),
    });
    let suite = "passes() { seq $1 $2 | sed 's/.*/test case_& ... ok/'; }; passes 1 1500; \
                 echo \"error: assertion failed: $(cat sum) == -1\"; passes 1501 3000; exit 1";
    std::fs::write(rig.folder().join("test"), suite).unwrap();
    assert!(rig.run("Fix.").tokens_spent <= Tokens(150_000));
    let requests = rig.server.requests();
    let shows_its_error =
        |request: &Request| request.last().contains(&format!("failed: {} == -1", request.turn - 1));
    assert!(requests.len() > 25 && requests[1..].iter().all(shows_its_error), "{} requests", requests.len());
}

#[test]
fn four_pages_a_turn_on_100k_bring_no_warning_before_40k() {
    for api in Api::ALL {
        let page =
            |at: usize| json!({"path": "engine.rs", "lines": format!("{}:{}", at * 400 + 1, at * 400 + 400)});
        let rig = Rig::new(api, budget(100_000), move |request| match request.may_call {
            true => Step::calls("read", (0..4).map(|at| page((request.turn * 4 + at) % 35))),
            false => Step::say("Read."),
        });
        incident::write_source(rig.folder()).unwrap();
        rig.run(TASK);
        let requests = rig.server.requests();
        let spent: Tokens =
            requests.iter().take_while(|request| !request.warned()).map(|request| request.input).sum();
        assert!(spent >= Tokens(40_000) && turns_after_warning(&requests) >= 3, "{api}: {spent}");
    }
}
