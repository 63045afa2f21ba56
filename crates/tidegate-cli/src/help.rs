//! What help shows beside the arguments: each subcommand's own limits, and examples.

use clap::Command;
use tidegate::{Limit, Limits, Scope};

use crate::context;

pub const FIRST_STEPS: &str = "\
Examples:
  tidegate run -- cargo test    run a command, and see only what matters of a long output
  tidegate init claude          do that for every command that Claude Code runs

`tidegate COMMAND -h` is short, and `--help` has every limit. TIDEGATE_LOG=debug shows what tidegate is doing.";

/// The limits that `-h` shows too.
const COMMON: [&str; 5] = ["max_output_tokens", "timeout", "budget", "child_budget", "max_time"];

fn examples(subcommand: &str) -> &'static [&'static str] {
    match subcommand {
        "run" => &["run -- cargo test", "run --timeout 5min -c 'make 2>&1'"],
        "cap" => &["cap build.log", "cap --max-output-tokens 2k --json < build.log"],
        "recall" => &[
            "recall ID --grep 'error|warning' -C 3",
            "recall ID --lines 100:200 -n",
            "recall ID --pointer /output --grep FAILED -A 20",
            "recall ID --raw > all.log",
        ],
        "read" => &["read src/parser.rs --outline", "read src/parser.rs --symbol Parser.next"],
        "search" => &["search 'fn \\w+_token' src tests --glob '*.rs' -C 3", "search -l TODO"],
        "list" => &["list src --glob '*.rs'"],
        "mcp" => &["mcp --root /path/to/project --allow exec,write"],
        "proxy" => &[
            "proxy -- npx -y @modelcontextprotocol/server-filesystem /srv",
            "proxy --url https://example.com/mcp",
        ],
        "agent" => {
            &["agent --api anthropic --model MODEL --budget 500k --allow exec,write 'Fix the failing test.'"]
        }
        "gateway" => &[
            "gateway --budget 2M --child-budget 300k -- claude -p 'Fix the failing test.'",
            "gateway --upstream https://api.openai.com --listen 127.0.0.1:8787 --budget 500k",
        ],
        "init" => &["init claude", "init claude --undo"],
        "report" => &["report", "report --run nightly", "report --html > run.html"],
        "purge" => &["purge", "purge ID"],
        "limits" => &["limits --tool exec"],
        "completions" => &["completions bash"],
        "man" => &["man ~/.local/share/man/man1"],
        _ => &[],
    }
}

/// `subcommand` with the flags of the limits that have an effect on it, and its examples.
pub fn completed(subcommand: Command) -> Command {
    let (scope, defaults) = (Scope::of_subcommand(subcommand.get_name()), Limits::default());
    let described = |limit: &Limit| {
        let help = format!("{} [default: {}]", limit.meaning.trim_end_matches('.'), limit.value(&defaults));
        context::flag(limit).help(help).help_heading("Limits").hide_short_help(!COMMON.contains(&limit.name))
    };
    let examples: String =
        examples(subcommand.get_name()).iter().map(|words| format!("\n  tidegate {words}")).collect();
    let subcommand =
        subcommand.args(Limits::ALL.iter().filter(|limit| limit.scope.intersects(scope)).map(described));
    if examples.is_empty() { subcommand } else { subcommand.after_help(format!("Examples:{examples}")) }
}
