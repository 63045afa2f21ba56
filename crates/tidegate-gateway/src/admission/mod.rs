//! What becomes of a request for a reply, between its arrival and its sending. All of it may block.
//!
//! `survey` weighs it, `naming` finds its run and agent, and `memory` gives old results the text that they had. `reserve`
//! has the ledger size the new ones and pay for the request, `results` cuts them, and the `ticket` settles in the end.
//! A cut may wait for a store, so it is made between two transactions and never under the run's lock.

mod agents;
mod books;
mod frame;
mod handback;
mod memory;
mod naming;
mod reserve;
mod results;
mod survey;
mod ticket;

use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;
use reqwest::Url;
use tidegate::{Limits, Tokens};
use tidegate_accounts::Key;
use tidegate_protocols::Api;
use tidegate_protocols::request::{Body, Part, Request, Splices};

use crate::cache::Cache;
use crate::refusal::Refusal;
use crate::{Event, Exchange, Gateway, hosts};
use books::Books;
use handback::Handback;
use memory::{Memo, Memory};
pub(crate) use naming::RUN_HEADER;
use naming::{Credentials, Names};
use reserve::{Ask, Permit};
use results::Offer;
use survey::{Measure, Sent, Survey};
pub(crate) use ticket::{Outcome, Ticket};

/// A body that is not understood is taken to have a token for so many bytes.
const BYTES_A_TOKEN: u64 = 4;

/// What this process has worked out before. The accounts are the truth, and these only save time.
pub(crate) struct Caches {
    measures: Cache<u128, Measure>,
    memos: Cache<Key, Arc<Memo>>,
    /// For each turn of text, the request for a report that it answered, if any.
    prompts: Cache<Key, Option<Arc<str>>>,
    names: Cache<Key, Arc<str>>,
    sent: Cache<Key, Arc<Sent>>,
}

impl Caches {
    pub fn new(limits: &Limits) -> Self {
        // What is used must be read from the accounts now and then, or it would expire there.
        let lasts = limits.store_keep / 4;
        Self {
            measures: Cache::new(2 << 20, Duration::MAX),
            memos: Cache::new(8 << 20, lasts),
            prompts: Cache::new(1 << 20, lasts),
            names: Cache::new(1 << 20, lasts),
            sent: Cache::new(2 << 20, Duration::MAX),
        }
    }
}

/// Who asks, and whom.
pub(crate) struct Caller {
    pub api: Api,
    pub headers: HeaderMap,
    pub url: Url,
}

/// A request that may be sent.
pub(crate) struct Admitted {
    /// Nothing if it goes as it came.
    pub splices: Option<Splices>,
    /// It asks for usage that its client did not.
    pub hides_usage: bool,
    pub ticket: Ticket,
}

/// `may_wait` says that a refusal which may pass is not final, and so is not recorded.
pub(crate) fn admit(
    gateway: &Gateway,
    caller: &Caller,
    body: &[u8],
    may_wait: bool,
) -> Result<Admitted, Refusal> {
    let json = Body::parse(body).filter(|_| Api::of_path(caller.url.path()).is_some());
    let request = json.as_ref().and_then(|json| Request::read(caller.api, json));
    let credentials = Credentials::of(caller);
    let attempt = |books: Books| {
        let admission = Admission { books, caller, credentials: &credentials, may_wait };
        request.as_ref().map_or_else(|| admission.unread(body), |request| admission.read(request))
    };
    match Books::open(gateway).and_then(attempt) {
        Err(Refusal::Accounts(error)) => {
            tracing::warn!(%error, "the accounts cannot be used");
            gateway.metrics.accounts_failed();
            if gateway.has_budget() { Err(error.into()) } else { attempt(Books::unkept(gateway)) }
        }
        admitted => admitted,
    }
}

struct Admission<'a> {
    books: Books<'a>,
    caller: &'a Caller,
    credentials: &'a Credentials,
    may_wait: bool,
}

