//! A worker's conversation. It takes no result but a bounded one, and only grows, except in a fold.

use genai::chat::{ChatMessage, ContentPart, MessageContent, ToolResponse};
use tidegate::{Bounded, Gate, NOTICE_START, Saved, Tokens};

use crate::Api;
use crate::model::Call;

/// A smaller result is not worth a recall.
const WORTH_FOLDING: Tokens = Tokens(150);

struct Turn {
    reply: Option<ChatMessage>,
    /// Each with the call that it answers. One that answers none is a word from the runtime.
    results: Vec<(Option<String>, Bounded)>,
}

pub(crate) struct History {
    api: Api,
    task: String,
    turns: Vec<Turn>,
}

/// Which results a fold takes.
#[derive(Clone, Copy)]
pub(crate) enum Fold {
    /// Those that the model has seen.
    Old,
    All,
}

impl History {
    pub fn new(api: Api, task: &str) -> Self {
        Self { api, task: task.to_owned(), turns: Vec::new() }
    }

    /// Adds a reply together with its results, so that no call is ever without one.
    pub fn push(&mut self, reply: ChatMessage, calls: Vec<Call>, results: Vec<Bounded>) {
        assert_eq!(calls.len(), results.len(), "every call gets exactly one result");
        let results = calls.into_iter().map(|call| Some(call.id)).zip(results).collect();
        self.turns.push(Turn { reply: Some(reply), results });
    }

    /// Adds what there was of a reply that made no call, and the runtime's answer to it.
    pub fn push_remark(&mut self, said: &str, remark: Bounded) {
        let reply = (!said.is_empty()).then(|| ChatMessage::assistant(said));
        self.turns.push(Turn { reply, results: vec![(None, remark)] });
    }

    pub fn messages(&self) -> Vec<ChatMessage> {
        let mut messages = vec![ChatMessage::user(&self.task)];
        for turn in &self.turns {
            messages.extend(turn.reply.clone());
            let mut responses = Vec::new();
            for (call, result) in &turn.results {
                match call {
                    Some(id) => responses.push(ContentPart::from(ToolResponse::new(id, result.text()))),
                    None => messages.push(ChatMessage::user(result.text())),
                }
            }
            messages.extend((!responses.is_empty()).then(|| ChatMessage::tool(responses)));
        }
        messages
    }

    fn reach(&self, fold: Fold) -> usize {
        match fold {
            Fold::Old => self.turns.len().saturating_sub(1),
            Fold::All => self.turns.len(),
        }
    }

    /// The size of what `fold` would take.
    pub fn foldable(&self, fold: Fold) -> Tokens {
        let results = self.turns[..self.reach(fold)].iter().flat_map(|turn| &turn.results);
        results.map(|(_, result)| result.tokens()).filter(|&tokens| tokens >= WORTH_FOLDING).sum()
    }

    /// Saves results and leaves their ids. Returns which, counting those that answer calls, and what it freed.
    pub fn fold(&mut self, fold: Fold, gate: &Gate) -> (Vec<usize>, Tokens) {
        let reach = self.reach(fold);
        let (mut folded, mut freed, mut number) = (Vec::new(), Tokens(0), 0);
        for (at, turn) in self.turns.iter_mut().enumerate() {
            if let (Api::Anthropic, false, Some(reply)) = (self.api, folded.is_empty(), &mut turn.reply) {
                drop_thinking(reply);
            }
            for (_, result) in turn.results.iter_mut().filter(|(call, _)| call.is_some()) {
                if at < reach && result.tokens() >= WORTH_FOLDING {
                    let stub = gate.cap(match gate.save(result.text()) {
                        Saved::Whole(id) => format!("{NOTICE_START} | folded | recall {id}]"),
                        Saved::Partial(id) => {
                            format!("{NOTICE_START} | folded | only partly saved | recall {id}]")
                        }
                        Saved::Nothing => {
                            format!("{NOTICE_START} | folded | nothing was saved, so call the tool again]")
                        }
                    });
                    freed += result.tokens() - stub.tokens();
                    *result = stub;
                    folded.push(number);
                }
                number += 1;
            }
        }
        (folded, freed)
    }
}

/// Anthropic signs a thinking block together with all that came before it, and refuses it once that has changed.
fn drop_thinking(reply: &mut ChatMessage) {
    let kept = std::mem::take(&mut reply.content).into_iter().filter_map(|part| match part {
        ContentPart::Text(_) => Some(part),
        ContentPart::ToolCall(mut call) => {
            call.thought_signatures = None;
            Some(call.into())
        }
        _ => None,
    });
    reply.content = MessageContent::from_parts(kept.collect::<Vec<_>>());
}
