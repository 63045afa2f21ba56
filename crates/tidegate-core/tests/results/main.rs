//! What a result holds, for every kind of text.

mod cleaning;
mod everyday;
mod json;
mod logs;
mod markers;
mod properties;
mod shapes;

use tidegate_core::{Bounded, Capture, Draft, Excerpt, Limits, RecallBy, Saved, Tokens};

fn capture(raw: &[u8], limits: &Limits, exit_code: Option<i32>) -> Excerpt {
    let mut capture = Capture::new(limits);
    capture.push(raw);
    capture.finish(exit_code)
}

fn render(draft: &Draft, limits: &Limits) -> Bounded {
    draft.render(limits.max_output_tokens, limits, &RecallBy::default(), |_| {
        Saved::Whole("k3f9x2m7qa4dz".to_owned())
    })
}

fn cap_with(raw: impl AsRef<[u8]>, tokens: u64, exit_code: Option<i32>) -> String {
    let limits = Limits { max_output_tokens: Tokens(tokens), ..Limits::default() };
    let text = render(&Draft::text(capture(raw.as_ref(), &limits, exit_code)), &limits).into_text();
    assert!(count(&text) <= tokens);
    text
}

fn cap(raw: impl AsRef<[u8]>, tokens: u64) -> String {
    cap_with(raw, tokens, None)
}

/// By a tokenizer that shares no code with ours.
fn count(text: &str) -> u64 {
    bpe_openai::o200k_base().count(text) as u64
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(|n| line(n) + "\n").collect()
}

/// A word that differs for each number in more than digits.
fn word(n: usize) -> String {
    (n * 7919 + 100_000)
        .to_string()
        .bytes()
        .map(|digit| char::from(b"etaoinshrd"[usize::from(digit - b'0')]))
        .collect()
}

#[track_caller]
fn assert_holds(result: &str, parts: &[&str]) {
    for part in parts {
        assert!(result.contains(part), "{part:?} is not in:\n{result}");
    }
}
