//! Where the tokens of a run went, summed from its events.

use std::collections::HashMap;

use tidegate::{Amount, Bytes, Dollars, Tokens, Usage};
use tidegate_accounts::{Accounts, AccountsError};

use crate::events::VERSION;
use crate::{Change, Ending, Event, Exchange, Record, Shares};

/// The events that are read at once.
const PAGE: usize = 1000;

/// A run so far.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The run's budget when it began.
    pub budget: Option<Amount>,
    /// That of each agent but the main one.
    pub child_budget: Option<Amount>,
    /// In the order of their first events.
    pub agents: Vec<AgentSummary>,
    /// The run's spend after each request that was answered.
    pub curve: Vec<(Tokens, Dollars)>,
    /// What the billed input was made of: each request's parts by our count, scaled to its bill.
    pub input: Shares,
    /// The billed input of requests that were not understood.
    pub unread: Tokens,
    /// In the order in which they entered a history.
    pub results: Vec<SentResult>,
    /// In the order of their requests.
    pub cache_losses: Vec<CacheLoss>,
    /// Warnings, lowered bounds, requests for a report and refusals.
    pub notices: Vec<Notice>,
    places: HashMap<Option<String>, usize>,
}

/// One agent of a [`Summary`], or all the requests that were no agent's.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct AgentSummary {
    /// `main`, `sub-1` and so on, or `none`.
    pub name: String,
    /// The start of its task.
    pub task: String,
    /// Its requests that were answered.
    pub requests: u64,
    /// What they were billed.
    pub usage: Usage,
    /// What counted against a budget in tokens.
    pub charged: Tokens,
    /// What it cost, if a price is known.
    pub cost: Option<Dollars>,
    /// Some of the figures are ours, since the provider gave none.
    pub estimated: bool,
    /// How it stands.
    pub status: Status,
    /// The model and the cached input of its latest request.
    latest: Option<(String, Tokens)>,
    /// Its results that are still being sent: their keys, and their places in [`Summary::results`].
    sending: HashMap<u32, usize>,
    /// A change that a failed request was the first to have.
    change: Option<Change>,
}

/// How an agent stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// Its latest reply called tools, or broke off.
    #[default]
    Unfinished,
    /// It answered with text of its own accord.
    Answered,
    /// It was asked for its report, and gave it.
    Reported,
    /// It got status 402 without having reported.
    Refused,
}

/// A result in an agent's history.
#[derive(Debug)]
#[non_exhaustive]
pub struct SentResult {
    /// Its agent's place in [`Summary::agents`].
    pub agent: usize,
    /// The requests that the run had made by then.
    pub at: usize,
    /// The tool.
    pub tool: String,
    /// The start of the call's arguments.
    pub call: String,
    /// The size of the tool's text.
    pub produced: Bytes,
    /// Its size in the history, by our count.
    pub tokens: Tokens,
    /// Whether the gateway cut it.
    pub cut: bool,
    /// Where it was saved.
    pub id: Option<String>,
    /// The answered requests that held it.
    pub times_sent: u64,
    /// Its part of their billed input, which is divided by our count.
    pub billed: Tokens,
}

/// A request for which the provider's cache did not hold all that the agent had sent before.
#[derive(Debug)]
#[non_exhaustive]
pub struct CacheLoss {
    /// Its agent's place in [`Summary::agents`].
    pub agent: usize,
    /// The request's number in the run, from 1.
    pub request: usize,
    /// The input that was lost: by our count after a change, else by the provider's.
    pub tokens: Tokens,
    /// Why.
    pub cause: Cause,
}

/// Why a cache was lost.
#[derive(Debug)]
#[non_exhaustive]
pub enum Cause {
    /// The client changed what it had sent.
    Change(Change),
    /// The client went on with this other model.
    Model(String),
    /// Nothing changed, and the provider read less than half as much from its cache as before.
    Expiry,
}

/// Something that an agent was told of its budget.
#[derive(Debug)]
#[non_exhaustive]
pub struct Notice {
    /// Its place in [`Summary::agents`].
    pub agent: usize,
    /// The requests that the run had made by then.
    pub at: usize,
    /// What it was.
    pub text: String,
}

