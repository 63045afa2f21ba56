//! Asking a running command to stop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;

/// Stops the commands that are supervised with it. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    /// The signal to pass on, or 0.
    signal: Arc<AtomicUsize>,
}

impl Cancel {
    /// One that has not fired.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that fires when this process gets SIGINT, SIGTERM, SIGHUP or SIGQUIT, and passes that signal on.
    /// Those signals no longer end this process. One that is ignored, as under `nohup`, stays ignored.
    pub fn on_signals() -> io::Result<Self> {
        let cancel = Self::new();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
            if !super::is_ignored(signal) {
                signal_hook::flag::register_usize(signal, cancel.signal.clone(), signal as usize)?;
            }
        }
        Ok(cancel)
    }

    /// Fires: the command gets SIGTERM, and SIGKILL after `kill_grace`.
    pub fn cancel(&self) {
        self.signal.store(libc::SIGTERM as usize, Ordering::SeqCst);
    }

    /// Whether it has fired.
    pub fn is_cancelled(&self) -> bool {
        self.signal().is_some()
    }

    pub(super) fn signal(&self) -> Option<Signal> {
        Signal::from_named_raw(self.signal.load(Ordering::SeqCst) as i32)
    }
}
