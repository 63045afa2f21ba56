//! Tools for a model to read, search, change files and run commands with, each answering through the gate.
//!
//! One [`Toolbox`] serves a harness of your own, the command line, MCP and workers.
//!
//! ```
//! use serde_json::json;
//! use tidegate::tools::{Roots, Toolbox};
//! use tidegate::{Cancel, Gate};
//!
//! let tools = Toolbox::new(Gate::default(), Roots::new(".")?);
//! let for_the_model = tools.definitions();
//! assert_eq!(for_the_model[0].name, "read");
//!
//! let answer = tools.call("read", json!({"path": "Cargo.toml", "lines": "1:1"}), &Cancel::new());
//! assert!(!answer.is_error);
//! assert!(answer.render().text().starts_with("1\t[package]\n"));
//! # Ok::<(), tidegate::tools::RootError>(())
//! ```

mod definition;
mod edit;
mod error;
mod exec;
mod files;
mod filter;
mod held;
mod jobs;
mod list;
mod listing;
mod markers;
mod outline;
mod passage;
mod read;
mod recall;
mod rewrite;
mod roots;
mod scanner;
mod search;
mod source;
mod spread;
mod text;
mod toolbox;
mod view;
mod walk;
mod write;

use crate::locking::lock;

pub use definition::{Allow, AllowError, Annotations, Definition};
pub use roots::{RootError, Roots};
pub use toolbox::{Answer, Fact, Toolbox};
use toolbox::{Context, Reply};
