//! The pure core of tidegate: no I/O, clock or async.

mod limits;
mod tokens;
mod units;

pub use limits::{Limit, LimitError, Limits};
pub use tokens::{CountTokens, Tokenizer};
pub use units::{Bytes, Grouped, Setting, Share, Tokens};
