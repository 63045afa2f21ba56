//! Where the tokens of a run went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tidegate::{Amount, Dollars, Grouped, Tokens};

use super::shared::Standing;
use super::{Cut, Event, Record, one_line};
use crate::Status;

/// How many results the table of the costliest has.
const COSTLIEST: usize = 10;

/// A run so far, gathered from its records.
#[derive(Debug, Default)]
pub struct Summary {
    pub(super) model: String,
    pub(super) warn_at: f64,
    pub(super) ms: u64,
    /// If it is a shared run, with many first workers.
    pub(super) standing: Option<Standing>,
    /// Keyed by the numbers in the name, which sorts them as a tree is drawn.
    pub(super) workers: BTreeMap<Vec<u64>, WorkerSummary>,
    /// The tree's spend after each request.
    pub(super) curve: Vec<(Tokens, Dollars)>,
    /// Each with the requests that the tree had made by then, and its worker.
    pub(super) notices: Vec<(usize, String, String)>,
}

/// One worker of a [`Summary`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct WorkerSummary {
    /// Its place in the tree.
    pub name: String,
    /// The start of its task.
    pub task: String,
    /// Its budget.
    pub budget: Option<Amount>,
    /// What it and its descendants have spent.
    pub spent: Tokens,
    /// What that cost, if a price is known.
    pub cost: Option<Dollars>,
    /// The requests that it has been charged for.
    pub requests: u64,
    /// Whether it has been warned.
    pub warned: bool,
    /// What it is waiting for.
    pub doing: String,
    /// How it ended, if it has.
    pub status: Option<Status>,
    pub(super) reason: String,
    pub(super) report: String,
    input: Tokens,
    cached: Tokens,
    output: Tokens,
    estimated: bool,
    pub(super) results: Vec<Inserted>,
}

#[derive(Debug)]
pub(super) struct Inserted {
    tool: String,
    pub call: String,
    tokens: Tokens,
    pub cut: Option<Cut>,
    /// The requests that the tree had made by then.
    pub at: usize,
    /// The requests that its worker had made by then, and by the time that it was folded.
    since: u64,
    until: Option<u64>,
}

/// Rows of text under a title, for a terminal or a page.
#[derive(Debug)]
pub struct Table {
    /// What it shows.
    pub title: &'static str,
    /// Each column's name, and whether it holds numbers.
    pub columns: Vec<(&'static str, bool)>,
    /// The cells, each on one line.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A `#` before a column's name marks it as one of numbers.
    pub fn new(
        title: &'static str,
        columns: &[&'static str],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            title,
            columns: columns
                .iter()
                .map(|name| (name.trim_start_matches('#'), name.starts_with('#')))
                .collect(),
            rows: rows.map(|row| row.iter().map(|cell| one_line(cell, 200)).collect()).collect(),
        }
    }
}

macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

impl WorkerSummary {
    /// How many generations it lies below the first worker.
    pub fn depth(&self) -> usize {
        self.name.matches('.').count()
    }

    /// Its spend beside its budget, such as `18,204 of 100,000 tokens ($0.06)`.
    pub fn spend(&self) -> String {
        let (spent, cost) = (self.spent, self.cost.map(|cost| format!(" ({cost})")).unwrap_or_default());
        match self.budget {
            Some(Amount::Usd(budget)) => {
                format!("{} of {budget} ({spent} tokens)", self.cost.unwrap_or_default())
            }
            Some(budget) => format!("{spent} of {budget}{cost}"),
            None => format!("{spent} tokens{cost}"),
        }
    }

    /// The share of its budget that it has spent.
    pub fn share_spent(&self) -> Option<f64> {
        Some(match self.budget? {
            Amount::Usd(budget) => f64::from(self.cost.unwrap_or_default()) / f64::from(budget),
            budget => self.spent.0 as f64 / budget.tokens()?.0 as f64,
        })
    }

    fn times_sent(&self, result: &Inserted) -> u64 {
        result.until.unwrap_or(self.requests) - result.since
    }

