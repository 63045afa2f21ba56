//! Running a command and passing its output on.
//!
//! The command stays in our process group, unlike one under the library's watchdog. Hosts stop a command by its
//! group, often with SIGKILL, and so they reach its processes just as they do without us.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGTERM};
use tidegate::{Bytes, Gate, Limits, Outcome, Reason, Stream, widen_pipe};

use super::flood::{Flood, Saver};
use crate::Host;
use crate::conversation::{Event, Journal};
use crate::hosts::{SHELL_TABLE, own_settings};

const READ_SIZE: usize = 256 << 10;
/// How often a quiet command is looked at.
const TICK: Duration = Duration::from_millis(100);
/// A signal to the group has reached the command too. One that it outlives by this long may have come to us alone.
const FORWARD_AFTER: Duration = Duration::from_millis(500);
/// The default of `drain` here. These hosts would wait for a job that the command leaves behind, so a short one
/// still gets its output to the model.
const DRAIN: Duration = Duration::from_secs(3);
/// A model can lower its host's cap for a call, so output far below the usual cap is saved too.
const SAVE_ABOVE: Bytes = Bytes(400);

/// Why a host's commands are relayed.
pub(crate) enum Relay {
    /// The host keeps nothing of what it cuts. The output is saved, for the hook to name.
    Save { session: String, call: String },
    /// The host chokes on a flood, and waits for as long as anything holds the output open.
    Protect {
        /// Exists once the host has left the command running, and reads its output as it comes.
        background_sign: Option<PathBuf>,
    },
}

enum Tap {
    Save(Saver),
    Protect(Flood),
}

struct Pipe {
    from: PipeReader,
    stream: Stream,
}

struct Relaying {
    pipes: Vec<Pipe>,
    tap: Tap,
    buffer: Vec<u8>,
    /// Readable when the command has ended.
    exit_notice: UnixStream,
    runaway: bool,
}

/// Whether stdout and stderr are one file or pipe, and so keep the order between them.
fn streams_are_one() -> bool {
    let [out, err] = [rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())];
    out.ok().zip(err.ok()).is_some_and(|(out, err)| (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino))
}

/// Writes to the host without a buffer.
pub(super) fn send(stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let to: BorrowedFd = if stream == Stream::Stdout { stdout.as_fd() } else { stderr.as_fd() };
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => (),
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&to, PollFlags::OUT)], None),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

impl Relay {
    /// The exit code. After an error, the command has not been started.
    pub(super) fn run(self, host: Host, gate: &Gate, mut command: Command) -> io::Result<u8> {
        let (tap, merge) = match self {
            Self::Save { .. } => (Tap::Save(Saver::new(gate, SAVE_ABOVE)), streams_are_one()),
            Self::Protect { .. } => (Tap::Protect(Flood::new(gate)), true),
        };
        let (from, to) = io::pipe()?;
        let mut pipes = vec![Pipe { from, stream: Stream::Stdout }];
        if merge {
            command.stderr(to.try_clone()?);
        } else {
            let (from, to) = io::pipe()?;
            pipes.push(Pipe { from, stream: Stream::Stderr });
            command.stderr(to);
        }
        let (exit_notice, on_exit) = UnixStream::pair()?;
        signal_hook::low_level::pipe::register(SIGCHLD, on_exit)?;
        let mut child = command.stdout(to).spawn()?;
        drop(command);

        let mut relaying = Relaying { pipes, tap, buffer: vec![0; READ_SIZE], exit_notice, runaway: false };
        let status = relaying.until_exit(&mut child, gate.limits());
        let code = status
            .and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)))
            .unwrap_or(125);
        relaying.read_what_waits(gate.limits());
        self.finish(host, gate, relaying, code);
        tracing::debug!(%host, code, "relayed a command");
        // The host tells a signal from an exit code. Those that dump core are not raised again.
        if let Some(signal @ (SIGHUP | SIGINT | SIGKILL | SIGPIPE | SIGTERM)) =
            status.and_then(|s| s.signal())
        {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        Ok(code as u8)
    }

    fn finish(self, host: Host, gate: &Gate, mut relaying: Relaying, code: i32) {
        let mut host_reads_on = true;
        if let Self::Protect { background_sign } = &self
            && !relaying.pipes.is_empty()
        {
            relaying.drain(gate.limits());
            host_reads_on = background_sign.as_ref().is_some_and(|sign| sign.exists());
        }
        let Relaying { pipes, tap, runaway, .. } = relaying;
        match (tap, self) {
            (Tap::Save(saver), Self::Save { session, call }) => {
                if let Some((bytes, id)) = saver.keep() {
                    let event = Event::Passed { call, bytes: bytes.0, id: Some(id) };
                    Journal::open(gate, host, &session).append("", event);
                }
            }
            (Tap::Protect(flood), _) => {
                let outcome = Outcome {
                    reason: if runaway { Reason::OutputLimit } else { Reason::Exited },
                    output_left_open: !pipes.is_empty() && !host_reads_on,
                    ..Outcome::exited(code)
                };
                flood.finish(host, &outcome);
            }
            (Tap::Save(_), _) => (),
        }
        pipes.into_iter().for_each(|pipe| pipe.leave(host_reads_on));
    }
}

