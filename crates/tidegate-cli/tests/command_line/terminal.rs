//! `run` with a person watching.

use std::fs::File;
use std::io::Read;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::Home;

/// All that shell text writes to the terminal that it runs on.
fn on_terminal(text: &str) -> String {
    let home = Home::new();
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let name = ptsname(&screen, Vec::new()).unwrap().into_string().unwrap();
    // A session leader that opens a terminal makes it its controlling one.
    home.write("script", format!("exec <>{name} >&0 2>&0\n{text}"));
    let leader = if cfg!(target_os = "linux") { "setsid -w" } else { "" };
    let mut running = home.command(&format!("exec 9<>{name}; {leader} bash script")).spawn().unwrap();
    let mut shown = Vec::new();
    // On Linux the read ends in an error once the terminal is closed.
    let _ = File::from(screen).read_to_end(&mut shown);
    running.wait().unwrap();
    String::from_utf8(shown).unwrap()
}

const SLOW: &str = "-c 'for i in $(seq 15); do seq -f \"step $i row %g\" 3; sleep 0.1; done'";

#[test]
fn the_live_view_shows_progress_and_is_wiped_before_the_result() {
    let shown = on_terminal(&format!("tidegate run {SLOW}"));
    let (live, result) = shown.rsplit_once("\x1b[J").unwrap();
    assert!(live.contains(" row 3\r") && live.contains(" s, ") && live.contains(" bytes]"), "{live}");
    assert!(result.starts_with("step 1 row 1\r\n") && result.lines().count() == 45, "{result}");
}

#[test]
fn the_live_view_keeps_to_its_rate() {
    let frames = |rate: u32| {
        on_terminal(&format!("tidegate run --display-bytes-per-second {rate} {SLOW}"))
            .matches("[tidegate: ")
            .count()
    };
    assert_eq!([frames(0), frames(1)], [0, 1]);
}

#[test]
fn a_command_never_gets_the_terminal() {
    let shown = on_terminal(
        ": </dev/tty && echo ours; tidegate run -c 'cat; (: </dev/tty) 2>/dev/null || echo none'",
    );
    assert!(shown.starts_with("ours\r\n") && shown.ends_with("none\r\n"), "{shown}");
}
