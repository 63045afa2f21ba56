//! The warning, the last turns, the report and the refusal.

use serde_json::json;
use tidegate::Tokens;
use tidegate_gateway::Event;
use tidegate_protocols::Api;
use tidegate_protocols::scripted::{Request, Scripted, Step};

use crate::agent::{Agent, Went, assert_paced, reader};
use crate::rig::{Gateway, Raw, log, records, scratch, settled};

fn of_task(model: &Scripted, task: &str) -> Vec<Request> {
    model.requests().into_iter().filter(|request| request.task == task).collect()
}

#[test]
fn in_every_protocol_an_agent_is_warned_gets_its_turns_reports_and_is_then_refused() {
    for (api, streams) in Api::ALL.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let (home, model) = (scratch(), Scripted::serve(reader(400)).unwrap());
        let gateway = Gateway::start(home.path(), &model.url(), "--budget 120k");
        let mut agent = Agent { streams, ..Agent::new(api, "Read it all.") };
        assert_eq!(agent.finish(&gateway.address), "My report.");
        let requests = model.requests();
        assert_paced(&requests);
        assert!((80_000..=120_000).contains(&model.billed().0), "{api}: {}", model.billed());
        let charged: Tokens =
            settled(home.path(), requests.len()).iter().map(|exchange| exchange.charged).sum();
        assert_eq!(charged, model.billed(), "{api}, streamed: {streams}");

        agent.say("Go on.");
        assert!(agent.refusal(&gateway.address).contains("of 120,000 tokens are left"));
        assert_eq!(model.requests().len(), requests.len());
    }
}

