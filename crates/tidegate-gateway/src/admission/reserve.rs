//! Paying for a request before it is sent. The pacing is the ledger's and the pool's: this only tells them what they face.

use std::time::Duration;

use tidegate::{Amount, Ledger, Limits, Spend, Tokenizer, Tokens, Usage};
use tidegate_accounts::{Next, Pool};
use tidegate_protocols::request::{Request, Stored};

use super::agents::{Agent, Flight, seat};
use super::books::Page;
use super::naming::Names;
use super::results::{Bid, Grant, Offer};
use super::survey::Survey;
use crate::Event;
use crate::refusal::Refusal;

/// No model writes more in one reply. A request without a bound stays without one while this can be paid for.
const LONGEST_REPLY: Tokens = Tokens(128_000);
/// An agent's plan pays for a reply five times: once as output, and in four more requests. In tokens, a plan for this
/// reply therefore covers the longest.
const PLANNED_REPLY: Tokens = Tokens(32_000);
/// A request that is no agent's holds no more than a quarter of what is free for its reply, unless that is a short one.
/// A title must not take what the first agent is about to need.
const REPLY_PARTS: u64 = 4;
const SHORT_REPLY: Tokens = Tokens(4096);
/// Claude and Gemini may count this much more than we do, in hundredths.
const MOST_UNDERCOUNT: u64 = 65;
const SHORTEST_REPORT: Tokens = Tokens(256);
/// The latest results, and openings, by which an agent is known after a compaction.
const MARKS: usize = 4;

/// A request that has been read.
pub(super) struct Ask<'r, 'a> {
    pub request: &'r Request<'a>,
    pub survey: &'r Survey,
    pub names: &'r Names,
    pub offers: &'r [Offer<'a>],
    /// Its input by our count, without the new results.
    pub counted: Tokens,
    /// The part of that which is tools and instructions.
    pub preamble: Tokens,
    /// It is a turn of its agent's, and no title or compaction.
    pub is_turn: bool,
    pub task: String,
}

/// Permission to send a request.
#[derive(Default)]
pub(super) struct Permit {
    pub serial: u64,
    /// Nothing if the run pays for it directly.
    pub agent: Option<String>,
    /// One for each offer.
    pub grants: Vec<Grant>,
    /// The estimate of its input.
    pub input: Tokens,
    /// The history that the provider keeps, by our count.
    pub carried: Tokens,
    /// The longest that its replies can be.
    pub most: Tokens,
    /// The bound on them to put in the request, where its own will not do.
    pub bound: Option<Tokens>,
    /// The message that asks for the report, if this is the agent's last request.
    pub report: Option<&'static str>,
}

pub(super) fn request(page: &mut Page, ask: &Ask) -> Result<Permit, Refusal> {
    page.agents.serial += 1;
    let billed = page.agents.all.get(&ask.names.agent).and_then(|agent| agent.billed);
    let carried = match (&ask.request.stored, billed) {
        (Some(Stored::Conversation(_)), Some(billed)) => billed.counted + billed.output - billed.hidden,
        _ => ask.names.carried.unwrap_or_default(),
    };
    // Tools and instructions that are sent again take the place of those in it.
    let carried = carried - ask.preamble;
    let permit = Permit { serial: page.agents.serial, carried, ..Permit::default() };
    if ask.is_turn { turn(page, ask, permit) } else { aside(page, ask, permit) }
}

/// For a body that was not understood, and so cannot be given a bound.
pub(super) fn unread(page: &mut Page, input: Tokens) -> Result<Permit, Refusal> {
    page.agents.serial += 1;
    let (serial, limits) = (page.agents.serial, page.gateway.limits());
    let most = page.run.pool.open_request(
        &seat(serial),
        limits,
        input,
        limits.max_reply_tokens,
        limits.lease_time,
    )?;
    Ok(Permit { serial, input, most, ..Permit::default() })
}

impl Ask<'_, '_> {
    /// The request's own bound, on all its replies together.
    fn asked(&self) -> Option<Tokens> {
        self.request
            .max_reply
            .map(|each| Tokens(each.0.saturating_mul(self.request.replies).min(u32::MAX.into())))
    }

