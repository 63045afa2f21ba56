//! What goes over the wire, and what is done when a provider fails. The scripted server itself refuses any
//! history in which a call lacks its result or reasoning has not come back.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate::tools::Roots;
use tidegate::{Bytes, Gate, Limits, Share, Tokens};
use tidegate_agent::scripted::Step;
use tidegate_agent::{Agent, Api, Model, Status};

use crate::rig::{KEY, Rig, answer, block_on, in_order};

fn list() -> Step {
    Step::call("list", json!({"path": "."}))
}

fn at_once(status: u16) -> Step {
    Step::Raw { status, headers: "retry-after: 0\r\n".into(), body: "busy".into() }
}

#[test]
fn each_request_extends_the_one_before() {
    for api in Api::ALL {
        let rig = in_order(api, Limits::default(), vec![list(); 4]);
        assert_eq!(rig.run("Look.").report, "Done.", "{api}");
        let requests = rig.server.requests();
        let history = |body: &Value| {
            let key = ["messages", "input", "contents"].into_iter().find(|key| body[key].is_array()).unwrap();
            let mark = r#""cache_control":{"type":"ephemeral"}"#;
            let text =
                body[key].to_string().replace(&format!(",{mark}"), "").replace(&format!("{mark},"), "");
            format!("{}{}", body["tools"], text.trim_end_matches(']'))
        };
        assert!(
            requests.windows(2).all(|pair| history(&pair[1].body).starts_with(&history(&pair[0].body))),
            "{api}"
        );
        assert!(requests.iter().all(|request| request.key == KEY && request.max_reply == Tokens(16_000)));
    }
}

