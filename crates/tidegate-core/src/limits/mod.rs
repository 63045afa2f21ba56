//! Every limit, defined once. Flags, variables, the settings file, `--help` and the docs' table come from here.

mod accounts;
mod scope;
mod store;

use std::time::Duration;

use crate::{Bytes, Dollars, Price, Setting, Share, Tokenizer, Tokens};
pub use accounts::{AccountsAddress, DatabaseUrl};
pub use scope::Scope;
pub use store::StoreAddress;

/// One limit, for code that lists them or sets them by name.
#[derive(Debug)]
pub struct Limit {
    /// Its key in the settings file.
    pub name: &'static str,
    /// One sentence on what it bounds.
    pub meaning: &'static str,
    /// The kinds of work that it governs.
    pub scope: Scope,
    is_secret: bool,
    get: fn(&Limits) -> String,
    set: fn(&mut Limits, &str) -> Result<(), String>,
}

impl Limit {
    /// Its flag, without the leading dashes.
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    /// Its environment variable.
    pub fn variable(&self) -> String {
        format!("TIDEGATE_{}", self.name.to_ascii_uppercase())
    }

    /// Its value in `limits`, as a person would write it.
    pub fn value(&self, limits: &Limits) -> String {
        (self.get)(limits)
    }
}

/// A limit could not be set.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LimitError {
    /// No limit has this name.
    #[error("unknown limit `{0}`; `tidegate limits` lists them")]
    Unknown(String),
    /// The limit governs nothing that is done there.
    #[error("{name} has no effect on {place}")]
    NoEffect {
        /// The limit.
        name: &'static str,
        /// The subcommand, tool or function.
        place: String,
    },
    /// The value makes no sense for the limit.
    #[error("{name} cannot be `{value}`: it must be {expected}")]
    Senseless {
        /// The limit.
        name: &'static str,
        /// What was given.
        value: String,
        /// What would do.
        expected: String,
    },
}

