//! Putting a streamed reply together.

use serde_json::{Value, json};
use tidegate::Bytes;

use crate::reply::parse;
use crate::sse::{Piece, Reader};
use crate::{Api, Failure, Finish, Reply, wire};

/// Follows a stream of events, and builds the body that its provider would have sent whole.
#[derive(Debug)]
pub struct ReplyStream {
    api: Api,
    reader: Reader,
    /// The data of the current event.
    event: Vec<u8>,
    body: Value,
    /// The provider has said how the reply ends.
    ended: bool,
    most: Bytes,
    taken: Bytes,
}

impl ReplyStream {
    /// It reads no more than `most` of data, which bounds its memory.
    pub fn new(api: Api, most: Bytes) -> Self {
        let (reader, event) = Default::default();
        Self { api, reader, event, body: json!({}), ended: false, most, taken: Bytes(0) }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        self.reader.push(bytes, &mut |piece| match piece {
            Piece::Data(data) => {
                self.taken += Bytes(data.len() as u64);
                self.event.extend_from_slice(if self.taken <= self.most { data } else { &[] });
            }
            Piece::End { .. } => {
                match parse(&String::from_utf8_lossy(&self.event)).filter(Value::is_object) {
                    Some(mut event) if event["error"].is_object() => {
                        self.body["error"] = event["error"].take()
                    }
                    Some(event) => self.ended |= wire::follow(self.api, &mut self.body, event),
                    None => (),
                }
                self.event.clear();
            }
        });
    }

    /// The reply, with such usage as was seen. If the stream stopped before its end, the reply is broken.
    pub fn finish(self) -> Result<Reply, Failure> {
        if self.taken > self.most {
            return Err(Failure::unanswered(format!("the answer is over {} (max_answer_bytes)", self.most)));
        }
        let reply = Reply::of(self.api, &self.body)?;
        Ok(if self.ended { reply } else { Reply { calls: Vec::new(), finish: Finish::Broken, ..reply } })
    }
}
