//! `tidegate gateway`, as a process between real sockets.

mod agent;
mod budgets;
mod histories;
mod mishaps;
mod passing;
mod reports;
mod rig;
mod trees;
mod wrapping;
