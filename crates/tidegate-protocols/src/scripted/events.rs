//! Taking a whole reply apart into the events in which its provider would stream it.

use serde_json::{Value, json};

use super::Request;
use super::request::list;
use crate::Api;

/// The characters of a text or of a call's arguments that one event carries.
const PIECE: usize = 16;

/// The events of `body`, each ready to be sent.
pub(super) fn of(request: &Request, body: Value) -> Vec<String> {
    let unnamed = |event: &Value| format!("data: {event}\n\n");
    let named =
        |event: &Value| format!("event: {}\n{}", event["type"].as_str().unwrap_or_default(), unnamed(event));
    match request.api {
        Api::OpenAiChat => {
            let events = chat(&body, request.body["stream_options"]["include_usage"] == true);
            events.iter().map(unnamed).chain(["data: [DONE]\n\n".to_owned()]).collect()
        }
        Api::OpenAiResponses => responses(body).iter().map(named).collect(),
        Api::Anthropic => anthropic(&body).iter().map(named).collect(),
        Api::Gemini => gemini(body).iter().map(unnamed).collect(),
    }
}

fn pieces(text: &Value) -> Vec<String> {
    let chars: Vec<char> = text.as_str().unwrap_or_default().chars().collect();
    chars.chunks(PIECE).map(String::from_iter).collect()
}

/// `object` with these members replaced or added.
fn with(object: &Value, members: Value) -> Value {
    let both = [object, &members].into_iter().filter_map(Value::as_object).flatten();
    both.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Usage comes only to a client that asks for it, in a chunk of its own.
fn chat(body: &Value, with_usage: bool) -> Vec<Value> {
    let (choice, message) = (&body["choices"][0], &body["choices"][0]["message"]);
    let mut deltas = vec![json!({"role": "assistant"})];
    for name in ["reasoning_content", "content"] {
        deltas.extend(pieces(&message[name]).into_iter().map(|piece| json!({name: piece})));
    }
    for (index, call) in list(&message["tool_calls"]).enumerate() {
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        deltas.push(json!({"tool_calls": [with(call, json!({"index": index, "function": function}))]}));
        let more = |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]});
        deltas.extend(pieces(&call["function"]["arguments"]).into_iter().map(more));
    }
    let head =
        json!({"id": body["id"], "object": "chat.completion.chunk", "created": 0, "model": body["model"]});
    let chunk = |delta, finish: &Value| {
        with(&head, json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))
    };
    let mut events: Vec<_> = deltas.into_iter().map(|delta| chunk(delta, &Value::Null)).collect();
    events.push(chunk(json!({}), &choice["finish_reason"]));
    let usage = body.get("usage").filter(|_| with_usage);
    events.extend(usage.map(|usage| with(&head, json!({"choices": [], "usage": usage}))));
    events
}

fn responses(body: Value) -> Vec<Value> {
    let begun = with(
        &body,
        json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null}),
    );
    let mut events = vec![json!({"type": "response.created", "response": begun})];
    for (index, item) in list(&body["output"]).enumerate() {
        let mut tell = |kind: &str, members| {
            let place =
                json!({"type": format!("response.{kind}"), "output_index": index, "item_id": item["id"]});
            events.push(with(&place, members));
        };
        if item["type"] == "message" {
            let part = &item["content"][0];
            tell(
                "output_item.added",
                json!({"item": with(item, json!({"status": "in_progress", "content": []}))}),
            );
            tell("content_part.added", json!({"content_index": 0, "part": with(part, json!({"text": ""}))}));
            for delta in pieces(&part["text"]) {
                tell("output_text.delta", json!({"content_index": 0, "delta": delta, "logprobs": []}));
            }
            tell("output_text.done", json!({"content_index": 0, "text": part["text"], "logprobs": []}));
            tell("content_part.done", json!({"content_index": 0, "part": part}));
        } else if item["type"] == "function_call" {
            tell("output_item.added", json!({"item": with(item, json!({"arguments": ""}))}));
            for delta in pieces(&item["arguments"]) {
                tell("function_call_arguments.delta", json!({"delta": delta}));
            }
            tell(
                "function_call_arguments.done",
                json!({"name": item["name"], "arguments": item["arguments"]}),
            );
        } else {
            tell("output_item.added", json!({"item": item}));
        }
        tell("output_item.done", json!({"item": item}));
    }
    let last = format!("response.{}", body["status"].as_str().unwrap_or_default());
    events.push(json!({"type": last, "response": body}));
    events.iter().enumerate().map(|(number, event)| with(event, json!({"sequence_number": number}))).collect()
}

fn anthropic(body: &Value) -> Vec<Value> {
    let mut begun = with(body, json!({"content": [], "stop_reason": null}));
    let mut last = json!({"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}});
    if let Some(usage) = begun.get_mut("usage") {
        last["usage"] = json!({"output_tokens": std::mem::replace(&mut usage["output_tokens"], 1.into())});
    }
    let mut events = vec![json!({"type": "message_start", "message": begun}), json!({"type": "ping"})];
    for (index, block) in list(&body["content"]).enumerate() {
        let (empty, kind, name, texts) = match block["type"].as_str() {
            Some("tool_use") => (
                json!({"input": {}}),
                "input_json_delta",
                "partial_json",
                pieces(&block["input"].to_string().into()),
            ),
            Some("thinking") => (
                json!({"signature": ""}),
                "signature_delta",
                "signature",
                vec![pieces(&block["signature"]).concat()],
            ),
            _ => (json!({"text": ""}), "text_delta", "text", pieces(&block["text"])),
        };
        events.push(
            json!({"type": "content_block_start", "index": index, "content_block": with(block, empty)}),
        );
        let delta = |text| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, name: text}});
        events.extend(texts.into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.extend([last, json!({"type": "message_stop"})]);
    events
}

/// A call comes whole. The last chunk has the reason for finishing, and the usage.
fn gemini(mut body: Value) -> Vec<Value> {
    let parts = body["candidates"][0]["content"]["parts"].take();
    let split = |part: &Value| match part.get("text") {
        Some(text) => pieces(text).into_iter().map(|piece| with(part, json!({"text": piece}))).collect(),
        None => vec![part.clone()],
    };
    let mut parts: Vec<Value> = list(&parts).flat_map(split).collect();
    body["candidates"][0]["content"]["parts"] = parts.pop().into_iter().collect();
    let chunk = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    parts.into_iter().map(chunk).chain([body]).collect()
}
