//! The pure core of tidegate: no I/O, clock or async.

mod claims;
mod ledger;
mod limits;
mod tokens;
mod units;

pub use claims::{Claimed, Claims};
pub use ledger::{Activity, Admit, Ledger, LedgerError, Reservation, Usage, Warning, share_turn};
pub use limits::{Limit, LimitError, Limits};
pub use tokens::{CountTokens, Tokenizer};
pub use units::{Bytes, Grouped, Setting, Share, Tokens};
