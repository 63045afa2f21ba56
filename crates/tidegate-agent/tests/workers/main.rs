//! Workers against scripted models on loopback, with real tools and files. Most tests run over all four APIs.

mod budgets;
mod checks;
mod children;
#[path = "../../examples/incident/scenario.rs"]
mod incident;
mod logs;
mod own_tools;
mod providers;
mod replies;
mod resuming;
mod rig;
mod stopping;
mod window;
