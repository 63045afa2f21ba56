//! Writing results and errors. Nothing here panics on a closed stream.

use std::io::{self, Write};

use anyhow::Context;
use tidegate::{Bounded, Limits, Room, clean};

pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).context("cannot write to stdout")
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string(value)? + "\n"))
}

/// Writes each part of a result to its own stream.
pub fn print_streams(result: &Bounded) -> anyhow::Result<()> {
    let printed = print(result.stdout());
    io::stderr().write_all(result.stderr().as_bytes()).context("cannot write to stderr").and(printed)
}

/// Writes an error. It may quote its input, so it is bounded too.
pub fn complain(message: &str) {
    let room = Room::of(&Limits::default()).scaled(0.05);
    let _ = writeln!(io::stderr(), "tidegate: {}", room.clip(clean(message.as_bytes()).trim_end()));
}
