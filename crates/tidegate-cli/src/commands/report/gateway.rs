//! A gateway's run as tables and as a page.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tidegate::{Amount, Grouped, Limits, Tokens};
use tidegate_accounts::AccountsError;
use tidegate_agent::{Page, Table};
use tidegate_gateway::summary::{AgentSummary, Cause, SentResult, Status, Summary};
use tidegate_gateway::{Part, RUN_PREFIX};

use crate::commands::accounts::{RECENT, existing};

/// How many runs are shown when none is named.
const LISTED: usize = 10;
/// How many results the table of the costliest has.
const COSTLIEST: usize = 10;

macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

pub struct GatewayRun {
    name: String,
    summary: Summary,
    /// When it last changed, since 1970, unless it was asked for by its whole name.
    pub changed: Duration,
}

fn call_of(result: &SentResult) -> String {
    format!("{} {}", result.tool, result.call)
}

fn name_of(part: Part) -> &'static str {
    match part {
        Part::Instructions => "instructions",
        Part::Tools => "tool definitions",
        Part::Reply => "a reply",
        Part::Result => "a result",
        _ => "the user's text",
    }
}

impl GatewayRun {
    /// The latest runs, the latest first.
    pub fn recent(limits: &Limits) -> Result<Vec<Self>, AccountsError> {
        Self::latest(limits, LISTED, |_| true)
    }

    /// By its whole name, or else the latest to which a client gave this one.
    pub fn named(limits: &Limits, name: &str) -> Result<Option<Self>, AccountsError> {
        if !name.starts_with(RUN_PREFIX) {
            return Ok(Self::latest(limits, 1, |run| run.rsplit('/').next() == Some(name))?.pop());
        }
        let summary =
            existing(limits)?.map(|accounts| Summary::read(&*accounts, name)).transpose()?.flatten();
        Ok(summary.map(|summary| Self { name: name.to_owned(), summary, changed: Duration::ZERO }))
    }