impl Pipe {
    /// Has the pipe read until its last writer ends, so that a job that is left running gets no SIGPIPE.
    fn leave(self, pass_on: bool) {
        let to = match self.stream {
            _ if !pass_on => Stdio::null(),
            Stream::Stdout => io::stdout().into(),
            Stream::Stderr => io::stderr().into(),
        };
        let mut cat = Command::new("/bin/sh");
        cat.args(["-c", "command -p cat"]).env_clear().current_dir("/");
        if let Err(error) = cat.stdin(self.from).stdout(to).stderr(Stdio::null()).spawn() {
            tracing::warn!(%error, "cannot keep reading for a job that is left running");
        }
    }
}

impl Relaying {
    /// Nothing if the status could not be learnt.
    fn until_exit(&mut self, child: &mut Child, limits: &Limits) -> Option<ExitStatus> {
        // Set up after the start, so that the command inherits the signals that the host ignores.
        let caught = Arc::new(AtomicUsize::new(0));
        for signal in [SIGHUP, SIGTERM] {
            let _ = signal_hook::flag::register_usize(signal, caught.clone(), signal as usize);
        }
        // These stand for a key, and always go to the whole group.
        for signal in [SIGINT, SIGQUIT] {
            let _ = signal_hook::flag::register(signal, Arc::default());
        }
        let mut caught_at = None;
        loop {
            if let Some(status) = child.try_wait().transpose() {
                return status.ok();
            }
            self.step(TICK, limits);
            if let Some(signal) = Signal::from_named_raw(caught.load(Ordering::SeqCst) as i32)
                && caught_at.get_or_insert_with(Instant::now).elapsed() >= FORWARD_AFTER
            {
                let _ = kill_process(Pid::from_child(child), signal);
                caught.store(0, Ordering::SeqCst);
                caught_at = None;
            }
        }
    }

    /// Passes on what the command wrote before it ended, and notices the pipes that nothing else holds.
    fn read_what_waits(&mut self, limits: &Limits) {
        let waiting: u64 =
            self.pipes.iter().filter_map(|pipe| rustix::io::ioctl_fionread(&pipe.from).ok()).sum();
        for _ in 0..=waiting.div_ceil(READ_SIZE as u64) {
            self.step(Duration::ZERO, limits);
        }
    }

    /// Reads on for a fixed time, while anything holds the pipes.
    fn drain(&mut self, limits: &Limits) {
        let base = Limits { drain: DRAIN, ..Limits::default() };
        let (start, most) = (Instant::now(), own_settings().limits(base, Some(SHELL_TABLE)).drain);
        while let Some(left) = most.checked_sub(start.elapsed()).filter(|_| !self.pipes.is_empty()) {
            self.step(left.min(TICK), limits);
        }
    }

    /// Waits at most `most` for something to happen, and deals with it.
    fn step(&mut self, most: Duration, limits: &Limits) {
        let sources = self.pipes.iter().map(|pipe| pipe.from.as_fd()).chain([self.exit_notice.as_fd()]);
        let mut polled: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        // An interrupted wait is a step in which nothing happened.
        let _ = poll(&mut polled, Timespec::try_from(most).ok().as_ref());
        let mut ready = polled.iter().map(|fd| !fd.revents().is_empty()).collect::<Vec<_>>().into_iter();
        // A pipe that is dropped gives its writers SIGPIPE, as the host's own would when its reader has gone.
        self.pipes.retain_mut(|pipe| {
            ready.next() != Some(true)
                || match pipe.from.read(&mut self.buffer) {
                    Err(error) => error.kind() == io::ErrorKind::Interrupted,
                    Ok(0) => false,
                    Ok(len) => self.tap.pass(pipe, &self.buffer[..len]).is_ok(),
                }
        });
        if ready.next() == Some(true) {
            let _ = self.exit_notice.read(&mut self.buffer);
        }
        if let Tap::Protect(flood) = &mut self.tap {
            self.runaway = flood.total() > limits.max_command_bytes;
            if flood.tick().is_err() || self.runaway {
                self.pipes.clear();
            }
        }
    }
}

impl Tap {
    fn pass(&mut self, pipe: &Pipe, bytes: &[u8]) -> io::Result<()> {
        /// A read of this size has emptied a full pipe of the usual size, so a wider one pays.
        const FULL_PIPE: usize = 64 << 10;
        if bytes.len() == FULL_PIPE {
            widen_pipe(&pipe.from);
        }
        match self {
            Self::Save(saver) => {
                saver.push(bytes);
                send(pipe.stream, bytes)
            }
            Self::Protect(flood) => flood.push(bytes),
        }
    }
}
