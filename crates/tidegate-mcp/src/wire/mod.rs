//! Messages on their way in, for the server and the proxy alike: finding them in a stream, and opening their JSON.

pub mod events;
pub mod framing;
pub mod json;
mod message;
pub mod stdin;

pub use message::{Id, Message};
