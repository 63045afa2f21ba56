//! The proxy's framing: messages are the same in any pieces, their ids are found, and a cut result is JSON.

#![no_main]

#[allow(dead_code, reason = "the rest is the relay's")]
#[path = "../../crates/tidegate-mcp/src/proxy"]
mod proxy {
    mod bound;
    #[path = "http/events.rs"]
    mod events;
    mod framing;
    mod json;

    use serde_json::Value;
    use tidegate::{Bytes, Gate};

    use framing::{Frame, Framer, Skimmer, Subject};
    use json::{Message, Object};

    /// The frames of `stream`, read as lines and as server-sent events.
    pub fn frames(stream: &[u8], piece: usize, most: Bytes) -> [Vec<Result<String, Option<Subject>>>; 2] {
        let own = |frame: Frame| match frame {
            Frame::Whole(line) => Ok(line.to_owned()),
            Frame::TooLarge(subject) => Err(subject),
        };
        let (mut framer, mut events, mut seen) =
            (Framer::new(most), events::Events::new(most), [vec![], vec![]]);
        for piece in stream.chunks(piece) {
            framer.push_lines(piece, &mut |frame| seen[0].push(own(frame)));
            events.push(piece, &mut |frame| seen[1].push(own(frame)));
        }
        framer.end(&mut |frame| seen[0].push(own(frame)));
        seen
    }

    pub fn check(line: &str, gate: &Gate) {
        let subject = Skimmer::default().push(line.as_bytes());
        let Ok(message) = Message::parse(line) else { return };
        let valid = serde_json::from_str::<Value>(line).ok();
        if let Some(valid) = &valid {
            assert_eq!(&serde_json::from_str::<Value>(&json::compact(line)).unwrap(), valid);
        }
        // The skimmer stops at the first id, and reads keys as they are written.
        let plain = message.members.members().filter(|(key, _)| key[..] == *"id").count() == 1
            && !line.contains("\\u00");
        if let Some(id) = message.id().filter(|_| plain && message.is_response() && line.len() < 1000) {
            assert_eq!(subject, Some(Subject::Response(id)));
        }
        let result = message.result.unwrap_or_default();
        let error = message.members.object("error").and_then(|error| bound::error(gate, error));
        for cut in [bound::tool_result(gate, result.clone()), bound::resource(gate, result), error] {
            let Some(cut) = cut else { continue };
            assert!(Object::parse(&cut).is_some(), "no JSON: {cut}");
            let cut: Value = serde_json::from_str(&cut).unwrap_or_default();
            let blocks =
                cut["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "text");
            if cut["_meta"].get("tidegate/cuts").is_some() && cut.get("contents").is_none() {
                let text: String = blocks.filter_map(|block| block["text"].as_str()).collect();
                assert!(tidegate_fuzz::fits(&text, gate.limits()), "past its cap: {cut}");
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [caps, piece, input @ ..] = input else { return };
    let (stream, gate) = (tidegate_fuzz::expand(input), tidegate_fuzz::gate(tidegate_fuzz::limits(*caps)));
    let frames = |piece, most| proxy::frames(&stream, piece, tidegate::Bytes(most));
    assert_eq!(frames(usize::MAX, 64), frames(usize::from(*piece) + 1, 64));
    frames(usize::MAX, 1 << 20).iter().flatten().flatten().take(8).for_each(|line| proxy::check(line, &gate));
});
