//! Where a limit has an effect.

use super::{LimitError, Limits};

bitflags::bitflags! {
    /// Kinds of work. Each limit names those that it governs, and each subcommand and tool those that it does.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Scope: u32 {
        /// Making a bounded result.
        const RESULT = 1;
        /// Saving what a result leaves out.
        const SAVE = 1 << 1;
        /// Opening or listing saved outputs.
        const RECALL = 1 << 2;
        /// Serving a model, which may ask for a cap of its own.
        const MODEL = 1 << 3;
        /// Showing a command's streams.
        const STREAMS = 1 << 4;
        /// Stopping a process.
        const PROCESS = 1 << 5;
        /// Timing a command.
        const TIMED = 1 << 6;
        /// Reading a command's output to its end.
        const PIPES = 1 << 7;
        /// Drawing on a terminal.
        const DISPLAY = 1 << 8;
        /// The `read` tool.
        const READ = 1 << 9;
        /// The `search` tool.
        const SEARCH = 1 << 10;
        /// Walking a folder.
        const WALK = 1 << 11;
        /// The `exec` tool.
        const EXEC = 1 << 12;
        /// The `wait` tool.
        const WAIT = 1 << 13;
        /// The `edit` tool.
        const EDIT = 1 << 14;
        /// Reading MCP messages.
        const MESSAGES = 1 << 15;
        /// Passing on images and audio.
        const MEDIA = 1 << 16;
        /// Sharing room among the results of a turn.
        const TURN = 1 << 17;
        /// Keeping a budget.
        const BUDGET = 1 << 18;
        /// Running workers.
        const WORKER = 1 << 19;
        /// Relaying an agent's requests to its model.
        const GATEWAY = 1 << 24;
        /// Using the accounts of shared runs.
        const ACCOUNTS = 1 << 26;
        /// Trying or emptying the store.
        const STORE = 1 << 28;
    }
}

impl Scope {
    /// Bounding any text: `cap`, and any tool that is not ours.
    pub const CAP: Self = Self::RESULT.union(Self::SAVE);
    /// Running a command under the watchdog.
    pub const COMMAND: Self =
        Self::CAP.union(Self::STREAMS).union(Self::PROCESS).union(Self::TIMED).union(Self::PIPES);
    /// The names of the tools in a toolbox.
    const TOOLS: [&str; 8] = ["read", "search", "list", "recall", "exec", "wait", "edit", "write"];

    /// All that the tools of a toolbox do.
    pub fn of_tools() -> Self {
        Self::TOOLS.into_iter().filter_map(Self::of_table).collect()
    }

    /// What the subcommand `name` does.
    pub fn of_subcommand(name: &str) -> Self {
        match name {
            "cap" => Self::CAP,
            "run" => Self::COMMAND | Self::DISPLAY,
            "recall" => Self::RESULT | Self::RECALL,
            "saved" => Self::RECALL,
            "purge" => Self::STORE,
            "doctor" => Self::STORE | Self::ACCOUNTS,
            "report" => Self::ACCOUNTS,
            "read" => Self::RESULT | Self::READ,
            "list" => Self::CAP | Self::WALK,
            "search" => Self::CAP | Self::WALK | Self::SEARCH,
            "mcp" => Self::of_tools() | Self::MESSAGES,
            "proxy" => Self::CAP | Self::RECALL | Self::MODEL | Self::PROCESS | Self::MESSAGES | Self::MEDIA,
            "agent" => {
                Self::of_tools()
                    | Self::TURN
                    | Self::BUDGET
                    | Self::WORKER
                    | Self::DISPLAY
                    | Self::MESSAGES
                    | Self::ACCOUNTS
            }
            "gateway" => Self::CAP | Self::BUDGET | Self::GATEWAY | Self::ACCOUNTS,
            "limits" => Self::all(),
            _ => Self::empty(),
        }
    }

    /// What the table `[tools.NAME]` governs. Nothing if the name is none of ours.
    pub fn of_table(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            name @ ("read" | "search" | "list" | "recall") => Self::of_subcommand(name) | Self::MODEL,
            name @ ("cap" | "run" | "saved" | "purge" | "doctor" | "report" | "mcp" | "proxy" | "agent"
            | "gateway") => Self::of_subcommand(name),
            "exec" => Self::COMMAND | Self::MODEL | Self::EXEC,
            "wait" => Self::CAP | Self::STREAMS | Self::MODEL | Self::WAIT,
            "edit" => Self::RESULT | Self::MODEL | Self::EDIT,
            "write" => Self::RESULT | Self::MODEL,
            "spawn" => Self::CAP,
            "shell" => Self::CAP | Self::STREAMS | Self::PIPES | Self::TURN,
            "init" | "limits" | "completions" | "man" => Self::empty(),
            _ => return None,
        })
    }

    /// Refuses the limit `name` if it is unknown, or has no effect in this scope, which is that of `place`.
    pub fn admit(self, name: &str, place: &str) -> Result<(), LimitError> {
        let limit = Limits::find(name)?;
        match limit.scope.intersects(self) {
            true => Ok(()),
            false => Err(LimitError::NoEffect { name: limit.name, place: place.to_owned() }),
        }
    }
}
