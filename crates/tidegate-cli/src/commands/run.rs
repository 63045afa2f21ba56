//! `tidegate run`

use std::ffi::OsString;

use tidegate::{Cancel, Command, Outcome, Ran, Stdin, Stream, Transcript, Watcher};

use crate::context::Context;
use crate::live::Live;
use crate::output;

#[derive(clap::Args)]
pub struct Run {
    /// Print one JSON object instead of the two streams
    #[arg(long)]
    json: bool,
    /// Send stderr into stdout, keeping their order
    #[arg(long)]
    merge: bool,
    /// Shell text to run with bash
    #[arg(short = 'c', value_name = "SHELL TEXT", conflicts_with = "program", allow_hyphen_values = true)]
    shell: Option<OsString>,
    /// The program and its arguments
    #[arg(required_unless_present = "shell", trailing_var_arg = true)]
    program: Vec<OsString>,
}

impl Run {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let gate = context.gate()?;
        let command = self
            .shell
            .map_or_else(|| Command::new(&self.program[0]).args(&self.program[1..]), Command::shell);
        let command = if self.merge { command.merge() } else { command }.stdin(Stdin::Inherit);
        let cancel = Cancel::on_signals()?;
        let mut transcript = Transcript::new(&gate);
        let outcome = match command.spawn(gate.limits()) {
            Ok(running) => running.supervise(&cancel, &mut Live::new(&mut transcript, gate.limits())),
            // As in a shell, this is the command's failure, and a caller that asked for JSON gets JSON.
            Err(error) => {
                transcript.output(Stream::Stderr, format!("tidegate: {error}\n").as_bytes());
                Outcome::exited(error.exit_code())
            }
        };
        let result = transcript.finish(Some(&outcome)).bounded();
        let ran = Ran::new(outcome, result);
        let printed = if self.json { output::print_json(&ran) } else { output::print_streams(&ran.output) };
        match printed {
            Err(error) if ran.outcome.exit_code == 0 => return Err(error),
            Err(error) => output::complain(&format!("{error:#}")),
            Ok(()) => (),
        }
        Ok(ran.outcome.exit_code as u8)
    }
}