#[test]
fn required_arguments_are_listed_first_and_in_their_order() {
    for api in Api::ALL {
        let rig = in_order(api, Limits::default(), Vec::new());
        rig.run("Look.");
        let written = rig.server.requests().remove(0).written;
        let edit = written.split_once(r#""name":"edit""#).unwrap().1;
        let places = ["path", "old", "new", "max_output_tokens"]
            .map(|name| edit.find(&format!(r#""{name}":{{"#)).unwrap());
        assert!(places.is_sorted(), "{api}: {edit}");
    }
}

#[test]
fn prompt_caching_is_asked_for() {
    let last = |api| {
        let rig = in_order(api, Limits::default(), vec![list(); 4]);
        rig.run("Look.");
        rig.server.requests().pop().unwrap().body
    };
    let body = last(Api::Anthropic);
    assert_eq!(body.to_string().matches("cache_control").count(), 4);
    assert_eq!(body["messages"][8]["content"][0]["cache_control"]["type"], "ephemeral");
    let body = last(Api::OpenAiResponses);
    assert!(
        body["prompt_cache_key"].is_string() && body["store"] == false && body["tools"][0]["strict"] == false
    );
}

#[test]
fn what_the_model_is_told_at_the_start() {
    let rig = in_order(Api::OpenAiResponses, crate::rig::budget(500_000), Vec::new());
    rig.run("Look.");
    let body = rig.server.requests().pop().unwrap().body;
    let mut spawn = body["tools"].as_array().unwrap().last().unwrap().clone();
    spawn.sort_all_objects();
    let system = body["instructions"].as_str().unwrap().replace(rig.folder().to_str().unwrap(), "FOLDER");
    insta::assert_snapshot!(format!("{system}\n\n{spawn:#}"));
}

#[test]
fn passing_failures_are_retried_after_the_wait_that_was_asked_for() {
    for api in Api::ALL {
        let wait = Step::Raw { status: 429, headers: "retry-after: 0.7\r\n".into(), body: "{}".into() };
        let rig = in_order(api, Limits::default(), vec![wait, at_once(529), list(), at_once(500)]);
        let outcome = rig.run("Look.");
        assert_eq!((outcome.status, outcome.tokens_spent), (Status::Completed, rig.server.billed()), "{api}");
        let requests = rig.server.requests();
        assert!(requests[1].received - requests[0].received >= Duration::from_millis(700), "{api}");
    }
}

#[test]
fn retries_end_at_max_retries() {
    let rig = in_order(Api::Gemini, Limits { max_retries: 2, ..Limits::default() }, vec![at_once(503); 9]);
    let outcome = rig.run("Look.");
    assert_eq!((outcome.status, rig.server.requests().len()), (Status::Failed, 3));
    assert!(outcome.report.contains("HTTP 503: busy"), "{}", outcome.report);
}

#[test]
fn a_stalled_or_garbled_answer_is_charged_and_tried_again() {
    let junk = |body: &str| Step::Raw { status: 200, headers: String::new(), body: body.into() };
    let limits = Limits { request_timeout: Duration::from_secs(1), ..Limits::default() };
    std::thread::scope(|scope| {
        for api in Api::ALL {
            let rig =
                in_order(api, limits.clone(), vec![Step::Stall, list(), junk("<html>"), list(), junk("{}")]);
            scope.spawn(move || {
                let outcome = rig.run("Look.");
                assert_eq!(outcome.report, "Done.", "{api}");
                assert!(outcome.tokens_spent > rig.server.billed() + rig.server.requests()[0].input, "{api}");
            });
        }
    });
}

#[test]
fn a_refused_key_is_not_retried_or_repeated() {
    let rig = in_order(Api::Anthropic, Limits::default(), vec![Step::error(401, &format!("Bad key {KEY}"))]);
    let outcome = rig.run("Look.");
    assert_eq!((outcome.status, rig.server.requests().len()), (Status::Failed, 1));
    assert!(outcome.report.contains("HTTP 401: Bad key [key]"), "{}", outcome.report);
    assert!(!format!("{outcome:?}{:?}", rig.records()).contains(KEY));
}

#[test]
fn a_model_without_reasoning_is_not_asked_for_it_again() {
    let refusal = Step::error(400, "Encrypted content is not supported with this model.");
    let rig = in_order(Api::OpenAiResponses, Limits::default(), vec![refusal]);
    assert_eq!(rig.run("Look.").report, "Done.");
    assert!(rig.server.requests()[1].body["include"].is_null());
}

#[test]
fn a_call_that_was_cut_at_the_replys_bound_is_not_run() {
    for api in Api::ALL {
        let write = Step::call("write", json!({"path": "a", "content": " word".repeat(3000)}));
        let rig = in_order(api, Limits { max_reply_tokens: Tokens(1024), ..Limits::default() }, vec![write]);
        let outcome = rig.run("Write.");
        assert_eq!((outcome.status, outcome.tokens_spent), (Status::Completed, rig.server.billed()), "{api}");
        assert!(!rig.folder().join("a").exists());
        let told = "Your reply was cut at 1,024 tokens, and this part was lost. Say less, or do it in smaller steps.";
        assert!(rig.server.requests()[1].body.to_string().contains(told), "{api}");
    }
}

#[test]
fn a_model_that_says_nothing_has_not_completed() {
    for api in Api::ALL {
        let rig = Rig::new(api, Limits::default(), |_| Step::say(""));
        let outcome = rig.run("Speak.");
        assert_eq!(outcome.status, Status::Failed, "{api}");
        assert!(outcome.report.contains("empty or cut off"), "{api}: {}", outcome.report);
    }
}

#[test]
fn bad_calls_get_one_result_each() {
    for api in Api::ALL {
        let calls =
            [("fly", json!({})), ("read", json!({"path": 7})), ("read", json!([1])), ("write", json!({}))];
        let step = Step::Calls(calls.map(|(tool, arguments)| (tool.to_owned(), arguments)).into());
        let rig = Rig::once(api, Limits::default(), step);
        assert_eq!(rig.run("Err.").status, Status::Completed, "{api}");
        let results = rig.results();
        assert!(results.len() == 4 && results[0].contains("fly"), "{results:?}");
        assert_eq!(results[2], "Not run: the arguments were not a JSON object.");
    }
}

#[test]
fn calls_after_a_write_see_it() {
    let calls = vec![
        ("write".into(), json!({"path": "a", "content": "one"})),
        ("exec".into(), json!({"cmd": "sleep 0.1; cat a"})),
        ("edit".into(), json!({"path": "a", "old": "one", "new": "two"})),
        ("read".into(), json!({"path": "a"})),
    ];
    let rig = Rig::once(Api::OpenAiChat, Limits::default(), Step::Calls(calls));
    rig.run("In order.");
    let results = rig.results();
    assert!(results[1].contains("one") && results[3].contains("two"), "{results:?}");
}

#[test]
fn a_server_that_cannot_be_reached_is_given_up_on_soon() {
    // Bound, so that nothing else can take the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let model = Model::with_key(Api::OpenAiChat, "absent", Some(&url), None).unwrap();
    let agent = Agent::new(model, Gate::default(), Roots::new(".").unwrap());
    let outcome = block_on(agent.run("Look.")).unwrap();
    assert_eq!((outcome.status, outcome.tokens_spent), (Status::Failed, Tokens(0)));
    assert!(outcome.reason.starts_with("a request failed 3 times"), "{}", outcome.reason);
}

#[test]
fn a_refusal_or_an_endless_wait_ends_the_worker_with_its_cause() {
    let refusal = json!({"content": [{"type": "text", "text": "No."}], "stop_reason": "refusal"}).to_string();
    for (step, reason) in [
        (Step::Raw { status: 200, headers: String::new(), body: refusal }, "refused to answer (refusal)"),
        (
            Step::Raw { status: 429, headers: "retry-after: 7200\r\n".into(), body: "later".into() },
            "a wait of 2 h",
        ),
    ] {
        let outcome = in_order(Api::Anthropic, Limits::default(), vec![step]).run("Look.");
        assert!(outcome.status == Status::Failed && outcome.report.contains(reason), "{outcome:?}");
    }
}

#[test]
fn openais_refusals_are_the_reason_for_stopping() {
    let response = |status, content, reason| {
        json!({"id": "r", "model": "m", "status": status, "incomplete_details": {"reason": reason},
               "output": [{"type": "message", "content": [content]}]})
    };
    let chat =
        json!({"choices": [{"finish_reason": "stop", "message": {"content": null, "refusal": "No."}}]});
    let (refused, begun) =
        (json!({"type": "refusal", "refusal": "No."}), json!({"type": "output_text", "text": "I"}));
    for (api, body, reason) in [
        (Api::OpenAiChat, chat, "No."),
        (Api::OpenAiResponses, response("completed", refused, None), "No."),
        (Api::OpenAiResponses, response("incomplete", begun, Some("content_filter")), "content_filter"),
    ] {
        let outcome = in_order(api, Limits::default(), vec![answer(body)]).run("Look.");
        assert_eq!(outcome.reason, format!("the provider refused to answer ({reason})"));
    }
}

#[test]
fn the_words_before_a_broken_call_are_no_final_answer() {
    let content = json!({"role": "model", "parts": [{"text": "I will write it."}]});
    let broken = json!({"candidates": [{"content": content, "finishReason": "MALFORMED_FUNCTION_CALL"}]});
    let rig = in_order(Api::Gemini, Limits::default(), vec![answer(broken)]);
    assert_eq!(rig.run("Write.").report, "Done.");
    let told = &rig.server.requests()[1].body["contents"][2]["parts"][0]["text"];
    assert_eq!(told, "Your reply broke off, and any tool call in it was lost. Try again.");
}

#[test]
fn a_model_is_asked_for_by_the_name_that_was_given() {
    for api in [Api::OpenAiChat, Api::OpenAiResponses, Api::Anthropic] {
        let rig = in_order(api, Limits::default(), Vec::new());
        let model = Model::with_key(api, "qwen3-max", Some(&rig.server.url()), None).unwrap();
        block_on(Agent::new(model, Gate::default(), Roots::new(rig.folder()).unwrap()).run("Look.")).unwrap();
        let body = rig.server.requests().remove(0).body;
        assert_eq!(body["model"], "qwen3-max", "{api}");
        assert!(["thinking", "reasoning", "reasoning_effort"].iter().all(|key| body[key].is_null()), "{api}");
    }
}

#[test]
fn a_deployment_that_refuses_max_tokens_gets_the_bound_by_its_newer_name() {
    let refusal = "Unsupported parameter: 'max_tokens' is not supported with this model. Use \
                   'max_completion_tokens' instead.";
    let rig = in_order(Api::OpenAiChat, Limits::default(), vec![Step::error(400, refusal)]);
    assert_eq!(rig.run("Look.").report, "Done.");
    let body = &rig.server.requests()[1].body;
    assert!(body["max_tokens"].is_null() && body["max_completion_tokens"] == 16_000);
}

#[test]
fn an_answer_past_max_answer_bytes_is_given_up() {
    let limits = Limits { max_answer_bytes: Bytes(4096), max_retries: 0, ..Limits::default() };
    let reason = |step| in_order(Api::OpenAiChat, limits.clone(), vec![step]).run("Look.").reason;
    assert_eq!(reason(Step::say("word ".repeat(700))), "the model finished");
    assert_eq!(
        reason(Step::say("word ".repeat(900))),
        "a request failed: the answer is over 4 KiB (max_answer_bytes)"
    );
    assert!(reason(Step::error(401, &"no ".repeat(1 << 20))).starts_with("a request failed: HTTP 401"));
}

#[test]
fn a_reply_goes_back_with_the_fields_that_we_do_not_know() {
    let signed = json!({"google": {"thought_signature": "sealed"}});
    let call = json!({"id": "c", "function": {"name": "list", "arguments": "{}"}, "extra_content": signed});
    let message = json!({"role": "assistant", "reasoning_content": "signed-c", "tool_calls": [call]});
    let items = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed-c"},
        {"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": "So."}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "list", "arguments": "{}"},
    ]);
    let blocks = json!([
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "c", "name": "list", "input": {}},
    ]);
    let parts = json!([{"functionCall": {"name": "list", "args": {}}, "thoughtSignature": "signed-"}]);
    let inner = |list: &Value| list.to_string().trim_matches(['[', ']']).to_owned();
    for (api, body, echoed) in [
        (Api::OpenAiChat, json!({"choices": [{"message": message}]}), message.to_string()),
        (Api::OpenAiResponses, json!({"output": items}), inner(&items)),
        (Api::Anthropic, json!({"content": blocks}), inner(&blocks)),
        (Api::Gemini, json!({"candidates": [{"content": {"parts": parts}}]}), inner(&parts)),
    ] {
        let rig = in_order(api, Limits::default(), vec![answer(body)]);
        assert_eq!(rig.run("Look.").report, "Done.", "{api}");
        let sent = rig.server.requests()[1].body.to_string();
        assert!(sent.contains(&echoed) && sent.contains("No files in the root."), "{api}: {sent}");
    }
}

