//! A pseudo-terminal, for a command that talks to a person.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::sync::{Arc, mpsc};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{
    LocalModes, OptionalActions, OutputModes, Winsize, tcgetattr, tcsetattr, tcsetwinsize,
};

/// Wide, so that programs neither wrap nor shorten their lines.
const SIZE: Winsize = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
/// While a terminal edits lines itself, it silently drops what a line holds beyond this.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
/// The inputs that may wait for a command that does not read.
const BACKLOG: usize = 16;

/// Gives `command` a new terminal as its stdin, stdout, stderr and controlling terminal, and returns our end.
/// The command must already be set to start a session.
pub(super) fn attach(command: &mut std::process::Command) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let ours = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    grantpt(&ours)?;
    unlockpt(&ours)?;
    let theirs = rustix::fs::open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    tcsetwinsize(&theirs, SIZE)?;
    // Lines end as the program ended them, without a CR added.
    let mut modes = tcgetattr(&theirs)?;
    modes.output_modes.remove(OutputModes::ONLCR);
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
    // SAFETY: descriptor 0 is the terminal by now, `signal` and `ioctl` are async-signal-safe, and nothing
    // is allocated.
    unsafe {
        command.pre_exec(|| {
            // A shell's `&` and `nohup` make us ignore these, and the terminal's keys would then do nothing.
            for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(rustix::process::ioctl_tiocsctty(BorrowedFd::borrow_raw(0))?)
        })
    };
    Ok(ours)
}

/// Types on a command's terminal, without ever blocking.
#[derive(Debug)]
pub struct Keyboard {
    terminal: Arc<File>,
    queue: mpsc::SyncSender<String>,
}

impl Keyboard {
    pub(super) fn new(terminal: OwnedFd) -> io::Result<Self> {
        let (terminal, (queue, queued)) =
            (Arc::new(File::from(terminal)), mpsc::sync_channel::<String>(BACKLOG));
        let to = terminal.clone();
        let typist = move || queued.iter().try_for_each(|text| (&*to).write_all(text.as_bytes()));
        std::thread::Builder::new().name("tidegate-keyboard".into()).spawn(typist)?;
        Ok(Self { terminal, queue })
    }

    /// Types `text` after all that was sent before. On an error none of it is typed.
    pub fn send(&self, text: &str) -> io::Result<()> {
        let edits_lines =
            tcgetattr(&self.terminal).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON));
        if edits_lines && text.split(['\n', '\r']).any(|line| line.len() > LONGEST_LINE) {
            return Err(io::Error::other(format!(
                "a terminal takes {LONGEST_LINE} bytes a line; pass more in a file"
            )));
        }
        self.queue.try_send(text.to_owned()).map_err(|error| match error {
            mpsc::TrySendError::Full(_) => {
                io::Error::other("the command has not read its earlier input; wait first")
            }
            mpsc::TrySendError::Disconnected(_) => io::Error::other("the command has closed its terminal"),
        })
    }
}
