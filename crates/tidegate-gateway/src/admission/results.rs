//! New results: what each asks of the ledger, and what is made of it once it has its grant.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidegate::{
    Admit, Allowance, Bytes, Gate, Ledger, Limits, NOTICE_START, Pending, Room, Tokenizer, Tokens, Warning,
};
use tidegate_accounts::AccountsError;
use tidegate_core::fair_shares;
use tidegate_protocols::request::{Request, ToolResult};

use super::books::Books;
use super::frame::Frame;
use super::handback::Handback;
use super::memory::{Memo, Memory};
use super::naming::Credentials;
use super::survey::Survey;
use crate::Event;
use crate::hosts::{self, Host};

/// A result no larger than the shortest notice gains nothing by a cut.
const SHORTEST_CUT: Tokens = Tokens(42);
/// What a notice in a text that is cut again becomes, so that the result has one notice, which is true of all of it.
const EARLIER_NOTICE: &str = "[cut before";
/// The host believes that the model has seen the whole file, and would let it write over it.
const PART_OF_A_FILE: &str = "this is only part of the file: do not overwrite it";
/// The end of a hook's warning of the window, which is ours and no imitation.
const HOOKS_WARNING: &str = " context tokens left";

/// What the ledger gives a result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Grant {
    allowance: Tokens,
    /// The lines that ride on it, inside its allowance.
    notes: Vec<String>,
    warning: Option<String>,
}

/// A new result that waits for its grant.
pub(super) struct Offer<'a> {
    /// Its place among the request's results.
    pub at: usize,
    pub key: u64,
    text: Cow<'a, str>,
    /// We have added to what the client sent.
    is_amended: bool,
    gate: Gate,
    /// Its size, unless it is over its cap.
    size: Option<Tokens>,
    /// The capture of one that is.
    captured: Option<Pending>,
    /// Neither the cap nor the turn's limit cuts it: a host or tidegate has paged it already. Only a budget does.
    is_paged: bool,
    is_file: bool,
    /// The line that says that its text imitates a note of ours.
    disclaimer: Option<&'static str>,
    elsewhere: Option<Arc<Memo>>,
    tool: String,
    call: String,
}

/// A result that has been admitted.
pub(super) struct Made {
    pub at: usize,
    pub memo: Arc<Memo>,
    pub event: Event,
}

impl<'a> Offer<'a> {
    /// For each new result of `request`.
    pub fn all(
        books: Books,
        run: &str,
        request: &Request<'a>,
        survey: &Survey,
        memory: &Memory,
        host: Option<&Host>,
        credentials: &Credentials,
    ) -> Result<Vec<Self>, AccountsError> {
        let gateway = books.gateway;
        let offer = |(at, result): (usize, &ToolResult<'a>)| {
            let (text, tool) = (result.text(), &*result.tool);
            let amended = Handback::complete(books, run, result, &text)?;
            let (is_amended, text) = (amended.is_some(), amended.map_or(text, Cow::Owned));
            let table = if hosts::is_shell(tool) { "shell" } else { tool };
            let mut limits = gateway.settings.limits(gateway.limits().clone(), Some(table));
            let is_file = host.is_some_and(|host| host.is_own_read(tool));
            let ceiling =
                Room { tokens: limits.token_ceiling.max(limits.max_output_tokens), ..Room::of(&limits) };
            let is_paged =
                is_file || (hosts::is_ours(tool) || text.contains(NOTICE_START)) && ceiling.fits(&text);
            let size = (is_paged || Room::of(&limits).fits(&text)).then(|| limits.tokenizer.count(&text));
            if let Some(size) = size.filter(|_| is_paged) {
                limits.max_output_tokens = limits.max_output_tokens.max(size + Allowance::LEAST);
            }
            let gate = gateway
                .gate
                .with_limits(limits)
                .recall_by(hosts::way_of_recall(request, gateway.wrapped.as_ref()));
            let may_mislead = gateway.has_budget() && size.is_some() && !text.contains(HOOKS_WARNING);
            let mut offer = Self {
                at,
                key: survey.results[at] as u64,
                gate: credentials.hidden_by(gate),
                size,
                captured: None,
                is_paged,
                is_file,
                disclaimer: may_mislead.then(|| Ledger::disclaimer(&text)).flatten(),
                elsewhere: memory.elsewhere(at),
                tool: credentials.excerpt(tool),
                call: credentials.excerpt_of_json(result.arguments),
                text,
                is_amended,
            };
            offer.captured = size.is_none().then(|| offer.capture());
            // It renders a trial, which must not be done under the run's lock.
            offer.wanted();
            Ok(offer)
        };
        request.results.iter().enumerate().filter(|(at, _)| memory.is_new(*at)).map(offer).collect()
    }