    fn latest(
        limits: &Limits,
        most: usize,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Self>, AccountsError> {
        let Some(accounts) = existing(limits)? else { return Ok(Vec::new()) };
        let read = |(name, changed): (String, Duration)| {
            let summary = Summary::read(&*accounts, &name).transpose()?;
            Some(summary.map(|summary| Self { name, summary, changed }))
        };
        let runs = accounts.runs(RECENT)?.into_iter();
        runs.filter(|(name, _)| name.starts_with(RUN_PREFIX) && is_wanted(name))
            .filter_map(read)
            .take(most)
            .collect()
    }

    fn agent(&self, place: usize) -> &str {
        &self.summary.agents[place].name
    }

    fn is_priced(&self) -> bool {
        self.summary.agents.iter().any(|agent| agent.cost.is_some())
    }

    fn spend(&self) -> String {
        let (tokens, cost) = self.summary.curve.last().copied().unwrap_or_default();
        let in_money = if self.is_priced() { format!(" ({cost})") } else { String::new() };
        match self.summary.budget {
            Some(Amount::Usd(budget)) => format!("{cost} of {budget} ({tokens} tokens)"),
            Some(budget) => format!("{tokens} of {budget}{in_money}"),
            None => format!("{tokens} tokens{in_money}"),
        }
    }

    pub fn headline(&self) -> String {
        let is_estimated = self.summary.agents.iter().any(|agent| agent.estimated);
        let estimated = if is_estimated { " (in part estimated)" } else { "" };
        let requests = Grouped(self.summary.curve.len() as u64).of("request");
        format!("{}: {}{estimated} in {requests}", self.name, self.spend())
    }

    /// Those that have rows.
    pub fn tables(&self) -> Vec<Table> {
        let tables = [self.by_agent(), self.by_part(), self.by_tool(), self.costliest(), self.cache_losses()];
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }

    pub fn html(&self) -> String {
        let (run, mut page) = (&self.summary, Page::default());
        let caption = |agent, text: &str| format!("{}: {text}", self.agent(agent));
        let cuts = run.results.iter().filter(|result| result.cut);
        (page.headline, page.curve, page.budget) = (self.headline(), run.curve.clone(), run.budget);
        page.cuts = cuts.map(|result| (result.at, caption(result.agent, &call_of(result)))).collect();
        page.notices =
            run.notices.iter().map(|notice| (notice.at, caption(notice.agent, &notice.text))).collect();
        page.notices_are = "a warning, a limit, a request for a report or a refusal";
        page.tables = self.tables().into_iter().chain([self.notices(), self.cuts()]).collect();
        page.html()
    }

    fn by_agent(&self) -> Table {
        let mut columns = vec!["agent", "status", "#requests", "#input", "#cached", "#output", "#spent"];
        columns.extend(self.is_priced().then_some("#cost").into_iter().chain(["#budget", "task"]));
        let mut agents = Vec::from_iter(&self.summary.agents);
        agents.sort_by_key(|agent| (agent.name == "none", agent.name != "main"));
        let rows = agents.into_iter().map(|agent| {
            let AgentSummary { name, requests, usage, charged, .. } = agent;
            let (status, task) = match agent.status {
                _ if name == "none" => ("", "titles, compactions and other requests without tools"),
                Status::Answered => ("answered", &*agent.task),
                Status::Reported => ("reported", &*agent.task),
                Status::Refused => ("refused", &*agent.task),
                _ => ("unfinished", &*agent.task),
            };
            let own_budget = self.summary.child_budget.filter(|_| name.starts_with("sub"));
            let budget = own_budget.or(self.summary.budget).map_or("none".to_owned(), Amount::figure);
            let cost = self.is_priced().then(|| agent.cost.unwrap_or_default().to_string());
            let counts = row![name, status, requests, usage.input, usage.cached, usage.output, charged];
            [counts, Vec::from_iter(cost), row![budget, &task[..task.floor_char_boundary(60)]]].concat()
        });
        Table::new("Spend by agent", &columns, rows)
    }

    fn by_part(&self) -> Table {
        let Summary { input, unread, agents, .. } = &self.summary;
        let output: Tokens = agents.iter().map(|agent| agent.usage.output).sum();
        let all = input.total() + *unread + output;
        let parts = [
            ("instructions", input.instructions),
            ("tool definitions", input.tools),
            ("the user's text", input.user),
            ("results", input.results),
            ("replies, sent again", input.replies),
            ("replies, as output", output),
        ];
        let parts =
            parts.into_iter().chain(Some(("bodies not understood", *unread)).filter(|part| part.1.0 > 0));
        let rows = parts.filter(|_| all.0 > 0).map(|(part, tokens)| {
            row![part, tokens, format!("{:.1}%", tokens.0 as f64 * 100.0 / all.0 as f64)]
        });
        Table::new(
            "Share of the billed tokens (input is divided by our count)",
            &["part", "#tokens", "#share"],
            rows,
        )
    }

    fn by_tool(&self) -> Table {
        let mut tools = BTreeMap::<&str, Vec<&SentResult>>::new();
        self.summary.results.iter().for_each(|result| tools.entry(&result.tool).or_default().push(result));
        let cost = |results: &[&SentResult]| results.iter().map(|result| result.billed).sum::<Tokens>();
        let mut tools = Vec::from_iter(tools);
        tools.sort_by_cached_key(|(_, results)| Reverse(cost(results)));
        let rows = tools.into_iter().map(|(tool, results)| {
            let shown: Tokens = results.iter().map(|result| result.tokens).sum();
            row![
                tool,
                results.len(),
                results.iter().filter(|result| result.cut).count(),
                shown,
                cost(&results)
            ]
        });
        let title = "Tools (shown is by our count; billed is their part of the input, re-sending included)";
        Table::new(title, &["tool", "#calls", "#cut", "#shown", "#tokens billed"], rows)
    }

    fn costliest(&self) -> Table {
        let mut results = Vec::from_iter(&self.summary.results);
        results.sort_by_key(|result| Reverse(result.billed));
        let rows = results.into_iter().take(COSTLIEST).map(|result| {
            let SentResult { agent, tokens, times_sent, billed, at, id, .. } = result;
            row![
                self.agent(*agent),
                tokens,
                times_sent,
                billed,
                at,
                id.as_deref().unwrap_or_default(),
                call_of(result)
            ]
        });
        let columns =
            ["agent", "#shown", "#times sent", "#tokens billed", "#after request", "recall", "call"];
        Table::new("Costliest results", &columns, rows)
    }

    fn cache_losses(&self) -> Table {
        let rows = self.summary.cache_losses.iter().map(|loss| {
            let (what, text) = match &loss.cause {
                Cause::Change(change) => match change.message {
                    Some(at) => (format!("message {at}, {}", name_of(change.part)), &*change.text),
                    None => (name_of(change.part).to_owned(), &*change.text),
                },
                Cause::Model(model) => ("the model".to_owned(), &**model),
                _ => ("nothing: the cache had expired or missed".to_owned(), ""),
            };
            row![loss.request, self.agent(loss.agent), loss.tokens, what, text]
        });
        let columns = ["#request", "agent", "#tokens lost", "what changed", "it now starts"];
        Table::new("Losses of the prompt cache (messages are counted from 0)", &columns, rows)
    }

    fn notices(&self) -> Table {
        let rows =
            self.summary.notices.iter().map(|notice| row![notice.at, self.agent(notice.agent), notice.text]);
        Table::new("Warnings, limits, reports and refusals", &["#request", "agent", "text"], rows)
    }

    fn cuts(&self) -> Table {
        let rows = self.summary.results.iter().filter(|result| result.cut).map(|result| {
            let (bytes, id) = (Grouped(result.produced.0), result.id.as_deref().unwrap_or_default());
            row![result.at, self.agent(result.agent), bytes, result.tokens, id, call_of(result)]
        });
        Table::new("Cuts", &["#request", "agent", "#bytes in all", "#tokens shown", "recall", "call"], rows)
    }
}

/// A line for each of these runs.
pub fn overview(runs: &[GatewayRun]) -> Table {
    let rows = runs.iter().map(|run| {
        let task =
            run.summary.agents.iter().find(|agent| agent.name == "main").map_or("", |agent| &agent.task);
        row![run.name, run.summary.curve.len(), run.spend(), &task[..task.floor_char_boundary(60)]]
    });
    Table::new(
        "Earlier runs of the gateway, the latest first (see --run)",
        &["run", "#requests", "#spent", "task"],
        rows,
    )
}
