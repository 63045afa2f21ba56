//! The `tidegate` command: arguments and terminal display only.

mod commands;
mod context;
mod diagnostics;
mod help;
mod live;
mod output;
mod screen;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use tidegate::{Limit, Limits};

use context::Context;

/// Bounded, truthful and recoverable tool output for LLM agents
#[derive(Parser)]
#[command(name = "tidegate", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Run a command under the watchdog and bound its output
    Run(commands::run::Run),
    /// Bound stdin or a file
    Cap(commands::cap::Cap),
    /// Read or search what a result left out
    Recall(commands::recall::Recall),
    /// Read numbered lines, one definition or the outline of a file
    Read(commands::tools::Read),
    /// Find lines in files, with true totals and room for every file
    Search(commands::tools::Search),
    /// List files, folded into counts where they do not fit
    List(commands::tools::List),
    /// Serve the bounded tools over MCP on stdin and stdout
    Mcp(commands::mcp::Mcp),
    /// Put another MCP server behind the gate
    Proxy(commands::proxy::Proxy),
    /// Give a task to a model, with bounded tools and a budget
    Agent(Box<commands::agent::Agent>),
    /// Give any agent a budget, a warning and a final report, at its model API
    Gateway(commands::gateway::Gateway),
    /// Put tidegate inside Claude Code, Codex, opencode, Gemini CLI or pi
    Init(commands::hosts::Init),
    /// Try what `init` installed, and say what is bounded on each host
    Doctor(commands::hosts::Doctor),
    /// Show where the tokens went
    Report(commands::report::Report),
    /// List the saved outputs
    Saved(commands::store::Saved),
    /// Delete saved outputs
    Purge(commands::store::Purge),
    /// Show the limits in force, and where each comes from
    Limits(commands::limits::Show),
    /// Print the completion script of a shell
    Completions(commands::manual::Completions),
    /// Print the man page, or write the pages of all subcommands
    Man(commands::manual::Man),
}

impl Action {
    fn execute(self, context: &Context) -> anyhow::Result<u8> {
        match self {
            Self::Run(run) => run.execute(context),
            Self::Cap(cap) => cap.execute(context),
            Self::Recall(recall) => recall.execute(context),
            Self::Read(read) => read.execute(context),
            Self::Search(search) => search.execute(context),
            Self::List(list) => list.execute(context),
            Self::Mcp(mcp) => mcp.execute(context),
            Self::Proxy(proxy) => proxy.execute(context),
            Self::Agent(agent) => agent.execute(context),
            Self::Gateway(gateway) => gateway.execute(context),
            Self::Init(init) => init.execute(),
            Self::Doctor(doctor) => doctor.execute(context),
            Self::Report(report) => report.execute(context),
            Self::Saved(saved) => saved.execute(context),
            Self::Purge(purge) => purge.execute(context),
            Self::Limits(show) => show.execute(context),
            Self::Completions(completions) => completions.execute(command()),
            Self::Man(man) => man.execute(command()),
        }
    }
}

/// The command line as help shows it: each subcommand with the flags of its own limits.
fn command() -> clap::Command {
    Cli::command().after_help(help::FIRST_STEPS).mut_subcommands(help::completed)
}

/// Setting up every limit's flag takes half a millisecond, so only those in `words` are, and help has its own pass.
fn parse(words: &[OsString]) -> Result<clap::ArgMatches, clap::Error> {
    let given = |limit: &&Limit| {
        let flag = limit.flag();
        words.iter().any(|word| {
            word.as_encoded_bytes().get(2..).is_some_and(|name| name.starts_with(flag.as_bytes()))
        })
    };
    let flags = Limits::ALL.iter().filter(given).map(|limit| context::flag(limit).global(true));
    // Nor are the other subcommands set up for the two that wrap every call.
    let alone = |subcommand| clap::Command::new("tidegate").subcommand(subcommand);
    let parser = match words.get(1).and_then(|first| first.to_str()) {
        Some("run") => alone(commands::run::Run::augment_args(clap::Command::new("run"))),
        Some("cap") => alone(commands::cap::Cap::augment_args(clap::Command::new("cap"))),
        _ => Cli::command(),
    };
    parser
        .args(flags)
        .try_get_matches_from(words)
        .map_err(|error| command().try_get_matches_from(words).err().unwrap_or(error))
}

/// `run` keeps the low codes for its command.
const RUN_FAILED: u8 = 125;

fn main() -> ExitCode {
    tidegate::keep_exit_codes();
    diagnostics::start();
    if let Some(code) = commands::hosts::called_by_host() {
        return code.into();
    }
    let words: Vec<_> = std::env::args_os().collect();
    let matches = match parse(&words) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() && words.get(1).is_some_and(|first| first == "run") => {
            let _ = error.print();
            return RUN_FAILED.into();
        }
        Err(error) => error.exit(),
    };
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let failed = if matches!(cli.command, Action::Run(_)) { RUN_FAILED } else { 1 };
    let code =
        Context::new(&matches).and_then(|context| cli.command.execute(&context)).unwrap_or_else(|error| {
            output::complain(&format!("{error:#}"));
            failed
        });
    code.into()
}
