//! Which run, agent and conversation a request belongs to.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidegate::{Gate, Tokens};
use tidegate_accounts::{AccountsError, Key, Run};
use tidegate_core::json::unquote;
use tidegate_protocols::request::{Form, Part, Request, Stored};
use xxhash_rust::xxh3::xxh3_128;

use super::Caller;
use super::agents::{Agent, Agents};
use super::books::Books;
use super::memory::key;
use super::survey::Survey;
use crate::gateway::new_run_name;
use crate::hosts::{self, header};
use crate::{RUN_PREFIX, Wrapped};

pub(crate) const RUN_HEADER: &str = "x-tidegate-run";
const CREDENTIAL_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
const CREDENTIAL_PARAMETERS: [&str; 4] = ["key", "api-key", "api_key", "access_token"];
/// The characters of a text that an event quotes, and the bytes that are looked at for them.
const EXCERPT: usize = 120;
const EXCERPT_SOURCE: usize = 8192;
/// A longer name, or one with other than these beside letters and digits, is stored as its hash.
const LONGEST_NAME: usize = 100;
const NAME_MARKS: &[u8] = b"-_.:@+=";
/// The runs with one opening and different instructions that are told apart.
const RUNS_AN_OPENING: usize = 64;
/// The one agent of a run that is named by its opening.
const ONLY_AGENT: &str = "main";

/// The secrets that came with a request. They are only hashed, and struck from what is stored.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    secrets: Vec<String>,
    digest: String,
}

impl Credentials {
    pub(super) fn of(caller: &Caller) -> Self {
        let in_headers = CREDENTIAL_HEADERS.iter().flat_map(|name| caller.headers.get_all(*name));
        let in_headers = in_headers.map(|value| String::from_utf8_lossy(value.as_bytes()));
        let in_query = caller.url.query_pairs().filter(|(name, _)| CREDENTIAL_PARAMETERS.contains(&&**name));
        let values = in_headers.chain(in_query.map(|(_, value)| value));
        let secrets: Vec<_> =
            values.filter_map(|value| Some(value.split_whitespace().next_back()?.to_owned())).collect();
        let digest =
            hex(&key("credentials", &secrets.iter().map(String::as_bytes).collect::<Vec<_>>())[..12]);
        Self { secrets, digest }
    }

    /// `gate`, striking them from what it captures and saves.
    pub(super) fn hidden_by(&self, gate: Gate) -> Gate {
        self.secrets.iter().fold(gate, |gate, secret| gate.hide_key(secret))
    }

    pub(super) fn are_in(&self, text: &str) -> bool {
        self.secrets.iter().any(|secret| tidegate::is_key(secret) && text.contains(secret))
    }

    /// `text` without them.
    pub(super) fn struck(&self, text: &str) -> String {
        let keys = self.secrets.iter().filter(|secret| tidegate::is_key(secret));
        keys.fold(text.to_owned(), |text, secret| text.replace(secret, "[key]"))
    }

    /// The start of `text` on one line, fit to be stored.
    pub(super) fn excerpt(&self, text: &str) -> String {
        let struck = self.struck(&text[..text.floor_char_boundary(EXCERPT_SOURCE)]);
        struck.trim_start().chars().map(|c| if c.is_control() { ' ' } else { c }).take(EXCERPT).collect()
    }

    /// The same for a JSON value, which is decoded if it is a string.
    pub(super) fn excerpt_of_json(&self, json: &str) -> String {
        let start = &json[..json.floor_char_boundary(EXCERPT_SOURCE)];
        let closed = (start.len() < json.len())
            .then(|| format!("{}\"", start.rsplit_once('\\').map_or(start, |split| split.0)));
        self.excerpt(&unquote(closed.as_deref().unwrap_or(json)).unwrap_or(start.into()))
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A client's name for something, fit to be part of ours.
fn plain(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || NAME_MARKS.contains(&byte));
    if is_plain && name.len() <= LONGEST_NAME {
        name.to_owned()
    } else {
        hex(&key("name", &[name.as_bytes()])[..12])
    }
}

/// Where a reply that the provider keeps came from, for the request that goes on from it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Link {
    credentials: String,
    run: String,
    agent: String,
    conversation: u128,
    /// The history up to its end, by our count.
    pub(super) carried: Tokens,
}

