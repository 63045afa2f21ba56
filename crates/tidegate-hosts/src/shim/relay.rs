//! Codex's route: a script may parse the output, so it passes as it is, and is saved on the way.

use std::io::{self, Write};
use std::time::Duration;

use tidegate::{Bytes, Limits, Recorder, Stream, Watcher};

use super::Call;
use crate::conversation::Event;
use crate::host::variable;

/// A model can lower Codex's cap for a call, so output far below the usual cap is saved too.
const SAVE_ABOVE: Bytes = Bytes(400);

struct Relay(Recorder);

impl Watcher for Relay {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        let _ = match stream {
            Stream::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Stream::Stderr => io::stderr().write_all(bytes),
        };
        self.0.push(bytes);
    }

    fn tick(&mut self, _: Duration) {
        self.0.tick();
    }
}

/// Whether stdout and stderr are one file or pipe, and so keep the order between them.
fn streams_are_one() -> bool {
    let [out, err] = [rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())];
    out.ok().zip(err.ok()).is_some_and(|(out, err)| (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino))
}

/// The exit code, or nothing if the command was not started.
pub(super) fn pass(call: &Call) -> Option<i32> {
    let command = if streams_are_one() { call.command.clone().merge() } else { call.command.clone() };
    let limits = Limits { max_command_bytes: Bytes(u64::MAX), ..call.gate.limits().clone() };

    let mut relay = Relay(call.gate.record());
    let outcome = call.run(&command, &limits, &mut relay)?;
    let total = relay.0.total();
    let saved = (total > SAVE_ABOVE).then(|| relay.0.finish().save(Stream::Stdout));
    let id = saved.and_then(|saved| saved.id().map(str::to_owned));
    if let Some(name) = variable("CODEX_TOOL_CALL_ID") {
        call.journal().append("", Event::Passed { call: name, bytes: total.0, id });
    }
    Some(outcome.exit_code)
}