    fn capture(&self) -> Pending {
        let text = Frame::of(&self.text).map_or(&*self.text, |(_, output)| output);
        match text.contains(NOTICE_START) {
            true => self.gate.capture(text.replace(NOTICE_START, EARLIER_NOTICE)),
            false => self.gate.capture(text.as_bytes()),
        }
    }

    /// The cut inside its host's frame, if it has one and there is room for that.
    fn framed(&self, pending: &Pending, grant: &Grant) -> Option<(String, Option<String>)> {
        let (frame, _) = Frame::of(&self.text)?;
        let cap = Room::of(self.gate.limits());
        let room = Room { tokens: grant.allowance.min(cap.tokens), ..cap };
        let (result, text) = room.shrink_to_fit(|inner| {
            let result = pending.render_within(inner);
            let text = frame.around(result.text(), &grant.notes);
            let excess = room.excess([&*text]);
            ((result, text), excess)
        })?;
        (!result.text().is_empty()).then(|| (text, result.id().map(str::to_owned)))
    }

    fn tokenizer(&self) -> &Tokenizer {
        &self.gate.limits().tokenizer
    }

    pub fn wanted(&self) -> Tokens {
        let disclaimer = self.disclaimer.map_or(Tokens(0), |line| line_cost(self.tokenizer(), line));
        let Some(captured) = &self.captured else { return self.size.unwrap_or_default() + disclaimer };
        let frame =
            Frame::of(&self.text).map(|(frame, _)| line_cost(self.tokenizer(), &frame.around("", &[])));
        captured.wanted() + frame.unwrap_or_default()
    }

    /// The result, if `grant` lets it be sent without a new cut.
    pub fn uncut(&self, grant: &Grant) -> Option<Made> {
        let is_plain = |memo: &&Arc<Memo>| {
            memo.notes.is_empty() && grant.notes.is_empty() && memo.tokens <= grant.allowance
        };
        let is_as_good =
            |memo: &&Arc<Memo>| memo.cut.is_none() || self.size.is_none_or(|size| size > grant.allowance);
        if let Some(memo) = self.elsewhere.as_ref().filter(is_plain).filter(is_as_good) {
            return Some(self.made(memo.clone(), grant, None));
        }
        let lines: Vec<_> =
            self.disclaimer.into_iter().chain(grant.notes.iter().map(String::as_str)).collect();
        let (size, notes, limits) = (self.size?, lines.join("\n"), self.gate.limits());
        let tokens = size + lines.iter().map(|line| line_cost(self.tokenizer(), line)).sum();
        let is_within_cap = tokens <= limits.max_output_tokens
            && (self.is_paged
                || notes.is_empty()
                || self.text.len() + notes.len() < limits.max_output_bytes.as_usize());
        let fits = is_within_cap && (tokens <= grant.allowance || size <= SHORTEST_CUT);
        let whole =
            self.is_amended.then(|| [&*self.text].into_iter().chain(lines).collect::<Vec<_>>().join("\n"));
        fits.then(|| self.made(Arc::new(Memo { cut: whole, notes, tokens }), grant, None))
    }

