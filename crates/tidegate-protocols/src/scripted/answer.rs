//! Writing a reply as its provider would.

use serde_json::{Value, json};
use tidegate::Tokens;

use super::Request;
use super::request::{cost, prefix};
use crate::Api;

struct Call {
    id: String,
    name: String,
    arguments: Value,
    /// The arguments as text, as far as the bound on the reply let them go.
    written: String,
}

struct Reply {
    said: Option<String>,
    calls: Vec<Call>,
    /// Stands for the reasoning behind the calls.
    signature: Option<String>,
    cut: bool,
    input: Tokens,
    output: Tokens,
}

/// The answer to `request`, and the size of its output.
pub(super) fn write(
    request: &Request,
    said: &str,
    calls: Vec<(String, Value)>,
    metered: bool,
) -> (Value, Tokens) {
    let count = |text: &str| cost(request.api, text);
    let written = calls.iter().map(|(name, arguments)| count(&format!("{name}{arguments}")));
    let whole = written.chain((!said.is_empty()).then(|| count(said))).sum::<Tokens>();
    let output = whole.min(request.max_reply);
    let keep = |text: &str| {
        text[..text.floor_char_boundary(text.len() * output.as_usize() / whole.as_usize())].to_owned()
    };
    let id = |at: usize| {
        // Google's SDK reads a signature as base64, so the one that is made of this must come in fours.
        let start = format!("call_{}_{at}", request.turn);
        let width = start.len().next_multiple_of(4);
        format!("{start:_<width$}_{}", prefix(&request.system, &request.results))
    };
    let call = |(at, (name, arguments)): (usize, (String, Value))| Call {
        id: id(at),
        name,
        written: keep(&arguments.to_string()),
        arguments,
    };
    let reply = Reply {
        said: (!said.is_empty()).then(|| keep(said)),
        signature: (!calls.is_empty()).then(|| format!("signed-{}", id(0))),
        calls: calls.into_iter().enumerate().map(call).collect(),
        cut: output < whole,
        input: request.input,
        output,
    };
    let mut body = match request.api {
        Api::OpenAiChat => reply.chat(),
        Api::OpenAiResponses => reply.responses(request.body["include"][0] == "reasoning.encrypted_content"),
        Api::Anthropic => reply.anthropic(),
        Api::Gemini => reply.gemini(),
    };
    if let (Some(body), false) = (body.as_object_mut(), metered) {
        body.retain(|key, _| !key.starts_with("usage"));
    }
    (body, output)
}

impl Reply {
    fn finish<'a>(&self, whole: &'a str, calling: &'a str, cut: &'a str) -> &'a str {
        match (self.cut, self.calls.is_empty()) {
            (true, _) => cut,
            (false, false) => calling,
            (false, true) => whole,
        }
    }

    fn usage(&self, [input, output, total]: [&str; 3]) -> Value {
        json!({input: self.input, output: self.output, total: self.input + self.output})
    }

    fn chat(&self) -> Value {
        let calls = self.calls.iter().map(|Call { id, name, written, .. }| {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": written}})
        });
        let message = json!({
            "role": "assistant",
            "content": self.said,
            "reasoning_content": self.signature,
            "tool_calls": calls.collect::<Value>(),
        });
        json!({
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": self.finish("stop", "tool_calls", "length")}],
            "usage": self.usage(["prompt_tokens", "completion_tokens", "total_tokens"]),
        })
    }

    /// Reasoning is handed out only to a client that asks for it.
    fn responses(&self, with_reasoning: bool) -> Value {
        let status = self.finish("completed", "completed", "incomplete");
        let sealed = self.signature.iter().filter(|_| with_reasoning);
        let reasoning = sealed.map(|it| json!({"type": "reasoning", "id": format!("rs_{it}"), "summary": [], "encrypted_content": it}));
        let said = self.said.iter().map(|text| {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content})
        });
        let calls = self.calls.iter().map(|Call { id, name, written, .. }| {
            json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": written, "status": status})
        });
        json!({
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "incomplete_details": self.cut.then(|| json!({"reason": "max_output_tokens"})),
            "model": "scripted",
            "status": status,
            "output": reasoning.chain(said).chain(calls).collect::<Value>(),
            "usage": self.usage(["input_tokens", "output_tokens", "total_tokens"]),
        })
    }

    fn anthropic(&self) -> Value {
        let thinking =
            self.signature.iter().map(|it| json!({"type": "thinking", "thinking": "", "signature": it}));
        let said = self.said.iter().map(|text| json!({"type": "text", "text": text}));
        let calls = self.calls.iter().map(|Call { id, name, arguments, .. }| {
            let input = if self.cut { json!({}) } else { arguments.clone() };
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        });
        // Half of the input is said to come from the cache, which this protocol counts apart.
        let cached = Tokens(self.input.0 / 2);
        json!({
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": thinking.chain(said).chain(calls).collect::<Value>(),
            "stop_reason": self.finish("end_turn", "tool_use", "max_tokens"),
            "usage": {
                "input_tokens": self.input - cached,
                "cache_read_input_tokens": cached,
                "output_tokens": self.output,
            },
        })
    }

    fn gemini(&self) -> Value {
        let calls = self.calls.iter().filter(|_| !self.cut).map(|Call { id, name, arguments, .. }| {
            json!({"functionCall": {"id": id, "name": name, "args": arguments}})
        });
        let mut parts: Vec<Value> = calls.chain(self.said.iter().map(|text| json!({"text": text}))).collect();
        if let (Some(first), Some(signature)) = (parts.first_mut(), &self.signature) {
            first["thoughtSignature"] = json!(signature);
        }
        let finish = self.finish("STOP", "STOP", "MAX_TOKENS");
        json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
            "usageMetadata": self.usage(["promptTokenCount", "candidatesTokenCount", "totalTokenCount"]),
        })
    }
}

pub(super) fn too_long(api: Api) -> Value {
    match api {
        Api::OpenAiChat | Api::OpenAiResponses => api.error_body(400, "context_length_exceeded", "Too long."),
        Api::Anthropic => api.error_body(400, "invalid_request_error", "prompt is too long"),
        Api::Gemini => {
            let message = "The input token count exceeds the maximum number of tokens allowed.";
            api.error_body(400, "invalid_argument", message)
        }
    }
}
