//! Bounded, truthful and recoverable tool results for LLM agents.

pub use tidegate_core::*;
