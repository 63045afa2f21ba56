//! Outputs that the first release saved still open. `fixtures/store-v1` is what these commands left, unchanged:
//!
//! ```sh
//! seq 300 | tidegate cap --max-output-tokens 100
//! seq 2000 | tidegate cap --max-output-tokens 100 --max-saved-bytes 1KiB
//! tidegate run --max-output-tokens 200 -c 'seq 300; printf "\033[31mcaf\351\r\n" >&2; seq 1001 1300 >&2'
//! ```

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use tidegate::{RecallError, Selector};

use crate::recall::{recall, save};
use crate::scratch;

const WHOLE: &str = "546dnbf7cnj5r";
const PARTIAL: &str = "nwmh43esjvwvg";
const STDOUT: &str = "rwhrv4bpyf9ek";
const STDERR: &str = "1a3t47sk5m11v";

fn seq(numbers: RangeInclusive<u32>) -> Vec<u8> {
    numbers.flat_map(|n| format!("{n}\n").into_bytes()).collect()
}

#[test]
fn what_the_first_release_saved_opens_whole() {
    let scratch = scratch(&[]);
    let (gate, store) = (&scratch.gate, scratch.folder.path().join("store"));
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gate/fixtures/store-v1");
    fs::create_dir_all(store.join("outputs")).unwrap();
    let outputs = fixture.join("outputs").read_dir().unwrap().map(|file| file.unwrap().path());
    for file in outputs.chain([fixture.join("usage")]) {
        // Written anew, since a file's time is its last use.
        fs::write(store.join(file.strip_prefix(&fixture).unwrap()), fs::read(&file).unwrap()).unwrap();
    }
    // A save of today's sweeps the store, and must leave them alone.
    assert_eq!(recall(gate, &save(gate, "new\n"), Selector::default()), "new\n");

    let stderr = [&b"\x1b[31mcaf\xe9\r\n"[..], &seq(1001..=1300)].concat();
    for (id, bytes) in [(WHOLE, seq(1..=300)), (STDOUT, seq(1..=300)), (STDERR, stderr)] {
        let mut raw = Vec::new();
        gate.recall_raw(id, &Selector::default(), &mut raw).unwrap();
        assert_eq!(raw, bytes);
    }
    assert_eq!(recall(gate, STDERR, Selector::grep("^caf|1300")), "1:caf\u{fffd}\n301:1300\n");

    let (mut raw, all) = (Vec::new(), seq(1..=2000));
    let outcome = gate.recall_raw(PARTIAL, &Selector::default(), &mut raw);
    assert!(matches!(outcome, Err(RecallError::Incomplete(gap)) if gap.contains("bytes 512:8381")));
    assert_eq!(raw, [&all[..512], &all[8381..]].concat());
    assert_eq!(recall(gate, PARTIAL, Selector::lines("1999:")), "1999\n2000\n");
}