    /// The bids of its new results, and the limits for a ledger that is to judge them. The pool gives that its budget.
    fn bids(&self, limits: &Limits) -> (Vec<Bid>, Limits) {
        let (bids, max_turn_tokens) = Bid::all(self.offers, limits.max_turn_tokens);
        let max_reply_tokens = self.asked().unwrap_or(limits.max_reply_tokens).max(Ledger::MIN_REPLY);
        let (budget, budget_usd, context_window) = Default::default();
        (
            bids,
            Limits {
                budget,
                budget_usd,
                context_window,
                max_turn_tokens,
                max_reply_tokens,
                ..limits.clone()
            },
        )
    }

    /// How much more than `ours` the provider may count.
    fn doubt(&self, ours: Tokens, limits: &Limits) -> Tokens {
        let counts_apart = matches!(limits.tokenizer, Tokenizer::O200k)
            && !matches!(self.request.api.tokenizer(), Tokenizer::O200k);
        Tokens(if counts_apart { ours.0 * MOST_UNDERCOUNT / 100 } else { 0 })
    }
}

/// A title, a compaction or any other request without tools.
fn aside(page: &mut Page, ask: &Ask, mut permit: Permit) -> Result<Permit, Refusal> {
    let (limits, pool) = (page.gateway.limits(), &mut page.run.pool);
    let (bids, own_limits) = ask.bids(limits);
    if !bids.is_empty() {
        permit.grants = Ledger::new(&own_limits, "")?.admit(bids);
    }
    let counted = ask.counted + permit.carried + permit.grants.iter().map(Grant::tokens).sum();
    let agent = page.agents.all.get(&ask.names.agent).filter(|_| !ask.request.turns.is_empty());
    permit.input = match (agent.and_then(|agent| agent.billed), page.agents.billed) {
        (Some(own), _) => own.next_input(counted),
        (None, Some(other)) => other.scaled(counted),
        (None, None) => counted + ask.doubt(counted, limits),
    };
    if let Some(ledger) = agent.filter(|agent| agent.has_reported).and_then(|agent| agent.ledger.as_ref()) {
        return Err(spent(ledger, pool, permit.input, true));
    }
    let (name, is_limited) = (seat(permit.serial), pool.budget().is_some());
    let mut hold = |reply| pool.open_request(&name, limits, permit.input, reply, limits.lease_time);
    let affordable = hold(ask.asked().filter(|asked| *asked <= SHORT_REPLY).unwrap_or(Tokens(u64::MAX)))?;
    let modest = if is_limited { Tokens(affordable.0 / REPLY_PARTS).max(SHORT_REPLY) } else { affordable };
    let longest = Tokens(LONGEST_REPLY.0.saturating_mul(ask.request.replies));
    let wanted = ask.asked().unwrap_or(if longest <= modest { longest } else { limits.max_reply_tokens });
    permit.most = hold(wanted.min(modest))?;
    permit.bound = (permit.most < ask.asked().unwrap_or(longest)).then_some(permit.most);
    Ok(permit)
}

