//! One module for each subcommand: its arguments, and an `execute` that gives the exit code.

pub mod agent;
pub mod cap;
pub mod hosts;
pub mod limits;
pub mod manual;
pub mod mcp;
pub mod proxy;
pub mod recall;
pub mod report;
pub mod run;
pub mod store;
pub mod tools;