impl Summary {
    /// Reads the gateway's run of this name, if there is one.
    pub fn read(accounts: &dyn Accounts, run: &str) -> Result<Option<Self>, AccountsError> {
        let mut summary = None::<Self>;
        for skip in (0..).step_by(PAGE) {
            let lines = accounts.events(run, skip, PAGE)?;
            // The accounts add events of their own.
            for record in lines.iter().filter_map(|line| serde_json::from_str::<Record>(line).ok()) {
                match record.event {
                    Event::Gateway { version, .. } if version > VERSION => {
                        return Err(AccountsError::Newer(version));
                    }
                    Event::Gateway { budget, child_budget, .. } => {
                        summary = Some(Self { budget, child_budget, ..Self::default() });
                    }
                    event => summary.iter_mut().for_each(|summary| summary.add(record.agent.clone(), &event)),
                }
            }
            if lines.len() < PAGE {
                break;
            }
        }
        Ok(summary)
    }

    fn place_of(&mut self, agent: Option<String>, is_main: bool) -> usize {
        let name = match &agent {
            None => "none".to_owned(),
            Some(_) if is_main => "main".to_owned(),
            Some(_) if self.places.contains_key(&agent) => String::new(),
            Some(_) => format!(
                "sub-{}",
                1 + self.agents.iter().filter(|other| other.name.starts_with("sub")).count()
            ),
        };
        *self.places.entry(agent).or_insert_with(|| {
            self.agents.push(AgentSummary { name, ..AgentSummary::default() });
            self.agents.len() - 1
        })
    }

    fn add(&mut self, agent: Option<String>, event: &Event) {
        let is_agent = agent.is_some();
        let (agent, at) =
            (self.place_of(agent, matches!(event, Event::Agent { main: true, .. })), self.curve.len());
        match event.clone() {
            Event::Gateway { .. } => (),
            Event::Agent { task, .. } => self.agents[agent].task = task,
            Event::Result { key, tool, call, produced, tokens, cut, id, warning, other_notes } => {
                self.agents[agent].sending.insert(key, self.results.len());
                self.results.push(SentResult {
                    agent,
                    at,
                    tool,
                    call,
                    produced,
                    tokens,
                    cut,
                    id,
                    times_sent: 0,
                    billed: Tokens(0),
                });
                self.notices.extend(warning.into_iter().chain(other_notes).map(|text| Notice {
                    agent,
                    at,
                    text,
                }));
            }
            Event::Request(exchange) => self.add_request(agent, is_agent, *exchange),
            Event::Refused { reason } => {
                if self.agents[agent].status != Status::Reported {
                    self.agents[agent].status = Status::Refused;
                }
                self.notices.push(Notice { agent, at, text: format!("Refused: {reason}") });
            }
        }
    }

    fn add_request(&mut self, place: usize, is_agent: bool, exchange: Exchange) {
        let (agent, usage) = (&mut self.agents[place], exchange.usage);
        exchange
            .change
            .iter()
            .flat_map(|change| &change.dropped)
            .for_each(|key| _ = agent.sending.remove(key));
        let change = exchange.change.or(agent.change.take());
        if exchange.ending == Ending::Failed {
            agent.change = change;
            return;
        }
        let (spent, cost) = self.curve.last().copied().unwrap_or_default();
        self.curve.push((spent + exchange.charged, cost + exchange.cost_usd.unwrap_or_default()));
        agent.requests += 1;
        agent.usage.input += usage.input;
        agent.usage.cached += usage.cached;
        agent.usage.output += usage.output;
        agent.charged += exchange.charged;
        agent.cost = agent.cost.into_iter().chain(exchange.cost_usd).reduce(|one, other| one + other);
        agent.estimated |= exchange.estimated;
        agent.status = match exchange.ending {
            Ending::Text if exchange.report => Status::Reported,
            Ending::Text => Status::Answered,
            _ => Status::Unfinished,
        };
        // Results that the provider keeps are billed, although the request does not hold them.
        let sending = agent.sending.values().map(|&result| self.results[result].tokens).sum();
        let shares = Shares { results: exchange.shares.results.max(sending), ..exchange.shares };
        for &result in agent.sending.values() {
            let result = &mut self.results[result];
            result.times_sent += 1;
            result.billed += part_of(usage.input, result.tokens, shares.total());
        }
        if exchange.report {
            let text = "It was asked for its report.".to_owned();
            self.notices.push(Notice { agent: place, at: self.curve.len() - 1, text });
        }

        // Requests that are no agent's have no history in common.
        if !is_agent {
            agent.sending.clear();
        } else {
            let loss = match (change, agent.latest.replace((exchange.model.clone(), usage.cached))) {
                (Some(change), _) => Some((change.tokens, Cause::Change(change))),
                (None, Some((_, before))) if exchange.estimated || usage.cached.0 >= before.0 / 2 => None,
                (None, Some((model, before))) => {
                    let cause =
                        if model == exchange.model { Cause::Expiry } else { Cause::Model(exchange.model) };
                    Some((before - usage.cached, cause))
                }
                (None, None) => None,
            };
            let request = self.curve.len();
            self.cache_losses.extend(loss.map(|(tokens, cause)| CacheLoss {
                agent: place,
                request,
                tokens,
                cause,
            }));
        }
        self.add_input(shares, usage.input);
    }

