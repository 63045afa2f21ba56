//! The loop of an agent that knows nothing of tidegate, in any of the protocols.

use serde_json::{Value, json};
use tidegate::Bytes;
use tidegate_protocols::scripted::{Request, Step};
use tidegate_protocols::{Api, Reply, ReplyStream};

use crate::rig::{KEY, Message, log, send};

/// A model that reads until it may not.
pub fn reader(lines: usize) -> impl Fn(&Request) -> Step + Send + Sync {
    move |request| {
        if request.may_call {
            Step::call("read_log", json!({"lines": lines}))
        } else {
            Step::say("My report.")
        }
    }
}

#[derive(Clone)]
pub struct Agent {
    pub api: Api,
    pub history: Vec<Value>,
    pub headers: String,
    pub streams: bool,
    pub max_reply: Option<u64>,
    pub tools: Vec<&'static str>,
}

/// How a request went.
#[derive(Debug)]
pub enum Went {
    Called,
    Said(String),
    Refused(Message),
    Broke,
}

impl Agent {
    pub fn new(api: Api, task: &str) -> Self {
        let (history, headers) = (Vec::new(), format!("authorization: Bearer {KEY}\r\n"));
        let max_reply = (api == Api::Anthropic).then_some(2000);
        let mut agent = Self { api, history, headers, streams: false, max_reply, tools: vec!["read_log"] };
        agent.say(task);
        agent
    }

    pub fn with(mut self, header: &str) -> Self {
        self.headers += &format!("{header}\r\n");
        self
    }

    pub fn say(&mut self, text: &str) {
        self.history.push(match self.api {
            Api::Gemini => json!({"role": "user", "parts": [{"text": text}]}),
            _ => json!({"role": "user", "content": text}),
        });
    }

    pub fn path(&self) -> &'static str {
        match self.api {
            Api::OpenAiChat => "/v1/chat/completions",
            Api::OpenAiResponses => "/v1/responses",
            Api::Anthropic => "/v1/messages?beta=true",
            _ if self.streams => "/v1beta/models/m:streamGenerateContent?alt=sse",
            _ => "/v1beta/models/m:generateContent",
        }
    }

    pub fn body(&self) -> Value {
        let tools = |tool: fn(&str) -> Value| self.tools.iter().map(|name| tool(name)).collect::<Value>();
        let (mut body, bound) = match self.api {
            Api::OpenAiChat => {
                let tools = tools(|name| json!({"type": "function", "function": {"name": name}}));
                (json!({"model": "m", "tools": tools, "messages": self.history}), "max_tokens")
            }
            Api::OpenAiResponses => {
                let tools = tools(|name| json!({"type": "function", "name": name}));
                (
                    json!({"model": "m", "store": false, "include": ["reasoning.encrypted_content"], "tools": tools, "input": self.history}),
                    "max_output_tokens",
                )
            }
            Api::Anthropic => (
                json!({"model": "m", "tools": tools(|name| json!({"name": name})), "messages": self.history}),
                "max_tokens",
            ),
            _ => {
                let tools = json!([{"functionDeclarations": tools(|name| json!({"name": name}))}]);
                (json!({"tools": tools, "contents": self.history}), "maxOutputTokens")
            }
        };
        match (self.max_reply, self.api) {
            (Some(most), Api::Gemini) => body["generationConfig"] = json!({bound: most}),
            (Some(most), _) => body[bound] = most.into(),
            (None, _) => (),
        }
        if self.streams && self.api != Api::Gemini {
            body["stream"] = true.into();
        }
        if self.tools.is_empty() {
            body.as_object_mut().unwrap().remove("tools");
        }
        body
    }

    /// Sends one request, and runs the calls of its reply.
    pub fn step(&mut self, address: &str) -> Went {
        let sent = send(address, "POST", self.path(), &self.headers, self.body().to_string().as_bytes());
        let Some(answer) = sent.ok().and_then(|mut socket| Message::read(&mut socket)) else {
            return Went::Broke;
        };
        if answer.status() != 200 {
            return Went::Refused(answer);
        }
        let mut stream = ReplyStream::new(self.api, Bytes(1 << 24));
        stream.push(&answer.body);
        let reply = if self.streams { stream.finish() } else { Reply::read(self.api, &answer.body) }.unwrap();
        let results = reply.calls.iter().map(|call| {
            let (id, arguments) = (&call.id, call.arguments.clone().unwrap_or_default());
            let text = log(arguments["lines"].as_u64().unwrap_or(1) as usize);
            match self.api {
                Api::OpenAiChat => json!({"role": "tool", "tool_call_id": id, "content": text}),
                Api::OpenAiResponses => {
                    json!({"type": "function_call_output", "call_id": id, "output": text})
                }
                Api::Anthropic => json!({"type": "tool_result", "tool_use_id": id, "content": text}),
                _ => json!({"functionResponse": {"id": id, "name": call.tool, "response": {"output": text}}}),
            }
        });
        let results: Vec<_> = results.collect();
        let (key, model) =
            if self.api == Api::Gemini { ("parts", "model") } else { ("content", "assistant") };
        if matches!(self.api, Api::OpenAiChat | Api::OpenAiResponses) {
            self.history.extend(reply.echo.into_iter().chain(results));
        } else {
            self.history.push(json!({"role": model, key: reply.echo}));
            self.history.extend((!results.is_empty()).then(|| json!({"role": "user", key: results})));
        }
        if reply.calls.is_empty() { Went::Said(reply.text) } else { Went::Called }
    }

    pub fn work(&mut self, address: &str, turns: usize) {
        for _ in 0..turns {
            let went = self.step(address);
            assert!(matches!(went, Went::Called), "{went:?}");
        }
    }

    /// Works until the model answers with text.
    pub fn finish(&mut self, address: &str) -> String {
        loop {
            match self.step(address) {
                Went::Called => (),
                Went::Said(text) => return text,
                Went::Refused(answer) => panic!("{}", answer.text()),
                Went::Broke => panic!("the connection broke"),
            }
        }
    }

    /// The message of the 402 that its next request must get.
    pub fn refusal(&mut self, address: &str) -> String {
        match self.step(address) {
            Went::Refused(answer) if answer.status() == 402 => {
                answer.json()["error"]["message"].as_str().unwrap().to_owned()
            }
            other => panic!("{other:?}"),
        }
    }
}

pub fn history(request: &Request) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|key| request.body[key].as_array()).unwrap()
}

/// Checks what is promised to one agent that has worked until its report.
pub fn assert_paced(requests: &[Request]) {
    assert!(
        requests.windows(2).all(|pair| history(&pair[1]).starts_with(history(&pair[0]))),
        "a history changed"
    );
    let (report, turns) = requests.split_last().unwrap();
    assert!(
        !report.may_call && report.written.contains("Report now") && turns.iter().all(|turn| turn.may_call)
    );
    let warned = turns.iter().filter(|turn| turn.warned()).count();
    assert!(warned >= 3, "{warned} of {} turns came after the warning", turns.len());
}
