//! Keeping the provider's key where no tool can read it.

use std::env;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, ensure};
use tidegate_agent::{Api, Key};

/// Tells the restarted program that its key waits on stdin.
const HANDED_OVER: &str = "TIDEGATE_KEY_ON_STDIN";
/// What any pipe takes before it has a reader.
const PIPE_HOLDS: usize = 4096;

/// Returns the key. Any process of the same user can read the environment that this one started with, whatever
/// is removed from it later. So if that holds a key, the program first replaces itself with a copy that has none.
pub fn out_of_reach(api: Api) -> anyhow::Result<Option<Key>> {
    let key = api.key();
    let secrets = Api::secret_variables(&Vec::from_iter(key.iter().map(|key| key.text().to_owned())));
    if secrets.iter().all(|name| env::var_os(name).is_none()) {
        // The variable holds our process id, so a tidegate that one of our commands starts ignores it.
        let ours = env::var(HANDED_OVER).is_ok_and(|id| id == std::process::id().to_string());
        let key = if ours { io::read_to_string(io::stdin())? } else { String::new() };
        return Ok(key
            .split_once(' ')
            .map(|(kind, key)| if kind == "bearer" { Key::Bearer } else { Key::Api }(key.to_owned())));
    }
    let kind = if matches!(key, Some(Key::Bearer(_))) { "bearer" } else { "api" };
    let key = key.map(|key| format!("{kind} {}", key.text())).unwrap_or_default();
    ensure!(key.len() <= PIPE_HOLDS, "the key is longer than {PIPE_HOLDS} bytes");
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(key.as_bytes())?;
    drop(writer);
    let mut again = Command::new(env::current_exe()?);
    again.args(env::args_os().skip(1)).env(HANDED_OVER, std::process::id().to_string()).stdin(reader);
    for name in secrets {
        again.env_remove(name);
    }
    Err(again.exec()).context("cannot restart without the providers' keys in the environment")
}
