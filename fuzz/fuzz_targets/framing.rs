//! The proxy's framing: messages are the same in any pieces, their ids are found, and a cut result is JSON.

#![no_main]

use serde::de::IgnoredAny;
use serde_json::Value;
use tidegate::{Bytes, Gate};
use tidegate_mcp::fuzzing::{bounded, frames, parsed_response, skimmed};

fn check(line: &str, gate: &Gate) {
    if let Ok(valid) = serde_json::from_str::<Value>(line) {
        assert_eq!(serde_json::from_str::<Value>(&tidegate_core::json::compact(line)).unwrap(), valid);
    }
    let found = skimmed(line);
    // The skimmer reads keys as they are written, and no long member.
    if let Some(subject) = parsed_response(line).filter(|_| !line.contains("\\u00") && line.len() < 1000) {
        assert_eq!(found, Some(subject));
    }
    for cut in bounded(line, gate) {
        assert!(serde_json::from_str::<IgnoredAny>(&cut).is_ok(), "no JSON: {cut}");
        let cut: Value = serde_json::from_str(&cut).unwrap_or_default();
        let blocks = cut["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "text");
        if cut["_meta"].get("tidegate/cuts").is_some() && cut.get("contents").is_none() {
            let text: String = blocks.filter_map(|block| block["text"].as_str()).collect();
            assert!(tidegate_fuzz::fits(&text, gate.limits()), "past its cap: {cut}");
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [caps, piece, input @ ..] = input else { return };
    let (stream, gate) = (tidegate_fuzz::expand(input), tidegate_fuzz::gate(tidegate_fuzz::limits(*caps)));
    let frames = |piece, most| frames(&stream, piece, Bytes(most));
    assert_eq!(frames(usize::MAX, 64), frames(usize::from(*piece) + 1, 64));
    frames(usize::MAX, 1 << 20).iter().flatten().flatten().take(8).for_each(|line| check(line, &gate));
});
