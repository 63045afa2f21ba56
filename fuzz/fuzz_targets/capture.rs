//! Cleaning and capture: any bytes give a clean, bounded and truthful result, however they arrive.

#![no_main]

use tidegate_fuzz::{assert_truthful, expand, if_clean, limits, render};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [caps, piece, input @ ..] = input else { return };
    let (raw, limits) = (expand(input), limits(*caps));
    let cleaned = tidegate::clean(&raw);
    assert!(if_clean(cleaned.as_bytes()).is_some(), "not clean: {cleaned:?}");
    assert_eq!(tidegate_core::safe_cut(&raw) == 0, raw.is_empty());

    let result = render(&raw, usize::MAX, &limits, None);
    assert_truthful(&raw, &result, &limits);
    assert_eq!(result.text(), render(&raw, usize::from(*piece) + 1, &limits, None).text());
});
