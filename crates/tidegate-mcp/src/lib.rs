//! tidegate over the Model Context Protocol: a server of bounded tools, and a proxy for other servers.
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

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod listing;
mod proxy;
mod server;
mod wire;

pub use proxy::{Endpoint, Proxy, ProxyError};
pub use server::{ServeError, serve};
