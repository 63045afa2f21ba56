//! Several machines, each a scratch home, with real servers between them. `.ci/servers` starts those.
//!
//! Some tests stop a server, so they run one at a time.

mod accounts;
mod bucket;
mod relay;
#[path = "../tools/session.rs"]
mod session;
mod store;
mod store_outages;
