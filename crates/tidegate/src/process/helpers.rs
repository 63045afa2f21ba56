//! Two small processes that outlive us. They are `sh` scripts, since a library cannot run its host again.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::command::in_own_session;
use super::family::{Family, TAG_VARIABLE};

/// Waits for its stdin to close, which is our death however it comes, then ends the command's processes.
/// Arguments: the leader, the grace in seconds, and on Linux the tag.
const GUARD: &str = r#"
read -r _
leader=$1 grace=$2 tag=$3
strays() {
    [ -n "$tag" ] || return
    grep -lsF -e "$tag" /proc/[0-9]*/environ | cut -d/ -f3
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        set -- ${line##*) }
        [ "$4" = "$leader" ] && echo "${line%% *}"
    done
}
read -r own _ </proc/self/stat && [ "$own" = $$ ] || tag=
kill -s TERM -- "-$leader" $(strays)
sleep "$grace"
kill -s KILL -- "-$leader" $(strays)
"#;

fn helper(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    let mut path = std::ffi::OsString::from("/usr/bin:/bin:");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    command.args(["-c", script, "tidegate-helper"]).env_clear().env("PATH", path).current_dir("/");
    command.stdout(Stdio::null()).stderr(Stdio::null());
    in_own_session(&mut command);
    command
}

/// Ends the command's processes if we die. Dropping it calls that off.
pub(super) struct Guard(Child);

impl Guard {
    pub(super) fn start(family: &Family, grace: Duration) -> io::Result<Self> {
        let tag = if family.posix_only { String::new() } else { format!("{TAG_VARIABLE}={}", family.tag) };
        let arguments = [family.leader.as_raw_pid().to_string(), grace.as_secs_f64().to_string(), tag];
        helper(GUARD).args(arguments).stdin(Stdio::piped()).spawn().map(Self)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Has `pipe` read and discarded until its last writer ends, so that a job left running gets no SIGPIPE.
pub(super) fn discard_forever(pipe: OwnedFd) -> io::Result<()> {
    // In the background, so that it is not ours to reap; and a background job's stdin must be named.
    helper("exec 3<&0; cat <&3 &").stdin(pipe).status().map(drop)
}
