//! `tidegate cap`

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Context as _;
use tidegate::{Outcome, Ran};

use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Cap {
    /// Print one JSON object, with the text in `stdout`
    #[arg(long)]
    json: bool,
    /// The exit code of the program that wrote the text: a hint for choosing lines
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    /// The file to read instead of stdin
    file: Option<PathBuf>,
}

impl Cap {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let started = Instant::now();
        let mut recorder = context.gate()?.record();
        let read = match self.file.filter(|path| path.as_os_str() != "-") {
            Some(path) => File::open(&path)
                .and_then(|file| recorder.read_from(file))
                .context(format!("cannot read {}", path.display())),
            None => {
                tidegate::widen_pipe(io::stdin());
                recorder.read_from(io::stdin().lock()).context("cannot read stdin")
            }
        };
        // What came before a failed read is still shown.
        if read.is_ok() || recorder.total().0 > 0 {
            let output = recorder.finish_with(self.exit_code).bounded();
            if self.json {
                let mut outcome = Outcome::exited(self.exit_code.unwrap_or(0));
                outcome.duration = started.elapsed();
                output::print_json(&Ran::new(outcome, output))?;
            } else {
                output::print(output.text())?;
            }
        }
        read.map(|()| 0)
    }
}