#[test]
fn each_protocols_usage_is_read_with_its_cached_and_reasoning_tokens() {
    let cached = json!({"cached_tokens": 600});
    let said = json!([{"type": "message", "content": [{"type": "output_text", "text": "Done."}]}]);
    for (api, body) in [
        (
            Api::OpenAiChat,
            json!({"choices": [{"message": {"content": "Done."}}],
            "usage": {"prompt_tokens": 1000, "prompt_tokens_details": cached, "completion_tokens": 20, "total_tokens": 1050}}),
        ),
        (
            Api::OpenAiResponses,
            json!({"output": said,
            "usage": {"input_tokens": 1000, "input_tokens_details": cached, "output_tokens": 50}}),
        ),
        (
            Api::Anthropic,
            json!({"content": [{"type": "text", "text": "Done."}], "usage":
            {"input_tokens": 100, "cache_creation_input_tokens": 300, "cache_read_input_tokens": 600, "output_tokens": 50}}),
        ),
        (
            Api::Gemini,
            json!({"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": true}, {"text": "Done."}]}}],
            "usageMetadata":
            {"promptTokenCount": 1000, "cachedContentTokenCount": 600, "candidatesTokenCount": 20, "thoughtsTokenCount": 30}}),
        ),
    ] {
        let outcome =
            in_order(api, Limits { cached_weight: Share(0.5), ..Limits::default() }, vec![answer(body)])
                .run("Look.");
        assert_eq!(
            (outcome.report.as_str(), outcome.tokens_spent),
            ("Done.", Tokens(400 + 300 + 50)),
            "{api}"
        );
    }
}
