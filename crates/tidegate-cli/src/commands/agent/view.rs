//! What a person sees of a run: the tree of workers with a budget bar for each, or lines of progress.

use std::time::Duration;

use tidegate_agent::{Event, Outcome, Record, Status, Summary, WorkerSummary};

const BAR: usize = 16;
/// How many of a turn's calls its line of progress names.
const NAMED_CALLS: usize = 3;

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
    let full = worker.share_spent().map(|share| ((share * BAR as f64).ceil() as usize).min(BAR));
    let bar = full.map(|full| "█".repeat(full) + &"░".repeat(BAR - full)).unwrap_or_default();
    let of = worker.budget.map_or("no budget".to_owned(), |budget| budget.figure());
    let spent = match worker.budget.and_then(|budget| budget.usd()) {
        Some(_) => worker.cost.unwrap_or_default().to_string(),
        None => worker.spent.to_string(),
    };
    let state = match worker.status {
        Some(status) => status.name(),
        None if worker.doing.is_empty() => "thinking",
        None => &worker.doing,
    };
    let warned = if worker.warned { "warned, " } else { "" };
    let task: String = worker.task.chars().take(20).collect();
    format!("{name:10} {task:20} {bar} {spent:>7} / {of:7} {warned}{state}")
}

/// A line for each turn, and for whatever else holds the work up. `summary` has taken in the `record`.
pub fn progress(summary: &Summary, record: &Record) -> Option<String> {
    let worker = summary.worker(&record.worker)?;
    let news = match &record.event {
        Event::Request { calls, .. } => {
            let more = calls
                .len()
                .checked_sub(NAMED_CALLS)
                .filter(|&more| more > 0)
                .map(|more| format!("{more} more"));
            let named: String =
                calls.iter().take(NAMED_CALLS).chain(&more).map(|call| format!(" | {call}")).collect();
            format!("turn {}, {}{named}", worker.requests, worker.spend())
        }
        Event::Retry { cause, .. } => format!("trying again after {cause}"),
        Event::Accounts { problem: Some(problem) } => {
            format!("going on within what it holds, since {problem}")
        }
        Event::Accounts { problem: None } => "the accounts are back".to_owned(),
        Event::Check { passed: true, .. } => "the check passed".to_owned(),
        Event::Check { exit_code, .. } => format!("the check failed with exit code {exit_code}"),
        _ => return None,
    };
    Some(format!("[tidegate worker {}: {news}]\n", worker.name))
}

/// What follows the report.
pub fn farewell(summary: &Summary, outcome: &Outcome, transcript: Option<&str>) -> String {
    let is_done = outcome.status == Status::Completed;
    let words = outcome
        .earlier_words
        .iter()
        .map(|id| format!("[tidegate: for all that the model said, recall {id}]\n"));
    let resume = transcript
        .filter(|_| !is_done)
        .map(|path| format!("[tidegate: to go on, use --resume {path} with the same options]\n"));
    let why = if is_done { String::new() } else { format!("; {}", outcome.reason) };
    words.chain(resume).chain([format!("[tidegate {}{why}]\n", summary.headline())]).collect()
}
