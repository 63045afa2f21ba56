//! Watching a reply that is on its way to somebody else, for what it costs.

use serde_json::{Value, json};
use tidegate::{Bytes, Tokenizer, Tokens, Usage};

use crate::reply::parse;
use crate::sse::{Piece, Reader};
use crate::{Api, Finish, Reply, wire};

/// The members of a reply whose values the model wrote.
const WRITTEN: [&str; 10] = [
    "text",
    "content",
    "arguments",
    "args",
    "input",
    "partial_json",
    "thinking",
    "reasoning",
    "reasoning_content",
    "refusal",
];
/// What could not be read is taken to be text of this many bytes a token.
const BYTES_A_TOKEN: u64 = 4;
/// A chunk that only holds usage is far shorter.
const LONGEST_USAGE: usize = 16 << 10;

/// Follows a reply with status 200, whole or streamed, in bounded memory.
#[derive(Debug)]
pub struct Tally {
    api: Api,
    /// Known from the first byte, since some servers name no content type.
    is_stream: Option<bool>,
    reader: Reader,
    /// The data of the current event, or all of a whole reply.
    held: Vec<u8>,
    /// The size of that, which may be more than is held.
    size: usize,
    most: usize,
    body: Value,
    /// The data that has gone into `body`.
    built_from: usize,
    /// What the model wrote that is not in `body`.
    unkept: Tokens,
    /// The provider has said how the reply ends.
    ended: bool,
    over: bool,
}

/// What a reply came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tallied {
    /// What the provider has said of its bill.
    pub usage: Option<Usage>,
    /// Our own count of what the model wrote, under o200k.
    pub written: Tokens,
    /// The reply, if it came to its end and could be read.
    pub reply: Option<Reply>,
    /// It came to its end, and is no error.
    pub is_complete: bool,
    /// The provider sent an error in it.
    pub failed: bool,
    /// The provider will do the work later, and bill it then.
    pub is_deferred: bool,
    /// The provider's id for it.
    pub id: Option<String>,
}

impl Tally {
    /// Of a whole reply, or of one event, no more than `most` is read.
    pub fn new(api: Api, most: Bytes) -> Self {
        let (is_stream, reader, held, size, built_from, unkept, ended, over) = Default::default();
        let (most, body) = (most.as_usize(), json!({}));
        Self { api, is_stream, reader, held, size, most, body, built_from, unkept, ended, over }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        let first = || bytes.iter().find(|byte| byte.is_ascii_graphic());
        self.is_stream = self.is_stream.or_else(|| first().map(|byte| !b"{[".contains(byte)));
        if self.is_stream == Some(false) {
            return self.hold(bytes);
        }
        let mut reader = std::mem::take(&mut self.reader);
        reader.push(bytes, &mut |piece| match piece {
            Piece::Data(data) => self.hold(data),
            Piece::End { .. } => {
                self.over |= self.held == b"[DONE]";
                self.take_held().into_iter().for_each(|event| self.follow(event));
            }
        });
        self.reader = reader;
    }

    /// Whether the provider has said how the reply ends. Its usage may still follow.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether a client could take what has been pushed for all of the stream.
    pub fn is_over(&self) -> bool {
        self.over
    }

    fn hold(&mut self, bytes: &[u8]) {
        self.size += bytes.len();
        self.held.extend_from_slice(if self.size <= self.most { bytes } else { &[] });
    }

    fn take_held(&mut self) -> Option<Value> {
        let (held, size) = (std::mem::take(&mut self.held), std::mem::take(&mut self.size));
        if size > self.most {
            self.unkept += Tokens(size as u64 / BYTES_A_TOKEN);
            return None;
        }
        self.built_from += size;
        parse(String::from_utf8_lossy(&held).trim_start_matches('\u{feff}'))
    }

    fn follow(&mut self, event: Value) {
        let mut event = wire::unwrapped(self.api, event);
        if self.built_from > self.most {
            // Only the count of a very long reply is kept.
            self.unkept += wire::take_output(&mut self.body).iter().map(count_written).sum();
            self.built_from = 0;
        }
        if event["error"].is_object() {
            self.body["error"] = event["error"].take();
        } else if event.is_object() {
            self.over |= wire::is_last(self.api, &event);
            self.ended |= wire::follow(self.api, &mut self.body, event);
        }
    }

