//! What was sent before, so that it is sent the same way again.
//!
//! A result is remembered under two keys. One has its run and agent, and outlasts a compaction. The other has only its
//! conversation, and outlasts a resume or a new credential. Whichever is found fills in the other.

use std::sync::Arc;

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use tidegate::Tokens;
use tidegate_accounts::{AccountsError, Key};
use tidegate_core::json::unquote;
use tidegate_protocols::request::{Edit, Form, Part, Request, Turn};

use super::books::{Books, Page};
use super::naming::Names;
use super::results::Made;
use super::survey::{Survey, size_of_whole};
use crate::events::VERSION;
use crate::refusal::Refusal;

/// The characters by which a report is known again.
const REPORT_START: usize = 64;

/// The key of a thing of this `kind` that `parts` name.
pub(super) fn key(kind: &str, parts: &[&[u8]]) -> Key {
    let mut hash = Context::new(&SHA256);
    for part in [&VERSION.to_le_bytes(), kind.as_bytes()].iter().chain(parts) {
        hash.update(&(part.len() as u32).to_le_bytes());
        hash.update(part);
    }
    hash.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// How a result is sent.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Memo {
    /// What stands in the place of its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<String>,
    /// The ledger's lines. They follow the text, or are part of the cut.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub notes: String,
    /// Its size as it is sent.
    pub tokens: Tokens,
}

/// One result of a request.
struct Entry {
    /// By its agent, and by its conversation.
    keys: [Key; 2],
    /// Nothing while it is new.
    memo: Option<Arc<Memo>>,
    /// For a new one, what it got in another run of the same conversation.
    elsewhere: Option<Arc<Memo>>,
    /// The keys that it is still to be stored under.
    unstored: [bool; 2],
    /// It is to be put in this process's cache.
    uncached: bool,
}

impl Entry {
    fn both_keys(&self) -> Key {
        std::array::from_fn(|at| self.keys[0][at] ^ self.keys[1][at])
    }
}

/// What is known of one request's results, and of the reports in it.
pub(super) struct Memory {
    entries: Vec<Entry>,
    /// The turns that were reports, with what asked for each.
    prompts: Vec<(usize, Arc<str>)>,
}

fn parse(stored: Option<&Vec<u8>>) -> Result<Option<Arc<Memo>>, AccountsError> {
    Ok(stored.map(|json| serde_json::from_slice(json)).transpose()?.map(Arc::new))
}

impl Memory {
    pub fn recall(
        books: Books,
        request: &Request,
        survey: &Survey,
        names: &Names,
    ) -> Result<Self, AccountsError> {
        let (gateway, caches) = (books.gateway, &books.gateway.caches);
        let agent = key("agent", &[names.run.as_bytes(), names.agent.as_bytes()]);
        let entry = |digest: &u128| {
            let scopes = [&agent[..16], &names.conversation.to_le_bytes()];
            let keys = scopes.map(|scope| key("result", &[scope, &digest.to_le_bytes()]));
            let entry = Entry { keys, memo: None, elsewhere: None, unstored: [false; 2], uncached: false };
            Entry { memo: caches.memos.get(&entry.both_keys()), ..entry }
        };
        let mut entries: Vec<_> = survey.results.iter().map(entry).collect();
        let answers = request.turns.iter().enumerate().filter(|(_, turn)| !turn.calls);
        let reports = answers.filter_map(|(at, turn)| Some((at, key_of_turn(request, survey, names, turn)?)));
        let reports: Vec<_> = reports.map(|(at, key)| (at, key, caches.prompts.get(&key))).collect();

        let unknown = entries.iter().filter(|entry| entry.memo.is_none()).flat_map(|entry| entry.keys);
        let keys: Vec<_> = unknown
            .chain(reports.iter().filter(|report| report.2.is_none()).map(|report| report.1))
            .collect();
        let mut found = if keys.is_empty() { Vec::new() } else { books.accounts.recall(&keys)? }.into_iter();
        let mut has_worked = None;
        for (entry, result) in
            entries.iter_mut().zip(&request.results).filter(|(entry, _)| entry.memo.is_none())
        {
            let (own, shared) =
                (parse(found.next().flatten().as_ref())?, parse(found.next().flatten().as_ref())?);
            (entry.unstored, entry.uncached) = ([own.is_none(), shared.is_none()], true);
            // A job that runs again may repeat a conversation, ids and all. An agent that has worked its way here in this
            // run is doing that, and its warning must be its own. One that starts here has been resumed.
            if own.is_none() && shared.is_some() && result.is_newest && gateway.has_budget() {
                if has_worked.is_none() {
                    let agents = books.agents(&names.run)?;
                    let turns = agents.all.get(&names.agent).map_or(0, |agent| agent.turns);
                    has_worked = Some(turns >= request.turns.len().max(1) as u64);
                }
                if has_worked == Some(true) {
                    entry.elsewhere = shared;
                    continue;
                }
            }
            entry.memo = own.or(shared);
            if entry.memo.is_none() && !result.is_newest {
                // It passes unchanged. If its client goes back to it, it will look new, so a large one is remembered.
                let tokens = size_of_whole(result, gateway);
                entry.memo = Some(Arc::new(Memo { tokens, ..Memo::default() }));
                (entry.unstored, entry.uncached) =
                    ([tokens > gateway.limits().max_output_tokens; 2], books.are_kept);
            }
        }
        let prompts = reports.into_iter().filter_map(|(at, key, cached)| {
            let prompt = cached.unwrap_or_else(|| {
                let prompt = found.next().flatten().map(|text| Arc::from(String::from_utf8_lossy(&text)));
                if books.are_kept {
                    caches.prompts.put(key, prompt.clone(), prompt.as_deref().map_or(0, str::len));
                }
                prompt
            });
            Some((at, prompt?))
        });
        Ok(Self { prompts: prompts.collect(), entries })
    }

