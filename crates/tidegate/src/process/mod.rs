//! Running a command under a watchdog. The only module with `unsafe` code.
#![allow(unsafe_code)]

mod cancel;
mod command;
mod family;
mod helpers;
#[cfg(target_os = "linux")]
mod linux;
mod outcome;
mod running;
mod terminal;

pub use cancel::Cancel;
pub use command::{Command, RunError, Stdin};
pub use outcome::{Outcome, Reason, Survivor};
pub use running::{Running, Watcher};
pub use terminal::Keyboard;

/// Makes a pipe large enough to move data at full speed between two cores, where the system allows it.
pub fn widen_pipe(pipe: impl std::os::fd::AsFd) {
    #[cfg(target_os = "linux")]
    linux::widen_pipe(pipe);
    #[cfg(not(target_os = "linux"))]
    drop(pipe);
}
