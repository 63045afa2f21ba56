//! `tidegate gateway`, as a process between real sockets.

mod agent;
mod budgets;
mod histories;
mod mishaps;
mod passing;
mod replicas;
mod reports;
mod rig;
mod sdks;
mod trees;
mod wrapping;
