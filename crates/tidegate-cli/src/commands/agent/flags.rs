//! The arguments of `tidegate agent`. Where `claude -p` or `codex exec` has a flag for the same thing, its name works here.

use std::path::PathBuf;

use tidegate::tools::Permissions;
use tidegate_agent::Api;

/// What `--resume` stands for without a value.
pub const LAST_RUN: &str = "last";

#[derive(clap::Args)]
pub struct Agent {
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    pub tools: ToolFlags,
    #[command(flatten)]
    pub words: WordFlags,
    /// The run is completed only if this shell command passes; its failure goes back to the model
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// Draw on one budget with all workers that give this name, on any machine that has the same accounts
    #[arg(long, value_name = "NAME")]
    pub run: Option<String>,
    /// Go on with a run, by its id, transcript or log; by default the last one in this folder
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = LAST_RUN)]
    pub resume: Option<String>,
    /// The same as --resume last
    #[arg(long = "continue", conflicts_with = "resume", hide_short_help = true)]
    pub resume_last: bool,
    /// The same as --budget '$DOLLARS'
    #[arg(long, value_name = "DOLLARS", hide_short_help = true)]
    pub max_budget_usd: Option<String>,
    #[command(flatten)]
    pub output: OutputFlags,
}

#[derive(clap::Args)]
pub struct ModelFlags {
    /// The provider's protocol: openai-chat, openai-responses, anthropic or gemini
    #[arg(long, required_unless_present_any = ["resume", "resume_last"])]
    pub api: Option<Api>,
    /// The model's name
    #[arg(long, short, required_unless_present_any = ["resume", "resume_last"])]
    pub model: Option<String>,
    /// Another server than the provider's own, such as http://localhost:8080/v1
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// How much the model reasons, such as low, medium or high
    #[arg(long, visible_alias = "reasoning-effort", value_name = "LEVEL")]
    pub effort: Option<String>,
    /// A header for every request; may be repeated
    #[arg(long, short = 'H', value_name = "NAME:VALUE", allow_hyphen_values = true, hide_short_help = true)]
    pub header: Vec<String>,
    /// The same with the value in a variable, where other users and the model's commands cannot see it
    #[arg(long, value_name = "NAME:VARIABLE", hide_short_help = true)]
    pub header_env: Vec<String>,
    /// Fields for every request, such as '{"temperature": 0}', or a file that holds them; may be repeated
    #[arg(long, value_name = "JSON", hide_short_help = true)]
    pub extra_body: Vec<String>,
}

#[derive(clap::Args)]
pub struct ToolFlags {
    /// What the model may do besides reading: run commands, change files, read files such as .env
    #[arg(long, value_name = "exec,write,secrets")]
    pub allow: Option<Permissions>,
    /// The folder to work in, by default this one; file tools cannot leave it. Further ones are as --add-dir
    #[arg(long, short = 'C', alias = "cd", value_name = "DIR")]
    pub root: Vec<PathBuf>,
    /// Another folder that file tools may touch; may be repeated
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    pub add_dir: Vec<PathBuf>,
    /// A folder that file tools may read but not change; may be repeated
    #[arg(long, alias = "read-only-root", value_name = "DIR", hide_short_help = true)]
    pub read_only_dir: Vec<PathBuf>,
    /// MCP servers whose tools the model gets: a file with the usual mcpServers JSON, or that JSON; may be repeated
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Vec<String>,
}

#[derive(clap::Args)]
pub struct WordFlags {
    /// What to do. If it is - or left out, it is read from stdin
    pub task: Option<String>,
    /// Read the task from a file
    #[arg(long, value_name = "FILE", conflicts_with = "task", hide_short_help = true)]
    pub task_file: Option<PathBuf>,
    /// Instructions in place of tidegate's advice on how to work
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, hide_short_help = true)]
    pub system_prompt: Option<String>,
    /// The same from a file
    #[arg(long, value_name = "FILE", conflicts_with = "system_prompt", hide_short_help = true)]
    pub system_prompt_file: Option<PathBuf>,
    /// Instructions to add to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub append_system_prompt: Vec<String>,
    /// The same from a file
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub append_system_prompt_file: Vec<PathBuf>,
    /// Do not read the project's AGENTS.md
    #[arg(long, hide_short_help = true)]
    pub no_project_doc: bool,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    /// Print one JSON object instead of the report
    #[arg(long)]
    json: bool,
    /// What stdout gets: the report, one JSON object, or each event as a line of JSON and then that object
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true, conflicts_with = "json")]
    output_format: Option<Format>,
    /// Print no progress on stderr
    #[arg(long, short, hide_short_help = true)]
    pub quiet: bool,
    /// Write the event log here instead of in the store
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub log: Option<PathBuf>,
    /// Write the transcript here instead of in the store
    #[arg(long, value_name = "FILE", conflicts_with_all = ["resume", "resume_last"], hide_short_help = true)]
    pub transcript: Option<PathBuf>,
    /// Keep no transcript, so that the run cannot be resumed
    #[arg(long, alias = "no-session-persistence", conflicts_with_all = ["transcript", "resume", "resume_last"], hide_short_help = true)]
    pub ephemeral: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    #[value(alias = "jsonl")]
    StreamJson,
}

impl OutputFlags {
    pub fn format(&self) -> Format {
        self.output_format.unwrap_or(if self.json { Format::Json } else { Format::Text })
    }
}
