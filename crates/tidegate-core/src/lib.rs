//! The pure core of tidegate: no I/O, clock or async.
//!
//! A [`Capture`] takes in a stream in fixed memory and leaves an [`Excerpt`]. A [`Draft`] of excerpts is
//! rendered, at any size, into a [`Bounded`] result. Most programs use the `tidegate` crate, which adds the
//! store and processes.
//!
//! ```
//! use tidegate_core::{Capture, Draft, Limits, RecallBy, Saved, Tokens};
//!
//! let limits = Limits::default();
//! let mut capture = Capture::new(&limits);
//! for n in 0..100_000 {
//!     capture.push(format!("step {n} ok\n").as_bytes());
//! }
//! let draft = Draft::text(capture.finish(None));
//! let result = draft.render(Tokens(500), &limits, &RecallBy::default(), |_| Saved::Nothing);
//! assert!(result.truncated() && result.tokens() <= Tokens(500));
//! assert!(result.text().ends_with("step 99999 ok\n"));
//! ```

mod capacity;
mod capture;
mod claims;
mod clean;
#[doc(hidden)]
pub mod fit;
mod id;
pub mod json;
mod ledger;
mod limits;
mod money;
mod render;
mod select;
mod shape;
mod sharing;
mod tokens;
mod units;

pub use capture::{Capture, Excerpt};
pub use claims::{Claimed, Claims};
pub use clean::{clean, count_newlines, finished_len, safe_cut};
pub use id::{id_from, is_id};
pub use ledger::{
    Activity, Admit, Allowance, Amount, Fold, Held, Ledger, LedgerError, Next, PastTurn, Pool, Reservation,
    Spend, Terms, TurnSoFar, Usage, Warning,
};
pub use limits::{AccountsAddress, DatabaseUrl, Limit, LimitError, Limits, Scope, StoreAddress};
pub use money::{Dollars, Price};
pub use render::{
    Body, Bounded, Cut, Draft, Draw, MARKER_START, Marker, NOTICE_START, Notice, Page, Part, RecallBy, Room,
    Saved, Stream,
};
pub use shape::{Pointer, PointerError};
pub use sharing::fair_shares;
pub use tokens::{CountTokens, Tokenizer};
pub use units::{Bytes, Grouped, Setting, Share, Tokens};
