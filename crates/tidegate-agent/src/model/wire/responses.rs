//! OpenAI's Responses.

use serde_json::{Value, json};

use super::{Options, count, items, without_nulls};
use crate::model::{Call, Finish, Message, Prompt, Reply, Tool};

pub(super) fn request(prompt: &Prompt, options: &Options) -> Value {
    let mut input = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => input.push(json!({"role": "user", "content": text})),
            Message::Said(text) => input.push(json!({"role": "assistant", "content": text})),
            Message::Calls { reply, results } => {
                input.extend_from_slice(reply);
                let result = |(call, text): &(&Call, &str)| json!({"type": "function_call_output", "call_id": call.id, "output": text});
                input.extend(results.iter().map(result));
            }
        }
    }
    // Strict is this protocol's default, and makes every parameter required.
    let tool = |Tool { name, description, parameters }: &Tool| json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false});
    let mut body = json!({
        "model": options.model,
        "store": false,
        "max_output_tokens": options.max_reply,
        "instructions": prompt.system,
        "tools": prompt.tools.iter().map(tool).collect::<Value>(),
    });
    if !options.may_call {
        body["tool_choice"] = "none".into();
    }
    if let Some(key) = options.cache_key {
        body["prompt_cache_key"] = key.into();
    }
    if options.reasons {
        // Nothing is stored with the provider, so reasoning has to travel with the history.
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    body["input"] = input.into();
    body
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let mut echo: Vec<_> = body["output"].as_array()?.iter().map(without_nulls).collect::<Option<_>>()?;
    // Reasoning that holds nothing would be looked up by its id, in vain.
    echo.retain(|item| {
        item["type"] != "reasoning"
            || item["encrypted_content"].is_string()
            || items(&item["content"]).count() > 0
    });
    let mut calls = Vec::new();
    for item in echo.iter_mut().filter(|item| item["type"] == "function_call") {
        calls.push(Call::take(Some(item["call_id"].as_str()?.to_owned()), item, "arguments", true)?);
    }
    let parts =
        || echo.iter().filter(|item| item["type"] == "message").flat_map(|item| items(&item["content"]));
    let text = Reply::join(parts().filter_map(|part| part["text"].as_str()));
    let filtered = body["incomplete_details"]["reason"].as_str().filter(|&reason| reason == "content_filter");
    let finish =
        match (parts().find_map(|part| part["refusal"].as_str()).or(filtered), body["status"].as_str()) {
            (Some(reason), _) => Finish::Refused(reason.to_owned()),
            (_, Some("incomplete")) => Finish::Cut,
            (_, Some("completed") | None) => Finish::Whole,
            _ => Finish::Broken,
        };
    let usage = &body["usage"];
    let [input, output, total] =
        ["input_tokens", "output_tokens", "total_tokens"].map(|key| count(&usage[key]));
    let usage = Reply::usage(input, count(&usage["input_tokens_details"]["cached_tokens"]), output, total);
    Some(Reply { echo, text, calls, usage, finish })
}
