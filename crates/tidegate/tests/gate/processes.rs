//! Supervision, by the Linux calls and by the plain POSIX ones.

use std::fs;

use tidegate::{Cancel, Command, Ran, Reason, RunError};

use crate::{Scratch, eventually, scratch};

impl Scratch {
    fn run(&self, text: &str) -> Ran {
        self.gate.run(&Command::shell(text).dir(self.folder.path())).unwrap()
    }

    /// Runs `text` once by each path.
    fn both(&self, text: &str) -> [Ran; 2] {
        [self.run(text), self.gate.run(&Command::shell(text).dir(self.folder.path()).posix_only()).unwrap()]
    }
}

fn alive(pid: &str) -> bool {
    let state =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

#[test]
fn exit_codes_and_signals_are_told_apart() {
    let gate = scratch(&[]);
    for ran in gate.both("echo out; echo err >&2; exit 37") {
        assert_eq!((ran.outcome.exit_code, ran.outcome.reason), (37, Reason::Exited));
        assert_eq!((ran.output.stdout(), ran.output.stderr()), ("out\n", "err\n"));
    }
    for ran in gate.both("echo started; kill -KILL $$") {
        assert_eq!((ran.outcome.exit_code, ran.outcome.reason), (137, Reason::Signaled));
        assert_eq!(ran.output.text(), "started\n[tidegate: killed by signal 9 (SIGKILL)]\n");
    }
}

#[test]
fn a_timeout_kills_the_whole_group_and_keeps_the_output() {
    let gate = scratch(&[("timeout", "1s"), ("kill_grace", "200ms")]);
    for ran in gate.both("bash -c 'trap \"\" TERM; echo $$; exec sleep 600' | cat") {
        assert_eq!((ran.outcome.exit_code, ran.outcome.reason), (124, Reason::Timeout));
        assert!(
            ran.output.stderr().starts_with("[tidegate: timed out after 1 s (timeout) and was stopped]\n")
        );
        assert!(ran.output.stdout().trim().parse::<u32>().is_ok());
        eventually(|| !alive(ran.output.stdout()));
    }
}

#[test]
fn the_grace_lets_a_command_say_its_last_words() {
    let gate = scratch(&[("timeout", "1s"), ("kill_grace", "60s")]);
    let ran = gate.run("trap 'sleep 1.5; echo cleaned up; exit' TERM; sleep 600 & wait");
    assert_eq!((ran.output.stdout(), ran.outcome.reason), ("cleaned up\n", Reason::Timeout));
}

#[cfg(target_os = "linux")]
#[test]
fn a_timeout_reaches_descendants_that_left_the_group_or_the_session() {
    let gate = scratch(&[("timeout", "1s"), ("kill_grace", "200ms")]);
    let stubborn = "bash -c 'trap \"\" TERM; echo $$; exec sleep 600'";
    let ran = gate.run(&format!(
        "timeout 600 {stubborn} & (setsid {stubborn} &); env -i /usr/bin/setsid /bin/{stubborn} & wait"
    ));
    assert_eq!(ran.output.stdout().lines().count(), 3, "{}", ran.output);
    assert!(!ran.output.stdout().lines().any(alive) && ran.outcome.survivors.is_empty());
}

#[test]
fn a_runaway_is_stopped_and_a_mere_flood_is_not() {
    let gate = scratch(&[("max_command_bytes", "20MB")]);
    for ran in gate.both("until read -r a; do yes 'please answer y or n'; done") {
        assert_eq!((ran.outcome.exit_code, ran.outcome.reason), (124, Reason::OutputLimit));
        assert!((20_000_000..23_000_000).contains(&ran.output.cuts()[0].total_bytes.0));
        assert!(ran.output.stderr().contains("max_command_bytes"));
    }
    assert_eq!(gate.run("yes | head -c 20000000").outcome.exit_code, 0);
}

#[test]
fn a_job_left_running_is_reported_and_can_still_write() {
    for posix_only in [false, true] {
        let gate = scratch(&[]);
        let text = "(for i in $(seq 600); do [ -e go ] && break; sleep 0.1; done; seq 100000 && touch wrote) & echo finished";
        let command = Command::shell(text).dir(gate.folder.path());
        let ran = gate.gate.run(&if posix_only { command.posix_only() } else { command }).unwrap();
        assert_eq!((ran.outcome.exit_code, ran.output.stdout()), (0, "finished\n"));
        assert!(ran.output.stderr().starts_with("[tidegate: still running: pid "));
        fs::write(gate.folder.path().join("go"), "").unwrap();
        eventually(|| gate.folder.path().join("wrote").exists());
    }
}

#[test]
fn a_job_that_holds_no_pipe_is_reported_too() {
    for ran in scratch(&[]).both("nohup sleep 5 >/dev/null 2>&1 & echo $!") {
        assert!(
            alive(ran.output.stdout()) && ran.outcome.survivors.len() == 1 && !ran.outcome.output_left_open
        );
    }
}

#[test]
fn drain_is_the_wait_for_late_output_and_never_costs_the_commands_own() {
    assert_eq!(
        scratch(&[("drain", "60s")]).run("(sleep 0.5; echo late) & echo early").output.text(),
        "early\nlate\n"
    );
    let ran = scratch(&[("drain", "0")]).run("(sleep 5; echo late) & seq 300000");
    assert!(ran.output.stdout().ends_with("\n300000\n"));
    // A writer that never pauses must not extend the wait.
    assert!(
        !scratch(&[])
            .run("(for i in $(seq 500); do echo x; sleep 0.01; done) & exit 3")
            .outcome
            .survivors
            .is_empty()
    );
}

#[test]
fn a_cancel_stops_the_command() {
    let (gate, cancel) = (scratch(&[("timeout", "0")]), Cancel::new());
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| (eventually(|| gate.folder.path().join("ready").exists()), cancel.cancel()));
        gate.gate
            .run_until(
                &Command::shell("echo so far; touch ready; sleep 600").dir(gate.folder.path()),
                &cancel,
            )
            .unwrap()
    });
    assert_eq!((ran.outcome.exit_code, ran.outcome.reason), (143, Reason::Cancelled));
    assert_eq!(ran.output.text(), "so far\n[tidegate: cancelled]\n");
}

#[test]
fn dropping_a_running_command_kills_it() {
    let running = Command::new("sleep").args(["600"]).spawn(scratch(&[]).gate.limits()).unwrap();
    let pid = running.pid().to_string();
    drop(running);
    assert!(!alive(&pid));
}

#[test]
fn a_quiet_stream_stays_whole_beside_a_flood() {
    let ran = scratch(&[]).run("seq 500000; seq 1000 >&2");
    assert_eq!(ran.output.stderr().lines().count(), 1000);
    assert_eq!(ran.output.cuts().len(), 1);
    assert!((9500..=10_000).contains(&ran.output.tokens().0));
}

#[test]
fn a_missing_directory_is_not_a_missing_program() {
    let gate = scratch(&[]);
    assert!(matches!(
        gate.gate.run(&Command::new("true").dir(gate.folder.path().join("none"))),
        Err(RunError::NoDirectory(_))
    ));
}