    fn cost(&self, result: &Inserted) -> Tokens {
        Tokens(result.tokens.0.saturating_mul(self.times_sent(result)))
    }
}

fn place_of(worker: &str) -> Vec<u64> {
    worker.split('.').flat_map(str::parse).collect()
}

impl Summary {
    /// Takes in the next record.
    pub fn add(&mut self, record: Record) {
        self.ms = record.ms;
        let place = place_of(&record.worker);
        if let Event::Request { charged, cost_usd, .. } = record.event {
            let (spent, cost) = self.curve.last().copied().unwrap_or_default();
            self.curve.push((spent + charged, cost + cost_usd.unwrap_or_default()));
            for generations in 1..=place.len() {
                let payer = self.workers.entry(place[..generations].to_vec()).or_default();
                payer.spent += charged;
                payer.cost = payer.cost.into_iter().chain(cost_usd).reduce(|one, other| one + other);
            }
        }
        let worker = self.workers.entry(place).or_default();
        worker.name = record.worker;
        match record.event {
            Event::Run { model, warn_at, .. } => (self.model, self.warn_at) = (model, warn_at),
            Event::Started { task, budget, budget_usd } => {
                (worker.task, worker.budget) =
                    (task, budget.map(Amount::Tokens).or(budget_usd.map(Amount::Usd)));
            }
            Event::Request { input, cached, output, estimated, .. } => {
                worker.requests += 1;
                worker.input += input;
                worker.cached += cached;
                worker.output += output;
                worker.estimated |= estimated;
                worker.doing.clear();
            }
            Event::Retry { cause, .. } => worker.doing = format!("retrying after {cause}"),
            Event::Call { call } => worker.doing = call,
            Event::Result { tool, call, tokens, cut } => {
                let (at, since) = (self.curve.len(), worker.requests);
                worker.results.push(Inserted { tool, call, tokens, cut, at, since, until: None });
                worker.doing.clear();
            }
            Event::Notice { text, warned } => {
                worker.warned |= warned;
                self.notices.push((self.curve.len(), worker.name.clone(), text));
            }
            Event::Folded { results, freed } => {
                let text = format!("{} old results were folded, which freed {freed} tokens.", results.len());
                self.notices.push((self.curve.len(), worker.name.clone(), text));
                for at in results {
                    if let Some(result) = worker.results.get_mut(at) {
                        result.until = Some(worker.requests);
                    }
                }
            }
            Event::Check { command, exit_code, passed } => {
                let verdict = if passed { "passed" } else { "failed" };
                let text = format!("The check `{command}` {verdict} with exit code {exit_code}.");
                self.notices.push((self.curve.len(), worker.name.clone(), text));
            }
            Event::Accounts { problem } => {
                let text = problem.unwrap_or_else(|| "The accounts are back.".to_owned());
                self.notices.push((self.curve.len(), worker.name.clone(), text));
            }
            Event::Ended { status, reason, report } => {
                (worker.status, worker.reason, worker.report) = (Some(status), reason, report);
            }
        }
    }

    /// The workers, each before its children.
    pub fn workers(&self) -> impl Iterator<Item = &WorkerSummary> {
        self.workers.values()
    }

    /// The worker of this name.
    pub fn worker(&self, name: &str) -> Option<&WorkerSummary> {
        self.workers.get(&place_of(name))
    }

    /// What the tree has spent.
    pub fn spent(&self) -> Tokens {
        self.curve.last().copied().unwrap_or_default().0
    }

    pub(super) fn budget(&self) -> Option<Amount> {
        self.standing.as_ref().map_or_else(|| self.workers().next()?.budget, |standing| standing.budget)
    }

    /// The run in one sentence.
    pub fn headline(&self) -> String {
        if let Some(standing) = &self.standing {
            return standing.headline(self.workers.len(), self.curve.len());
        }
        let status = self.workers().next().and_then(|first| first.status).map_or("unfinished", Status::name);
        let estimated = self.workers().any(|worker| worker.estimated);
        format!(
            "{status}: {}{} in {} requests to {}, {:.1} s",
            self.workers().next().map_or("nothing".to_owned(), WorkerSummary::spend),
            if estimated { " (in part estimated)" } else { "" },
            self.curve.len(),
            one_line(&self.model, 60),
            self.ms as f64 / 1000.0,
        )
    }

