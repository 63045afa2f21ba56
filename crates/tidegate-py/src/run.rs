//! A command under the watchdog.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::thread;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tidegate::{Command, Outcome, Stdin, Transcript};

use crate::errors;
use crate::gate::Gate;
use crate::interrupt::{Cancel, interruptible};
use crate::results::{Bounded, settled};

/// A finished command and its bounded output.
#[pyclass(frozen, extends = Bounded, module = "tidegate")]
pub struct Ran(Outcome);

#[pymethods]
impl Ran {
    /// The command's own code; 128 + n after signal n; 124 after a timeout or a runaway.
    #[getter]
    fn exit_code(&self) -> i32 {
        self.0.exit_code
    }

    /// `exited`, `signaled`, `timeout` or `output_limit`.
    #[getter]
    fn termination_reason(&self) -> Option<String> {
        serde_json::json!(self.0.reason).as_str().map(str::to_owned)
    }

    /// How long it ran.
    #[getter]
    fn duration_ms(&self) -> u64 {
        self.0.duration.as_millis() as u64
    }

    /// The part of the text that came from standard output.
    #[getter]
    fn stdout<'a>(this: &'a Bound<'_, Self>) -> &'a str {
        this.as_super().get().0.stdout()
    }

    /// The part of the text that came from standard error, and any notes.
    #[getter]
    fn stderr<'a>(this: &'a Bound<'_, Self>) -> &'a str {
        this.as_super().get().0.stderr()
    }
}

/// The arguments of `Gate.run`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    shell: bool,
    words: Vec<OsString>,
    cwd: Option<PathBuf>,
    env: Vec<(OsString, Option<OsString>)>,
    input: Option<PyBackedBytes>,
    merge: bool,
}

impl Request {
    fn command(&self) -> Option<Command> {
        let (first, rest) = self.words.split_first()?;
        let mut command = if self.shell { Command::shell(first) } else { Command::new(first).args(rest) };
        for (name, value) in &self.env {
            command = match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(cwd) = &self.cwd {
            command = command.dir(cwd);
        }
        let command = if self.merge { command.merge() } else { command };
        Some(command.stdin(if self.input.is_some() { Stdin::Piped } else { Stdin::Null }))
    }
}

#[pyfunction]
pub fn run<'py>(
    py: Python<'py>,
    gate: &Gate,
    request: Request,
    cancel: Option<&Cancel>,
) -> PyResult<Bound<'py, Ran>> {
    let command = request.command().ok_or_else(|| PyValueError::new_err("the command is empty"))?;
    let gate = gate.of(Some("run"));
    let mut running = py.detach(|| command.spawn(gate.limits())).map_err(errors::run)?;
    if let (Some(mut stdin), Some(input)) = (running.take_stdin(), request.input) {
        // Not joined, since a job that the command leaves behind may hold the pipe. A command need not read it all.
        thread::Builder::new().spawn(move || drop(stdin.write_all(&input)))?;
    }
    let (shown, source, outcome) = interruptible(py, cancel, |cancel| {
        let mut transcript = Transcript::new(&gate);
        let outcome = running.supervise(cancel, &mut transcript);
        let source = transcript.finish(Some(&outcome));
        (source.bounded(), source, outcome)
    })?;
    Bound::new(py, PyClassInitializer::from(settled(py, shown, source)).add_subclass(Ran(outcome)))
}