    /// `arrived` says that the body came to its end, without a fault in the connection.
    pub fn finish(mut self, arrived: bool) -> Tallied {
        let is_stream = self.is_stream != Some(false);
        let size = self.size;
        // A stream may lack the blank line after its last event.
        match (self.take_held(), is_stream) {
            (Some(event), true) => self.follow(event),
            // Gemini streams a list where events are not asked for.
            (Some(Value::Array(events)), false) => events.into_iter().for_each(|event| self.follow(event)),
            (Some(whole), false) => (self.body, self.ended) = (wire::unwrapped(self.api, whole), true),
            (None, false) if size <= self.most => self.unkept += Tokens(size as u64 / BYTES_A_TOKEN),
            (None, _) => (),
        }
        let failed = self.body["error"].is_object();
        let is_complete = !failed && (self.ended || self.over || arrived && !is_stream);
        let reply = Reply::of(self.api, &self.body).ok().filter(|_| is_complete);
        Tallied {
            usage: wire::usage(self.api, &self.body).filter(|usage| usage.input > Tokens(0)),
            is_deferred: !is_stream && matches!(self.body["status"].as_str(), Some("queued" | "in_progress")),
            id: self.body["id"].as_str().map(str::to_owned),
            written: self.unkept + wire::take_output(&mut self.body).iter().map(count_written).sum(),
            reply,
            is_complete,
            failed,
        }
    }
}

impl Tallied {
    /// Whether the model has answered with text, and so waits for nothing.
    pub fn is_answer(&self) -> bool {
        // Calls of kinds that only the client knows, such as `custom_tool_call`.
        let is_call = |item: &Value| item["call_id"].is_string() || item["function_call"].is_object();
        self.reply.as_ref().is_some_and(|reply| {
            reply.calls.is_empty() && !reply.echo.iter().any(is_call) && reply.finish != Finish::Paused
        })
    }
}

fn count_written(output: &Value) -> Tokens {
    let member = |(name, value): (&String, &Value)| match value {
        Value::String(text) if WRITTEN.contains(&name.as_str()) => Tokenizer::O200k.count(text),
        Value::Object(_) if name == "input" || name == "args" => Tokenizer::O200k.count(&value.to_string()),
        _ => count_written(value),
    };
    match output {
        Value::Array(items) => items.iter().map(count_written).sum(),
        Value::Object(members) => members.iter().map(member).sum(),
        _ => Tokens(0),
    }
}

/// Takes out of a stream the chunk that [`Edit::ask_for_usage`](crate::request::Edit::ask_for_usage) has added. It has no
/// choices, and a client that did not ask for it may fail on that.
#[derive(Debug, Default)]
pub struct AddedUsage {
    reader: Reader,
    /// The data of the current event.
    data: Vec<u8>,
    /// Its bytes, as far as they have not been passed on.
    held: Vec<u8>,
    /// Some of them have been.
    begun: bool,
}

impl AddedUsage {
    /// What to pass on for the next bytes. Half an event is kept for its other half only once the reply `has_ended`.
    pub fn filter(&mut self, bytes: &[u8], has_ended: bool) -> Vec<u8> {
        let (mut passed, mut start) = (Vec::with_capacity(bytes.len()), 0);
        self.reader.push(bytes, &mut |piece| match piece {
            Piece::Data(data) if self.data.len() < LONGEST_USAGE => self.data.extend_from_slice(data),
            Piece::Data(_) => (),
            Piece::End { offset, .. } => {
                let end = offset + usize::from(bytes[offset - 1..].starts_with(b"\r\n"));
                self.held.extend_from_slice(&bytes[start..end]);
                if self.begun || !is_only_usage(&self.data) {
                    passed.extend_from_slice(&self.held);
                }
                self.held.clear();
                self.data.clear();
                (start, self.begun) = (end, false);
            }
        });
        self.held.extend_from_slice(&bytes[start..]);
        let is_blank = self.held.trim_ascii().is_empty();
        if !has_ended || is_blank || self.held.len() > LONGEST_USAGE {
            self.begun |= !is_blank;
            passed.append(&mut self.held);
        }
        passed
    }

    /// What is left when the stream ends.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

fn is_only_usage(data: &[u8]) -> bool {
    memchr::memmem::find(data, b"_tokens\"").is_some()
        && serde_json::from_slice::<Value>(data).is_ok_and(|event| {
            event["usage"].is_object() && event["choices"].get(0).is_none() && event["error"].is_null()
        })
}
