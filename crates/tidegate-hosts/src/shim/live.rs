//! What a slow command shows while it runs: its first lines, where the rest is, and a server's address.
//!
//! A host kills a command with SIGKILL, so nothing can be said then. It must have been said before.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use regex::bytes::Regex;
use tidegate::{Bytes, Gate, MARKER_START, Recorder, Room, Stream, Watcher, clean, count_newlines};

use super::sent::Sent;

/// A command that ends sooner shows nothing live, so its notice comes first.
const LIVE_AFTER: Duration = Duration::from_millis(500);
/// Output that may yet fit is held this long before a line of ours says where it is.
const POINT_AFTER: Duration = Duration::from_millis(1500);
/// All that is sent live, and the part of it that the first lines may take.
const LIVE_BYTES: Bytes = Bytes(2000);
const HEAD_SHARE: f64 = 0.6;
/// The same part, once the output is known to need cutting.
const FLOOD_HEAD_SHARE: f64 = 0.2;
/// Tells a host that a command whose output we hold is not idle. The host strips it like any other colour.
const PULSE: &[u8] = b"\x1b[0m";
const PULSE_EVERY: Duration = Duration::from_secs(1);
/// The share of a small cap that live text may take.
const LIVE_SHARE: f64 = 0.6;
/// How much of the output is searched for a server's address, and how much of such a line is shown.
const WATCHED_BYTES: usize = 1 << 20;
const ADDRESS_BYTES: usize = 200;

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i-u)listening|\bserving\b|\bready (?:in|on|at|to)\b|\b(?:running|started) (?:on|at)\b|://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])";
    Regex::new(words).expect("the pattern is valid")
});

pub(super) struct Live<W> {
    gate: Gate,
    to: W,
    recorder: Recorder,
    sent: Sent,
    /// The start of the raw output; how much of it was sent; how much was searched; its size at the last tick.
    raw: Vec<u8>,
    passed: usize,
    searched: usize,
    seen: usize,
    /// Since when output has been held back.
    holding: Option<Duration>,
    pointed: bool,
    /// When the last pulse was due, and the size of the output then.
    pulse: Option<(Duration, Bytes)>,
}

impl<W: Write> Live<W> {
    pub(super) fn new(gate: &Gate, to: W) -> Self {
        Self {
            gate: gate.clone(),
            to,
            recorder: gate.record(),
            sent: Sent::default(),
            raw: Vec::new(),
            passed: 0,
            searched: 0,
            seen: 0,
            holding: None,
            pointed: false,
            pulse: None,
        }
    }

    /// For a host that kills a command when it has been silent for long.
    pub(super) fn pulsing(self, on: bool) -> Self {
        Self { pulse: on.then_some((Duration::ZERO, Bytes(0))), ..self }
    }

    pub(super) fn end(self) -> (Recorder, Sent) {
        (self.recorder, self.sent)
    }

    /// Sends `text` if all that is sent then fits `share` of the room for live text.
    fn send(&mut self, text: &str, share: f64) -> bool {
        let room = Room::of(self.gate.limits()).scaled(LIVE_SHARE);
        let room = Room { bytes: room.bytes.min(LIVE_BYTES), ..room }.scaled(share);
        let fits = room.fits(&[&self.sent.text, text].concat());
        if fits {
            self.sent.text.push_str(text);
            let _ = self.to.write_all(text.as_bytes()).and_then(|()| self.to.flush());
        }
        fits
    }

    /// Sends the lines that have come. False once one must be held: it does not fit, or cleaning may change it
    /// by more than its colours.
    fn send_head(&mut self) -> bool {
        let quiet = self.raw.len() == self.seen;
        let share = if self.recorder.id().is_some() { FLOOD_HEAD_SHARE } else { HEAD_SHARE };
        while self.passed < self.raw.len() {
            let rest = &self.raw[self.passed..];
            let len = match memchr::memchr(b'\n', rest) {
                Some(end) => end + 1,
                // A prompt, or dots.
                None if quiet || rest.len() > LIVE_BYTES.as_usize() => rest.len(),
                None => return true,
            };
            let (line, ended) = (&rest[..len], rest[len - 1] == b'\n');
            let inner = line.strip_suffix(b"\r\n").unwrap_or(line);
            // The end of an unfinished line may be half of an escape sequence.
            let plain = !inner.iter().any(|&byte| matches!(byte, b'\r' | 0) || (byte == 0x1b && !ended));
            let text = (plain && str::from_utf8(line).is_ok()).then(|| clean(line).into_owned());
            if !text.is_some_and(|text| self.send(&text, share)) {
                return false;
            }
            (self.passed, self.sent.head) = (self.passed + len, self.sent.text.len());
        }
        true
    }

    fn point(&mut self) {
        if std::mem::replace(&mut self.pointed, true) {
            return;
        }
        let way = self.recorder.save_now().map(|id| self.gate.recalls_by().call(id, &[("tail", "50")]));
        let way = way.map_or("it could not be saved".to_owned(), |way| {
            format!("meanwhile, or if it is killed: {way}")
        });
        let line =
            format!("{}[tidegate: the rest follows when the command ends | {way}]\n", self.sent.joint());
        self.send(&line, 1.0);
    }

