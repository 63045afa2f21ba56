//! Blocking calls that Ctrl-C and a cancelled task can stop.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

/// How often Python's signal handlers get to run.
const CHECK_EVERY: Duration = Duration::from_millis(25);

/// Stops a call from another thread.
#[pyclass(frozen, module = "tidegate._native")]
pub struct Cancel(tidegate::Cancel);

#[pymethods]
impl Cancel {
    #[new]
    fn new() -> Self {
        Self(tidegate::Cancel::new())
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

/// Runs `work` detached. Without a `cancel` of the caller's, it is cancelled when a signal handler raises, and
/// that exception is passed on once `work` has cleaned up.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    cancel: Option<&Cancel>,
    work: impl FnOnce(&tidegate::Cancel) -> T + Send,
) -> PyResult<T> {
    if let Some(Cancel(cancel)) = cancel {
        return Ok(py.detach(|| work(cancel)));
    }
    let cancel = &tidegate::Cancel::new();
    py.detach(|| {
        thread::scope(|scope| {
            let (done, result) = mpsc::channel();
            // Handlers run only on the calling thread, so the work goes to another.
            thread::Builder::new().spawn_scoped(scope, move || drop(done.send(work(cancel))))?;
            loop {
                match result.recv_timeout(CHECK_EVERY) {
                    Ok(result) => return Ok(result),
                    Err(RecvTimeoutError::Disconnected) => panic!("the call's thread panicked"),
                    Err(RecvTimeoutError::Timeout) => (),
                }
                if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                    cancel.cancel();
                    return Err(raised);
                }
            }
        })
    })
}
