//! Requests and replies of all four protocols, against the scripted server.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tidegate::{Bytes, Tokens};
use tidegate_protocols::scripted::{Scripted, Step};
use tidegate_protocols::{
    Api, Finish, Key, Message, Model, ModelError, Prompt, Remedy, Reply, ReplyStream, ToolSchema, http,
};

const MOST: Bytes = Bytes(1 << 20);
const WORDS: &str = "A text that takes several events, with a 語 in it.";

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

fn ask(model: &Model) -> Result<Reply, tidegate_protocols::Failure> {
    let tools = [ToolSchema::new("edit", "Edits.", &json!({"type": "object"})).unwrap()];
    block_on(model.ask(&Prompt::new("Be brief.", &tools, vec![Message::User("Go.")], Tokens(2000)), MOST))
}

/// Sends the request that `server` last got again, as one for a stream. Gives the pieces as they arrive.
fn streamed(server: &Scripted) -> Vec<(Instant, Vec<u8>)> {
    let mut request = server.requests().pop().unwrap();
    request.body["stream"] = true.into();
    request.body["stream_options"] = json!({"include_usage": true});
    let target = request.target.replace(":generateContent", ":streamGenerateContent?alt=sse");
    let url = format!("{}{target}", server.url()).parse().unwrap();
    block_on(async {
        let client = http::client_for(&url).unwrap().build().unwrap();
        let mut answer = client.post(url).body(request.body.to_string()).send().await.unwrap();
        assert!(http::is_event_stream(&answer));
        let mut pieces = Vec::new();
        while let Some(piece) = answer.chunk().await.unwrap() {
            pieces.push((Instant::now(), piece.to_vec()));
        }
        pieces
    })
}

fn followed(api: Api, bytes: &[u8]) -> Result<Reply, tidegate_protocols::Failure> {
    let mut stream = ReplyStream::new(api, MOST);
    bytes.chunks(7).for_each(|piece| stream.push(piece));
    stream.finish()
}

#[test]
fn a_streamed_reply_is_the_whole_one_and_half_of_it_is_broken() {
    let calls = Step::calls("edit", [json!({"old": WORDS}), json!({})]);
    for api in Api::ALL {
        for step in [Step::say(WORDS), Step::say(WORDS.repeat(900)), calls.clone()] {
            let server = Scripted::serve(move |_| step.clone()).unwrap();
            let whole = ask(&server.model(api).unwrap()).unwrap();
            let bytes: Vec<u8> = streamed(&server).into_iter().flat_map(|(_, piece)| piece).collect();
            let seen =
                |reply: &Reply| format!("{:?}", (&reply.text, &reply.calls, reply.usage, &reply.finish));
            assert_eq!(seen(&followed(api, &bytes).unwrap()), seen(&whole), "{api}");
            assert!(whole.usage.is_some() && (whole.text.starts_with(WORDS) || whole.calls.len() == 2));
            if let Ok(half) = followed(api, &bytes[..bytes.len() / 2]) {
                assert!(half.finish == Finish::Broken && half.calls.is_empty(), "{api}");
            }
        }
    }
}

#[test]
fn a_slow_stream_arrives_event_by_event() {
    let pause = Duration::from_millis(30);
    let server = Scripted::serve(move |_| Step::Slow(pause, Step::say(WORDS).into())).unwrap();
    ask(&server.model(Api::Anthropic).unwrap()).unwrap();
    let pieces = streamed(&server);
    assert!(pieces[pieces.len() - 1].0 - pieces[0].0 >= pause);
}

#[test]
fn events_of_any_shape_cause_no_panic() {
    let junk = [json!(null), json!(7), json!("x"), json!([7]), json!({"type": 7}), json!(u64::MAX)];
    for api in Api::ALL {
        let server = Scripted::serve(|_| Step::call("edit", json!({"old": "a"}))).unwrap();
        ask(&server.model(api).unwrap()).unwrap();
        let text =
            String::from_utf8(streamed(&server).into_iter().flat_map(|(_, piece)| piece).collect()).unwrap();
        let events: Vec<Value> =
            text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
        let events = Value::from(events);
        let mut pointers = vec![String::new()];
        while let Some(pointer) = pointers.pop() {
            match events.pointer(&pointer).unwrap() {
                Value::Array(items) => pointers.extend((0..items.len()).map(|at| format!("{pointer}/{at}"))),
                Value::Object(members) => {
                    pointers.extend(members.keys().map(|key| format!("{pointer}/{key}")))
                }
                _ => (),
            }
            for junk in &junk {
                let mut spoilt = events.clone();
                *spoilt.pointer_mut(&pointer).unwrap() = junk.clone();
                let lines = spoilt.as_array().into_iter().flatten().map(|event| format!("data: {event}\n\n"));
                let reply = followed(api, lines.collect::<String>().as_bytes());
                assert!(reply.is_err() || reply.is_ok_and(|reply| reply.calls.len() <= 2), "{api} {pointer}");
            }
        }
    }
}

