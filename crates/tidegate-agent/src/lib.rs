//! Workers that are paced by tidegate's ledger, and always report.
//!
//! An [`Agent`] gives a task to a [`Model`] with tidegate's tools. Every result is bounded and admitted by the
//! ledger before it enters the history, and the model may `spawn` children on shares of its budget.
//!
//! ```
//! use serde_json::json;
//! use tidegate::{Gate, Limits, Tokens, tools::Roots};
//! use tidegate_agent::scripted::{Scripted, Step};
//! use tidegate_agent::{Agent, Api, Status};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // A real model is `Model::new(Api::Anthropic, "its-name", None)?`.
//! let server = Scripted::serve(|request| match request.turn {
//!     0 => Step::call("read", json!({"path": "Cargo.toml", "lines": "1:2"})),
//!     _ => Step::say(request.last()),
//! })?;
//! let api = Api::Anthropic;
//! let limits = Limits { budget: Some(Tokens(100_000)), tokenizer: api.tokenizer(), ..Limits::default() };
//! let agent = Agent::new(server.model(api)?, Gate::new(limits), Roots::new(".")?);
//!
//! let outcome = agent.run("How does Cargo.toml start?").await?;
//! assert_eq!(outcome.status, Status::Completed);
//! assert!(outcome.report.contains("[package]"));
//! # Ok(())
//! # }
//! ```

mod agent;
mod history;
mod instructions;
mod kept;
mod log;
mod outcome;
mod run;
mod transcript;
mod tree;
mod worker;

pub use agent::Agent;
pub use instructions::{ProjectDoc, ProjectDocError};
pub use log::{Cut, Event, LogError, LogFile, Page, Record, Summary, Table, WorkerSummary};
pub use outcome::{Outcome, Status};
pub use run::{ResumeError, Run};
#[cfg(feature = "scripted")]
pub use tidegate_protocols::scripted;
pub use tidegate_protocols::{Api, Key, Model, ModelError};
pub use transcript::{RunStart, SavedRun, TranscriptFile};