    pub(super) fn results(&self) -> impl Iterator<Item = (&WorkerSummary, &Inserted)> {
        self.workers().flat_map(|worker| worker.results.iter().map(move |result| (worker, result)))
    }

    /// The spend by worker, by tool and by result. Empty tables are left out.
    pub fn tables(&self) -> Vec<Table> {
        let mut tables = vec![self.by_worker(), self.by_tool(), self.costliest()];
        tables.retain(|table| !table.rows.is_empty());
        tables
    }

    fn by_worker(&self) -> Table {
        let mut columns = vec!["worker", "status", "#requests", "#input", "#cached", "#output", "#spent"];
        columns.extend(self.workers().any(|worker| worker.cost.is_some()).then_some("#cost"));
        let is_priced = columns.contains(&"#cost");
        columns.extend(["#budget", "task"]);
        let rows = self.workers().map(|worker| {
            let status = worker.status.map_or("unfinished", Status::name);
            let WorkerSummary { name, requests, input, cached, output, spent, task, .. } = worker;
            let cost = is_priced.then(|| worker.cost.unwrap_or_default().to_string());
            let budget = worker.budget.map_or("none".to_owned(), Amount::figure);
            [
                row![name, status, requests, input, cached, output, spent],
                Vec::from_iter(cost),
                row![budget, one_line(task, 50)],
            ]
            .concat()
        });
        Table::new("Workers (spent includes descendants)", &columns, rows)
    }

    fn by_tool(&self) -> Table {
        let mut tools: BTreeMap<&str, (u64, u64, Tokens, Tokens)> = BTreeMap::new();
        for (worker, result) in self.results() {
            let (calls, cuts, shown, cost) = tools.entry(&result.tool).or_default();
            *calls += 1;
            *cuts += u64::from(result.cut.is_some());
            *shown += result.tokens;
            *cost += worker.cost(result);
        }
        let mut tools = Vec::from_iter(tools);
        tools.sort_by_key(|(_, (.., cost))| Reverse(*cost));
        let rows =
            tools.into_iter().map(|(tool, (calls, cuts, shown, cost))| row![tool, calls, cuts, shown, cost]);
        Table::new(
            "Tools (cost is our count of a result, times the requests that sent it)",
            &["tool", "#calls", "#cut", "#shown", "#cost"],
            rows,
        )
    }

    fn costliest(&self) -> Table {
        let mut results = Vec::from_iter(self.results());
        results.sort_by_key(|(worker, result)| Reverse(worker.cost(result)));
        let rows = results.into_iter().take(COSTLIEST).map(|(worker, result)| {
            row![worker.name, result.tokens, worker.times_sent(result), worker.cost(result), result.call]
        });
        Table::new("Costliest results", &["worker", "#shown", "#times sent", "#cost", "call"], rows)
    }

    pub(super) fn cuts(&self) -> Table {
        let mut results = Vec::from_iter(self.results());
        results.sort_by_key(|(_, result)| result.at);
        let rows = results.into_iter().filter_map(|(worker, result)| {
            let cut = result.cut.as_ref()?;
            let total = cut.total_bytes.map(|bytes| Grouped(bytes.0).to_string()).unwrap_or_default();
            Some(row![result.at, worker.name, total, result.tokens, cut.ids.join(" "), result.call])
        });
        Table::new("Cuts", &["#request", "worker", "#bytes in all", "#tokens shown", "recall", "call"], rows)
    }

    pub(super) fn notices(&self) -> Table {
        let rows = self.notices.iter().map(|(at, worker, text)| row![at, worker, text]);
        Table::new("Warnings, hints, folds and checks", &["#request", "worker", "text"], rows)
    }
}
