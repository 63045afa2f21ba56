//! The gateway's reading of a reply: the charge is the same in any pieces, and the filter takes out nothing but usage.

#![no_main]

use tidegate::Bytes;
use tidegate_protocols::{AddedUsage, Api, ReplyStream, Tally};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choices, piece, reply @ ..] = input else { return };
    let (api, most) = (Api::ALL[usize::from(choices & 3)], Bytes(64 << (choices >> 2 & 15)));
    let (reply, piece) = (reply.trim_ascii_start(), usize::from(*piece) + 1);
    let tally = |piece| {
        let mut tally = Tally::new(api, most);
        reply.chunks(piece).for_each(|bytes| tally.push(bytes));
        let tallied = tally.finish(true);
        (tallied.usage, tallied.written, tallied.is_complete, tallied.is_answer())
    };
    if reply.first().is_some_and(u8::is_ascii_graphic) {
        assert_eq!(tally(usize::MAX), tally(piece));
    }
    let mut stream = ReplyStream::new(api, most);
    stream.push(reply);
    let _ = stream.finish();

    let mut filter = AddedUsage::default();
    let mut passed: Vec<_> =
        reply.chunks(piece).flat_map(|bytes| filter.filter(bytes, choices & 64 != 0)).collect();
    passed.extend(filter.rest());
    let mut rest = reply.iter();
    assert!(passed.iter().all(|byte| rest.any(|own| own == byte)));
    assert!(passed == reply || String::from_utf8_lossy(reply).contains("_tokens"));
});
