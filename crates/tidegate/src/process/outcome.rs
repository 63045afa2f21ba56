//! How a command ended.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::{Limits, Setting};

/// The survivors that a note names.
const MOST_NAMED: usize = 3;

/// Why a command is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It exited by itself.
    Exited,
    /// A signal that we did not send killed it.
    Signaled,
    /// It ran past `timeout`.
    Timeout,
    /// It printed more than `max_command_bytes`.
    OutputLimit,
    /// It was stopped through a [`Cancel`](super::Cancel).
    Cancelled,
}

/// A process that the command left running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Survivor {
    /// Its pid. Where processes cannot be listed, the id of their group.
    pub pid: i32,
    /// Its program's name.
    pub name: String,
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    /// The command's own code; 128 + n after signal n; 124 after a timeout or a runaway.
    pub exit_code: i32,
    /// Why it is over.
    #[serde(rename = "termination_reason")]
    pub reason: Reason,
    /// The signal that killed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// How long it ran.
    #[serde(rename = "duration_ms", serialize_with = "milliseconds")]
    pub duration: Duration,
    /// What it left running.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub survivors: Vec<Survivor>,
    /// Whether something still held its output open.
    #[serde(skip)]
    pub output_left_open: bool,
}

fn milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_millis() as u64)
}

impl Outcome {
    /// A plain exit with this code, for a command that was not supervised here.
    pub fn exited(exit_code: i32) -> Self {
        Self {
            exit_code,
            reason: Reason::Exited,
            signal: None,
            duration: Duration::ZERO,
            survivors: Vec::new(),
            output_left_open: false,
        }
    }

    /// What a reader must be told beside the output. Nothing for a command that simply exited.
    pub fn notes(&self, limits: &Limits) -> Vec<String> {
        let signal = self.signal.unwrap_or_default();
        let ending = match self.reason {
            Reason::Exited => None,
            Reason::Signaled => {
                let name = signal_hook::low_level::signal_name(signal).map(|name| format!(" ({name})"));
                Some(format!("killed by signal {signal}{}", name.unwrap_or_default()))
            }
            Reason::Timeout => {
                Some(format!("timed out after {} (timeout) and was stopped", limits.timeout.write()))
            }
            Reason::OutputLimit => {
                Some(format!("stopped for printing over {} (max_command_bytes)", limits.max_command_bytes))
            }
            Reason::Cancelled => Some("cancelled".to_owned()),
        };
        // A process chooses its own name, and a note is ours.
        let plain =
            |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._- ".contains(c), "?");
        let mut named: Vec<_> = self
            .survivors
            .iter()
            .take(MOST_NAMED)
            .map(|s| format!("pid {} ({})", s.pid, plain(&s.name)))
            .collect();
        named.extend(
            (self.survivors.len() > MOST_NAMED)
                .then(|| format!("{} more", self.survivors.len() - MOST_NAMED)),
        );
        named.extend((named.is_empty() && self.output_left_open).then(|| "a background process".to_owned()));
        let discarded = if self.output_left_open { "; further output is discarded" } else { "" };
        let left = (!named.is_empty()).then(|| format!("still running: {}{discarded}", named.join(", ")));
        ending.into_iter().chain(left).map(|note| format!("[tidegate: {note}]")).collect()
    }
}
