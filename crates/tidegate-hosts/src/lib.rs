//! Puts the gate inside agent hosts: Claude Code, Codex, opencode, Gemini CLI and pi.
//!
//! A [`Setup`] edits a host's settings so that it hands each finished result to [`hook`], which may answer with a
//! bounded one. Output is cut there and no sooner, because only there is it known that a model will read it. What a
//! hook cannot do is left to the [`shim`]. Both keep a journal for each conversation, from which results are paced and
//! [`conversations`] are counted. A [`Redirect`] points a host, or any other program, at the gateway.
//!
//! ```
//! use tidegate_hosts::{Host, Places, Scope, Setup};
//!
//! let home = tempfile::tempdir()?;
//! let places = Places::under(home.path(), "/usr/local/bin/tidegate");
//! let plan = Setup::new(Host::Pi, Scope::User, &places).install()?;
//! assert!(plan.to_string().contains("+ a new script"));
//! plan.apply()?;
//! assert!(home.path().join(".pi/agent/extensions/tidegate.js").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conversation;
mod cut;
mod doctor;
mod hook;
mod hosts;
mod recall;
mod redirect;
mod setup;
mod shim;

pub use conversation::{Counts, conversations};
pub use doctor::{Checkup, Finding, examine};
pub use hook::hook;
pub use hosts::{Host, UnknownHost, own_command, with_sandboxes};
pub use recall::for_recall;
pub use redirect::{NoUpstream, Redirect, RedirectError, Upstreams};
pub use setup::{Places, Plan, Scope, Setup, SetupError};
pub use shim::shim;
