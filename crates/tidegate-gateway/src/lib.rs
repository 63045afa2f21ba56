//! A local HTTP server between any agent and its model API. It bounds new tool results, keeps a budget, warns before that
//! ends, and asks for a report with the last request that can be paid for.
//!
//! Nothing that was sent ever changes through it, and a reply is never altered or held back.
//!
//! ```
//! use std::sync::Arc;
//!
//! use tidegate::{Gate, Home, Limits, Tokens};
//! use tidegate_accounts::Embedded;
//! use tidegate_gateway::{Gateway, Upstream};
//!
//! # let folder = tempfile::tempdir()?;
//! # let home = Home::at(folder.path());
//! let limits = Limits { budget: Some(Tokens(500_000)), ..Limits::default() };
//! let keep = limits.store_keep;
//! let accounts = move || Ok(Arc::new(Embedded::open(&home, keep)?) as _);
//! let gateway = Gateway::new(Gate::new(limits), Upstream::at("http://127.0.0.1:11434")?, accounts)?;
//! let serving = gateway.serve(std::net::TcpListener::bind("127.0.0.1:0")?)?;
//! // Here an agent works, with the listener's address as its base URL.
//! assert_eq!(serving.drain().requests, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod cache;
mod events;
mod gateway;
mod hosts;
mod http;
mod metrics;
mod refusal;
pub mod summary;
mod upstream;

pub use events::{Change, Ending, Event, Exchange, RUN_PREFIX, Record, Shares};
pub use gateway::{Gateway, GatewayError, Wrapped};
pub use http::Serving;
pub use metrics::Totals;
pub use tidegate_protocols::request::Part;
pub use upstream::Upstream;
