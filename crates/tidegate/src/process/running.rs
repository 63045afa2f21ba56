//! The watchdog: one thread that reads a command's pipes, watches its limits and sees it to its end.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::Signal;

use super::family::Family;
use super::helpers::{Guard, discard_forever};
use super::{Cancel, Keyboard, Outcome, Reason};
use crate::gate::READ_SIZE;
use crate::{Limits, Stream};

/// How often a cancel is looked for and the watcher is woken.
const TICK: Duration = Duration::from_millis(25);
/// Commands that end sooner do not pay for a guard.
const GUARD_AFTER: Duration = Duration::from_millis(50);
/// SIGKILL cannot end a process that is stuck in the kernel or is not ours to signal; we return anyway.
const KILL_PATIENCE: Duration = Duration::from_secs(2);
/// A pipe is widened once it has carried this much.
const WIDEN_AFTER: u64 = 32 << 10;

/// Receives a command's output as it comes. While a call runs, the command's pipes are not read.
pub trait Watcher {
    /// The next bytes of a stream.
    fn output(&mut self, stream: Stream, bytes: &[u8]);

    /// Nothing holds this stream open any more.
    fn closed(&mut self, _stream: Stream) {}

    /// Called about 40 times a second, with the time since the start.
    fn tick(&mut self, _elapsed: Duration) {}
}

/// A command that has started. Dropping it kills the command.
pub struct Running {
    child: Child,
    family: Family,
    pipes: [Option<OwnedFd>; 2],
    keyboard: Option<Keyboard>,
    exit_notice: Option<OwnedFd>,
    /// How and when the leader ended. The status is unknown if the host process reaps children itself.
    ended: Option<(Option<ExitStatus>, Duration)>,
    limits: Limits,
    started: Instant,
    next_tick: Duration,
    /// The wait before the leader is asked again, where nothing announces its exit.
    nap: Duration,
    guard: Option<Guard>,
    leave_nothing: bool,
    buffer: Vec<u8>,
    read: [u64; 2],
}

impl Running {
    pub(super) fn new(
        child: Child,
        family: Family,
        pipes: [Option<OwnedFd>; 2],
        keyboard: Option<Keyboard>,
        limits: &Limits,
    ) -> Self {
        Self {
            child,
            exit_notice: family.exit_notice(),
            family,
            pipes,
            keyboard,
            ended: None,
            limits: limits.clone(),
            started: Instant::now(),
            next_tick: TICK,
            nap: Duration::from_micros(50),
            guard: None,
            leave_nothing: false,
            buffer: vec![0; READ_SIZE],
            read: [0; 2],
        }
    }

    /// Guards the command from its start, and stops its family however it ends.
    pub(super) fn leave_nothing(mut self) -> Self {
        self.guard = Guard::start(&self.family, self.limits.kill_grace).ok();
        self.leave_nothing = true;
        self
    }

    /// The command's pid, which is also the id of its group.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The command's stdin, if it was asked for as a pipe. Write to it from another thread.
    pub fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    /// The keys of the command's terminal, if it was given one.
    pub fn take_keyboard(&mut self) -> Option<Keyboard> {
        self.keyboard.take()
    }

    /// Blocks until the command is over, and hands its output to `watcher` meanwhile.
    pub fn supervise(mut self, cancel: &Cancel, watcher: &mut impl Watcher) -> Outcome {
        drop(self.take_stdin());
        let mut stopped = None;
        while self.ended.is_none() && stopped.is_none() {
            self.step(TICK, watcher);
            let overdue = !self.limits.timeout.is_zero() && self.started.elapsed() >= self.limits.timeout;
            stopped = match cancel.signal() {
                _ if self.ended.is_some() => None,
                Some(signal) => Some((Reason::Cancelled, signal)),
                None if self.runaway() => Some((Reason::OutputLimit, Signal::TERM)),
                None => overdue.then_some((Reason::Timeout, Signal::TERM)),
            };
        }
        if let Some((_, signal)) = stopped {
            self.stop(signal, watcher);
        } else if self.leave_nothing {
            self.stop(Signal::TERM, watcher);
        }
        self.drain(watcher);

        let (status, duration) = *self.ended.get_or_insert((None, self.started.elapsed()));
        let output_left_open = self.pipes.iter().any(Option::is_some);
        // Listing processes is too slow for every short command.
        let may_survive = output_left_open || duration >= GUARD_AFTER || self.family.group_exists();
        let survivors = if may_survive { self.family.survivors() } else { Vec::new() };
        self.pipes.iter_mut().filter_map(Option::take).for_each(|pipe| drop(discard_forever(pipe)));
        let signal = status.and_then(|status| status.signal());
        let reason = stopped
            .map_or(if signal.is_some() { Reason::Signaled } else { Reason::Exited }, |(reason, _)| reason);
        let exit_code = match reason {
            Reason::Timeout | Reason::OutputLimit => 124,
            _ => status.and_then(|status| status.code()).or(signal.map(|signal| 128 + signal)).unwrap_or(125),
        };
        tracing::debug!(pid = self.pid(), exit_code, ?reason, ?duration, bytes = ?self.read, "a command ended");
        Outcome { exit_code, reason, signal, duration, survivors, output_left_open }
    }

