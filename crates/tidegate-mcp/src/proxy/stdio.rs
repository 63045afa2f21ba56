//! A server that runs as our child.

use std::io::Write;
use std::process::ChildStdin;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tidegate::{Bytes, Command, Limits, Reason, Stdin, Stream, Watcher};

use super::relay::Relay;
use super::salvage::Salvage;
use super::{ProxyError, lock};
use crate::wire::framing::{Frame, Framer};

/// Our own refusals that may wait for a server that does not read; later ones are dropped.
const WAITING_REFUSALS: usize = 64;

/// Relays until the server and all that it started have ended, and gives our exit code.
pub(super) fn run(relay: &Arc<Relay>, command: Command) -> Result<u8, ProxyError> {
    // A server lives as long as its host, and may say any amount in that time.
    let limits = Limits { timeout: Duration::ZERO, max_command_bytes: Bytes(u64::MAX), ..relay.limits() };
    let mut running = command.stdin(Stdin::Piped).keep_pagers().leave_nothing().spawn(&limits)?;
    let input = Arc::new(Input(Mutex::new(running.take_stdin())));

    thread::Builder::new().name("proxy-stdin".into()).spawn({
        let (relay, input) = (relay.clone(), input.clone());
        move || {
            relay.host.read(limits.max_message_bytes, &mut |frame| {
                relay.host_sent(frame).inspect(|message| input.send(message));
            });
            lock(&input.0).take();
        }
    })?;
    // The thread that reads the server's output must never wait for its input.
    let (refusals, to_refuse) = mpsc::sync_channel::<String>(WAITING_REFUSALS);
    thread::Builder::new().spawn(move || to_refuse.iter().for_each(|message| input.send(&message)))?;

    let framer = Framer::new(limits.max_message_bytes);
    let mut output = Output {
        relay,
        framer,
        salvage: Salvage::new(limits.max_message_bytes),
        refusals,
        grace: limits.kill_grace,
        mute: None,
        let_go: false,
    };
    let outcome = running.supervise(relay.host.cancel(), &mut output);
    output.framer.end(&mut deliver(relay, &mut output.salvage, &output.refusals));
    output.salvage.flush(&mut |frame| drop(relay.server_sent(frame)));

    let ending = match outcome.signal {
        _ if outcome.reason == Reason::Cancelled => "was stopped".to_owned(),
        Some(signal) => format!("was killed by signal {signal}"),
        None => format!("exited with code {}", outcome.exit_code),
    };
    relay.end(&format!("the server {ending} before it answered"));
    Ok(if output.let_go { 0 } else { outcome.exit_code as u8 })
}

struct Input(Mutex<Option<ChildStdin>>);

impl Input {
    fn send(&self, message: &str) {
        if let Some(pipe) = &mut *lock(&self.0) {
            let mut pipe = std::io::BufWriter::new(pipe);
            // If the server is dead, its calls are failed when that is known.
            let _ = writeln!(pipe, "{message}").and_then(|()| pipe.flush());
        }
    }
}

struct Output<'a> {
    relay: &'a Arc<Relay>,
    framer: Framer,
    salvage: Salvage,
    refusals: mpsc::SyncSender<String>,
    grace: Duration,
    /// When the server closed its stdout, after which it can answer nothing.
    mute: Option<Instant>,
    /// We stopped the server because the host had left.
    let_go: bool,
}

fn deliver(
    relay: &Arc<Relay>,
    salvage: &mut Salvage,
    refusals: &mpsc::SyncSender<String>,
) -> impl FnMut(Frame) {
    |frame| {
        let mut pass =
            |frame: Frame| drop(relay.server_sent(frame).map(|refusal| refusals.try_send(refusal)));
        match frame {
            Frame::Whole(line) if salvage.is_open() => salvage.take(&line, &mut pass),
            Frame::Whole(line) => relay.try_pass(line).unwrap_or_else(|line| salvage.take(&line, &mut pass)),
            too_large => pass(too_large),
        }
    }
}

impl Watcher for Output<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Stdout => {
                self.framer.push_lines(bytes, &mut deliver(self.relay, &mut self.salvage, &self.refusals))
            }
            Stream::Stderr => self.relay.host.pass_stderr(bytes),
        }
    }

    fn closed(&mut self, stream: Stream) {
        if stream == Stream::Stdout {
            self.mute = Some(Instant::now());
        }
    }

    fn tick(&mut self, _: Duration) {
        let host = &self.relay.host;
        if !host.cancel().is_cancelled() && self.mute.is_some_and(|since| since.elapsed() >= self.grace) {
            self.let_go = host.gone_for().is_some();
            self.relay.end("the server closed its stdout before it answered");
            host.cancel().cancel();
        }
        let Some(gone) = host.gone_for().filter(|_| !host.cancel().is_cancelled()) else { return };
        if (gone >= self.grace && self.relay.is_idle()) || host.is_over() {
            self.let_go = true;
            host.cancel().cancel();
        }
    }
}
