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
mod unattended;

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

/// Makes sure that this process learns how its commands end. Call it at a program's start: an ignored SIGCHLD is
/// inherited, and makes the system discard every exit code.
pub fn keep_exit_codes() {
    if is_ignored(libc::SIGCHLD) {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
}

/// Whether this process ignores `signal`, as it does SIGHUP under `nohup`. A handler for it would undo that.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
