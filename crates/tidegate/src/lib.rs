//! Bounded, truthful and recoverable tool results for LLM agents.
//!
//! A [`Gate`] caps a string, a reader or a command's output at capture, says what it cut, and saves the rest
//! for recall.
//!
//! ```
//! use tidegate::{Command, Gate, Selector, Store, Tokens};
//!
//! # let folder = tempfile::tempdir()?;
//! let gate = Gate::default();
//! # let gate = gate.with_store(Store::at(folder.path()));
//! assert_eq!(gate.cap("what fits is left alone").text(), "what fits is left alone");
//!
//! let ran = gate.run(&Command::shell("seq 1000000"))?;
//! assert!(ran.output.truncated() && ran.output.tokens() <= Tokens(10_000));
//!
//! let id = ran.output.id().expect("the store can be written");
//! let line = gate.recall(id, &Selector::lines("500000:500000"))?.bounded();
//! assert_eq!(line.text(), "500000\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admit;
mod gate;
mod home;
#[cfg(feature = "http")]
pub mod http;
mod intake;
mod locking;
mod media;
mod pattern;
mod pending;
mod process;
mod recall;
mod recorder;
mod redact;
mod run;
mod settings;
mod sizing;
mod store;
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod tls;
#[cfg(feature = "tools")]
pub mod tools;

pub use gate::Gate;
pub use home::{Home, NotAFolder};
pub use media::media_tokens;
pub use pending::Pending;
pub use process::{
    Cancel, Command, Keyboard, Outcome, Reason, RunError, Running, Stdin, Survivor, Watcher, is_ignored,
    keep_exit_codes, widen_pipe,
};
pub use recall::{RecallError, Selector};
pub use recorder::Recorder;
pub use redact::{KEY_VARIABLES, is_key};
pub use run::{Ran, Transcript};
pub use settings::{Settings, SettingsError};
pub use store::{OutputInfo, OutputWriter, SaveState, SavedOutput, Sharing, Storage, Store, Summary};
pub use tidegate_core::{
    AccountsAddress, Activity, Admit, Allowance, Amount, Body, Bounded, Bytes, Claimed, Claims, CountTokens,
    Cut, DatabaseUrl, Dollars, Draw, Fold, Grouped, Ledger, LedgerError, Limit, LimitError, Limits,
    MARKER_START, Marker, NOTICE_START, Notice, Page, Part, PastTurn, Price, RecallBy, Reservation, Room,
    Saved, Scope, Setting, Share, Spend, StoreAddress, Stream, Tokenizer, Tokens, TurnSoFar, Usage, Warning,
    clean, count_newlines,
};
use tidegate_core::{Capture, Draft, Excerpt, Pointer, PointerError, is_id, safe_cut};
#[cfg(feature = "tools")]
use tidegate_core::{fair_shares, finished_len};