    /// Cuts it to `grant`, and saves all of it.
    pub fn cut(mut self, grant: &Grant) -> Made {
        let mut pending = self.captured.take().unwrap_or_else(|| self.capture());
        pending.expose_imitations();
        if self.is_file {
            pending.fact(PART_OF_A_FILE);
            // A small result has no room for facts in its notice.
            if !pending
                .render(grant.allowance.max(Limits::MIN_OUTPUT_TOKENS) - notes_cost(self.tokenizer(), grant))
                .text()
                .contains(PART_OF_A_FILE)
            {
                pending.note(format!("[tidegate: {PART_OF_A_FILE}]"));
            }
        }
        let (text, id, tokens) = match self.framed(&pending, grant) {
            Some((text, id)) => {
                let tokens = self.tokenizer().count(&text);
                (text, id, tokens)
            }
            None => {
                grant.notes.iter().for_each(|note| pending.note(note));
                let (result, tokens) = pending.admit(grant.allowance);
                let id = result.id().map(str::to_owned);
                (result.into_text(), id, tokens)
            }
        };
        self.made(Arc::new(Memo { cut: Some(text), notes: grant.notes.join("\n"), tokens }), grant, id)
    }

    fn made(&self, memo: Arc<Memo>, grant: &Grant, id: Option<String>) -> Made {
        let event = Event::Result {
            key: self.key as u32,
            tool: self.tool.clone(),
            call: self.call.clone(),
            produced: Bytes(self.text.len() as u64),
            tokens: memo.tokens,
            cut: memo.cut.is_some() && (!self.is_amended || id.is_some()),
            id,
            warning: grant.warning.clone(),
            other_notes: grant
                .notes
                .iter()
                .filter(|note| Some(*note) != grant.warning.as_ref())
                .cloned()
                .collect(),
        };
        Made { at: self.at, memo, event }
    }
}

fn line_cost(tokenizer: &Tokenizer, line: &str) -> Tokens {
    tokenizer.count(line) + tokenizer.count("\n")
}

fn notes_cost(tokenizer: &Tokenizer, grant: &Grant) -> Tokens {
    grant.notes.iter().map(|note| line_cost(tokenizer, note)).sum()
}

/// Stands in for a result before the ledger, which decides under the run's lock.
pub(super) struct Bid {
    wanted: Tokens,
    tokenizer: Tokenizer,
    grant: Grant,
}

impl Bid {
    /// The bids of one turn, and the most that they may take together. Paged results use up a turn's room, and may pass it.
    pub fn all(offers: &[Offer], turn: Tokens) -> (Vec<Self>, Tokens) {
        let paged: Tokens = offers.iter().filter(|offer| offer.is_paged).map(Offer::wanted).sum();
        let others: Vec<_> =
            offers.iter().filter(|offer| !offer.is_paged).map(|offer| offer.wanted().0).collect();
        let room = Allowance::left_beside(paged, turn).max(Tokens(Allowance::LEAST.0 * others.len() as u64));
        let mut shares = fair_shares(&others, room.0).into_iter();
        let bid = |offer: &Offer| {
            let share = if offer.is_paged || paged == Tokens(0) { None } else { shares.next().map(Tokens) };
            Self {
                wanted: share.unwrap_or(offer.wanted()),
                tokenizer: offer.tokenizer().clone(),
                grant: Grant::default(),
            }
        };
        let most = if paged == Tokens(0) {
            turn
        } else {
            paged + room + Tokens(Allowance::LEAST.0 * offers.len() as u64)
        };
        (offers.iter().map(bid).collect(), most)
    }
}

impl Admit for Bid {
    type Admitted = Grant;

    fn wanted(&self) -> Tokens {
        self.wanted + notes_cost(&self.tokenizer, &self.grant)
    }

    fn note(&mut self, note: &str) {
        self.grant.notes.push(note.to_owned());
    }

    fn warn(&mut self, warning: &Warning) {
        self.grant.warning = Some(warning.to_string());
        self.grant.notes.push(warning.to_string());
    }

    fn admit(self, allowance: Tokens) -> (Grant, Tokens) {
        let most = self.wanted().min(allowance.max(SHORTEST_CUT + notes_cost(&self.tokenizer, &self.grant)));
        (Grant { allowance: most, ..self.grant }, most)
    }
}

impl Grant {
    /// The most that the result takes.
    pub fn tokens(&self) -> Tokens {
        self.allowance
    }
}