macro_rules! limits {
    ($(#[doc = $meaning:literal] $name:ident in $($scope:ident)|+: $kind:ty = $default:expr $(, at least $least:expr)? $(=> or #[doc = $other_meaning:literal] $other:ident: Option<$other_kind:ty>)?;)*) => {
        /// The limits in force.
        #[derive(Clone, Debug)]
        pub struct Limits {
            $(#[doc = $meaning] pub $name: $kind, $(#[doc = $other_meaning] pub $other: Option<$other_kind>,)?)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $default, $($other: None,)?)* }
            }
        }

        impl Limits {
            /// Every limit.
            pub const ALL: &[Limit] = &[$(Limit {
                name: stringify!($name),
                meaning: $meaning.trim_ascii(),
                scope: Scope::empty()$(.union(Scope::$scope))+,
                is_secret: <$kind>::IS_SECRET,
                get: |limits| {
                    $(if let Some(value) = limits.$other {
                        return value.write();
                    })?
                    limits.$name.write()
                },
                set: |limits, text| {
                    $(if let Some(value) = <$other_kind>::read(text) {
                        (limits.$name, limits.$other) = (None, Some(value));
                        return Ok(());
                    })?
                    let forms = || [<$kind>::FORM $(, <$other_kind>::FORM)?].join(", or ");
                    let value = <$kind>::read(text).ok_or_else(forms)?;
                    $(limits.$other = None;)?
                    $(if value < $least {
                        return Err(format!("at least {}", $least.write()));
                    })?
                    limits.$name = value;
                    Ok(())
                },
            },)*];
        }
    };
}

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

limits! {
    /// Tokens in one result, notices included.
    max_output_tokens in RESULT: Tokens = Tokens(10_000), at least Limits::MIN_OUTPUT_TOKENS;
    /// The most tokens that a model may ask for in one result; more is lowered to it.
    token_ceiling in MODEL | GATEWAY: Tokens = Tokens(25_000), at least Limits::MIN_OUTPUT_TOKENS;
    /// Bytes in one result, whatever the token limit.
    max_output_bytes in RESULT: Bytes = Bytes(MIB), at least Bytes(256);
    /// What a command's result keeps of stdout, and of stderr.
    max_stream_bytes in STREAMS: Bytes = Bytes(256 * KIB), at least Bytes(256);
    /// All results of one model turn; small ones stay whole, large ones share the rest.
    max_turn_tokens in TURN | GATEWAY: Tokens = Tokens(30_000), at least Limits::MIN_OUTPUT_TOKENS;
    /// Tool calls that one model turn runs; the rest are refused.
    max_turn_calls in WORKER: usize = 64, at least 1;
    /// An agent's whole spend, descendants included: tokens, or with a price dollars, as in '$2'.
    budget in BUDGET: Option<Tokens> = None => or
    /// The budget, if it is in money. It is set by the name `budget` too.
    budget_usd: Option<Dollars>;
    /// What each agent behind the gateway but the main one may spend of the budget.
    child_budget in GATEWAY: Option<Tokens> = None => or
    /// That, if it is in money. It is set by the name `child_budget` too.
    child_budget_usd: Option<Dollars>;
    /// The model's prices as IN,CACHED,OUT, in dollars for a million tokens.
    price in BUDGET: Option<Price> = None;
    /// Where shared budgets are kept: embedded, or postgres://... for other machines too.
    accounts in ACCOUNTS: AccountsAddress = AccountsAddress::Embedded;
    /// The share of the budget, or of the context window, at which the model is warned.
    warn_at in TURN | GATEWAY: Share = Share(0.75), at least Share(0.01);
    /// How much of a cached input token counts against the budget.
    cached_weight in BUDGET: Share = Share(1.0);
    /// The model's context window; near its end a worker folds old results into recall ids.
    context_window in TURN: Option<Tokens> = None;
    /// One reply of a model, reasoning included; the gateway adds it where a budget needs a bound and a request has none.
    max_reply_tokens in BUDGET: Tokens = Tokens(16_000), at least crate::Ledger::MIN_REPLY;
    /// The working turns of each worker; its report comes after them.
    max_steps in WORKER: Option<usize> = None;
    /// How long a tree of workers may work; their reports come after it.
    max_time in WORKER: Option<Duration> = None;
    /// Generations of children below the first worker; 0 takes `spawn` away.
    max_depth in WORKER: usize = 2;
    /// Children that run at once in one tree of workers.
    max_children in WORKER: usize = 64;
    /// How long one request to a model may take; in the gateway, how long the upstream may be silent.
    request_timeout in WORKER | GATEWAY: Duration = Duration::from_secs(10 * 60), at least Duration::from_millis(1);
    /// Further tries of a request to a model that failed for a passing reason.
    max_retries in WORKER: usize = 6;
    /// A provider's answer to one request; a worker takes a larger one for garbled, and the gateway estimates its cost.
    max_answer_bytes in WORKER | GATEWAY: Bytes = Bytes(8 * MIB), at least Bytes(KIB);
    /// The body of one request to the gateway, compressed or not; a larger one gets status 413.
    max_request_bytes in GATEWAY: Bytes = Bytes(64 * MIB), at least Bytes(KIB);
    /// How long the gateway waits for a client that neither sends nor reads.
    client_timeout in GATEWAY: Duration = Duration::from_secs(30), at least Duration::from_millis(10);
    /// How long a reservation in shared accounts outlives the gateway or worker that made it.
    lease_time in GATEWAY | WORKER: Duration = Duration::from_secs(30), at least Duration::from_millis(100);
    /// How long the gateway lets requests in flight go on after SIGTERM.
    shutdown_grace in GATEWAY: Duration = Duration::from_secs(5 * 60);
    /// How long a command may run before its processes get SIGTERM; 0 is no limit.
    timeout in TIMED: Duration = Duration::from_secs(30 * 60);
    /// The wait between SIGTERM and SIGKILL.
    kill_grace in PROCESS: Duration = Duration::from_secs(1);
    /// The fixed wait for pipes that something still holds after the command exits.
    drain in PIPES: Duration = Duration::from_millis(100);
    /// A command that prints more than this is stopped as a runaway.
    max_command_bytes in PIPES: Bytes = Bytes(4 * GIB), at least Bytes(1);
    /// What the live view may write to a terminal each second; 0 turns it off.
    display_bytes_per_second in DISPLAY: Bytes = Bytes(64 * KIB);
    /// Where cut output is saved: local, or s3://bucket/prefix for recall on other machines too.
    store in SAVE | RECALL | STORE: StoreAddress = StoreAddress::Local;
    /// One saved output; past it the start and the end are kept. 0 saves nothing.
    max_saved_bytes in SAVE: Bytes = Bytes(256 * MIB);
    /// All saved outputs, those in progress too; the least recently used goes first.
    store_quota in SAVE: Bytes = Bytes(2 * GIB);
    /// How long a saved output is kept after its last use.
    store_keep in SAVE | RECALL: Duration = Duration::from_secs(7 * 86_400), at least Duration::from_millis(1);
    /// How long `exec` waits before a command goes on as a job, unless the call says otherwise.
    yield_time in EXEC: Duration = Duration::from_secs(30);
    /// How long `wait` blocks, unless the call says otherwise.
    wait_time in WAIT: Duration = Duration::from_secs(50);
    /// One agent's commands that run, or whose end it has not asked for yet.
    max_jobs in EXEC: usize = 64, at least 1;
    /// Tokens in the outline of a file; a longer one is folded.
    max_outline_tokens in READ: Tokens = Tokens(2_000), at least Limits::MIN_OUTPUT_TOKENS;
    /// A larger file is outlined by its indentation, not parsed.
    max_outline_bytes in READ: Bytes = Bytes(4 * MIB);
    /// A file that takes longer to parse is outlined by its indentation.
    parse_time in READ: Duration = Duration::from_secs(5);
    /// What `search` shows of a long line, around its first match.
    match_window in SEARCH: Bytes = Bytes(300), at least Bytes(16);
    /// `search` leaves a file at a longer line, and says so.
    max_line_bytes in SEARCH: Bytes = Bytes(16 * MIB), at least Bytes(KIB);
    /// The files that one `search` or `list` may find.
    max_files in WALK: usize = 250_000, at least 1;
    /// A file that `edit` changes.
    max_edit_bytes in EDIT: Bytes = Bytes(16 * MIB);
    /// One MCP message.
    max_message_bytes in MESSAGES: Bytes = Bytes(64 * MIB), at least Bytes(KIB);
    /// The images and audio in one proxied result, decoded; those past it are saved instead.
    max_media_bytes in MEDIA: Bytes = Bytes(3_840 * KIB);
    /// The number of images and audio clips in one proxied result.
    max_media_blocks in MEDIA: usize = 100;
    /// The pixels along the longer side of an image in a proxied result.
    max_image_side in MEDIA: usize = 8_000;
    /// Whose tokens are counted: o200k (exact), or claude or gemini (upper estimates).
    tokenizer in RESULT: Tokenizer = Tokenizer::O200k;
}

impl Limits {
    /// The smallest cap of a result: below it a notice would leave no room for anything else.
    pub const MIN_OUTPUT_TOKENS: Tokens = Tokens(100);

    /// The limit of this name, which may be in any case, with `-` or `_`.
    pub fn find(name: &str) -> Result<&'static Limit, LimitError> {
        let key = name.to_ascii_lowercase().replace('-', "_");
        Self::ALL.iter().find(|limit| limit.name == key).ok_or_else(|| LimitError::Unknown(name.to_owned()))
    }

    /// Sets a limit from text such as `256KiB`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), LimitError> {
        let limit = Self::find(name)?;
        let senseless = |expected| LimitError::Senseless {
            name: limit.name,
            value: if limit.is_secret { "...".to_owned() } else { without_credentials(value) },
            expected,
        };
        (limit.set)(self, value).map_err(senseless)
    }

    /// The cap for a call in which the model asked for `asked` tokens, or did not ask.
    pub fn granted(&self, asked: Option<Tokens>) -> Tokens {
        asked.map_or(self.max_output_tokens, |asked| {
            asked.min(self.token_ceiling).max(Self::MIN_OUTPUT_TOKENS)
        })
    }
}

