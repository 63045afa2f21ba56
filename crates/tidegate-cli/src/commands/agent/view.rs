//! The tree of workers, with a budget bar for each.

use std::time::Duration;

use tidegate_agent::{Summary, WorkerSummary};

const BAR: u64 = 16;

/// The lines that fit in `rows`, and a status line. Workers that have ended are the first to give way.
pub fn frame(summary: &Summary, rows: usize, elapsed: Duration) -> (Vec<String>, String) {
    let all = summary.workers().count();
    let running = summary.workers().filter(|worker| worker.status.is_none()).count();
    let shown = summary.workers().filter(|worker| all <= rows || worker.status.is_none()).take(rows);
    let (seconds, spent) = (elapsed.as_secs_f64(), summary.spent());
    let status = format!("[tidegate: {seconds:.1} s, {spent} tokens, {running} of {all} workers running]");
    (shown.map(line).collect(), status)
}

/// The whole tree, to stay on the screen.
pub fn tree(summary: &Summary) -> String {
    summary.workers().map(|worker| line(worker) + "\n").collect::<String>() + "\n"
}

fn line(worker: &WorkerSummary) -> String {
    let name = format!("{}{}", "  ".repeat(worker.depth()), worker.name);
    let (bar, of) = match worker.budget {
        Some(budget) => {
            let full = (worker.spent.0.saturating_mul(BAR)).div_ceil(budget.0.max(1)).min(BAR);
            ("█".repeat(full as usize) + &"░".repeat((BAR - full) as usize), budget.to_string())
        }
        None => (String::new(), "no budget".to_owned()),
    };
    let state = match worker.status {
        Some(status) => status.name(),
        None if worker.doing.is_empty() => "thinking",
        None => &worker.doing,
    };
    let warned = if worker.warned { "warned, " } else { "" };
    let task: String = worker.task.chars().take(20).collect();
    format!("{name:10} {task:20} {bar} {:>7} / {of:7} {warned}{state}", worker.spent)
}
