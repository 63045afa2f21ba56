//! What only Linux offers. Each use has a plain POSIX path beside it.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, PidfdFlags, Signal};

use super::family::{Family, Member, TAG_VARIABLE};
use crate::gate::READ_SIZE;

pub(super) fn widen_pipe(pipe: impl AsFd) {
    // It fails on a file, and once the user's share of pipe memory is spent; both are fine.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 4 * READ_SIZE);
}

pub(super) fn exit_notice(leader: Pid) -> Option<OwnedFd> {
    rustix::process::pidfd_open(leader, PidfdFlags::empty()).ok()
}

/// Covers the moments before the guard starts. The signal follows the thread that spawns, so it is asked for
/// only on the main one.
pub(super) fn end_with_us(command: &mut Command) {
    if rustix::thread::gettid() == rustix::process::getpid() {
        // SAFETY: `prctl` is async-signal-safe, and the closure allocates nothing.
        unsafe {
            command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?))
        };
    }
}

struct Process {
    member: Member,
    parent: i32,
    session: i32,
}

/// Reads `/proc/PID/stat`, as proc_pid_stat(5) lays it out. Zombies do not count.
fn process(pid: Pid, leader: Pid) -> Option<Process> {
    let stat =
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?).into_owned();
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    let number = |at: usize| fields.get(at)?.parse::<i32>().ok();
    let (started, in_group) = (fields.get(19)?.parse().ok()?, number(2)? == leader.as_raw_pid());
    // A process whose first thread has ended shows as a zombie while its other threads run.
    let last_thread = number(17)? <= 1;
    let gone = matches!(fields[0], "Z" | "X") && last_thread;
    let exiting = fields[6].parse::<u32>().ok()? & libc::PF_EXITING as u32 != 0 && last_thread;
    let member = Member { pid, started, in_group, exiting, name: name.to_owned() };
    (!gone).then_some(Process { member, parent: number(1)?, session: number(3)? })
}

/// The processes that are in the command's session, carry its tag or were seen before, and their descendants.
pub(super) fn members(family: &Family) -> Option<Vec<Member>> {
    // In a sandbox, /proc may belong to another pid namespace, whose numbers are not ours to signal.
    let us = rustix::process::getpid();
    (fs::read_link("/proc/self").ok()?.to_str()? == us.as_raw_pid().to_string()).then_some(())?;
    let born = process(us, family.leader)?.member.started;
    let pid = |entry: fs::DirEntry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    let all = fs::read_dir("/proc").ok()?.filter_map(|entry| process(pid(entry.ok()?)?, family.leader));
    let tag = format!("{TAG_VARIABLE}={}\0", family.tag);
    let tagged = |pid: Pid| {
        let environment = fs::read(format!("/proc/{}/environ", pid.as_raw_pid())).unwrap_or_default();
        memchr::memmem::find(&environment, tag.as_bytes()).is_some()
    };
    let (mut members, mut others): (Vec<_>, Vec<_>) =
        all.filter(|p| p.member.started >= born).partition(|p| {
            let Member { pid, started, .. } = p.member;
            let known = family.known.iter().any(|known| (known.pid, known.started) == (pid, started));
            p.session == family.leader.as_raw_pid() || known || tagged(pid)
        });
    let mut next = 0;
    while let Some(parent) = members.get(next).map(|member| member.member.pid.as_raw_pid()) {
        members.extend(others.extract_if(.., |other| other.parent == parent));
        next += 1;
    }
    Some(members.into_iter().map(|process| process.member).collect())
}
