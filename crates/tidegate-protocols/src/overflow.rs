//! Recognising that a request was too large. No status or code says so everywhere, so this goes by the words.

use tidegate::Tokens;

use crate::Remedy;

/// Each of these says it alone.
const TOO_LONG: [&str; 11] = [
    "prompt too long",
    "prompt is too long",
    "input too long",
    "input is too long",
    "conversation is too long",
    "request too large",
    "request_too_large",
    "too large for model",
    "too many tokens",
    "too many input tokens",
    "reduce the length",
];
/// Names of the window, which holds the input and the reply.
const WINDOW: [&str; 9] = [
    "context length",
    "context window",
    "context size",
    "context limit",
    "n ctx",
    "max model len",
    "model length",
    "sequence length",
    "tokens +",
];
/// Names of the input's size.
const INPUT: [&str; 7] = [
    "prompt length",
    "input length",
    "input token",
    "prompt token",
    "token limit",
    "token count",
    "total tokens",
];
/// Names of the bound on the reply.
const BOUND: [&str; 5] =
    ["max tokens", "max completion tokens", "max output tokens", "maxoutputtokens", "max new tokens"];
/// With one of those names, any of these says that it is passed.
const EXCESS: [&str; 12] = [
    "exceed",
    "maximum",
    "at most",
    "greater",
    "larger",
    "longer",
    "less than",
    "too l",
    "overflow",
    "range",
    "only",
    "<=",
];
/// The size of the window follows these.
const BEFORE_WINDOW: [&str; 8] = [
    "context length is only",
    "context length is",
    "context length of",
    "context length",
    "context window of",
    "context size",
    ">",
    "<=",
];
/// A smaller number in a message is no limit on tokens.
const LEAST_FIGURE: u64 = 256;

/// What would help, if an error's `text` says that a request with this `bound` on its reply was too large.
pub(crate) fn remedy(text: &str, bound: Tokens) -> Option<Remedy> {
    let exact = text.to_lowercase();
    let text = exact.replace('_', " ").replace(['`', '\''], "");
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let names_bound = has(&BOUND) || numbers(&text).any(|number| number == bound.0);
    if TOO_LONG.iter().any(|phrase| exact.contains(phrase)) || ((has(&WINDOW) || has(&INPUT)) && has(&EXCESS))
    {
        let after = |phrase: &&str| {
            let rest = text.split_once(phrase)?.1.trim_start_matches([' ', '(', ':']);
            numbers(rest).next().filter(|_| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let window = BEFORE_WINDOW.iter().filter_map(after).find(|&number| number >= LEAST_FIGURE);
        return Some(Remedy::Shorten { window: window.map(Tokens), names_bound });
    }
    (has(&BOUND) && has(&EXCESS)).then(|| {
        let most = numbers(&text).filter(|number| (LEAST_FIGURE..bound.0).contains(number)).max();
        Remedy::LowerBound(most.map(|most| Tokens(most - u64::from(text.contains("exclusive")))))
    })
}

/// The whole numbers in `text`, which may have commas between their thousands.
fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit() && c != ',')
        .filter_map(|word| word.replace(',', "").parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> Option<Remedy> {
        remedy(text, Tokens(16_000))
    }

    #[test]
    fn too_long_is_understood_in_each_servers_words() {
        for text in [
            "context_length_exceeded",
            "exceed_context_size_error",
            "Your input exceeds the context window of this model.",
            "The input token count (9) exceeds the maximum number of tokens allowed (8).",
            "Input is too long for requested model.",
            "tokens to keep from the initial prompt is greater than the context length",
            "This model's maximum prompt length is 131072 but the request contains 137812 tokens",
            "Your request exceeded model token limit: 262144",
            "Range of input length should be [1, 129024]",
            "Prompt contains 40000 tokens, too large for model",
        ] {
            assert_eq!(of(text), Some(Remedy::Shorten { window: None, names_bound: false }), "{text}");
        }
        for text in
            ["Invalid 'tools[0].name': string too long.", "Invalid token.", "temperature is out of range"]
        {
            assert_eq!(of(text), None, "{text}");
        }
    }

    #[test]
    fn the_window_is_read_where_a_server_names_it() {
        for (text, names_bound) in [
            (
                "This model's maximum context length is 16384 tokens. You requested 17600 (1600, and 16000).",
                true,
            ),
            ("'max_tokens' is too large: 16000. This model's maximum context length is 16,384 tokens", true),
            ("input length and `max_tokens` exceed context limit: 1600 + 16000 > 16384", true),
            ("`inputs` tokens + `max_new_tokens` must be <= 16384. Given: 1600", true),
            ("request (17000 tokens) exceeds the available context size (16384 tokens)", false),
            ("prompt is too long: 17000 tokens > 16384 maximum", false),
        ] {
            assert_eq!(
                of(text),
                Some(Remedy::Shorten { window: Some(Tokens(16_384)), names_bound }),
                "{text}"
            );
        }
    }

    #[test]
    fn a_models_own_bound_on_replies_is_read() {
        for text in [
            "max_tokens is too large: 16000. This model supports at most 8192 completion tokens.",
            "max_tokens: 16000 > 8192, which is the maximum allowed number of output tokens for m-20241022",
            "maxOutputTokens is 16000 but the supported range is from 1 (inclusive) to 8193 (exclusive).",
        ] {
            assert_eq!(of(text), Some(Remedy::LowerBound(Some(Tokens(8192)))), "{text}");
        }
    }
}