    fn runaway(&self) -> bool {
        self.read[0] + self.read[1] > self.limits.max_command_bytes.0
    }

    /// Sends `signal`, then SIGKILL, until the whole family is gone. Last words are still read.
    fn stop(&mut self, signal: Signal, watcher: &mut impl Watcher) {
        self.family.signal(signal);
        let signalled = Instant::now();
        let mut look_again = Duration::ZERO;
        loop {
            self.step(Duration::from_millis(5), watcher);
            let waited = signalled.elapsed();
            if waited < look_again {
                continue;
            }
            look_again = waited + (waited / 4).min(TICK);
            let patience = if self.ended.is_some() && self.family.posix_only { TICK } else { KILL_PATIENCE };
            if (self.ended.is_some() && !self.family.any_alive())
                || waited > self.limits.kill_grace + patience
            {
                return self.family.signal(Signal::KILL);
            }
            if waited >= self.limits.kill_grace {
                self.family.signal(Signal::KILL);
            }
        }
    }

    /// Reads on for a fixed time, if anything still holds the pipes.
    fn drain(&mut self, watcher: &mut impl Watcher) {
        // What the command itself wrote is owed to the watcher, however short the wait.
        for at in 0..2 {
            let waiting = self.pipes[at].as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
            let until = self.read[at] + waiting.unwrap_or(0);
            while self.pipes[at].is_some() && self.read[at] < until {
                self.read_pipe(at, watcher);
            }
        }
        let start = Instant::now();
        loop {
            let left = self.limits.drain.saturating_sub(start.elapsed());
            if self.pipes.iter().any(Option::is_some) {
                self.step(left.min(TICK), watcher);
            }
            if left.is_zero() || self.pipes.iter().all(Option::is_none) {
                return;
            }
        }
    }

    /// Waits at most `most` for something to happen, and deals with it.
    fn step(&mut self, mut most: Duration, watcher: &mut impl Watcher) {
        if self.ended.is_none() && self.exit_notice.is_none() && self.pipes.iter().all(Option::is_none) {
            self.nap = (self.nap * 2).min(TICK);
            most = most.min(self.nap);
        }
        // A runaway is left to block on its pipe; only a hang-up is looked for.
        let wanted = if self.runaway() { PollFlags::empty() } else { PollFlags::IN };
        let sources =
            [(&self.pipes[0], wanted), (&self.pipes[1], wanted), (&self.exit_notice, PollFlags::IN)];
        let mut polled: Vec<_> = sources
            .iter()
            .filter_map(|(fd, flags)| Some(PollFd::from_borrowed_fd(fd.as_ref()?.as_fd(), *flags)))
            .collect();
        // An interrupted wait is a step in which nothing happened.
        let _ = poll(&mut polled, Timespec::try_from(most).ok().as_ref());
        let mut events = polled.iter().map(|fd| !fd.revents().is_empty());
        let ready = sources.map(|(fd, _)| fd.is_some() && events.next() == Some(true));
        (0..2).filter(|&at| ready[at]).for_each(|at| self.read_pipe(at, watcher));

        let elapsed = self.started.elapsed();
        if self.ended.is_none() && (ready[2] || self.exit_notice.is_none()) {
            self.ended = self.child.try_wait().transpose().map(|status| (status.ok(), elapsed));
            self.exit_notice = None;
        }
        if self.ended.is_none() && self.guard.is_none() && elapsed >= GUARD_AFTER {
            self.guard = Guard::start(&self.family, self.limits.kill_grace).ok();
        }
        if elapsed >= self.next_tick {
            self.next_tick = elapsed + TICK;
            watcher.tick(elapsed);
        }
    }

    fn read_pipe(&mut self, at: usize, watcher: &mut impl Watcher) {
        let Some(pipe) = &self.pipes[at] else { return };
        match rustix::io::read(pipe, &mut self.buffer[..]) {
            Err(Errno::INTR | Errno::AGAIN) => (),
            Ok(0) | Err(_) => {
                self.pipes[at] = None;
                watcher.closed([Stream::Stdout, Stream::Stderr][at]);
            }
            Ok(len) => {
                if (self.read[at] + 1..=self.read[at] + len as u64).contains(&WIDEN_AFTER) {
                    super::widen_pipe(pipe);
                }
                self.read[at] += len as u64;
                watcher.output([Stream::Stdout, Stream::Stderr][at], &self.buffer[..len]);
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.ended.is_none() {
            self.family.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