#[test]
fn a_model_that_writes_all_it_may_stays_within_a_budget_in_dollars() {
    let wordy = |request: &Request| match request.may_call {
        true => Step::call(
            "read_log",
            json!({"lines": 200, "notes": "word ".repeat(request.max_reply.as_usize().min(3000) / 2)}),
        ),
        false => Step::say("word ".repeat(40_000)),
    };
    let (home, model) = (scratch(), Scripted::serve(wordy).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget $0.60 --price 3,0.30,15");
    Agent::new(Api::OpenAiChat, "Write.").finish(&gateway.address);
    assert_paced(&model.requests());
    let cost: f64 =
        settled(home.path(), model.requests().len()).iter().map(|one| f64::from(one.cost_usd.unwrap())).sum();
    assert!((0.45..=0.60).contains(&cost), "{cost}");
    assert!(model.last_request().unwrap().results.concat().contains("of $0.60 left"));
}

#[test]
fn a_child_keeps_to_its_own_budget_and_cannot_take_its_parents_last_turns() {
    for (flags, most_for_child) in [("--budget 400k --child-budget 60k", 60_000), ("--budget 150k", 150_000)]
    {
        let (home, model) = (scratch(), Scripted::serve(reader(300)).unwrap());
        let gateway = Gateway::start(home.path(), &model.url(), flags);
        let session = |task| Agent::new(Api::Anthropic, task).with("x-claude-code-session-id: s1");
        let (mut parent, mut child) = (session("Lead."), session("Help.").with("x-claude-code-agent-id: a1"));
        parent.work(&gateway.address, 1);
        let before = model.billed();
        child.finish(&gateway.address);
        assert!((40_000..=most_for_child).contains(&(model.billed() - before).0));
        parent.finish(&gateway.address);
        ["Lead.", "Help."].into_iter().for_each(|task| assert_paced(&of_task(&model, task)));
        assert!(model.billed().0 <= if most_for_child == 60_000 { 400_000 } else { 150_000 });
    }
}

#[test]
fn an_agent_that_cannot_be_funded_is_refused_at_once_until_another_has_answered() {
    let script = |request: &Request| {
        if request.turn == 0 { Step::call("read_log", json!({})) } else { Step::say("Done.") }
    };
    let (home, model) = (scratch(), Scripted::serve(script).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 35k");
    let agent = |task| Agent::new(Api::OpenAiChat, task).with("x-tidegate-run: one");
    let (mut first, mut second) = (agent("First."), agent("Second."));
    first.work(&gateway.address, 1);
    assert!(second.refusal(&gateway.address).contains("cannot fund this"));
    first.finish(&gateway.address);
    second.finish(&gateway.address);
    assert!(agent(&log(2000)).refusal(&gateway.address).contains("too small"));
    assert_eq!(
        records(home.path()).iter().filter(|record| matches!(record.event, Event::Refused { .. })).count(),
        2
    );
}

#[test]
fn runs_are_kept_apart_by_name_credential_and_opening_and_a_fresh_start_is_a_new_run() {
    let (home, model) = (scratch(), Scripted::serve(reader(100)).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 40k");
    let agent = || Agent::new(Api::OpenAiChat, "The same task.");
    let other_key =
        Agent { headers: "authorization: Bearer sk-another-0123456789\r\n".to_owned(), ..agent() };
    let mut lengths = Vec::new();
    for mut agent in [
        agent(),
        agent(),
        agent().with("x-tidegate-run: a"),
        agent().with("x-tidegate-run: b"),
        other_key.with("x-tidegate-run: a"),
    ] {
        let before = model.requests().len();
        agent.finish(&gateway.address);
        assert_paced(&model.requests()[before..]);
        lengths.push(model.requests().len() - before);
    }
    assert!(lengths.iter().all(|length| *length == lengths[0]), "{lengths:?}");
    agent().with("x-tidegate-run: a").refusal(&gateway.address);
}

#[test]
fn instructions_that_change_in_each_turn_do_not_start_a_new_budget() {
    let (home, model) = (scratch(), Scripted::serve(reader(100)).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 40k");
    let mut agent = Agent::new(Api::OpenAiChat, "Read.");
    agent.history.insert(0, json!({}));
    for minute in 0.. {
        agent.history[0] = json!({"role": "system", "content": format!("It is minute {minute}.")});
        if let Went::Said(_) = agent.step(&gateway.address) {
            break;
        }
        assert!(model.billed() <= Tokens(40_000));
    }
    let change = settled(home.path(), 2)[1].change.clone().unwrap();
    assert_eq!((change.message, &*change.text), (Some(0), "It is minute 1."));
}

#[test]
fn a_sub_agents_own_session_is_in_the_run_of_its_ancestors() {
    let (home, model) = (scratch(), Scripted::serve(reader(1)).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 1M");
    for headers in [
        "x-session-id: a",
        "x-session-id: b\r\nx-parent-session-id: a",
        "x-session-id: c\r\nx-parent-session-id: b",
    ] {
        Agent::new(Api::Anthropic, "Work.").with(headers).work(&gateway.address, 1);
    }
    let mains = records(home.path()).into_iter().filter_map(|record| match record.event {
        Event::Agent { main, .. } => Some(main),
        _ => None,
    });
    assert_eq!(mains.collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn requests_at_once_never_pass_the_budget_with_or_without_tools() {
    for tools in [vec![], vec!["read_log"]] {
        let slow = |_: &Request| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            Step::say("word ".repeat(3000))
        };
        let (home, model) = (scratch(), Scripted::serve(slow).unwrap());
        let gateway = Gateway::start(home.path(), &model.url(), "--budget 50k");
        let agent = Agent {
            tools,
            max_reply: Some(2000),
            ..Agent::new(Api::OpenAiChat, &log(100)).with("x-tidegate-run: r")
        };
        std::thread::scope(|threads| {
            (0..40).for_each(|_| drop(threads.spawn(|| agent.clone().step(&gateway.address))))
        });
        assert!((25_000..=50_000).contains(&model.billed().0), "{}", model.billed());
    }
}

#[test]
fn the_bound_on_a_reply_changes_only_when_the_budget_needs_it_and_thinking_with_it() {
    let (home, upstream) = (scratch(), Raw::start());
    let bounds = |flags, api, edit: fn(&mut serde_json::Value)| {
        let (gateway, agent) = (Gateway::start(home.path(), &upstream.url, flags), Agent::new(api, "Think."));
        let mut body = agent.body();
        edit(&mut body);
        (upstream.forwarded(&gateway, agent.path(), "", &body), body)
    };
    let thinking = |body: &mut serde_json::Value| {
        (body["max_tokens"], body["thinking"]) =
            (json!(32_000), json!({"type": "enabled", "budget_tokens": 31_999}));
    };
    for (sent, own) in
        [bounds("--budget 2M", Api::Anthropic, thinking), bounds("--budget 2M", Api::OpenAiChat, |_| ())]
    {
        assert_eq!(sent, own);
    }
    let sent = bounds("--budget 60k", Api::Anthropic, thinking).0;
    assert_eq!((&sent["max_tokens"], &sent["thinking"]["budget_tokens"]), (&json!(8000), &json!(4000)));
    let sent = bounds("--budget 60k", Api::Gemini, |body| {
        body["generation_config"] = json!({"thinking_config": {"thinking_budget": 20_000}});
    });
    assert_eq!(
        sent.0["generation_config"],
        json!({"thinking_config": {"thinking_budget": 4000}, "maxOutputTokens": 8000})
    );
    assert_eq!(bounds("--budget 60k", Api::OpenAiChat, |body| body["n"] = json!(4)).0["max_tokens"], 2000);
    let newer = bounds("--budget 60k --max-reply-tokens 3000", Api::OpenAiChat, |body| {
        body["model"] = json!("gpt-5")
    });
    assert_eq!(newer.0["max_completion_tokens"], 3000);
}

#[test]
fn a_history_that_the_provider_keeps_is_paced_like_any_other() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 80k");
    let mut body =
        json!({"model": "m", "tools": [{"type": "function", "name": "read_log"}], "input": "Read."});
    let (mut history, mut billed, mut warned) = (0, 0, 0);
    for turn in 0.. {
        let mut client =
            crate::rig::send(&gateway.address, "POST", "/v1/responses", "", body.to_string().as_bytes())
                .unwrap();
        let (request, mut socket) = upstream.next();
        history +=
            tidegate::Tokenizer::O200k.count(request.json()["input"][0]["output"].as_str().unwrap_or("")).0
                + 30;
        billed += history + 10;
        let call = json!({"type": "function_call", "call_id": format!("c{turn}"), "name": "read_log", "arguments": "{}"});
        let reply = json!({"id": format!("r{turn}"), "output": [call], "usage": {"input_tokens": history, "output_tokens": 10}}).to_string();
        crate::rig::write(
            &mut socket,
            &format!(
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{reply}",
                reply.len()
            ),
        );
        crate::rig::Message::read(&mut client).unwrap();
        if request.json()["tool_choice"] == "none" {
            break;
        }
        warned += usize::from(warned > 0 || request.text().contains("[tidegate budget:"));
        body["previous_response_id"] = format!("r{turn}").into();
        body["input"] =
            json!([{"type": "function_call_output", "call_id": format!("c{turn}"), "output": log(300)}]);
    }
    assert!(warned >= 3 && (50_000..=80_000).contains(&billed), "{warned}, {billed}");
}

#[test]
fn a_raised_budget_lets_an_agent_that_has_reported_go_on() {
    let (home, model) = (scratch(), Scripted::serve(reader(100)).unwrap());
    let mut agent = Agent::new(Api::Anthropic, "Read.");
    agent.finish(&Gateway::start(home.path(), &model.url(), "--budget 40k").address);
    let before = model.requests().len();
    agent.say("Go on.");
    agent.finish(&Gateway::start(home.path(), &model.url(), "--budget 150k").address);
    assert_paced(&model.requests()[before..]);
    assert!(model.billed() <= Tokens(150_000));
}

#[test]
fn requests_for_structured_output_hold_no_last_turns() {
    let (home, model) = (scratch(), Scripted::serve(reader(1)).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 30k");
    for api in Api::ALL {
        let agent = Agent::new(api, &format!("Classify {api}."));
        let mut body = agent.body();
        body["tool_choice"] = if api == Api::OpenAiChat {
            json!({"function": {"name": "read_log"}})
        } else {
            json!({"name": "read_log"})
        };
        body["toolConfig"] = json!({"functionCallingConfig": {"mode": "ANY"}});
        assert_eq!(gateway.post(agent.path(), "x-tidegate-run: r\r\n", body.to_string()).status(), 200);
    }
    Agent { headers: "x-tidegate-run: r\r\n".to_owned(), ..Agent::new(Api::Gemini, "Read.") }
        .work(&gateway.address, 1);
}

#[test]
fn the_limits_that_it_shares_with_other_subcommands_fire() {
    let seen = |flags: &str| {
        let (home, model) = (scratch(), Scripted::serve(reader(600)).unwrap());
        let gateway = Gateway::start(home.path(), &model.url(), &format!("--budget 500k {flags}"));
        Agent::new(Api::Anthropic, "Read.").work(&gateway.address, 2);
        let is_weighted =
            settled(home.path(), 2).iter().map(|one| one.charged).sum::<Tokens>() < model.billed();
        format!("{} weighted: {is_weighted}", model.last_request().unwrap().last())
    };
    let unlimited = seen("");
    for (flags, sign) in [
        ("--max-output-bytes 600", "[tidegate truncated"),
        ("--max-turn-tokens 1000", "[tidegate truncated"),
        ("--tokenizer gemini", "[tidegate truncated"),
        ("--max-output-tokens 200 --max-saved-bytes 0", "nothing was saved"),
        ("--max-output-tokens 200 --store-quota 0", "nothing was saved"),
        ("--warn-at 1%", "[tidegate budget:"),
        ("--cached-weight 10%", "weighted: true"),
    ] {
        assert!(seen(flags).contains(sign) && !unlimited.contains(sign), "{flags}");
    }
}

#[test]
fn a_run_that_is_unused_for_store_keep_is_forgotten() {
    let (home, model) = (scratch(), Scripted::serve(reader(1)).unwrap());
    let gateway = Gateway::start(home.path(), &model.url(), "--budget 30k --store-keep 100ms");
    for task in ["First.", "Second, for which the first one's last turns would leave no room."] {
        Agent::new(Api::OpenAiChat, task).with("x-tidegate-run: r").work(&gateway.address, 1);
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
}

#[test]
fn a_thread_that_the_provider_keeps_is_one_agent_of_one_run() {
    let (home, upstream) = (scratch(), Raw::start());
    let gateway = Gateway::start(home.path(), &upstream.url, "--budget 100k");
    let mut first = Agent::new(Api::Anthropic, "Read.").body();
    first["thread"] = json!({"type": "create"});
    let call = json!({"type": "tool_use", "id": "c", "name": "read_log", "input": {}});
    let reply =
        json!({"id": "m1", "content": [call], "usage": {"input_tokens": 45_000, "output_tokens": 10}});
    upstream.relay(
        &gateway,
        ("/v1/messages", "", first.to_string().as_bytes()),
        "200 OK",
        reply.to_string().as_bytes(),
    );
    let messages =
        json!([{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}]}]);
    let next = json!({"max_tokens": 2000, "thread": {"type": "continue", "previous_message_id": "m1"}, "messages": messages});
    assert_eq!(
        upstream.forwarded(&gateway, "/v1/messages", "", &next)["tool_choice"],
        json!({"type": "none"})
    );
}

#[test]
fn the_last_turn_is_announced_once_even_if_short_replies_leave_another() {
    for budget in ["40k", "60k", "90k"] {
        let (home, model) = (scratch(), Scripted::serve(reader(150)).unwrap());
        let gateway = Gateway::start(home.path(), &model.url(), &format!("--budget {budget}"));
        Agent::new(Api::OpenAiChat, "Read.").finish(&gateway.address);
        assert_eq!(
            model.last_request().unwrap().results.concat().matches(", 1 turn.").count(),
            1,
            "{budget}"
        );
    }
}
