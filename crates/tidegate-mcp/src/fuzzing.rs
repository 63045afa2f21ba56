//! What the fuzz target `framing` needs of the inside. No part of the public interface.

use tidegate::{Bytes, Gate};

use crate::proxy::bound;
use crate::wire::Message;
use crate::wire::events::Events;
pub use crate::wire::framing::Subject;
use crate::wire::framing::{Frame, Framer, Skimmer};

/// A message, or whose it was if it was too large.
pub type Framed = Result<String, Option<Subject>>;

/// The frames of `stream` when it arrives in pieces of this size, read as lines and as server-sent events.
pub fn frames(stream: &[u8], piece: usize, most: Bytes) -> [Vec<Framed>; 2] {
    let own = |frame: Frame| match frame {
        Frame::Whole(line) => Ok(line.into_owned()),
        Frame::TooLarge(subject) => Err(subject),
    };
    let (mut framer, mut events, mut seen) = (Framer::new(most), Events::new(most), [vec![], vec![]]);
    for piece in stream.chunks(piece) {
        framer.push_lines(piece, &mut |frame| seen[0].push(own(frame)));
        events.push(piece, &mut |frame| seen[1].push(own(frame)));
    }
    framer.end(&mut |frame| seen[0].push(own(frame)));
    seen
}

/// The subject of `line`, found without parsing it.
pub fn skimmed(line: &str) -> Option<Subject> {
    Skimmer::default().push(line.as_bytes())
}

/// The subject of `line`, if it parses as a response with one id.
pub fn parsed_response(line: &str) -> Option<Subject> {
    let message = Message::parse(line).ok().filter(Message::is_response)?;
    let ids = message.members.members().filter(|(key, _)| *key == "id").count();
    message.id().filter(|_| ids == 1).map(Subject::Response)
}

/// What the proxy would change `line` to, as a tool's result, a resource and an error.
pub fn bounded(line: &str, gate: &Gate) -> Vec<String> {
    let Ok(message) = Message::parse(line) else { return Vec::new() };
    let result = message.result.unwrap_or_default();
    let error = message.members.object("error").and_then(|error| bound::error(gate, error));
    [bound::tool_result(gate, result.clone()), bound::resource(gate, result), error]
        .into_iter()
        .flatten()
        .collect()
}
