//! A few lines on a person's terminal that are redrawn in place, and wiped at the end.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use tidegate::Limits;

/// What ends sooner shows nothing but its result.
const FIRST_FRAME: Duration = Duration::from_millis(200);
const BETWEEN_FRAMES: Duration = Duration::from_millis(100);

pub struct Screen {
    /// 0 where there is no terminal.
    bytes_per_second: u64,
    next_frame: Duration,
    /// A thread of its own, so that a slow terminal never slows the work.
    painter: Option<(SyncSender<String>, JoinHandle<()>)>,
}

impl Screen {
    pub fn new(limits: &Limits) -> Self {
        let watched =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let bytes_per_second = if watched { limits.display_bytes_per_second.0 } else { 0 };
        Self { bytes_per_second, next_frame: FIRST_FRAME, painter: None }
    }

    pub fn watched(&self) -> bool {
        self.bytes_per_second > 0
    }

    /// Draws a frame if one is due. `frame` is told how many lines fit, and gives them and a status line.
    pub fn show(&mut self, elapsed: Duration, frame: impl FnOnce(usize) -> (Vec<String>, String)) {
        if !self.watched() || elapsed < self.next_frame {
            return;
        }
        let size = rustix::termios::tcgetwinsize(io::stderr())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) =
            size.map_or((80, 24), |size| (usize::from(size.ws_col), usize::from(size.ws_row)));
        let (lines, status) = frame(rows.saturating_sub(2));
        let visible = |line: &String| -> String {
            line.chars().map(|c| if c.is_control() { ' ' } else { c }).take(columns).collect()
        };
        let mut shown = vec![visible(&status)];
        // Under a low rate a frame has fewer lines, and is never more than a second's worth.
        let mut left = (self.bytes_per_second as usize).saturating_sub(2 * status.len());
        for line in lines.iter().rev().map(visible) {
            let Some(rest) = left.checked_sub(line.len() + 2) else { break };
            left = rest;
            shown.insert(0, line);
        }
        let frame = shown.join("\r\n");
        let paid_off = Duration::from_secs_f64((frame.len() + 24) as f64 / self.bytes_per_second as f64);
        self.next_frame = elapsed + BETWEEN_FRAMES.max(paid_off);
        self.painter = self.painter.take().or_else(start_painter);
        self.painter.iter().for_each(|(frames, _)| _ = frames.try_send(frame.clone()));
    }
}

fn start_painter() -> Option<(SyncSender<String>, JoinHandle<()>)> {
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
    Some((frames, std::thread::Builder::new().spawn(paint).ok()?))
}

impl Drop for Screen {
    fn drop(&mut self) {
        if let Some((frames, painter)) = self.painter.take() {
            drop(frames);
            let _ = painter.join();
        }
    }
}