impl Link {
    pub(super) fn key(reply: &str) -> Key {
        key("reply", &[reply.as_bytes()])
    }
}

pub(super) struct Names {
    pub run: String,
    pub agent: String,
    /// Stays the same when a conversation is resumed in another run.
    pub conversation: u128,
    /// The digests of what the user says in the opening, and of the instructions there.
    pub task: u64,
    pub instructions: u64,
    /// The size of the history that the provider keeps, if a reply that we have seen ends it.
    pub carried: Option<Tokens>,
}

impl Names {
    pub fn find(
        books: Books,
        caller: &Caller,
        credentials: &Credentials,
        request: &Request,
        survey: &Survey,
        is_host: bool,
    ) -> Result<Self, AccountsError> {
        let mut link = None::<Link>;
        let (task, conversation) = match &request.stored {
            Some(stored @ (Stored::After(id) | Stored::Conversation(id))) => {
                if matches!(stored, Stored::After(_)) {
                    let found = books.accounts.recall(&[Link::key(id)])?.pop().flatten();
                    link = found.map(|json| serde_json::from_slice(&json)).transpose()?;
                }
                let conversation =
                    link.as_ref().map_or_else(|| xxh3_128(id.as_bytes()), |link| link.conversation);
                (conversation, conversation)
            }
            // A host puts the date and the like before the task, and may write them anew when it resumes.
            None => [usize::MAX, if is_host { 1 } else { usize::MAX }]
                .map(|most| survey.opening(request, Part::User, most))
                .into(),
        };
        let mut names = Self {
            run: String::new(),
            agent: ONLY_AGENT.to_owned(),
            conversation,
            task: task as u64,
            instructions: survey.opening(request, Part::Instructions, usize::MAX) as u64,
            carried: link.as_ref().map(|link| link.carried),
        };
        let has_turns = !request.turns.is_empty() || request.stored.is_some();
        let named = named_run(books, caller, credentials)?;
        let is_own = |link: &Link| {
            named.as_ref().map_or(link.credentials == credentials.digest, |run| *run == link.run)
        };
        let linked = link.filter(is_own).map(|link| (link.run, link.agent));
        (names.run, names.agent) = match (named, hosts::agent(&caller.headers), linked) {
            (Some(run), Some(agent), _) => (run, plain(agent)),
            (_, _, Some(linked)) => linked,
            (Some(run), None, None) => {
                let agent = names.agent_by_opening(books, &run, request, survey, has_turns)?;
                (run, agent)
            }
            (None, _, None) => {
                (names.run_by_opening(books, credentials, task, has_turns)?, ONLY_AGENT.to_owned())
            }
        };
        Ok(names)
    }

    pub fn link(&self, credentials: &Credentials) -> Link {
        let (run, agent) = (self.run.clone(), self.agent.clone());
        Link {
            credentials: credentials.digest.clone(),
            run,
            agent,
            conversation: self.conversation,
            carried: Tokens(0),
        }
    }

    /// Instructions that change from turn to turn, as with a clock in them, must not start a new budget each time. So they
    /// only choose among the runs that have the same task.
    fn run_by_opening(
        &self,
        books: Books,
        credentials: &Credentials,
        task: u128,
        has_turns: bool,
    ) -> Result<String, AccountsError> {
        let pointer = format!("opening/{}/{task:032x}", credentials.digest);
        let latest = |runs: &[(u64, String)]| {
            let same = runs.iter().rfind(|(instructions, _)| *instructions == self.instructions);
            same.or(runs.last()).filter(|_| has_turns).map(|(_, run)| run.clone())
        };
        Run::update(books.accounts, &pointer, &[], |stored| {
            let mut runs: Vec<(u64, String)> = stored.own()?;
            if let Some(run) = latest(&runs) {
                return Ok(run);
            }
            let run = new_run_name();
            runs.retain(|(instructions, _)| *instructions != self.instructions);
            runs.drain(..runs.len().saturating_sub(RUNS_AN_OPENING));
            runs.push((self.instructions, run.clone()));
            stored.set_own(&runs).map(|()| run)
        })
    }