impl Admission<'_> {
    /// A body that we cannot understand cannot be bounded. It passes while the budget lasts.
    fn unread(&self, body: &[u8]) -> Result<Admitted, Refusal> {
        let run = naming::run_of_unread(self.books, self.caller, self.credentials)?;
        let input = Tokens(body.len() as u64 / BYTES_A_TOKEN);
        let permit = self.books.update(&run, &[], |page| reserve::unread(page, input));
        let permit = permit.inspect_err(|refusal| self.record(&run, None, refusal))?;
        Ok(Admitted {
            splices: None,
            hides_usage: false,
            ticket: Ticket::new(self.books, run, &permit, Exchange::default()),
        })
    }

    fn read(&self, request: &Request) -> Result<Admitted, Refusal> {
        let (gateway, headers) = (self.books.gateway, &self.caller.headers);
        let survey = Survey::of(request, gateway);
        let host = hosts::Host::of(headers, request, gateway.wrapped.as_ref());
        let names = Names::find(self.books, self.caller, self.credentials, request, &survey, host.is_some())?;
        let has_new_results = request.results.iter().any(|result| result.is_newest);
        // A call that is forced for the sake of its arguments gets no result, and no last turns should be held for it.
        let may_go_on = !request.tools.is_empty() && !request.forces_tool;
        let is_turn = (may_go_on || has_new_results) && !hosts::is_compaction(headers, request);

        let (memory, permit) = loop {
            let mut memory = Memory::recall(self.books, request, &survey, &names)?;
            let offers =
                Offer::all(self.books, &names.run, request, &survey, &memory, host, self.credentials)?;
            let shares = survey.shares(request, &memory);
            let (counted, preamble) = (shares.total(), shares.tools + shares.instructions);
            let task = survey::task(request, self.credentials);
            let ask = Ask {
                request,
                survey: &survey,
                names: &names,
                offers: &offers,
                counted,
                preamble,
                is_turn,
                task,
            };
            let reserved = self.books.update(&names.run, &memory.new_keys(), |page| {
                // Another request has admitted the same results meanwhile.
                if page.run.remembered.iter().any(Option::is_some) {
                    return Ok(None);
                }
                let permit = reserve::request(page, &ask)?;
                let grants = offers.iter().zip(&permit.grants);
                let made = grants.filter_map(|(offer, grant)| offer.uncut(grant)).collect();
                memory.keep(page, made, permit.agent.as_deref())?;
                Ok(Some(permit))
            });
            let agent = is_turn.then_some(&*names.agent);
            let Some(permit) = reserved.inspect_err(|refusal| self.record(&names.run, agent, refusal))?
            else {
                continue;
            };
            if let Err(refusal) = self.cut(&names, offers, &permit, &mut memory) {
                Ticket::new(self.books, names.run, &permit, Exchange::default())
                    .settle(gateway, &Outcome::Unbilled);
                return Err(refusal);
            }
            break (memory, permit);
        };
        memory.cache(self.books);

        let shares = survey.shares(request, &memory);
        let change = permit
            .agent
            .as_ref()
            .and_then(|_| survey.compare(request, &memory, &names, gateway, self.credentials));
        let report = permit.report.is_some();
        let exchange = Exchange { model: self.model(request), shares, change, report, ..Exchange::default() };
        let mut ticket = Ticket::new(self.books, names.run.clone(), &permit, exchange);
        let asked_for_report = request.pieces.iter().rposition(|piece| piece.part != Part::Instructions);
        ticket.prompt = permit.report.zip(asked_for_report.map(|at| memory::anchor(&names, &survey, at)));
        ticket.handback = permit.report.and_then(|_| Handback::of(request));
        ticket.link = request.is_kept.then(|| names.link(self.credentials));
        ticket.credentials = self.credentials.clone();
        let (splices, hides_usage) = self.rewrite(request, &memory, &permit);
        Ok(Admitted { splices, hides_usage, ticket })
    }

    /// Cuts the results that were not granted all, and remembers them. Of two requests that do so at once, the first counts.
    fn cut(
        &self,
        names: &Names,
        offers: Vec<Offer>,
        permit: &Permit,
        memory: &mut Memory,
    ) -> Result<(), Refusal> {
        let offers = offers.into_iter().zip(&permit.grants).filter(|(offer, _)| memory.is_new(offer.at));
        let made: Vec<_> = offers.map(|(offer, grant)| offer.cut(grant)).collect();
        match made.is_empty() {
            true => Ok(()),
            false => self.books.update(&names.run, &memory.new_keys(), |page| {
                memory.adopt(&page.run.remembered)?;
                memory.keep(page, made, permit.agent.as_deref())
            }),
        }
    }

    fn rewrite(&self, request: &Request, memory: &Memory, permit: &Permit) -> (Option<Splices>, bool) {
        let (mut edit, upstream) = (request.edit(), self.caller.url.host_str().unwrap_or_default());
        memory.apply(request, &mut edit);
        if let Some(prompt) = permit.report {
            edit.say(None, prompt);
            edit.forbid_calls();
        }
        if let Some(bound) = permit.bound.filter(|_| !hosts::takes_no_bound(upstream, &self.caller.headers)) {
            let at_openai = upstream == "api.openai.com" || upstream.ends_with(".openai.azure.com");
            edit.bound_reply(Tokens((bound.0 / request.replies).max(1)), at_openai);
        }
        let hides_usage = self.books.gateway.has_budget() && edit.ask_for_usage();
        (edit.finish(), hides_usage)
    }

    fn model(&self, request: &Request) -> String {
        let in_path =
            self.caller.url.path().rsplit_once("/models/").and_then(|(_, rest)| rest.split(':').next());
        self.credentials.excerpt(in_path.filter(|_| request.model.is_empty()).unwrap_or(&request.model))
    }

    /// Records a final 402. Its own transaction has stored nothing.
    fn record(&self, run: &str, agent: Option<&str>, refusal: &Refusal) {
        if matches!(refusal, Refusal::Unfunded(_) | Refusal::Spent { .. })
            && !(self.may_wait && refusal.may_pass())
        {
            let _ = self.books.update(run, &[], |page| {
                page.log(agent, Event::Refused { reason: refusal.to_string() });
                Ok(())
            });
        }
    }
}
