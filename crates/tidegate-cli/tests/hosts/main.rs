//! The host routes, driven as each host drives them. `recorded/` holds what the real hosts sent, abridged.

mod hooks;
mod init;
mod machine;
mod shim;
