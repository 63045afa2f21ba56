//! What tidegate says over HTTP: the four model protocols, server-sent events, and the client that carries them.
//!
//! | to | use |
//! |---|---|
//! | tell which protocol a path speaks, and write an error in it | [`Api`] |
//! | read a reply, whole or streamed | [`Reply::read`], [`ReplyStream`] |
//! | relay a request and its reply | [`request::Request`], [`Tally`] |
//! | ask a model | [`Model::ask`] |
//! | reach any other server | [`http::client_for`], [`sse::Reader`] |
//! | test without a key | `scripted`, behind the feature of that name |
//!
//! ```
//! use tidegate_protocols::{Api, Finish, Reply};
//!
//! let api = Api::of_path("/v1/messages?beta=true").expect("it is Anthropic's");
//! let body = br#"{"content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn"}"#;
//! let reply = Reply::read(api, body)?;
//! assert_eq!((reply.text.as_str(), reply.finish), ("Hi.", Finish::Whole));
//! # Ok::<(), tidegate_protocols::Failure>(())
//! ```

mod api;
mod endpoint;
mod failure;
pub mod http;
mod model;
mod overflow;
mod prompt;
mod reply;
pub mod request;
#[cfg(feature = "scripted")]
pub mod scripted;
pub mod sse;
mod stray_call;
mod stream;
mod tally;
mod wire;

pub use api::{Api, Key, credential_in};
pub use failure::{Failure, Remedy};
pub use model::{Model, ModelError};
pub use prompt::{CallResult, Message, Prompt, ToolSchema};
pub use reply::{Call, Finish, Reply};
pub use stream::ReplyStream;
pub use tally::{AddedUsage, Tallied, Tally};