    /// Shows held lines that say that a server is up.
    fn send_addresses(&mut self) {
        let end = memchr::memrchr(b'\n', &self.raw).map_or(0, |last| last + 1);
        let mut at = self.searched.max(self.passed).min(end);
        while let Some(found) = ADDRESS.find_at(&self.raw[..end], at).map(|found| found.start()) {
            let start = memchr::memrchr2(b'\n', b'\r', &self.raw[..found]).map_or(0, |before| before + 1);
            at = found + memchr::memchr2(b'\n', b'\r', &self.raw[found..]).unwrap_or_default();
            let (number, line) = (count_newlines(&self.raw[..start]) + 1, clean(&self.raw[start..at]));
            let line = &line[..line.floor_char_boundary(ADDRESS_BYTES)];
            let text = format!("{MARKER_START}ahead of its turn, from line {number}:]\n{line}\n");
            self.point();
            if !self.send(&text, 1.0) {
                self.searched = usize::MAX;
                return;
            }
        }
        self.searched = self.searched.max(end);
    }
}

impl<W: Write> Watcher for Live<W> {
    fn output(&mut self, _: Stream, bytes: &[u8]) {
        self.recorder.push(bytes);
        self.raw.extend_from_slice(&bytes[..bytes.len().min(WATCHED_BYTES - self.raw.len())]);
    }

    fn tick(&mut self, elapsed: Duration) {
        if elapsed < LIVE_AFTER {
            return;
        }
        self.recorder.tick();
        if self.holding.is_none() && !self.send_head() {
            self.holding = Some(elapsed);
            self.seen = 0;
        }
        if let Some(since) = self.holding {
            if self
                .pulse
                .is_some_and(|(at, total)| elapsed >= at + PULSE_EVERY && self.recorder.total() > total)
            {
                self.pulse = Some((elapsed, self.recorder.total()));
                let _ = self.to.write_all(PULSE).and_then(|()| self.to.flush());
            }
            if self.recorder.id().is_some() || elapsed >= since + POINT_AFTER {
                self.point();
            }
            if self.raw.len() > self.seen {
                self.send_addresses();
            }
        }
        self.seen = self.raw.len();
    }
}

#[cfg(test)]
mod tests {
    use tidegate::{Store, Tokens};

    use super::*;
    use crate::shim::sent::gap;

    /// All that a host gets from a command that prints each piece and then waits for so many milliseconds.
    fn shown(pieces: &[(&str, u64)], tokens: u64) -> String {
        let store = tempfile::tempdir().unwrap();
        let mut live = Live::new(&Gate::default().with_store(Store::at(store.path())), Vec::new());
        let mut now = 0;
        for (piece, wait) in pieces {
            live.output(Stream::Stdout, piece.as_bytes());
            (now..now + wait).step_by(25).for_each(|ms| live.tick(Duration::from_millis(ms)));
            now += wait;
        }
        assert_eq!(live.to, live.sent.all().as_bytes());
        assert!(live.to.len() <= LIVE_BYTES.as_usize());
        let (recorder, sent) = live.end();
        let id = recorder.id().map(str::to_owned);
        let result = recorder.finish().render(Tokens(tokens));
        let all = sent.all().to_owned() + &sent.rest_of(&result);
        all.replace(id.as_deref().or(result.id()).unwrap_or("ID"), "ID")
    }

    fn numbered(lines: std::ops::RangeInclusive<u32>) -> String {
        lines.map(|n| format!("compiling unit {n}\n")).collect()
    }

    #[test]
    fn slow_output_that_fits_arrives_once() {
        let pieces = [("\x1b[1mone\x1b[0m\r\n", 600), ("wait", 200), ("..", 200), (" ok\nno end", 0)];
        assert_eq!(shown(&pieces, 1000), "one\r\nwait.. ok\nno end");
        let long = numbered(1..=300);
        assert_eq!(shown(&[(&long, 1500)], 10_000), long);
    }

    #[test]
    fn a_server_is_seen_behind_its_build_log() {
        let log = numbered(1..=300) + "\x1b[32mListening\x1b[0m on :3000\n";
        let all = shown(&[(&log, 600)], 10_000);
        let ours: Vec<_> = all.lines().filter(|line| !line.starts_with("compiling")).collect();
        insta::assert_snapshot!(ours.join("\n"), @r"
        [tidegate: the rest follows when the command ends | meanwhile, or if it is killed: tidegate recall ID --tail 50]
        [... ahead of its turn, from line 301:]
        Listening on :3000
        Listening on :3000
        ");
    }

    #[test]
    fn every_line_of_a_cut_result_is_shown_once_or_named_by_a_gap() {
        for tokens in [150, 400, 2000, 10_000] {
            let all = shown(&[(&numbered(1..=20_000), 600)], tokens);
            let (mut next, mut lines) = (1, all.lines().peekable());
            while let Some(line) = lines.next() {
                if let Some((first, last, _)) = gap(line) {
                    assert_eq!(first, next, "{all}");
                    next = last + 1;
                } else if let Some(number) = line.strip_prefix("compiling unit ") {
                    assert_eq!(number, next.to_string(), "{all}");
                    next += 1;
                } else if line.starts_with(tidegate::NOTICE_START) {
                    assert!(lines.peek().unwrap().starts_with(MARKER_START), "{all}");
                }
            }
            assert_eq!((next, all.matches(tidegate::NOTICE_START).count()), (20_001, 1));
        }
    }

    #[test]
    fn progress_frames_are_held_for_the_cleaner() {
        let frames: String = (0..500).map(|n| format!("\r{n}/500")).collect();
        let all = shown(&[("start\n", 600), (&frames, 300), ("\ndone\n", 0)], 1000);
        assert!(all.starts_with("start\n[tidegate truncated") && all.ends_with("499/500\ndone\n"), "{all}");
    }
}
