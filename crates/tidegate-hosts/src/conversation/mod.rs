//! What a conversation's hooks and shims, each a short process of its own, know of one another.

mod counts;
mod journal;
mod transcript;
mod turn;

pub use counts::{Counts, conversations};
pub(crate) use journal::{Event, Journal, ShellCall, Tally};
pub(crate) use transcript::{Reply, last_lines, records};
pub(crate) use turn::Agent;
