//! The host routes, driven as each host drives them. `recorded/` holds what the real hosts sent, abridged, and
//! `released/` what the first release wrote.

mod init;
mod limits;
mod machine;
mod pacing;
mod play;
mod results;
mod shim;
mod upgrade;
