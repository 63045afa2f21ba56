//! What the fuzz targets share: making large texts of small inputs, and the checks on a result.

use std::sync::LazyLock;

use tidegate::{
    Bounded, Bytes, Gate, Limits, MARKER_START, NOTICE_START, RecallBy, Saved, Store, Tokenizer, Tokens,
};
use tidegate_core::{Capture, Draft};

/// Past the tail that a capture holds back, and past one window of a saved output.
const LONGEST: usize = 400 << 10;

/// A folder that lasts as long as the fuzzer.
pub static SCRATCH: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// A gate with a scratch store.
pub fn gate(limits: Limits) -> Gate {
    Gate::new(Limits { store_quota: Bytes(16 << 20), ..limits }).with_store(Store::at(SCRATCH.path()))
}

/// Small caps, so that most inputs are cut.
pub fn limits(choice: u8) -> Limits {
    let choice = usize::from(choice);
    Limits {
        max_output_tokens: Tokens([100, 150, 400, 1500][choice % 4]),
        max_output_bytes: Bytes([1 << 20, 1 << 20, 2000, 256][choice / 4 % 4]),
        tokenizer: [Tokenizer::O200k, Tokenizer::Claude, Tokenizer::Gemini][choice / 16 % 3].clone(),
        ..Limits::default()
    }
}

/// Writes out `~Ntext~` as 2^N copies of the text, with `#` as the copy's number. N is a digit, or `!` for 14.
pub fn expand(input: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for (at, part) in input.split(|&byte| byte == b'~').enumerate() {
        let power = match part.first().filter(|_| at % 2 == 1) {
            Some(digit @ b'0'..=b'9') => digit - b'0',
            Some(b'!') => 14,
            _ => {
                text.extend(part);
                continue;
            }
        };
        let pieces: Vec<_> = part[1..].split(|&byte| byte == b'#').collect();
        for copy in 0..1 << power {
            if text.len() < LONGEST {
                text.extend(pieces.join(copy.to_string().as_bytes()));
            }
        }
    }
    text
}

/// `raw` as text, if the gate must leave it alone when it fits.
pub fn if_clean(raw: &[u8]) -> Option<&str> {
    str::from_utf8(raw).ok().filter(|text| !text.replace("\r\n", "").contains(['\0', '\x1b', '\r']))
}

/// Whether `text` is within both caps, by a full count.
pub fn fits(text: &str, limits: &Limits) -> bool {
    text.len() <= limits.max_output_bytes.as_usize()
        && limits.tokenizer.count(text) <= limits.max_output_tokens
}

/// Panics unless `text` is clean and within the caps.
pub fn assert_bounded(text: &str, limits: &Limits) {
    assert!(fits(text, limits), "past its cap: {text:?}");
    assert!(if_clean(text.as_bytes()).is_some(), "not clean: {text:?}");
}

/// Takes `raw` through the core in pieces of one size.
pub fn render(raw: &[u8], piece: usize, limits: &Limits, exit_code: Option<i32>) -> Bounded {
    let mut capture = Capture::new(limits);
    raw.chunks(piece).for_each(|piece| capture.push(piece));
    let saved = |_| Saved::Whole("k3f9x2m7qa4dz".to_owned());
    Draft::text(capture.finish(exit_code)).render(
        limits.max_output_tokens,
        limits,
        &RecallBy::default(),
        saved,
    )
}

/// Panics unless `result` is bounded and, for clean input, either that input or a notice and its own words.
pub fn assert_truthful(raw: &[u8], result: &Bounded, limits: &Limits) {
    assert_bounded(result.text(), limits);
    if result.truncated() {
        assert!(result.text().starts_with(NOTICE_START), "no notice: {result}");
        assert!(result.text().lines().next().unwrap().contains("recall k3f9x2m7qa4dz"), "no id: {result}");
        assert_eq!(result.cuts()[0].total_bytes.as_usize(), raw.len());
    }
    let Some(text) = if_clean(raw) else { return };
    if !result.truncated() {
        return assert_eq!(result.text(), text);
    }
    assert!(!fits(text, limits), "cut though it fits");
    assert_eq!(result.cuts()[0].total_lines, text.lines().count() as u64);
    // JSON is written anew, and a notice that is too short to say so is not checked.
    if result.text().lines().next().unwrap().contains("JSON")
        || text.contains(['{', '[']) && result.text().len() < 300
    {
        return;
    }
    let mut rest = text;
    for line in result.text().lines().skip(1) {
        let own = line.split(MARKER_START).next().unwrap().trim_end();
        let at = rest.find(own).unwrap_or_else(|| panic!("{own:?} is not next in the input:\n{result}"));
        rest = &rest[at + own.len()..];
    }
}