fn turn(page: &mut Page, ask: &Ask, mut permit: Permit) -> Result<Permit, Refusal> {
    let (name, gateway) = (&ask.names.agent, page.gateway);
    if page.agents.main.is_none() && !ask.request.tools.is_empty() {
        page.agents.main = Some(name.clone());
    }
    let mut agent = page.agents.all.remove(name).unwrap_or_else(|| {
        page.log(Some(name), Event::Agent { main: page.agents.is_main(name), task: ask.task.clone() });
        Agent::default()
    });
    let (pool, lease) = (&mut page.run.pool, gateway.limits().lease_time);
    let (bids, limits) = ask.bids(gateway.limits());
    let mut ledger = agent.ledger.take().map_or_else(|| Ledger::new(&limits, ""), Ok)?;
    ledger.keep_limits(&limits);
    overtake(pool, name, &mut agent, &ledger, &limits);

    // A request that was granted its results and ended before it had cut them is granted the same again.
    let granted: Option<Vec<_>> =
        ask.offers.iter().map(|offer| agent.grants.get(&offer.key).cloned()).collect();
    let counted = ask.counted + permit.carried + granted.iter().flatten().map(Grant::tokens).sum();
    let first_input = || page.agents.billed.map_or(counted, |other| other.scaled(counted));
    ledger.set_history(counted, agent.billed.map_or_else(first_input, |own| own.next_input(counted)));
    let terms = page.agents.terms(name, &agent, gateway);
    if agent.turns == 0 && !agent.is_working {
        pool.join(&terms, &mut ledger, lease)?;
    }
    pool.draw(&terms, &mut ledger)?;
    if agent.has_reported {
        return Err(spent(&ledger, pool, ledger.context(), true));
    }
    permit.grants = granted.unwrap_or_else(|| ledger.admit(bids));

    let unbounded =
        ask.asked().is_none().then(|| reserve_unbounded(&mut ledger, &limits, ask.request.replies)).flatten();
    let is_unbounded = unbounded.is_some();
    let Some(turn) = unbounded.or_else(|| ledger.reserve()) else {
        return Err(spent(&ledger, pool, ledger.context(), false));
    };
    pool.hold(&terms, &ledger, Next::Request(&turn), lease);

    (permit.input, permit.report, permit.most) = (turn.input(), turn.report_prompt(), turn.max_reply());
    if permit.report.is_some() && permit.most < limits.max_reply_tokens {
        // The report's bound takes all that is left, so nothing else would make up for a miscount.
        let unbilled = turn.input() - agent.billed.map_or(Tokens(0), |billed| billed.input + billed.output);
        permit.most = (permit.most - ask.doubt(unbilled, &limits)).max(SHORTEST_REPORT);
    }
    permit.bound =
        Some(permit.most).filter(|most| !is_unbounded && ask.asked().is_none_or(|asked| *most < asked));
    permit.most =
        if is_unbounded { LONGEST_REPLY } else { permit.most.min(ask.asked().unwrap_or(permit.most)) };
    permit.agent = Some(name.clone());

    agent.flight = Some(Flight { serial: permit.serial, turn, most: permit.most });
    (agent.ledger, agent.latest, agent.is_working) = (Some(ledger), permit.serial, true);
    agent.grants = ask.offers.iter().map(|offer| offer.key).zip(permit.grants.iter().cloned()).collect();
    agent.marks = ask.survey.results.iter().rev().take(MARKS).map(|result| *result as u64).collect();
    agent.instructions = ask.names.instructions;
    if !agent.tasks.contains(&ask.names.task) {
        agent.tasks.insert(0, ask.names.task);
        agent.tasks.truncate(MARKS);
    }
    page.agents.all.insert(name.clone(), agent);
    Ok(permit)
}

/// A turn that needs no bound on its reply, if the longest can be paid for.
fn reserve_unbounded(ledger: &mut Ledger, limits: &Limits, replies: u64) -> Option<tidegate::Reservation> {
    let each = match ledger.allowed() {
        None => return ledger.reserve(),
        Some(Amount::Tokens(_)) if !ledger.warned() => PLANNED_REPLY,
        Some(_) => LONGEST_REPLY,
    };
    let (mut trial, max_reply_tokens) = (ledger.clone(), Tokens(each.0.saturating_mul(replies)));
    trial.keep_limits(&Limits { max_reply_tokens, ..limits.clone() });
    let turn = trial
        .reserve()
        .filter(|turn| turn.max_reply() == max_reply_tokens && turn.report_prompt().is_none())?;
    *ledger = trial;
    Some(turn)
}

/// Makes way for an agent's next request while one is in flight: its client has given up on a replica that died, or it sends
/// several at once. The earlier one gets a seat of its own, with what it may still cost.
fn overtake(pool: &mut Pool, name: &str, agent: &mut Agent, ledger: &Ledger, limits: &Limits) {
    let Some(Flight { serial, turn, most }) = agent.flight.take() else { return };
    let lease = if pool.members().any(|member| member == name) { limits.lease_time } else { Duration::ZERO };
    pool.leave(name, ledger);
    let mut hold = |input, reply| pool.open_request(&seat(serial), limits, input, reply, lease);
    // Without a seat it could not be charged, so it gets one even where nothing is left to hold.
    let _ = hold(turn.input(), most).or_else(|_| hold(Tokens(0), Tokens(0)));
    let worst = Usage::new(turn.input().0, most.0);
    let usd = limits.price.map(|price| price.of(worst)).unwrap_or_default();
    agent.overtaken.insert(serial, Spend { tokens: worst.input + worst.output, usd });
}

fn spent(ledger: &Ledger, pool: &Pool, input: Tokens, reported: bool) -> Refusal {
    match ledger.remaining().zip(ledger.allowed()).or(pool.remaining().zip(pool.budget())) {
        Some((left, budget)) => Refusal::Spent { left, budget, input, reported },
        None => Refusal::Fault,
    }
}
