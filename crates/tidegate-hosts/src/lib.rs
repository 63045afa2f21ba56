//! Puts the gate inside agent hosts: Claude Code, Codex, opencode, Gemini CLI and pi.
//!
//! A [`Setup`] edits a host's settings so that it starts its shell through [`shim`] and reports its tool calls
//! to [`hook`]. Those two share a journal for each conversation, from which results are paced and
//! [`conversations`] are counted.
//!
//! ```
//! use tidegate_hosts::{Host, Places, Scope, Setup};
//!
//! let home = tempfile::tempdir()?;
//! let places = Places::under(home.path(), "/usr/local/bin/tidegate");
//! let plan = Setup::new(Host::Pi, Scope::User, &places).install()?;
//! assert!(plan.to_string().contains("+ shellPath = "));
//! plan.apply()?;
//! assert!(home.path().join(".pi/agent/extensions/tidegate.js").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conversation;
mod doctor;
mod hook;
mod host;
mod setup;
mod shim;

pub use conversation::{Counts, conversations};
pub use doctor::{Checkup, Finding, examine};
pub use hook::hook;
pub use host::{Host, UnknownHost, with_sandboxes};
pub use setup::{Places, Plan, Scope, Setup, SetupError};
pub use shim::{for_recall, shim};
