//! A worker's conversation. It takes no result but a bounded one, and only grows, except in a fold.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate::{Bounded, Fold, Gate, Notice, Page, PastTurn, Pending, Room, Saved, Tokenizer, Tokens};
use tidegate_protocols::{Api, Call, CallResult, Message};

use crate::transcript::{Briefing, Entry};

/// A result as the model sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Shown {
    text: String,
    is_error: bool,
    /// The budget's warning, if the result carried it. It outlasts a fold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    #[serde(skip)]
    tokens: Tokens,
    #[serde(skip)]
    folded: bool,
    /// Its number among the worker's results in the event log, if it is there.
    #[serde(skip)]
    logged_as: Option<usize>,
}

impl Shown {
    pub fn new(result: Bounded, is_error: bool, warning: Option<String>, logged_as: Option<usize>) -> Self {
        Self {
            tokens: result.tokens(),
            text: result.into_text(),
            is_error,
            warning,
            folded: false,
            logged_as,
        }
    }

    fn is_foldable(&self) -> bool {
        !self.folded && self.tokens >= Fold::LEAST_RESULT
    }
}

/// A reply and what answered it.
struct Turn {
    text: String,
    calls: Vec<Call>,
    /// The reply as its provider wrote it, if it made calls.
    echo: Vec<Value>,
    tokens: Tokens,
    results: Vec<Shown>,
    /// The user messages that came after it.
    then: Vec<String>,
}

pub(crate) struct History {
    api: Api,
    briefing: Option<Briefing>,
    system_note: Option<String>,
    /// The user messages before the first reply, starting with the task.
    opening: Vec<String>,
    turns: Vec<Turn>,
}

/// A fold that is ready to be applied.
#[derive(Default)]
pub(crate) struct Batch {
    pub stubs: Vec<(usize, String)>,
    /// The numbers of its results in the event log.
    pub logged: Vec<usize>,
    pub freed: Tokens,
}

/// The longest that a fold leaves of a result, which is when it could not be saved.
pub(crate) fn longest_stub() -> String {
    stub_notice(&Saved::Nothing).line() + "\n.\n"
}

fn stub_notice(saved: &Saved) -> Notice {
    Notice::new().fact("folded").saved(saved)
}

impl History {
    pub fn new(api: Api) -> Self {
        Self { api, briefing: None, system_note: None, opening: Vec::new(), turns: Vec::new() }
    }

    /// Returns false, and changes nothing, if the entry would leave a call without exactly one result.
    #[must_use]
    pub fn apply(&mut self, entry: Entry) -> bool {
        let open_calls = self.open_calls().len();
        match (entry, self.turns.last_mut()) {
            (Entry::Results { results }, Some(last))
                if last.results.is_empty() && results.len() == open_calls.max(1) =>
            {
                last.results = results;
            }
            (Entry::Results { .. }, _) => return false,
            (Entry::User { .. } | Entry::Reply { .. }, _) if open_calls > 0 => return false,
            (Entry::User { text }, Some(last)) => last.then.push(text),
            (Entry::User { text }, None) => self.opening.push(text),
            (Entry::Reply { text, calls, echo, tokens }, _) => {
                self.turns.push(Turn { text, calls, echo, tokens, results: Vec::new(), then: Vec::new() });
            }
            (Entry::SystemNote { text }, _) => self.system_note = Some(text),
            (Entry::Briefing(briefing), _) => {
                if self.briefing.as_ref() != Some(&briefing) {
                    self.turns.iter_mut().for_each(|turn| self.api.unbind(&mut turn.echo));
                }
                self.briefing = Some(briefing);
            }
            (Entry::Folded { stubs }, _) => self.replace(stubs),
            (Entry::Run(_) | Entry::Dropped { .. } | Entry::Changed { .. } | Entry::Ended { .. }, _) => (),
        }
        true
    }

    fn replace(&mut self, stubs: Vec<(usize, String)>) {
        let (mut stubs, mut numbers, mut changed) = (stubs.into_iter().peekable(), 0.., false);
        for turn in &mut self.turns {
            if changed {
                self.api.unbind(&mut turn.echo);
            }
            for (result, number) in turn.results.iter_mut().zip(&mut numbers) {
                if let Some((_, stub)) = stubs.next_if(|(at, _)| *at == number) {
                    (result.text, result.folded, changed) = (stub, true, true);
                }
            }
        }
    }

    /// The calls of the last reply, if they have no results yet.
    pub fn open_calls(&self) -> &[Call] {
        self.turns.last().filter(|last| last.results.is_empty()).map_or(&[], |last| &last.calls)
    }

    pub fn task(&self) -> Option<&str> {
        self.opening.first().map(String::as_str)
    }

    pub fn has_turns(&self) -> bool {
        !self.turns.is_empty()
    }

    /// The system prompt, with its note.
    pub fn system(&self) -> String {
        let parts = self.briefing.iter().map(|briefing| &briefing.system).chain(&self.system_note);
        parts.map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    /// All that the model has said, reply by reply.
    pub fn words(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.turns.iter().map(|turn| turn.text.as_str()).filter(|text| !text.is_empty())
    }

    pub fn messages(&self) -> Vec<Message<'_>> {
        let mut messages: Vec<_> = self.opening.iter().map(|text| Message::User(text)).collect();
        for turn in &self.turns {
            if turn.calls.is_empty() {
                messages.extend((!turn.text.is_empty()).then_some(Message::Said(&turn.text)));
                messages.extend(turn.results.iter().map(|answer| Message::User(&answer.text)));
            } else {
                let results = turn.calls.iter().zip(&turn.results);
                let results = results.map(|(call, shown)| CallResult {
                    call,
                    text: &shown.text,
                    is_error: shown.is_error,
                });
                messages.push(Message::Calls { reply: &turn.echo, results: results.collect() });
            }
            messages.extend(turn.then.iter().map(|text| Message::User(text)));
        }
        messages
    }

    /// Saves the results that `fold` takes, and makes the stubs that are to replace them.
    pub fn batch(&self, fold: Fold, gate: &Gate) -> Batch {
        let old = &self.turns[..self.turns.len().saturating_sub(fold.spared)];
        let mut batch = Batch::default();
        for (number, result) in
            old.iter().flat_map(|turn| &turn.results).enumerate().filter(|(_, it)| it.is_foldable())
        {
            let notice = stub_notice(&gate.save(&result.text));
            let mut stub = Pending::drawn(gate, move |_: &Room| Page::part(notice.clone(), String::new()));
            result.warning.iter().for_each(|warning| stub.note(warning));
            let stub = stub.bounded();
            batch.freed += result.tokens - stub.tokens();
            batch.logged.extend(result.logged_as);
            batch.stubs.push((number, stub.into_text()));
        }
        batch
    }

    /// Counts a history that was read back. Gives its opening messages, and its turns for a ledger.
    pub fn recount(&mut self, tokenizer: &Tokenizer) -> (String, Vec<PastTurn>) {
        let past = |turn: &mut Turn| {
            let size = |result: &mut Shown| {
                result.tokens = tokenizer.count(&result.text);
                let warning = tokenizer.count(result.warning.as_deref().unwrap_or_default());
                (result.tokens, if result.folded { result.tokens } else { warning })
            };
            let messages = turn.tokens + turn.then.iter().map(|text| tokenizer.count(text)).sum();
            PastTurn { messages, results: turn.results.iter_mut().map(size).collect() }
        };
        let opening =
            self.system_note.iter().chain(&self.opening).map(String::as_str).collect::<Vec<_>>().join("\n");
        (opening, self.turns.iter_mut().map(past).collect())
    }
}
