//! Shapes: a diff, a listing, a document or a log keeps its own words, and JSON stays JSON.

#![no_main]

use serde_json::Value;
use tidegate_fuzz::{assert_truthful, expand, if_clean, limits, render};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [caps, code, input @ ..] = input else { return };
    let (raw, limits) = (expand(input), limits(*caps));
    let result = render(&raw, usize::MAX, &limits, [None, Some(0), Some(1)][usize::from(code % 3)]);
    assert_truthful(&raw, &result, &limits);

    let (notice, body) = result.text().split_once('\n').unwrap_or_default();
    if result.truncated()
        && notice.contains("--pointer")
        && if_clean(&raw).is_some()
        && serde_json::from_slice::<Value>(&raw).is_ok()
    {
        serde_json::from_str::<Value>(body).unwrap_or_else(|error| panic!("{error}: {result}"));
    }
});
