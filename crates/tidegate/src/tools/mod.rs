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

mod builtin;
mod definition;
mod edit;
mod error;
mod exec;
mod files;
mod find;
mod read;
mod recall;
mod threads;
mod tool;
mod toolbox;

pub use definition::{Allow, AllowError, Annotations, Definition, Permissions};
pub use error::ToolError;
pub use files::{RootError, Roots};
pub use tool::{Context, Delegation, Effect, Fact, Reply, Tool};
pub use toolbox::{Answer, Toolbox};