    fn add_input(&mut self, counted: Shares, billed: Tokens) {
        if counted.total() == Tokens(0) {
            self.unread += billed;
            return;
        }
        // Rounding the running sum makes the parts add up to the bill.
        let (mut sum, mut given, all) = (Tokens(0), Tokens(0), &mut self.input);
        for (total, part) in [
            (&mut all.instructions, counted.instructions),
            (&mut all.tools, counted.tools),
            (&mut all.user, counted.user),
            (&mut all.replies, counted.replies),
            (&mut all.results, counted.results),
        ] {
            sum += part;
            let up_to_here = part_of(billed, sum, counted.total());
            *total += up_to_here - std::mem::replace(&mut given, up_to_here);
        }
    }
}

/// What falls to `part` of `whole`, of a bill.
fn part_of(billed: Tokens, part: Tokens, whole: Tokens) -> Tokens {
    Tokens((u128::from(billed.0) * u128::from(part.0) / u128::from(whole.0.max(1))) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Part;

    fn result(key: u32) -> Event {
        let (tool, call, produced) = ("bash".to_owned(), String::new(), Bytes(400));
        Event::Result {
            key,
            tool,
            call,
            produced,
            tokens: Tokens(100),
            cut: false,
            id: None,
            warning: None,
            other_notes: Vec::new(),
        }
    }

    fn request(cached: u64, ending: Ending, dropped: Option<u32>) -> Event {
        let change = dropped.map(|key| Change {
            part: Part::Result,
            message: Some(2),
            text: String::new(),
            tokens: Tokens(50),
            dropped: vec![key],
        });
        let usage = Usage { cached: Tokens(cached), ..Usage::new(1000, 10) };
        let shares = Shares { tools: Tokens(100), results: Tokens(200), ..Shares::default() };
        Event::Request(Box::new(Exchange {
            usage,
            charged: Tokens(1010),
            shares,
            ending,
            change,
            ..Exchange::default()
        }))
    }

    #[test]
    fn a_result_costs_until_it_is_dropped_and_a_failed_request_nothing() {
        let mut summary = Summary::default();
        for event in [
            Event::Agent { main: true, task: String::new() },
            result(1),
            request(0, Ending::Calls, None),
            result(2),
            request(900, Ending::Calls, None),
            request(0, Ending::Failed, Some(1)),
            request(800, Ending::Calls, None),
            request(0, Ending::Text, None),
        ] {
            summary.add(Some("a".to_owned()), &event);
        }
        assert_eq!(Vec::from_iter(summary.results.iter().map(|result| result.billed.0)), [666, 999]);
        assert_eq!((summary.input.tools, summary.input.total()), (Tokens(1332), Tokens(4000)));
        assert!(matches!(
            summary.cache_losses[..],
            [
                CacheLoss { request: 3, cause: Cause::Change(_), .. },
                CacheLoss { request: 4, cause: Cause::Expiry, tokens: Tokens(800), .. }
            ]
        ));
        let main = &summary.agents[0];
        assert_eq!(
            (&*main.name, main.requests, main.charged, main.status),
            ("main", 4, Tokens(4040), Status::Answered)
        );
    }
}