/// A value as an error may show it. A URL can hold a password before its host and in its query.
fn without_credentials(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.to_owned() };
    let rest = rest.rsplit_once('@').map_or(rest.to_owned(), |(_, place)| format!("...@{place}"));
    format!("{scheme}://{}", rest.split_once('?').map_or(rest.clone(), |(place, _)| format!("{place}?...")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_can_be_typed_back_in() {
        let mut limits = Limits::default();
        for limit in Limits::ALL {
            let shown = limit.value(&limits);
            limits.set(&limit.flag(), &shown).unwrap();
            assert_eq!(limit.value(&limits), shown);
        }
    }

    #[test]
    fn errors_name_the_limit() {
        let mut limits = Limits::default();
        let error = limits.set("max_output_tokens", "99").unwrap_err();
        assert_eq!(error.to_string(), "max_output_tokens cannot be `99`: it must be at least 100");
        assert_eq!(limits.set("max_tokens", "1"), Err(LimitError::Unknown("max_tokens".into())));
    }

    #[test]
    fn a_model_is_held_to_the_ceiling_and_the_operator_is_not() {
        let limits = Limits { max_output_tokens: Tokens(90_000), ..Limits::default() };
        assert_eq!(limits.granted(Some(Tokens(50_000))), Tokens(25_000));
        assert_eq!(limits.granted(Some(Tokens(1))), Tokens(100));
        assert_eq!(limits.granted(None), Tokens(90_000));
    }
}