    pub fn is_new(&self, result: usize) -> bool {
        self.entries[result].memo.is_none()
    }

    pub fn tokens(&self, result: usize) -> Option<Tokens> {
        Some(self.entries[result].memo.as_ref()?.tokens)
    }

    pub fn elsewhere(&self, result: usize) -> Option<Arc<Memo>> {
        self.entries[result].elsewhere.clone()
    }

    /// Those of the new results, in order.
    pub fn new_keys(&self) -> Vec<Key> {
        self.entries.iter().filter(|entry| entry.memo.is_none()).map(|entry| entry.keys[0]).collect()
    }

    /// Takes what is `stored` under [`new_keys`](Self::new_keys).
    pub fn adopt(&mut self, stored: &[Option<Vec<u8>>]) -> Result<(), AccountsError> {
        for (entry, stored) in self.entries.iter_mut().filter(|entry| entry.memo.is_none()).zip(stored) {
            entry.memo = parse(stored.as_ref())?;
        }
        Ok(())
    }

    /// Takes what was `made` of results that are still new, and stores all that is not stored yet.
    pub fn keep(&mut self, page: &mut Page, made: Vec<Made>, agent: Option<&str>) -> Result<(), Refusal> {
        for Made { at, memo, event } in made {
            if self.is_new(at) {
                self.entries[at].memo = Some(memo);
                page.log(agent, event);
            }
        }
        for entry in &mut self.entries {
            let Some(memo) = &entry.memo else { continue };
            for (key, _) in
                entry.keys.iter().zip(std::mem::take(&mut entry.unstored)).filter(|(_, unstored)| *unstored)
            {
                page.run.remember(*key, serde_json::to_vec(&**memo).map_err(AccountsError::from)?);
            }
        }
        Ok(())
    }

    /// To be called once all is stored.
    pub fn cache(&self, books: Books) {
        for entry in self.entries.iter().filter(|entry| entry.uncached) {
            let Some(memo) = &entry.memo else { continue };
            let size = size_of::<Memo>() + memo.cut.as_ref().map_or(0, String::len) + memo.notes.len();
            books.gateway.caches.memos.put(entry.both_keys(), memo.clone(), size);
        }
    }

    pub fn apply<'a>(&self, request: &Request<'a>, edit: &mut Edit<'_, 'a>) {
        for (entry, result) in self.entries.iter().zip(&request.results) {
            match entry.memo.as_deref() {
                Some(Memo { cut: Some(text), .. }) => edit.replace(result, text),
                Some(Memo { notes, .. }) if !notes.is_empty() => edit.append(result, notes),
                _ => (),
            }
        }
        self.prompts.iter().for_each(|(at, prompt)| edit.say(Some(&request.turns[*at]), prompt));
    }
}

/// Names the place in a conversation that follows the piece `at`.
pub(super) fn anchor(names: &Names, survey: &Survey, at: usize) -> u128 {
    names.conversation.rotate_left(1) ^ survey.pieces[at].digest
}

/// The key of the request for a report that stood at `anchor`, and was answered with `report`.
pub(super) fn key_of_prompt(anchor: u128, report: &str) -> Key {
    let start: String = report.chars().filter(|c| !c.is_whitespace()).take(REPORT_START).collect();
    key("report", &[&anchor.to_le_bytes(), start.as_bytes()])
}

fn key_of_turn(request: &Request, survey: &Survey, names: &Names, turn: &Turn) -> Option<Key> {
    let before =
        request.pieces[..turn.pieces.start].iter().rposition(|piece| piece.part != Part::Instructions)?;
    let said = request.pieces[turn.pieces.clone()]
        .iter()
        .filter(|piece| (piece.part, piece.form) == (Part::Reply, Form::Text));
    let report: String = said.filter_map(|piece| unquote(piece.json)).collect();
    Some(key_of_prompt(anchor(names, survey, before), &report))
}