    fn agent_by_opening(
        &self,
        books: Books,
        run: &str,
        request: &Request,
        survey: &Survey,
        has_turns: bool,
    ) -> Result<String, AccountsError> {
        let opening = [self.task, self.instructions].map(u64::to_le_bytes).concat();
        let (own, cache) = (hex(&key("agent", &[&opening])[..6]), &books.gateway.caches.names);
        let known = key("agent", &[run.as_bytes(), &opening]);
        if let Some(name) = cache.get(&known) {
            return Ok(name.to_string());
        }
        let agents = books.agents(run)?;
        let earlier =
            (!agents.all.contains_key(&own)).then(|| self.predecessor(&agents, request, survey, has_turns));
        let name = earlier.flatten().unwrap_or(own);
        if agents.all.contains_key(&name) {
            cache.put(known, name.as_str().into(), name.len());
        }
        Ok(name)
    }

    /// The agent that a request with a new opening goes on from, as when its host has compacted it.
    fn predecessor(
        &self,
        agents: &Agents,
        request: &Request,
        survey: &Survey,
        has_turns: bool,
    ) -> Option<String> {
        let latest = |is_it: &dyn Fn(&Agent) -> bool| {
            let found =
                agents.all.iter().filter(|(_, agent)| is_it(agent)).max_by_key(|(_, agent)| agent.latest);
            found.map(|(name, _)| name.clone())
        };
        let holds_summary = || {
            let said =
                request.opening().iter().filter(|piece| (piece.part, piece.form) == (Part::User, Form::Text));
            said.filter_map(|piece| unquote(piece.json))
                .any(|text| agents.summaries.iter().any(|phrase| text.contains(phrase)))
        };
        let is_alike = |agent: &Agent| agent.instructions == self.instructions;
        latest(&|agent| agent.tasks.contains(&self.task) && is_alike(agent))
            .or_else(|| latest(&|agent| agent.tasks.contains(&self.task) && has_turns))
            .or_else(|| {
                latest(&|agent| survey.results.iter().any(|result| agent.marks.contains(&(*result as u64))))
            })
            .or_else(|| {
                latest(&|agent| is_alike(agent) && agent.turns > 1 && agent.flight.is_none())
                    .filter(|_| holds_summary())
            })
    }
}

/// The run, unless only the request's opening can name it.
fn named_run(
    books: Books,
    caller: &Caller,
    credentials: &Credentials,
) -> Result<Option<String>, AccountsError> {
    if let Some(Wrapped { run, .. }) = &books.gateway.wrapped {
        return Ok(Some(run.clone()));
    }
    let run = |name: &str| format!("{RUN_PREFIX}{}/{}", credentials.digest, plain(name));
    match (
        header(&caller.headers, RUN_HEADER),
        hosts::session(&caller.headers),
        hosts::parent_session(&caller.headers),
    ) {
        (None, Some(session), Some(parent)) => run_of_child(books, &run(session), &run(parent)).map(Some),
        (name, session, _) => Ok(name.or(session).map(run)),
    }
}

/// A sub-agent with a session of its own is in its parent's run, and the parent may be such a sub-agent too.
fn run_of_child(books: Books, child: &str, parent: &str) -> Result<String, AccountsError> {
    let ([own, parents], cache) =
        ([child, parent].map(|name| key("child", &[name.as_bytes()])), &books.gateway.caches.names);
    if let Some(run) = cache.get(&own) {
        return Ok(run.to_string());
    }
    let found = books.accounts.recall(&[parents])?.pop().flatten();
    let run = found.map_or_else(|| parent.to_owned(), |run| String::from_utf8_lossy(&run).into_owned());
    Run::update(books.accounts, "opening/children", &[], |stored| {
        stored.remember(own, run.clone());
        Ok::<_, AccountsError>(())
    })?;
    cache.put(own, Arc::from(run.as_str()), run.len());
    Ok(run)
}

/// Bodies that cannot be read have no opening, so those without a name share one run.
pub(super) fn run_of_unread(
    books: Books,
    caller: &Caller,
    credentials: &Credentials,
) -> Result<String, AccountsError> {
    Ok(named_run(books, caller, credentials)?
        .unwrap_or_else(|| format!("{RUN_PREFIX}{}", credentials.digest)))
}