#[test]
fn half_a_surrogate_pair_in_a_reply_or_its_arguments_is_replaced() {
    let call = r#"{"id": "c", "function": {"name": "edit", "arguments": "{\"old\": \"\\ud83d\"}"}}"#;
    let body = format!(r#"{{"choices": [{{"message": {{"content": "a\ud83d", "tool_calls": [{call}]}}}}]}}"#);
    let reply = Reply::read(Api::OpenAiChat, body.as_bytes()).unwrap();
    assert_eq!(
        (reply.text.as_str(), &reply.calls[0].arguments),
        ("a\u{fffd}", &Some(json!({"old": "\u{fffd}"})))
    );
}

#[test]
fn no_call_is_to_be_run_that_was_cut_or_whose_reply_failed() {
    let bodies = |api, end: &str| match api {
        Api::OpenAiChat => {
            let call = json!({"id": "c", "function": {"name": "edit", "arguments": "{}"}});
            json!({"choices": [{"message": {"tool_calls": [call, call]}, "finish_reason": end}]})
        }
        Api::OpenAiResponses => {
            let call = json!({"type": "function_call", "call_id": "c", "name": "edit", "arguments": "{}"});
            json!({"output": [call, call], "status": end})
        }
        Api::Anthropic => {
            let call = json!({"type": "tool_use", "id": "c", "name": "edit", "input": {}});
            json!({"content": [call, call], "stop_reason": end})
        }
        _ => {
            let call = json!({"functionCall": {"name": "edit", "args": {}}});
            json!({"candidates": [{"content": {"parts": [call, call]}, "finishReason": end}]})
        }
    };
    let ends = [
        ["tool_calls", "length", "error", "content_filter"],
        ["completed", "incomplete", "failed", "cancelled"],
        ["tool_use", "max_tokens", "schema_enforcement_failed", "refusal"],
        ["STOP", "MAX_TOKENS", "MALFORMED_FUNCTION_CALL", "SAFETY"],
    ];
    for (api, ends) in Api::ALL.into_iter().zip(ends) {
        let runnable = |end| {
            let reply = Reply::read(api, bodies(api, end).to_string().as_bytes()).unwrap();
            reply.calls.iter().filter(|call| call.arguments.is_some()).count()
        };
        assert_eq!(ends.map(runnable), [2, 1, 0, 0], "{api}");
    }
}

#[test]
fn effort_headers_and_extra_fields_reach_each_provider() {
    let places = [
        "/reasoning_effort",
        "/reasoning/effort",
        "/output_config/effort",
        "/generationConfig/thinkingConfig/thinkingLevel",
    ];
    for (api, place) in Api::ALL.into_iter().zip(places) {
        let server = Scripted::serve(|_| Step::say("Hi.")).unwrap();
        let extra = json!({"top_p": 0.5, "store": null, "generationConfig": {"seed": 7}});
        let model =
            Model::authorised(api, "m", Some(&server.url()), Some(Key::Bearer("made-up-token-1".into())));
        let model = model.unwrap().effort("High").header("X-Team", "search-team-1").unwrap();
        let model = model.header("Proxy-Auth", "Basic made-up-2").unwrap();
        let model = model.extra_body(extra.as_object().unwrap().clone()).unwrap();
        ask(&model).unwrap();
        let request = server.requests().remove(0);
        assert!(request.body.pointer(place).unwrap().as_str().unwrap().eq_ignore_ascii_case("high"));
        assert!(request.body["top_p"] == 0.5 && request.body.get("store").is_none(), "{api}");
        assert!(request.body["generationConfig"]["seed"] == 7 && request.max_reply == Tokens(2000), "{api}");
        assert_eq!(request.headers["x-team"], "search-team-1");
        assert_eq!(request.headers["authorization"], "Bearer made-up-token-1");
        assert_eq!(model.secrets(), ["made-up-token-1", "made-up-2"]);
        let unbounded = json!({"generationConfig": {"maxOutputTokens": 9}}).as_object().unwrap().clone();
        assert!(matches!(
            model.extra_body(unbounded),
            Err(ModelError::ReservedField { name: "maxOutputTokens" })
        ));
    }
}

#[test]
fn a_chat_model_that_takes_tools_only_without_reasoning_gets_them_so() {
    let server = Scripted::serve(|request| match request.body["reasoning_effort"] == "none" {
        true => Step::say("Hi."),
        false => Step::error(400, "Function tools with reasoning_effort are not supported for m."),
    });
    let server = server.unwrap();
    let model = server.model(Api::OpenAiChat).unwrap();
    assert_eq!(ask(&model).unwrap_err().remedy, Remedy::Adapted);
    assert_eq!(ask(&model).unwrap().text, "Hi.");
    // An effort that was asked for is never dropped.
    assert_eq!(ask(&model.effort("high")).unwrap_err().remedy, Remedy::None);
}

#[test]
fn a_thinking_budget_stays_under_the_bound_on_the_reply() {
    let server = Scripted::serve(|_| Step::say("Hi.")).unwrap();
    for (asked, sent) in [(1500, 1500), (10_000, 1024)] {
        let extra =
            json!({"thinking": {"type": "enabled", "budget_tokens": asked}}).as_object().unwrap().clone();
        ask(&server.model(Api::Anthropic).unwrap().extra_body(extra).unwrap()).unwrap();
        assert_eq!(server.last_request().unwrap().body["thinking"]["budget_tokens"], sent);
    }
}
