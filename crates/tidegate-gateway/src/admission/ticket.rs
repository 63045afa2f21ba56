//! A request between its reservation and its charge.

use tidegate::{Spend, Tokens, Usage};
use tidegate_accounts::{AccountsError, Next};
use tidegate_protocols::Tallied;

use super::agents::{Agent, Billed, seat};
use super::books::{Books, Page};
use super::handback::Handback;
use super::memory::key_of_prompt;
use super::naming::{Credentials, Link};
use super::reserve::Permit;
use crate::refusal::Refusal;
use crate::{Ending, Event, Exchange, Gateway};

/// In a smaller request the provider's own additions outweigh the difference between its tokenizer and ours.
const TELLING_REQUEST: Tokens = Tokens(1000);
/// The characters of a reply by which it is known again as a summary. A shorter reply is a title or the like.
const PHRASE: usize = 48;
const SUMMARIES: usize = 4;

/// What became of a request.
pub(crate) enum Outcome {
    /// It was not sent, or was answered with an error.
    Unbilled,
    /// It was sent, and given up before a reply began.
    Unanswered,
    Replied(Box<Tallied>),
}

/// A reservation, and what is to be recorded when it is settled. It holds nothing of the request's body.
pub(crate) struct Ticket {
    are_books_kept: bool,
    run: String,
    serial: u64,
    agent: Option<String>,
    /// The estimate of its input, and our own count.
    input: Tokens,
    counted: Tokens,
    /// The longest that its reply can be.
    most: Tokens,
    exchange: Exchange,
    /// The message that asks for the report, and its place in the conversation.
    pub(super) prompt: Option<(&'static str, u128)>,
    /// Set if the host will drop that report.
    pub(super) handback: Option<Handback>,
    /// Set if a later request may go on from its reply.
    pub(super) link: Option<Link>,
    pub(super) credentials: Credentials,
}

impl Ticket {
    pub(super) fn new(books: Books, run: String, permit: &Permit, exchange: Exchange) -> Self {
        let Permit { serial, input, carried, most, .. } = *permit;
        let (prompt, handback, link, credentials) = Default::default();
        let (agent, counted) = (permit.agent.clone(), exchange.shares.total() + carried);
        Self {
            are_books_kept: books.are_kept,
            run,
            serial,
            agent,
            input,
            counted,
            most,
            exchange,
            prompt,
            handback,
            link,
            credentials,
        }
    }

    /// Returns whether it was stored.
    fn update(&self, gateway: &Gateway, work: impl FnOnce(&mut Page) -> Result<(), Refusal>) -> bool {
        let books = if self.are_books_kept { Books::open(gateway) } else { Ok(Books::unkept(gateway)) };
        let stored = books.and_then(|books| books.update(&self.run, &[], work));
        let failed = |error: &Refusal| {
            tracing::warn!(%error, "cannot update the account of a request");
            gateway.metrics.accounts_failed();
        };
        stored.inspect_err(failed).is_ok()
    }

    fn is_latest(&self, agent: &Agent) -> bool {
        agent.flight.as_ref().is_some_and(|flight| flight.serial == self.serial)
    }

    /// Extends its lease.
    pub fn renew(&self, gateway: &Gateway) {
        self.update(gateway, |page| {
            let is_latest =
                |name: &String| page.agents.all.get(name).is_some_and(|agent| self.is_latest(agent));
            let seat = self.agent.clone().filter(is_latest).unwrap_or_else(|| seat(self.serial));
            page.run.pool.renew(&seat, gateway.limits().lease_time);
            Ok(())
        });
    }

    /// Charges it, and returns whether that was stored. A second call charges nothing.
    pub fn settle(&self, gateway: &Gateway, outcome: &Outcome) -> bool {
        let mut exchange = self.exchange.clone();
        (exchange.usage, exchange.estimated, exchange.ending) = self.bill(outcome);
        let reply = if let Outcome::Replied(tallied) = outcome { Some(&**tallied) } else { None };
        let is_answered = matches!(exchange.ending, Ending::Calls | Ending::Text);
        let billed = reply.filter(|_| is_answered).map(|tallied| {
            let Usage { input, output, .. } = exchange.usage;
            let billed = Billed { counted: self.counted, input, output, hidden: Tokens(0) };
            Billed { hidden: output - billed.scaled(tallied.written), ..billed }
        });
        self.update(gateway, |page| {
            let agent = self.agent.as_ref().and_then(|name| page.agents.all.remove_entry(name));
            let charge = match agent {
                Some((name, mut agent)) => {
                    let charge = self.charge_agent(page, &name, &mut agent, &exchange, billed)?;
                    page.agents.all.insert(name, agent);
                    page.agents.shrink();
                    charge
                }
                None => page.run.pool.close_request(&seat(self.serial), gateway.limits(), exchange.usage),
            };
            (exchange.charged, exchange.cost_usd) =
                (charge.tokens, gateway.limits().price.map(|_| charge.usd));
            let is_telling = |billed: &Billed| billed.counted >= TELLING_REQUEST && !exchange.estimated;
            page.agents.billed = billed.filter(is_telling).or(page.agents.billed);
            reply.filter(|_| is_answered).map(|tallied| self.remember(page, tallied)).transpose()?;
            page.log(self.agent.as_deref(), Event::Request(Box::new(exchange)));
            Ok(())
        })
    }

