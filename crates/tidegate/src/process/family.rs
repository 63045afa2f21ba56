//! The processes that belong to one command.

use std::os::fd::OwnedFd;
use std::process::Child;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use super::Survivor;

/// Every descendant inherits this variable, which gives away those that leave the session.
pub(super) const TAG_VARIABLE: &str = "TIDEGATE_RUN";

pub(super) fn new_tag() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{:x}-{now:x}-{:x}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// A live process of the family.
#[derive(Clone, PartialEq)]
pub(super) struct Member {
    pub pid: Pid,
    /// With the pid, this names one process for good.
    pub started: u64,
    pub in_group: bool,
    /// A process closes its pipes a moment before it is gone.
    pub exiting: bool,
    pub name: String,
}

pub(super) struct Family {
    /// The command itself, whose pid also names its group and its session.
    pub leader: Pid,
    pub tag: String,
    pub posix_only: bool,
    /// Members that were seen before, and stay members when their parents die.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can list them"))]
    pub known: Vec<Member>,
}

impl Family {
    pub(super) fn new(child: &Child, tag: String, posix_only: bool) -> Self {
        Self { leader: Pid::from_child(child), tag, posix_only, known: Vec::new() }
    }

    /// A descriptor that is readable once the leader has exited, where the system has one.
    pub(super) fn exit_notice(&self) -> Option<OwnedFd> {
        #[cfg(target_os = "linux")]
        if !self.posix_only {
            return super::linux::exit_notice(self.leader);
        }
        None
    }

    /// The live members, where the system can list them.
    fn members(&mut self) -> Option<&[Member]> {
        #[cfg(target_os = "linux")]
        if !self.posix_only {
            self.known = super::linux::members(self)?;
            return Some(&self.known);
        }
        None
    }

    pub(super) fn group_exists(&self) -> bool {
        test_kill_process_group(self.leader).is_ok()
    }

    pub(super) fn any_alive(&mut self) -> bool {
        self.members().map(|members| !members.is_empty()).unwrap_or_else(|| self.group_exists())
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        // Listed first: the signal may orphan the very processes that are known by their parents.
        let strays: Vec<Pid> =
            self.members().unwrap_or_default().iter().filter(|m| !m.in_group).map(|m| m.pid).collect();
        // A stopped process acts on a signal only once it runs again.
        for signal in [signal, Signal::CONT] {
            let _ = kill_process_group(self.leader, signal);
            strays.iter().for_each(|&pid| _ = kill_process(pid, signal));
        }
    }

    pub(super) fn survivors(&mut self) -> Vec<Survivor> {
        let survivor = |pid: Pid, name: &str| Survivor { pid: pid.as_raw_pid(), name: name.to_owned() };
        let listed = self.members().map(|members| {
            members
                .iter()
                .filter(|member| !member.exiting)
                .map(|member| survivor(member.pid, &member.name))
                .collect()
        });
        listed.unwrap_or_else(|| {
            self.group_exists().then(|| survivor(self.leader, "process group")).into_iter().collect()
        })
    }
}
