//! The side of a relay that makes the calls: as a rule the program that holds our stdin, stdout and stderr.

use std::io::{self, Stderr, Stdout};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use rustix::process::{Pid, getppid};
use tidegate::{Bytes, Cancel, Limits, Room, clean};

use super::lock;
use crate::wire::framing::Frame;
use crate::wire::stdin::{read_messages, ready};

/// How often a wait looks up to see whether the link is over.
pub(crate) const TICK: Duration = Duration::from_millis(25);
/// How long open calls may go on after the host has closed. The official clients wait as long for a server.
const LAST_CALLS: Duration = Duration::from_secs(2);
/// How long the host has to read on, once the link is over.
const LAST_WRITE: Duration = Duration::from_millis(250);

#[cfg(target_os = "linux")]
const HANG_UP: PollFlags = PollFlags::RDHUP;
#[cfg(not(target_os = "linux"))]
const HANG_UP: PollFlags = PollFlags::HUP;

pub(crate) trait Host: Send + Sync {
    /// Fires when the relay is to stop at once.
    fn cancel(&self) -> &Cancel;
    /// Hands on each message until the host has no more.
    fn read(&self, most: Bytes, on: &mut dyn FnMut(Frame));
    /// How long ago the host closed or died. This is seen even while [`Host::read`] is held up.
    fn gone_for(&self) -> Option<Duration>;
    fn send(&self, message: &str);
    fn pass_stderr(&self, bytes: &[u8]);

    /// Whether a signal came, or the host has been gone for so long that nothing more is waited for.
    fn is_over(&self) -> bool {
        self.cancel().is_cancelled() || self.gone_for().is_some_and(|time| time >= LAST_CALLS)
    }

    /// One line on stderr, which hosts keep in their logs.
    fn log(&self, line: &str) {
        let start = clean(&line.as_bytes()[..line.floor_char_boundary(4096)]).replace('\n', " ");
        let room = Room::of(&Limits::default()).scaled(0.05);
        self.pass_stderr(format!("tidegate: {}\n", room.clip(&start)).as_bytes());
    }
}

pub(super) struct StdioHost {
    cancel: Cancel,
    parent: Option<Pid>,
    closed: OnceLock<Instant>,
    /// Each is `None` once a write to it has been given up.
    stdout: Mutex<Option<Stdout>>,
    stderr: Mutex<Option<Stderr>>,
}

impl StdioHost {
    pub fn new(cancel: Cancel) -> Arc<Self> {
        let (stdout, stderr) = (Mutex::new(Some(io::stdout())), Mutex::new(Some(io::stderr())));
        Arc::new(Self { cancel, parent: getppid(), closed: OnceLock::new(), stdout, stderr })
    }

    /// Writes only what a pipe takes without blocking: a host that has stopped reading must not keep us, and
    /// the server with us, alive.
    fn write(&self, to: impl AsFd, mut bytes: &[u8]) -> bool {
        while !bytes.is_empty() {
            if ready(&to, PollFlags::OUT, TICK) {
                match rustix::io::write(&to, &bytes[..bytes.len().min(PIPE_BUF)]) {
                    Ok(written) => bytes = &bytes[written..],
                    Err(Errno::INTR | Errno::AGAIN) => (),
                    Err(_) => return false,
                }
            } else if self.is_over() && !ready(&to, PollFlags::OUT, LAST_WRITE) {
                return false;
            }
        }
        true
    }
}

impl Host for StdioHost {
    fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    fn read(&self, most: Bytes, on: &mut dyn FnMut(Frame)) {
        read_messages(most, on);
        self.closed.get_or_init(Instant::now);
    }

    fn gone_for(&self) -> Option<Duration> {
        if getppid() != self.parent || ready(io::stdin(), HANG_UP, Duration::ZERO) {
            self.closed.get_or_init(Instant::now);
        }
        self.closed.get().map(Instant::elapsed)
    }

    fn send(&self, message: &str) {
        let mut stdout = lock(&self.stdout);
        let (start, end) = message.as_bytes().split_at(message.len().saturating_sub(PIPE_BUF - 1));
        // A short message and its line break take one write, and a long one is not copied.
        if stdout.take_if(|to| !(self.write(&to, start) && self.write(&to, &[end, b"\n"].concat()))).is_some()
        {
            self.closed.get_or_init(Instant::now);
        }
    }

    fn pass_stderr(&self, bytes: &[u8]) {
        lock(&self.stderr).take_if(|to| !self.write(to, bytes));
    }
}
