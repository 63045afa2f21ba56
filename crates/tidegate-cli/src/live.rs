//! What a person sees of a running command: its last lines, its size and its time.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use tidegate::{Grouped, Limits, Stream, Transcript, Watcher, clean};

/// A command that ends sooner shows nothing but its result.
const FIRST_FRAME: Duration = Duration::from_millis(200);
const BETWEEN_FRAMES: Duration = Duration::from_millis(100);
const LINES: usize = 8;
const RECENT_BYTES: usize = 4096;

/// Records a command and, on a terminal, shows it meanwhile.
pub struct Live<'a> {
    transcript: &'a mut Transcript,
    /// 0 where there is no terminal.
    bytes_per_second: u64,
    recent: Vec<u8>,
    next_frame: Duration,
    /// A thread of its own, so that a slow terminal never slows the command.
    painter: Option<(SyncSender<String>, JoinHandle<()>)>,
}

impl<'a> Live<'a> {
    pub fn new(transcript: &'a mut Transcript, limits: &Limits) -> Self {
        let watched =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let bytes_per_second = if watched { limits.display_bytes_per_second.0 } else { 0 };
        Self { transcript, bytes_per_second, recent: Vec::new(), next_frame: FIRST_FRAME, painter: None }
    }

    fn frame(&mut self, elapsed: Duration) -> String {
        let size = rustix::termios::tcgetwinsize(io::stderr())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) =
            size.map_or((80, 24), |size| (usize::from(size.ws_col), usize::from(size.ws_row)));
        let streams = [Stream::Stdout, Stream::Stderr];
        let total: u64 = streams.map(|stream| self.transcript.stream(stream).total().0).iter().sum();
        let id = streams
            .into_iter()
            .find_map(|stream| Some(format!(", saving as {}", self.transcript.stream(stream).id()?)));
        let status = format!(
            "[tidegate: {:.1} s, {} bytes{}]",
            elapsed.as_secs_f64(),
            Grouped(total),
            id.unwrap_or_default()
        );
        let recent = clean(&self.recent);
        let visible = |line: &str| {
            line.chars().map(|c| if c.is_control() { ' ' } else { c }).take(columns).collect::<String>()
        };
        let mut shown = vec![visible(&status)];
        // Under a low rate a frame has fewer lines, and is never more than a second's worth.
        let mut left = (self.bytes_per_second as usize).saturating_sub(2 * status.len());
        for line in recent.lines().rev().take(LINES.min(rows.saturating_sub(2))).map(visible) {
            let Some(rest) = left.checked_sub(line.len() + 2) else { break };
            left = rest;
            shown.insert(0, line);
        }
        shown.join("\r\n")
    }
}

fn start_painter() -> (SyncSender<String>, JoinHandle<()>) {
    let (frames, to_paint) = sync_channel::<String>(1);
    let paint = move || {
        let mut wipe = String::new();
        for frame in to_paint {
            // With wrapping off, a line is one row whatever the width of its characters.
            let _ = io::stderr().write_all(format!("{wipe}\x1b[?7l{frame}\x1b[?7h").as_bytes());
            wipe = match frame.matches('\n').count() {
                0 => "\r\x1b[J".to_owned(),
                up => format!("\r\x1b[{up}A\x1b[J"),
            };
        }
        let _ = io::stderr().write_all(wipe.as_bytes());
    };
    (frames, std::thread::spawn(paint))
}

impl Watcher for Live<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.transcript.output(stream, bytes);
        if self.bytes_per_second > 0 {
            self.recent.extend_from_slice(&bytes[bytes.len().saturating_sub(RECENT_BYTES)..]);
            self.recent.drain(..self.recent.len().saturating_sub(RECENT_BYTES));
        }
    }

    fn tick(&mut self, elapsed: Duration) {
        self.transcript.tick(elapsed);
        if self.bytes_per_second > 0 && elapsed >= self.next_frame {
            let frame = self.frame(elapsed);
            let paid_off = Duration::from_secs_f64((frame.len() + 24) as f64 / self.bytes_per_second as f64);
            self.next_frame = elapsed + BETWEEN_FRAMES.max(paid_off);
            let _ = self.painter.get_or_insert_with(start_painter).0.try_send(frame);
        }
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        if let Some((frames, painter)) = self.painter.take() {
            drop(frames);
            let _ = painter.join();
        }
    }
}
