//! What a person sees of a running command: its last lines, its size and its time.

use std::time::Duration;

use tidegate::{Grouped, Limits, Stream, Transcript, Watcher, clean};

use crate::screen::Screen;

const LINES: usize = 8;
const RECENT_BYTES: usize = 4096;

/// Records a command and, on a terminal, shows it meanwhile.
pub struct Live<'a> {
    transcript: &'a mut Transcript,
    recent: Vec<u8>,
    screen: Screen,
}

impl<'a> Live<'a> {
    pub fn new(transcript: &'a mut Transcript, limits: &Limits) -> Self {
        Self { transcript, recent: Vec::new(), screen: Screen::new(limits) }
    }
}

impl Watcher for Live<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.transcript.output(stream, bytes);
        if self.screen.watched() {
            self.recent.extend_from_slice(&bytes[bytes.len().saturating_sub(RECENT_BYTES)..]);
            self.recent.drain(..self.recent.len().saturating_sub(RECENT_BYTES));
        }
    }

    fn tick(&mut self, elapsed: Duration) {
        self.transcript.tick(elapsed);
        self.screen.show(elapsed, |rows| {
            let streams = [Stream::Stdout, Stream::Stderr];
            let total = Grouped(streams.map(|stream| self.transcript.stream(stream).total().0).iter().sum());
            let id = streams
                .into_iter()
                .find_map(|stream| Some(format!(", saving as {}", self.transcript.stream(stream).id()?)));
            let status = format!(
                "[tidegate: {:.1} s, {total} bytes{}]",
                elapsed.as_secs_f64(),
                id.unwrap_or_default()
            );
            let recent = clean(&self.recent);
            let mut lines: Vec<String> =
                recent.lines().rev().take(LINES.min(rows)).map(str::to_owned).collect();
            lines.reverse();
            (lines, status)
        });
    }
}
