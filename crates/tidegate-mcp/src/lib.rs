//! tidegate over the Model Context Protocol: a server of bounded tools, a proxy for other servers, and their tools
//! for a toolbox.
//!
//! ```
//! use tidegate::tools::{Roots, Toolbox};
//! use tidegate::{Gate, Limits};
//!
//! let roots = Roots::new(".")?;
//! let tools = move |tokenizer| Toolbox::new(Gate::new(Limits { tokenizer, ..Limits::default() }), roots.clone());
//! if std::env::args().any(|argument| argument == "--stdio") {
//!     tidegate_mcp::serve(tools)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod client;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod listing;
mod proxy;
mod server;
mod wire;

pub use client::{ConfigError, ConnectError, ServerTool, Servers};
pub use proxy::{Endpoint, Proxy, ProxyError};
pub use server::{ServeError, serve};
