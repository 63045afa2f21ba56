//! The binary under crowds, kills, a full disk, long sessions and a failing provider.
//!
//! Seeds are fixed, but the machine's timing is not, so each check holds for any order of events.

mod desk;
mod disk;
mod kills;
mod provider;
mod resumes;
#[path = "../tools/session.rs"]
mod session;
mod sessions;
mod store;
