//! A command through the gate: supervision on one side, capture on the other.

use std::time::Duration;

use crate::{Bounded, Cancel, Command, Draft, Gate, Outcome, Pending, Recorder, RunError, Stream, Watcher};

/// A finished command and its bounded output.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Ran {
    /// How it ended.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What it printed, with a note if it did not simply exit.
    #[serde(flatten)]
    pub output: Bounded,
}

impl Ran {
    /// A command that ended so, and its output.
    pub fn new(outcome: Outcome, output: Bounded) -> Self {
        Self { outcome, output }
    }
}

/// Records both streams of a command.
pub struct Transcript {
    gate: Gate,
    streams: [Recorder; 2],
}

impl Transcript {
    /// An empty transcript under the gate's limits.
    pub fn new(gate: &Gate) -> Self {
        let most_shown = gate.limits().max_stream_bytes.min(gate.limits().max_output_bytes);
        Self { gate: gate.clone(), streams: [(); 2].map(|()| Recorder::new(gate, most_shown)) }
    }

    /// The recorder of one stream.
    pub fn stream(&mut self, stream: Stream) -> &mut Recorder {
        &mut self.streams[stream as usize]
    }

    /// Ends the transcript. `outcome` is `None` if the command is still running.
    pub fn finish(self, outcome: Option<&Outcome>) -> Pending {
        let exit_code = outcome.map(|outcome| outcome.exit_code);
        let [(stdout, raw_stdout), (stderr, raw_stderr)] =
            self.streams.map(|stream| stream.into_parts(exit_code));
        let notes = outcome.map(|outcome| outcome.notes(self.gate.limits())).unwrap_or_default();
        let mut pending = Pending::new(self.gate, Draft::command(stdout, stderr), [raw_stdout, raw_stderr]);
        notes.iter().for_each(|note| pending.note(note));
        pending
    }
}

impl Watcher for Transcript {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self.stream(stream).push(bytes);
    }

    fn tick(&mut self, _: Duration) {
        self.streams.iter_mut().for_each(Recorder::tick);
    }
}

impl Gate {
    /// Runs a command under the watchdog and bounds its output.
    pub fn run(&self, command: &Command) -> Result<Ran, RunError> {
        self.run_until(command, &Cancel::new())
    }

    /// The same, but another thread or a signal can stop the command through `cancel`.
    pub fn run_until(&self, command: &Command, cancel: &Cancel) -> Result<Ran, RunError> {
        let (outcome, output) = self.capture_run(command, cancel)?;
        Ok(Ran { outcome, output: output.bounded() })
    }

    /// The same, but the size of the output is left for a ledger to settle.
    pub fn capture_run(&self, command: &Command, cancel: &Cancel) -> Result<(Outcome, Pending), RunError> {
        let mut transcript = Transcript::new(self);
        let outcome = command.spawn(self.limits())?.supervise(cancel, &mut transcript);
        let output = transcript.finish(Some(&outcome));
        Ok((outcome, output))
    }
}
