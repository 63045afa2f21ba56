//! The gateway's reading of a request: it indexes whatever is JSON, and any edit leaves JSON that says what was meant.

#![no_main]

use serde_json::Value;
use tidegate::Tokens;
use tidegate_protocols::Api;
use tidegate_protocols::request::{Body, Request};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choices, json @ ..] = input else { return };
    let (api, wants) = (Api::ALL[usize::from(choices & 3)], |bit: u8| choices >> bit & 1 == 1);
    let is_json = serde_json::from_slice::<Value>(json).is_ok();
    let Some(body) = Body::parse(json) else { return assert!(!is_json) };
    let Some(request) = Request::read(api, &body) else { return };
    assert!(request.edit().finish().is_none());

    let mut edit = request.edit();
    for result in &request.results {
        if wants(2) { edit.replace(result, "a \"cut\"") } else { edit.append(result, "a \"note\"") }
    }
    if wants(3) {
        request.turns.iter().map(Some).chain([None]).for_each(|turn| edit.say(turn, "Report."));
        edit.forbid_calls();
    }
    edit.bound_reply(Tokens(if wants(4) { 1024 } else { 2000 }), wants(5));
    edit.ask_for_usage();
    let edited = edit.finish().expect("it has a new bound").apply(json);
    let texts: Vec<_> = request.results.iter().map(|result| result.text()).collect();
    if !is_json {
        return;
    }
    assert!(
        serde_json::from_slice::<Value>(&edited).is_ok(),
        "no JSON: {}",
        String::from_utf8_lossy(&edited)
    );
    let body = Body::parse(&edited).expect("it is JSON");
    let after = Request::read(api, &body).expect("it is still a request");
    assert!(after.max_reply <= Some(Tokens(2000)) && after.results.len() == texts.len());
    for (result, before) in after.results.iter().zip(texts).filter(|_| api != Api::Gemini) {
        let text = result.text();
        assert!(if wants(2) {
            text.trim_end() == "a \"cut\""
        } else {
            text.starts_with(&*before) && text.ends_with("a \"note\"")
        });
    }
});
