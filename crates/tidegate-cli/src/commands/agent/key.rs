//! Keeping keys where no tool can read them.
//!
//! Any process of the same user can read the environment that this one started with, whatever is removed from it later.
//! So if that holds a key, the program first replaces itself with a copy that has none. The copy finds a socket as its
//! stdin, and in it the keys and the real stdin.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

/// Tells the restarted program that its keys wait on stdin. It holds our process id, so a tidegate that one of our
/// commands starts ignores it.
const HANDED_OVER: &str = "TIDEGATE_KEY_ON_STDIN";

/// A flag whose value is secret. The restarted program has it as a hidden variable instead.
pub struct SecretFlag<'a> {
    pub flag: &'a str,
    pub value: &'a str,
    pub variable: &'a str,
}

impl SecretFlag<'_> {
    fn remove_from(&self, words: &mut Vec<OsString>) {
        let Self { flag, value, .. } = *self;
        words.retain(|word| *word != *format!("{flag}={value}"));
        if let Some(at) = words.windows(2).position(|pair| pair == [flag, value]) {
            words.drain(at..at + 2);
        }
    }
}

/// The environment, with the variables that were taken out of it.
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Takes the variables that `secret` names out of reach. Call it before anything is read from stdin.
    pub fn hiding(
        flag: Option<SecretFlag>,
        secret: impl FnOnce(&Self) -> Vec<OsString>,
    ) -> anyhow::Result<Self> {
        if env::var(HANDED_OVER).is_ok_and(|id| id == std::process::id().to_string()) {
            return receive().map(Self).context("cannot take over the keys after the restart");
        }
        let open = Self(BTreeMap::new());
        let mut secrets = secret(&open);
        secrets.retain(|name| env::var_os(name).is_some());
        if secrets.is_empty() && flag.is_none() {
            return Ok(open);
        }
        restart_without(&secrets, flag).context("cannot restart without the keys in the environment")
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| env::var(name).ok())
    }

    /// The variables that were taken out.
    pub fn taken(&self) -> impl Iterator<Item = (String, String)> {
        self.0.clone().into_iter()
    }

    /// The values that were taken out.
    pub fn hidden(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|value| value.trim())
    }
}

/// Returns only if it fails.
fn restart_without(secrets: &[OsString], flag: Option<SecretFlag>) -> io::Result<Variables> {
    let values = secrets.iter().filter_map(|name| Some((name.to_str()?, env::var(name).ok()?)));
    let values = values.chain(flag.iter().map(|flag| (flag.variable, flag.value.to_owned())));
    let (mut ours, theirs) = UnixStream::pair()?;
    // Nobody reads until we are gone, so a wait would be for ever.
    ours.set_nonblocking(true)?;
    let (stdin, mut space) = (io::stdin(), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let passed = [stdin.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&passed));
    sendmsg(&ours, &[IoSlice::new(b" ")], &mut control, SendFlags::empty())?;
    ours.write_all(&serde_json::to_vec(&BTreeMap::from_iter(values))?)?;
    drop(ours);

    let mut again = Command::new(env::current_exe()?);
    let mut words = env::args_os().skip(1).collect();
    flag.inspect(|flag| flag.remove_from(&mut words));
    again.args(words).env(HANDED_OVER, std::process::id().to_string());
    secrets.iter().for_each(|name| _ = again.env_remove(name));
    Err(again.stdin(std::os::fd::OwnedFd::from(theirs)).exec())
}

fn receive() -> io::Result<BTreeMap<String, String>> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    if let Some(RecvAncillaryMessage::ScmRights(mut passed)) = control.drain().next() {
        passed.try_for_each(rustix::stdio::dup2_stdin)?;
    }
    let mut json = Vec::new();
    socket.read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