    /// What to charge, whether that is our estimate, and how the request ended.
    fn bill(&self, outcome: &Outcome) -> (Usage, bool, Ending) {
        let tallied = match outcome {
            Outcome::Replied(tallied)
                if !tallied.failed || tallied.usage.is_some() || tallied.written > Tokens(0) =>
            {
                tallied
            }
            Outcome::Unanswered => return (Usage::new(self.input.0, 0), true, Ending::Interrupted),
            _ => return (Usage::default(), false, Ending::Failed),
        };
        let ours = if tallied.is_deferred { self.most } else { tallied.written.min(self.most) };
        let ending = match tallied.is_complete {
            true if tallied.is_answer() && !tallied.is_deferred => Ending::Text,
            true => Ending::Calls,
            false => Ending::Interrupted,
        };
        match tallied.usage {
            Some(usage) if tallied.is_complete => (usage, false, ending),
            // A stream names its input at the start, and its output only at the end.
            Some(usage) => (Usage { output: usage.output.max(ours), ..usage }, true, ending),
            None => (Usage::new(self.input.0.max(1), ours.0), true, ending),
        }
    }

    fn charge_agent(
        &self,
        page: &mut Page,
        name: &str,
        agent: &mut Agent,
        exchange: &Exchange,
        billed: Option<Billed>,
    ) -> Result<Spend, Refusal> {
        let (gateway, pool, usage) = (page.gateway, &mut page.run.pool, exchange.usage);
        let terms = page.agents.terms(name, agent, gateway);
        let is_latest = self.is_latest(agent);
        if billed.is_some() && (is_latest || agent.overtaken.contains_key(&self.serial)) {
            (agent.turns, agent.billed) = (agent.turns + 1, billed);
            agent.has_reported |= exchange.report;
        }
        let Some((flight, ledger)) = agent.flight.take_if(|_| is_latest).zip(agent.ledger.as_mut()) else {
            let charge = pool.close_request(&seat(self.serial), gateway.limits(), usage);
            if agent.overtaken.remove(&self.serial).is_some() {
                agent.unbooked = agent.unbooked + charge;
            }
            return Ok(charge);
        };
        pool.draw(&terms, ledger)?;
        let (before, cost_before) = (ledger.spent(), ledger.cost().unwrap_or_default());
        ledger.set_history(self.counted, self.input);
        match exchange.ending {
            Ending::Calls | Ending::Text => drop(ledger.settle(flight.turn, Some(usage), "")),
            Ending::Interrupted => drop(ledger.break_off(flight.turn, usage)),
            Ending::Failed => ledger.release(flight.turn),
        }
        let never_began = agent.turns == 0 && agent.overtaken.is_empty();
        agent.is_working = exchange.ending != Ending::Text && !agent.has_reported && !never_began;
        match agent.is_working {
            true => drop(pool.hold(&terms, ledger, Next::Idle, page.agents.idle_lease(name, gateway))),
            false => pool.leave(name, ledger),
        }
        page.agents.main.take_if(|main| main == name && never_began && exchange.ending == Ending::Failed);
        Ok(Spend { tokens: ledger.spent() - before, usd: ledger.cost().unwrap_or_default() - cost_before })
    }

    /// Keeps what later requests will need of a reply.
    fn remember(&self, page: &mut Page, tallied: &Tallied) -> Result<(), AccountsError> {
        let text = tallied.reply.as_ref().map_or("", |reply| &reply.text);
        if let Some((prompt, anchor)) = self.prompt {
            page.run.remember(key_of_prompt(anchor, text), prompt);
        }
        if let Some(handback) = &self.handback {
            handback.keep(page, &self.run, text, &self.credentials)?;
        }
        if let Some((mut link, id)) = self.link.clone().zip(tallied.id.as_ref()) {
            link.carried = self.counted + tallied.written;
            page.run.remember(Link::key(id), serde_json::to_vec(&link)?);
        }
        let longest = text.lines().map(str::trim).max_by_key(|line| line.len()).unwrap_or_default();
        let phrase: String = longest.chars().take(PHRASE).collect();
        if self.agent.is_none() && phrase.len() >= PHRASE && !self.credentials.are_in(longest) {
            page.agents.summaries.insert(0, phrase);
            page.agents.summaries.truncate(SUMMARIES);
        }
        Ok(())
    }
}
