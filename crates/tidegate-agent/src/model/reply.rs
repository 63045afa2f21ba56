//! A model's answer, in the form that the loop needs.

use genai::chat::{ChatMessage, ChatResponse, ContentPart, MessageContent, StopReason, ToolCall};
use serde_json::{Value, json};
use tidegate::{Tokens, Usage};

use super::{Api, Failure};

pub(crate) struct Reply {
    /// What is sent back in later requests, reasoning and signatures included.
    pub message: ChatMessage,
    pub text: String,
    pub calls: Vec<Call>,
    pub usage: Option<Usage>,
    pub finish: Finish,
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub id: String,
    pub tool: String,
    /// Nothing if they were cut off or were not a JSON object.
    pub arguments: Option<Value>,
}

impl Call {
    /// The argument `name`, if it is text and not empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.arguments.as_ref()?[name].as_str().filter(|text| !text.is_empty())
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Finish {
    Whole,
    /// At the bound on its length.
    Cut,
    /// By the model or the provider's filter, for this reason.
    Refused(String),
    /// By a fault on the provider's side, so that its text is no final answer.
    Broken,
}

/// How Gemini, Responses, OpenRouter and DeepSeek say that a reply ended before the model meant it to.
const BROKEN: [&str; 9] = [
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "OTHER",
    "failed",
    "cancelled",
    "error",
    "insufficient_system_resource",
];

/// OpenAI's two protocols put a refusal where genai does not look.
fn refusal(body: &Value) -> Option<String> {
    let items = body["output"].as_array().into_iter().flatten();
    let parts = items.filter_map(|item| item["content"].as_array()).flatten();
    let said = parts.chain([&body["choices"][0]["message"]]).find_map(|part| part["refusal"].as_str());
    let filtered = body["incomplete_details"]["reason"].as_str().filter(|&reason| reason == "content_filter");
    said.filter(|said| !said.is_empty()).or(filtered).map(str::to_owned)
}

impl Reply {
    pub(super) fn read(api: Api, response: ChatResponse) -> Result<Self, Failure> {
        let body = response.captured_raw_body.unwrap_or_default();
        if response.content.is_empty() && (response.stop_reason.is_none() || body["error"].is_object()) {
            return Err(Failure::unreadable(&body));
        }
        let tokens = |count: Option<i32>| Tokens(count.and_then(|count| count.try_into().ok()).unwrap_or(0));
        let billed = response.usage;
        let (input, total) = (tokens(billed.prompt_tokens), tokens(billed.total_tokens));
        let usage = billed.completion_tokens.or(billed.total_tokens).map(|_| Usage {
            input,
            cached: tokens(billed.prompt_tokens_details.and_then(|details| details.cached_tokens)),
            // A reply that is all reasoning shows only in the total.
            output: tokens(billed.completion_tokens).max(total - input),
        });
        let finish = match (refusal(&body), response.stop_reason) {
            (Some(reason), _) | (_, Some(StopReason::ContentFilter(reason))) => Finish::Refused(reason),
            (_, Some(StopReason::MaxTokens(_))) => Finish::Cut,
            (_, Some(StopReason::Other(reason))) if BROKEN.contains(&reason.as_str()) => Finish::Broken,
            _ => Finish::Whole,
        };
        let mut parts = response.content.into_parts();
        // Only a server that uses this field is sure to take it back, and it wants it unchanged.
        let reasoning = body["choices"][0]["message"]["reasoning_content"].as_str();
        parts.extend(reasoning.map(|text| ContentPart::ReasoningContent(text.to_owned())));
        let mut reply = Self::new(parts, usage, finish);
        if let (Api::Anthropic, Finish::Cut, Some(last)) = (api, &reply.finish, reply.calls.last_mut()) {
            // Its input parses, but may be only the start of what was meant.
            last.arguments = None;
        }
        Ok(reply)
    }

    /// genai gives up on an OpenAI reply in which a call's arguments are not JSON, as when the reply was cut.
    /// It was billed all the same, and each of its calls is owed a result.
    pub(super) fn salvage(api: Api, error: &genai::Error) -> Option<Self> {
        let genai::Error::ChatResponseGeneration { response_body: body, .. } = error else { return None };
        let call = |id: &Value, function: &Value| {
            let arguments = function["arguments"].as_str()?;
            let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
            Some(ContentPart::ToolCall(ToolCall {
                call_id: id.as_str()?.to_owned(),
                fn_name: function["name"].as_str()?.to_owned(),
                fn_arguments: serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments)),
                thought_signatures: None,
            }))
        };
        let mut parts = Vec::new();
        let (input, output, cut) = match api {
            Api::OpenAiChat => {
                let message = &body["choices"][0]["message"];
                let text = |key: &str| message[key].as_str().map(str::to_owned);
                parts.extend(text("reasoning_content").map(ContentPart::ReasoningContent));
                parts.extend(text("content").map(ContentPart::Text));
                for item in message["tool_calls"].as_array()? {
                    parts.push(call(&item["id"], &item["function"])?);
                }
                ("prompt_tokens", "completion_tokens", body["choices"][0]["finish_reason"] == "length")
            }
            Api::OpenAiResponses => {
                for item in body["output"].as_array()? {
                    match item["type"].as_str()? {
                        "function_call" => parts.push(call(&item["call_id"], item)?),
                        _ => parts.extend(ContentPart::from_resp_output_item(item.clone()).ok()?),
                    }
                }
                ("input_tokens", "output_tokens", body["status"] == "incomplete")
            }
            Api::Anthropic | Api::Gemini => return None,
        };
        let usage = &body["usage"];
        let cached = Tokens(usage[format!("{input}_details")]["cached_tokens"].as_u64().unwrap_or(0));
        let counts = usage[input].as_u64().zip(usage[output].as_u64());
        let usage = counts.map(|(input, output)| Usage { cached, ..Usage::new(input, output) });
        Some(Self::new(parts, usage, if cut { Finish::Cut } else { Finish::Whole }))
    }

    fn new(mut parts: Vec<ContentPart>, usage: Option<Usage>, finish: Finish) -> Self {
        // Anthropic sends blank text blocks, and refuses to take them back.
        parts.retain(|part| part.as_text().is_none_or(|text| !text.trim().is_empty()));
        let mut calls = Vec::new();
        for part in &mut parts {
            let ContentPart::ToolCall(call) = part else { continue };
            let readable = call.fn_arguments.is_object() || call.fn_arguments.is_null();
            if !call.fn_arguments.is_object() {
                // Servers refuse a history that holds anything else.
                call.fn_arguments = json!({});
            }
            let arguments = readable.then(|| call.fn_arguments.clone());
            calls.push(Call { id: call.call_id.clone(), tool: call.fn_name.clone(), arguments });
        }
        let text = parts.iter().filter_map(ContentPart::as_text).collect::<Vec<_>>().join("\n");
        Self {
            message: ChatMessage::assistant(MessageContent::from_parts(parts)),
            text,
            calls,
            usage,
            finish,
        }
    }

    /// Its text and calls, to be counted where the provider gives no usage.
    pub fn written(&self) -> String {
        let calls = self.message.content.tool_calls().into_iter();
        calls.fold(self.text.clone(), |all, call| format!("{all} {}{}", call.fn_name, call.fn_arguments))
    }
}
