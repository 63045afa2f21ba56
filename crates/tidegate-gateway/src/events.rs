//! What the gateway records of a run, in the accounts. No event holds a credential.

use serde::{Deserialize, Serialize};
use tidegate::{Amount, Bytes, Dollars, Tokens, Usage};
use tidegate_protocols::request::Part;

/// How the name of every run of a gateway starts.
pub const RUN_PREFIX: &str = "gateway/";
/// The version of the events, and of the agents' state. docs/formats.md describes them.
pub(crate) const VERSION: u32 = 1;

/// One event of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Milliseconds since 1970.
    pub ms: u64,
    /// Whose it is. Titles, compactions and other requests without tools are no agent's.
    pub agent: Option<String>,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// What happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The first record of a run.
    Gateway {
        /// The version of the events' format.
        version: u32,
        /// The whole run's.
        budget: Option<Amount>,
        /// That of each agent but the main one.
        child_budget: Option<Amount>,
    },
    /// An agent has made its first request.
    Agent {
        /// It was the first to offer tools.
        main: bool,
        /// The start of its task.
        task: String,
    },
    /// A result entered a history. The agent's next [`Event::Request`] is the first to send it.
    Result {
        /// Names it in [`Change::dropped`].
        key: u32,
        /// The tool.
        tool: String,
        /// The start of the call's arguments.
        call: String,
        /// The size of the tool's text.
        produced: Bytes,
        /// Its size in the history, by our count.
        tokens: Tokens,
        /// Whether the gateway cut it.
        cut: bool,
        /// Where it was saved.
        id: Option<String>,
        /// The budget's warning, if it carries one.
        warning: Option<String>,
        /// The ledger's other lines on it, such as word of a lower bound on replies.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        other_notes: Vec<String>,
    },
    /// A request was sent on, and has ended.
    Request(Box<Exchange>),
    /// A request got status 402.
    Refused {
        /// What its client was told.
        reason: String,
    },
}

/// A request and its reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchange {
    /// The model that it named.
    pub model: String,
    /// What it was billed.
    pub usage: Usage,
    /// The provider gave no usage, or not all of it, so the figures are ours.
    pub estimated: bool,
    /// What counted against a budget in tokens.
    pub charged: Tokens,
    /// What it cost, if a price is known.
    pub cost_usd: Option<Dollars>,
    /// What its input was made of.
    pub shares: Shares,
    /// It asked for the agent's report.
    pub report: bool,
    /// How it ended.
    pub ending: Ending,
    /// Set if it does not extend the agent's request before it, so that the provider's cache is lost from there on.
    pub change: Option<Change>,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// With calls of tools, or a pause: the agent goes on.
    Calls,
    /// With text alone.
    Text,
    /// The client hung up, or the reply broke off.
    Interrupted,
    /// With an error of the upstream's, which costs nothing.
    #[default]
    Failed,
}

/// The parts of a request's input, by our count. Scale them to its usage for the provider's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shares {
    /// System and developer messages.
    pub instructions: Tokens,
    /// Tool definitions.
    pub tools: Tokens,
    /// What the user wrote.
    pub user: Tokens,
    /// The model's earlier text and calls.
    pub replies: Tokens,
    /// Tool results.
    pub results: Tokens,
}

impl Shares {
    pub(crate) fn add(&mut self, part: Part, tokens: Tokens) {
        *match part {
            Part::Instructions => &mut self.instructions,
            Part::Tools => &mut self.tools,
            Part::Reply => &mut self.replies,
            Part::Result => &mut self.results,
            _ => &mut self.user,
        } += tokens;
    }

    /// All of them.
    pub fn total(&self) -> Tokens {
        self.instructions + self.tools + self.user + self.replies + self.results
    }
}

/// The first place at which a request differs from the one before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// What stands there now.
    pub part: Part,
    /// The place of its message in the request's list, from 0. Tools and instructions may stand outside the list.
    pub message: Option<usize>,
    /// Its start.
    pub text: String,
    /// The input from there on, by our count.
    pub tokens: Tokens,
    /// The keys of the results that are no longer sent.
    pub dropped: Vec<u32>,
}
