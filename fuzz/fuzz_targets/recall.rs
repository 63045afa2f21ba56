//! Recall: any selector gets a bounded answer or an error, and the pages of a range add up to that range.

#![no_main]

use tidegate::{Bytes, Gate, Limits, NOTICE_START, Selector};
use tidegate_fuzz::{assert_bounded, expand, fits, gate, if_clean, limits};

const MOST_PAGES: usize = 12;

/// Reads words such as `l10:80` and `gerror`.
fn selector(line: &str) -> Selector {
    let word = |start: char| line.split(' ').find_map(|word| word.strip_prefix(start)).map(str::to_owned);
    Selector {
        grep: word('g'),
        context: word('c').and_then(|lines| lines.parse().ok()).unwrap_or(0),
        lines: word('l'),
        bytes: word('b'),
        tail: word('t').and_then(|lines| lines.parse().ok()),
        pointer: word('p'),
        before: word('B').and_then(|lines| lines.parse().ok()),
        after: word('A').and_then(|lines| lines.parse().ok()),
        head: word('h').and_then(|lines| lines.parse().ok()),
        line_numbers: word('n').is_some(),
    }
}

/// Follows the notices from page to page, as a model would.
fn assert_pages(gate: &Gate, id: &str, mut selector: Selector, mut rest: &str) {
    for _ in 0..MOST_PAGES {
        let page = gate.recall(id, &selector).unwrap().bounded();
        assert_bounded(page.text(), gate.limits());
        if !page.truncated() {
            return assert_eq!(page.text(), rest);
        }
        assert!(!fits(rest, gate.limits()), "paged though it fits");
        let (notice, body) = page.text().split_once("]\n").unwrap();
        assert!(notice.starts_with(NOTICE_START) && !body.is_empty(), "{page}");
        rest = rest.strip_prefix(body).unwrap_or_else(|| panic!("not what comes next: {page}"));
        selector = match notice.rsplit_once(" --").and_then(|(_, next)| next.split_once(' ')) {
            Some(("lines", range)) => Selector::lines(range),
            Some(("bytes", range)) => Selector::bytes(range),
            _ => panic!("no next page: {page}"),
        };
    }
}

/// A range of lines in its plainest spelling: `A:B`, with either end left out or not.
fn plain_range(text: &str) -> Option<std::ops::RangeInclusive<u64>> {
    let end = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let (from, to) = text.split_once(':')?;
    Some(end(from, 1)?..=end(to, u64::MAX)?)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [caps, most_saved, input @ ..] = input else { return };
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return };
    let (selector, raw) = (selector(&String::from_utf8_lossy(&input[..end])), expand(&input[end + 1..]));
    let max_saved_bytes = Bytes(if most_saved % 2 == 0 { 1 << 20 } else { u64::from(*most_saved) * 3 });
    let gate = gate(Limits { max_saved_bytes, ..limits(*caps) });
    let saved = gate.save(&raw);
    let Some(id) = saved.id() else { return };
    let whole = raw.len() <= max_saved_bytes.as_usize();

    let mut all = Vec::new();
    assert_eq!(gate.recall_raw(id, &Selector::default(), &mut all).is_ok(), whole);
    assert!(!whole || all == raw);
    if let Ok(answer) = gate.recall(id, &selector) {
        let answer = answer.bounded();
        assert_bounded(answer.text(), gate.limits());
        let mut part = Vec::new();
        let by_lines = selector.head.or(selector.tail).is_none() && selector.bytes.is_none();
        if gate.recall_raw(id, &selector, &mut part).is_ok()
            && let Some(text) = if_clean(&raw).filter(|_| whole && by_lines)
            && let Some(range) = plain_range(selector.lines.as_deref().unwrap_or(":"))
        {
            let lines = (1..).zip(text.split_inclusive('\n')).filter(|(number, _)| range.contains(number));
            let expected: String = lines.map(|(_, line)| line).collect();
            assert_eq!(part, expected.as_bytes());
            assert_pages(&gate, id, selector, &expected);
        }
    }
    gate.store().purge(|_| true).unwrap();
});
